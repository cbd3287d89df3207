"""The devnet is what the rest of the tests trust, so here it is held to its own events and to published figures."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import tomllib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from Crypto.Hash import keccak
from eth_abi.abi import decode

from countroom.devnet import compile as compiler
from countroom.devnet.anvil import Anvil
from countroom.devnet.bets import GAMES, NATIVE, Choice, DontFallIn, Fault, Flipper, LaserBlast, Quantum
from countroom.devnet.casino import Casino
from countroom.devnet.coin import Coin
from countroom.devnet.contract import artifact_path
from countroom.devnet.errors import RevertedError, ServiceError
from countroom.devnet.traffic import Traffic
from countroom.devnet.transaction import Transaction

ABIS = Path(__file__).parents[3] / "abis"
STAKE = 1_000_000
Event = dict[str, Any]


def compiled_events(contract: str) -> dict[str, Event]:
    abi = json.loads(artifact_path(contract).read_text())["abi"]
    return {entry["name"]: entry for entry in abi if entry["type"] == "event"}


def published_events(kind: str) -> dict[str, Event]:
    return {entry["name"]: entry for entry in json.loads((ABIS / f"{kind}.json").read_text())}


def topic(event: Event) -> str:
    signature = f"{event['name']}({','.join(field['type'] for field in event['inputs'])})"
    return "0x" + keccak.new(digest_bits=256, data=signature.encode()).hexdigest()


GAME_EVENTS = {topic(event): event for game in GAMES for event in published_events(f"yolo.{game.lower()}").values()}


def game_events(logs: list[dict[str, Any]]) -> Iterator[Event]:
    for log in logs:
        if event := GAME_EVENTS.get(log["topics"][0]):
            values = decode([field["type"] for field in event["inputs"]], bytes.fromhex(log["data"][2:]))
            game, name = event["name"].split("__")
            yield {"game": game, "name": name} | {f["name"]: v for f, v in zip(event["inputs"], values, strict=True)}


def event_of(transaction: Transaction) -> Event:
    [event] = game_events(transaction.receipt["logs"])
    return event


def cash_moved(casino: Casino, transaction: Transaction, currency: str, *accounts: str) -> list[int]:
    block = transaction.block_number
    return [casino.balance(each, currency, block) - casino.balance(each, currency, block - 1) for each in accounts]


def is_listening(url: str) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(url.rpartition(":")[2]))) == 0


@pytest.fixture(scope="module")
def shared_casino() -> Iterator[Casino]:
    with Anvil() as anvil:
        yield Casino.deploy(anvil)


@pytest.fixture
def house(shared_casino: Casino) -> Iterator[Casino]:
    """As the plugin's `casino`, without starting a node for each of many small tests."""
    snapshot = shared_casino.anvil.snapshot()
    yield shared_casino
    shared_casino.anvil.revert(snapshot)


@pytest.mark.parametrize("source", compiler.sources(), ids=lambda source: source.stem)
def test_artifact_matches_its_source(source: Path) -> None:
    assert artifact_path(source.stem).read_text() == compiler.build(source), "Run `python -m countroom.devnet.compile`."


@pytest.mark.parametrize("game", GAMES)
def test_game_has_exactly_the_published_events(game: str) -> None:
    assert compiled_events(game) == published_events(f"yolo.{game.lower()}")


def test_pool_has_exactly_the_standard_events() -> None:
    published = published_events("erc4626")
    published["Transfer"]["inputs"][0]["name"] = "sender"  # `from` is a keyword in Vyper.
    assert compiled_events("Pool") == published


