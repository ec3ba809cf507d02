"""A testing machine's table, and the load and the time that it gives each frame."""

import re
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from tiepoint.cli.terminal import note, say
from tiepoint.cli.track.inputs import Series
from tiepoint.cli.track.options import Test
from tiepoint.correlation.points import Doubles
from tiepoint.errors import InputError
from tiepoint.tables import Row, Table, read_table, split_rows, table_of

# Headings are in lower case. German joins its words, as in "Standardkraft".
_LOAD = r"\b(load|force|charge|fuerza|carga|forza|carico)\b|kraft\b|^[fp]( \w+)?$"
_TIME = r"\b(time|timestamp|temps|tiempo|tempo|seconds)\b|zeit\b|^t( \w+)?$"
_FRAME = r"^(frame|image|img|picture|photo|bild|file)(name|s| (no|nr|num|number|index|id|name|count|\d))?$"
_NEWTONS = {"n": 1, "kn": 1e3, "dan": 10, "cn": 0.01, "mn": 1e-3, "newton": 1, "newtons": 1}
_NEWTONS |= {"lbf": 4.4482216, "lb": 4.4482216, "lbs": 4.4482216, "kip": 4448.2216, "kips": 4448.2216}
_NEWTONS |= {"kgf": 9.80665, "kg": 9.80665, "gf": 9.80665e-3}
_SECONDS = {"s": 1, "sec": 1, "secs": 1, "seconds": 1, "ms": 1e-3, "msec": 1e-3, "µs": 1e-6, "us": 1e-6}
_SECONDS |= {"min": 60, "h": 3600}
# The camera often runs on after the machine has stopped, but not for more than this share of the frames.
_UNCOVERED_SHARE = 0.25
_MOST_ROWS_ABOVE = 500


class Loads(NamedTuple):
    """The time in seconds and the load in newtons at the reference and each frame. Either may be unknown."""

    times: Doubles | None = None
    newtons: Doubles | None = None


def read_loads(test: Test, series: Series) -> Loads:
    """Join a table of loads to the frames, by time if the frames' times are known and otherwise by frame."""
    if not ((path := test.load) or test.fps or test.frame_times):
        return Loads()
    images = 1 + (series.count() or sum(1 for _ in series.names()))
    times = _frame_times(test, images)
    if path is None:
        return Loads(times)
    table = table_of(path, _from_header(split_rows(path)))
    newtons, timed = _newtons(table, test.load_column), _time_columns(table)
    if times is not None and timed:
        return Loads(times, _by_time(table, _seconds(table, timed[0]), newtons, times))
    if framed := _named(table.header, _FRAME):
        rows = _rows_by_frame(table, framed[0], series, images)
    elif len(newtons) == images:
        say(f"{path} has a row for each image, so they are joined in order")
        rows = list(range(images))
    else:
        remedy = (
            "give --fps or --frame-times to join them by time"
            if timed
            else "add a column named frame or time"
        )
        raise InputError(
            f"{path} has {len(newtons):,} rows for {images:,} images, with the reference; {remedy}"
        )
    return Loads(times, np.append(newtons, np.nan)[rows])


def _from_header(rows: list[Row]) -> list[Row]:
    """The rows from the readings' header on, with its units in it. A machine may put results above it."""
    headers = {at: cells for at, row in enumerate(rows[:_MOST_ROWS_ABOVE]) if (cells := _as_header(row))}
    if not headers:
        return rows
    longest = list(headers.values())[np.diff([*headers, len(rows)]).argmax()]
    # One that comes twice starts a second test, which must be reported.
    top = next(at for at, cells in headers.items() if cells == longest)
    header, *rest = rows[top:]
    units = [cell.strip("[]()-") for row in rest[:1] for cell in row.cells] + [""] * len(longest)
    if any(units[at].lower() in _NEWTONS for at in _named(longest, _LOAD)):
        longest = [f"{name} [{unit}]" if unit else name for name, unit in zip(longest, units, strict=False)]
        del rest[0]
    return [header._replace(cells=longest), *rest]


def _as_header(row: Row) -> list[str] | None:
    """Its cells, if they name a load and a time or a frame. The first may be the specimen's number."""
    cells = ["" if at == 0 and cell.isdigit() else cell for at, cell in enumerate(row.cells)]
    if row.comment or row._replace(cells=cells).numeric:
        return None
    loads, others = _named(cells, _LOAD), _named(cells, f"{_TIME}|{_FRAME}")
    return cells if loads and set(others) - set(loads) else None


def _words(heading: str) -> list[str]:
    return re.findall(r"[^\W_]+", heading.lower())


def _named(headings: list[str] | None, pattern: str) -> list[int]:
    bare = (" ".join(_words(re.sub(r"[\[(].*", "", heading))) for heading in headings or ())
    return [at for at, name in enumerate(bare) if re.search(pattern, name)]


