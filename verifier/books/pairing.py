"""One contract's open bets, by key and by group."""

from collections.abc import Hashable, Iterator, Sequence
from hashlib import blake2b
from typing import Any

from verifier.books.records import Placement
from verifier.evm.logs import Position
from verifier.rules import Bet

MAX_RIVALS = 100
"""Of the open bets that share a key, only the oldest so many are tried against a settlement."""


class OpenBets:
    def __init__(self) -> None:
        self.by_key: dict[Hashable, list[Placement]] = {}
        self._by_group: dict[Hashable, dict[int, Bet]] = {}
        self._founders: dict[Hashable, Position] = {}
        self._players: dict[Hashable, set[bytes]] = {}

    def __iter__(self) -> Iterator[Placement]:
        return (placement for queue in self.by_key.values() for placement in queue)

    def oldest(self, key: Hashable) -> Bet | None:
        return queue[0].bet if (queue := self.by_key.get(key)) else None

    def of_group(self, group: Hashable) -> list[Bet]:
        return list(self._by_group.get(group, {}).values())

    def founder(self, group: Hashable) -> Position:
        """The log that placed the group's first bet."""
        return self._founders[group]

    def add(self, placement: Placement) -> None:
        bet = placement.bet
        if queue := self.by_key.get(bet.key):
            if queue[0].has_rival or _terms(queue[0].bet) != _terms(bet):
                for each in [placement] if queue[0].has_rival else [*queue, placement]:
                    each.has_rival = True
            queue.append(placement)
        else:
            self.by_key[bet.key] = [placement]
        if bet.group is not None:
            self._by_group.setdefault(bet.group, {})[id(bet)] = bet
            self._founders.setdefault(bet.group, placement.log.position)
            players = self._players.setdefault(bet.group, set())
            placement.shares_draw, placement.shares_own_draw = bool(players), bet.player in players
            players.add(bet.player)

    def remove(self, placement: Placement) -> Sequence[Placement]:
        """Returns the rivals that stay open, and now have it for a shadow."""
        bet = placement.bet
        if bet.group is not None:
            del self._by_group[bet.group][id(bet)]
            if not self._by_group[bet.group]:
                del self._by_group[bet.group], self._founders[bet.group], self._players[bet.group]
        queue = self.by_key[bet.key]
        if len(queue) == 1:
            del self.by_key[bet.key]
            return ()
        del queue[next(place for place, each in enumerate(queue) if each is placement)]
        rivals = queue[:MAX_RIVALS] if placement.has_rival and not placement.reason else []
        for rival in rivals:
            rival.shadows = (*rival.shadows[-MAX_RIVALS:], bet)
        return rivals


def _terms(bet: Bet) -> str:
    return repr({name: value for name, value in vars(bet).items() if name != "log" and name[0] != "_"})


def split_key(key: Any) -> tuple[int, bytes | None]:
    """A key as `bets` holds it: a number, and the player if the key is a pair that ends in an address."""
    if type(key) is int:
        return key, None
    if isinstance(key, tuple) and len(key) == 2 and type(key[1]) is bytes and len(key[1]) == 20:
        return key[0] if type(key[0]) is int else split_key(key[0])[0], key[1]
    return int.from_bytes(key if type(key) is bytes else blake2b(repr(key).encode(), digest_size=16).digest()), None
