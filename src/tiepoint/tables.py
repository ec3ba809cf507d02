"""Text tables as people save or type them. A row is read or reported, never dropped.

`split_rows` cuts a file into cells. `read_table` then tells the rows of numbers from the words above them.
"""

import csv
import re
import reprlib
from collections import Counter
from collections.abc import Iterable, Sequence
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
_AXES = re.compile(r"(?i)(?=.*\b([tpq]?_?x|lon(gitude)?)\b).*\b([tpq]?_?y|lat(itude)?)\b")
_UNIT = re.compile(
    r"(?i)|[\[(].*[\])]|px|pixels?|([cmnµu]?[ms]|in|n)(/(mm|mm²|mm2|m|in|s|min))?|rad|deg|[-%#]"
    r"|secs?|min|h|([ckm]|da)n|lb[fs]?|kips?|kgf?|gf|[kmg]?pa|[kp]si|m?v|°c"
)
_WORD = re.compile(r'"([^"]*)"|(\S+(?: [\[(][^\W\d][^\])]{0,40}[\])])?)')  # "x [px]" is one word


class Row(NamedTuple):
    """A line's number, counted from 1, and its cells. Those of a comment follow its mark."""

    line: int
    cells: list[str]
    comment: bool

    @property
    def width(self) -> int:
        """The number of cells, without empty ones at the end."""
        return next((at for at in range(len(self.cells), 0, -1) if self.cells[at - 1]), 0)

    @property
    def numeric(self) -> int:
        """How many cells are numbers."""
        return sum(bool(_NUMBER.fullmatch(cell)) for cell in self.cells)


class Table(NamedTuple):
    """The cells of a file's rows, all of one length, and their line numbers."""

    path: FilePath
    header: list[str] | None  # in lower case, with any unit, as in "x [mm]"; a remark's may be prose
    rows: list[list[str]]
    lines: list[int]
    preamble: str  # the lines above the rows, each remark after a #

    def unclear(self, remedy: str) -> InputError:
        """The error for columns whose meaning is unknown."""
        found = f"they are named {self.header}" if self.header else f"there are {len(self.rows[0])}, unnamed"
        return InputError(f"cannot tell the columns of {self.path}: {found}; {remedy}")

    def error(self, row: int, problem: str) -> InputError:
        """The error for a problem in a row."""
        return InputError(f"{self.path}, line {self.lines[row]}: {problem}")

    def check_unmentioned(self, other_order: str, header: str) -> None:
        """Before columns are taken in their usual order, check that no remark matches this pattern."""
        if said := re.search(other_order, self.preamble, re.IGNORECASE):
            raise self.unclear(f"a remark mentions {said[0]!r}, so name each in a header, such as {header}")

    def numerals(self, columns: Sequence[int]) -> list[str]:
        """The cells of the columns, row by row, as Python spells numbers: for `int` or `Decimal`."""
        cells = [row[column] for row in self.rows for column in columns]
        for at, cell in enumerate(cells):
            if not _NUMBER.fullmatch(cell):
                raise self._bad_cell(columns, at, "is not a number; write it like 1234.5, or remove the row")
        if (at := next((at for at, cell in enumerate(cells) if "," in cell), -1)) >= 0:
            if any("." in cell for cell in cells):
                raise self._bad_cell(columns, at, "has a comma, but other numbers have a point; use points")
            others = (cell for row in self.rows for cell in row if "," in cell and _NUMBER.fullmatch(cell))
            if all(map(_MAYBE_THOUSANDS.fullmatch, others)):
                raise self._bad_cell(columns, at, "may have a decimal or a thousands comma; use a point")
        return [cell.replace(",", ".").replace("−", "-") for cell in cells]

    def numbers(self, columns: Sequence[int]) -> NDArray[np.float64]:
        """The columns, counted from 0, as a (rows, columns) array of finite numbers."""
        values = np.array(self.numerals(columns), np.float64)
        for at in np.flatnonzero(~np.isfinite(values))[:1]:
            raise self._bad_cell(columns, at, "is not a finite number; correct it, or remove the row")
        return values.reshape(-1, len(columns))

    def _bad_cell(self, columns: Sequence[int], at: int, problem: str) -> InputError:
        row, column = at // len(columns), columns[at % len(columns)]
        return self.error(row, f"{reprlib.repr(self.rows[row][column])} in column {column + 1} {problem}")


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
        if not line.removeprefix('"').startswith(marked):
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
    """That of most lines. A tie goes to the later lines, since titles come first."""
    votes = Counter(_separator_of(re.sub(r'"[^"]*"', "q", line)) for line in reversed(lines))
    separator = max(votes, key=votes.__getitem__, default=" ")
    if separator == " " and lines and "\t" in lines[-1] and " " not in lines[-1]:
        # Typed tables line up their columns with any run of tabs. In a program's, cells may be empty.
        top, *rest = (line for line in lines if "\t" in line)
        even = all(line.count("\t") == top.count("\t") for line in rest)
        if (even and not _NUMBER_START.match(top.strip())) or top[0] == "\t" != lines[-1][0]:
            return "\t"
    return separator


