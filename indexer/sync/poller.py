"""Decides when the daemon's follower takes a step, so that cost follows bets and not blocks."""

import logging
import threading
import time
from typing import TYPE_CHECKING

from indexer.sync.follower import Follower, Hint
from indexer.sync.pace import Pace
from verifier.evm.logs import Header, Position

if TYPE_CHECKING:
    from indexer.node.doorbell import Doorbell

logger = logging.getLogger(__name__)
_WARNING_SECONDS = 3_600
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.05, 7
"""These bound the pauses before asking again for a block that the socket has told of, and HTTP does not have yet."""


class Poller:
    def __init__(self, follower: Follower) -> None:
        self.wake = follower.checks.done = threading.Event()
        """This is set when `tick` should be called before its time."""
        self._follower, self._node = follower, follower.node
        self._pace = Pace(follower.plan.settings)
        self._doorbell: Doorbell | None = None
        self._subscription: object | None = None
        """This subscription was open before the last step began. If it still is, nothing was missed since."""
        self._awaited: set[Position] = set()
        self._retry_seconds = _FIRST_RETRY_SECONDS
        self._polled_at = self._moved_at = float("-inf")
        self._is_still = True
        """This is true if blocks are so rare that asking for the head costs no more than asking for logs."""
        self._charged = 0
        self._warn_at = float("-inf")

    def close(self) -> None:
        """Closes the socket until a later tick. Do so while another follows the head, since pushes are billed."""
        if self._doorbell:
            self._doorbell.close()
        self._doorbell = None

    def tick(self) -> float:
        """Does what is due, and returns the seconds until more may be."""
        self.wake.clear()
        follower, pace, now = self._follower, self._pace, time.monotonic()
        subscription = self._doorbell and self._doorbell.subscription
        schedule = follower.plan.schedule(is_listening=subscription is not None)
        follower.checks.period_seconds = pace.step_seconds(schedule)
        if self._doorbell and (rung := self._doorbell.take()):
            self._awaited, self._retry_seconds, self._polled_at = self._awaited | rung, _FIRST_RETRY_SECONDS, 0
        is_heard = subscription is not None and subscription is self._subscription
        poll_seconds = self._retry_seconds if self._awaited else pace.poll_seconds(schedule)
        is_poll_due = now >= self._polled_at + poll_seconds and (bool(self._awaited) or subscription is None)
        log_block, was_level = follower.last_log_block, follower.is_level()
        if not was_level:
            follower.require_allowance()

        if not was_level or follower.checks.is_due:
            self._step(subscription, is_quiet=was_level and (is_heard or (subscription is None and not self._is_still)))
        elif subscription is not None and not is_heard:
            self._step(subscription)
        elif is_poll_due and not pace.is_overdrawn:
            self._poll(subscription)
        else:
            follower.finish_checks()

        is_idle = follower.last_log_block == log_block
        if self._doorbell and is_heard and not is_idle:
            self._doorbell.expect(follower.last_log_block)
        calls, self._charged = self._node.meter.total - self._charged, self._node.meter.total
        pace.charge(0 if follower.take_was_far() else calls, schedule, is_idle=is_idle and subscription is None)
        if pace.is_overdrawn and now >= self._warn_at:
            self._warn_at = now + _WARNING_SECONDS
            details = {"chain": follower.plan.name, "seconds": round(pace.step_seconds(schedule))}
            logger.warning("calls are ahead of requests_per_day, so new bets wait for the next step", extra=details)
        self._listen()
        poll_seconds = self._retry_seconds if self._awaited else pace.poll_seconds(schedule)
        left = self._polled_at + poll_seconds - time.monotonic()
        return left if left > 0 and (self._awaited or subscription is None) else schedule.poll_seconds

    def _poll(self, subscription: object | None) -> None:
        self._polled_at = time.monotonic()
        if self._awaited:
            self._step(subscription)
        elif self._is_still:
            head = self._node.head()
            if head.hash != self._follower.cursor.hash:
                self._step(subscription, head=head)
        elif (logs := self._follower.peek()) != set():
            self._awaited |= logs or set()
            self._step(subscription)

    def _step(self, subscription: object | None, *, is_quiet: bool = False, head: Header | None = None) -> None:
        follower, now = self._follower, time.monotonic()
        self._polled_at, before = now, follower.cursor
        hint = Hint(head, frozenset(self._awaited), is_quiet and not self._awaited, self._is_still)
        follower.converge(is_polling=True, hint=hint)
        self._subscription, after = subscription, follower.cursor
        self._retry_seconds = 2 * self._retry_seconds if self._awaited else _FIRST_RETRY_SECONDS
        self._awaited = {
            log for log in self._awaited if log[0] > after.number and self._retry_seconds < _LAST_RETRY_SECONDS
        }
        self._is_still = now - self._moved_at >= follower.checks.period_seconds and (self._is_still or after == before)
        if after != before and before.hash:
            self._moved_at = now

    def _listen(self) -> None:
        follower = self._follower
        if follower.plan.settings.ws and not self._doorbell and not follower.has_lead:
            from indexer.node.doorbell import Doorbell  # Its library takes a while to import.

            plan = follower.plan
            self._doorbell = Doorbell(plan.name, plan.settings, plan.starts, self._node.meter, self.wake)
