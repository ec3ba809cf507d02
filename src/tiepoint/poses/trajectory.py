"""Trajectory files in the forms of the TUM RGB-D, KITTI odometry and EuRoC MAV data sets."""

import re
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from tiepoint import checks
from tiepoint.errors import InputError
from tiepoint.files import FilePath
from tiepoint.poses.forms import BadPoseError, matrix_rows, unit_rows
from tiepoint.poses.metric import LARGEST
from tiepoint.tables import Table, read_table

_POSE = ("tx", "ty", "tz", "qx", "qy", "qz", "qw")
_COLUMNS = {
    "tum": ("time", *_POSE),
    "kitti": ("r11", "r12", "r13", "tx", "r21", "r22", "r23", "ty", "r31", "r32", "r33", "tz"),
    "euroc": ("time", "tx", "ty", "tz", "qw", "qx", "qy", "qz"),
}
FORMATS = tuple(_COLUMNS)
_EUROC_WITH_VELOCITIES = 17

_QUATERNION = r"(q|r|quat|quaternion|rot|rotation|(.*\.)?orientation|q_rs)[ _.]?"
# How headers spell the columns, once a unit has been taken off.
_SPELLINGS = {
    "time": r"[#%]? ?(t|ts|time|(time[ _]?)?stamps?)",
    **{f"t{axis}": rf"(t|p|pos|(.*\.)?position|p_rs_r)?[ _.]?{axis}" for axis in "xyz"},
    **{f"q{axis}": rf"{_QUATERNION}{axis}" for axis in "xyz"},
    "qw": rf"({_QUATERNION})?w|q_?0",
}
_SCALAR_FIRST = re.compile(r"(?i)\bq_?w\W+q_?x\b|\bw\W*x\W*y\W*z\b")
_UNIT = re.compile(r" ?[\[(]([^\[(]*)[\])]$|[ _]([mnµu]?s|sec|m)$")
_NANOSECONDS = {"ms": 10**6, "us": 10**3, "µs": 10**3, "ns": 1} | dict.fromkeys(
    ("s", "sec", "seconds"), 10**9
)
_LATEST = 9.2e18  # what an int64 holds
_DATE_IN_NANOSECONDS = 1e17  # 1973; in any other unit it is too late for an int64
_LONGEST_RUN_SECONDS = 1e7
# Rounding to two decimals stays within this. More means that the columns are something else.
_NORM_TOLERANCE = 0.02


@dataclass(frozen=True, eq=False, repr=False)
class Trajectory:
    """The poses of a file, in its order.

    Attributes:
        poses: (N, 7) float64 rows of tx ty tz qx qy qz qw, with unit quaternions.
        timestamps: (N,) int64 nanoseconds, or None if the file has no times.
    """

    poses: NDArray[np.float64]
    timestamps: NDArray[np.int64] | None = None

    def __len__(self) -> int:
        return len(self.poses)

    def __repr__(self) -> str:
        return f"<Trajectory: {len(self)} poses>"


def read_poses(path: FilePath, *, format: str | None = None) -> Trajectory:
    """Read a TUM, KITTI or EuRoC trajectory. A bad row is an InputError with its line number.

    Args:
        path: A text file with a pose on each line.
        format: "tum" (seconds, tx ty tz qx qy qz qw), "kitti" (a 3 × 4 matrix, row by row) or "euroc"
            (nanoseconds, tx ty tz qw qx qy qz, and any further columns). By default the header's names
            decide, or else the number of columns.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = pathlib.Path(folder, "run.txt").write_text("1.5 7 8 9 0 0 0 1")
        ...     trajectory = read_poses(pathlib.Path(folder, "run.txt"))
        >>> trajectory.poses, trajectory.timestamps
        (array([[7., 8., 9., 0., 0., 0., 1.]]), array([1500000000]))
    """
    if format is not None:
        checks.choice("format", format, FORMATS)
    table = read_table(path)
    columns = {} if format else _named_columns(table)
    if not columns.keys() >= set(_POSE):
        format = format or _format_by_width(table, columns)
        columns = _standard_columns(table, format, columns)
    wanted = range(12) if format == "kitti" else [columns[name] for name in _POSE]
    poses = table_poses(table, table.numbers(wanted))
    return Trajectory(poses, _timestamps(table, columns["time"], format) if "time" in columns else None)


