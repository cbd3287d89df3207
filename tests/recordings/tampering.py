"""Plants one fault in a recording, in every place where a node would show it."""

import json

from tests.recordings.replay import value_at
from tests.scripted.abi import ZERO_ADDRESS, address_of, signature_hash

STRANGER = address_of("stranger")
_TRANSFER = signature_hash("Transfer(address,address,uint256)")
_FULFILLED = signature_hash("RandomWordsFulfilled(uint256,uint256,uint256,uint96,bool,bool,bool)")


def calls_in(call):
    yield call
    for inner in call.get("calls", []):
        yield from calls_in(inner)


def shift_balance(replay, address, block, amount):
    changes = replay.data["balances"].setdefault(address, [[0, "0x0"]])
    if all(number != block for number, _ in changes):
        changes.append([block, value_at(changes, block) or "0x0"])
        changes.sort(key=lambda each: each[0])
    for change in changes:
        change[1] = hex(int(change[1], 16) + amount * (change[0] >= block))


def misdirect(replay, bet, *, short_by=0, to=None):
    """Takes from the last payment to the bet's player, or sends all of it elsewhere."""
    receipt, player = replay.data["receipts"][bet["close_tx"]], bet["player"]
    if bet["currency"] != ZERO_ADDRESS:
        *_, log = (
            each for each in receipt["logs"] if each["topics"][0] == _TRANSFER and player[2:] in each["topics"][2]
        )
        log["data"] = f"0x{int(log['data'], 16) - short_by:064x}"
        log["topics"][2] = "0x" + (to or player)[2:].rjust(64, "0")
        return
    *_, call = (each for each in calls_in(replay.data["traces"][bet["close_tx"]]) if each["to"] == player)
    taken, block = int(call["value"], 16) if to else short_by, int(receipt["blockNumber"], 16)
    call |= {"to": to or player, "value": hex(int(call["value"], 16) - short_by)}
    shift_balance(replay, player, block, -taken)
    shift_balance(replay, to or call["from"], block, taken)


def fulfilment_of(replay, bet):
    [log] = (each for each in replay.data["receipts"][bet["close_tx"]]["logs"] if each["topics"][0] == _FULFILLED)
    return log


def change_seed(replay, bet, seed):
    log = fulfilment_of(replay, bet)
    log["data"] = f"0x{seed:064x}{log['data'][66:]}"


def change_block_hash(replay, number, seed):
    old, new = replay.data["blocks"][number]["hash"], f"0x{seed:064x}"
    replay.data = json.loads(json.dumps(replay.data).replace(old, new))
    replay._numbers[new] = replay._numbers.pop(old)
