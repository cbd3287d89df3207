"""Finds the blocks in which a vault's assets fell behind its ledger, and makes sure of the readings that say so."""

from collections.abc import Callable, Collection, Iterable
from functools import cache
from itertools import pairwise

from indexer.node import questions
from indexer.node.client import ChainMovedError, Node
from indexer.store.ledgers import Drop
from indexer.sync.at_hand import AtHand
from verifier.books.pools.audit import Reconciliation
from verifier.books.pools.book import PoolBook
from verifier.books.pools.ledger import Ledger
from verifier.evm.evidence import Question

_LONG_STRETCH = 32
_SAMPLES = 256
"""This many readings are spread over a long stretch, to catch assets that left and came back."""
_READS_FOR_LOSSES = 2_000
_READS_FOR_GAINS = 512
"""A gain is taken apart too, since it can hide a smaller loss. A token that rebases gains in every block."""
_MOST_ATTEMPTS = 3
STALE_BLOCKS = 16
"""A replica's state is taken to lag its blocks by no more than this."""


class DropSearch:
    def __init__(
        self,
        vault: PoolBook,
        ledger_at: Callable[[int], Ledger],
        node: Node,
        assets: dict[int, int],
        stated: Collection[int] = (),
    ) -> None:
        """`stated` are the blocks whose assets the pool's own logs give, and so need no second reading."""
        self.assets = assets
        """This holds the assets by block. Readings that prove wrong are corrected or removed."""
        self.usual_gain = 0
        """This is the usual gain per block.

        A stretch that gains at most twice as much is taken for steady yield, and left whole.
        """
        self._vault, self._node, self._ledger_at = vault, node, cache(ledger_at)
        self._given, self._stated = set(assets), stated
        self._pruned_to = -1

    def sample(self) -> None:
        first, last = min(self.assets), max(self.assets)
        blocks = range(last - 1, first, -((last - first) // _SAMPLES + 1)) if last - first > _LONG_STRETCH else range(0)
        for start, end in pairwise([0, 1, 8, 64, len(blocks)]):  # Few at first, as the node may have none of them.
            self.read(blocks[start:end])

    def drops(self, *, may_wait: bool) -> list[Drop]:
        """Finds the drops. With `may_wait`, the last few readings are removed if they could be an older block's."""
        for _ in range(_MOST_ATTEMPTS):
            self._bisect()
            self._remove_other_blocks(may_wait)
            changed = [each for each in pairwise(sorted(self.assets)) if self._change(*each)]
            dropped = [each for each in changed if self._is_drop(*each)]
            # A gain that is not real would become the next audit's loss.
            last = {max(self.assets)} if changed and changed[-1][1] == max(self.assets) else set()
            if self._are_sure({block for each in dropped for block in each} | last):
                headers = self._node.headers([later for _, later in dropped])
                return [Drop(headers[b], self.assets[b], a, self.assets[a]) for a, b in dropped]
        raise ChainMovedError(f"The node keeps changing its mind about the assets of {self._vault.contract.title}.")

    def gain_per_block(self) -> int:
        first, last = min(self.assets), max(self.assets)
        return max(-((self._unexplained(first) - self._unexplained(last)) // max(last - first, 1)), 0)

    def _fresh(self, blocks: list[int]) -> list[int | None]:
        """Reads the assets at these blocks.

        Give the newest first, as a node that lacks one's state lacks all older ones.
        """
        read = self._vault.getters.assets
        found: list[int | None] = [None] * len(blocks)
        if len(blocks) > 1:
            at_hand, questioner = AtHand(), questions.Questioner(self._node)

            def fetch(wanted: list[Question]) -> None:
                replies = questioner.in_batches(wanted)
                for question in wanted:
                    at_hand.note(question, questions.Answer.to(question, replies.get(question)))

            found, _ = at_hand.fetch_ahead(lambda ask: [read(block, ask) for block in blocks], fetch)
        for place, block in enumerate(blocks):
            if found[place] is None:
                found[place] = read(block, questions.once(self._node))
            if found[place] is None:
                break
        return found

    def read(self, blocks: Iterable[int]) -> None:
        wanted = sorted((n for n in blocks if n not in self.assets and n > self._pruned_to), reverse=True)
        for block, assets in zip(wanted, self._fresh(wanted), strict=True):
            if assets is None:
                self._pruned_to = max(self._pruned_to, block)
            else:
                self.assets[block] = assets

    def _bisect(self) -> None:
        """Halves each stretch in which the assets and the ledger disagree, all of them at once."""
        reads_left = {"loss": _READS_FOR_LOSSES, "gain": _READS_FOR_GAINS}
        while True:
            middles = []
            for earlier, later in pairwise(sorted(self.assets)):
                middle, change = (max(earlier, self._pruned_to) + later + 1) // 2, self._change(earlier, later)
                kind = "loss" if change < 0 else "gain"
                if change and self._pruned_to < middle < later and reads_left[kind]:
                    reads_left[kind] -= 1
                    middles.append(middle)
            if not middles:
                return
            self.read(middles)

    def _change(self, earlier: int, later: int) -> int:
        """Returns the change in assets that no log explains, or 0 if it is the usual yield."""
        change = self._unexplained(later) - self._unexplained(earlier)
        return 0 if 0 < change <= 2 * self.usual_gain * (later - earlier) else change

    def _remove_other_blocks(self, may_wait: bool) -> None:
        """Removes the readings that seem to be of another block.

        A node whose state lags or runs ahead shows just what the ledger has at another block, and then recovers.
        """
        blocks = sorted(self.assets)
        explained = {self._ledger_at(block).explained for block in blocks}
        sound, suspects = self._unexplained(blocks[0]), list[int]()
        for block in blocks[1:]:
            if self._unexplained(block) == sound:
                for each in suspects:
                    del self.assets[each]
                suspects = []
            elif self.assets[block] - sound in explained:
                suspects.append(block)
            else:
                sound, suspects = self._unexplained(block), []
        if may_wait and suspects and blocks[-1] - suspects[0] < STALE_BLOCKS:
            for each in suspects:
                del self.assets[each]

    def _are_sure(self, blocks: set[int]) -> bool:
        """Reads these blocks again, and returns whether all readings stand.

        One that was given to the search stands if the node has since dropped its block's state.
        """
        wanted, were_sure = sorted(blocks.difference(self._stated), reverse=True), True
        for block, assets in zip(wanted, self._fresh(wanted), strict=True):
            if assets is not None and assets != self.assets[block]:
                self.assets[block], were_sure = assets, False
            elif assets is None and block not in self._given:
                del self.assets[block]
                self._pruned_to, were_sure = max(self._pruned_to, block), False
        return were_sure

    def _is_drop(self, earlier: int, later: int) -> bool:
        """Says whether the stretch shows a loss, or a withdrawal whose payment will later look like one."""
        ledgers = self._ledger_at(earlier), self._ledger_at(later)
        books = Reconciliation(*ledgers, self.assets[earlier], self.assets[later], later == earlier + 1)
        return bool(books.shortfall or books.unpaid)

    def _unexplained(self, block: int) -> int:
        return self.assets[block] - self._ledger_at(block).explained
