"""``tiepoint poses``."""

import math
from pathlib import Path
from typing import Annotated

import typer

import tiepoint as tp
from tiepoint.cli.options import OutputOption, prepare_folder
from tiepoint.cli.terminal import say
from tiepoint.errors import InputError

_TABLE, _PICTURE = _OUTPUTS = ("links.csv", "trajectory.png")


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
    import numpy as np

    from tiepoint import checks
    from tiepoint.cli.poses_links import clock, default_radius, write_table
    from tiepoint.plot.figures import save_trajectory
    from tiepoint.poses.links import loop_links, nearest_links

    checks.integer("--neighbours", neighbours, 1)
    if radius is not None:
        checks.number("--radius", radius, 0)
    if other and (min_seconds, min_frames) != (None, None):
        raise InputError("--min-seconds and --min-frames are for loops in one file; leave them out")
    if other_format and not other:
        raise InputError("--other-format is for a second file; for the first, give --format")
    a = tp.read_poses(file, format=format)
    b = tp.read_poses(other, format=other_format) if other else a
    index = tp.PoseIndex(b.poses if other else (), metric, weight, device=device)
    if other:
        links = nearest_links(index, a.poses, neighbours, math.inf if radius is None else radius)
        outcome = f"have a neighbour among the {len(b):,} of {other}"
    else:
        times, gap, wait = clock(a, min_seconds, min_frames)
        radius = default_radius(a, index) if radius is None else radius
        links = loop_links(index, a.poses, times, gap, neighbours, radius)
        outcome = f"are within {radius:.4g} of a pose at least {wait} earlier"

    prepare_folder(output, _OUTPUTS, (file, other or file))
    write_table(output / _TABLE, links, a, b)
    save_trajectory(output / _PICTURE, a, links.pairs, b if other else None)
    say(f"{len(np.unique(links.pairs[:, 0])):,} of {len(a):,} poses {outcome}")
    if len(links.pairs):
        median, largest = np.median(links.distances), links.distances.max()
        say(f"Distances ({metric}): median {median:.4g}, largest {largest:.4g}")
    say(f"Wrote {', '.join(_OUTPUTS)} to {output}")
