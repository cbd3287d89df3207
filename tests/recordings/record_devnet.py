"""Records play on the devnet's contracts: `python -m tests.recordings.record_devnet yolo arcade tote-overpays`."""

import json
import lzma
import sys
from pathlib import Path

from countroom.devnet.anvil import Anvil
from countroom.devnet.bets import NATIVE
from countroom.devnet.casino import Casino
from countroom.devnet.contract import artifact_path
from countroom.devnet.traffic import Traffic
from tests.recordings.devnet_examples import OVERPAYS, Arcade, Tote
from tests.scripted.abi import signature_hash
from verifier.rules import packaged_abi

BETS, SEED = 80, 11
_GETTERS = ("asset()", "totalAssets()", "totalSupply()", "symbol()", "decimals()")


def record(anvil, addresses, getters):
    """`getters` are pairs of an address and a call's data."""
    numbers = range(anvil.block_number + 1)
    blocks = [anvil.rpc("eth_getBlockByNumber", hex(number), False) for number in numbers]
    hashes = [tx for block in blocks for tx in block["transactions"]]

    def changes(method, *params):
        values = anvil.batch([(method, [*params, hex(number)]) for number in numbers])
        return [[number, value] for number, value in enumerate(values) if not number or value != values[number - 1]]

    codes = {address: changes("eth_getCode", address)[-1] for address in addresses.values()}
    data = {
        "chain_id": 31337,
        "addresses": addresses,
        "deployed": {address: block for address, (block, code) in codes.items() if code != "0x"},
        "selectors": {address: [signature_hash("balanceOf(address)")[:10]] for address, _ in getters},
        "blocks": blocks,
        "transactions": {tx: anvil.rpc("eth_getTransactionByHash", tx) for tx in hashes},
        "receipts": {tx: anvil.rpc("eth_getTransactionReceipt", tx) for tx in hashes},
        "traces": {tx: _plain(anvil.rpc("debug_traceTransaction", tx, {"tracer": "callTracer"})) for tx in hashes},
        "getters": {},
        "balances": {each: changes("eth_getBalance", each) for each in (*anvil.accounts, *addresses.values())},
    }
    for address, call in sorted(getters):
        data["getters"].setdefault(address, {})[call] = changes("eth_call", {"to": address, "data": call})
    for transaction in data["transactions"].values():
        transaction["input"] = transaction["input"] if transaction["to"] else "0x"
    return data


def record_yolo(anvil):
    casino = Casino.deploy(anvil)
    Traffic(casino, SEED).play(BETS)
    anvil.mine(3)
    contracts = {**casino.games, "Token": casino.token, **{f"Pool {each}": casino.pools[each] for each in casino.pools}}
    addresses = {name: contract.address for name, contract in contracts.items()} | {"Treasury": casino.fee_recipient}
    getters = [(pool.address, each) for pool in casino.pools.values() for each in _GETTERS]
    getters += [(casino.token.address, each) for each in _GETTERS[3:]]
    data = record(anvil, addresses, [(address, signature_hash(each)[:10]) for address, each in getters])
    data["abi"] = {game: list(map(_declared, packaged_abi(f"yolo.{game.lower()}"))) for game in casino.games}
    data["contracts"] = casino.config().partition("[[contracts]]")[2]
    return data | {"truth": {"bets": list(_bets(data, casino))}}


def record_example(anvil, name):
    table = {"arcade": Arcade, "tote": Tote}[name.removesuffix("-overpays")](anvil)
    if name.endswith("-overpays"):
        table.set_faults(OVERPAYS)
    table.play(BETS)
    anvil.mine(3)
    addresses = {name: contract.address for name, contract in table.contracts.items()}
    data = record(anvil, addresses | {"Treasury": anvil.accounts[1]}, table.getters)
    abi = json.loads(artifact_path(table.game.name).read_text())["abi"]
    events = [_declared(each) for each in abi if each["type"] == "event"]
    return data | {"abi": {table.game.name: events}, "truth": {"bets": table.bets}}


def _declared(entry):
    fields = (f"{each['type']}{' indexed' * each['indexed']} {each['name']}" for each in entry["inputs"])
    return f"event {entry['name']}({', '.join(fields)})"


def _plain(call):
    kept = {name: call[name] for name in ("type", "from", "to", "value", "error") if name in call}
    return kept | {"calls": list(map(_plain, call.get("calls", [])))}


def _bets(data, casino):
    """A player has one open bet in each game, and every event of a game names the player in its second word."""
    games, placed = {game.address: name for name, game in casino.games.items()}, {}
    for tx, receipt in data["receipts"].items():
        for log in (log for log in receipt["logs"] if log["address"] in games):
            names = {_topic(each): each for each in data["abi"][games[log["address"]]]}
            event, player = names.get(log["topics"][0], ""), "0x" + log["data"][90:130]
            if "Created" in event:
                currency = casino.token.address if casino.token.address[2:] in log["data"] else NATIVE
                bet = {"game": games[log["address"]], "player": player, "currency": currency}
                placed[log["address"], player] = bet | {"place_tx": tx, "place_block": int(log["blockNumber"], 16)}
            elif "Completed" in event or "Refunded" in event:
                status = "settled" if "Completed" in event else "refunded"
                yield placed.pop((log["address"], player)) | {"close_tx": tx, "status": status}


def _topic(declaration):
    name, _, fields = declaration.removeprefix("event ")[:-1].partition("(")
    return signature_hash(f"{name}({','.join(field.split()[0] for field in fields.split(','))})")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        with Anvil() as anvil:
            recording = record_yolo(anvil) if name == "yolo" else record_example(anvil, name)
        Path(__file__).with_name(f"{name}.json.xz").write_bytes(lzma.compress(json.dumps(recording).encode()))
