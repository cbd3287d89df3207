"""A chain's endpoints as one, which retries, waits out rate limits and fails over."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Self, TypeVar

from indexer.node.ceiling import Ceiling
from indexer.node.endpoint import Endpoint, safe
from indexer.node.meter import Meter
from indexer.node.refusals import PUSHING_BACK, Cause, RefusalError
from verifier.errors import InputError, ServiceError

if TYPE_CHECKING:  # A worker starts sooner without pydantic.
    from indexer.settings import ChainSettings

T = TypeVar("T")
logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 12
"""Each endpoint gets this many attempts. With the pauses between them, that is about half a minute."""
_FIRST_CONTACT_ATTEMPTS = 5
_DOUBTS = 5
_MAX_SPAN = 2_000_000
_MAX_RATE_LIMITED_SECONDS = 600
_MAX_PAUSE_SECONDS = 5.0
_RATE_LIMIT_PAUSE_SECONDS = 0.25
_SHUNNED_SECONDS = 60
_SECOND_OPINION_SECONDS = 2
_BRIEF_SECONDS = 0.3


class NodeError(ServiceError):
    """No endpoint would answer."""

    may_pass = False
    """This is true if the node was in trouble, and false if it refused the request itself."""


class NoHistoryError(NodeError):
    """Every endpoint has dropped the blocks that were asked for."""


class Failover:
    def __init__(self, name: str, settings: "ChainSettings") -> None:
        if not settings.rpc:
            raise InputError(f"chains.{name}.rpc names no node. Add its URL.")
        self.name = name
        self.settings = settings
        self.meter = Meter()
        self.span_cap = Ceiling(_MAX_SPAN, patience=512)
        """This is the most blocks whose logs may be asked for at once."""
        self.endpoints = [
            Endpoint(f"chains.{name}.rpc[{n}]", rpc, settings, self.meter) for n, rpc in enumerate(settings.rpc)
        ]
        self.last_refusal: RefusalError | None = None
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        for endpoint in self.endpoints:
            endpoint.close()

    def ask(
        self,
        request: Callable[[Endpoint], T],
        *,
        avoid: Endpoint | None = None,
        pass_on: Collection[Cause] = (),
        doubt: Collection[Cause] = (),
    ) -> T:
        """Tries endpoints until one answers.

        A refusal is raised for the caller to handle once every endpoint that is up has given one whose cause is in
        `pass_on`, or in `doubt` and keeps coming. Any other failure that lasts is a NodeError.
        """
        candidates, attempts, started = list(self.endpoints), 0, time.monotonic()
        doubts: Counter[Endpoint] = Counter()
        passed: RefusalError | None = None
        while True:
            if passed:
                candidates = [each for each in candidates if not _is_down(each)]
                if not candidates or passed.cause is Cause.REVERTED:
                    raise passed
            endpoint = self._next(candidates, avoid)
            try:
                return self._try(endpoint, request)
            except RefusalError as refusal:
                self.last_refusal = refusal
                if refusal.cause in doubt:
                    doubts[endpoint] += 1
                if refusal.cause in pass_on or doubts[endpoint] >= _DOUBTS:
                    passed, endpoint.failures = refusal, 0
                    candidates.remove(endpoint)
                elif refusal.cause is Cause.NO_HISTORY:
                    candidates.remove(endpoint)
                    if not candidates and not passed:
                        raise self._failure(endpoint, refusal) from None
                else:
                    waited = time.monotonic() - started
                    if not _is_worth_waiting(refusal) or waited > _MAX_RATE_LIMITED_SECONDS:
                        attempts += 1
                    is_new = not any(each.is_chain_checked for each in self.endpoints)
                    patience = _FIRST_CONTACT_ATTEMPTS if is_new else MAX_ATTEMPTS
                    if attempts >= patience * len(self.endpoints) or (is_new and attempts and waited > 15):
                        raise self._failure(endpoint, refusal) from None
                    self._back_off(endpoint, refusal)

    def _next(self, candidates: list[Endpoint], avoid: Endpoint | None) -> Endpoint:
        """Returns the first endpoint that is ready, after waiting if none is.

        Given one to `avoid`, it waits briefly for another, to get a second opinion. Other threads may lengthen the
        wait.
        """
        while not self._is_closed:
            now = time.monotonic()
            others = [
                each
                for each in (candidates if avoid else ())
                if each is not avoid and not _is_down(each) and each.ready_at < now + _SECOND_OPINION_SECONDS
            ]
            is_any_up = not all(map(_is_down, candidates))
            endpoint = min(
                others or candidates,
                key=lambda each: (is_any_up and each.shunned_until > now, max(each.ready_at, now), each is avoid),
            )
            if endpoint.ready_at <= now:
                return endpoint
            time.sleep(endpoint.ready_at - now)
        raise ServiceError(f"The node of chains.{self.name} is no longer in use.")

    def _prefer(self, endpoint: Endpoint) -> None:
        self.endpoints = sorted(self.endpoints, key=lambda each: each is not endpoint)

    def _ask_once(self, endpoint: Endpoint, request: Callable[[Endpoint], T]) -> T | None:
        wait = max(endpoint.ready_at, endpoint.shunned_until) - time.monotonic()
        if wait <= (0 if _is_down(endpoint) else _BRIEF_SECONDS):
            time.sleep(max(wait, 0))
            try:
                return self._try(endpoint, request)
            except RefusalError as refusal:
                self._back_off(endpoint, refusal)
        return None

    def _try(self, endpoint: Endpoint, request: Callable[[Endpoint], T]) -> T:
        try:
            if not endpoint.is_chain_checked:
                chain_id = int(endpoint.call("eth_chainId", [], str), 16)
                if chain_id != self.settings.chain_id:
                    raise InputError(
                        f"The node at {endpoint.name} serves chain {chain_id}, but chains.{self.name} expects "
                        f"{self.settings.chain_id}. Check chains.{self.name}.rpc."
                    )
                endpoint.is_chain_checked = True
            result = request(endpoint)
        except ValueError as error:
            raise RefusalError(Cause.OTHER, f"a malformed reply ({safe(str(error))[:100]})") from None
        endpoint.failures, endpoint.shunned_until, endpoint.is_rate_limited = 0, 0, False
        return result

    def _back_off(self, endpoint: Endpoint, refusal: RefusalError) -> None:
        pause = min(0.02 * 2 ** min(endpoint.failures, 10), _MAX_PAUSE_SECONDS)
        endpoint.is_rate_limited = _is_worth_waiting(refusal)
        if endpoint.is_rate_limited:
            pause = max(pause, _RATE_LIMIT_PAUSE_SECONDS)
        elif (refusal.cause is Cause.TIMEOUT or refusal.is_allowance_spent) and len(self.endpoints) > 1:
            self.endpoints = sorted(self.endpoints, key=lambda each: each is endpoint)
            endpoint.shunned_until = time.monotonic() + _SHUNNED_SECONDS
        if endpoint.ready_at <= time.monotonic():  # Requests that fail together count once.
            endpoint.failures += 1
        endpoint.ready_at = max(endpoint.ready_at, time.monotonic() + (refusal.wait_seconds or pause))
        level = logging.INFO if endpoint.failures == _DOUBTS and not endpoint.is_rate_limited else logging.DEBUG
        logger.log(level, "node refused", extra={"chain": self.name, "node": endpoint.name, "reason": str(refusal)})

    def _failure(self, endpoint: Endpoint, refusal: RefusalError) -> NodeError:
        failed = f"The node at {endpoint.name} failed: {str(refusal).rstrip('.')}."
        if refusal.cause is Cause.NO_HISTORY and endpoint.is_chain_checked:
            return NoHistoryError(f"{failed} These blocks need an archive node.")
        spare = f"Its allowance is spent: add a spare to chains.{self.name}.rpc, or set ws or requests_per_day."
        error = NodeError(f"{failed} {spare if refusal.is_allowance_spent else f'Check chains.{self.name}.rpc.'}")
        error.may_pass = refusal.cause in (*PUSHING_BACK, Cause.UNREACHABLE)
        return error


def _is_worth_waiting(refusal: RefusalError) -> bool:
    return refusal.cause is Cause.RATE_LIMIT and not refusal.is_allowance_spent


def _is_down(endpoint: Endpoint) -> bool:
    """Says whether the endpoint is failing so badly that it is not worth waiting for while another answers."""
    return endpoint.shunned_until > time.monotonic() or (endpoint.failures >= _DOUBTS and not endpoint.is_rate_limited)
