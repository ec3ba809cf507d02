import numpy as np
import pytest

from tiepoint import InputError
from tiepoint.tables import read_table, split_rows


@pytest.fixture
def saved(tmp_path):
    def saved(text):
        (tmp_path / "table.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / "table.csv"

    return saved


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1.5,-2\n30,4.25\n",
        "\ufeffX, Y\r\n1.5, -2\r\n30, 4.25",
        "x;y\r1,5;-2\r30;4,25\r",
        "sep=;\nx;y;\n1,5;−2;\n;;\n30;4,25;\n",
        "x\ty\n1,5\t-2\n30\t\t4,25\n",
        "x y\n1,5 -2\n30 4,25\n",
        "x | y\n1.5 | -2\n30 | 4.25\n",
        '"x","y"\n"1,5","-2"\n"30","4,25"\n',
        '"x" "y"\n"1.5" "-2"\n"30" "4.25"\n',
        "Points of run 3, left camera\n\nx,y\n1.5,-2\n\n30,4.25\n\n",
        "Run 3\nx y\n  +1.5   -2.\n 3E1  4.25\n",
        "# by hand\n# x y\n1.5 -2  # a corner\n# 7 8\n30 4.25\n",
        "# columns: x, y\n# -----\n1.5 -2\n30 4.25\n",
        "x y\n1.5,-2\n30,4.25\n",
        "x,y\n% in pixels, roughly\n1.5,-2\n30,4.25\n",
    ],
)
def test_ways_to_write_one_table(saved, text):
    table = read_table(saved(text))
    assert table.header == ["x", "y"]
    np.testing.assert_array_equal(table.numbers([0, 1]), [[1.5, -2], [30, 4.25]])


@pytest.mark.parametrize(
    "above", ["", "Corners of plate 7\n", "# picked by hand\n", "Source: camera\n", "0 1\n"]
)
def test_no_header(saved, above):
    table = read_table(saved(f"{above}1 2\n\n3 4\n"))
    assert (table.header, table.rows) == (None, [["1", "2"], ["3", "4"]])
    assert table.lines == [1 + bool(above), 3 + bool(above)]


@pytest.mark.parametrize("separator", ",;\t ")
@pytest.mark.parametrize("text", ["0,1\n40.5,44\n0,1\n", ",0,1\n3,40.5,44\n7,0,1\n"])
def test_the_numbers_that_pandas_gives_columns_and_rows_are_no_data(saved, text, separator):
    table = read_table(saved(text.replace(",", separator)))
    assert (table.header, table.rows, table.lines) == (None, [["40.5", "44"], ["0", "1"]], [2, 3])


def test_below_a_header_zero_and_one_are_data(saved):
    assert read_table(saved("x,y\n0,1\n2,3\n")).rows == [["0", "1"], ["2", "3"]]


@pytest.mark.parametrize(
    ("text", "header"),
    [
        ("y [px] x [px]\n1 2\n", ["y [px]", "x [px]"]),
        ("Pos Y\tPos X\n1\t2\n", ["pos y", "pos x"]),
        ("My points\nx y\npx px\n1 2\n", ["x [px]", "y [px]"]),
        ("#id,x,y\n-,[mm],MM\n0,1,2\n", ["id", "x [mm]", "y [mm]"]),
        (",x,y\n0,1,2\n", ["", "x", "y"]),
        ("#,x,y\n0,1,2\n", ["#", "x", "y"]),
        (" \tX\tY\n1\t40.5\t44\n2\t52\t47\n", ["", "x", "y"]),
        ("Results\n\tx\ty\n3\t40\t44\n7\t52\t47\n", ["", "x", "y"]),
        ("\tx\ty\n\t1\t2\n", ["", "x", "y"]),
        ("id\tlabel\tx\ty\n1\t\t40\t44\n2\t\t52\t47\n", ["id", "label", "x", "y"]),
        ("x\t\ty\n1\t\t2\n1000.5\t2\n", ["x", "y"]),
        ("\tx\ty\tnote\n1\t40\t44\n", None),
        ("x,y,note\n1,2,\n3,4,\n5,6,crack\n", ["x", "y", "note"]),
    ],
)
def test_headers(saved, text, header):
    assert read_table(saved(text)).header == header


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1O,2\n3,4\n5,6\n", "line 1: '1O' in column 1 is not a number"),
        ("1O,2\n#a,b\n3,4\n5,6\n", "line 1: '1O'"),
        ("x,y\n?,?\n3,4\n", "line 2: '\\?'"),
        ("x,y\nNA,NA\n3,4\n", "line 2: 'NA'"),
        ("x,y\n1,2\n3,\n5,6\n", "line 3: '' in column 2"),
        ("1,2\n3,nan\n", "line 2: 'nan' in column 2 is not a finite"),
        ("1,2\n3,1_0\n", "line 2: '1_0'"),
        ("1,2\nx,y\n3,4\n", "line 2: 'x'"),
        ("1;2\n3,4\n5,6\n", "line 1: expected 2 columns but found 1"),
        ("1,2\n3,4,5\n6,7\n", "line 2: expected 2 columns but found 3"),
        ("x,y\n1,5,2,5\n", "line 1: expected 4 columns but found 2"),
        ("1,234;5\n6;7\n", "line 1: '1,234' .* thousands"),
        ("1.5;2\n3,5;4\n", "line 2: '3,5' .* others? numbers have a point"),
        ("x,y\n", "no rows of numbers"),
        ("", "no rows of numbers: it is empty"),
        ("(1, 2)\n(3, 4)\n", r"no rows of numbers: .*'\(3'"),
        ("x,y\n٣,4\n", "line 2: '٣'"),
        (",label,x,y\n1,,10,20\n2,,30,40\n3,Mean,20,30\n", "line 4: 'Mean' seems to sum up"),
        ("id,x,y\n1,10,20\n2,30,40\nTotal,40,60\n", "line 4: 'Total' seems to sum up"),
        pytest.param("1 2\n3 4\n" + "5" * 100_000 + "z 6\n", "line 3: '555", id="endless digits"),
        pytest.param("1 2\n3 4\n5" + " # (a" * 50_000 + '"', "line 3: expected 2", id="endless marks"),
        ("1,2\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(text)).numbers([0, 1])


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*none\.csv"):
        read_table(tmp_path / "none.csv")


def test_names_beside_numbers(saved):
    table = read_table(saved('a.jpg 1,5 2\n"b c.jpg" 3 4\n'))
    assert [row[0] for row in table.rows] == ["a.jpg", "b c.jpg"]
    np.testing.assert_array_equal(table.numbers([2, 1]), [[2, 1.5], [4, 3]])


@pytest.mark.parametrize("text", ["a 1.jpg,b.jpg\n", "a 1.jpg\tb.jpg\n", '"a 1.jpg" b.jpg\n'])
def test_names_alone(saved, text):
    assert split_rows(saved(text)) == [(1, ["a 1.jpg", "b.jpg"], False)]


@pytest.mark.parametrize("cell", ["#VALUE!", "#DIV/0!", "#N/A", "#NAME?", "#####"])
def test_a_spreadsheets_failed_cell_is_no_comment(saved, cell):
    with pytest.raises(InputError, match="line 3"):
        read_table(saved(f"x,y\n1,2\n{cell},4\n5,6\n")).numbers([0, 1])
