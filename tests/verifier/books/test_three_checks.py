"""The draw, the amounts and the cash, on recordings of real casinos' contracts."""

import copy
import json
from collections import Counter
from contextlib import contextmanager

import pytest

from countroom import toml
from tests.indexing import assert_same_state, shorten_pauses, stored_state
from tests.project.test_examples import EXAMPLES, example, findings_of
from tests.recordings import tampering
from tests.recordings.replay import Replay, RpcError
from tests.recordings.tampering import STRANGER
from tests.scripted.abi import ZERO_ADDRESS

TOKEN_CASES = [(name, "token") for name in ("vault777", "overtime", "clawdice", "basedkeno")]
COIN_CASES = [(name, by) for name in ("vault777", "dice2win", "monadflip") for by in ("traces", "balances")]


@contextmanager
def betswirl(project, replay, *, without=(), start_block=None):
    with replay.serving() as url:
        tables = [toml.table("[chains.local]", {"chain_id": 31337, "rpc": url})]
        for name in sorted({"Bank", "CoinToss", "Weighted"} & replay.data["addresses"].keys() - set(without)):
            address = replay.data["addresses"][name]
            start = start_block or replay.data["deployed"][address]
            entry = {"chain": "local", "kind": f"betswirl.{name.lower()}", "address": address, "start_block": start}
            tables.append(toml.table("[[contracts]]", entry))
        project.config.write_text(f"database_url = {toml.value(project.database_url)}\n{''.join(tables)}")
        yield project


def tally(status):
    return {check: +Counter(results) for check, results in status["checks"].items()}


def settled(replay, game=None):
    return [bet for bet in replay.data["truth"]["bets"] if bet["status"] != "refunded" and game in (None, bet["game"])]


def a_win(replay, is_coin=None):
    wins = [bet for bet in settled(replay) if bet["received"] > bet["staked"]]
    return [bet for bet in wins if is_coin in (None, bet["currency"] == ZERO_ADDRESS)][2]


def blamed(project):
    return {(finding["kind"], finding["tx_hash"]) for finding in findings_of(project)}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_honest_example_passes_all_three_checks_with_no_receipt_fetched(project, name):
    replay = Replay(name)
    with example(project, name, replay):
        checks = tally(project.json("sync"))
    bets = len(settled(replay))
    undrawn = {"monadflip": bets, "tote": bets, "clawdice": 1}.get(name, 0)  # Two have no draw, and one bet expired.
    assert checks["amounts"] == checks["cash"] == {"passed": bets}
    assert checks["draw"] == +Counter(passed=bets - undrawn, unchecked=undrawn)
    assert replay.calls["eth_getTransactionReceipt"] == 0


@pytest.mark.parametrize(("name", "evidence"), TOKEN_CASES + COIN_CASES)
def test_a_short_payment_and_one_to_a_stranger_are_caught_on_their_transactions(project, name, evidence):
    replay = Replay(name, has_traces=evidence != "balances")
    wins = [
        b
        for b in settled(replay)
        if b["received"] > b["staked"] and (b["currency"] == ZERO_ADDRESS) == (evidence != "token")
    ]
    short, elsewhere = wins[1], wins[-1]
    tampering.misdirect(replay, short, short_by=1)
    tampering.misdirect(replay, elsewhere, to=STRANGER)
    with example(project, name, replay):
        status = project.json("sync")
    found = [each for each in findings_of(project) if each["kind"] != "insolvent"]  # Keno's pool ends empty.
    assert [(f["kind"], f["tx_hash"], f["expected"]["payout"], f["actual"]["payout"]) for f in found] == [
        ("transfer", short["close_tx"], str(short["received"]), str(short["received"] - 1)),
        ("transfer", elsewhere["close_tx"], str(elsewhere["received"]), "0"),
    ]
    assert status["bets"]["mismatched"] == status["checks"]["cash"]["failed"] == 2
    [bet] = project.json("explain", short["close_tx"])["bets"]
    assert (bet["status"], bet["checks"]["amounts"], bet["checks"]["cash"]) == ("mismatched", "passed", "failed")
    assert {
        "line": "payment",
        "address": short["player"],
        "due": str(short["received"]),
        "moved": str(short["received"] - 1),
    } in bet["cash"]
    found = findings_of(project)
    project.json("reverify")
    assert findings_of(project) == found


@pytest.mark.parametrize("name", ["vault777", "overtime", "dice2win", "monadflip"])
def test_a_refund_to_a_stranger_is_critical(project, name):
    replay = Replay(name)
    bet = next(each for each in replay.data["truth"]["bets"] if each["status"] == "refunded")
    tampering.misdirect(replay, bet, to=STRANGER)
    with example(project, name, replay):
        assert project.json("sync")["bets"]["mismatched"] == 1
    assert blamed(project) == {("transfer", bet["close_tx"])}


