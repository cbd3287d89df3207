"""Fairness where a bet's result may decide when it is settled, as when winners play on or the casino makes them wait.

The bets settled so far are then no fair sample. So the gamblers are held to every bet placed, and until a bet is
settled they are taken to have lost it. `verifier/odds/fairness.py` explains the gamblers, their purses and top-ups.
"""

from msgspec import Struct

from verifier.books.pairing import BetPlace
from verifier.odds.fairness import Watch, is_top_up_due

PATIENCE_SECONDS = 86_400
"""How long a top-up waits for open bets. Some are abandoned, and would hold it up for ever."""
_BEFORE_ALL: BetPlace = (-1, 0, 0)


class TopUp(Struct, array_like=True):
    """A top-up of the gamblers' purses, which waits for the bets that were open when it fell due.

    Given at once, it would wipe out the losses that came early and keep the wins that come late.
    """

    due_time: int
    last_earlier_bet: BetPlace
    tally: int
    """The tally of the gamblers with fresh purses, who bet only on what was placed later."""


class Progress(Struct, array_like=True):
    """The part of `Waiting` that is saved. The open bets are not, as they are placed again at a restart."""

    top_up: TopUp | None = None
    last_written_off: BetPlace = _BEFORE_ALL


_NO_PROGRESS = Progress()


class _Rounds(dict[BetPlace, int]):
    """Holds each open bet's rounds and keeps their sum, since a lottery has too many to add up at each settlement."""

    total = 0

    def put(self, place: BetPlace, rounds: int) -> None:
        self.total += rounds - self.get(place, 0)
        self[place] = rounds

    def remove(self, place: BetPlace) -> None:
        self.total -= self.pop(place, 0)


class Waiting:
    """Holds the bets that wait in one tally, and delays that tally's top-ups and alarms for them."""

    def __init__(self, watch: Watch, progress: Progress | None = None) -> None:
        self.progress = progress
        self._watch = watch
        # The rounds of each open bet, by whether a top-up waits for it.
        self._earlier, self._later = _Rounds(), _Rounds()

    @property
    def is_idle(self) -> bool:
        return not (self.progress or self._earlier or self._later)

    def open(self, place: BetPlace, rounds: int) -> None:
        progress = self.progress or Progress()
        if place > progress.last_written_off:
            is_earlier = progress.top_up and place <= progress.top_up.last_earlier_bet
            (self._earlier if is_earlier else self._later).put(place, rounds)

    def close(self, place: BetPlace) -> None:
        self._earlier.remove(place)
        self._later.remove(place)

    def add(self, tally: int, score: int, place: BetPlace | None, now: int) -> tuple[int, str | None]:
        """Scores a bet as `Watch.add` does, but allows for the open bets. `place` is None if the bet has not waited."""
        watch, progress, before = self._watch, self.progress or Progress(), tally
        tally = watch.scored(tally, score)
        if progress == _NO_PROGRESS and watch.is_uneventful(before, tally):
            self.progress = progress if self._earlier or self._later else None
            return tally, None
        if place and place <= progress.last_written_off:
            tally = watch.with_wealth_of(tally, before)
        elif progress.top_up and not (place and place <= progress.top_up.last_earlier_bet):
            progress.top_up.tally = watch.scored(progress.top_up.tally, score)

        if not progress.top_up and is_top_up_due(before, tally):
            self._earlier, self._later = self._later, _Rounds()
            last_earlier_bet = max(self._earlier, default=progress.last_written_off)
            progress.top_up = TopUp(now, last_earlier_bet, watch.with_fresh_purses(tally))
        if (top_up := progress.top_up) and (not self._earlier or now >= top_up.due_time + PATIENCE_SECONDS):
            if self._earlier:
                tally = watch.after_losing(tally, self._earlier.total)
                progress.last_written_off, self._earlier = top_up.last_earlier_bet, _Rounds()
            tally, progress.top_up = watch.with_richer_of(tally, top_up.tally), None

        later_rounds = self._later.total
        alarm = watch.alarm(watch.after_losing(tally, self._earlier.total + later_rounds))
        if progress.top_up:
            alarm = alarm or watch.alarm(watch.after_losing(progress.top_up.tally, later_rounds))
        if alarm:  # Without fresh purses, the winners' wealth would in the end overflow its lane.
            tally = watch.with_fresh_purses(tally)
            if progress.top_up:
                progress.top_up.tally = tally
        # Progress is kept while any bet is open, so that an alarm which only that bet holds back is looked at again.
        self.progress = progress if self._earlier or self._later or progress != Progress() else None
        return tally, alarm
