"""From which block a beacon off the chain counts as public. Block n has the time 1,000 + 12n."""

from types import SimpleNamespace

import pytest

from verifier.evm.logs import Header, moment_in
from verifier.rules import Game, known, public_since, unknown
from verifier.rules.blueprint import built_in, unattached
from verifier.rules.randomness import seed_of

PLACED, CLOSED = 1_000, 1_040


def time_of(block_number):
    return 1_000 + 12 * block_number


def seed_for(time, read_time=time_of):
    placed, closed = (moment_in(Header(number, b"", time_of(number)), 0) for number in (PLACED, CLOSED))
    game, bet = SimpleNamespace(log=closed, _context=SimpleNamespace(time_of=read_time)), SimpleNamespace(log=placed)
    public_since(game, bet, time, "the beacon")
    return seed_of(bet)


def test_it_is_public_from_the_first_block_that_has_reached_its_time():
    for block_number in range(CLOSED + 1):
        for time in time_of(block_number) - 11, time_of(block_number):
            assert (block_number - 1, 10**6) < seed_for(time).public < (block_number, 0)


def test_a_time_before_the_chain_began_is_its_first_block():
    assert seed_for(0).public[0] == 0


def test_a_time_that_no_block_has_reached_is_later_than_every_log():
    assert seed_for(time_of(CLOSED) + 1).foreseeable > (CLOSED, 10**6)


@pytest.mark.parametrize(("true_block", "taken_block"), [(500, PLACED), (PLACED + 1, CLOSED)])
def test_with_no_headers_it_is_never_taken_to_be_earlier_than_it_was(true_block, taken_block):
    assert seed_for(time_of(true_block), lambda _: None).public[0] == taken_block


@pytest.mark.parametrize(("block_number", "most"), [(PLACED, 1), (PLACED + 2, 6), (1, 20)])
def test_few_headers_are_read(block_number, most):
    asked = []
    seed_for(time_of(block_number), lambda number: asked.append(number) or time_of(number))
    assert len(asked) <= most


def test_an_unknown_time_says_nothing():
    assert seed_for(unknown("it was not read")) is None


def test_a_rule_on_no_known_chain_has_an_unknown_chain_id():
    assert not known(unattached(built_in(Game)).chain_id)
