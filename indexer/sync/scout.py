"""In a backfill's second process: makes the searches that the first has needed, before it needs them again."""

from indexer.node.client import Node
from indexer.sync.evidence import Evidence, Order, Row
from verifier.evm.evidence import Search

_WORTH_IT_FROM_LOGS = 200
"""In a step. A thinner one may need no search at all."""


class Scout:
    def __init__(self, node: Node) -> None:
        self._evidence = Evidence(None, lambda _: node)
        self._orders: dict[Search, Order] = {}

    def add(self, orders: dict[Search, Order]) -> None:
        for search, order in orders.items():
            known = self._orders.setdefault(search, order)
            known.addresses = sorted({*known.addresses, *order.addresses})

    def search(self, first_block: int, last_block: int, log_count: int) -> list[Row]:
        if log_count < _WORTH_IT_FROM_LOGS:
            self._orders.clear()
        narrowed = {search.ids_from for search in self._orders}
        for search, order in list(self._orders.items()):
            if search.ids_from:
                self._search_by_ids(search, search.ids_from, order, first_block, last_block)
            elif search not in narrowed:
                self._evidence.fetch(search, order.addresses, first_block, last_block)
        return self._evidence.take_new()

    def _search_by_ids(self, search: Search, ids_from: Search, order: Order, first_block: int, last_block: int) -> None:
        """The ids must be all that are awaited, so the steps since the order are searched too."""
        first_block = min(order.last_block + 1, first_block)
        sources = self._evidence.fetch(ids_from, order.addresses, first_block, last_block)
        ids = sorted({*order.ids, *(log.data[:32] for log in sources or ())})
        if ids and sources is not None and self._evidence.fetch(search, order.addresses, first_block, last_block, ids):
            self._orders[search] = self._evidence.take_orders()[search]
        else:
            del self._orders[search]
