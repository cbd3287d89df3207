"""Finds on a node the other halves of a transaction's bets: placements before it, and settlements after it."""

from collections.abc import Iterable

from countroom.bets.story import Story
from indexer.node.client import Node
from indexer.node.steps import StepReader
from indexer.sync.plan import Plan
from indexer.sync.source import ChainSource
from verifier.books.derive import Deriver
from verifier.books.findings import Finding
from verifier.books.rows import Batch
from verifier.books.source import Source
from verifier.errors import ServiceError
from verifier.evm.evidence import Kind, Question
from verifier.evm.logs import Log

_REACHES = (0, 50, 250, 1_000, 4_000, 20_000, 100_000)
"""The search widens to each of these distances in turn, in blocks.

The steps are small enough that a node with an hour of history gives most of it before it refuses.
"""


class _TransactionsOnly(Source):
    """Answers only questions about transactions, since a bet's key can depend on nothing else."""

    def __init__(self, chain: ChainSource) -> None:
        super().__init__()
        self._chain = chain

    def ask(self, question: Question) -> bytes | None:
        return self._chain.ask(question) if question.kind is Kind.TRANSACTION else None


class BetSearch:
    """Pairs bets without calling a getter, so that only the few logs which matter cost further requests."""

    def __init__(self, plan: Plan, node: Node, receipt: list[Log]) -> None:
        self._plan, self._reader, self._head = plan, StepReader(node), node.head()
        self._tx_hash, block = receipt[0].tx_hash, receipt[0].block_number
        self._logs = {log.position: log for log in receipt if log.address in plan.starts}
        self._starts = {log.address: 0 for log in self._logs.values()}
        self._starts |= {
            each.address: 0 for each in plan.followed.values() if each.blueprint.is_pool or each.settings.links
        }
        self.first_block, self._last = block + 1, block
        self._chain = ChainSource(plan.settings, None, node)
        self._may_be_a_turn = any(not plan.followed[log.address].blueprint.is_pool for log in self._logs.values())
        self._pair()
        self._look_back(block)
        self._look_ahead(block)

    def _look_back(self, block: int) -> None:
        for reach in _REACHES:
            first = max(block - reach, 0)
            if not self._read(first, self.first_block - 1):
                break
            self.first_block = first
            is_found = self._open or self._closed or not self._may_be_a_turn
            if is_found and all(bet.placement or bet.verdict.faults for bet in self._closed):
                return
        for bet in self._closed:
            # An id this small may be the number of the placement's block.
            if not bet.placement and bet.row.bet_id < self.first_block:
                self._read(bet.row.bet_id, bet.row.bet_id, only=bet.contract.address)

    def _look_ahead(self, block: int) -> None:
        for reach in _REACHES:
            last = min(block + reach, self._head.number)
            if not self._open or not self._read(self._last + 1, last):
                return
            self._last = last

    def _read(self, first: int, last: int, only: bytes | None = None) -> bool:
        """Reads these blocks and pairs the bets again. Returns False if the node does not serve them."""
        try:
            steps = self._reader.steps({only: 0} if only else self._starts, first, last, self._head, is_final=True)
            self._logs |= {log.position: log for step in steps for log in step.logs}
        except ServiceError:
            return False
        self._pair()
        return True

    def _pair(self) -> None:
        deriver = self._plan.deriver(_TransactionsOnly(self._chain))
        deriver.book.keeps_bets = True
        self._batch = batch = deriver.derive([log for _, log in sorted(self._logs.items())])
        stories = self.stories(deriver, batch)
        self._open = [story.placement for story in stories if story.placement and not story.close]
        self._closed = [story.close for story in stories if story.close]

    def stories(self, deriver: Deriver, batch: Batch) -> list[Story]:
        """Returns the stories of the batch's bets that have a log in the transaction."""
        chain_id = self._plan.settings.chain_id
        asked = [log for log in self._logs.values() if log.tx_hash == self._tx_hash]
        stories = [Story(chain_id, deriver, bet.placement, bet) for bet in batch.bets]
        stories += [Story(chain_id, deriver, placement, None) for placement in batch.opened]

        def is_asked_for(story: Story, logs: Iterable[Log]) -> bool:
            topics = story.unhandled_topics()
            story.add_turns([log for log in logs if log.topics[:32] in topics])
            return any(log.tx_hash == self._tx_hash for log in story.logs)

        return [each for each in stories if is_asked_for(each, asked) and is_asked_for(each, self._logs.values())]

    def plan(self) -> Plan:
        """Returns a plan in which no contract starts after the search's first block.

        The transaction may be from before `start_block`.
        """
        contracts = [
            each.starting_at(min(self.first_block, each.settings.start_block)) for each in self._plan.contracts
        ]
        return Plan(self._plan.name, self._plan.settings, contracts)

    def needed_logs(self) -> list[Log]:
        """Returns the logs that are needed to judge the transaction's bets.

        A closed bet's blocks are kept whole, since another bet may share its id, and since balances and accrued fees
        are read by the block.
        """
        transactions = {self._tx_hash}
        blocks = {each.log.block_number for bet in self._closed for each in (bet, bet.placement) if each}
        rules = set(self._batch.rule_logs)
        placed = {
            each.log.position for each in [*self._open, *(bet.placement for bet in self._closed if bet.placement)]
        }
        for _ in range(2):  # A group's logs are tied to its first bet.
            placed |= {turn.log for turn in self._batch.turns if turn.placement in placed}
        rules |= placed
        return [
            log
            for position, log in sorted(self._logs.items())
            if log.tx_hash in transactions or log.block_number in blocks or position in rules
        ]

    def why_incomplete(self, block_number: int, log_index: int) -> str | None:
        """Says why the bet at this log lacks its placement or its settlement, or returns None."""
        position = block_number, log_index
        if self._last < self._head.number and any(placement.log.position == position for placement in self._open):
            return f"no settlement was found up to block {self._last}, and later blocks were not read"
        return next((b.row.reason for b in self._closed if b.log.position == position and not b.placement), None)

    def double_settlements(self) -> list[Finding]:
        return [finding for finding in self._batch.findings if finding.fault.kind == "double_settlement"]
