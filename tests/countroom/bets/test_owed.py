"""The two examples whose contracts are the devnet's, with their planted faults, and the debts that those leave."""

import csv
import io
import json
import shutil
from itertools import count

import pytest

from countroom.devnet.anvil import Anvil
from tests.harness import READ_TOKEN, ROOT, wait_for
from tests.indexing import assert_same_state, stored_state
from tests.project.test_examples import example
from tests.puppets.proxy import Proxy
from tests.recordings.devnet_examples import ETH, Arcade, Tote
from tests.recordings.replay import Replay, RpcError
from tests.scripted.abi import address_of
from tests.scripted.full_betswirl import FullBetSwirl
from tests.scripted.node import Node
from tests.scripted.yolo import Yolo
from tests.thefts.history import History
from tests.verifier.books.test_three_checks import betswirl

pytestmark = pytest.mark.usefixtures("short_pauses")
CREDITS_MORE, CREDITS_NOTHING, FREE_STAKE, SHORT_WITHDRAWAL = 2, 4, 8, 16
HIGH_FEE, SHORT_REFUND = 2, 4


def follow(project, name, url):
    shutil.copytree(ROOT / "examples" / name, project.folder, dirs_exist_ok=True)
    project.edit("[chains.local]", f"database_url = {json.dumps(project.database_url)}\n[chains.local]")
    project.edit('"${RPC_URL}"', f'"{url}"\npoll_seconds = 0.05')


@pytest.fixture
def arcade(project):
    with Anvil() as anvil:
        follow(project, "arcade", anvil.url)
        yield Arcade(anvil)


@pytest.fixture
def tote(project):
    with Anvil() as anvil:
        follow(project, "tote", anvil.url)
        yield Tote(anvil)


def found(project):
    project.json("sync")
    return [(each["kind"], each["tx_hash"]) for each in project.json("findings")]


def owed(project, *options):
    return {row["address"]: int(row["amount"]) for row in project.json("owed", *options)}


def short_withdrawal(arcade, player, amount):
    arcade.set_faults(SHORT_WITHDRAWAL)
    transaction = arcade.game.send(player, "withdraw", amount)
    arcade.set_faults(0)
    return transaction


# Balances.


def test_a_credit_above_the_event_is_found(project, arcade):
    bet = arcade.place(arcade.players[0], ETH)
    arcade.set_faults(CREDITS_MORE)
    arcade.resolve(bet)
    assert ("transfer", bet["close_tx"]) in found(project)
    assert [each["status"] for each in project.json("bets")] == ["mismatched"]
    assert owed(project) == {}


def test_a_stake_that_is_not_debited_is_found(project, arcade):
    arcade.set_faults(FREE_STAKE)
    bet = arcade.resolve(arcade.place(arcade.players[0], ETH))
    assert ("transfer", bet["place_tx"]) in found(project)
    assert [each["status"] for each in project.json("bets")] == ["mismatched"]


def test_a_credit_with_no_event_is_found_at_once_in_the_bankroll_and_then_in_the_account(project, arcade):
    player = arcade.players[0]
    arcade.game.send(arcade.owner, "gift", player, 5 * ETH)
    assert found(project) == [("pool_balance", None)]
    bet = arcade.resolve(arcade.place(player, ETH))
    assert found(project) == [("pool_balance", None), ("transfer", bet["place_tx"])]
    assert "105.0000 CHIP" in project.json("findings")[1]["message"]
    assert [each["status"] for each in project.json("bets")] == ["verified"]


