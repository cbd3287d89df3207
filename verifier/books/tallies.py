"""Keeps each player's and each contract's fairness tally."""

from collections.abc import Callable, Collection, Iterator, Mapping

from verifier.books.memory import CONTRACT, PLAYER, RAISED, RESTING, Memory
from verifier.books.records import BetPlace, Placement
from verifier.books.verdict import Fault
from verifier.books.waiting import Progress, Waiting
from verifier.evm.logs import Log
from verifier.odds import fairness
from verifier.rules import Chances, Play

MOST_PLAYERS = 20_000
"""In the memory. Beyond that the older half are put to rest in the database."""
_WAITING_PREFIX = b"waiting:"
_UNIT = 1 << 20
"""Payouts are turned into multipliers of this unit, so that bets of any stake share their scores."""
_ABOVE_ANY_LUCK = 10**4


def read_tallies(memory: Memory, prefix: bytes) -> dict[bytes, bytes]:
    """By address."""
    return {key.removeprefix(prefix): value for key, value in memory.entries.items() if key.startswith(prefix)}


def has_raised(memory: Memory, prefix: bytes, address: bytes) -> bool:
    return RAISED + prefix + address in memory.entries


def rank(memory: Memory, player: bytes, tally: bytes) -> float:
    """Those who have raised a finding come first, and then those furthest above expectation."""
    return has_raised(memory, PLAYER, player) * _ABOVE_ANY_LUCK + fairness.excess(int.from_bytes(tally))


class _Tallies(dict[bytes, int]):
    """Those that the current batch has touched."""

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
        self._waiting.setdefault(address, Waiting(self._watch)).open(place, rounds)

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

    def is_first_alarm(self, address: bytes) -> bool:
        key = RAISED + self._prefix + address
        is_first = key not in self._memory.entries
        self._memory.put(key, True)
        return is_first

    def save(self) -> None:
        prefix = self._prefix
        self._memory.update({prefix + key: tally.to_bytes(tally.bit_length() + 7 >> 3) for key, tally in self.items()})
        self.clear()
        for address in sorted(self._waiting_changed):
            waiting = self._waiting.get(address)
            self._memory.put(self._waiting_prefix + address, waiting.progress if waiting else None)
        self._waiting_changed.clear()


class Tallies:
    """Bets are entered at the end of their batch, when all the tallies that they need can be fetched at once."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._players = _Tallies(memory, PLAYER, fairness.PLAYER)
        self._contracts = _Tallies(memory, CONTRACT, fairness.CONTRACT)
        self._queue: list[tuple[Placement, Log | None, int]] = []
        """Each with a log and a score, or with no log and the rounds that are open."""

    def open(self, placement: Placement) -> None:
        """For a bet whose result may decide when it is settled."""
        self._queue.append((placement, None, placement.bet.rounds))

    def close(self, placement: Placement) -> None:
        """Its result is known, or never will be."""
        self._queue.append((placement, None, 0))

    def count(self, placement: Placement, log: Log, score: int) -> None:
        self._queue.append((placement, log, score))

    def enter(
        self, waiting_games: Collection[bytes], fetch: Callable[[Collection[bytes]], Mapping[bytes, bytes]]
    ) -> Iterator[tuple[Placement, Log, Fault]]:
        """Yields each first alarm."""
        queue, self._queue, players, contracts = self._queue, [], self._players, self._contracts
        if RESTING in self._memory.entries:
            wanted = {p.bet.player for p, log, _ in queue if log and PLAYER + p.bet.player not in self._memory.entries}
            players.update({player: int.from_bytes(tally) for player, tally in fetch(wanted).items()} if wanted else {})
        for placement, log, score in queue:
            bet, contract, place = placement.bet, placement.contract.address, None
            if not log and score:
                players.open(bet.player, placement.place, score)
                contracts.open(contract, placement.place, score)
            elif not log or contract in waiting_games:
                players.close(bet.player, place := placement.place)
                contracts.close(contract, place)
            if not log:
                continue
            if players.add(bet.player, score, place, log.block_time) and players.is_first_alarm(bet.player):
                yield (
                    placement,
                    log,
                    _fault("improbable", "paid a player who wins improbably often", players[bet.player]),
                )
            if (alarm := contracts.add(contract, score, place, log.block_time)) and contracts.is_first_alarm(contract):
                what = f"returns {alarm} to its players than its odds explain"
                yield placement, log, _fault("rtp_drift", what, contracts[contract])
        players.save()
        contracts.save()

    def put_to_rest(self) -> list[tuple[float, bytes, bytes]]:
        """If there are too many, takes the tallies that have been in the memory longest out of it."""
        memory = self._memory
        keys = [key for key in memory.entries if key.startswith(PLAYER)] if len(memory.entries) > MOST_PLAYERS else []
        if len(keys) <= MOST_PLAYERS:
            return []
        memory.put(RESTING, True)
        players = [key.removeprefix(PLAYER) for key in keys[: -MOST_PLAYERS // 2]]
        tallies = memory.remove(PLAYER + player for player in players)
        return [(rank(memory, *each), *each) for each in zip(players, tallies, strict=True)]


def score_of(chances: Chances, play: Play, *, is_fixed: bool) -> int:
    """Raises KeyError for a prize that has no chance."""
    prizes, unit = play.prizes, play.unit
    if not unit:
        stake, unit = play.stake, _UNIT
        chances = [(ways, (payout * unit + stake // 2) // stake) for ways, payout in chances]
        prizes = [(payout * unit + stake // 2) // stake for payout in prizes]
    return sum(map(fairness.scores(tuple(chances), unit, is_fixed).__getitem__, prizes))


def _fault(kind: str, what: str, tally: int) -> Fault:
    summary = fairness.summarise(tally)
    return Fault(
        kind,
        f"{what}: {summary.observed:.1%} of stakes over {summary.rounds:,} rounds, where {summary.expected:.1%} is "
        "expected. Fair play does that less than once in a million",
    )
