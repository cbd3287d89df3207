"""Books a settlement or refund that has no open bet."""

from verifier.books.book import Book
from verifier.books.failures import Failure
from verifier.books.judge import as_booked, blame
from verifier.books.pairing import split_key
from verifier.books.records import ClosedBet, Contract, Placement
from verifier.books.verdict import Fault, Verdict
from verifier.books.vetting import NO_KEY
from verifier.evm.logs import Log
from verifier.rules import Amounts, Claim, Forfeit, Refund, Settlement

LOOK_BACK_BLOCKS = 5_000
"""How far back to look again for a missing placement, where its settlement does not name the block."""


def close_unpaired(
    book: Book, contract: Contract, record: Settlement | Claim | Refund | Forfeit, log: Log, failure: Failure | None
) -> None:
    is_refund = isinstance(record, Refund)
    settlement = record if isinstance(record, Settlement) else as_settlement(record, None)
    verdict = as_booked(settlement, None)
    paid, placed_at = verdict.booked, settlement.placed_at
    bet_id, key_player = (0, None) if record.key is NO_KEY else split_key(record.key)
    player, currency = settlement.player or key_player, settlement.currency or contract.settings.currency
    kind = None
    if is_refund:
        verdict = Verdict(0, 0, Amounts(0))
    if failure:
        blame(verdict, failure)
    else:
        cause = book.unpaired.cause(contract, log, bet_id, key_player, placed_at)
        verdict.reason, kind = cause.reason, cause.kind
        if cause.earlier and isinstance(record, Claim | Forfeit) and not paid.outflow:
            return  # It was closed as a loss when its result came.
        if cause.earlier:
            player, currency = player or cause.earlier.player, currency or cause.earlier.currency
            verdict.wagered = verdict.rounds = 0  # The stake came in once, and is already counted.
        if kind:
            act = "refunded" if is_refund else "honoured a claim on" if isinstance(record, Claim) else "settled"
            template = f"{act} {cause.what}, paying {{}}"
            losses = {"pool": paid.outflow} if paid.outflow > 0 else {}
            verdict.faults = [Fault(kind, template, (paid.payout,), {"payout": 0}, paid.by_name(), losses)]
            placed_at = placed_at if book.unpaired.is_own_block(contract, log, placed_at) else None
            last = log.block_number if placed_at is None else placed_at
            book.batch.missing_placements.append((last - LOOK_BACK_BLOCKS if placed_at is None else last, last))
    status = "refunded" if is_refund and not kind and not failure else "unverifiable"
    closed = ClosedBet(contract, log, 0, bet_id, player, currency, None, verdict)
    book.enter(closed, status, settlement.pool, is_refund=status == "refunded")
    if book.cashier:
        book.cashier.unknown.append(log)


def as_settlement(record: Claim | Refund | Forfeit, placement: Placement | None) -> Settlement:
    if isinstance(record, Refund):
        return Settlement(record.key, payout=record.amount, player=record.player, placed_at=record.placed_at)
    if isinstance(record, Forfeit):
        return Settlement(record.key, payout=0)
    result = placement.outcome.results[0] if placement and placement.outcome else None
    return Settlement(record.key, result, record.payout, fees=record.fees)