def _time_columns(table: Table) -> list[int]:
    """The likeliest first, since T may be a temperature, and a time without a unit may be the clock's."""
    words = [_words(heading) for heading in table.header or ()]
    doubts = [(_SECONDS.keys().isdisjoint(own), own == ["t"]) for own in words]
    return sorted(_named(table.header, _TIME), key=doubts.__getitem__)


def _factor(table: Table, column: int, units: dict[str, float]) -> float | None:
    """That of the column's unit, if it states one."""
    heading = table.header[column] if table.header else ""
    # A prefix may stand apart, as in "k N". A factor, as in "10 N", makes it another unit.
    words = _words(re.sub(r"(?<![^\W_])([kmµ])[ _]+(?=[ns]\b)|([\[(][x×]? ?\d+) (?=\w)", r"\1\2", heading))
    if stated := [word for word in words if word in units]:
        return units[stated[-1]]
    if re.search(r"[\[(]\s*[^\s\])]", heading):
        raise InputError(
            f"the unit of the column {heading!r} in {table.path} must be one of {', '.join(units)}"
        )
    return None


def _newtons(table: Table, name: str | None) -> Doubles:
    if name is None:
        found = _named(table.header, _LOAD)
    else:
        wanted, headings = _words(name), [_words(heading) for heading in table.header or ()]
        found = [at for at, words in enumerate(headings) if words == wanted]
        found = found or [at for at, words in enumerate(headings) if words[: len(wanted)] == wanted]
    if len(found) != 1:
        remedy = "name the load's with --load-column" if table.header else "add a header, such as time,load"
        raise table.unclear(remedy)
    if (factor := _factor(table, found[0], _NEWTONS)) is None:
        note(f"The load in {table.path} has no unit, and is taken to be in newtons")
    elif factor == _NEWTONS["mn"] and "mN" not in table.preamble:
        if "MN" not in table.preamble:
            raise InputError(f"the load's unit in {table.path} may be milli- or meganewtons; write mN or MN")
        factor = 1e6
    return table.numbers(found)[:, 0] * (factor or 1)


def _seconds(table: Table, column: int) -> Doubles:
    times = table.numbers([column])[:, 0] * (_factor(table, column, _SECONDS) or 1)
    for row in np.flatnonzero(np.diff(times) < 0)[:1]:
        raise table.error(row + 1, "the time goes back; keep one test in the file, in the order of time")
    return times


def _frame_times(test: Test, images: int) -> Doubles | None:
    if test.frame_times is None:
        return np.arange(images) / test.fps + test.time_offset if test.fps else None
    table = read_table(test.frame_times)
    if not (timed := [0] if len(table.rows[0]) == 1 else _time_columns(table)):
        raise table.unclear("name the frames' times 'time' in a header")
    if len(times := _seconds(table, timed[0])) != images:
        raise InputError(
            f"{test.frame_times} has {len(times):,} times for {images:,} images; give the reference's too"
        )
    return times + test.time_offset


def _by_time(table: Table, logged: Doubles, newtons: Doubles, times: Doubles) -> Doubles:
    slack = np.ptp(logged) / max(len(logged) - 1, 1) / 2
    outside = (times < logged[0] - slack) | (times > logged[-1] + slack)
    spans = f"{table.path} runs from {logged[0]:g} to {logged[-1]:g} s"
    spans += f", and the frames from {times[0]:g} to {times[-1]:g} s"
    if outside.mean() > _UNCOVERED_SHARE:
        raise InputError(f"{spans}; check the frames' times, or shift them with --time-offset")
    if outside.any():
        note(f"{outside.sum():,} frames have no load, since {spans}")
    return np.where(outside, np.nan, np.interp(times, logged, newtons))


def _rows_by_frame(table: Table, column: int, series: Series, images: int) -> list[int]:
    """The row of each image, or -1 for a reference that has none."""
    cells = [row[column] for row in table.rows]
    if any(re.search(r"[^\d\s.,e+-]", cell, re.IGNORECASE) for cell in cells):
        keys: list[object] = [PureWindowsPath(cell).name.lower() for cell in cells]
        wanted: list[object] = [Path(name).name.lower() for name in (series.reference_name, *series.names())]
    else:
        keys = list(numbers := table.numbers([column])[:, 0].tolist())
        # With a row for each image, the first is the reference's, whatever its number.
        first = int(min(numbers)) if len(numbers) == images else 0
        wanted = list(range(first, first + images))
        if min(numbers) > 0 and len(numbers) > images:
            raise InputError(
                f"{table.path} has more frames than the {images:,} images; number the reference 0"
            )
    rows: dict[object, int] = {}
    for row, key in enumerate(keys):
        if rows.setdefault(key, row) != row:
            raise table.error(row, f"frame {cells[row]} has a load already; keep one row for each frame")
    for key in (key for key in wanted[1:] if key not in rows):
        raise InputError(
            f"{table.path} has no row for frame {key}, of {images - 1:,} after the reference; add it"
        )
    return [rows.get(key, -1) for key in wanted]
