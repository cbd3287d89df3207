"""The verifier alone, against published figures and exact fractions."""

from collections import namedtuple
from fractions import Fraction
from math import comb

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.scripted.abi import ZERO_ADDRESS, address_of, event
from verifier.books.checks import NO_CASH, status_of
from verifier.books.contract import Contract
from verifier.books.derive import Deriver
from verifier.books.source import Source
from verifier.casinos import KINDS
from verifier.casinos.yolo.paytables import published_paytables
from verifier.evm.logs import Log
from verifier.evm.tokens import Token
from verifier.rules.blueprint import built_in
from verifier.settings import ContractSettings

Terms = namedtuple("Terms", "playAmountPerRound numberOfRounds stopGain stopLoss choice")
Settlement = namedtuple("Settlement", "results payouts numberOfRoundsPlayed liquidityPoolFee protocolFee")
GAME = address_of("game")
CHOICES = {
    "Flipper": ["isGold"],
    "Quantum": ["isAbove", "multiplier"],
    "DontFallIn": ["lavaCount", "revealed"],
    "LaserBlast": ["riskLevel", "rowCount"],
}
ETH = 10**18
WIN, FEE = 196 * ETH // 1000, 2 * ETH // 1000  # Of a flip for 0.1 ETH.
stakes = st.integers(1, 2**200)


def verify(game, rules, terms, settlement):
    kind = f"yolo.{game.lower()}"
    fields = {"blockNumber": 1, "player": address_of("player"), "currency": ZERO_ADDRESS}
    fields |= terms._asdict() | settlement._asdict() | dict(zip(CHOICES[game], terms.choice, strict=True))
    fields |= {"revealed": [fields.get("revealed")]} | {k: bool(fields.get(k)) for k in ("isGold", "isAbove")}
    fields["results"] = [bool(each) if game == "Flipper" else each for each in settlement.results]
    logs = []
    for number, name in enumerate(["Created", "Completed"]):
        log = event(kind, f"{game}__Game{name}", GAME, **fields)
        logs.append(Log(1, number, b"", 0, b"", bytes.fromhex(GAME[2:]), bytes.fromhex(log.topics[0][2:]), log.data))
    settings = ContractSettings(chain="test", kind=kind, address=GAME, start_block=0, rules=[rules])
    deriver = Deriver(1, [Contract.of(settings, built_in(KINDS[kind]))], Source())
    deriver.book.keeps_bets = True
    return deriver.derive(logs).bets[0].verdict


def status(verdict):
    return status_of(verdict.draw, verdict.amounts, NO_CASH)


def multipliers(game, rules, choice, results):
    rounds = len(results)
    return verify(
        game, rules, Terms(ETH, rounds, 0, 0, choice), Settlement(results, [0] * rounds, rounds, 0, 0)
    ).play.prizes


