"""Compares the tokens that a transaction moved with what its events say."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct

from indexer.addresses import checksummed
from indexer.logs import Log
from indexer.records import Bet, Contract
from indexer.source import Transfer
from verifier.verdict import Fault


class Claim(Struct):
    """What one log says came into the casino's contracts, or left them."""

    contract: Contract
    log: Log
    currency: bytes
    party: bytes
    pool: Contract | None
    received: int = 0
    sent_to_party: int = 0
    fee_sent: int = 0
    bet: Bet | None = None


def compare(
    claims: Sequence[Claim], transfers: Sequence[Transfer], house: Collection[bytes]
) -> Iterator[tuple[Claim, Fault]]:
    """`claims` are all those of one transaction and token. Moves within the `house` are the pool's balance to check."""
    checked = [claim for claim in claims if claim.contract.settings.check_transfers]
    settlements = [claim for claim in checked if claim.bet]
    pool = checked[0].pool
    received = 0
    sent: Counter[bytes | None] = Counter()
    for token, sender, receiver, amount in transfers:
        if token != checked[0].currency:
            continue
        if receiver in house and sender not in house:
            received += amount
        elif receiver not in house and (sender in house or pool is None):
            sent[receiver] += amount

    stakes = [claim for claim in checked if claim.received]
    owed_in = sum(claim.received for claim in claims)
    if stakes and received != owed_in and (pool or not settlements):
        yield stakes[0], _fault("received {} for a stake of {}", "stake", received, owed_in, "pool", "player")
    if not settlements:
        return

    owed: Counter[bytes | None] = Counter()
    for claim in claims:
        owed[claim.party] += claim.sent_to_party
        if claim.contract.settings.fee_recipient not in house:
            owed[claim.contract.settings.fee_recipient] += claim.fee_sent
    strangers = [receiver for receiver, amount in sent.items() if receiver and amount and receiver not in owed]
    sent[None] = sum(sent[receiver] for receiver in strangers)
    others = ", ".join(map(checksummed, strangers[:3]))

    wronged = {claim.party: claim for claim in reversed(settlements) if sent[claim.party] != owed[claim.party]}
    for party, claim in wronged.items():
        template = "sent the player {} where its event says {}"
        if sent[None] > owed[None] and pool:
            template += f", and sent the token to {others}"
        yield claim, _fault(template, "payout", sent[party], owed[party], "player", "pool")
    if wronged:
        return

    for claim in settlements:
        recipient = claim.contract.settings.fee_recipient
        if recipient and recipient not in house and sent[recipient] != owed[recipient]:
            template = f"sent {{}} in fees to {checksummed(recipient)} where its event says {{}}"
            yield claim, _fault(template, "protocol", sent[recipient], owed[recipient], "protocol", "pool")
            return
    # A pool that also backs games that we do not follow may pay their players in the same transaction.
    is_shared = (
        pool and not pool.settings.complete and any(t[1] == pool.address and t[2] in strangers for t in transfers)
    )
    if pool and sent[None] != owed[None] and not (is_shared and sent[None] > owed[None]):
        template = f"sent {{}} to {others or 'others than the player'} where its event says {{}} in fees"
        yield settlements[0], _fault(template, "protocol", sent[None], owed[None], "protocol", "pool")


def _fault(template: str, line: str, moved: int, owed: int, loser_if_short: str, loser_if_over: str) -> Fault:
    losses = {loser_if_short if moved < owed else loser_if_over: abs(owed - moved)}
    return Fault("transfer", template, (moved, owed), {line: owed}, {line: moved}, losses)
