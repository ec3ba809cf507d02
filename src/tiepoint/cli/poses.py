"""``tiepoint poses``."""

import math
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from numpy.typing import NDArray

from tiepoint import checks
from tiepoint.cli.options import OutputOption, prepare_folder
from tiepoint.cli.terminal import say
from tiepoint.errors import InputError
from tiepoint.files import written_atomically
from tiepoint.poses.index import PoseIndex
from tiepoint.poses.links import Links, loop_links, nearest_links, separations
from tiepoint.poses.trajectory import Trajectory, read_poses

_TABLE, _PICTURE = _OUTPUTS = ("links.csv", "trajectory.png")
_SECOND = 10**9
_MOST_SECONDS = 10**10  # three centuries
_DEFAULT_SECONDS, _DEFAULT_FRAMES = 10.0, 100
# The default radius is the distance of this share of the trajectory's extent, together with this turn.
_NEAR_SHARE, _NEAR_ANGLE = 0.01, math.radians(10)


def poses(
    file: Annotated[Path, typer.Argument(help="A TUM, KITTI or EuRoC trajectory.")],
    output: OutputOption,
    other: Annotated[Path | None, typer.Argument(help="Find each pose's nearest in this one.")] = None,
    radius: Annotated[
        float | None,
        typer.Option(help="A link's largest distance. For loops, by default 1% of the extent plus 10°."),
    ] = None,
    min_seconds: Annotated[
        float | None, typer.Option(help="A loop's least duration; 10 by default, if the file has times.")
    ] = None,
    min_frames: Annotated[
        int | None, typer.Option(help="A loop's least length in frames; 100 for a file without times.")
    ] = None,
    neighbours: Annotated[int, typer.Option("--neighbours", "-k", help="The most links from a pose.")] = 1,
    metric: Annotated[str, typer.Option(help="se3 or pseudo.")] = "se3",
    weight: Annotated[float, typer.Option(help="For se3, the length that a radian counts for.")] = 1.0,
    format: Annotated[str | None, typer.Option(help="tum, kitti or euroc, if the columns don't say.")] = None,
    other_format: Annotated[str | None, typer.Option(help="The same for the second file.")] = None,
    device: Annotated[str, typer.Option(help="cpu, cuda or opencl, with :N to choose.")] = "cpu",
) -> None:
    """Find loop closures, or each pose's nearest in a second file: writes links.csv and trajectory.png."""
    from tiepoint.plot.figures import save_trajectory

    checks.integer("--neighbours", neighbours, 1)
    if radius is not None:
        checks.number("--radius", radius, 0)
    if other and (min_seconds, min_frames) != (None, None):
        raise InputError("--min-seconds and --min-frames are for loops in one file; leave them out")
    if other_format and not other:
        raise InputError("--other-format is for a second file; for the first, give --format")
    a = read_poses(file, format=format)
    b = read_poses(other, format=other_format) if other else a
    index = PoseIndex(b.poses if other else (), metric, weight, device=device)
    if other:
        links = nearest_links(index, a.poses, neighbours, math.inf if radius is None else radius)
        outcome = f"have a neighbour among the {len(b):,} of {other}"
    else:
        times, gap, wait = _clock(a, min_seconds, min_frames)
        radius = _default_radius(a, index) if radius is None else radius
        links = loop_links(index, a.poses, times, gap, neighbours, radius)
        outcome = f"are within {radius:.4g} of a pose at least {wait} earlier"

    prepare_folder(output, _OUTPUTS, (file, other or file))
    _write_table(output / _TABLE, links, a, b)
    save_trajectory(output / _PICTURE, a, links.pairs, b if other else None)
    say(f"{len(np.unique(links.pairs[:, 0])):,} of {len(a):,} poses {outcome}")
    if len(links.pairs):
        median, largest = np.median(links.distances), links.distances.max()
        say(f"Distances ({metric}): median {median:.4g}, largest {largest:.4g}")
    say(f"Wrote {', '.join(_OUTPUTS)} to {output}")


def _clock(path: Trajectory, seconds: float | None, frames: int | None) -> tuple[NDArray[np.int64], int, str]:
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


def _default_radius(path: Trajectory, index: PoseIndex) -> float:
    shift = _NEAR_SHARE * math.hypot(*np.ptp(path.poses[:, :3], axis=0))
    if index.metric == "pseudo":
        return shift**2 + index.weight * math.sin(_NEAR_ANGLE / 2) ** 2
    return shift + index.weight * _NEAR_ANGLE


def _write_table(path: Path, links: Links, a: Trajectory, b: Trajectory) -> None:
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
