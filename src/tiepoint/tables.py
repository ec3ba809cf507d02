"""Text tables as people save or type them. A row is read or reported, never dropped.

`split_rows` cuts a file into cells, whatever they hold. `read_table` then tells the rows of a numeric table
from the title and the header above them.
"""

import csv
import re
import reprlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.errors import InputError
from tiepoint.files import FilePath, as_path

_SAMPLED_ROWS = 200  # these decide the separator and the number of columns
_LONGEST_SYMBOL = 2  # a line of words no longer than "qx" names columns
_NUMBER = re.compile(r"(?ai)[-+−]?((\d++[.,]?\d*+|[.,]\d++)(e[-+−]?\d{1,4})?|nan|inf(inity)?)")
_NUMBER_START = re.compile(r"[-+−]?[.,]?\d")
_MAYBE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")
# But "#,x,y" is a header, and "#VALUE!" or "#N/A" is a spreadsheet's failed cell.
_COMMENT_MARK = re.compile(r'^("?)(?!#N/A|#[A-Z/0]+[!?])(#++|%+|//)(?![,;\t])\s*')
_TRAILING_COMMENT = re.compile(r"\s#\s.*")
_SUMMARY = re.compile(r"(?i)((grand |sub)?totals?|sum|mean|average|median|sd|std|stdev|min|max):?")
_AXES = (r"(?i)\b([tpq]?_?x|lon|longitude)\b", r"(?i)\b([tpq]?_?y|lat|latitude)\b")
_QUOTED = re.compile(r'"[^"]*"')
_WORD = re.compile(r'"([^"]*)"|(\S+(?: [\[(][^\W\d][^\])]{0,40}[\])])?)')  # "x [px]" is one word


class Row(NamedTuple):
    """A line's number, counted from 1, and its cells. Those of a comment follow its mark."""

    line: int
    cells: list[str]
    comment: bool

    @property
    def width(self) -> int:
        """The number of cells, without empty ones at the end."""
        width = len(self.cells)
        while width and not self.cells[width - 1]:
            width -= 1
        return width

    @property
    def numeric(self) -> int:
        """How many cells are numbers."""
        return sum(bool(_NUMBER.fullmatch(cell)) for cell in self.cells)


@dataclass(frozen=True)
class Table:
    """The rows of a file, all of one length.

    Attributes:
        path: The file.
        header: The columns' names in lower case, or None. A comment just above the first row counts if it
            has a word for each column, so names that mean nothing to the caller may be prose. So does a
            remark that lists them, x and y among them. A row of units is joined on, as in "x [mm]".
        rows: The text of each row's cells.
        lines: Each row's line number.
        preamble: The words above the rows.
    """

    path: Path
    header: list[str] | None
    rows: list[list[str]]
    lines: list[int]
    preamble: str

    def unclear(self, remedy: str) -> InputError:
        """The error for columns whose meaning is unknown."""
        found = f"they are named {self.header}" if self.header else f"there are {len(self.rows[0])}, unnamed"
        return InputError(f"cannot tell the columns of {self.path}: {found}; {remedy}")

    def error(self, row: int, problem: str) -> InputError:
        """The error for a problem in a row."""
        return InputError(f"{self.path}, line {self.lines[row]}: {problem}")

    def numerals(self, columns: Iterable[int]) -> list[str]:
        """The cells of the columns, row by row, as Python spells numbers: for `int` or `Decimal`."""
        columns = list(columns)
        cells = [row[column] for row in self.rows for column in columns]

        def error(at: int, problem: str) -> InputError:
            row, column = divmod(at, len(columns))
            return self.error(row, f"{reprlib.repr(cells[at])} in column {columns[column] + 1} {problem}")

        for at, cell in enumerate(cells):
            if not _NUMBER.fullmatch(cell):
                raise error(at, "is not a number; write it like 1234.5, or remove the row")
        if commas := [at for at, cell in enumerate(cells) if "," in cell]:
            if any("." in cell for cell in cells):
                raise error(commas[0], "has a comma, but other numbers have a point; write all like 1234.5")
            others = (cell for row in self.rows for cell in row if "," in cell and _NUMBER.fullmatch(cell))
            if all(map(_MAYBE_THOUSANDS.fullmatch, others)):
                raise error(commas[0], "may have a decimal or a thousands comma; write it like 1234.5")
        return [cell.replace(",", ".").replace("−", "-") for cell in cells]

    def numbers(self, columns: Iterable[int]) -> NDArray[np.float64]:
        """The columns, counted from 0, as a (rows, columns) array of finite numbers."""
        columns = list(columns)
        values = np.array(self.numerals(columns), np.float64).reshape(len(self.rows), len(columns))
        for row, at in np.argwhere(~np.isfinite(values))[:1]:
            cell = f"{self.rows[row][columns[at]]!r} in column {columns[at] + 1}"
            raise self.error(row, f"{cell} is not a finite number; correct it, or remove the row")
        return values


def split_rows(path: FilePath, names: Iterable[str] = ()) -> list[Row]:
    """The lines of a UTF-8 file that hold anything, cut at tabs, semicolons, bars, commas or else spaces.

    A line that starts with one of `names`, such as "#1.jpg", is no comment.
    """
    marked = tuple(filter(_COMMENT_MARK.match, names))
    try:
        text = as_path("path", path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as text or CSV in UTF-8") from error
    lines = []
    for number, line in enumerate(text.split("\n"), 1):
        line, marks = line.strip(" "), 0
        if not (marked and line.removeprefix('"').startswith(marked)):
            line, marks = _COMMENT_MARK.subn(r"\1", line)
        if "#" in line and (remark := _TRAILING_COMMENT.search(line, line.rfind('"') + 1)):
            line = line[: remark.start()]
        if line.strip():
            lines.append((number, line, bool(marks)))
    separator = _separator([line for _, line, comment in lines if not comment][:_SAMPLED_ROWS])
    try:
        rows = [Row(number, _cells(line, separator), comment) for number, line, comment in lines]
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}") from error
    return [row for row in rows if row.width]


