"""Asks for a party's balances before a payment fails, in case its token logs transfers in a way we cannot read."""

from collections.abc import Iterator, Sequence

from msgspec import msgpack

from verifier.books.checks.cash.due import Due, Ruling, doubt
from verifier.books.checks.cash.transfers import Move
from verifier.books.source import Source
from verifier.evm.abi import BALANCE_OF, function
from verifier.evm.evidence import Kind, Question, Seen, is_plain_transfer

_APPROVAL = function("Approval(address,address,uint256)").topic


def by_balances(ruling: Ruling, moves: Sequence[Move], of_block: Sequence[Due], source: Source) -> Iterator[Ruling]:
    """Yields what stands of a ruling. `of_block` are all of the block's dues in that token.

    A transfer that we can read is taken at its word, so this is only for a party of whom the token's logs say nothing.
    """
    due, log = ruling.due, ruling.due.log
    if ruling.moved != 0 or not due.party or any(due.party in move[:2] for move in moves):
        yield ruling
        return
    [receipt] = source.get([Question(Kind.RECEIPT, log.tx_hash, log.block_number)])
    logs = [each for each in msgpack.decode(receipt or b"\x90", type=list[Seen]) if each.address == due.currency]
    has_odd_logs = not all(map(_is_understood, logs))
    before = after = None
    if has_odd_logs or not moves:
        call = due.currency + BALANCE_OF.call_data(due.party)
        before, after = source.get([Question(Kind.CALL, call, log.block_number + offset) for offset in (-1, 0)])
    if before and after:
        gain = int.from_bytes(after[:32]) - int.from_bytes(before[:32])
        if gain == sum(each.amount for each in of_block if each.party == due.party):
            return
    if has_odd_logs and not (before and before == after):
        yield from doubt([due], "its token logs transfers in a way of its own, and its balances do not show this one")
    else:
        yield ruling


def _is_understood(log: Seen) -> bool:
    return log.topics[:32] == _APPROVAL or is_plain_transfer(log)
