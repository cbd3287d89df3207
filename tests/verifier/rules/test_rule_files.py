"""Loading a rule file, and what happens when its rule is wrong."""

import json
import sys

import pytest

from tests.indexing import assert_same_state, stored_state
from tests.own_casino import (
    ALICE,
    COIN,
    GAME,
    PLACED,
    SETTLED,
    bets_of,
    edited,
    findings_of,
    line_of,
    toss,
    write_rule,
)
from tests.scripted.chain import Chain
from tests.scripted.node import Node

SUSPECT = "the rule is the first suspect"
PRIZE = "bet.stake * 198 // 100"


@pytest.fixture
def chain(project):
    """It has the coin on it, and the project follows it."""
    chain = Chain()
    chain.deploy(GAME, "rules.py:Coin", {"houseEdge()": ("uint256", 2)}, check_transfers=False)
    write_rule(project.folder)
    with Node(chain) as node:
        project.follow(chain, node)
        yield chain


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        ('@on("Settled")', '@on("Setled")', 'Did you mean "Settled"?'),
        ("def settle(self, id, result, payout)", "def settle(self, id, result, payuot)", 'Did you mean "payout"?'),
        (PRIZE, 'self.read("houseEgde")', 'Did you mean "houseEdge"?'),
        (PRIZE, 'self.read("houseEdge", bet.side)', "houseEdge"),
        (PRIZE, 'self.read("core.houseEdge")', 'there is no link "core"'),
        (PRIZE, 'len(list(self.earlier("Plcaed")))', 'Did you mean "Placed"?'),
        (PRIZE, "bet.stake * 1.98", "1.98 is a float"),
        (PRIZE, "bet.stake * 198 / 100", "Write //"),
        (PRIZE, 'int(bet.stake * self.read("houseEdge") / 100)', "Write //"),
        (PRIZE, "float(bet.stake)", "makes a float"),
        ("NATIVE, stake", f'"{ALICE}", stake', f'Write address("{ALICE}")'),
        ("return Settlement", "self.last = id; return Settlement", "self.last would be lost at a restart"),
        ("return Settlement", "self.seen[id] = 1; return Settlement", "self.seen would be lost at a restart"),
        ("return Settlement", "self.seen.append(id); return Settlement", "self.seen would be lost at a restart"),
        ("Settlement, on", "Setlement, on", 'Did you mean "Settlement"?'),
        ("class Coin(Game):", "class Coin(Game)", "expected ':'"),
        ('abi = "Coin.json"', "abi = COIN", "NameError"),
    ],
)
def test_a_mistake_is_refused_at_load_with_its_file_and_line(project, chain, old, new, advice):
    write_rule(project.folder, edited(old, new))
    result = project.run("try")
    line = line_of(old, COIN) - old.startswith("def ")  # A handler begins at its decorator.
    assert (result.status, result.out) == (2, "")
    assert f"rules.py, line {line}: " in result.err
    assert advice in result.err


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        ("class Coin(", "class Coins(", 'no Game or Pool named "Coin". Did you mean "Coins"?'),
        ("def payout(", "def payuot(", 'Did you mean "payout"?'),
        ('"Coin.json"', '"Dice.json"', "Dice.json: No such file"),
        ("def settle(", "def check(", "Rename this handler"),
    ],
)
def test_a_class_that_cannot_work_is_refused(project, chain, old, new, advice):
    write_rule(project.folder, edited(old, new))
    result = project.run("try")
    assert (result.status, "rules.py" in result.err, advice in result.err) == (2, True, True), result.err


@pytest.mark.parametrize("comment", ["# At the margin.", "        # With a form feed \f and a line separator \u2028."])
def test_no_comment_hides_a_mistake(project, chain, comment):
    rule = edited(f"        return {PRIZE}", f'{comment}\n        return self.read("houseEgde")')
    write_rule(project.folder, rule)
    assert f"rules.py, line {line_of('houseEgde', rule)}: the ABI has no getter" in project.run("try").err


def test_fractions_and_paths_may_be_divided(project, chain):
    preamble = "from fractions import Fraction\nfrom pathlib import Path\nHERE = Path(__file__).parent\n"
    rule = edited('"Coin.json"', 'str(HERE / "." / "Coin.json")', edited(PRIZE, "int(Fraction(bet.stake * 198) / 100)"))
    write_rule(project.folder, preamble + rule)
    toss(chain, 1)
    assert project.json("try")["bets"]["verified"] == 1


def test_a_rule_file_saved_as_utf_16_is_refused_with_the_cause(project, chain):
    for encoding, advice in (("utf-16", "Save it as UTF-8"), ("utf-16-le", "rules.py: source code string")):
        (project.folder / "rules.py").write_text(COIN, encoding)
        assert advice in project.run("try").err