@pytest.mark.parametrize(
    ("choice", "tiles", "result", "payout", "lp_fee", "protocol_fee"),
    [
        (Flipper(is_gold=True), 0, 1, 1_960_000, 20_000, 20_000),
        (Flipper(is_gold=False), 0, 1, 0, 0, 0),
        (Quantum(True, 40_000), 0, 7_500_000, 3_920_000, 40_000, 40_000),
        (Quantum(True, 40_000), 0, 7_499_999, 0, 0, 0),
        (Quantum(False, 40_000), 0, 2_499_999, 3_920_000, 40_000, 40_000),
        (Quantum(False, 40_000), 0, 2_500_000, 0, 0, 0),
        (DontFallIn(3), 0b11111, 0b111 << 5, 1_977_150, 20_175, 20_175),
        (DontFallIn(3), 0b11111, 0b111 << 4, 0, 0, 0),
        (DontFallIn(13), 2**12 - 1, 2**25 - 2**12, 5_096_294_000_000, 52_003_000_000, 52_003_000_000),
        (LaserBlast("low", 8), 0, 0b00000000, 4_900_000, 50_000, 50_000),
        (LaserBlast("medium", 9), 0, 0b100000100, 1_365_000, 21_000, 14_000),
        (LaserBlast("high", 16), 0, 2**16 - 1, 970_194_000, 20_004_000, 10_002_000),
    ],
)
def test_round_pays_the_published_amounts(
    house: Casino, choice: Choice, tiles: int, result: int, payout: int, lp_fee: int, protocol_fee: int
) -> None:
    bet = house.place(house.players[0], choice, STAKE)
    if tiles:
        house.reveal(bet, tiles)
    event = event_of(house.settle(bet, results=[result]))
    assert (event["payouts"], event["liquidityPoolFee"], event["protocolFee"]) == ((payout,), lp_fee, protocol_fee)


@pytest.mark.parametrize(
    ("fault", "payouts", "lp_fee", "protocol_fee"),
    [
        (Fault.NONE, (1_960_000, 1_960_000, 0), 40_000, 40_000),
        (Fault.OUTCOME, (0, 1_960_000, 1_960_000), 40_000, 40_000),
        (Fault.MULTIPLIER, (2_156_000, 2_156_000, 0), 44_000, 44_000),
        (Fault.CANCELLING_ERRORS, (2_060_000, 1_860_000, 0), 40_000, 40_000),
        (Fault.FEE_TOTAL, (1_940_000, 1_940_000, 0), 40_000, 80_000),
        (Fault.FEE_SPLIT, (1_960_000, 1_960_000, 0), 20_000, 60_000),
        (Fault.ROUNDING, (1_959_999, 1_960_000, 0), 40_000, 40_000),
        (Fault.IGNORED_STOP, (1_960_000, 1_960_000, 1_960_000), 60_000, 60_000),
        (Fault.EARLY_STOP, (1_960_000, 0, 0), 20_000, 20_000),
    ],
)
@pytest.mark.parametrize("in_token", [False, True])
def test_cash_follows_the_books_even_when_they_are_wrong(
    house: Casino, in_token: bool, fault: Fault, payouts: tuple[int, ...], lp_fee: int, protocol_fee: int
) -> None:
    player, currency = house.players[0], house.token.address if in_token else NATIVE
    bet = house.place(player, Flipper(), STAKE, currency, rounds=3, stop_gain=1_500_000)
    settlement = house.settle(bet, results=[1, 1, 1], fault=fault)

    event = event_of(settlement)
    assert (event["payouts"], event["liquidityPoolFee"], event["protocolFee"]) == (payouts, lp_fee, protocol_fee)
    wagered, paid = event["numberOfRoundsPlayed"] * STAKE, sum(payouts)
    moved = cash_moved(house, settlement, currency, player, house.fee_recipient, house.pools[currency].address)
    assert moved == [paid + 3 * STAKE - wagered, protocol_fee, wagered - paid - protocol_fee]


