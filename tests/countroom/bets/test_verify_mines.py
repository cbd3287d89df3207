import json

import pytest

from tests.harness import run


@pytest.fixture
def verify(tmp_path):
    def verify(rows, *options):
        (tmp_path / "bets.csv").write_text(f"mines,tiles,stake,payout\n{rows}\n")
        return run("verify", tmp_path / "bets.csv", "--game", "roobet-mines", *options)

    return verify


@pytest.mark.parametrize(
    "row",
    [
        "1,1,100,101",
        "1,5,100,121",
        "10,3,2.50,12.25",
        "2,4,100,139",
        "1,15,100,243",
        "13,12,0.01,20000",
        "3,5,1,0",
        "3,0,1,0",
        "3,5,0.10,0.196",
        "3,5,0.10,0.19",
        "3,5,0.10,0.2",
        "3,5,1.5,2.9400000000000004",
    ],
)
def test_a_right_bet_is_verified(verify, row):
    result = verify(row, "--json")
    assert (result.status, json.loads(result.out)["bets"]["verified"]) == (0, 1)


@pytest.mark.parametrize(
    ("row", "kind", "due_cents", "paid_cents"),
    [
        ("3,5,1,1.97", "rounding", "196", "197"),
        ("3,5,1,1.95", "rounding", "196", "195"),
        ("3,5,1,1.99", "multiplier", "196", "199"),
        ("3,5,1,2", "multiplier", "196", "200"),
        ("1,1,0.10,0.11", "rounding", "10", "11"),
        ("3,5,0.10,0.195", "rounding", "19.6", "19.5"),
        ("1,15,100,242", "rounding", "24300", "24200"),
        ("3,5,100,195", "multiplier", "19600", "19500"),
        ("13,12,0.01,50442.91", "multiplier", "2000000", "5044291"),
        ("25,1,1,0", "invalid_bet", None, "0"),
        ("3,23,1,5", "invalid_bet", None, "500"),
        ("3,0,1,1", "invalid_bet", None, "100"),
        ("3,5,0.005,0", "invalid_bet", None, "0"),
        ("3,5,1,-1", "invalid_bet", None, "-100"),
    ],
)
def test_a_wrong_bet_is_found_with_its_line(verify, row, kind, due_cents, paid_cents):
    result = verify(f"3,5,1,1.96\n{row}", "--json")
    [finding] = json.loads(result.out)["findings"]
    assert (result.status, finding["line"], finding["kind"]) == (1, 3, kind)
    assert (finding["expected"].get("payout"), finding["actual"]["payout"]) == (due_cents, paid_cents)


def test_people_read_dollars(verify):
    sentence = "Mines paid $2.50 where $1.96 was due ($1.00 at multiplier 1.96). The house lost $0.54."
    assert f"critical  multiplier  line 2\n  {sentence}" in verify("3,5,1,2.5").out


def test_a_table_with_no_bet_is_bad_input(verify):
    assert verify("").status == 2
