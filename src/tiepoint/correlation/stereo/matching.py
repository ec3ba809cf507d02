"""From the left reference to the right one, with no guess from the user.

A few points are sought along their epipolar lines. Every other point starts from the nearest that is solved,
and `track` does the rest. Where points stay lost, as beyond a step in the surface, more are sought.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.cameras.rig import Rig
from tiepoint.correlation.picture import take_picture
from tiepoint.correlation.points import Doubles
from tiepoint.correlation.record import Status, Tracks
from tiepoint.correlation.stereo.lines import LineSearch
from tiepoint.correlation.tracking import track
from tiepoint.errors import NoFitError

_SEEDS, _ROUNDS, _FRUITLESS_ROUNDS = 8, 12, 4
_SEARCH = 10
_TEMPLATE_SIDES = (21, 41)
_GOLDEN = (5**0.5 - 1) / 2


def match_references(
    left: NDArray[Any], right: NDArray[Any], xy: Doubles, rig: Rig, options: dict[str, Any]
) -> Tracks:
    """The motion from left to right. The images are grey and on the host, and the options are `track`'s."""
    # Two views of a surface always differ by more than a shift.
    options = options | {
        "search": _SEARCH,
        "refine": "quadratic" if options["refine"] == "quadratic" else "affine",
    }
    across: Callable[..., Tracks] = partial(track, left, right, **options)
    side = int(np.clip(np.max(options["subset"]), *_TEMPLATE_SIDES))
    lines = LineSearch(take_picture(left, options["mask"]).pixels, take_picture(right).pixels, rig, side)
    found: Tracks | None = None
    untried: Any = ((xy >= 0) & (xy < left.shape[::-1])).all(1)
    for number in range(_ROUNDS):
        if not untried.any():
            break
        rows = np.flatnonzero(untried)
        rows = rows[np.unique((np.arange(1, _SEEDS + 1) * _GOLDEN % 1 * len(rows)).astype(int))]
        untried[rows] = False
        if (seeds := _seeds(lines, xy[rows])) is not None:
            seeds = across(seeds.xy, guess=seeds, validate=False)
        if seeds is not None and seeds.ok.any():
            solved = [seeds] if found is None else [seeds, found]
            found = across(xy, guess=_extrapolated(solved, xy))
            untried &= ~found.ok & (found.status != Status.MASKED)
        elif found is not None or number + 1 >= _FRUITLESS_ROUNDS:
            break
    if found is None:
        # Nothing lies on its line. Matches that owe nothing to the calibration can show that it is wrong.
        with suppress(NoFitError):
            return across(xy, guess="features")
        return across(xy)
    return found


def _seeds(lines: LineSearch, xy: Doubles) -> Tracks | None:
    """Those of the points that are found on their lines, as a guess."""
    hits = [(point, warp) for point in xy if (warp := lines.find(point)) is not None]
    if not hits:
        return None
    points, warps = map(np.array, zip(*hits, strict=True))
    return _guess(points, warps[:, 0] - points, warps[:, 1:].swapaxes(1, 2) - np.eye(2))


def _extrapolated(solved: list[Tracks], xy: Doubles) -> Tracks:
    """A guess for each point, from the affine motion of the nearest solved one."""
    from scipy.spatial import KDTree

    known, displacement, gradient = (
        np.concatenate([getattr(tracks, name)[tracks.ok] for tracks in solved])
        for name in ("xy", "displacement", "gradient")
    )
    offered = np.where(np.isfinite(xy), xy, 0).clip(-1e9, 1e9)
    nearest = KDTree(known).query(offered)[1]
    further = np.einsum("nij,nj->ni", gradient[nearest], offered - known[nearest])
    return _guess(xy, displacement[nearest] + further, gradient[nearest])


def _guess(xy: Doubles, displacement: Doubles, gradient: Doubles) -> Tracks:
    return Tracks(xy, displacement, gradient, np.ones(len(xy), np.float32), np.zeros(len(xy), np.uint8))