@pytest.mark.parametrize("name", ["vault777", "overtime"])
def test_a_changed_vrf_seed_is_caught_and_an_impostors_is_ignored(project, name):
    replay = Replay(name)
    rigged, honest = [bet for bet in settled(replay, "Dice") if bet["received"] > bet["staked"]][:2]
    tampering.change_seed(replay, rigged, 1)
    forged = copy.deepcopy(tampering.fulfilment_of(replay, honest))
    forged |= {"address": STRANGER, "logIndex": "0x99", "data": f"0x{1:064x}{forged['data'][66:]}"}
    replay.data["receipts"][honest["close_tx"]]["logs"].append(forged)
    with example(project, name, replay):
        assert tally(project.json("sync"))["draw"] == {"passed": len(settled(replay)) - 1, "failed": 1}
    assert blamed(project) == {("draw", rigged["close_tx"])}


def test_a_fulfilment_that_a_search_leaves_out_is_taken_from_the_receipt(project):
    class Forgetful(Replay):
        def logs(self, query):
            return [log for log in super().logs(query) if log != lost]

    replay = Forgetful("overtime")
    lost = tampering.fulfilment_of(replay, a_win(replay))
    with example(project, "overtime", replay):
        assert tally(project.json("sync"))["draw"] == {"passed": len(settled(replay))}
    assert replay.calls["eth_getTransactionReceipt"] == 1


@pytest.mark.parametrize(("name", "blocks_later"), [("clawdice", 1), ("dice2win", 0)])
def test_a_changed_block_hash_is_caught(project, name, blocks_later):
    """With no result in any event, it shows when the new hash makes the win a loss, as one of a few must."""
    for seed in range(1, 30):
        replay = Replay(name)
        bet = a_win(replay)
        tampering.change_block_hash(replay, bet["place_block"] + blocks_later, seed)
        with example(project, name, replay):
            found = json.loads(project.run("try", "--last", 10_000, "--json").out)["findings"]
        if bet["close_tx"] in [finding["tx_hash"] for finding in found]:
            break
    assert ("draw", bet["close_tx"]) in [(finding["kind"], finding["tx_hash"]) for finding in found]
    assert {finding["kind"] for finding in found} == {"draw"}


def test_a_secret_that_does_not_fit_its_commitment_is_caught(project):
    replay = Replay("basedkeno")
    reveal = next(tx for tx in replay.data["transactions"].values() if int(tx["blockNumber"], 16) == 24)
    reveal["input"] = f"{reveal['input'][:-64]}{1:064x}"
    with example(project, "basedkeno", replay):
        project.json("sync")
    assert ("draw", reveal["hash"]) in blamed(project)
    assert {finding["kind"] for finding in findings_of(project)} == {"draw"}


def test_a_short_stake_makes_its_bet_mismatched_also_after_a_restart(project):
    replay = Replay("overtime")
    bet, last_block = a_win(replay), replay.head
    house = replay.data["addresses"]["Dice" if bet["game"] == "Dice" else "CasinoCoreV2"]
    tampering.misdirect(replay, bet | {"close_tx": bet["place_tx"], "player": house}, short_by=5)
    with example(project, "overtime", replay):
        for replay.head in bet["place_block"], last_block:
            status = project.json("sync")
    assert (blamed(project), status["bets"]["mismatched"]) == ({("transfer", bet["place_tx"])}, 1)
    [stake, _] = project.json("explain", bet["close_tx"])["bets"][0]["cash"]
    assert (stake["due"], stake["moved"]) == (str(bet["staked"]), str(bet["staked"] - 5))


@pytest.mark.parametrize(
    ("name", "is_coin", "has_traces"), [("vault777", False, True), ("dice2win", True, True), ("dice2win", True, False)]
)
def test_repair_replaces_wrong_evidence_and_keeps_what_the_node_no_longer_has(project, name, is_coin, has_traces):
    replay = Replay(name, has_traces=has_traces)
    whole, bet = copy.deepcopy(replay.data), a_win(replay, is_coin)
    tampering.misdirect(replay, bet, short_by=1)
    with example(project, name, replay):
        project.json("sync")
        replay.has_traces, replay.state_blocks = False, 0
        project.json("repair", "--from-block", 0, "--to-block", replay.head)
        assert blamed(project) == {("transfer", bet["close_tx"])}
        replay.data, replay.has_traces, replay.state_blocks = whole, has_traces, None
        project.json("repair", "--from-block", 0, "--to-block", replay.head)
    assert blamed(project) == set()
    assert tally(project.json("status"))["cash"] == {"passed": len(settled(replay))}


