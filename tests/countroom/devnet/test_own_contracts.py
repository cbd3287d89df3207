"""A casino's own contracts, verified by configuration alone. Amounts are worked out by hand."""

import json

import pytest
from eth_abi.abi import encode

from countroom.devnet.coin import Coin
from tests.scripted.abi import ZERO_ADDRESS, Log, address_of, signature_hash
from tests.scripted.chain import Chain
from tests.scripted.node import Node

GAME, WHO = address_of("own game"), address_of("bettor")
PLACED = "Placed: uint256 id indexed, address who indexed, uint128 wager, bool side"
SETTLED = "Settled: uint256 id indexed, bool landed, uint256 paid, uint256 bankFee, uint256 teamFee"
FIELDS = {
    "blockNumber": "id",
    "player": "who",
    "playAmountPerRound": "wager",
    "results": "landed",
    "payouts": "paid",
    "liquidityPoolFee": "bankFee",
    "protocolFee": "teamFee",
}
MANY_PLACED = PLACED + ", uint16 count, uint256 takeProfit, uint256 maxLoss"
MANY_SETTLED = SETTLED.replace("bool", "bool[]").replace("uint256 paid", "uint256[] paid")
STOPS = {"numberOfRounds": "count", "stopGain": "takeProfit", "stopLoss": "maxLoss"}


def parameters(declaration):
    return [(words[0], words[1], len(words) > 2) for words in map(str.split, declaration.split(": ")[1].split(", "))]


def abi_entry(declaration):
    inputs = [{"name": name, "type": kind, "indexed": indexed} for kind, name, indexed in parameters(declaration)]
    for each in inputs:
        if each["type"].startswith("("):
            parts = [{"name": "", "type": part} for part in each["type"][1:-1].split(",")]
            each |= {"type": "tuple", "components": parts}
    return {"type": "event", "name": declaration.split(":")[0], "inputs": inputs}


def log(declaration, *values):
    types = [kind for kind, _, _ in parameters(declaration)]
    given = [(kind, indexed, value) for (kind, _, indexed), value in zip(parameters(declaration), values, strict=True)]
    topics = ["0x" + encode([kind], [value]).hex() for kind, indexed, value in given if indexed]
    data = encode(*zip(*((kind, value) for kind, indexed, value in given if not indexed), strict=True))
    return Log(GAME, (signature_hash(f"{declaration.split(':')[0]}({','.join(types)})"), *topics), data)


@pytest.fixture
def configure(project):
    """Gives the chain. A field set to None is left out of the mapping."""
    chain = Chain()

    def write(*declared, kind="yolo.flipper", fields=None, events=None, wrap=lambda abi: abi, **settings):
        (project.folder / "Game.json").write_text(json.dumps(wrap([abi_entry(each) for each in declared])))
        fields = FIELDS | ({"isGold": "side"} if kind == "yolo.flipper" else {}) | (fields or {})
        fields = {json.dumps(ours): theirs for ours, theirs in fields.items() if theirs is not None}
        events = {"placed": "Placed", "settled": "Settled"} | (events or {})
        chain.deploy(GAME, kind, abi="Game.json", events=events, fields=fields, check_transfers=False, **settings)
        project.follow(chain, node)
        return chain

    with Node(chain) as node:
        yield write


def outcome(project):
    counts = {name: count for name, count in project.json("sync")["bets"].items() if count}
    return counts, [finding["kind"] for finding in project.json("findings")]


