"""Records honest play of the four YOLO games on anvil: `python -m tests.recordings.record_devnet`."""

import json
import lzma
from pathlib import Path

from countroom.devnet.anvil import Anvil
from countroom.devnet.bets import NATIVE
from countroom.devnet.casino import Casino
from countroom.devnet.traffic import Traffic
from tests.scripted.abi import signature_hash
from verifier.rules import packaged_abi

BETS, SEED = 80, 11
_GETTERS = ("asset()", "totalAssets()", "totalSupply()", "symbol()", "decimals()")


def record(anvil, casino):
    numbers = range(anvil.block_number + 1)
    blocks = [anvil.rpc("eth_getBlockByNumber", hex(number), False) for number in numbers]
    hashes = [tx for block in blocks for tx in block["transactions"]]
    contracts = {**casino.games, "Token": casino.token, **{f"Pool {each}": casino.pools[each] for each in casino.pools}}
    addresses = {name: contract.address for name, contract in contracts.items()}

    def changes(method, *params):
        values = anvil.batch([(method, [*params, hex(number)]) for number in numbers])
        return [[number, value] for number, value in enumerate(values) if not number or value != values[number - 1]]

    def getters(address, signatures):
        calls = [signature_hash(signature)[:10] for signature in signatures]
        return {data: changes("eth_call", {"to": address, "data": data}) for data in calls}

    data = {
        "chain_id": 31337,
        "addresses": addresses | {"Treasury": casino.fee_recipient},
        "deployed": {address: changes("eth_getCode", address)[-1][0] for address in addresses.values()},
        "abi": {game: list(map(_declared, packaged_abi(f"yolo.{game.lower()}"))) for game in casino.games},
        "selectors": {pool.address: [signature_hash("balanceOf(address)")[:10]] for pool in casino.pools.values()},
        "blocks": blocks,
        "transactions": {tx: anvil.rpc("eth_getTransactionByHash", tx) for tx in hashes},
        "receipts": {tx: anvil.rpc("eth_getTransactionReceipt", tx) for tx in hashes},
        "traces": {tx: _plain(anvil.rpc("debug_traceTransaction", tx, {"tracer": "callTracer"})) for tx in hashes},
        "getters": {pool.address: getters(pool.address, _GETTERS) for pool in casino.pools.values()},
        "balances": {each: changes("eth_getBalance", each) for each in (*anvil.accounts, *addresses.values())},
        "contracts": casino.config().partition("[[contracts]]")[2],
    }
    data["getters"][casino.token.address] = getters(casino.token.address, _GETTERS[3:])
    for transaction in data["transactions"].values():
        transaction["input"] = transaction["input"] if transaction["to"] else "0x"
    return data | {"truth": {"bets": list(_bets(data, casino))}}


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
    with Anvil() as anvil:
        casino = Casino.deploy(anvil)
        Traffic(casino, SEED).play(BETS)
        anvil.mine(3)
        Path(__file__).with_name("yolo.json.xz").write_bytes(lzma.compress(json.dumps(record(anvil, casino)).encode()))