def flips(results, payouts, lp_fee, protocol_fee, *, played=None, rules=None, stop_gain=0, stop_loss=0):
    terms = Terms(ETH // 10, len(results), stop_gain, stop_loss, [1])
    settlement = Settlement(results, payouts, len(results) if played is None else played, lp_fee, protocol_fee)
    return verify("Flipper", rules or {}, terms, settlement)


def kinds(verdict):
    return [fault.kind for fault in verdict.faults]


def assert_due_is_within_rounding(game, choice, result, stake, multiplier, lp_rate):
    """The multiplier loses under a basis point, and each amount under a wei. The player keeps the fees' remainders."""
    due = verify(game, {}, Terms(stake, 1, 0, 0, choice), Settlement([result], [0], 1, 0, 0)).due
    gross, slack = stake * multiplier, Fraction(stake, 10_000) if (multiplier * 10_000).denominator > 1 else 0
    assert 0 <= gross * lp_rate - due.fees["lp"] < 1 + slack * lp_rate
    assert 0 <= gross / 100 - due.fees["protocol"] < 1 + slack / 100
    assert 0 <= gross - due.payout - due.total_fee < 1 + slack


def test_all_27_paytables_return_exactly_one():
    tables = published_paytables()
    assert set(tables) == {(risk, rows) for risk in ("low", "medium", "high") for rows in range(8, 17)}
    for (_, rows), table in tables.items():
        assert sum(Fraction(multiplier) * comb(rows, slot) for slot, multiplier in enumerate(table)) == 2**rows


@given(stakes, st.booleans(), st.booleans())
def test_flipper_agrees_with_fractions(stake, side, result):
    multiplier = Fraction(2 * (side == result))
    assert_due_is_within_rounding("Flipper", [side], result, stake, multiplier, Fraction(1, 100))


@given(stakes, st.integers(10, 9500), st.booleans(), st.booleans())
def test_quantum_agrees_with_fractions(stake, chance_bps, is_above, wins):
    choice, roll = [is_above, 10**8 // chance_bps], 9_999_999 * (is_above == wins)
    multiplier = Fraction(10_000 * wins, chance_bps)
    assert_due_is_within_rounding("Quantum", choice, roll, stake, multiplier, Fraction(1, 100))


@given(stakes, st.permutations(range(25)), st.integers(1, 24), st.data())
def test_dont_fall_in_agrees_with_fractions(stake, tiles, lava_count, data):
    picked = data.draw(st.integers(1, 25 - lava_count))
    lava, revealed = (sum(1 << tile for tile in part) for part in (tiles[:lava_count], tiles[-picked:]))
    chance = Fraction(1)
    for turn in range(picked):
        chance *= Fraction(25 - lava_count - turn, 25 - turn)
    choice = [lava_count, revealed]
    assert_due_is_within_rounding("DontFallIn", choice, lava, stake, 1 / chance, Fraction(1, 100))


@given(stakes, st.sampled_from([(1, "low", 100), (2, "medium", 150), (3, "high", 200)]), st.integers(8, 16), st.data())
def test_laserblast_agrees_with_fractions(stake, risk, rows, data):
    level, name, lp_fee_bps = risk
    path = data.draw(st.integers(0, 2**rows - 1))
    multiplier = Fraction(published_paytables()[name, rows][f"{path:b}".count("1")])
    lp_rate = Fraction(lp_fee_bps, 10_000)
    assert_due_is_within_rounding("LaserBlast", [level, rows], path, stake, multiplier, lp_rate)


@pytest.mark.parametrize(("lava", "tiles", "bps"), [(1, 1, 10_416), (3, 5, 20_175), (13, 12, 52_003_000_000)])
def test_dont_fall_in_gives_the_known_multipliers(lava, tiles, bps):
    assert multipliers("DontFallIn", {}, [lava, 2**tiles - 1], [(2**lava - 1) << tiles]) == [bps]


def test_quantum_wins_up_to_the_boundary_and_no_further():
    rolls = [2_499_999, 2_500_000, 7_499_999, 7_500_000]
    assert multipliers("Quantum", {}, [0, 40_000], rolls) == [40_000, 0, 0, 0]
    assert multipliers("Quantum", {}, [1, 40_000], rolls) == [0, 0, 0, 40_000]


@pytest.mark.parametrize(
    ("results", "payouts", "lp_fee", "protocol_fee", "kind"),
    [
        ([1, 0], [WIN, 0], FEE, FEE, None),
        ([1, 0], [0, 0], 0, 0, "outcome"),
        ([1, 0], [WIN, WIN], 2 * FEE, 2 * FEE, "outcome"),
        ([1, 0], [0, WIN], FEE, FEE, "outcome"),
        ([1, 0], [WIN + 5, 0], FEE, FEE, "multiplier"),
        ([1, 1], [WIN + 5, WIN - 5], 2 * FEE, 2 * FEE, "multiplier"),
        ([1, 0], [WIN, 0], FEE + 5, FEE, "multiplier"),
        ([1, 0], [WIN - 5, 0], FEE + 5, FEE, "fee_total"),
        ([1, 0], [WIN, 0], FEE + 5, FEE - 5, "fee_split"),
        ([1, 0], [WIN + 4, 0], FEE, FEE, "rounding"),
        ([1, 0], [WIN, 1], FEE, FEE, "rounding"),
        ([1, 0], [WIN, 0], FEE - 1, FEE + 1, "rounding"),
        ([1, 1], [WIN + 1, WIN - 1], 2 * FEE, 2 * FEE, "rounding"),
    ],
)
def test_a_difference_gets_the_first_kind_that_fits(results, payouts, lp_fee, protocol_fee, kind):
    verdict = flips(results, payouts, lp_fee, protocol_fee)
    assert (kinds(verdict), status(verdict)) == (([kind], "mismatched") if kind else ([], "verified"))


def test_a_finding_reads_as_a_sentence():
    [fault] = flips([1], [WIN * 11 // 10], FEE * 11 // 10, FEE * 11 // 10).faults
    assert fault.message("Flipper", Token("ETH", 18)) == (
        "Flipper paid 0.2156 ETH where 0.1960 ETH was due (multiplier 2.2, not 2). The pool lost 0.0198 ETH."
    )


@pytest.mark.parametrize(
    ("played", "stops", "is_right"),
    [
        (1, {"stop_gain": WIN - ETH // 10}, True),
        (1, {"stop_gain": WIN - ETH // 10 + 1}, False),
        (3, {"stop_gain": WIN - ETH // 10}, False),
        (2, {"stop_loss": WIN - 2 * ETH // 10}, True),
        (2, {"stop_loss": WIN - 2 * ETH // 10 - 1}, False),
        (3, {"stop_loss": WIN - 2 * ETH // 10 - 1}, True),
        (2, {}, False),
    ],
)
def test_play_stops_exactly_when_a_stop_is_reached(played, stops, is_right):
    verdict = flips([1, 0, 0], [WIN, 0, 0], FEE, FEE, played=played, **stops)
    assert kinds(verdict) == ([] if is_right else ["stop_rule"])
    assert verdict.wagered == played * ETH // 10


@pytest.mark.parametrize(
    ("game", "terms", "results", "payouts", "played"),
    [
        ("Flipper", Terms(ETH, 0, 0, 0, [1]), [], [], 0),
        ("Flipper", Terms(0, 1, 0, 0, [1]), [0], [0], 1),
        ("Flipper", Terms(ETH, 1, -1, 0, [1]), [0], [0], 1),
        ("Flipper", Terms(ETH, 1, 0, 1, [1]), [0], [0], 1),
        ("Flipper", Terms(ETH, 1, 0, 0, [1]), [0], [0], 2**255),
        ("Flipper", Terms(ETH, 2, 0, 0, [1]), [0], [0, 0], 2),
        ("Flipper", Terms(ETH, 2, 0, -ETH, [1]), [0, 0], [0, ETH], 1),
        ("Quantum", Terms(ETH, 1, 0, 0, [1, 10_525]), [0], [0], 1),
        ("Quantum", Terms(ETH, 1, 0, 0, [1, 10_000_001]), [0], [0], 1),
        ("Quantum", Terms(ETH, 1, 0, 0, [0, 20_000]), [10**7], [0], 1),
        ("LaserBlast", Terms(ETH, 1, 0, 0, [0, 8]), [0], [0], 1),
        ("LaserBlast", Terms(ETH, 1, 0, 0, [1, 17]), [0], [0], 1),
        ("LaserBlast", Terms(ETH, 1, 0, 0, [1, 8]), [256], [0], 1),
        ("DontFallIn", Terms(ETH, 1, 0, 0, [3, 0b1]), [0b110], [0], 1),
        ("DontFallIn", Terms(ETH, 1, 0, 0, [1, 0]), [0b10], [0], 1),
        ("DontFallIn", Terms(ETH, 2, 0, 0, [1, 0b1]), [0b1, 0b1], [0, 0], 2),
    ],
)
def test_a_bet_outside_the_rules_is_invalid_and_has_nothing_due(game, terms, results, payouts, played):
    verdict = verify(game, {}, terms, Settlement(results, payouts, played, 0, 0))
    assert (kinds(verdict), verdict.due, status(verdict)) == (["invalid_bet"], None, "mismatched")


def test_each_assumed_convention_can_be_changed():
    assert not flips([1], [2 * ETH // 10], FEE, FEE, rules={"payouts": "gross"}).faults
    assert not flips([0], [0], 0, 0, rules={"stop_loss_sign": "positive"}, stop_loss=ETH).faults
    assert not flips([1, 0], [WIN, 0], FEE, FEE, played=1, rules={"stops_count": "gross"}, stop_gain=ETH // 10).faults
    cut_short = Terms(ETH, 3, 0, -ETH, [1]), Settlement([0], [0], 1, 0, 0)
    assert not verify("Flipper", {"arrays": "played"}, *cut_short).faults
    assert multipliers("Flipper", {"flipper_result": "won", "flipper_multiplier_bps": 19_000}, [0], [1, 0]) == [
        19_000,
        0,
    ]
    assert multipliers("Quantum", {"quantum_rolls": 100, "multiplier_unit": 100}, [0, 400], [24, 25]) == [400, 0]
    by_slot = {"laserblast_result": "slot", "laserblast_first_risk": 0}
    assert multipliers("LaserBlast", by_slot, [0, 8], [4, 8]) == [6_000, 50_000]

    # 67 wei at 1.0 is 67, and at 1.1 is 73.7. 13.6% of 73.7 is 10.02, and of 73 is 9.93.
    odd = Terms(67, 1, 0, 0, [1, 8]), Settlement([0b11], [0], 1, 0, 0)
    fees = [
        verify("LaserBlast", {"lp_fee_bps": 1360, "fee_base": base}, *odd).due.lp_fee for base in ("exact", "floored")
    ]
    assert fees == [10, 9]
