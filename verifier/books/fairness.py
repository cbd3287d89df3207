"""Scores each result against its chances, and keeps each player's and each contract's tally of those scores."""

from collections import OrderedDict
from collections.abc import Callable, Collection, Mapping
from typing import Any

from msgspec.structs import replace

from verifier.books.book import Book
from verifier.books.checks.judge import Verdict
from verifier.books.contract import Contract
from verifier.books.failures import MisfitError, failure_of
from verifier.books.faults import Fault
from verifier.books.memory import CONTRACT, PLAYER, RAISED, RESTING, STAKES, Memory
from verifier.books.pairing import BetPlace, Placement
from verifier.books.waiting import Progress, Waiting
from verifier.evm.logs import Log
from verifier.odds import fairness
from verifier.rules import Chances, Game, Play
from verifier.rules.code import RULE_FAILURES
from verifier.rules.records import copy_of

MOST_PLAYERS = 20_000
"""The memory holds the tallies of this many players. Beyond that, the older ones move to the database."""
_WAITING_PREFIX = b"waiting:"
_UNIT = 1 << 20
"""Payouts are turned into multipliers of this unit, so that bets of any stake share their scores."""
_ABOVE_ANY_LUCK = 10**4
_ALARM_SECONDS = 86_400


def read_tallies(memory: Memory, prefix: bytes) -> dict[bytes, bytes]:
    """Returns the encoded tallies whose keys have this prefix, by address."""
    return {key.removeprefix(prefix): value for key, value in memory.entries.items() if key.startswith(prefix)}


def has_raised(memory: Memory, prefix: bytes, address: bytes) -> bool:
    return RAISED + prefix + address in memory.entries


def rank(memory: Memory, player: bytes, tally: bytes) -> float:
    """Ranks players: those who have raised a finding are highest, and then those furthest above expectation."""
    return has_raised(memory, PLAYER, player) * _ABOVE_ANY_LUCK + fairness.excess(int.from_bytes(tally))


