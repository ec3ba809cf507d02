"""Trajectory files: those of the TUM RGB-D, KITTI and EuRoC data sets, of ROS, and any with a header."""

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

_POSITION = r"(t|p|pos|(.*[./_])?(position|translation)|p_rs_r)[ _./]?"
_QUATERNION = r"(q|r|quat|quaternion|rot|(.*[./_])?(orientation|rotation)|q_rs)[ _./]?"
_STAMP = r"((.*[./_])?stamp[./_])?"
# How headers spell the columns, once a unit has been taken off.
_SPELLINGS = {
    "time": r"[#%]? ?(t|ts|(__)?time|(time[ _]?)?stamps?)",
    **{f"t{axis}": rf"({_POSITION}|field\.)?{axis}" for axis in "xyz"},
    **{f"q{axis}": rf"{_QUATERNION}{axis}" for axis in "xyz"},
    "qw": rf"({_QUATERNION})?w|q_?0",
    # The rest are ROS's: a message's own time, whole or in two parts; Pose2D's heading; and what moved.
    "stamp": r"field\.(transforms0\.)?header\.stamp",
    "seconds": rf"{_STAMP}secs?",
    "nanoseconds": rf"{_STAMP}n(ano)?secs?",
    "theta": r"field\.theta",
    "child": r"(.*[./])?child_frame_id",
}
_SCALAR_FIRST = r"\bq_?w\W+q_?x\b|\bw\W*x\W*y\W*z\b"
_SCALAR_LAST = r"\bq_?z\W+q_?w\b|\bx\W*y\W*z\W*w\b"
_UNIT = re.compile(r" ?[\[(]([^\[(]*)[\])]$|[ _]([mnµu]?s|sec|m)$")
_NANOSECONDS = {"ms": 10**6, "us": 10**3, "µs": 10**3, "ns": 1} | dict.fromkeys(
    ("s", "sec", "seconds"), 10**9
)
_LATEST = 9.2e18  # what an int64 holds
_DATE_IN_NANOSECONDS = 1e17  # 1973; in any other unit it is too late for an int64
_LONGEST_STEP_SECONDS = 1000  # whole numbers that are further apart count something shorter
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
    """Read a TUM, KITTI, EuRoC or ROS trajectory. A bad row is an InputError with its line number.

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
    if "child" in columns:
        _check_one_body(table, columns["child"])
    if columns.keys() >= {"tx", "ty", "theta"}:
        x, y, theta = table.numbers([columns[name] for name in ("tx", "ty", "theta")]).T
        values = np.column_stack([x, y, np.zeros((len(x), 3)), np.sin(theta / 2), np.cos(theta / 2)])
    else:
        if not columns.keys() >= set(_POSE):
            format = format or _format_by_width(table, columns)
            columns = _standard_columns(table, format, columns)
        values = table.numbers(range(12) if format == "kitti" else [columns[name] for name in _POSE])
    return Trajectory(table_poses(table, values), _timestamps(table, columns, format))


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
    table.check_unmentioned(_SCALAR_FIRST, "x y z qw qx qy qz")


def _named_columns(table: Table) -> dict[str, int]:
    """The columns whose names in the header we know."""
    columns: dict[str, int] = {}
    for column, name in enumerate(table.header or ()):
        for meaning, spelling in _SPELLINGS.items():
            if not (re.fullmatch(spelling, name) or re.fullmatch(spelling, _UNIT.sub("", name))):
                continue
            if columns.setdefault(meaning, column) != column and meaning in (*_POSE, "time"):
                raise InputError(
                    f"{table.path}: columns {columns[meaning] + 1} and {column + 1} are both named as "
                    f"{meaning}; keep one pose in each row, rename one column, or name the format"
                )
    return columns


def _check_one_body(table: Table, column: int) -> None:
    """ROS's /tf topic takes turns among all of a robot's frames."""
    first = table.rows[0][column]
    for at, row in enumerate(table.rows):
        if row[column] != first:
            raise table.error(
                at, f"this is a pose of {row[column]!r}, and the first is of {first!r}; keep one frame's rows"
            )


def _format_by_width(table: Table, named: dict[str, int]) -> str:
    width = len(table.rows[0])
    if width == len(_COLUMNS["kitti"]):
        return "kitti"
    if width not in (len(_COLUMNS["tum"]), _EUROC_WITH_VELOCITIES):
        raise table.error(
            0,
            f"{width} columns fit no format: TUM has 8, KITTI 12 and EuRoC 8 or 17; add a header that names "
            f"each, with {' '.join(_POSE)} among them, or name the format 'euroc' if the rows start with "
            "nanoseconds and tx ty tz qw qx qy qz",
        )
    times = table.numbers([0])[:, 0]
    if width == _EUROC_WITH_VELOCITIES:
        # A rotation's row or column has length 1 too, so the quaternion's check would not notice.
        if all(re.fullmatch(r"1([.,]0*)?(e\+0+)?", row[-1], re.IGNORECASE) for row in table.rows):
            raise table.error(
                0, "this seems to be a 4 × 4 matrix; keep only its top three rows, as KITTI's 12 columns do"
            )
        if "qw" not in named:
            if times.min() < _DATE_IN_NANOSECONDS:
                raise table.unclear(
                    "EuRoC has 17 too, but starts with a date in nanoseconds; add a header that names each, "
                    f"with {' '.join(_POSE)} among them, or name the format"
                )
            table.check_unmentioned(_SCALAR_LAST, " ".join(_POSE))
        return "euroc"
    if not _may_be_seconds(times):
        raise table.error(
            int(abs(times).argmax()),
            "the time is not in seconds, so the quaternion's order is unclear; "
            "name the format: 'euroc' has qw first, and 'tum' last",
        )
    if "qw" not in named:
        check_scalar_last(table)
    return "tum"


def _may_be_seconds(times: NDArray[np.float64]) -> bool:
    if abs(times).max() > _LATEST / _NANOSECONDS["s"]:
        return False
    steps = np.diff(np.unique(times))
    return bool((times % 1).any() or not len(steps) or np.median(steps) < _LONGEST_STEP_SECONDS)


def _standard_columns(table: Table, format: str, named: dict[str, int]) -> dict[str, int]:
    """The format's columns, if the table has them and its header does not say otherwise."""
    names, width = _COLUMNS[format], len(table.rows[0])
    if width < len(names) or (width > len(names) and format != "euroc"):
        raise table.error(0, f"format {format!r} has the columns {' '.join(names)}, but there are {width}")
    columns = {name: column for column, name in enumerate(names)}
    for name, column in named.items():
        if name in _COLUMNS["tum"] and columns.get(name) != column:
            raise InputError(
                f"{table.path}: the header has {name} in column {column + 1}, unlike format {format!r}; "
                f"name all of the columns {' '.join(_POSE)}, or name the format"
            )
    return columns


