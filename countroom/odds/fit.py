"""The house edge and rounding behind a file of observed Mines multipliers."""

from collections import Counter
from fractions import Fraction
from functools import cache
from pathlib import Path

from countroom.files.source import name_of
from countroom.files.tables import read_table
from countroom.reports.shapes import Json, decimal
from verifier.casinos import TABLE_GAMES
from verifier.errors import InputError
from verifier.odds.fit import MAX_PLACES, Fit, Observation, best_fits, find_cap
from verifier.odds.offer import Offer
from verifier.rules import Game, InvalidBetError
from verifier.rules.blueprint import built_in, unattached

ROW_COLUMNS = ("line", "mines", "tiles", "multiplier", "expected", "status", "reason")
MAX_DISTINCT_ROWS = 5_000


def fit(path: Path) -> Json:
    """Finds the edges and roundings that explain most rows. `capped` and `misfits` are judged by the first of them."""
    rows, observations, most_places = _read(path)
    fits = best_fits(Counter(observations.values()), most_places)
    best, edge = fits[0], fits[0].plainest_edge()[1]
    due = {each: best.rounding.apply((1 - edge) / each[0]) for each in set(observations.values())}
    cap = find_cap(due)
    for index, observation in observations.items():
        seen, owed = observation[1], due[observation]
        status = "fits" if seen == owed else "capped" if seen == cap and seen < owed else "misfit"
        rows[index] |= {"expected": decimal(owed), "status": status}

    statuses = Counter(row["status"] for row in rows)
    agreeing = sum(seen == owed for (_, seen), owed in due.items())
    return {
        "rows": len(rows),
        "explained": best.rows,
        "conclusive": agreeing >= 3 and best.rows > statuses["misfit"],
        "fits": [_described(each) for each in fits],
        "cap": None if cap is None else decimal(cap),
        "capped": [row for row in rows if row["status"] == "capped"],
        "misfits": [row for row in rows if row["status"] == "misfit"],
    }


@cache
def win_probability(mines: int, tiles: int) -> Fraction:
    [game] = (unattached(built_in(rule)) for rule in TABLE_GAMES.values() if "mines" in rule.columns)
    assert isinstance(game, Game)
    return sum(Offer(game, game.sample({"mines": mines, "tiles": tiles})).prizes().values(), Fraction(0))


def _read(path: Path) -> tuple[list[Json], dict[int, Observation], int]:
    """Returns all rows, the valid rows' observations by index, and the most decimal places that any of those has."""
    rows: list[Json] = []
    observations, most_places = {}, 0
    for row in read_table(path, ("mines", "tiles", "multiplier")):
        mines, tiles, written = row.integer("mines"), row.integer("tiles"), row.number("multiplier")
        seen = round(Fraction(written), MAX_PLACES)  # Spreadsheets write 1.21 as 1.2100000000000002.
        reason = None
        try:
            if seen <= 0:
                raise InvalidBetError("no payout")
            observations[len(rows)] = win_probability(mines, tiles), seen
            most_places = max(most_places, len(decimal(seen).partition(".")[2]))
        except InvalidBetError as error:
            reason = f"The bet has {error}."
        rows.append(
            dict(zip(ROW_COLUMNS, (row.line, mines, tiles, decimal(seen), None, "misfit", reason), strict=True))
        )
    if not observations:
        example = f" Line {rows[0]['line']}: {rows[0]['reason']}" if rows else ""
        raise InputError(f"{name_of(path)} has no row that describes a win at Mines.{example}")
    if len(set(observations.values())) > MAX_DISTINCT_ROWS:
        raise InputError(
            f"{name_of(path)} has over {MAX_DISTINCT_ROWS:,} different rows, for 300 cells. Fit one casino at a time."
        )
    return rows, observations, most_places


def _described(fit: Fit) -> Json:
    low, high = fit.edges
    return {
        "rounding": fit.rounding.mode,
        "places": fit.rounding.places,
        "house_edge": decimal(fit.plainest_edge()[1]),
        "house_edge_low": decimal(low),
        "house_edge_high": decimal(high),
    }