def table_poses(table: Table, values: NDArray[np.float64]) -> NDArray[np.float64]:
    """(N, 7) unit rows for a table's (N, 7) rows or (N, 12) matrices. A bad one is reported by its line."""
    try:
        if values.shape[1] == 12:
            return np.asarray(unit_rows(matrix_rows(values.reshape(-1, 3, 4))))
        norms = np.hypot.reduce(values[:, 3:].clip(-LARGEST, LARGEST), axis=1)
        for row in np.flatnonzero(abs(norms - 1) > _NORM_TOLERANCE)[:1]:
            problem = f"has a quaternion of length {norms[row]:.3g}, not 1; name its columns in a header"
            raise BadPoseError(row, problem)
        return np.asarray(unit_rows(values))
    except BadPoseError as error:
        raise table.error(error.row, f"the pose {error.problem}") from None


def check_scalar_last(table: Table) -> None:
    """Before unnamed columns are taken as qx qy qz qw, check that no remark says otherwise."""
    if said := _SCALAR_FIRST.search(table.preamble):
        raise InputError(
            f"{table.path} mentions {said[0]!r}, so the quaternion's order is unclear; "
            "add a header with one name for each column, such as x y z qw qx qy qz"
        )


def _named_columns(table: Table) -> dict[str, int]:
    """The columns whose names in the header we know."""
    columns: dict[str, int] = {}
    for column, name in enumerate(table.header or ()):
        for meaning, spelling in _SPELLINGS.items():
            if re.fullmatch(spelling, _UNIT.sub("", name)) and columns.setdefault(meaning, column) != column:
                raise InputError(
                    f"{table.path}: columns {columns[meaning] + 1} and {column + 1} are both named as "
                    f"{meaning}; rename one, or name the format"
                )
    return columns


def _format_by_width(table: Table, named: dict[str, int]) -> str:
    width = len(table.rows[0])
    if width == len(_COLUMNS["kitti"]):
        return "kitti"
    if width == _EUROC_WITH_VELOCITIES:
        return "euroc"
    if width != len(_COLUMNS["tum"]):
        raise table.error(
            0,
            f"{width} columns fit no format: TUM has 8, KITTI 12 and EuRoC 8 or 17; "
            f"add a header that names the columns {' '.join(_POSE)}",
        )
    times = table.numbers([0])
    if abs(times).max() > _LATEST / _NANOSECONDS["s"] or np.ptp(times) > _LONGEST_RUN_SECONDS:
        raise table.error(
            int(abs(times).argmax()),
            "the time is not in seconds, so the quaternion's order is unclear; "
            "name the format: 'euroc' has qw first, and 'tum' last",
        )
    if "qw" not in named:
        check_scalar_last(table)
    return "tum"


def _standard_columns(table: Table, format: str, named: dict[str, int]) -> dict[str, int]:
    """The format's columns, if the table has them and its header does not say otherwise."""
    names, width = _COLUMNS[format], len(table.rows[0])
    if width < len(names) or (width > len(names) and format != "euroc"):
        raise table.error(0, f"format {format!r} has the columns {' '.join(names)}, but there are {width}")
    columns = {name: column for column, name in enumerate(names)}
    for name, column in named.items():
        if columns.get(name) != column:
            raise InputError(
                f"{table.path}: the header has {name} in column {column + 1}, unlike format {format!r}; "
                f"name all of the columns {' '.join(_POSE)}, or name the format"
            )
    return columns


def _timestamps(table: Table, column: int, format: str | None) -> NDArray[np.int64]:
    """Exact nanoseconds. The unit is the header's, or else the format's."""
    times, header = abs(table.numbers([column])[:, 0]), table.header or [""] * (column + 1)
    found = _UNIT.search(header[column])
    if unit := found and (found[1] or found[2]):
        if unit not in _NANOSECONDS:
            raise table.unclear("give the time in s, ms, us or ns")
        scale = _NANOSECONDS[unit]
    elif format == "euroc" or "p_rs_r_x" in " ".join(header) or times.min() > _DATE_IN_NANOSECONDS:
        scale = _NANOSECONDS["ns"]
    else:
        scale = _NANOSECONDS["s"]
    for row in np.flatnonzero(times > _LATEST / scale)[:1]:
        raise table.error(row, "the time is too large; name its unit in a header, as in 'time [us]'")
    return np.array([round(Decimal(text) * scale) for text in table.numerals([column])], np.int64)