def _timestamps(table: Table, columns: dict[str, int], format: str | None) -> NDArray[np.int64] | None:
    """Exact nanoseconds, if the table has times."""
    column = columns.get("time", columns.get("stamp"))
    # "stamp_sec" is a time of its own only if no "stamp_nanosec" goes with it.
    if columns.keys() >= {"seconds", "nanoseconds"} and column in (None, columns["seconds"]):
        parts = {columns["seconds"]: _NANOSECONDS["s"], columns["nanoseconds"]: 1}
    elif column is not None:
        parts = {column: _time_unit(table, column, format)}
    else:
        return None
    roughly = abs(table.numbers(list(parts))).clip(0, 2 * _LATEST) @ list(parts.values())
    for row in np.flatnonzero(roughly > _LATEST)[:1]:
        raise table.error(row, "the time is too large; name its unit in a header, as in 'time [us]'")
    exact = [[round(Decimal(text) * unit) for text in table.numerals([at])] for at, unit in parts.items()]
    return np.asarray(np.array(exact, np.int64).sum(axis=0))


def _time_unit(table: Table, column: int, format: str | None) -> int:
    """In nanoseconds: the header's, or else the format's."""
    times, header = table.numbers([column])[:, 0], table.header or [""] * (column + 1)
    found = _UNIT.search(header[column])
    if unit := found and (found[1] or found[2]):
        if unit not in _NANOSECONDS:
            raise table.unclear("give the time in s, ms, us or ns")
        return _NANOSECONDS[unit]
    remedy = "name its unit in a header, as in 'time [ns]' or 'time [s]'"
    from_ros_or_euroc = any(name.startswith(("field.", "p_rs_r_x")) for name in header)
    if format == "euroc" or from_ros_or_euroc or abs(times).min() > _DATE_IN_NANOSECONDS:
        for row in np.flatnonzero(times % 1)[:1]:
            raise table.error(row, f"the time is not in whole nanoseconds, as this format has it; {remedy}")
        return 1
    if format is None and not _may_be_seconds(times):
        raise table.error(int(abs(times).argmax()), f"the time does not seem to be in seconds; {remedy}")
    return _NANOSECONDS["s"]
