"""Law 1: a bet is open, then decided, then closed, and each closing record is matched to exactly one bet."""

from collections.abc import Hashable, Iterator, Sequence
from hashlib import blake2b
from typing import Any

from msgspec import Struct

from verifier.books.checks import PASSED, Check
from verifier.books.checks.judge import Verdict
from verifier.books.contract import Contract
from verifier.evm.logs import Log, Position
from verifier.rules import Bet
from verifier.rules.records import copy_of

MOST_CANDIDATES = 100
"""Of the bets that share a key, at most this many open ones (the oldest) and this many closed ones are tried."""
BetPlace = tuple[int, int, int]
"""A log's position, and which of that log's bets is meant."""
Fits = dict[BetPlace, int]
"""The bets that one closing record fits, each with what it would then have wagered."""


class Placement(Struct, gc=False, eq=False):
    """A bet that has not been closed."""

    contract: Contract
    log: Log
    part: int
    bet: Bet
    flaw: Check | None = None
    """Why it cannot be judged. Its player and currency may then be None, and its stake 0."""
    alternative: Bet | None = None
    """The same bet by the second candidates of its rates: the values at the end of their block, or today's."""
    outcome: Verdict | None = None
    """Set once it is decided: the verdict on a win that waits for its claim."""
    decided_at: int | None = None
    decided_in: int | None = None
    """These are the time and the number of the block in which it was decided."""
    earlier_terms: tuple[tuple[Log, Bet], ...] = ()
    """In a game with a draw, this pairs each turn's log with the bet as it was before that turn."""
    has_late_change: bool = False
    """Whether it was changed or decided again after it had been decided. That has been reported already."""
    turns: tuple[Log, ...] = ()
    """The logs that changed or decided it."""
    cash: Check = PASSED
    """The check of what it has moved so far."""
    shares_draw: bool = False
    """Whether an earlier bet has the same draw, so that this one is no new test of the contract's fairness."""
    shares_own_draw: bool = False
    """Whether that earlier bet is the same player's, so that this one is no new test of the player's luck either."""

    @property
    def place(self) -> BetPlace:
        return self.log.block_number, self.log.log_index, self.part

    @property
    def staked(self) -> int:
        """The stake of all rounds together, played or not."""
        return self.bet.stake * self.bet.rounds


class _Group(Struct):
    founder: Position
    """The position of the log that placed the group's first bet."""
    members: dict[Placement, None] = {}
    players: dict[bytes, int] = {}
    """Maps each player to the block of their first bet in the group."""


class SharedKey:
    """The matches made so far among bets that have been open under one key at the same time.

    A loss may fit several of them, and only a later record can show which it was. So a record may also take a bet that
    was closed, provided that the record which closed it can move on to another. Every record keeps a bet of its own.
    """

    def __init__(self, first: Placement) -> None:
        self.founder = first.log.position
        self.are_alike = True
        """Whether all have had the same terms, so that a result cannot have decided which bet it was matched to."""
        self._terms = _terms(first.bet)
        self._closed: dict[BetPlace, tuple[Placement, Fits]] = {}

    def add(self, placement: Placement) -> None:
        self.are_alike = self.are_alike and _terms(placement.bet) == self._terms

    def candidates(self, queue: list[Placement]) -> list[Placement]:
        """The open bets, oldest first, and then the closed ones whose record could move on."""
        return queue[:MOST_CANDIDATES] + [self._closed[place][0] for place in self._possible_rematches(queue)]

    def _possible_rematches(self, queue: list[Placement]) -> dict[BetPlace, BetPlace]:
        """Maps each closed bet that could be freed to the bet that its record would move to, towards an open one."""
        ways: dict[BetPlace, BetPlace] = {}
        reached = {placement.place for placement in queue[:MOST_CANDIDATES]}
        while further := {
            place: next(other for other in fits if other in reached)
            for place, (_, fits) in self._closed.items()
            if place not in reached and not reached.isdisjoint(fits)
        }:
            ways |= further
            reached |= further.keys()
        return ways

    def match(self, queue: list[Placement], chosen: Placement, fits: Fits) -> tuple[Placement, int]:
        """Gives the chosen bet to a new record. Returns the open bet that is closed in the end.

        Also returns how much more was wagered than the rows of the records that moved have said.
        """
        ways = self._possible_rematches(queue) if chosen.place in self._closed else {}
        bets = {each.place: each for each in queue[:MOST_CANDIDATES]} | {at: c[0] for at, c in self._closed.items()}
        place, correction = chosen.place, 0
        while place in ways:
            displaced, onward = self._closed[place][1], ways[place]
            self._closed[place] = bets[place], fits
            for each, sign in (onward, 1), (place, -1):
                correction += sign * displaced[each] if bets[each].bet.currency == chosen.bet.currency else 0
            place, fits = onward, displaced
        self._closed[place] = bets[place], fits
        if len(self._closed) > MOST_CANDIDATES:
            del self._closed[next(iter(self._closed))]
        return bets[place], correction


