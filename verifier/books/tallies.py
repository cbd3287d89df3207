"""Keeps each player's and each contract's fairness tally."""

from verifier.books.memory import Memory
from verifier.books.records import BetPlace, Placement
from verifier.books.verdict import Fault
from verifier.books.waiting import Progress, Waiting
from verifier.odds import fairness
from verifier.rules import Chances, Play

PLAYER_PREFIX, CONTRACT_PREFIX = b"player:", b"contract:"
_RAISED_PREFIX, _WAITING_PREFIX = b"raised:", b"waiting:"
_UNIT = 1 << 20
"""Payouts are turned into multipliers of this unit, so that bets of any stake share their scores."""


def read_tallies(memory: Memory, prefix: bytes) -> dict[bytes, tuple[int, bool]]:
    """By address: the tally, and whether it has raised its finding."""
    return {
        key.removeprefix(prefix): (int.from_bytes(value), _RAISED_PREFIX + key in memory.entries)
        for key, value in memory.entries.items()
        if key.startswith(prefix)
    }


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
        key = _RAISED_PREFIX + self._prefix + address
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
    def __init__(self, memory: Memory) -> None:
        self._players = _Tallies(memory, PLAYER_PREFIX, fairness.PLAYER)
        self._contracts = _Tallies(memory, CONTRACT_PREFIX, fairness.CONTRACT)

    def open(self, placement: Placement) -> None:
        """For a bet whose result may decide when it is settled."""
        self._players.open(placement.bet.player, placement.place, placement.bet.rounds)
        self._contracts.open(placement.contract.address, placement.place, placement.bet.rounds)

    def close(self, placement: Placement) -> None:
        """Its result is known, or never will be."""
        self._players.close(placement.bet.player, placement.place)
        self._contracts.close(placement.contract.address, placement.place)

    def count(self, placement: Placement, score: int, now: int, *, has_waited: bool) -> list[Fault]:
        contract, player, place = placement.contract.address, placement.bet.player, None
        if has_waited:
            self.close(placement)
            place = placement.place
        player_alarm = self._players.add(player, score, place, now)
        contract_alarm = self._contracts.add(contract, score, place, now)
        faults = []
        if player_alarm and self._players.is_first_alarm(player):
            faults.append(_fault("improbable", "paid a player who wins improbably often", self._players[player]))
        if contract_alarm and self._contracts.is_first_alarm(contract):
            what = f"returns {contract_alarm} to its players than its odds explain"
            faults.append(_fault("rtp_drift", what, self._contracts[contract]))
        return faults

    def save(self) -> None:
        self._players.save()
        self._contracts.save()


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
