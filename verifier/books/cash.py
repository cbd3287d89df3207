"""Compares the tokens that a transaction moved with what its events say."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct

from verifier.books.records import BetRow, ClosedBet, Contract
from verifier.books.source import Transfer
from verifier.books.verdict import Fault
from verifier.evm.addresses import checksummed
from verifier.evm.logs import Log

_MINT = bytes(20)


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
    bet: ClosedBet | None = None
    row: BetRow | None = None


class Move(Struct):
    """A transfer of the token in question."""

    sender: bytes
    receiver: bytes
    amount: int


def compare(
    claims: Sequence[Claim], transfers: Sequence[Transfer], house: Collection[bytes]
) -> Iterator[tuple[Claim, Fault]]:
    """`claims` are all those of one transaction and token. Moves within the `house` are the pool's balance to check."""
    checked = [claim for claim in claims if claim.contract.settings.check_transfers]
    stakes, settlements = [claim for claim in checked if claim.received], [claim for claim in checked if claim.bet]
    moves = [Move(*transfer[1:]) for transfer in transfers if transfer[0] == checked[0].currency]
    outsiders = [claim for claim in claims if claim.party not in house or claim.bet]
    pool = checked[0].pool
    # What a pool that is not followed sends its game for a settlement cannot be told from a stake.
    if stakes and (pool or not settlements) and (fault := _stake_fault(outsiders, moves, house, pool)):
        yield stakes[0], fault
    if settlements:
        sent = [move for move in moves if move.receiver not in house and (move.sender in house or pool is None)]
        yield from _payment_faults(outsiders, settlements, sent, house, pool)


def _stake_fault(
    claims: Sequence[Claim], moves: Sequence[Move], house: Collection[bytes], pool: Contract | None
) -> Fault | None:
    parties = {claim.party for claim in claims}
    inflows = [move for move in moves if move.receiver in house and move.sender not in house]
    received, owed = sum(move.amount for move in inflows), sum(claim.received for claim in claims)
    # Yield, or another game's winnings, can reach the house in the same transaction. They overcharge no player.
    unrelated = sum(
        move.amount
        for move in inflows
        if move.sender == _MINT or (pool and move.receiver == pool.address and move.sender not in parties)
    )
    if owed <= received <= owed + unrelated:
        return None
    return _fault("received {} for a stake of {}", "stake", received, owed, "pool", "player")


def _payment_faults(
    claims: Sequence[Claim],
    settlements: Sequence[Claim],
    moves: Sequence[Move],
    house: Collection[bytes],
    pool: Contract | None,
) -> Iterator[tuple[Claim, Fault]]:
    """Each wronged player's. If there is none, the first wrong fee."""
    sent: Counter[bytes] = Counter()
    for move in moves:
        sent[move.receiver] += move.amount
    owed, unaddressed_fees = _owed(claims, house)
    players = {claim.party: claim for claim in reversed(settlements)}
    fee_recipients = {
        recipient: claim
        for claim in reversed(settlements)
        if (recipient := claim.contract.settings.fee_recipient) and recipient not in house
    }
    strangers = {name: amount for name, amount in (sent - owed).items() if name not in players | fee_recipients}
    to_strangers, named = sum(strangers.values()), ", ".join(map(checksummed, list(strangers)[:3]))

    if wronged := [player for player in players if sent[player] != owed[player]]:
        template = "sent the player {} where its event says {}"
        if pool and to_strangers > unaddressed_fees:
            template += f", and sent the token to {named}"
        for player in wronged:
            yield players[player], _fault(template, "payout", sent[player], owed[player], "player", "pool")
        return

    for recipient, claim in fee_recipients.items():
        if sent[recipient] != owed[recipient]:
            template = f"sent {{}} in fees to {checksummed(recipient)} where its event says {{}}"
            yield claim, _fault(template, "protocol", sent[recipient], owed[recipient], "protocol", "pool")
            return

    if pool is None or to_strangers == unaddressed_fees:
        return
    # A pool that also backs games that we do not follow may pay their players in the same transaction.
    pays_strangers = any(move.sender == pool.address and move.receiver in strangers for move in moves)
    if pool.settings.complete or not pays_strangers or to_strangers < unaddressed_fees:
        template = f"sent {{}} to {named or 'others than the player'} where its event says {{}} in fees"
        yield settlements[0], _fault(template, "protocol", to_strangers, unaddressed_fees, "protocol", "pool")


def _owed(claims: Sequence[Claim], house: Collection[bytes]) -> tuple[Counter[bytes], int]:
    """What each address is owed, and the fees of the games that name no `fee_recipient`."""
    owed: Counter[bytes] = Counter()
    unaddressed_fees = 0
    for claim in claims:
        owed[claim.party] += claim.sent_to_party
        recipient = claim.contract.settings.fee_recipient
        if recipient is None:
            unaddressed_fees += claim.fee_sent
        elif recipient not in house:
            owed[recipient] += claim.fee_sent
    return owed, unaddressed_fees


def _fault(template: str, line: str, moved: int, owed: int, loser_if_short: str, loser_if_over: str) -> Fault:
    losses = {loser_if_short if moved < owed else loser_if_over: abs(owed - moved)}
    return Fault("transfer", template, (moved, owed), {line: owed}, {line: moved}, losses)
