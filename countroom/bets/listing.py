"""Bets, in the order of the chain: a closed one where it was closed, and an open one where it was placed."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from heapq import merge
from itertools import islice
from operator import itemgetter

import sqlalchemy as sa

from countroom.bets import owed
from countroom.bets.questions import Bets, Owed
from countroom.bets.recall import Recall
from countroom.bets.status import USUAL_LACKS
from countroom.bets.working import waiting
from countroom.reports.filters import conditions, require_game
from countroom.reports.paging import Key, Listing, in_order, key_of, latest
from countroom.reports.session import Chain, Session, report
from countroom.reports.shapes import Json, amounts, hex_or_none, place_fields, verdict_fields
from indexer.store.database import Row, fetch
from indexer.store.rows import RUN_BLOCKS
from indexer.store.sql import statements
from indexer.store.tables import BETS, LOGS, PENDING, TOTALS, fetch_select
from verifier.books.checks import CHECKS, STATUSES
from verifier.books.pairing import Placement
from verifier.errors import require_choice
from verifier.evm.addresses import parse_address
from verifier.evm.logs import DAY, MAX_BLOCK

SQL = statements(__file__)
COLUMNS = (
    *"chain block_number log_index time tx_hash contract game title player currency status reason".split(),
    *CHECKS,
    *"rounds wagered paid paid_due lp_fee protocol_fee staked owed symbol decimals arrived refunded".split(),
)
_PLACE = ("chain", "block_number", "log_index", "part")
_SUMS = ("wagered", "paid", "lp_fee", "protocol_fee")
_RECALLED_AT_ONCE = 500


def list_bets(session: Session, wanted: Bets, after: str | None = None) -> Listing:
    """Lists the bets that are wanted, closed and open together.

    A row's key is the bet's place, followed by 1 if it is open and 0 if not, since one log can close a bet and place
    another.
    """
    if wanted.status:
        require_choice("status", wanted.status, STATUSES)
    if wanted.unchecked:
        require_choice("check", wanted.unchecked, CHECKS)
    if wanted.game:
        require_game(session, wanted.game)
    player, contract = (parse_address(each) if each else None for each in (wanted.player, wanted.contract))
    key, listings = key_of(after, *[int] * 5), []
    for chain in session.chains(wanted.chain):
        of_chain = _ChainBets(session, chain, wanted, player, contract)
        if wanted.status != "pending":
            listings.append(of_chain.closed(key))
        if (
            wanted.status in (None, "", "pending")
            and not (wanted.unchecked or wanted.reason)
            and chain.name in session.config.plans
        ):
            listings.append(of_chain.open(key))
    return merge(*listings, key=itemgetter(0), reverse=wanted.newest_first)


@report
def latest_bets(session: Session, wanted: Bets, limit: int, after: str | None = None) -> tuple[list[Json], str | None]:
    """Returns a page of the bets of all chains, newest first, and the marker of the next page."""
    filters = [replace(wanted, chain=chain.name, newest_first=True) for chain in session.chains(wanted.chain)]
    return latest([partial(list_bets, session, each) for each in filters], limit, after)


@report
def player_totals(session: Session, player: str) -> list[Json]:
    """Sums the player's settled bets, in a row for each chain and currency."""
    names = {chain.id: chain.name for chain in session.chains()}
    debts = {(row["chain"], row["currency"]): row["amount"] for row in owed.owed(session, Owed(player=player))}
    return [
        {
            "chain": names[row["chain"]],
            **session.currency(row["chain"], row["currency"]),
            **{name: row[name] for name in ("bets", "partial", "mismatched", "unverifiable")},
            **amounts({name: row[name] for name in ("wagered", "paid", "arrived", "paid_due")}),
            "owed": debts.get((names[row["chain"]], hex_or_none(row["currency"])), "0"),
            "gain": str(row["arrived"] - row["wagered"]),
        }
        for row in fetch(session.connection, SQL["player_totals"], {"player": parse_address(player)})
    ]