def _separator_of(line: str) -> str:
    words = line.split()
    if ";" in line or "|" in line:
        return ";" if ";" in line else "|"
    if "\t" in line and not re.search(r",\s", line):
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
    """Read a table with at least one row and one column of numbers. See `split_rows`."""
    return table_of(path, split_rows(path, names))


def table_of(path: FilePath, everything: list[Row]) -> Table:
    """The table in these rows of a file."""
    everything = _without_numbering(everything)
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
    widths = range(width, max(width, len(rows[sound].cells)) + 1)  # the last columns may be mostly empty
    for first in range(sound, 0, -1):
        if header := _headings(rows[first - 1], widths):
            break
    else:
        first = next(at for at, row in enumerate(rows) if at == sound or not _is_title(row, width))
        header = _remarked([row for row in everything if row.line < rows[first].line], widths)
    if header and _is_units(rows[first]):
        for at, unit in enumerate(rows[first].cells[: len(header)]):
            header[at] += f" [{unit.strip('[]()').lower()}]" if unit.strip("-") else ""
        first += 1
    rows, width = rows[first:], len(header) if header else width
    above = (row for row in everything if row.line < rows[0].line)
    preamble = "\n".join("#" * row.comment + " ".join(row.cells) for row in above)
    cells, lines = [row.cells[:width] for row in rows], [row.line for row in rows]
    table = Table(path, header, cells, lines, preamble)
    remedy = "or start it with # if it is a remark"
    for at, row in enumerate(rows):
        if not row.width <= width <= len(row.cells):
            raise table.error(at, f"expected {width} columns but found {row.width}; correct it, {remedy}")
    # Spreadsheets and ImageJ put statistics below the rows, labelled in one of the first two columns.
    for label in filter(_SUMMARY.fullmatch, cells[-1][:2]):
        raise table.error(-1, f"{label!r} seems to sum up the rows above; remove every such row, {remedy}")
    return table


def _without_numbering(rows: list[Row]) -> list[Row]:
    """Without the first line "0,1,…" and the row numbers that pandas writes for unnamed columns."""
    labels = list(filter(None, rows[0].cells)) if rows[1:] else []
    if len(labels) < 2 or labels != list(map(str, range(len(labels)))):
        return rows
    numbered = all(row.width > len(labels) and row.cells[0].isdigit() for row in rows[1:])
    return [row._replace(cells=row.cells[int(numbered) :]) for row in rows[1:]]


def _headings(row: Row, widths: range) -> list[str] | None:
    """The row's words, if it has a name for each column."""
    names = list(filter(None, row.cells))
    if row.width not in widths or row.numeric or len(set(names)) < len(names) or _is_units(row):
        return None
    if _NUMBER_START.match(names[0]) or names[0].endswith(":"):
        return None
    return [cell.lower() for cell in row.cells[: row.width]]


def _is_units(row: Row) -> bool:
    return all(map(_UNIT.fullmatch, row.cells))


def _remarked(above: Sequence[Row], widths: range) -> list[str] | None:
    """The names in the last remark that lists two axes, as "columns: y, x" does, or in the last line."""
    above = [row for row in above if (row.comment or row.cells[0]) and not _is_units(row)]
    listed = (re.sub(r"[,;|]", " ", " ".join(row.cells).rpartition(":")[2]) for row in reversed(above))
    names = _cells(next(filter(_AXES.match, listed), ""), " ")
    return _headings(Row(0, names, True), widths) or (_headings(above[-1], widths) if above else None)


def _is_title(row: Row, width: int) -> bool:
    """Whether it is prose, and neither a damaged row nor a header that does not fit the rows."""
    if (row.width == width and not row.cells[0].endswith(":")) or _NUMBER_START.match(row.cells[0]):
        return False
    return 2 * row.numeric < row.width and (row.width == 1 or max(map(len, row.cells)) > _LONGEST_SYMBOL)