class _Tallies(dict[bytes, int]):
    """Holds the tallies that the current batch has touched, by address. Any other is read from the memory."""

    def __init__(self, memory: Memory, prefix: bytes, watch: fairness.Watch) -> None:
        self._memory, self._prefix, self._watch = memory, prefix, watch
        self._waiting_prefix = waiting_prefix = _WAITING_PREFIX + prefix
        self._waiting = {
            key.removeprefix(waiting_prefix): Waiting(watch, memory.get(key, Progress, Progress()))
            for key, value in memory.entries.items()
            if key.startswith(waiting_prefix) and value != b"null"
        }
        self._waiting_changed: set[bytes] = set()

    def __missing__(self, address: bytes) -> int:
        return int.from_bytes(self._memory.entries.get(self._prefix + address, b"")) or self._watch.empty

    def open(self, address: bytes, place: BetPlace, rounds: int) -> None:
        if address not in self._waiting:
            self._waiting[address] = Waiting(self._watch)
        self._waiting[address].open(place, rounds)

    def close(self, address: bytes, place: BetPlace) -> None:
        if waiting := self._waiting.get(address):
            waiting.close(place)
            if waiting.is_idle:
                del self._waiting[address]

    def add(self, address: bytes, score: int, place: BetPlace | None, now: int) -> str | None:
        if waiting := self._waiting.get(address):
            self[address], alarm = waiting.add(self[address], score, place, now)
            self._waiting_changed.add(address)
            if waiting.is_idle:
                del self._waiting[address]
        else:
            self[address], alarm = self._watch.add(self[address], score)
        return alarm

    def is_news(self, address: bytes, alarm: str, now: int) -> bool:
        """Whether an alarm is new or a day old, and if so notes it.

        Continued rigging would otherwise raise it every few dozen rounds.
        """
        key = RAISED + self._prefix + address
        last_alarm, raised_at = self._memory.get(key, tuple[str, int], ("", 0))
        if alarm == last_alarm and now < raised_at + _ALARM_SECONDS:
            return False
        self._memory.put(key, (alarm, now))
        return True

    def save(self) -> None:
        prefix = self._prefix
        self._memory.update(
            {prefix + key: tally.to_bytes((tally.bit_length() + 7) // 8) for key, tally in self.items()}
        )
        self.clear()
        for address in sorted(self._waiting_changed):
            waiting = self._waiting.get(address)
            self._memory.put(self._waiting_prefix + address, waiting.progress if waiting else None)
        self._waiting_changed.clear()


class Tallies:
    """Keeps a chain's fairness tallies: one for each player, each contract, and each size of stake.

    Once some players' tallies have moved to the database, calls are queued until the batch ends, so that all the
    tallies that they need can be fetched at once.
    """

    def __init__(self, book: Book) -> None:
        memory = book.memory
        self._memory, self._book = memory, book
        self._players = _Tallies(memory, PLAYER, fairness.PLAYER)
        self._contracts = _Tallies(memory, CONTRACT, fairness.CONTRACT)
        self._sizes = _Tallies(memory, STAKES, fairness.SIZE)
        self._waiting: dict[Placement, bytes] = {}
        """Maps each bet that waits to the key of the tally for its size of stake."""
        self._queue: list[tuple[Any, ...]] | None = [] if RESTING in memory.entries else None
        """Each queued call is a method and its arguments. The queue is None while calls are made at once."""

    def open(self, placement: Placement, rounds: int) -> None:
        """Starts a bet's wait, during which the tests take it to be lost. `waiting.py` says why."""
        if self._queue is not None:
            return self._queue.append((self.open, placement, rounds))
        place, size = placement.place, self._waiting.setdefault(placement, _size_key(placement))
        self._players.open(placement.bet.player, place, rounds)
        self._sizes.open(size, place, rounds)
        return self._contracts.open(placement.contract.address, place, rounds)

    def close(self, placement: Placement) -> None:
        """Ends a bet's wait, because its result is known or never will be."""
        if self._queue is not None:
            self._queue.append((self.close, placement))
        elif size := self._waiting.pop(placement, None):
            place = placement.place
            self._players.close(placement.bet.player, place)
            self._sizes.close(size, place)
            self._contracts.close(placement.contract.address, place)

    def count(self, placement: Placement, log: Log, score: int) -> None:
        if self._queue is not None:
            self._queue.append((self.count, placement, log, score))
            return
        players, contracts, now = self._players, self._contracts, log.block_time
        contract, player, place = placement.contract.address, placement.bet.player, None
        if size := self._waiting.get(placement):
            self.close(placement)
            place = placement.place
        alarm = None if placement.shares_own_draw else players.add(player, score, place, now)
        if alarm and players.is_news(player, alarm, now):
            what = "paid a player who wins improbably often"
            self._book.report(placement.contract, log, _fault("improbable", what, players[player]), player)
        if placement.shares_draw:
            return
        size = size or _size_key(placement)
        alarm, of_size = contracts.add(contract, score, place, now), self._sizes.add(size, score, place, now)
        if alarm and contracts.is_news(contract, alarm, now):
            what = f"returns {alarm} to its players than its odds explain"
            self._book.report(placement.contract, log, _fault("rtp_drift", what, contracts[contract]))
        elif of_size and contracts.is_news(contract, of_size, now):
            least = 1 << max(2 * fairness.size_of(placement.bet.stake) - 1, 0)
            what = f"returns {of_size} than its odds explain on stakes from {{}} to {{}}"
            fault = replace(_fault("rtp_drift", what, self._sizes[size]), amounts=(least, 4 * least))
            self._book.report(placement.contract, log, fault, currency=placement.bet.currency)

    def save(self, fetch_resting: Callable[[Collection[bytes]], Mapping[bytes, bytes]]) -> None:
        if queue := self._queue:
            players = {placement.bet.player for method, placement, *_ in queue if method == self.count}
            if wanted := [each for each in players if PLAYER + each not in self._memory.entries]:
                self._players.update({each: int.from_bytes(tally) for each, tally in fetch_resting(wanted).items()})
            self._queue = None
            for method, *arguments in queue:
                method(*arguments)
            self._queue = []
        self._players.save()
        self._contracts.save()
        self._sizes.save()

    def put_to_rest(self) -> list[tuple[float, bytes, bytes]]:
        """If the memory has too many players' tallies, removes the oldest and returns each with its rank and player."""
        memory = self._memory
        keys = [key for key in memory.entries if key.startswith(PLAYER)] if len(memory.entries) > MOST_PLAYERS else []
        if len(keys) <= MOST_PLAYERS:
            return []
        memory.put(RESTING, True)
        self._queue = []
        players = [key.removeprefix(PLAYER) for key in keys[: -MOST_PLAYERS // 2]]
        tallies = memory.remove(PLAYER + player for player in players)
        return [(rank(memory, *each), *each) for each in zip(players, tallies, strict=True)]


class Scorer:
    """Enters one game's results in the tallies.

    A bet's result may decide when it is settled. So a bet waits from its placement where its player has a say in that,
    and otherwise from when a later one is settled ahead of it.
    """

    def __init__(self, contract: Contract, game: Game, tallies: Tallies, book: Book) -> None:
        self._game, self._tallies, self._is_counting = game, tallies, book.source.is_gapless
        self._memory, self._key = book.memory, b"last served:" + contract.address
        self._always_waits = game.player_decides or game.player_settles
        self._in_line: OrderedDict[Placement, None] = OrderedDict()
        """The open bets that have not been overtaken."""
        self._last_served: Placement | None = None

    def open(self, placement: Placement) -> None:
        if self._always_waits:
            self._tallies.open(placement, placement.bet.rounds)
        else:
            self._in_line[placement] = None

    def resume(self, placement: Placement) -> None:
        """Takes back a bet that was open at a restart. Call it for each such bet, in the order of their placement."""
        if placement.place < self._memory.get(self._key, tuple[int, int, int], (-1, 0, 0)):
            self._tallies.open(placement, placement.bet.rounds)
        else:
            self.open(placement)

    def close(self, placement: Placement) -> None:
        if placement in self._in_line:
            del self._in_line[placement]
        else:
            self._tallies.close(placement)

    def save(self) -> None:
        if self._last_served:
            self._memory.put(self._key, self._last_served.place)

    def count(self, placement: Placement, log: Log, verdict: Verdict) -> None:
        """Scores a bet's results. Chances that cannot be scored are the rule's error, and are added to its verdict."""
        play, chances = verdict.play, verdict.chances
        if not (chances and play and play.prizes and play.stake):
            return
        try:
            score = _score(chances, play, is_fixed=not self._game.player_decides)
        except RULE_FAILURES as error:
            misfit = MisfitError(self._game.chances, "the chances leave out what this bet won")
            failure = failure_of(misfit if isinstance(error, KeyError) else error, self._game.chances)
            if failure.faults:
                verdict.amounts = verdict.amounts.and_also(failure)
        else:
            self._enter(placement, log, score)

    def count_lapsed(self, placement: Placement, log: Log, verdict: Verdict) -> None:
        """Players let their losses lapse. To leave those out would make the rest look too lucky."""
        if placement.outcome or not verdict.due:
            return
        game, bet = self._game, copy_of(placement.bet)
        try:
            game.prepare(bet)
            verdict.bet, verdict.chances = bet, game.chances(bet)
            score = _score(verdict.chances or (), Play(bet.stake, [0], bet.unit or game.unit), is_fixed=False)
        except RULE_FAILURES:
            return
        self._enter(placement, log, score)

    def _enter(self, placement: Placement, log: Log, score: int) -> None:
        if not self._is_counting:
            return
        if placement in self._in_line:
            while (earlier := self._in_line.popitem(last=False)[0]) is not placement:
                self._tallies.open(earlier, earlier.bet.rounds)
            self._last_served = placement
        self._tallies.count(placement, log, score)


def _size_key(placement: Placement) -> bytes:
    bet = placement.bet
    return placement.contract.address + bet.currency + fairness.size_of(bet.stake).to_bytes(2)


def _score(chances: Chances, play: Play, *, is_fixed: bool) -> int:
    """Raises KeyError for a prize that has no chance."""
    prizes, unit = play.prizes, play.unit
    if not unit:
        stake, unit = play.stake, _UNIT
        chances = [(ways, (payout * unit + stake // 2) // stake) for ways, payout in chances]
        prizes = [(payout * unit + stake // 2) // stake for payout in prizes]
    scores = fairness.scores(tuple(chances), unit, is_fixed)
    return scores[prizes[0]] if len(prizes) == 1 else sum(map(scores.__getitem__, prizes))


def _fault(kind: str, what: str, tally: int) -> Fault:
    summary = fairness.summarise(tally)
    return Fault(
        kind,
        f"{what}: {summary.observed:.1%} of stakes over {summary.rounds:,} rounds, where {summary.expected:.1%} is "
        "expected. Fair play does that less than once in a million",
    )