def _separator(lines: Sequence[str]) -> str:
    """The one that most lines have. A tie goes to the later lines, since titles come first."""
    votes = Counter(_separator_of(_QUOTED.sub("q", line)) for line in reversed(lines))
    return max(votes, key=votes.__getitem__, default=" ")


def _separator_of(line: str) -> str:
    words = line.split()
    if ";" in line or "|" in line:
        return ";" if ";" in line else "|"
    if "\t" in line and not re.search(r",\s", line):
        # Typed tables line up their columns with any run of tabs and spaces.
        return " " if all(map(_NUMBER.fullmatch, words)) else "\t"
    decimal_commas = len(words) > 1 and all(
        _NUMBER.fullmatch(word) and word == word.strip(",") for word in words if "," in word
    )
    return "," if "," in line and not decimal_commas else " "


def _cells(line: str, separator: str) -> list[str]:
    if separator != " ":
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    elif "\t" in line and " " in line.strip() and not any(map(_NUMBER.fullmatch, line.split())):
        return _cells(line, "\t")  # names with spaces in them
    else:
        cells = [quoted or word for quoted, word in _WORD.findall(line)]
    return [cell.strip() for cell in cells]


def read_table(path: FilePath, names: Iterable[str] = ()) -> Table:
    """Read a table that has numbers in at least one column, and at least one row. See `split_rows`."""
    everything = split_rows(path, names)
    rows = [row for row in everything if not row.comment]
    shapes = Counter((row.width, row.numeric) for row in reversed(rows[:_SAMPLED_ROWS]) if row.numeric)
    if not shapes:
        found = f"its last has the cells {reprlib.repr(rows[-1].cells)}" if rows else "it is empty"
        raise InputError(
            f"{path} has no rows of numbers: {found}; write bare numbers between commas, semicolons or spaces"
        )
    width, numeric = max(shapes, key=shapes.__getitem__)
    # Above the first sound row lie titles, the header, and perhaps damaged rows, which must be reported.
    sound = next(at for at, row in enumerate(rows) if row.numeric >= numeric)
    above = [row for row in everything if row.line < rows[sound].line and not _is_units(row)]
    # The last columns may be named and yet empty in most rows.
    header = _header(above, range(width, max(width, len(rows[sound].cells)) + 1))
    headings = None
    if header:
        rows, width = [row for row in rows if row.line > header.line], header.width
        headings = [cell.lower() for cell in header.cells[:width]]
        if len(rows) > 1 and _is_units(rows[0]):
            for at, unit in enumerate(rows.pop(0).cells[:width]):
                headings[at] += f" [{unit.strip('[]()').lower()}]" if unit.strip("-") else ""
    else:
        rows = rows[next(at for at, row in enumerate(rows) if at == sound or not _is_title(row, width)) :]
    _check_rows(path, rows, width)
    cells, lines = [row.cells[:width] for row in rows], [row.line for row in rows]
    return Table(Path(path), headings, cells, lines, " ".join(cell for row in above for cell in row.cells))


def _check_rows(path: FilePath, rows: Sequence[Row], width: int) -> None:
    remedy = "or start it with # if it is a remark"
    for row in rows:
        if not row.width <= width <= len(row.cells):
            raise InputError(
                f"{path}, line {row.line}: expected {width} columns but found {row.width}; "
                f"correct the row, {remedy}"
            )
    # Spreadsheets and ImageJ put statistics below the rows, labelled in one of the first two columns.
    for label in filter(_SUMMARY.fullmatch, rows[-1].cells[:2]):
        raise InputError(
            f"{path}, line {rows[-1].line}: {label!r} seems to sum up the rows above; remove every such row, "
            f"{remedy}"
        )


def _header(above: Sequence[Row], widths: range) -> Row | None:
    """The last line of names that has one for each column. A comment serves only if no other line does."""
    fitting = [row for row in above if row.width in widths and _is_names(row)]
    if plain := [row for row in fitting if not row.comment]:
        return plain[-1]
    if not all(row.comment or _is_title(row, widths[0]) for row in above):
        return None  # a damaged row, which must be reported
    if len(names := _listed_names(above)) in widths:
        return Row(above[-1].line, names, True)
    return next((row for row in fitting if row is above[-1]), None)


def _listed_names(above: Sequence[Row]) -> list[str]:
    """The words of the last remark that names two axes, such as "columns: y, x", whatever their separator."""
    for row in reversed(above):
        text = re.sub(r"[,;|]", " ", " ".join(row.cells).rpartition(":")[2])
        if all(re.search(axis, text) for axis in _AXES):
            return _cells(text, " ")
    return []


def _is_names(row: Row) -> bool:
    names = [cell for cell in row.cells if cell]
    return len(set(names)) == len(names) and not row.numeric and not _NUMBER_START.match(names[0])


def _is_units(row: Row) -> bool:
    """Whether it is like "s, m, m" or "[px], [px]", which some tables have below their header."""
    cells = [cell for cell in row.cells if cell]
    return all(re.fullmatch(r"(?i)[\[(].*[\])]|px|pixels?|[cmnµu]?[ms]|rad|deg|-", cell) for cell in cells)


def _is_title(row: Row, width: int) -> bool:
    """Whether it is prose, and neither a damaged row nor a header that does not fit the rows."""
    if row.width == width or _NUMBER_START.match(row.cells[0]):
        return False
    return 2 * row.numeric < row.width and (row.width == 1 or max(map(len, row.cells)) > _LONGEST_SYMBOL)
