"""One bet's arithmetic, round by round, due beside paid."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import zip_longest
from typing import Any

from msgspec.structs import asdict

from countroom.reports.shapes import (
    Json,
    amounts,
    checks_of,
    currency_fields,
    decimal,
    hex_or_none,
    log_index_or_none,
    verdict_fields,
)
from verifier.books.checks.cash.due import Due
from verifier.books.checks.judge import Verdict
from verifier.books.derive import Deriver
from verifier.books.pairing import Placement
from verifier.books.rows import Batch, ClosedBet
from verifier.evm.addresses import to_hex
from verifier.evm.logs import Log
from verifier.evm.tokens import plain_text
from verifier.rules import Bet, Game, known
from verifier.rules.code import RULE_FAILURES
from verifier.rules.context import source_failures
from verifier.rules.payments import PAYOUT, STAKE
from verifier.rules.randomness import seed_of

_STOPS = ("stop_gain", "stop_loss")


def closed_bet(deriver: Deriver, batch: Batch, bet: ClosedBet) -> Json:
    verdict, row = bet.verdict, bet.row
    return _common(deriver, bet, bet.placement, verdict.bet, row.player, row.currency) | {
        **verdict_fields(asdict(row)),
        "wagered": str(verdict.wagered),
        "refunded": None if verdict.refunded is None else str(verdict.refunded),
        "cap": str(verdict.due.cap) if verdict.due and verdict.due.cap is not None else None,
        "expected": amounts(verdict.due.by_name()) if verdict.due else None,
        "actual": amounts(verdict.booked.by_name()) if verdict.refunded is None else None,
        "cash": _cash(dues_of(batch, bet), bet),
        "rounds": _rounds(verdict),
        "marks": list(_marks(deriver, bet.placement, bet.log, verdict)) if bet.placement else [],
    }


def dues_of(batch: Batch, bet: ClosedBet) -> list[Due]:
    return [due for due in batch.dues if bet.placement and due.placement is bet.placement]


def _cash(dues: list[Due], bet: ClosedBet) -> list[Json]:
    """Lists what the events say should move, beside what did. `moved` is None where it is not known."""

    def line(name: str, address: bytes | None, amount: int, own: Sequence[Due]) -> Json:
        is_shown = bet.row.cash_ok or (own and all(due.check.passed or due.moved is not None for due in own))
        more = sum(due.moved - due.amount for due in own if due.moved is not None and not bet.row.cash_ok)
        moved = amount - more if name == STAKE else amount + more
        return {
            "line": name,
            "address": hex_or_none(address),
            "due": str(amount),
            "moved": str(moved) if is_shown else None,
        }

    if not bet.placement or not bet.contract.settings.check_transfers:
        return []
    by_line: dict[str, list[Due]] = {}
    for due in dues:
        if due.currency == bet.row.currency and (due.line != PAYOUT or due.log is bet.log):
            by_line.setdefault(due.line, []).append(due)
    lines = [line(STAKE, bet.row.player, bet.placement.staked, by_line.get(STAKE, []))]
    if payouts := by_line.get(PAYOUT):
        lines.append(line("payment", payouts[0].party, sum(due.amount for due in payouts), payouts))
        for name, fee in bet.verdict.booked.fees.items():
            if fee and name != "lp":
                own = by_line.get(name, [])
                lines.append(line(f"{name} fee", own[0].party if own else None, fee, own))
    return lines


def waiting(placement: Placement) -> Json:
    """Returns the status, the checks and the unclaimed win of an open bet."""
    won = placement.outcome
    return {
        "status": "pending",
        "reason": "it has won, and waits for its player's claim" if won and won.due else won and won.amounts.reason,
        "checks": checks_of(won.draw.passed if won else None, None, None),
        "unchecked": {},
        "owed": str(won.due.payout) if won and won.due else None,
    }


def open_bet(deriver: Deriver, placement: Placement) -> Json:
    won = placement.outcome
    return _common(deriver, placement, placement, placement.bet, placement.bet.player, placement.bet.currency) | {
        **waiting(placement),
        "refunded": None,
        "cap": None,
        "cash": [],
        "wagered": "0",
        "expected": None,
        "actual": None,
        "rounds": _rounds(won) if won else [],
        "marks": list(_marks(deriver, placement, None, won)) if won else [],
    }


def _marks(deriver: Deriver, placement: Placement, log: Log | None, verdict: Verdict) -> Iterator[Json]:
    """Marks where the bet went wrong: in a round's result or payout, at a stop, or in its refund."""
    kinds, bet = {fault.kind for fault in verdict.faults}, verdict.bet or placement.bet
    game = deriver.games[placement.contract.address].game
    rounds = _rounds(verdict)

    def mark(what: str, note: str, number: int | None = None) -> Json:
        return {"what": what, "round": number, "note": note}

    if "draw" in kinds:
        for each, drawn in zip(rounds, map(_text, _drawn(deriver, placement, bet, log)), strict=False):
            if each["result"] != drawn:
                yield mark("result", f"its randomness gives {drawn}", each["round"])
    payouts = [(each["round"], int(each["due"]), int(each["paid"])) for each in rounds if each["due"] and each["paid"]]
    if len(rounds) == 1 and not payouts and verdict.due and log:  # The bet's payout is its one round's.
        payouts = [(1, verdict.due.payout, verdict.booked.payout)]
    for number, due, paid in payouts:
        if due != paid:
            yield mark("payout", "overpaid" if paid > due else "underpaid", number)
    if "stop_rule" in kinds:
        stop = game.stops(bet, verdict.payouts or [int(each["due"]) for each in rounds])
        if stop is None:
            yield mark("stop", f"play ended with no stop reached, in a bet of {bet.rounds} rounds", len(rounds) or None)
        else:
            note = f"played after the stop in round {stop}" if stop else "played after its stop"
            for each in rounds[stop:]:
                yield mark("stop", note, each["round"])
    token = deriver.book.archive.token(bet.currency)
    for fault in verdict.faults:
        if fault.kind == "refund":
            yield mark("refund", fault.template.format(*token.distinct(fault.amounts)))