def test_a_bet_that_never_asks_the_coordinator_is_caught(project):
    replay = Replay("overtime")
    bet = a_win(replay)
    for receipt in (replay.data["receipts"][bet[tx]] for tx in ("place_tx", "close_tx")):
        receipt["logs"] = [log for log in receipt["logs"] if log["address"] != replay.data["addresses"]["Vrf"]]
    with example(project, "overtime", replay):
        project.json("sync")
    assert blamed(project) == {("draw", bet["close_tx"])}


def test_a_seed_that_only_a_search_garbled_is_no_finding(project):
    class Garbling(Replay):
        def logs(self, query):
            return [
                log | {"data": "0x" + "1" * 64 + log["data"][66:]} if log == seed else log
                for log in super().logs(query)
            ]

    replay = Garbling("overtime")
    seed = tampering.fulfilment_of(replay, a_win(replay))
    with example(project, "overtime", replay):
        assert tally(project.json("sync"))["draw"] == {"passed": len(settled(replay))}
    assert replay.calls["eth_getTransactionReceipt"] == 1


def test_a_fee_to_a_stranger_is_caught(project):
    replay = Replay("vault777")
    bet = a_win(replay, is_coin=False)
    tampering.misdirect(replay, bet | {"player": replay.data["addresses"]["Treasury"]}, to=STRANGER)
    with example(project, "vault777", replay):
        project.json("sync")
    [finding] = findings_of(project)
    assert (finding["tx_hash"], finding["actual"]) == (bet["close_tx"], {"treasury": "0"})
    for row in project.json("fees", "--include-unfinalized"):
        stakes = [each["staked"] for each in settled(replay) if each["currency"] == row["currency"]]
        due = str(sum((stake - stake * 98 // 100) // 2 for stake in stakes))
        assert (row["recipients"], row["protocol_fee"]) == ({"lp": "0", "treasury": due}, due)


def test_a_node_with_neither_traces_nor_old_balances_leaves_the_coin_unchecked_until_repair(project):
    replay = Replay("dice2win", has_traces=False, state_blocks=0)
    with example(project, "dice2win", replay):
        status = project.json("sync")
        assert (status["bets"]["partial"], tally(status)["cash"]) == (79, {"unchecked": 79})
        [bet] = project.json("explain", a_win(replay)["close_tx"])["bets"]
        assert bet["unchecked"] == {"cash": "the node has neither call traces nor balances for its block"}
        assert replay.calls["eth_getBalance"] + replay.calls["debug_traceTransaction"] < 30
        replay.state_blocks = None
        project.json("repair", "--from-block", 0, "--to-block", replay.head)
    assert tally(project.json("status"))["cash"] == {"passed": 79}


def test_a_node_that_refuses_other_contracts_logs_and_receipts_costs_only_those_checks(project):
    class Narrow(Replay):
        def result(self, method, params):
            if "Receipt" in method or (method == "eth_getLogs" and params[0].get("topics")):
                raise RpcError(-32000, "history has been pruned")
            return super().result(method, params)

    with example(project, "overtime", Narrow("overtime")):
        checks = tally(project.json("sync"))
    assert checks == {"draw": {"unchecked": 78}, "amounts": {"passed": 78}, "cash": {"unchecked": 78}}
    assert findings_of(project) == []


@pytest.mark.parametrize("words", ["not available on the Free tier", "requires more credits", "execution timeout"])
def test_a_node_that_refuses_traces_in_any_words_is_asked_for_balances(project, monkeypatch, words):
    class Refusing(Replay):
        def result(self, method, params):
            if method.startswith("debug_"):
                raise RpcError(-32600, words)
            return super().result(method, params)

    shorten_pauses(monkeypatch)
    replay = Refusing("dice2win")
    with example(project, "dice2win", replay):
        assert tally(project.json("sync"))["cash"] == {"passed": 79}
    assert replay.calls["debug_traceTransaction"] <= 5


@pytest.mark.parametrize(
    ("complete", "cash", "severity"), [("false", "unchecked", "warning"), ("true", "failed", "critical")]
)
def test_too_much_of_the_coin_never_passes_on_a_node_with_no_traces(project, complete, cash, severity):
    replay = Replay("monadflip", has_traces=False)
    bet = a_win(replay)
    tampering.misdirect(replay, bet, short_by=-bet["received"] // 2)
    with example(project, "monadflip", replay):
        project.edit("currencies =", f"complete = {complete}\ncurrencies =")
        project.json("sync")
    assert project.json("explain", bet["close_tx"])["bets"][0]["checks"]["cash"] == cash
    assert [each["severity"] for each in project.json("findings", "--kind", "pool_balance")] == [severity]


def test_a_stake_that_goes_to_an_address_of_no_rule_is_unchecked_and_no_finding(project):
    with example(project, "basedkeno", Replay("basedkeno")):
        game_alone = project.config.read_text().rpartition("[[contracts]]")[0]
        project.config.write_text(game_alone.replace("pool = ", f'pool = "{STRANGER}" }} #'))
        assert tally(project.json("sync"))["cash"] == {"unchecked": 80}
    assert findings_of(project) == []


@pytest.mark.parametrize(("without", "game"), [((), None), (("Weighted",), "CoinToss")])
def test_betswirls_honest_bets_pass_all_three_checks(project, without, game):
    replay = Replay("betswirl")
    with betswirl(project, replay, without=without):
        status = project.json("sync")
    bets = len(settled(replay, game))
    assert game or bets == 302
    assert tally(status) == {check: {"passed": bets} for check in ("draw", "amounts", "cash")}
    assert status["bets"]["verified"] == bets
    assert findings_of(project) == []
    for pool in project.json("pools", "--include-unfinalized"):
        call = {"to": pool["pool"], "data": "0xf8b2cb4f" + pool["currency"][2:].rjust(64, "0")}  # getBalance
        assert without or int(pool["assets"]) == int(replay.call(call), 16)


@pytest.mark.parametrize(
    ("without", "node"), [(("Bank",), {}), ((), {"has_traces": False}), ((), {"has_traces": False, "state_blocks": 16})]
)
def test_betswirl_raises_nothing_with_less_evidence(project, without, node):
    with betswirl(project, Replay("betswirl", **node), without=without):
        assert project.json("sync")["bets"]["mismatched"] == 0
    assert findings_of(project) == []


def test_betswirl_in_steps_and_with_no_node_gives_what_one_sync_does(new_project):
    replay, whole, stepped = Replay("betswirl-dividend-to-team"), new_project(), new_project()
    last_block = replay.head
    with betswirl(whole, replay):
        whole.json("sync")
    with betswirl(stepped, replay):
        for replay.head in [*range(20, last_block, 7), last_block]:
            stepped.json("sync")
    assert_same_state(stored_state(stepped.database_url), stored_state(whole.database_url))
    stepped.json("reverify")
    assert_same_state(stored_state(stepped.database_url), stored_state(whole.database_url))


@pytest.mark.parametrize(
    ("twin", "words"),
    [("wrong-affiliate", "affiliate fee"), ("dividend-to-team", "accrued"), ("unplayed-stake-kept", "sent the player")],
)
def test_betswirls_faulty_twins_are_critical(project, twin, words):
    with betswirl(project, Replay(f"betswirl-{twin}")):
        status = project.json("sync")
    found = findings_of(project)
    assert {(finding["kind"], finding["severity"]) for finding in found} == {("transfer", "critical")}
    assert all(words in finding["message"] for finding in found)
    assert status["bets"]["mismatched"] == status["checks"]["cash"]["failed"] > 10


def test_explain_shows_the_bankrolls_cap_and_a_refunds_amount(project):
    replay = Replay("betswirl")
    bets = replay.data["truth"]["bets"]
    *_, drained = (bet for bet in bets if bet["currency"] == replay.data["addresses"]["DRAINED"])
    refund = next(bet for bet in bets if bet["status"] == "refunded")
    with betswirl(project, replay):
        project.json("sync")
    [capped] = project.json("explain", drained["close_tx"])["bets"]
    assert (capped["status"], capped["cap"]) == ("verified", str(10**18))  # Its stake: the bankroll was empty.
    assert "Capped: 1 DRAINED" in project.run("explain", drained["close_tx"]).out
    [refunded] = project.json("explain", refund["close_tx"])["bets"]
    assert refunded["refunded"] == str(int(replay.data["receipts"][refund["close_tx"]]["logs"][-1]["data"][-64:], 16))


def test_a_rate_in_a_getter_is_listed_at_the_block_that_changed_it(project):
    replay = Replay("overtime")
    with example(project, "overtime", replay):
        project.json("sync")
    [change] = project.json("changes", "--kind", "rate")
    assert change["block_number"] == replay.data["truth"]["rule_changes"][0]["block"]
    assert (change["name"], change["old"], change["new"]) == ("houseEdge", str(2 * 10**16), str(3 * 10**16))
    assert project.json("findings") == []
