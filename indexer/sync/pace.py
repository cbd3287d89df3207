"""How often a chain is looked at, so that following it fits a node's plan."""

import time

from indexer.settings import ChainSettings
from verifier.evm.logs import DAY

POLLS_PER_STEP = 10
"""A poll only asks for new logs. A step also moves the cursor over empty blocks, and starts the periodic checks."""
STEPS_PER_FINALITY = 10
"""While no log waits for finality, it is asked for once in this many steps."""
_CALLS_PER_POLL = 1.05
"""A poll costs this many calls on average, counting the steps. Polls are spaced out to pay for those."""
_MOST_STRETCH = 4
_LISTENING_STEP_SECONDS = 60
_LISTENING_CALLS_PER_DAY = 9_500
_IDLE_SHARE = 0.8
"""An idle chain may use this share of `requests_per_day`. The rest is for bets."""
HISTORY_SHARE = 0.5
"""A daemon spends this share of `requests_per_day` on history, on top of it. More could leave nothing for the head."""
_SHARE_OF_LAG = 0.6
"""Steps are at most this share of `max_lag_seconds` apart, or health would fail between them."""
_DEBT_PER_STRETCH = 30
_MOST_USUAL_CALLS = 25
"""One charge adds at most this to the idle debt. A greater cost, such as the search for a theft, does not recur."""


class Schedule:
    """The plan for a chain on which nobody bets."""

    def __init__(self, settings: ChainSettings, pool_count: int, *, is_listening: bool) -> None:
        poll, longest = settings.poll_seconds, _SHARE_OF_LAG * settings.max_lag_seconds
        # The head, its logs and the cursor's hash; each pool's assets; and at times finality, readings and balances.
        step_calls = 3 + pool_count + (4 + 5 * pool_count) / STEPS_PER_FINALITY
        allowed = _IDLE_SHARE * (settings.requests_per_day or float("inf")) / DAY
        usual = _LISTENING_CALLS_PER_DAY / DAY if is_listening else _CALLS_PER_POLL / poll
        self.calls_per_second = rate = min(usual, allowed)
        if is_listening:
            step = max(_LISTENING_STEP_SECONDS, step_calls / rate)
        else:
            step = max(POLLS_PER_STEP * poll, (POLLS_PER_STEP - 1 + step_calls) / rate)
        self.step_seconds = step = max(min(step, longest), step_calls / allowed)
        polls = 1 if is_listening else max(rate * step - step_calls + 1, 1)
        """This counts the polls from one step to the next, with the step itself."""
        if not is_listening and rate < allowed:
            polls = max(polls, step / (_MOST_STRETCH * poll))
        self.poll_seconds = max(step / polls, min(poll, step))
        self.calls_per_day = round((step / self.poll_seconds - 1 + step_calls) * DAY / step)
        self.delay_seconds = 0.0 if is_listening else self.poll_seconds
        """This is the longest that a new log goes unnoticed."""
        self.least_lag_seconds = step / _SHARE_OF_LAG


class Pace:
    """Keeps to a schedule's rate when calls cost more than was planned, as on a node with a narrow range limit."""

    def __init__(self, settings: ChainSettings) -> None:
        self._settings = settings
        self._idle_debt = 0.0
        self._credit = self._most_credit = (settings.requests_per_day or 0) / 10
        """This counts the calls in hand.

        A tenth of `requests_per_day` is there for bursts, and is kept out of the daily rate.
        """
        self._started_at = self._charged_at = time.monotonic()

    def charge(self, calls: int, schedule: Schedule, *, is_idle: bool) -> None:
        now = time.monotonic()
        seconds, self._charged_at = now - self._charged_at, now
        is_idle &= now > self._started_at + schedule.step_seconds  # A start has costs of its own.
        idle_calls = min(calls, _MOST_USUAL_CALLS) if is_idle else 0
        debt = self._idle_debt + idle_calls - schedule.calls_per_second * seconds
        self._idle_debt = min(max(debt, 0), (_MOST_STRETCH - 1) * _DEBT_PER_STRETCH)
        if allowance := self._settings.requests_per_day:
            credit = self._credit - calls + 0.9 * allowance * seconds / DAY
            self._credit = min(max(credit, -self._most_credit), self._most_credit)

    @property
    def is_overdrawn(self) -> bool:
        """Says whether the credit is spent.

        Bets then wait for the next step, which checks many for little more than one.
        """
        return self._credit < 0

    @property
    def _stretch(self) -> float:
        return 1 + max(self._idle_debt - POLLS_PER_STEP, 0) / _DEBT_PER_STRETCH

    def poll_seconds(self, schedule: Schedule) -> float:
        return schedule.poll_seconds * self._stretch

    def step_seconds(self, schedule: Schedule) -> float:
        """Returns the time between steps. They and their audits are put off only if slower polls are not enough."""
        wanted = max(schedule.step_seconds * (2 * self._stretch - 3), -self._credit / schedule.calls_per_second)
        return max(schedule.step_seconds, min(wanted, _SHARE_OF_LAG * self._settings.max_lag_seconds))
