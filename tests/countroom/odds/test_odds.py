"""The calculator, against the operators' published figures and sums done by hand."""

import csv
import json
import subprocess
import sys
from fractions import Fraction
from math import floor, log, sqrt

import pytest

from tests.harness import run
from tests.scripted.chain import Chain
from tests.scripted.node import Node
from tests.scripted.yolo import Yolo


def odds(arguments):
    result = run("odds", *arguments.split(), "--json")
    assert result.status == 0, result.err
    return json.loads(result.out)


def percent(text, places):
    return round(Fraction(text) * 100, places)


@pytest.fixture(scope="module")
def roobet():
    return {(row["mines"], row["tiles"]): row for row in odds("roobet-mines --table")}


def test_a_flip_costs_both_fees():
    report = odds("flipper --bankroll 9800 --stake 10")
    figures = {"win_probability": "0.5", "multiplier": "2", "expected_value": "-0.02", "standard_deviation": "0.98"}
    # The pool wins 1 or loses 0.98, so k = 0.01 / 0.98.
    figures |= {"kelly_fraction": "0.010204081632653061", "max_stake": "100"}
    assert report.items() >= (figures | {"max_payout": "19.6", "expected_profit": "-0.2"}).items()


def test_fee_options_replace_the_published_fees():
    report = odds("flipper --lp-fee-bps 250 --protocol-fee-bps 0")
    assert report["expected_value"] == "-0.025"
    assert float(report["kelly_fraction"]) == pytest.approx(0.025 / 0.95)
    assert odds("flipper --lp-fee-bps 0 --bankroll 5")["max_stake"] == "0"


@pytest.mark.parametrize(
    ("bet", "multiplier", "probability"),
    [
        ("quantum --chance 0.1", "1000", 0.001),
        ("quantum --chance 49.5%", "2.0202", 0.495),
        ("quantum --chance 95", "1.0526", 0.95),
        ("dontfallin --mines 1 --tiles 1", "1.0416", 24 / 25),
        ("yolo.dontfallin --mines 3 --tiles 5", "2.0175", 20 * 19 * 18 / (25 * 24 * 23)),
        ("dontfallin --mines 13 --tiles 12", "5200300", 1 / 5_200_300),
    ],
)
def test_yolo_multipliers_are_one_over_the_chance_in_basis_points(bet, multiplier, probability):
    report = odds(bet)
    assert report["multiplier"] == multiplier
    assert float(report["win_probability"]) == pytest.approx(probability, rel=1e-4)
    assert float(report["expected_value"]) == pytest.approx(-0.02, abs=1e-4)


def test_laserblast_gives_the_nine_published_kelly_fractions():
    rows = odds("laserblast --risk low --table")
    assert [floor(Fraction(row["kelly_fraction"]) * 10_000) for row in rows] == [
        *(413, 259, 314, 295, 637, 490, 497, 473, 288)
    ]


def test_laserblast_gives_all_27_kelly_fractions_that_were_computed_elsewhere(shared_data):
    known = csv.DictReader(shared_data("laserblast.csv").read_text().splitlines())
    rows = odds("laserblast --table")
    assert {(row["risk"], row["rows"]): floor(Fraction(row["kelly_fraction"]) * 10_000) for row in rows} == {
        (row["risk"], int(row["rows"])): int(row["kelly_bps"]) for row in known
    }


def test_every_paytable_costs_exactly_its_fees_and_has_no_single_multiplier():
    rows = odds("laserblast --table")
    assert len(rows) == 27
    assert {(r["risk"], r["expected_value"], r["multiplier"], r["win_probability"]) for r in rows} == {
        (risk, value, None, None) for risk, value in (("low", "-0.02"), ("medium", "-0.025"), ("high", "-0.03"))
    }


def test_the_table_of_one_bet_is_its_paytable():
    slots = odds("laserblast --risk low --rows 8 --table")
    assert [slot["multiplier"] for slot in slots] == "5 1.9 1.1 1 0.6 1 1.1 1.9 5".split()
    assert [Fraction(slot["probability"]) * 256 for slot in slots] == [1, 8, 28, 56, 70, 56, 28, 8, 1]
    assert slots[0]["net_multiplier"] == "4.9"


def test_roobet_gives_the_published_multipliers_and_values(roobet):
    published = {(1, 1): "1.01", (1, 5): "1.21", (3, 5): "1.96", (10, 3): "4.9", (2, 4): "1.39", (4, 2): "1.39"}
    published |= {(13, 12): "5044291", (12, 13): "5044291", (1, 15): "2.43"}
    assert len(roobet) == 300
    assert {cell: roobet[cell]["multiplier"] for cell in published} == published
    assert (roobet[1, 1]["expected_value"], roobet[13, 12]["expected_value"]) == ("-0.0304", "-0.03")
    assert percent(roobet[10, 3]["expected_value"], 2) == Fraction("-3.07")
    assert percent(roobet[10, 3]["win_probability"], 2) == Fraction("19.78")
    assert round(1 / Fraction(roobet[13, 12]["win_probability"])) == 5_200_300


