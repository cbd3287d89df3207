"""Checks a chain's last blocks as the daemon would, with no database."""

import time
from bisect import bisect_right
from dataclasses import dataclass

from indexer.node import questions
from indexer.node.client import Node
from indexer.node.steps import StepReader
from indexer.store.ledgers import Drop
from indexer.sync.checks import audit
from indexer.sync.checks.drop_search import DropSearch
from indexer.sync.checks.holdings import shortfalls_at
from indexer.sync.checks.repayments import repayments_in
from indexer.sync.checks.silent_ends import silent_ends
from indexer.sync.plan import Plan
from indexer.sync.registration import require_getters
from indexer.sync.replay import Replay
from indexer.sync.review import Unlogged, as_logs
from indexer.sync.source import ChainSource, Doubt
from verifier.books.derive import Deriver
from verifier.books.pools.book import PoolBook
from verifier.books.pools.ledger import Ledger
from verifier.books.rows import Batch
from verifier.errors import InputError, ServiceError
from verifier.evm.logs import Header, Log

MAX_LOGS = 200_000
_FIRST_BLOCKS, _ENOUGH_LOGS, _PATIENCE_SECONDS = 1_000, 200, 2
"""With no number of blocks given, the search goes further back until it has enough logs, or has taken this long."""


@dataclass
class Recent:
    first_block: int
    last_block: int
    log_count: int
    deriver: Deriver
    batch: Batch
    calls: int
    """This counts the calls to the node for these bets' evidence."""


def check_recent(plan: Plan, node: Node, block_count: int | None) -> Recent:
    head = node.head()
    for contract in plan.contracts:
        require_getters(contract, node)
    last = node.header(end) if (end := plan.settings.end_block) is not None and end < head.number else head
    first_block, logs = _recent_logs(plan, node, last, block_count)
    doubt = Doubt()
    source = ChainSource(plan.settings, None, node, doubt)

    def derive(logs: list[Log]) -> tuple[Deriver, Batch]:
        nonlocal source
        deriver = Replay.unstored(plan, source, first_block).deriver
        deriver.book.keeps_bets = True
        for vault in deriver.pools.with_getters:
            vault.history = {}
        batch = deriver.derive(logs, last)
        if source.refute(batch.disputed_blocks) is None:
            return deriver, batch
        source = ChainSource(plan.settings, None, node, doubt)
        return derive(logs)

    def add(unlogged: list[Unlogged]) -> bool:
        logs.extend(as_logs(unlogged, lambda block: [log for log in logs if log.block_number == block]))
        logs.sort(key=lambda log: log.position)
        return bool(unlogged)

    calls_before = node.meter.total
    (deriver, batch), log_count = derive(logs), len(logs)
    calls = node.meter.total - calls_before
    if add(silent_ends(deriver, node, last.number) + repayments_in(batch, logs, last.number, deriver, node)):
        deriver, batch = derive(logs)
    if add(shortfalls_at(deriver, node, last.number)):
        deriver, batch = derive(logs)
    book, limit = deriver.book, plan.settings.stuck_after_seconds
    batch.findings += book.take_batch().findings + book.stuck(deriver.overdue(last.time, limit), limit)
    for vault in deriver.pools.with_getters:
        pool, opening, ask = _History(vault), vault.contract.settings.start_block - 1, questions.once(node)
        known = {opening: vault.getters.assets(opening, ask) or 0}
        if opening < last.number and (assets := vault.getters.assets(last.number, ask)) is not None:
            search = DropSearch(vault, pool.ledger_at, node, known | {last.number: assets})
            search.sample()
            batch.findings += audit.findings_of(vault, pool, search.drops(may_wait=False))
        batch.findings += vault.rule_errors(last.time)
    return Recent(first_block, last.number, log_count, deriver, batch, calls)


def _recent_logs(plan: Plan, node: Node, last: Header, block_count: int | None) -> tuple[int, list[Log]]:
    reader, logs, first = StepReader(node), list[Log](), last.number + 1
    reach, deadline = block_count or _FIRST_BLOCKS, time.monotonic() + _PATIENCE_SECONDS
    while first > plan.first_block:
        earlier, found = max(last.number + 1 - reach, plan.first_block), list[Log]()
        try:
            for step in reader.steps(plan.starts, earlier, first - 1, last, is_final=True):
                found += step.logs
                if len(found) > MAX_LOGS:
                    raise InputError(
                        f"These blocks hold over {MAX_LOGS:,} logs. Ask for fewer, or run `countroom sync`."
                    )
        except ServiceError:
            if first > last.number:
                raise
            break
        first, logs, reach = earlier, found + logs, 4 * reach
        if block_count or len(logs) >= _ENOUGH_LOGS or time.monotonic() > deadline:
            break
    return first, logs


class _History:
    """Gives a vault's ledger at any block of one batch."""

    def __init__(self, vault: PoolBook) -> None:
        self._blocks = list(vault.history or ())
        self._standings = [*(vault.history or {}).values(), vault.standing]

    def drops_after(self, block_number: int) -> list[Drop]:
        return []

    def ledger_at(self, block_number: int) -> Ledger:
        return self._standings[bisect_right(self._blocks, block_number)]
