"""Reads one pool's assets and shares, through its rule."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from verifier.books.archive import Reading
from verifier.books.failures import LastFailure
from verifier.evm.evidence import Ask
from verifier.rules import Pool
from verifier.rules.code import RULE_FAILURES


def has_shares(rule: Pool) -> bool:
    return type(rule).supply is not Pool.supply


def states_assets(rule: Pool) -> bool:
    """Whether its logs give its assets, in `Balance` records, and not a getter."""
    return type(rule).assets is Pool.assets


class Getters:
    """Calls a pool rule's getters. Each method returns None where the node or the rule cannot say."""

    def __init__(self, rule: Pool, currency: bytes) -> None:
        self._rule, self._currency = rule, currency
        self._assets = partial(rule.holds, currency) if states_assets(rule) else rule.assets
        self.failure = LastFailure(rule.assets)
        self.can_read_assets = not states_assets(rule) or type(rule).holds is not Pool.holds

    def assets(self, block_number: int, ask: Ask) -> int | None:
        return self._evaluate(self._assets, block_number, ask)

    def supply(self, block_number: int, ask: Ask) -> int | None:
        return self._evaluate(self._rule.supply, block_number, ask) if has_shares(self._rule) else 0

    def shares(self, holder: bytes, block_number: int, ask: Ask) -> int | None:
        return self._evaluate(partial(self._rule.shares, holder), block_number, ask)

    def reading(self, block_number: int, ask: Ask) -> Reading | None:
        assets = self.assets(block_number, ask)
        supply = None if assets is None else self.supply(block_number, ask)
        return None if assets is None or supply is None else (assets, supply)

    def owner(self) -> bytes | None:
        """Returns the owner at the current log.

        A failure is not reported, since it costs only the owner's statement.
        """
        owner = None
        with suppress(*RULE_FAILURES):
            owner = self._rule.owner(self._currency)
        return owner if type(owner) is bytes and len(owner) == 20 and any(owner) else None

    def _evaluate(self, getter: Callable[[], Any], block_number: int, ask: Ask) -> int | None:
        """An empty reply is no reading: a node may give it for a contract that exists, in a block that it dropped."""
        if block_number < 0:
            return 0
        before, self._rule.currency = self._rule.currency, self._currency
        try:
            return self._rule._context.integer_at(block_number, ask, getter, self.failure)
        finally:
            self._rule.currency = before