def test_roobet_has_the_published_best_and_worst_bets(roobet):
    values = {cell: Fraction(row["expected_value"]) for cell, row in roobet.items()}
    assert (max(values.values()), min(values.values())) == (Fraction("-0.027"), Fraction("-0.034"))
    assert {cell for cell, value in values.items() if value == Fraction("-0.027")} == {(2, 4), (4, 2)}
    assert {cell for cell, value in values.items() if value == Fraction("-0.034")} == {(1, 2), (1, 4), (2, 1), (4, 1)}


def test_ten_cells_fall_on_a_half(roobet):
    halves = [
        cell for cell in roobet if "on a half" in str(odds("roobet-mines --mines {} --tiles {}".format(*cell))["notes"])
    ]
    assert len(halves) == 10
    assert (1, 15) in halves


@pytest.mark.parametrize("cell", [(0, 1), (25, 1), (3, 0), (3, 23)])
def test_mines_outside_the_rules_are_invalid(cell):
    assert run("odds", "roobet-mines", "--mines", cell[0], "--tiles", cell[1]).status == 2


def test_even_one_cent_exceeds_the_cap_on_the_longest_odds():
    report = odds("roobet-mines --mines 13 --tiles 12 --stake 0.01")
    assert (report["multiplier"], report["max_payout"], report["max_uncapped_stake"]) == ("5044291", "20000", "0")
    assert float(report["expected_value"]) == pytest.approx(2_000_000 / 5_200_300 - 1)


def test_the_cap_begins_one_cent_above_the_largest_uncapped_stake():
    under, over = (odds(f"roobet-mines --mines 10 --tiles 3 --stake {stake}") for stake in ("4081.63", "4081.64"))
    assert (under["max_uncapped_stake"], under["is_capped"], under["max_payout"]) == ("4081.63", False, "19999.987")
    assert (over["is_capped"], over["max_payout"]) == (True, "20000")


@pytest.mark.parametrize(
    ("bet", "probability"),
    [
        ("cointoss", 1 / 2),
        ("dice --cap 70", 3 / 10),
        ("betswirl.roulette --numbers 18", 18 / 37),
        ("weighted --weights 1,2,1 --multipliers 2,0,2", 1 / 2),
    ],
)
def test_betswirl_charges_its_edge_on_the_gross_and_the_pool_keeps_its_share(bet, probability):
    report = odds(f"{bet} --house-edge-bps 333 --lp-share-bps 2500")
    pool_loss = (1 - 0.0333 / 4) / probability - 1
    assert report["expected_value"] == "-0.0333"
    assert [
        float(report[name]) for name in ("win_probability", "multiplier", "standard_deviation", "kelly_fraction")
    ] == (pytest.approx([probability, 1 / probability, 0.9667 * sqrt(1 / probability - 1), 0.0333 / 4 / pool_loss]))


def test_keno_pays_a_third_of_the_stake_on_average_for_each_count_of_two_picks():
    # Of the 10 ways to draw 2 of 5 balls, 3 match no pick, 6 match one, and 1 matches both.
    rows = odds("keno --balls 5 --draws 2 --picks 2 --house-edge-bps 0 --table")
    assert [(row["probability"], row["multiplier"]) for row in rows] == [
        *(("0.3", "1.1111"), ("0.6", "0.5555"), ("0.1", "3.3333"))
    ]


def test_weights_may_be_as_large_as_the_contracts_64_bits():
    third = (2**64 - 1) // 3
    small, large = (
        odds(f"weighted --weights {weights} --multipliers 0,4 --house-edge-bps 400")
        for weights in ("3,1", f"{3 * third},{third}")
    )
    # The pool wins 1 three times in four, or loses 2.84: k = (0.75 − 0.71) / 2.84.
    assert float(large["kelly_fraction"]) == float(small["kelly_fraction"]) == pytest.approx(1 / 71)