@pytest.mark.parametrize(
    ("fault", "to_player_owner_and_pool"),
    [
        (Fault.SHORT_TRANSFER, [1_764_000, 0, -784_000]),
        (Fault.WRONG_RECIPIENT, [0, 1_960_000, -980_000]),
        (Fault.SECOND_SETTLEMENT, [1_960_000, 0, -1_980_000]),
    ],
)
def test_cash_fault_leaves_the_event_right(house: Casino, fault: Fault, to_player_owner_and_pool: list[int]) -> None:
    token = house.token.address
    bet = house.place(house.players[0], Flipper(), STAKE, token)
    if fault == Fault.SECOND_SETTLEMENT:
        house.settle(bet, results=[1])
    settlement = house.settle(bet, results=[1], fault=fault)
    assert event_of(settlement)["payouts"] == (1_960_000,)
    moved = cash_moved(house, settlement, token, bet.player, house.owner, house.pools[token].address)
    assert moved == to_player_owner_and_pool


@pytest.mark.parametrize(("fault", "amount"), [(Fault.NONE, 3_000_000), (Fault.SHORT_REFUND, 2_700_000)])
def test_refund_sends_what_it_logs(house: Casino, fault: Fault, amount: int) -> None:
    bet = house.place(house.players[0], Flipper(), STAKE, rounds=3)
    refund = house.refund(bet, fault=fault)
    assert [event_of(refund)["amount"]] == cash_moved(house, refund, NATIVE, bet.player) == [amount]


def test_fault_that_would_not_show_is_refused(house: Casino) -> None:
    bet = house.place(house.players[0], Flipper(), STAKE)
    with pytest.raises(RevertedError, match=r"Flipper\.settle reverted: the fault has no effect"):
        house.settle(bet, results=[0], fault=Fault.MULTIPLIER)


