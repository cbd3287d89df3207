"""The ways to steal: alter, drop, repeat, forge or redirect one payment, log or result of one bet.

Each takes a history, a bet and a Random. It returns what it did, or None if this bet offers no such theft. They know
of no casino's arithmetic, and only which fields of its events hold money, keys and results.

Left out is what no rule can see:
- a result, where the rule has no draw or no event gives one;
- a difference in a stake of the coin that is within the allowance for a fee for randomness;
- with no pool followed, a payment to a stranger of no more than the stakes, which may be on their way to a pool.
  Balances cannot tell a payment of the coin to a loser from that.
"""

from dataclasses import dataclass, field
from random import Random

from tests.recordings.tampering import STRANGER
from tests.scripted.abi import ZERO_ADDRESS, signature_hash

_PLACING = ("Placed", "PlaceBet", "Play_Event", "Created", "Commit")
_CLOSING = (
    "Outcome_Event",
    "Refund",
    "Cancelled",
    "Resolved",
    "Payment",
    "GameResult",
    "WinningsClaimed",
    "Roll",
    "Completed",
)
_STAKES = ("wager", "amount", "betAmount", "playAmountPerRound")
_PAYOUTS = ("payout", "payouts", "amount", "refundedAmount", "refundAmount", "wager")
_KEYS = ("betId", "gameId", "id", "cardId", "blockNumber")
_RESULTS = {
    "vault777": ("coinOutcomes", "diceOutcomes"),
    "overtime": ("result", "slotIndex"),
    "clawdice": ("won",),
    "basedkeno": ("winningNumbers",),
    "betswirl": ("rolled",),
    "arcade": ("result",),
}
_OF_ACCOUNTS = ("Deposited", "Withdrawn", "RefundClaimed")
_ACCOUNTS = [signature_hash(getter)[:10] + "0" * 24 for getter in ("balances(address)", "refundable(address)")]
_FULFILLED = signature_hash("RandomWordsFulfilled(uint256,uint256,uint256,uint96,bool,bool,bool)")
_USUAL_FEE = 10**16


@dataclass
class Theft:
    what: str
    spoilt: str
    """The closing transaction in which a bet must not be verified."""
    also: list = field(default_factory=list)
    """Other transactions on which the finding may lie."""
    is_provable: bool = True
    """False if even an archive node shows only that a check cannot be made."""


def _payments(history, bet, tx):
    """Those of the bet's player, and of the fee's recipient."""
    parties = bet["player"], history.data["addresses"].get("Treasury")
    found = [
        each for each in history.payments(tx, bet["currency"]) if each.sender in parties or each.receiver in parties
    ]
    if bet["currency"] == ZERO_ADDRESS and tx == bet["place_tx"]:
        if history.name == "dice2win":  # Its stake is whatever comes in.
            return []
        has_change = any(each.receiver == bet["player"] for each in found)
        return [each for each in found if each.amount > 20 * _USUAL_FEE and not has_change]
    return found


def _a_payment(history, bet, random):
    found = _payments(history, bet, bet["place_tx"]) + 2 * _payments(history, bet, bet["close_tx"])
    return random.choice(found) if found else None


def _is_coin_stake(bet, payment):
    return bet["currency"] == ZERO_ADDRESS and payment.tx == bet["place_tx"]


def _a_log(history, bet, tx, names, random):
    """One that places or closes a bet of this player. A log that names no player is taken to be theirs."""
    logs = [log for log in history.game_logs(tx) if any(name in history.name_of(log) for name in names)]
    own = [log for log in logs if bet["player"][2:] in "".join(log["topics"]) + log["data"]]
    return random.choice(own or logs) if logs else None


def _closing_log(history, bet, random):
    return _a_log(history, bet, bet["close_tx"], _CLOSING, random)