def test_a_win_that_is_not_credited_is_owed_and_shown_as_not_arrived(project, arcade):
    player = arcade.players[0]
    arcade.set_faults(CREDITS_NOTHING)
    *_, won = arcade.win(player)
    assert found(project) == [("transfer", won["close_tx"])]
    assert owed(project) == {player: 196 * ETH // 100}
    row = project.json("bets")[-1]
    assert (row["paid"], row["arrived"], row["owed"]) == (str(won["due"]), "0", str(won["due"]))
    [explained] = project.json("explain", won["close_tx"])["bets"]
    assert [(line["due"], line["moved"]) for line in explained["cash"]][1:] == [(str(won["due"]), "0")]


def test_a_house_that_holds_less_than_its_balances_is_insolvent_once(project, arcade):
    arcade.sweep(arcade.owner, 1_000 * ETH)
    assert found(project) == [("pool_balance", None)]
    arcade.sweep(arcade.owner, 1)
    found(project)
    arcade.anvil.mine(3)
    found(project)
    [finding] = project.json("findings", "--kind", "insolvent")
    assert (finding["severity"], finding["expected"]) == ("critical", {"holdings": str(400 * ETH)})
    assert finding["actual"] == {"holdings": str(400 * ETH - 1)}
    project.json("reverify")
    assert project.json("findings", "--kind", "insolvent") == [finding]
    assert "insolvent" in [each["kind"] for each in json.loads(project.run("try", "--json").out)["findings"]]

    arcade.game.send(arcade.owner, "fund", ETH)
    found(project)
    project.json("repair", "--from-block", 0, "--to-block", arcade.anvil.block_number)
    assert project.json("findings", "--kind", "insolvent") == [finding]


@pytest.mark.parametrize(("right", "wrong"), [("self.balance()", "self.balanc()"), ("account.holder", "account.holdr")])
def test_a_slip_in_a_getter_is_the_rules_error_and_not_the_nodes(project, arcade, right, wrong):
    arcade.win(arcade.players[0])
    rule = project.folder / "rules.py"
    rule.write_text(rule.read_text().replace(right, wrong))
    assert {kind for kind, _ in found(project)} == {"rule_error"}
    assert "rules.py, line" in project.json("findings")[0]["message"]
    rule.write_text(rule.read_text().replace(wrong, right))
    assert (found(project), {bet["status"] for bet in project.json("bets")}) == ([], {"verified"})


def test_debts_count_towards_insolvency(project, arcade):
    short_withdrawal(arcade, arcade.players[0], 10 * ETH)
    arcade.sweep(arcade.owner, 1_001 * ETH)
    found(project)
    [finding] = project.json("findings", "--kind", "insolvent")
    assert (finding["expected"], finding["actual"]) == ({"holdings": str(395 * ETH)}, {"holdings": str(394 * ETH)})


# Rounds.


def test_a_fee_on_the_pot_that_is_too_high_is_found(project, tote):
    tote.resolve(tote.place_round())
    tote.set_faults(HIGH_FEE)
    resolution = tote.resolve(tote.place_round())
    assert found(project) == [("transfer", resolution.hash)]


def test_a_start_in_the_middle_of_a_round_accuses_nobody_of_its_fee(project, tote):
    bets = tote.place_round()
    tote.resolve(bets)
    tote.resolve(tote.place_round())
    project.edit("start_block = 1", f"start_block = {bets[2]['place_block']}")
    assert found(project) == []
    assert [each["status"] for each in project.json("bets")][-4:] == ["verified"] * 4


def test_refunds_that_wait_for_their_claims_must_be_in_the_contract(project, tote):
    tote.cancel(tote.place_round())
    tote.sweep(tote.owner, 20 * ETH)
    assert found(project) == []
    tote.sweep(tote.owner, 1)
    assert found(project) == [("insolvent", None)]


# Repayments.


def test_a_repayment_in_a_token_clears_the_debt_and_is_no_theft(new_project, project, arcade):
    player, other = arcade.players[:2]
    short = [short_withdrawal(arcade, each, amount) for each, amount in ((player, 8 * ETH), (other, 2 * ETH))]
    faults = [("transfer", each.hash) for each in short]
    assert (found(project), owed(project)) == (faults, {player: 4 * ETH, other: ETH})
    arcade.sweep(player, 3 * ETH)
    assert (found(project), owed(project)) == (faults, {player: ETH, other: ETH})
    arcade.sweep(player, ETH)
    assert (found(project), owed(project)) == (faults, {other: ETH})

    assert {each["kind"] for each in json.loads(project.run("try", "--json").out)["findings"]} == {"transfer"}
    follow(at_once := new_project(), "arcade", arcade.anvil.url)
    assert (found(at_once), owed(at_once)) == (faults, {other: ETH})
    project.json("repair", "--from-block", 0, "--to-block", arcade.anvil.block_number)
    assert_same_state(stored_state(project.database_url), stored_state(at_once.database_url))


def test_a_repayment_whose_search_was_refused_is_looked_for_again(project, arcade, caplog):
    player, pruned = arcade.players[0], Proxy(arcade.anvil)
    serve = pruned.result

    def refuse_old_transfers(method, params):
        if method == "eth_getLogs" and params[0].get("topics") and int(params[0].get("fromBlock", "0"), 16) <= oldest:
            raise RpcError(-32000, "pruned history unavailable")
        return serve(method, params)

    short_withdrawal(arcade, player, 8 * ETH)
    with pruned.serving() as url:
        project.edit(arcade.anvil.url, url)
        found(project)
        arcade.sweep(player, 3 * ETH)
        oldest, pruned.result = arcade.anvil.block_number, refuse_old_transfers
        arcade.anvil.mine(5)
        found(project)
        assert owed(project) == {player: 4 * ETH}
        assert "may list debts that were repaid" in caplog.text
        arcade.sweep(player, ETH // 2)
        found(project)
        assert owed(project) == {player: 7 * ETH // 2}
        pruned.result = serve
        assert [kind for kind, _ in found(project)] == ["transfer"]
        assert owed(project) == {player: ETH // 2}


@pytest.mark.parametrize("thief", ["the creditor", "a stranger"])
def test_a_debt_excuses_no_more_than_itself(project, arcade, thief):
    player = arcade.players[0]
    short = short_withdrawal(arcade, player, 8 * ETH)
    arcade.sweep(*((player, 4 * ETH + 1) if thief == "the creditor" else (arcade.players[1], 4 * ETH)))
    project.edit("currencies =", "complete = true\ncurrencies =")
    assert found(project) == [("transfer", short.hash), ("pool_balance", None)]
    loss = project.json("findings")[1]
    assert int(loss["expected"]["assets"]) - int(loss["actual"]["assets"]) == (
        1 if thief == "the creditor" else 4 * ETH
    )


def test_a_creditors_own_withdrawal_is_no_repayment(project, arcade):
    player = arcade.players[0]
    short_withdrawal(arcade, player, 8 * ETH)
    arcade.game.send(player, "withdraw", 4 * ETH)
    found(project)
    assert owed(project) == {player: 4 * ETH}


@pytest.mark.parametrize("has_traces", [True, False])
def test_a_repayment_in_the_coin_clears_the_debt(project, tote, has_traces):
    bets = tote.place_round()
    tote.cancel(bets)
    tote.set_faults(SHORT_REFUND)
    claim, player = tote.game.send(bets[0]["player"], "claim_refund"), bets[0]["player"]
    missing = bets[0]["staked"] - bets[0]["staked"] // 2
    with Proxy(tote.anvil, has_traces=has_traces).serving() as url:
        project.edit(tote.anvil.url, url)
        assert (found(project), owed(project)) == ([("transfer", claim.hash)], {player: missing})
        tote.anvil.mine(9)
        tote.sweep(player, missing)
        tote.anvil.mine(9)
        tote.resolve(tote.place_round())
        assert (found(project), owed(project)) == ([("transfer", claim.hash)], {})


def test_the_daemon_sees_a_repayment_before_its_audit_pages(project, arcade):
    player = arcade.players[0]
    short = short_withdrawal(arcade, player, 8 * ETH)
    daemon = project.start()
    wait_for(lambda: daemon.get("/api/v1/owed").json())
    arcade.sweep(player, 4 * ETH)
    arcade.anvil.mine(20)
    wait_for(lambda: daemon.get("/api/v1/owed").json() == [], 60)
    daemon.stop()
    assert found(project) == [("transfer", short.hash)]


# Each way of losing, and each way of reading the list.


@pytest.mark.parametrize("plant", ["unpaid", "short", "misdirected"])
def test_a_payment_that_did_not_arrive_is_owed(project, chain, plant):
    casino = FullBetSwirl(chain, currencies=[chain.deploy_token("CHIP")])
    bet = casino.place_random()
    casino.fulfil(bet, next(seed for seed in count() if casino._wins(bet, seed)), plant)
    with Node(chain) as node:
        project.follow(chain, node).json("sync")
    [row], [finding] = project.json("bets"), project.json("findings")
    missing = int(finding["expected"]["payout"]) - int(finding["actual"]["payout"])
    assert owed(project) == {bet.player: missing} == {row["player"]: int(row["owed"])}


def test_a_rigged_draw_leaves_a_debt_of_what_the_true_result_wins(project):
    history = History("clawdice")
    bet = next(each for each in history.bets if each["status"] == "settled" and each["due"])
    for log in history.game_logs(bet["close_tx"]):
        lies = {name: 0 if name == "payout" else False for name in ("won", "payout") if name in history.fields(log)}
        history.rewrite(log, **lies)
    for payment in history.payments(bet["close_tx"], bet["currency"]):
        payment.change(amount=0)
    with example(project, "clawdice", history):
        assert ("draw", bet["close_tx"]) in found(project)
    assert owed(project) == {bet["player"]: bet["due"]}


def test_a_short_refund_is_owed(project, chain):
    yolo = Yolo(chain)
    bet = yolo.place_random()
    yolo.refund(bet, 1)
    with Node(chain) as node:
        project.follow(chain, node).json("sync")
    [finding] = project.json("findings")
    assert owed(project) == {bet.player: int(finding["expected"]["payout"]) - 1}


def test_a_fees_recipient_is_owed_what_went_to_another(project):
    with betswirl(project, Replay("betswirl-dividend-to-team")):
        project.json("sync")
    fees = project.json("fees", "--by", "recipient", "--include-unfinalized")
    dividends = {row["currency"]: row["due"] for row in fees if row["recipient"] == "dividend" and row["due"] != "0"}
    rows = project.json("owed")
    assert {(row["address"], *row["roles"]) for row in rows} == {(None, "dividend")}
    assert {row["currency"]: row["amount"] for row in rows} == dividends


def test_thirty_creditors_are_all_listed_by_the_command_the_api_and_the_page(project, arcade):
    creditors = {address_of(f"creditor {number}").lower(): (number + 1) * ETH for number in range(30)}
    arcade.anvil.rpc("anvil_autoImpersonateAccount", True)
    arcade.set_faults(SHORT_WITHDRAWAL)
    with arcade.anvil.block():
        for address, amount in creditors.items():
            arcade.token.send(address, "mint", address, 2 * amount)
            arcade.token.send(address, "approve", arcade.game.address, 2 * amount)
            arcade.game.send(address, "deposit", 2 * amount)
            arcade.game.send(address, "withdraw", 2 * amount)
    found(project)
    [incident], largest = project.json("incidents"), max(creditors, key=creditors.get)
    assert owed(project) == owed(project, "--incident", incident["id"]) == creditors
    assert owed(project, "--player", largest) == {largest: 30 * ETH}
    assert project.run("owed", "--incident", 99).status == 2
    assert "In all, 465 CHIP on local." in project.run("owed").out

    as_csv, rows = project.run("owed", "--csv").out, project.json("owed")
    first = next(csv.DictReader(io.StringIO(as_csv)))
    assert (first["address"], first["amount_in_tokens"], first["symbol"]) == (largest, "30", "CHIP")
    assert {each for row in rows for each in row["findings"]} == {each["id"] for each in project.json("findings")}
    server = project.start("serve")
    assert (server.get("/api/v1/owed").json(), server.get("/api/v1/owed?format=csv").text) == (rows, as_csv)
    assert server.get("/api/v1/owed", READ_TOKEN).status == 403
