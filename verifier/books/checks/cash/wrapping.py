"""The coin and its wrapped token are one currency, as far as a transaction turns one into the other."""

from collections.abc import Collection, Sequence

from verifier.books.checks import Check, unchecked
from verifier.books.checks.cash.transfers import Move
from verifier.evm.evidence import REFUSED, Transfer
from verifier.evm.tokens import NATIVE
from verifier.rules import MINT

_UNTRACED = unchecked("the house wrapped or unwrapped the coin, and only a trace shows who sent or got that")


def moves_in(transfers: Sequence[Transfer], currency: bytes) -> list[Move]:
    return [transfer[1:] for transfer in transfers if transfer[0] == currency]


def may_be_wrapped(receipt: Sequence[Transfer], token: bytes) -> bool:
    return any(MINT in move[:2] for move in moves_in(receipt, token))


def coin_moves(trace: Sequence[Transfer], receipt: Sequence[Transfer], house: Collection[bytes]) -> list[Move]:
    """Returns a transaction's moves of the coin, without the house's own wrapping and unwrapping.

    If a receiver refused the coin and was sent as much of the wrapped token, that counts as a move of the coin.
    """
    moves = moves_in(trace, NATIVE)
    tokens = {token for token, *_ in receipt}
    for sender, receiver, amount in moves_in(trace, REFUSED):
        for token in tokens:
            if (sender, token, amount) in moves and (token, sender, receiver, amount) in receipt:
                moves[moves.index((sender, token, amount))] = sender, receiver, amount
                break
    for token in tokens:
        for _, leg in _exchanges(moves_in(receipt, token), moves, token):
            if leg[0] in house or leg[1] in house:
                moves.remove(leg)
    return moves


def token_moves(
    trace: Sequence[Transfer] | None, receipt: Sequence[Transfer], token: bytes, house: Collection[bytes]
) -> list[Move] | Check:
    """Returns a token's moves. Where it was wrapped or unwrapped, the coin's moves stand in for those steps."""
    moves = moves_in(receipt, token)
    if trace is None:
        is_exchanged = any(MINT in move[:2] and (move[0] in house or move[1] in house) for move in moves)
        return _UNTRACED if is_exchanged else moves
    coin = moves_in(trace, NATIVE)
    for sender, receiver, amount in moves_in(trace, REFUSED):  # What stands in for the coin is the coin's business.
        leg, payment, mint = (sender, token, amount), (sender, receiver, amount), (MINT, sender, amount)
        if leg in coin and payment in moves and (sender, MINT, amount) not in moves:
            coin.remove(leg)
            moves.remove(payment)
            if mint in moves:  # A stored receipt may lack it.
                moves.remove(mint)
    if not (exchanges := _exchanges(moves, coin, token)):
        return moves
    for exchange, leg in exchanges:
        moves.remove(exchange)
        coin.remove(leg)
    # More of the coin may come in than is wrapped, for randomness, and it may be passed on.
    wrapped = sum(amount for (_, receiver, amount), _ in exchanges if receiver in house)
    has_unwrapped = any(sender in house for (sender, _, _), _ in exchanges)
    for sender, receiver, amount in coin:
        if receiver in house and sender not in house:
            amount = min(amount, wrapped)
            wrapped -= amount
        if sender not in house or has_unwrapped:
            moves.append((sender, receiver, amount))
    return moves


def _exchanges(moves: Sequence[Move], coin: Sequence[Move], token: bytes) -> list[tuple[Move, Move]]:
    """Pairs each mint or burn of the token with a move of just as much of the coin in the other direction."""
    left, exchanges = list(coin), []
    for sender, receiver, amount in moves:
        leg = (receiver, token, amount) if sender == MINT else (token, sender, amount) if receiver == MINT else None
        if leg and leg in left:
            left.remove(leg)
            exchanges.append(((sender, receiver, amount), leg))
    return exchanges