class _ChainBets:
    """Lists one chain's bets that pass the filters."""

    def __init__(
        self,
        session: Session,
        chain: Chain,
        wanted: Bets,
        player: bytes | None,
        contract: bytes | None,
    ) -> None:
        self._session, self._chain, self._wanted = session, chain, wanted
        self._player, self._newest_first = player, wanted.newest_first
        self._lack = next((short for short, text in USUAL_LACKS.items() if text == wanted.reason), wanted.reason)
        self._debts_of = cache(partial(owed.by_place, session, chain.id))
        self._is_of_all_games = not (wanted.game or contract)
        self._games = {
            address: {"game": kind, "title": title}
            for address, kind, title in session.contracts(chain)
            if contract in (None, address) and (not wanted.game or wanted.game == kind)
        }

    def _in_order(
        self, query: sa.Select[tuple[object]], after: Key | None, *, is_open: bool
    ) -> Iterator[tuple[Key, Row]]:
        if after and after[-1] != is_open and is_open != self._newest_first:
            # The other list's row was the last one given, and this list's at the same place is still to come.
            after = (*after[:3], after[3] + (1 if self._newest_first else -1), is_open)
        order = [query.selected_columns[name] for name in _PLACE]
        rows = in_order(self._session.connection, query, order, after and after[:-1], self._newest_first)
        return (((*key, int(is_open)), row) for key, row in rows)

    def closed(self, after: Key | None) -> Listing:
        column = BETS.c
        query = BETS.select().where(
            *conditions(BETS, [self._chain.id], self._wanted.period, status=self._wanted.status)
        )
        if not self._is_of_all_games:
            query = query.where(column.contract == sa.any_(sa.literal(list(self._games))))
        if check := self._wanted.unchecked:
            query = query.where(column[f"{check}_ok"].is_(None), column.status != "refunded")
        if self._lack:  # This must pick the same bets that `totals` counts under this reason.
            usual = sa.case((column.cash_ok, "no draw"), else_="no cash")
            query = query.where(
                column.status.not_in(["mismatched", "refunded"]),
                (column.draw_ok & column.amounts_ok & column.cash_ok).is_not(True),
                sa.func.coalesce(column.reason, column.cash_reason, column.draw_reason, usual) == self._lack,
            )
        if self._player:
            query = query.where(sa.func.substring(column.player, sa.text("1"), sa.text("7")) == self._player[:7])
        for first, last in self._stretches(after):
            for key, row in self._in_order(query.where(column.block_number.between(first, last)), after, is_open=False):
                if self._player in (None, row["player"]):
                    yield key, self._closed_row(row)

    def _stretches(self, after: Key | None) -> list[tuple[int, int]]:
        """Returns the block ranges in which `totals` counts a bet of the kind wanted.

        Only those are searched, so `bets` needs no index for these filters.
        """
        status, period, column = self._wanted.status, self._wanted.period, TOTALS.c
        check, has_dates = self._wanted.unchecked, period.from_time is not None or period.before_time is not None
        if self._player or (self._is_of_all_games and not (status or check or self._lack or has_dates)):
            return [(0, MAX_BLOCK)]
        settled = column.verified + column.partial + column.mismatched + column.unverifiable
        query = sa.select(column.first_block).distinct().where(column.chain == self._chain.id)
        query = query.where(
            column.contract == sa.any_(sa.literal(list(self._games))),
            column[status] > 0 if status else sa.true(),
            settled > column[f"{check}_passed"] + column[f"{check}_failed"] if check else sa.true(),
            column.lack == self._lack if self._lack else sa.true(),
            sa.true() if period.from_time is None else column.day >= period.from_time // DAY,
            sa.true() if period.before_time is None else column.day <= period.before_time // DAY,
        )
        stretches: list[tuple[int, int]] = []
        for row in fetch_select(self._session.connection, query.order_by(column.first_block)):
            first, last = row["first_block"], row["first_block"] + RUN_BLOCKS - 1
            if stretches and stretches[-1][1] + 1 == first:
                first, _ = stretches.pop()
            stretches.append((first, last))
        if self._newest_first:
            return [each for each in reversed(stretches) if not after or (self._chain.id, each[0]) <= after[:2]]
        return [each for each in stretches if not after or (self._chain.id, each[1]) >= after[:2]]

    def open(self, after: Key | None) -> Listing:
        """Lists the open bets. Their players and terms are only in their logs, so their rules read those again."""
        same_log = [LOGS.c[name] == PENDING.c[name] for name in _PLACE[:-1]]
        query = sa.select(PENDING, LOGS.c.block_time).where(*same_log)
        query = query.where(*conditions(LOGS, [self._chain.id], self._wanted.period))
        rows, size = self._in_order(query, after, is_open=True), 32
        while some := list(islice(rows, size)):
            recalled = Recall(self._session, self._chain).open_bets({key[1:3] for key, _ in some})
            placements = {placement.place: placement for _, placement in recalled}
            for key, row in some:
                found = placements.get(key[1:4])
                if found and found.contract.address in self._games and self._player in (None, found.bet.player):
                    yield key, self._open_row(row, found)
            size = _RECALLED_AT_ONCE

    def _common(self, row: Row) -> Json:
        return {
            **place_fields(self._chain.name, row),
            **self._games.get(row["contract"], {"game": None, "title": None}),
            "player": hex_or_none(row["player"]),
            **self._session.currency(self._chain.id, row["currency"]),
        }

    def _closed_row(self, row: Row) -> Json:
        due = row["paid"] if row["paid_due"] is None else row["paid_due"]
        arrived = row["paid"] if row["cash_ok"] else row["arrived"]
        return self._common(row) | {
            **verdict_fields(row),
            "rounds": row["rounds"],
            **amounts({name: row[name] for name in _SUMS}),
            "paid_due": str(due) if row["has_due"] else None,
            **{name: None if row[name] is None else str(row[name]) for name in ("staked", "refunded")},
            "arrived": None if arrived is None else str(arrived),
            "owed": self._owed_on(row) if row["status"] == "mismatched" and row["player"] else None,
        }

    def _owed_on(self, row: Row) -> str | None:
        """Returns what the bet's player is still owed from its closing or its placement, or None if nothing."""
        places = {itemgetter(*_PLACE[1:])(row), (row["placed_block"], row["placed_log_index"], row["placed_part"])}
        unpaid = sum(self._debts_of(row["player"]).get(place, 0) for place in places)
        return str(unpaid) if unpaid else None

    def _open_row(self, row: Row, placement: Placement) -> Json:
        bet = placement.bet
        known = {"tx_hash": placement.log.tx_hash, "contract": placement.contract.address}
        return self._common(row | known | {"player": bet.player, "currency": bet.currency}) | {
            **waiting(placement),
            "rounds": 0,
            **dict.fromkeys(_SUMS, "0"),
            "paid_due": None,
            "arrived": None,
            "staked": str(placement.staked),
            "refunded": None,
        }
