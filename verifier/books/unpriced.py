"""Finds what was paid for shares that were minted or burned with no event to say so."""

from verifier.books.source import Source
from verifier.evm.logs import Log
from verifier.evm.tokens import NATIVE


def transfer_for(
    source: Source, log: Log, currency: bytes, pool: bytes, worth: int | None, *, is_in: bool
) -> int | None:
    """The transaction's transfer to the pool, or from it, that is nearest to what the shares are worth."""
    [transfers] = [None] if currency == NATIVE else source.transfers([log])
    amounts = [
        amount
        for token, sender, receiver, amount in transfers or ()
        if token == currency and sender != receiver and pool == (receiver if is_in else sender)
    ]
    if worth is None:
        return max(amounts, default=None)
    return min((each for each in amounts if is_near(each, worth)), key=lambda each: abs(each - worth), default=None)


def is_near(amount: int, worth: int) -> bool:
    """Near enough to be the price of those shares, after a fee or yield that the ledger has not seen."""
    return amount > 0 and worth <= 2 * amount <= 4 * worth + 2
