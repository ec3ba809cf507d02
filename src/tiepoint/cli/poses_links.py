"""For ``tiepoint poses``: what counts as a loop, and the table of links."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tiepoint import checks
from tiepoint.errors import InputError
from tiepoint.files import written_atomically
from tiepoint.poses.index import PoseIndex
from tiepoint.poses.links import Links, separations
from tiepoint.poses.trajectory import Trajectory

_SECOND = 10**9
_MOST_SECONDS = 10**10  # three centuries
_DEFAULT_SECONDS, _DEFAULT_FRAMES = 10.0, 100
# The default radius is the distance of this share of the trajectory's extent, together with this turn.
_NEAR_SHARE, _NEAR_ANGLE = 0.01, math.radians(10)


def clock(path: Trajectory, seconds: float | None, frames: int | None) -> tuple[NDArray[np.int64], int, str]:
    """Each pose's time and the least gap, both in frames or both in nanoseconds, and that gap in words."""
    if seconds is not None and frames is not None:
        raise InputError("give --min-seconds or --min-frames, not both")
    if frames is None and path.timestamps is not None:
        seconds = checks.number(
            "--min-seconds", _DEFAULT_SECONDS if seconds is None else seconds, 0, _MOST_SECONDS, above=True
        )
        return path.timestamps, max(1, round(seconds * _SECOND)), f"{seconds:g} s"
    if seconds is not None:
        raise InputError("the file has no times, so --min-seconds cannot be used; give --min-frames")
    frames = checks.integer("--min-frames", _DEFAULT_FRAMES if frames is None else frames, 1)
    return np.arange(len(path)), frames, f"{frames:,} frames"


def default_radius(path: Trajectory, index: PoseIndex) -> float:
    """The distance within which two poses count as the same place."""
    shift = _NEAR_SHARE * math.hypot(*np.ptp(path.poses[:, :3], axis=0))
    if index.metric == "pseudo":
        return shift**2 + index.weight * math.sin(_NEAR_ANGLE / 2) ** 2
    return shift + index.weight * _NEAR_ANGLE


def write_table(path: Path, links: Links, a: Trajectory, b: Trajectory) -> None:
    """A row for each link from a pose of a to one of b."""
    rows_a, rows_b = links.pairs.T
    shifts, angles = separations(a.poses[rows_a], b.poses[rows_b])
    columns = {"pose_a": rows_a, "pose_b": rows_b}
    for name, values in (("distance", links.distances), ("translation", shifts), ("angle_rad", angles)):
        columns[name] = np.char.mod("%.9g", values)
    for name, times, rows in (("time_a_ns", a.timestamps, rows_a), ("time_b_ns", b.timestamps, rows_b)):
        columns[name] = np.full(len(rows), "") if times is None else times[rows]
    lines = [",".join(map(str, cells)) + "\n" for cells in (columns, *zip(*columns.values(), strict=True))]
    with written_atomically(path) as file:
        file.write("".join(lines).encode())
