"""Finds the bets that a contract closed with no event, and writes a log for each, which is stored as any other."""

from bisect import bisect_left
from collections.abc import Callable, Collection

from indexer.node.client import Node
from indexer.node.wire import WireBlock
from verifier.books.checks.cash.dues import UNKNOWN_TX
from verifier.books.derive import Deriver
from verifier.books.game_book import GameBook
from verifier.books.pairing import Placement
from verifier.books.source import Source
from verifier.books.unhandled import SILENT_END, SILENT_PLACE
from verifier.evm.addresses import to_hex
from verifier.evm.evidence import Ask
from verifier.evm.logs import Log, next_own_index
from verifier.rules.context import source_failures


def silent_ends(
    deriver: Deriver, source: Source, node: Node, last_block: int, logs_of: Callable[[int], list[Log]]
) -> list[Log]:
    """`source` should store nothing, as what it is asked is soon out of date. `logs_of` gives a block's known logs."""
    games = [game for game in deriver.games.values() if game.can_end_silently]
    bets = [(game, placement) for game in games for placement in game.open if placement.log.block_number <= last_block]

    def ended(ask: Ask) -> list[tuple[GameBook, Placement]]:
        return [(game, placement) for game, placement in bets if game.silent_end(placement, last_block, ask)]

    logs: list[Log] = []
    with source_failures():
        source.fetch_ahead(ended)
        for game, placement in ended(source.ask):
            blocks = range(placement.log.block_number, last_block)
            number = blocks.start + bisect_left(
                blocks, True, key=lambda n: bool(game.silent_end(placement, n, source.ask))
            )
            header, address = node.header(number), game.contract.address
            others = [*logs_of(number), *(log for log in logs if log.block_number == number)]
            log_index = next_own_index(others)
            tx_hash = _only_call(node, number, address, {log.tx_hash for log in others})
            logs.append(
                Log(
                    number,
                    log_index,
                    header.hash,
                    header.time,
                    tx_hash,
                    address,
                    SILENT_END,
                    SILENT_PLACE.pack(*placement.place),
                )
            )
    return sorted(logs, key=lambda log: log.position)


def _only_call(node: Node, block_number: int, address: bytes, others: Collection[bytes]) -> bytes:
    """The block's one transaction that called the contract and left no log, if there is just one."""
    block = node.lookup("eth_getBlockByNumber", [hex(block_number), True], WireBlock)
    calls = [each.hash for each in (block.transactions if block else ()) if (each.to or "").lower() == to_hex(address)]
    calls = [each for each in calls if each.lower() not in map(to_hex, others)]
    return bytes.fromhex(calls[0][2:]) if len(calls) == 1 else UNKNOWN_TX