def test_the_kelly_fraction_maximises_the_growth_of_the_pool():
    report = odds("weighted --weights 5,3,2 --multipliers 0,1.5,2.75 --house-edge-bps 400")

    def growth(k):
        return sum(p * log(1 + k * (1 - 0.96 * m)) for p, m in ((0.5, 0), (0.3, 1.5), (0.2, 2.75)))

    kelly = float(report["kelly_fraction"])
    assert growth(kelly) > max(growth(kelly - 1e-5), growth(kelly + 1e-5))


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ("flipper", 2),
        ("dontfallin", 300),
        ("dontfallin --mines 3", 22),
        ("roobet-mines --tiles 20", 5),
        ("laserblast --rows 16", 3),
        ("dice --house-edge-bps 100", 99),
        ("roulette --house-edge-bps 100", 36),
        ("keno --balls 40 --draws 39 --house-edge-bps 100", 39),
        ("weighted --weights 1,0 --multipliers 0,0 --house-edge-bps 100", 2),
    ],
)
def test_a_table_covers_the_choices_left_out_as_json_csv_and_text(options, count):
    rows, arguments = odds(f"{options} --table"), ["odds", *options.split(), "--table"]
    as_text = [{name: "" if value is None else str(value) for name, value in row.items()} for row in rows]
    assert len(rows) == count
    assert list(csv.DictReader(run(*arguments, "--csv").out.splitlines())) == as_text
    assert len(run(*arguments).out.splitlines()) == count + 1


def test_people_see_percentages_and_the_notes():
    shown = run("odds", "roobet-mines", "--mines", 1, "--tiles", 15).out
    assert all(part in shown for part in ("Roobet Mines, mines 1, tiles 15", " 40%", " 2.43", " -2.8%", "on a half"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fliper", "Did you mean flipper?"),
        ("flipper 3", "one argument too many"),
        ("flipper --mines 3", "flipper takes no --mines"),
        ("flipper --lp-fee-bps 9950", "more than the whole payout"),
        ("flipper --bankroll 1,000", "written like 1250.50"),
        ("flipper --bankroll 1e999999999", "written like 1250.50"),
        ("flipper --stake 0", "above 0"),
        ("flipper --json --csv", "not both"),
        ("quantum", "quantum needs --chance"),
        ("quantum --chance 95.01", "from 0.1 to 95"),
        ("quantum --chance 0.495", "in steps of 0.01"),
        ("quantum --chance nan", "from 0.1 to 95"),
        ("dontfallin --mines 20 --tiles 6", "--tiles is '6'. It must be a whole number from 1 to 5."),
        ("dontfallin --tiles 25 --table", "from 1 to 24"),
        ("laserblast --risk wild --rows 8", "one of low, medium, high"),
        ("laserblast --risk low --rows 7", "from 8 to 16"),
        ("roobet-mines --mines 1 --tiles 1 --stake 0.001", "least bet is $0.01"),
        ("roobet-mines --mines 1 --tiles 1 --lp-fee-bps 1", "takes no --lp-fee-bps"),
        ("cointoss", "needs --house-edge-bps"),
        ("cointoss --house-edge-bps 3501", "from 0 to 3500"),
        ("keno --balls 15 --draws 5 --picks 6 --house-edge-bps 1", "from 1 to 5"),
        ("weighted --weights 1,2 --multipliers 1 --house-edge-bps 1", "one of each"),
        ("weighted --weights 0 --multipliers 1 --house-edge-bps 1", "all 0"),
        ("fit", "takes a FILE"),
    ],
)
def test_a_wrong_option_is_named(arguments, message):
    result = run("odds", *arguments.split())
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_the_command_needs_no_configuration_and_loads_nothing_slow(tmp_path):
    script = "import sys; from countroom.__main__ import execute; execute(['odds', 'flipper']); print(*sys.modules)"
    words = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()
    assert words[0] == "Flipper"
    assert not {"countroom.config", "indexer.settings", "verifier.settings", "psycopg"} & set(words)


def test_the_endpoint_is_open_and_gives_the_commands_answers(project):
    chain = Chain()
    Yolo(chain)
    with Node(chain) as node:
        server = project.follow(chain, node).start("serve")

    def get(path):
        return server.get(path if "://" in path else f"/api/v1/odds/{path}", token=None)

    assert get("quantum?chance=49.5&lp_fee_bps=150&stake=").json() == odds("quantum --chance 49.5 --lp-fee-bps 150")
    assert get("roobet-mines?table=true").json() == odds("roobet-mines --table")

    chances, path = [], "quantum?table=true"
    while path:
        page = get(path)
        chances += [Fraction(row["chance"]) for row in page.json()]
        path = page.headers.get("Link", "").partition(">")[0].removeprefix("<")
    assert chances == [Fraction(hundredths, 100) for hundredths in range(10, 9_501)]

    refusals = {"fit": 404, "%00": 404, "quantum": 400, "flipper?lp_fee=5": 400, "flipper?table=maybe": 422}
    refusals |= {f"dice?cap={'9' * 5_000}": 400, "quantum?chance=%ff%00": 400, "flipper?%ed%a0%80=1": 400}
    assert {path: get(path).status for path in refusals} == refusals
    documented = server.get("/openapi.json").json()["paths"]["/api/v1/odds/{game}"]["get"]
    assert set(documented["responses"]) == {"200", "400", "404", "422"}