def _drawn(deriver: Deriver, placement: Placement, bet: Bet, log: Log | None) -> Sequence[Any]:
    """Returns the results that follow from the bet's randomness, as far as that is known."""
    deriver.context.log = log or deriver.context.log
    with source_failures():
        fair = deriver.games[placement.contract.address].judge.by_draw(bet)
    return fair.results if fair else ()


def _common(
    deriver: Deriver,
    event: ClosedBet | Placement,
    placement: Placement | None,
    bet: Bet | None,
    player: bytes | None,
    currency: bytes | None,
) -> Json:
    contract, log = event.contract, event.log
    terms = _terms(deriver.games[contract.address].game, bet) if bet else {}
    stops = {name: _text(terms.pop(name, None) or 0) if placement else None for name in _STOPS}
    return {
        "tx_hash": to_hex(log.tx_hash),
        "block_number": log.block_number,
        "log_index": log_index_or_none(log.log_index),
        "contract": to_hex(contract.address),
        "game": contract.settings.kind,
        "title": contract.title,
        "player": hex_or_none(player),
        **currency_fields(currency, deriver.book.archive.token(currency)),
        "placed_tx_hash": to_hex(placement.log.tx_hash) if placement else None,
        "staked": str(bet.stake * bet.rounds) if bet else None,
        "stake": str(bet.stake) if bet else None,
        **stops,
        "rounds_bought": bet.rounds if bet else None,
        "choice": {name: _text(value) for name, value in terms.items() if value is not None},
        "owed": None,
        "randomness": _origin(deriver.games[contract.address].game, bet),
    }


def _origin(game: Game, bet: Bet | None) -> str | None:
    """Says where the bet's random words came from."""
    method, seed = type(game).randomness, seed_of(bet)
    if method is Game.randomness or method.__module__.startswith("verifier.rules"):
        return seed.origin() if seed else None
    own = "the rule's own method, which does not show that they are random"
    return f"the rule's own method, from {seed.origin()}" if seed else own


def _terms(game: Game, bet: Bet) -> dict[str, Any]:
    try:
        terms = dict(game.describe(bet))
    except RULE_FAILURES:  # A rule that failed may have left the bet without the terms that it describes.
        return {}
    return {name: value for name, value in terms.items() if name not in _STOPS or isinstance(value, int)}


def _rounds(verdict: Verdict) -> list[Json]:
    play = verdict.play
    prizes, unit = (play.prizes, play.unit or play.stake) if play else ((), 0)
    due = (verdict.due and verdict.due.rounds) or (play.payouts if play else ())
    columns = zip_longest(verdict.results, prizes, due, (verdict.payouts or ())[: len(verdict.results)])
    return [
        {
            "round": number,
            "result": _text(result),
            "multiplier": decimal(Fraction(prize, unit), 6) if prize is not None and unit else None,
            "due": None if due is None else str(due),
            "paid": None if paid is None else str(paid),
        }
        for number, (result, prize, due, paid) in enumerate(columns, 1)
    ]


def _text(value: Any) -> str:
    if not known(value):
        return "unknown"
    if isinstance(value, range):
        return f"{value.start} to {value.stop - 1}"
    if isinstance(value, list | tuple):
        return plain_text(f"[{', '.join(map(_text, value))}]", 400)
    if isinstance(value, bytes):
        return to_hex(value)
    return plain_text(str(int(value) if isinstance(value, int) else value), 400)