def test_a_helper_beside_the_rule_is_held_to_the_same_checks_and_its_edits_count(project, chain):
    write_rule(project.folder, "from prices import PERCENT\n" + edited("198", "PERCENT"))
    helper, tx_hash = project.folder / "prices.py", toss(chain, 1)
    helper.write_text("\nPERCENT = 1.98 * 100\n")
    assert "prices.py, line 2: 1.98 is a float" in project.run("sync").err

    helper.write_text("PERCENT = 198\n")
    project.json("sync")
    assert bets_of(project) == {"verified": 1}

    helper.write_text("PERCENT = 190\n")
    assert project.run("findings").status == 2
    project.json("reverify")
    assert findings_of(project) == [("multiplier", tx_hash, "1900", "1980")]


def test_only_a_file_that_the_configuration_names_is_run(project, chain):
    trace = project.folder / "was run"
    for name in ("conftest.py", "other.py", "json.py", "verifier.py"):
        (project.folder / name).write_text(f"open({str(trace)!r}, 'w')")
    write_rule(project.folder, "import json\nimport verifier\n" + COIN)
    toss(chain, 1)
    path = list(sys.path)
    assert project.json("try")["bets"]["verified"] == 1
    assert project.run("odds", f"{project.folder}/other.py:Coin").status == 2
    assert (trace.exists(), sys.path) == (False, path)


def test_an_installed_package_offers_its_rule_by_entry_point(project, chain, tmp_path, monkeypatch):
    package, metadata = tmp_path / "site" / "acme_casino", tmp_path / "site" / "acme_casino-1.0.dist-info"
    package.mkdir(parents=True)
    metadata.mkdir()
    write_rule(package)
    (package / "__init__.py").touch()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: acme-casino\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[countroom.rules]\nacme.coin = acme_casino.rules:Coin\n")
    monkeypatch.syspath_prepend(package.parent)
    toss(chain, 1)

    project.edit("rules.py:Coin", "acme.cion")
    assert 'Did you mean "acme.coin"?' in project.run("sync").err
    project.edit("acme.cion", "acme.coin")
    project.json("sync")
    assert bets_of(project) == {"verified": 1}


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("side=side", "side=side + 0 // (id - 2)", "ZeroDivisionError"),
        ("Settlement(id, result, payout)", "Settlement(id, result, {1: payout, 3: payout}[id])", "KeyError"),
        (PRIZE, f"{PRIZE} + 0 // (bet.key - 2)", "ZeroDivisionError"),
        (PRIZE, f"{PRIZE} * (1 ** -1 if bet.key == 2 else 1)", "float"),
    ],
    ids=["placing", "settling", "paying", "a float"],
)
def test_a_rule_that_raises_costs_one_bet_its_verdict_until_it_is_mended(new_project, old, new, error):
    project, clean, chain = new_project(), new_project(), Chain()
    chain.deploy(GAME, "rules.py:Coin", check_transfers=False)
    hashes = [toss(chain, 1), toss(chain, 2, payout=2_000), toss(chain, 3)]
    write_rule(project.folder, edited(old, new))
    write_rule(clean.folder)
    with Node(chain) as node:
        project.follow(chain, node).json("sync")
        clean.follow(chain, node).json("sync")

    [finding] = project.json("findings")
    line = line_of(old, COIN) - (error == "float")  # Nothing raised, so the method is named.
    assert (finding["kind"], finding["severity"]) == ("rule_error", "warning")
    assert f"rules.py, line {line}: " in finding["message"]
    assert error in finding["message"]
    assert bets_of(project) == {"verified": 2, "unverifiable": 1}

    write_rule(project.folder)
    project.json("reverify")
    assert findings_of(project) == [("multiplier", hashes[1], "1980", "2000")]
    with Node(chain) as node:  # Only the node can say that no earlier bet had its key.
        project.follow(chain, node).json("sync")
    assert_same_state(stored_state(project.database_url), stored_state(clean.database_url))


def test_a_rule_that_is_wrong_from_the_first_bet_is_the_first_suspect(project, chain):
    for bet_id in range(5):
        toss(chain, bet_id, payout=1_950)
    project.json("sync")
    [incident] = project.json("incidents")
    assert (incident["kind"], incident["count"], SUSPECT in incident["summary"]) == ("multiplier", 5, True)
    assert SUSPECT in project.run("try").out


def test_a_contract_that_goes_wrong_later_does_not_blame_the_rule(project, chain):
    for bet_id in range(8):
        toss(chain, bet_id, payout=1_980 if bet_id < 4 else 1_950)
    project.json("sync")
    [incident] = project.json("incidents")
    assert (incident["count"], SUSPECT in incident["summary"]) == (4, False)
    assert SUSPECT not in project.run("try").out