def test_shares_follow_yield_and_theft(casino: Casino) -> None:
    newcomer, router = casino.players[:2]
    casino.donate(NATIVE, casino.total_assets(NATIVE))
    casino.deposit(router, NATIVE, 1_000, owner=newcomer)
    assert casino.shares(newcomer, NATIVE) == 500
    assert casino.steal(NATIVE, casino.total_assets(NATIVE) // 2).receipt["logs"] == []
    assert cash_moved(casino, casino.redeem(newcomer, NATIVE, 500), NATIVE, newcomer) == [500]


def test_fee_change_reaches_the_contract_and_the_configuration(casino: Casino) -> None:
    fees = {"low": 50, "medium": 60, "high": 70}
    change = casino.set_fees("LaserBlast", fees, 200)
    bet = casino.place(casino.players[0], LaserBlast("high", 8), STAKE)
    event = event_of(casino.settle(bet, results=[0b11]))  # A slot that pays 1×.
    assert (event["liquidityPoolFee"], event["protocolFee"]) == (7_000, 20_000)
    [table] = [table for table in tomllib.loads(casino.config())["contracts"] if table["kind"] == "yolo.laserblast"]
    assert (table["rules"][1]["from_block"], table["rules"][1]["lp_fee_bps"]) == (change.block_number, fees)


def test_coin_pays_at_its_own_prices_until_it_is_switched(house: Casino) -> None:
    coin, bettor = Coin.deploy(house.anvil), house.players[0]
    for overpaying, payout in [(False, 1_960_000), (True, 2_156_000)]:
        coin.set_overpaying(overpaying)
        settlement = coin.settle(coin.place(bettor, STAKE), landed_heads=True)
        assert cash_moved(house, settlement, NATIVE, bettor) == [payout]
    [table] = tomllib.loads(coin.contracts_toml())["contracts"]
    assert set(table["events"].values()) == set(compiled_events("Coin"))


def test_honest_traffic_is_fair_and_moves_the_cash_that_it_logs(casino: Casino) -> None:
    accounts = [casino.fee_recipient, *casino.players]
    opening = {
        (account, currency): casino.balance(account, currency) for account in accounts for currency in casino.pools
    }
    traffic = Traffic(casino, seed=1)
    traffic.play(800)

    logged: Counter[tuple[str, str]] = Counter()
    bets, tosses = {}, []
    for event in game_events(casino.anvil.logs()):
        key = (event["game"], event["blockNumber"], event["player"])
        bet = bets.setdefault(key, event)
        if event["name"] == "GameCompleted":
            played = event["numberOfRoundsPlayed"]
            logged[bet["player"], bet["currency"]] += sum(event["payouts"]) - played * bet["playAmountPerRound"]
            logged[casino.fee_recipient, bet["currency"]] += event["protocolFee"]
            if event["game"] == "Flipper":
                tosses += [payout > 0 for payout in event["payouts"][:played]]
            if event["game"] == "DontFallIn":
                assert event["results"][0].bit_count() == bet["lavaCount"]

    assert (len(bets), traffic.bets, traffic.planted) == (800, 800, [])
    assert {key: casino.balance(*key) - balance for key, balance in opening.items()} == logged
    assert not any(
        casino.balance(game.address, currency) for game in casino.games.values() for currency in casino.pools
    )
    assert abs(2 * sum(tosses) - len(tosses)) < 4 * len(tosses) ** 0.5  # Four standard deviations.


def test_traffic_plants_every_kind_and_repeats_itself() -> None:
    runs = []
    for _ in range(2):
        with Anvil() as anvil:
            traffic = Traffic(Casino.deploy(anvil), seed=2)
            traffic.play(60, fault_rate=0.5)
            traffic.plant_each()
            runs.append((traffic.planted, [log["data"] for log in anvil.logs()]))
    assert runs[0] == runs[1]
    assert {planted.kind for planted in traffic.planted} == {
        *("outcome", "multiplier", "fee_total", "fee_split", "rounding", "invalid_bet", "stop_rule"),
        *("double_settlement", "orphan", "refund", "transfer", "pool_balance", "over_max_bet"),
    }


def test_history_spreads_over_days_and_then_follows_the_wall_clock() -> None:
    with Anvil(days_ago=10) as anvil:
        traffic = Traffic(Casino.deploy(anvil), seed=3)
        traffic.play(100, until=time.time())
        assert len({int(log["blockTimestamp"], 16) // 86_400 for log in anvil.logs()}) >= 10
        traffic.play(3)
        assert anvil.timestamp == pytest.approx(time.time(), abs=5)


def test_old_state_stays_readable(casino: Casino) -> None:
    donation = casino.donate(casino.token.address, 7)
    casino.anvil.mine(600)  # More than anvil keeps in memory by default.
    assert cash_moved(casino, donation, casino.token.address, casino.pools[casino.token.address].address) == [7]


def test_play_goes_on_after_a_reorg(casino: Casino) -> None:
    assets = casino.total_assets(NATIVE)
    theft = casino.steal(NATIVE, 1)
    casino.anvil.reorg(depth=1)
    assert casino.anvil.rpc("eth_getBlockByNumber", hex(theft.block_number), False)["transactions"] == []
    assert casino.total_assets(NATIVE) == assets

    traffic = Traffic(casino, seed=4)
    traffic.play(20)
    casino.anvil.reorg(depth=1)  # Drops settlements, and so reopens their bets.
    traffic.play(200)


def test_node_stops_with_its_block() -> None:
    with Anvil("--chain-id", "7", "--accounts", "1") as anvil:
        assert (anvil.chain_id, len(anvil.accounts)) == (7, 1)
        with pytest.raises(ServiceError, match="anvil refused no_such_method: Method not found"):
            anvil.rpc("no_such_method")
    assert not is_listening(anvil.url)
    with pytest.raises(ServiceError, match="does not answer"):
        anvil.mine()


def test_node_dies_with_a_killed_parent() -> None:
    script = "from countroom.devnet.anvil import Anvil\nwith Anvil() as anvil:\n    input(anvil.url + '\\n')"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert parent.stdout
        url = parent.stdout.readline().decode().strip()
        assert is_listening(url)
        os.kill(parent.pid, signal.SIGKILL)
    deadline = time.monotonic() + 5
    while is_listening(url):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_node_that_cannot_start_says_why() -> None:
    with (
        pytest.raises(ServiceError, match=r"(?s)anvil exited at start-up.*--no-such-option"),
        Anvil("--no-such-option"),
    ):
        pass