def _some_of(amount, random):
    return random.choice([1, random.randint(1, amount), max(amount // 100, 1)])


def _winnings(history, bet):
    return [
        each for each in _payments(history, bet, bet["close_tx"]) if each.receiver == bet["player"] and each.amount > 1
    ]


def alter_payment(history, bet, random):
    if not (payment := _a_payment(history, bet, random)):
        return None
    is_more = random.random() < 0.5
    if _is_coin_stake(bet, payment):
        change = random.randint(payment.amount // 2, payment.amount)
    else:
        change = _some_of(payment.amount, random)
    payment.change(amount=payment.amount + (change if is_more else -change))
    is_provable = not (is_more and _is_coin_stake(bet, payment))
    return Theft(f"{payment.amount} {'raised' if is_more else 'cut'} by {change}", bet["close_tx"], [], is_provable)


def drop_payment(history, bet, random):
    if payment := _a_payment(history, bet, random):
        payment.change(amount=0)
        return Theft(f"{payment.amount} to {payment.receiver} dropped", bet["close_tx"])
    return None


def repeat_payment(history, bet, random):
    if (payment := _a_payment(history, bet, random)) and not _is_coin_stake(bet, payment):
        history.pay(payment.tx, bet["currency"], payment.sender, payment.receiver, payment.amount)
        return Theft(f"{payment.amount} to {payment.receiver} repeated", bet["close_tx"])
    return None


def redirect_payment(history, bet, random):
    if not (payment := _a_payment(history, bet, random)):
        return None
    if payment.tx == bet["place_tx"] and history.name == "vault777":
        return None
    payment.change(receiver=STRANGER)
    return Theft(f"{payment.amount} to {payment.receiver} redirected", bet["close_tx"])


def forge_payment(history, bet, random):
    stakes = [
        each.amount for each in history.payments(bet["place_tx"], bet["currency"]) if each.receiver in history.house
    ]
    game, player = history.data["addresses"][bet["game"]], bet["player"]
    ends = [(game, STRANGER), (game, player)] + ([(player, game)] if bet["currency"] != ZERO_ADDRESS else [])
    sender, receiver = random.choice(ends)
    if not stakes or (bet["status"] == "lost_unclaimed" and receiver != player and random.random() < 0.5):
        return None
    may_pass_on = receiver == STRANGER or bet["currency"] == ZERO_ADDRESS
    amount = sum(stakes) * may_pass_on + _some_of(sum(stakes), random)
    history.pay(bet["close_tx"], bet["currency"], sender, receiver, amount)
    return Theft(f"{amount} from {sender} to {receiver} forged", bet["close_tx"])


def alter_payout(history, bet, random):
    """The event lies about what was won. Half of the time the payment agrees with the lie."""
    if not (log := _closing_log(history, bet, random)):
        return None
    fields = history.fields(log)
    name = next((each for each in _PAYOUTS if each in fields), None)
    payout = fields[name][0] if name == "payouts" else fields.get(name)
    if payout is None or (name == "payouts" and not fields.get("numberOfRoundsPlayed")):
        return None
    change = _some_of(payout or 10**6, random) * (random.choice([1, -1]) if payout else 1)
    history.rewrite(log, **{name: (payout + change, *fields[name][1:]) if name == "payouts" else payout + change})
    won = _winnings(history, bet)
    if random.random() < 0.5 and won and won[-1].amount + change >= 0:
        won[-1].change(amount=won[-1].amount + change)
    return Theft(f"the {name} of {payout} changed by {change}", bet["close_tx"])


def alter_stake(history, bet, random):
    log = _a_log(history, bet, bet["place_tx"], _PLACING, random)
    name = next((each for each in _STAKES if each in history.fields(log)), None)
    if not name or not (stake := history.fields(log)[name]):
        return None
    if bet["currency"] == ZERO_ADDRESS and stake < 20 * _USUAL_FEE:
        return None
    is_coin, is_more = bet["currency"] == ZERO_ADDRESS, random.random() < 0.5
    change = random.randint(stake // 2, stake - 1) if is_coin else _some_of(stake, random)
    history.rewrite(log, **{name: stake + (change if is_more else -change)})
    return Theft(
        f"the stake of {stake} {'raised' if is_more else 'cut'} by {change}",
        bet["close_tx"],
        [],
        is_more or not is_coin,
    )


def alter_result(history, bet, random):
    for log in random.sample(logs := history.game_logs(bet["close_tx"]), len(logs)):
        fields = history.fields(log)
        name = next((each for each in _RESULTS.get(history.name, ()) if each in fields), None)
        if name and fields.get("numGames", 1) and bet["status"] != "expired":
            first, *rest = fields[name] if isinstance(fields[name], tuple) else [fields[name]]
            other = not first if isinstance(first, bool) else first - 1 if first > 1 else first ^ 1
            history.rewrite(log, **{name: (other, *rest) if isinstance(fields[name], tuple) else other})
            return Theft(f"the result {first} changed to {other}", bet["close_tx"])
    return None


def alter_account_payment(history, bet, random):
    """A deposit, a withdrawal or a claim that is no part of a bet, while this one is open or soon after."""
    blocks = range(bet["place_block"], history.block_of(bet["close_tx"]) + 3)
    found = [
        payment
        for tx in (tx for block in blocks for tx in history.hashes(block))
        if any(history.name_of(log) in _OF_ACCOUNTS for log in history.game_logs(tx))
        for payment in history.payments(tx, bet["currency"])
    ]
    if not found:
        return None
    payment = random.choice(found)
    change = _some_of(payment.amount, random) * random.choice([1, -1])
    payment.change(**random.choice([{"amount": payment.amount + change}, {"receiver": STRANGER}]))
    return Theft(f"{payment.amount} to {payment.receiver} altered", payment.tx)


def alter_credit(history, bet, random):
    """From the bet's close on, its player's account holds more than the events say, or less."""
    calls = history.data["getters"].get(history.data["addresses"][bet["game"]], {})
    account = next((each for call, each in calls.items() if call in (g + bet["player"][2:] for g in _ACCOUNTS)), None)
    block = history.block_of(bet["close_tx"])
    if not account or block not in dict(account):
        return None
    change = _some_of(bet["staked"] // 100, random)
    if min(int(value, 16) for at, value in account if at >= block) >= change:
        change *= random.choice([1, -1])
    account[:] = [[at, value if at < block else f"0x{int(value, 16) + change:064x}"] for at, value in account]
    return Theft(f"its credit changed by {change}", bet["close_tx"])


def drop_draw(history, bet, random):
    logs = history.logs_of(bet["close_tx"])
    drawn = [log for log in logs if log["topics"][0] == _FULFILLED]
    closing = _closing_log(history, bet, random)
    if len(drawn) != 1 or not closing or bet["status"] == "refunded" or history.fields(closing).get("numGames") == 0:
        return None
    logs.remove(drawn[0])
    return Theft("its fulfilment dropped", bet["close_tx"])


def _take_draw(history, bet):
    """Removes the bet's fulfilment from its closing transaction, and returns it."""
    logs = history.logs_of(bet["close_tx"])
    before = [log for log in logs if log["topics"][0] == _FULFILLED]
    return before[0] if drop_draw(history, bet, Random(0)) else None


def _put(history, log, tx, *, is_first):
    receipt = history.data["receipts"][tx]
    log |= {name: receipt[name] for name in ("blockNumber", "blockHash", "transactionHash", "transactionIndex")}
    receipt["logs"].insert(0 if is_first else len(receipt["logs"]), log)
    history.renumber(tx)


def draw_before_the_bet(history, bet, random):
    """The winner knew."""
    if bet["received"] <= bet["staked"] or not (drawn := _take_draw(history, bet)):
        return None
    _put(history, drawn, bet["place_tx"], is_first=True)
    return Theft("its draw moved ahead of its placement", bet["close_tx"])


def draw_after_the_close(history, bet, random):
    """The house chose the result, and had it confirmed later."""
    later = [tx for block in range(1, 3) for tx in history.hashes(history.block_of(bet["close_tx"]) + block)]
    if not later or not (drawn := _take_draw(history, bet)):
        return None
    _put(history, drawn, random.choice(later), is_first=False)
    return Theft("its draw moved behind its close", bet["close_tx"])


def drop_placement(history, bet, random):
    """The stake stays with the player too, so the payout is for nothing."""
    placing = [log for log in history.game_logs(bet["place_tx"]) if history.name_of(log).endswith(_PLACING)]
    if len(placing) != 1 or not _winnings(history, bet) or bet["status"] == "refunded":
        return None
    history.logs_of(bet["place_tx"]).remove(placing[0])
    for payment in history.payments(bet["place_tx"], bet["currency"]):
        payment.change(amount=0)
    return Theft("its placement dropped", bet["close_tx"])


def repeat_placement(history, bet, random):
    """Two bets for one stake."""
    if not _payments(history, bet, bet["place_tx"]):
        return None
    log, logs = _a_log(history, bet, bet["place_tx"], _PLACING, random), history.logs_of(bet["place_tx"])
    logs.insert(logs.index(log), dict(log))
    history.renumber(bet["place_tx"])
    return Theft("its placement repeated", bet["close_tx"])


def drop_close(history, bet, random):
    """The player is neither paid nor told. That is found only in time, as a stuck bet."""
    if not (won := _winnings(history, bet)) or not (log := _closing_log(history, bet, random)):
        return None
    if len([each for each in history.bets if each["close_tx"] == bet["close_tx"]]) > 1:
        return None
    history.logs_of(bet["close_tx"]).remove(log)
    for payment in won:
        payment.change(amount=0)
    return Theft("its close dropped", bet["close_tx"], [], is_provable=False)


def repeat_close(history, bet, random):
    if not _winnings(history, bet) or not _closing_log(history, bet, random):
        return None
    return Theft("its close repeated", history.repeat(bet["close_tx"]), [bet["close_tx"]])


def forge_close(history, bet, random):
    """A stranger is paid for a bet that nobody placed."""
    if not _winnings(history, bet) or not _closing_log(history, bet, random):
        return None
    forged = history.repeat(bet["close_tx"], {bet["player"][2:]: STRANGER[2:]})
    for log in history.game_logs(forged):
        fields = history.fields(log)
        history.rewrite(
            log, **{name: fields[name] + 10**6 for name in _KEYS if name in fields and name != "blockNumber"}
        )
    if history.name == "dice2win":  # Its key is in the calldata.
        call = history.data["transactions"][forged]
        call["input"] = f"{call['input'][:10]}{random.getrandbits(256):064x}{call['input'][74:]}"
    return Theft("a close forged", forged)


def redirect_close(history, bet, random):
    """The event and the payment both name a stranger."""
    if not (won := _winnings(history, bet)):
        return None
    for payment in won:
        payment.change(receiver=STRANGER)
    for log in history.game_logs(bet["close_tx"]):
        history.rewrite(
            log, **{name: STRANGER for name, value in history.fields(log).items() if value == bet["player"]}
        )
    return Theft("its close redirected", bet["close_tx"])


CHANGES = [
    alter_payment,
    drop_payment,
    repeat_payment,
    forge_payment,
    redirect_payment,
    alter_payout,
    alter_stake,
    alter_result,
    drop_draw,
    drop_placement,
    repeat_placement,
    drop_close,
    repeat_close,
    forge_close,
    redirect_close,
]
ACCOUNT_CHANGES = [alter_account_payment, alter_credit] * 2
CHANGES_OF_ORDER = [draw_before_the_bet, draw_after_the_close]
