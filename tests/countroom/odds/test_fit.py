"""`odds fit`, on tables made with Decimal's own roundings."""

import csv
import decimal
import json
from decimal import Decimal
from math import perm
from random import Random

import pytest

from tests.harness import run

CELLS = [(mines, tiles) for mines in range(1, 25) for tiles in range(1, 26 - mines)]
SAMPLE = Random(0).sample(CELLS, 76)


def observed(cells, edge="0.03", mode="half_up", places=2):
    rounding = getattr(decimal, f"ROUND_{mode.upper()}")
    rows = []
    for mines, tiles in cells:
        with decimal.localcontext(prec=60):
            exact = (1 - Decimal(edge)) * perm(25, tiles) / perm(25 - mines, tiles)
        rows.append((mines, tiles, exact.quantize(Decimal(10) ** -places, rounding)))
    return rows


@pytest.fixture
def table(tmp_path):
    def write(rows):
        path = tmp_path / "mines.csv"
        path.write_text("mines,tiles,multiplier\n" + "".join(",".join(map(str, row)) + "\n" for row in rows))
        return path

    return write


def fit(path):
    result = run("odds", "fit", path, "--json")
    assert result.status == 0, result.err
    return json.loads(result.out)


def answers(report):
    return [(each["house_edge"], each["rounding"], each["places"]) for each in report["fits"]]


@pytest.mark.parametrize(
    "truth",
    [
        ("0.03", "half_up", 2),
        ("0.03", "half_even", 2),
        ("0.03", "half_down", 2),
        ("0.01", "down", 4),
        ("0.025", "up", 1),
        ("0", "down", 2),
        ("-0.02", "down", 0),
    ],
)
def test_the_whole_grid_gives_back_its_edge_and_rounding(table, truth):
    report = fit(table(observed(CELLS, *truth)))
    assert answers(report)[0] == truth
    assert (report["explained"], report["misfits"], report["conclusive"]) == (300, [], True)


def test_the_published_multipliers_allow_a_range_around_three_percent(table):
    report = fit(table([(1, 1, "1.01"), (1, 5, "1.21"), (3, 5, "1.96"), (10, 3, "4.90"), (2, 4, "1.39")]))
    # So few rows cannot rule out a larger edge that is rounded up.
    nearest = [("0.03", mode, 2) for mode in ("half_up", "half_even", "half_down")]
    assert answers(report) == [*nearest, ("0.032", "up", 2)]
    # (10, 3) needs a return below 4.905 × 455/2300, and (2, 4) one of at least 1.385 × 0.7.
    assert float(report["fits"][0]["house_edge_low"]) == pytest.approx(1 - 4.905 * 455 / 2300)
    assert report["fits"][0]["house_edge_high"] == "0.0305"


def test_typos_and_impossible_rows_are_named_and_do_not_move_the_fit(table):
    wrong = [(3, 5, "19.6"), (10, 3, "4.91"), (1, 1, "1.011"), (20, 6, "2"), (1, 2, "0")]
    clean = fit(table(observed(SAMPLE)))
    path = table(wrong + observed(SAMPLE))
    report = fit(path)

    assert report["fits"] == clean["fits"]
    assert [(row["line"], row["expected"]) for row in report["misfits"]] == [
        *((2, "1.96"), (3, "4.9"), (4, "1.01"), (5, None), (6, None))
    ]
    assert "tile count 6, outside 1 to 5" in run("odds", "fit", path).out
    assert [row["line"] for row in csv.DictReader(run("odds", "fit", path, "--csv").out.splitlines())] == list("23456")


def test_a_cap_on_most_rows_is_recognised(table):
    rows = observed(CELLS)
    report = fit(table([(mines, tiles, min(multiplier, 10)) for mines, tiles, multiplier in rows]))
    assert answers(report)[0] == ("0.03", "half_up", 2)
    assert (report["cap"], report["misfits"], report["conclusive"]) == ("10", [], True)
    assert len(report["capped"]) == sum(multiplier > 10 for _, _, multiplier in rows) > 150


def test_a_spreadsheets_floating_point_noise_is_ignored(table):
    report = fit(table([(mines, tiles, f"{float(m):.17g}") for mines, tiles, m in observed(SAMPLE)]))
    assert (report["explained"], answers(report)[0][0]) == (76, "0.03")


@pytest.mark.parametrize("rows", [[(3, 5, "1.96")], [(*cell, f"{n + 1}.37") for n, cell in enumerate(SAMPLE)]])
def test_one_row_or_noise_is_not_conclusive(table, rows):
    assert fit(table(rows))["conclusive"] is False
    assert "Too few rows agree" in run("odds", "fit", table(rows)).out


@pytest.mark.parametrize(
    ("rows", "message"),
    [([], "no row"), ([(30, 1, 2)], "Line 2: The bet has mine count 30"), ([(1, 1, "soon")], "line 2: multiplier")],
)
def test_a_file_with_nothing_to_fit_is_refused(table, rows, message):
    result = run("odds", "fit", table(rows))
    assert result.status == 2
    assert message in result.err
