"""Finds what a transaction moved, from the cheapest evidence that can show it."""

from collections.abc import Collection, Mapping, Sequence

from verifier.books.checks import Check
from verifier.books.checks.cash import wrapping
from verifier.books.checks.cash.transfers import Move
from verifier.books.source import Source
from verifier.evm.evidence import (
    REFUSED,
    TRANSFER,
    Found,
    Kind,
    Question,
    Search,
    Seen,
    Transfer,
    is_plain_transfer,
    transfer_in,
    unpack_transfers,
)
from verifier.evm.logs import Log
from verifier.evm.tokens import NATIVE

Key = tuple[bytes, bytes]
"""A transaction and a currency."""
Wanted = Mapping[Key, Log]
"""Maps each wanted transaction and currency to a log of that transaction. They are in the chain's order."""
_FEW = 2
"""For up to this many transactions, fetching their receipts costs no more calls than a search."""


class Moves:
    """Fetches transactions' transfers. Each method leaves out the transactions that its evidence cannot show."""

    def __init__(self, source: Source, house: Collection[bytes]) -> None:
        self._source, self._house = source, house
        self._padded = tuple(sorted(address.rjust(32, b"\0") for address in house))
        self._of_coin = Search((tuple(sorted(house)),))

    def of_the_house(self, wanted: Wanted) -> dict[Key, list[Move]]:
        """Searches ranges of blocks for a token's transfers from and to the house. A node may have left one out."""
        found = self._search(wanted, b"", may_fetch=False)
        rest = {key: log for key, log in wanted.items() if key not in found}
        if len(rest) > _FEW:  # When they were first judged, it may have been a few at a time, and by their receipts.
            receipts = transfers_of(self._source, list(rest.values()), may_fetch=False)
            rest = {key: log for (key, log), receipt in zip(rest.items(), receipts, strict=True) if receipt is None}
        return found | self._search(rest, b"", may_fetch=True) if len(rest) > _FEW else found

    def of_the_house_again(self, wanted: Wanted) -> dict[Key, list[Move]]:
        """Searches as `of_the_house` does, until a reply adds nothing. It stands in for a receipt that has gone."""
        found: dict[Key, list[Move]] = {}
        for key, log in wanted.items():
            found |= self._search({key: log}, b"confirmed", may_fetch=True)
        return found

    def paid_out(self, token: bytes, blocks: range) -> tuple[list[Seen], bool]:
        """Returns the house's transfers of a token in these blocks, in order, and whether all could be searched."""
        found = self._source.logs(Search(((TRANSFER,), self._padded)), {token: blocks}) if blocks else Found()
        transfers = [each for each in found.logs if each.block_number in blocks and is_plain_transfer(each)]
        return sorted(transfers, key=lambda each: (each.block_number, each.log_index)), not found.missed

    def _search(self, wanted: Wanted, scope: bytes, *, may_fetch: bool) -> dict[Key, list[Move]]:
        if not wanted:
            return {}
        blocks: dict[bytes, list[int]] = {}
        for (_, token), log in wanted.items():
            blocks.setdefault(token, []).append(log.block_number)
        found: dict[Key, list[Move]] = {key: [] for key in wanted}
        for is_outward, topics in (True, ((TRANSFER,), self._padded)), (False, ((TRANSFER,), (), self._padded)):
            seen = self._source.logs(Search(topics, scope, bool(scope)), blocks, may_fetch=may_fetch)
            if seen.missed:
                found = {key: moves for key, moves in found.items() if seen.covers(key[1], wanted[key].block_number)}
            for each in seen.logs if found else ():
                moves = found.get((each.tx_hash, each.address))
                if moves is not None and (each.topics[44:64] in self._house) == is_outward and is_plain_transfer(each):
                    moves.append(transfer_in(each)[1:])
        return found

    def coin_of_the_house(self, logs: Sequence[Log]) -> dict[bytes, list[Transfer]]:
        """Returns the house's payments of the coin by transaction, from a search of traces by ranges of blocks."""
        found = self._search_traces(logs, may_fetch=False)
        rest = [log for log in logs if log.tx_hash not in found]
        if len(rest) > _FEW:
            traced = self.traces(rest, may_fetch=False)
            rest = [log for log in rest if log.tx_hash not in traced]
        return found | self._search_traces(rest, may_fetch=True) if len(rest) > _FEW else found

    def has_searched_traces(self, blocks: range) -> bool:
        """Whether a search that was made earlier covers any of these blocks."""
        return any(self._source.logs(self._of_coin, {NATIVE: blocks}, may_fetch=False).searched.values())

    def _search_traces(self, logs: Sequence[Log], *, may_fetch: bool) -> dict[bytes, list[Transfer]]:
        blocks = {log.tx_hash: log.block_number for log in logs}
        seen = self._source.logs(self._of_coin, {NATIVE: [*blocks.values()]}, may_fetch=may_fetch).logs if logs else ()
        return {e.tx_hash: unpack_transfers(e.data) for e in seen if blocks.get(e.tx_hash) == e.block_number}

    def traces(self, logs: Sequence[Log], *, may_fetch: bool = True) -> dict[bytes, list[Transfer]]:
        """Returns the payments of the coin in each log's transaction, from that transaction's own trace."""
        blocks = {log.tx_hash: log.block_number for log in logs}
        questions = [Question(Kind.TRACE, tx_hash, block) for tx_hash, block in blocks.items()]
        replies = self._source.get(questions, may_fetch=may_fetch)
        return {tx: unpack_transfers(reply) for tx, reply in zip(blocks, replies, strict=True) if reply is not None}

    def in_full(self, wanted: Wanted, traces: Mapping[bytes, list[Transfer]]) -> dict[Key, list[Move] | Check]:
        """Returns everyone's transfers in each transaction, or a check that says why they cannot be told.

        A token's transfers need the receipt. For the coin, the receipt shows what was wrapped or unwrapped, and it is
        needed only if a receiver refused a payment.
        """
        logs = [log for (tx_hash, currency), log in wanted.items() if currency != NATIVE or traces[tx_hash]]
        receipts = dict(zip((log.tx_hash for log in logs), transfers_of(self._source, logs), strict=True))
        found: dict[Key, list[Move] | Check] = {}
        for (tx_hash, currency), log in wanted.items():
            receipt = receipts.get(tx_hash, [])
            if currency == NATIVE and (receipt is not None or not any(e[0] == REFUSED for e in traces[tx_hash])):
                found[tx_hash, NATIVE] = wrapping.coin_moves(traces[tx_hash], receipt or [], self._house)
            elif receipt is not None:
                trace = traces.get(tx_hash)
                if trace is None and wrapping.may_be_wrapped(receipt, currency):
                    trace = self.traces([log]).get(tx_hash)
                found[tx_hash, currency] = wrapping.token_moves(trace, receipt, currency, self._house)
        return found


def transfers_of(source: Source, logs: Sequence[Log], *, may_fetch: bool = True) -> list[list[Transfer] | None]:
    """The transfers of tokens in each log's transaction, by its receipt."""
    replies = source.get([Question(Kind.TRANSFERS, log.tx_hash, log.block_number) for log in logs], may_fetch=may_fetch)
    return [None if reply is None else unpack_transfers(reply) for reply in replies]
