"""Finds the bets that a contract closed with no event."""

import time
from bisect import bisect_left

from indexer.node.client import Node
from indexer.node.wire import WireBlock
from indexer.sync.checks.check import Check, Job, Round
from indexer.sync.review import Reviewer, Suspicion, Unlogged
from indexer.sync.source import ChainSource
from verifier.books.checks.cash.dues import UNKNOWN_TX
from verifier.books.derive import Deriver
from verifier.books.game_book import GameBook
from verifier.books.pairing import Placement
from verifier.books.unhandled import SILENT_END, SILENT_PLACE
from verifier.evm.addresses import to_hex
from verifier.evm.evidence import Ask
from verifier.rules.context import source_failures

_SECONDS = 60
"""Each open bet is asked about this often."""


class SilentEnds(Check):
    duty = "silent ends"
    _due_at = float("-inf")

    def start_afresh(self) -> None:
        self._due_at = float("-inf")

    def prepare(self, reviewer: Reviewer, round_: Round) -> Job | None:
        writer, node = reviewer.writer, self._node
        games = writer.deriver.games.values()
        if time.monotonic() < self._due_at or not any(game.can_end_silently and game.open.by_key for game in games):
            return None
        self._due_at, last_block = time.monotonic() + _SECONDS, writer.segment.indexed_block
        # This source stores nothing, as what it is asked is soon out of date.
        deriver = writer.deriver.working_copy(ChainSource(writer.plan.settings, None, node))

        def job() -> Suspicion:
            ends, rule_errors = silent_ends(deriver, node, last_block), deriver.book.take_batch().findings
            return Suspicion(unlogged=ends, report=(lambda writer: writer.report(rule_errors)) if rule_errors else None)

        return job


def silent_ends(deriver: Deriver, node: Node, last_block: int) -> list[Unlogged]:
    source, games = deriver.book.source, [game for game in deriver.games.values() if game.can_end_silently]
    bets = [(game, placement) for game in games for placement in game.open if placement.log.block_number <= last_block]

    def ended(ask: Ask) -> list[tuple[GameBook, Placement]]:
        return [(game, placement) for game, placement in bets if game.silent_end(placement, last_block, ask)]

    def end_of(game: GameBook, placement: Placement) -> Unlogged:
        blocks, address = range(placement.log.block_number, last_block), game.contract.address
        number = blocks.start + bisect_left(blocks, True, key=lambda block: bool(game.silent_end(placement, block)))
        block = node.lookup("eth_getBlockByNumber", [hex(number), True], WireBlock)
        calls = [tx.hash for tx in (block.transactions if block else ()) if (tx.to or "").lower() == to_hex(address)]
        return Unlogged(
            node.header(number), address, SILENT_END, SILENT_PLACE.pack(*placement.place), calls, UNKNOWN_TX
        )

    with source_failures():
        source.fetch_ahead(ended)
        return [end_of(game, placement) for game, placement in ended(source.ask)]