def test_verify_exits_with_2_when_every_bet_needs_a_getter(project, chain):
    write_rule(project.folder, edited(PRIZE, 'bet.stake * (200 - self.read("houseEdge")) // 100'))
    toss(chain, 1)
    file = project.folder / "logs.json"
    file.write_text(json.dumps(chain.logs()))
    result = project.run("verify", file)
    assert (result.status, "No bet could be verified" in result.err, "houseEdge" in result.err) == (2, True, True)
    assert project.json("try")["bets"]["verified"] == 1


def test_odds_follow_from_the_rule(project, chain):
    odds = project.json("odds", "rules.py:Coin", "--stake", "1e18", "--side", "1")
    assert (odds["win_probability"], odds["multiplier"], odds["expected_value"]) == ("0.5", "1.98", "-0.01")
    assert float(odds["kelly_fraction"]) == pytest.approx(0.01 / 0.98)


def test_odds_ask_for_a_getter_that_the_rule_reads(project, chain):
    write_rule(project.folder, edited(PRIZE, 'bet.stake * (200 - self.read("houseEdge")) // 100'))
    bet = ["odds", "Coin", "--stake", "1000", "--side", "1"]
    assert "it needs --houseEdge" in project.run(*bet).err
    assert project.json(*bet, "--houseEdge", "10")["expected_value"] == "-0.05"
    assert "takes no --sid" in project.run(*bet, "--houseEdge", "10", "--sid", "1").err


@pytest.mark.parametrize(
    ("stake", "chances", "advice"),
    [
        ("1000", "[]", "rules.py, line 18, this bet's chances have no ways"),
        ("1000", "[(3, 1), (-1, 0)]", "or a negative number"),
        ("1000", "[(1, 1 // 0)]", "cannot be priced, as its rule failed at rules.py, line 19: ZeroDivisionError"),
        ("0", "[(1, 0)]", "above 0"),
    ],
)
def test_odds_refuse_a_bet_that_cannot_be_priced(project, chain, stake, chances, advice):
    rule = edited("[(1, self.payout(bet, bet.side)), (1, 0)]", chances).replace("stake, side", "amount, side")
    write_rule(project.folder, rule, Coin=[PLACED.replace("stake", "amount"), SETTLED])
    result = project.run("odds", "rules.py:Coin", "--amount", stake)
    assert (result.status, advice in result.err) == (2, True), result.err


def test_odds_need_the_rules_chances(project, chain):
    write_rule(project.folder, COIN[: COIN.index("    def chances")])
    result = project.run("odds", "rules.py:Coin", "--stake", "1000", "--side", "1")
    assert (result.status, "chances" in result.err) == (2, True)


def test_a_type_error_is_the_rules_own_unless_it_comes_of_a_value_that_could_not_be_read(project, chain):
    toss(chain, 1)
    rule = edited(
        "        return " + PRIZE, '        edge = self.read("houseEdge")\n        return len(str.strip(edge))'
    )
    write_rule(project.folder, rule)
    project.json("sync")
    [finding] = project.json("findings")
    assert (finding["kind"], "TypeError" in finding["message"]) == ("rule_error", True)

    del chain.contracts[GAME].getters["houseEdge()"]
    tried = json.loads(project.run("try", "--json").out)
    assert (tried["bets"]["unverifiable"], tried["findings"]) == (1, [])


def test_a_run_of_unverifiable_bets_is_counted_from_the_last_that_was_checked(project, chain):
    rule = edited(PRIZE, f'({PRIZE} if bet.key == 2 else unknown("its rate is secret"))')
    write_rule(project.folder, edited("Settlement, on", "Settlement, on, unknown", rule))
    for bet_id in range(1, 6):
        toss(chain, bet_id)
    project.json("sync")
    assert project.sql("SELECT unverifiable_run FROM contracts") == [(3,)]


@pytest.mark.parametrize(
    ("bet", "field"),
    [
        ("Bet(id, player, bytes(32)", "the currency of a Bet"),
        ("Bet(id, player, bytes(19)", "the currency of a Bet"),
        ("Bet((None, id), player, NATIVE", "the key of a Bet"),
    ],
)
def test_a_bet_with_a_field_of_the_wrong_shape_is_the_rules_error(project, chain, bet, field):
    write_rule(project.folder, edited("Bet(id, player, NATIVE", bet))
    toss(chain, 1)
    project.json("sync")
    [finding] = project.json("findings")
    assert (finding["kind"], field in finding["message"]) == ("rule_error", True)
    assert bets_of(project) == {"unverifiable": 1}
