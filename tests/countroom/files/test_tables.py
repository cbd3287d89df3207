from decimal import Decimal

import pytest

from countroom.config import read_sheet
from countroom.files.tables import read_table
from verifier.casinos.yolo.paytables import SHEET
from verifier.errors import InputError


@pytest.fixture
def write(tmp_path):
    def write(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def read(path):
    return [(row.integer("count"), row.number("net_win")) for row in read_table(path, ["count", "net_win"])]


@pytest.mark.parametrize(
    "text",
    [
        "count,net_win\n3,1234.5\n",
        "\ufeffCount,Net Win\r\n3,1234.5\r\n",
        "count,net_win\r3,1234.5",
        'Wins, "all" of them\n\n,,\n NET-WIN ($) ,note, count \n\n"$1,234.50","two\nlines",3.0\n,,\n',
        "sep=;\ncount;net_win\n3;1.234,50 €\n",
        "count\tnet_win (USD)\n3\t1\u202f234,5\n",
        "count;net_win\n3;1'234.50\n",
        "count,net_win\n3,1.2345E+03\ncount,net_win\n",
        "count,net_win\n3,1234.5×,,\nTotal,1234.5\n",
    ],
)
def test_every_spelling_gives_the_same_row(write, text):
    assert read(write(text)) == [(3, Decimal("1234.5"))]


def test_a_row_keeps_its_line_and_its_written_places(write):
    [row] = read_table(write('Title\n\nnote,x\n\n"a\nb",4.90x\n'), ["x"])
    assert (row.line, str(row.number("x"))) == (5, "4.90")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("count,net_win\n1,1.234\n", "1.234"),
        ("count;net_win\n1;1.234\n1;0,5\n", "1234"),
        ("count;net_win\n1;1,234\n1;0,5\n", "1.234"),
        ('count,net_win\n1,"1,234"\n1,0.5\n', "1234"),
        ("count;net_win\n1;0,125\n", "0.125"),
        ("count;net_win\n1;($2.50)\n", "-2.5"),
    ],
)
def test_the_tables_other_numbers_settle_the_decimal_mark(write, text, value):
    assert read(write(text))[0][1] == Decimal(value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("count;net_win\n1;1.234\n", "line 2: net_win is '1.234', which is ambiguous. Write 1234 or 1.2340,"),
        ('count,net_win\n1,"1,234"\n', "ambiguous"),
        ("count;net_win\n1;0.5\n1;0,5\n1;1,234\n", "line 4: net_win is '1,234', which is ambiguous"),
        ("count,net_win\n1,1,50\n", "line 2: there are 3 cells under 2 headings"),
        ('count,net_win,note\n1,1,"open\n2,2,\n', "line 2: this is not valid CSV"),
        ("count,net_win\n1,NaN\n", "'NaN', which is not a number"),
        ("count,net_win\n1,1e999999999\n", "not a number"),
        ("count,net_win\n1,5%\n", "not a number"),
        ("count,net_win\n1,1 5\n", "not a number"),
        ("count,net_win\nTotal,1\n1,1\n", "line 2: count is 'Total'"),
        ("count,net_win\n1\n", "net_win is empty"),
        ("count,net_win\n1.5,1\n", "not a whole number"),
        ("Title\ncount,win\n", "line 2: the table has no column named net_win"),
        ("count,Count,net_win\n", "two columns are named count"),
        ("", "holds no table"),
        ("count,net_win\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_what_cannot_be_read_for_certain_is_refused(write, content, message):
    with pytest.raises(InputError) as error:
        read(write(content))
    assert message in str(error.value)


def test_paytables_are_read_by_risk_and_rows(write):
    path = write("Risk;Rows;Note;Multipliers\nLow;2;ours;1,5 0,5 1,5\nhigh;1;;0x 2x\n")
    assert read_sheet(SHEET, path) == {
        ("low", 2): (Decimal("1.5"), Decimal("0.5"), Decimal("1.5")),
        ("high", 1): (0, 2),
    }


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("low,1,1 1\nLOW,1,0 2", "line 3: line 2 already has"),
        ("low,2,1 1", "2 rows need 3 multipliers"),
        ("low,1,-1 3", "-1 is negative"),
        ("low,1,1.00001 1", "finer than a basis point"),
        ("low,1,1e99 1", "above the limit"),
        ("low,0,1", "from 1 to 32"),
        ("low,33,1", "from 1 to 32"),
        ("wild,1,1 1", "low, medium, high"),
        ("", "no row"),
    ],
)
def test_a_wrong_paytable_is_refused(write, rows, message):
    with pytest.raises(InputError, match=message):
        read_sheet(SHEET, write(f"risk,rows,multipliers\n{rows}\n"))