def test_coin_on_anvil(project, anvil):
    coin, bettor = Coin.deploy(anvil), anvil.accounts[1]
    coin.settle(coin.place(bettor, 10**18), landed_heads=True)
    coin.settle(coin.place(bettor, 10**18), landed_heads=False)
    coin.cancel(coin.place(bettor, 10**18))
    coin.set_overpaying(True)
    overpaid = coin.settle(coin.place(bettor, 10**18, heads=False), landed_heads=False)
    chain = f'[chains.devnet]\nchain_id = 31337\nrpc = "{anvil.url}"\n'
    project.config.write_text(f'database_url = "{project.database_url}"\n{chain}{coin.contracts_toml()}')

    assert outcome(project) == ({"verified": 2, "refunded": 1, "mismatched": 1}, ["multiplier"])
    [finding] = project.json("findings")
    assert finding["tx_hash"] == overpaid.hash
    assert finding["expected"] == {"payout": str(196 * 10**16), "lp": str(3 * 10**16), "protocol": str(10**16)}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda abi: abi,
        lambda abi: {"abi": [{"type": "constructor", "inputs": []}, *abi, *abi], "bytecode": {"object": "0x"}},
        lambda abi: {"_format": "hh-sol-artifact-1", "contractName": "Game", "abi": abi, "bytecode": "0x"},
    ],
    ids=["bare", "foundry", "hardhat"],
)
def test_bets_pair_by_id_in_any_order(project, configure, wrap):
    chain = configure(PLACED, SETTLED, wrap=wrap)
    chain.emit(log(PLACED, 1, WHO, 10_000, True), log(PLACED, 2, WHO, 50_000, False))
    chain.emit(log(SETTLED, 2, False, 98_000, 1_000, 1_000), log(SETTLED, 1, False, 19_600, 200, 200))
    chain.emit(log(SETTLED, 3, False, 0, 0, 0))
    assert outcome(project) == ({"verified": 1, "mismatched": 1, "unverifiable": 1}, ["outcome", "orphan"])


def test_hashed_ids_and_extra_fields(project, configure):
    placed = (
        "Placed: string note, uint8 side, (uint8,string) extra, bytes32 blockHash indexed, uint96 wager, address who"
    )
    settled = (
        "Settled: bytes proof, uint64 teamFee, uint64 bankFee indexed, uint96 paid, uint8 landed, bytes32 blockHash"
    )
    chain = configure(placed, settled, fields={"blockNumber": "blockHash"}, currency=address_of("token"))
    chain.emit(log(placed, "hello", 1, (7, "x"), b"\xff" * 32, 10_000, WHO))
    chain.emit(log(settled, b"\1\2", 200, 200, 19_600, 1, b"\xff" * 32))
    assert outcome(project) == ({"verified": 1}, [])
    assert [row["currency"] for row in project.json("fees")] == [address_of("token")]