class OpenBets:
    """Holds one game's open bets, by key and by group."""

    def __init__(self) -> None:
        self.by_key: dict[Hashable, list[Placement]] = {}
        self.shared: dict[Hashable, SharedKey] = {}
        self.lent: dict[Placement, Bet] | None = None
        """While a handler runs, this holds the copies that it was given, so that it cannot change the real bets."""
        self.groups_read: tuple[Hashable, ...] = ()
        """The groups whose bets the last handler looked at."""
        self.has_missed = False
        """Whether a turn or a handler has looked for a bet that was not seen, and so may have meant to change it."""
        self.awaiting_draws: dict[Placement, None] = {}
        """The bets whose randomness may yet be delivered. A lottery's tickets have no request, and so drop out."""
        self._groups: dict[Hashable, _Group] = {}

    def __contains__(self, placement: Placement) -> bool:
        return placement in self.by_key.get(placement.bet.key, ())

    def __iter__(self) -> Iterator[Placement]:
        return (placement for queue in self.by_key.values() for placement in queue)

    def oldest(self, key: Hashable) -> Bet | None:
        queue = self.by_key.get(key)
        self.has_missed |= not queue
        return self._lend(queue[0]) if queue else None

    def of_group(self, group: Hashable) -> list[Bet]:
        self.groups_read += (group,)
        return list(map(self._lend, self._groups[group].members)) if group in self._groups else []

    def _lend(self, placement: Placement) -> Bet:
        if self.lent is None:
            return placement.bet
        if placement not in self.lent:
            self.lent[placement] = copy_of(placement.bet)
        return self.lent[placement]

    def next_to_move(self, key: Hashable) -> Placement | None:
        """The bet that a turn or a result is about: the oldest that is not decided, or else the oldest."""
        queue = self.by_key.get(key)
        self.has_missed |= not queue
        return next((each for each in queue if not each.outcome), queue[0]) if queue else None

    def founders(self, bet: Bet) -> list[Position]:
        """Returns the positions of the first bet in this bet's group, and of the first that shares its key, if any."""
        sets = self._groups.get(bet.group), self.shared.get(bet.key)
        return [each.founder for each in sets if each]

    def add(self, placement: Placement) -> None:
        bet = placement.bet
        self.awaiting_draws[placement] = None
        if queue := self.by_key.get(bet.key):
            if bet.key not in self.shared:
                self.shared[bet.key] = SharedKey(queue[0])
            self.shared[bet.key].add(placement)
            queue.append(placement)
        else:
            self.by_key[bet.key] = [placement]
        if bet.group is not None:
            group = self._groups.setdefault(bet.group, _Group(placement.log.position))
            placement.shares_draw, placement.shares_own_draw = bool(group.players), bet.player in group.players
            group.members[placement] = None
            group.players.setdefault(bet.player, placement.log.block_number)

    def take_over(self, former: "OpenBets", placements: Sequence[Placement], last_block: int) -> None:
        """Adds some of `former`'s bets as they stood at the end of a block.

        None of them may share its key with another bet, or its group with a bet that is here already.
        """
        for placement in placements:
            bet = placement.bet
            self.by_key[bet.key] = [placement]
            self.awaiting_draws[placement] = None
            if bet.group is not None and bet.group not in self._groups:
                old = former._groups[bet.group]
                players = {player: block for player, block in old.players.items() if block <= last_block}
                self._groups[bet.group] = _Group(old.founder, {}, players)
            if bet.group is not None:
                self._groups[bet.group].members[placement] = None
        self.by_key = dict(sorted(self.by_key.items(), key=lambda each: each[1][0].place))

    def remove(self, placement: Placement) -> None:
        bet = placement.bet
        self.awaiting_draws.pop(placement, None)
        if bet.group is not None:
            del self._groups[bet.group].members[placement]
            if not self._groups[bet.group].members:
                del self._groups[bet.group]
        queue = self.by_key[bet.key]
        queue.remove(placement)
        if not queue:
            del self.by_key[bet.key]
            self.shared.pop(bet.key, None)


def changed_terms(original: Bet, copy: Bet) -> dict[str, Any]:
    """Returns the terms that a handler set on the copy that it was lent, or changed in place."""
    before = vars(original)
    return {
        name: value
        for name, value in vars(copy).items()
        if name not in before or (value is not before[name] and repr(value) != repr(before[name]))
    }


def _terms(bet: Bet) -> str:
    return repr({name: value for name, value in vars(bet).items() if name != "log" and name[0] != "_"})


def split_key(key: Any) -> tuple[int, bytes | None]:
    """Splits a key as `bets` stores it: a number, and the player if the key is a pair that ends in an address."""
    if type(key) is int:
        return key, None
    if isinstance(key, tuple) and len(key) == 2 and type(key[1]) is bytes and len(key[1]) == 20:
        return key[0] if type(key[0]) is int else split_key(key[0])[0], key[1]
    return int.from_bytes(key if type(key) is bytes else blake2b(repr(key).encode(), digest_size=16).digest()), None