@pytest.mark.parametrize(
    ("kind", "placed", "settled", "fields", "choice", "result", "gross"),
    [
        ("quantum", "bool over, uint32 odds", "uint32 landed", {"isAbove": "over", "multiplier": "odds"},
         [True, 40_000], [7_500_000], 40_000),
        ("dontfallin", "uint8 mines", "uint32 landed, uint32 picked", {"lavaCount": "mines", "revealed": "picked"},
         [5], [0b11111, 1 << 24], 12_500),
        ("laserblast", "uint8 risk, uint8 rows", "uint16 landed", {"riskLevel": "risk", "rowCount": "rows"},
         [1, 2], [0b11], 15_000),
    ],
)  # fmt: skip
def test_the_other_games_with_other_fees(project, configure, kind, placed, settled, fields, choice, result, gross):
    placed, settled = PLACED.replace("bool side", placed), SETTLED.replace("bool landed", settled)
    (project.folder / "board.csv").write_text("risk,rows,multipliers\nlow,2,1.5 0.5 1.5\n")
    rules = {"lp_fee_bps": 400, "protocol_fee_bps": 200} | ({"paytables": "board.csv"} if kind == "laserblast" else {})
    chain = configure(placed, settled, kind=f"yolo.{kind}", fields=fields, rules=[rules])
    for bet_id, paid in enumerate([gross, 2 * gross]):
        chain.emit(log(placed, bet_id, WHO, 10_000, *choice))
        chain.emit(log(settled, bet_id, *result, paid * 94 // 100, paid * 4 // 100, paid * 2 // 100))
    assert outcome(project) == ({"verified": 1, "mismatched": 1}, ["multiplier"])


@pytest.mark.parametrize(
    ("fee_fields", "fields", "fees"),
    [
        (", uint256 fee", {"liquidityPoolFee": "fee", "protocolFee": None}, [600]),
        ("", {"liquidityPoolFee": "", "protocolFee": None}, []),
    ],
    ids=["one combined fee", "none reported"],
)
def test_fewer_fee_fields(project, configure, fee_fields, fields, fees):
    settled = "Settled: uint256 id, bool landed, uint256 paid" + fee_fields
    chain = configure(PLACED, settled, fields=fields, rules=[{"lp_fee_bps": 300, "protocol_fee_bps": 0}])
    for bet_id, paid in enumerate([19_400, 19_401]):
        chain.emit(log(PLACED, bet_id, WHO, 10_000, True), log(settled, bet_id, True, paid, *fees))
    assert outcome(project) == ({"verified": 1, "mismatched": 1}, ["rounding"])


def test_several_rounds_with_an_unsigned_stop(project, configure):
    chain = configure(MANY_PLACED, MANY_SETTLED, fields=STOPS, rules=[{"arrays": "played"}])
    for bet_id, played in enumerate([2, 3]):
        chain.emit(log(MANY_PLACED, bet_id, WHO, 10_000, True, 5, 0, 20_000))
        chain.emit(log(MANY_SETTLED, bet_id, [False] * played, [0] * played, 0, 0))
    assert outcome(project) == ({"verified": 1, "mismatched": 1}, ["stop_rule"])
    assert project.json("fees")[0]["currency"] == ZERO_ADDRESS


def misfit(message, placed=PLACED, settled=SETTLED, more=(), **settings):
    return pytest.param(message, [placed, settled, *more], settings, id=message)


@pytest.mark.parametrize(
    ("message", "declared", "settings"),
    [
        misfit('fields.playAmountPerRound: Placed has no field "wagr"', fields={"playAmountPerRound": "wagr"}),
        misfit("fields.isGold: Placed has no", fields={"isGold": None}),
        misfit('fields.payout is not a field of yolo.flipper. Did you mean "payouts"', fields={"payout": "paid"}),
        misfit('fields.stopGain: Placed has no field "goal"', fields={"stopGain": "goal"}),
        misfit('fields.player: Settled has no field "winner"', fields={"settled.player": "winner"}),
        misfit("fields.amount belongs to the refund event", fields={"amount": "back"}),
        misfit("fields.player: Placed.who is uint256", PLACED.replace("address", "uint256")),
        misfit("fields.playAmountPerRound: Placed.wager is bool", PLACED.replace("uint128", "bool")),
        misfit("fields.currency: Placed has no", PLACED + ", address token"),
        misfit("fields.protocolFee: Settled has no", fields={"protocolFee": None}),
        misfit("For one combined fee", fields={"protocolFee": "bankFee"}),
        misfit('With payouts = "gross"', fields={"protocolFee": ""}, rules=[{"payouts": "gross"}]),
        misfit("fields.numberOfRounds: Placed has no", settled=MANY_SETTLED),
        misfit("fields.payouts: Settled.paid is uint256[]", settled=SETTLED.replace("uint256 paid", "uint256[] paid")),
        misfit("takeProfit looks like a stop", MANY_PLACED, MANY_SETTLED, fields={"numberOfRounds": "count"}),
        misfit("fields.numberOfRoundsPlayed: a bet can stop early", MANY_PLACED, MANY_SETTLED, fields=STOPS),
        misfit("indexed array", MANY_PLACED, MANY_SETTLED.replace("landed", "landed indexed"), fields=STOPS),
        misfit('events.settled: the ABI has no event "Setled"', events={"settled": "Setled"}),
        misfit('events.refunded: the ABI has no event "Gone"', events={"refunded": "Gone"}),
        misfit("events.setled is not one of ours", events={"setled": "Settled"}),
        misfit("events.settled: Placed is already events.placed", events={"settled": "Placed"}),
        misfit("events.placed: the ABI has several Placed", more=[PLACED + ", uint8 version"]),
        misfit("events.placed: Placed.odd is uint7", PLACED + ", uint7 odd"),
        misfit("rules[0].lp_fee is not a rule", rules=[{"lp_fee": 1}]),
        misfit("rules[0].lp_fee_bps: Expected", rules=[{"lp_fee_bps": -1}]),
        misfit("rules[0].quantum_rolls is not a rule of yolo.flipper", rules=[{"quantum_rolls": 100}]),
    ],
)
def test_a_misfit_is_refused_at_start_up(project, configure, message, declared, settings):
    configure(*declared, **settings)
    result = project.run("sync")
    assert result.status == 2
    assert "contracts[0]." in result.err
    assert message in result.err
