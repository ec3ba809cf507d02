"""`strain`: planes fitted to the displacements around each point, and the tensors of their slopes.

With F = I + ∇u and the stretch tensor U = √(FᵀF), Green strain is (U² − I)/2, engineering strain U − I and
Hencky strain ln U. All three lie in the reference's axes, and are zero under any rigid motion.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tiepoint import checks
from tiepoint.correlation.cpu.strain import Neighbourhoods, fit_strain, list_members
from tiepoint.correlation.gpu.strain import DeviceNeighbourhoods
from tiepoint.correlation.points import Doubles, grid_cells, take_points
from tiepoint.correlation.record import Tracks
from tiepoint.correlation.settings import MEASURES, STRAIN_FIELDS
from tiepoint.devices.call import Call, as_array, contiguous
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.devices.device import Array
from tiepoint.devices.plans import Plan, checkout
from tiepoint.errors import DeviceError, InputError
from tiepoint.primitives.points import as_points

_POINTS_PER_GRAIN = 2048
MAX_LINKS = 1 << 28
_SAMPLED_POINTS = 100


@dataclass(frozen=True, eq=False)
class Strain:
    """The strain at each point, (N,) float64, as a fraction: 0.01 is 1%. NaN where it is unknown.

    Attributes:
        exx: Along x.
        eyy: Along y.
        exy: The tensor's shear, which is half of the engineering shear angle. y points down.
        major: The greater principal strain.
        minor: The lesser.
    """

    exx: Array
    eyy: Array
    exy: Array
    major: Array
    minor: Array


def strain(tracks: Tracks, *, window: int = 5, radius: float | None = None, measure: str = "green") -> Strain:
    """The strain at tracked points, from a plane fitted to the displacements of their solved neighbours.

    A point has none if it is lost, or if its solved neighbours lie on one line. The fits run where
    the tracks are. The neighbourhoods are kept for a later call with the same points.

    Args:
        tracks: From `track` or `track_series`.
        window: For points on a grid, the side of a neighbourhood, in points; odd.
        radius: For any points, the radius of a neighbourhood, in pixels. It replaces `window`.
        measure: "green" (Green-Lagrange), "engineering" (the change of length over the first length) or
            "hencky" (logarithmic, or true, strain).

    Example:
        >>> import tiepoint as tp
        >>> xy = tp.grid((100, 100), 10)
        >>> stretched = Tracks(xy, xy * [0.02, 0], None, None, np.zeros(len(xy)))
        >>> strain(stretched, measure="engineering").exx[:3].round(6)
        array([0.02, 0.02, 0.02])
    """
    if not isinstance(tracks, Tracks):
        raise InputError(f"tracks must be Tracks, as track returns them, not {type(tracks).__name__}")
    extent, kind = _checked_extent(window, radius), _measure_number(measure)
    call = _call_where(tracks)
    xy = contiguous(as_points("tracks.xy", call.take("tracks.xy", tracks.xy)), np.float64)
    motion = _take_motion(call, tracks, len(xy))
    with checkout(("strain", len(xy), extent, call.device), lambda: _StrainPlan(extent)) as plan:
        found = plan.on_cpu(xy, *motion, kind) if call.gpu is None else plan.on_gpu(call, xy, *motion, kind)
    return Strain(*map(call.give, found))


def _call_where(tracks: Tracks) -> Call:
    """A call on the card that holds the tracks, if there is one and tiepoint can use it."""
    if not isinstance(as_array("tracks.displacement", tracks.displacement), np.ndarray) and len(tracks):
        with suppress(DeviceError):
            return Call("cuda", tracks.displacement)
    return Call("cpu", tracks.displacement)


class Extent(NamedTuple):
    """How far a neighbourhood reaches: in the cells of a grid each way, or else in pixels all round."""

    on_grid: bool
    reach: float


def _checked_extent(window: int, radius: float | None) -> Extent:
    if radius is not None:
        return Extent(False, checks.number("radius", radius, 0, above=True))
    if checks.integer("window", window, 3, MAX_LINKS) % 2 == 0:
        raise InputError(f"window must be odd, so that it has a centre: {window - 1} or {window + 1}")
    return Extent(True, int(window) // 2)


def _measure_number(measure: str) -> int:
    return MEASURES.index(checks.choice("measure", measure, MEASURES))


def _take_motion(call: Call, tracks: Tracks, count: int) -> tuple[Array, Array]:
    """The displacements, and which points are solved."""
    displacement = contiguous(call.take("tracks.displacement", tracks.displacement), np.float64)
    solved = contiguous(call.take("tracks.status", tracks.ok), np.bool_)
    if displacement.shape != (count, 2) or solved.shape != (count,):
        raise InputError(
            f"tracks of {count} points need displacements of shape {(count, 2)} and statuses of shape "
            f"{(count,)}, not {displacement.shape} and {solved.shape}"
        )
    return displacement, solved


class _StrainPlan(Plan):
    """The neighbourhoods of the points that came last."""

    def __init__(self, extent: Extent) -> None:
        self._extent = extent
        self._near: Neighbourhoods | None = None
        self._near_on_gpu: DeviceNeighbourhoods | None = None

    def on_cpu(self, xy: Doubles, displacement: Doubles, solved: Array, measure: int) -> Sequence[Array]:
        if self._near is None or not np.array_equal(self._near.xy, xy):
            self._near = neighbourhoods_of(xy, self._extent)
            self.nbytes = sum(table.nbytes for table in self._near)
        return _fit(self._near, displacement, solved, measure)

    def on_gpu(
        self, call: Call, xy: Array, displacement: Array, solved: Array, measure: int
    ) -> Sequence[Array]:
        with call.queue() as queue:
            near = self._near_on_gpu
            while near is None or (found := near.fit(queue, xy, displacement, solved, measure)) is None:
                near = self._near_on_gpu = DeviceNeighbourhoods(queue, neighbourhoods_of(xy, self._extent))
                self.nbytes = near.nbytes
        return found


class Gauge:
    """The neighbourhoods of fixed points, which serve every frame of a series, on any thread."""

    def __init__(self, xy: Doubles, window: int, radius: float | None, measure: str) -> None:
        self._measure = _measure_number(measure)
        self._near = neighbourhoods_of(xy, _checked_extent(window, radius))

    def strain(self, tracks: Tracks) -> Strain:
        """The strain of tracks of these points, as NumPy arrays."""
        motion = _take_motion(Call("cpu"), tracks, len(self._near.xy))
        return Strain(*_fit(self._near, *motion, self._measure))


def _fit(near: Neighbourhoods, displacement: Doubles, solved: Array, measure: int) -> list[Doubles]:
    found = np.empty((STRAIN_FIELDS, len(solved)))
    in_parallel(fit_strain, len(solved), near, displacement, solved, measure, found, grain=_POINTS_PER_GRAIN)
    return list(found)


def neighbourhoods_of(points: Array, extent: Extent) -> Neighbourhoods:
    """The neighbourhoods of a copy of the points, on the host."""
    xy = take_points("tracks.xy", points)
    if extent.on_grid:
        pairs = _pairs_within(grid_cells(xy), extent.reach, np.inf)
    else:
        pairs = _pairs_within(xy, extent.reach, 2)
    starts, members = np.zeros(len(xy) + 1, np.int64), np.empty(pairs.size + len(xy), np.int32)
    list_members(contiguous(pairs, np.int64), starts, members)
    return Neighbourhoods(xy, starts, members)


def _pairs_within(points: Doubles, reach: float, norm: float) -> Any:
    """The (M, 2) pairs of neighbours, unless a sample shows that they would fill the memory."""
    from scipy.spatial import KDTree

    tree, stride = KDTree(points), len(points) // _SAMPLED_POINTS + 1
    links = stride * int(tree.query_ball_point(points[::stride], reach, norm, return_length=True).sum())
    if links > MAX_LINKS:
        raise InputError(
            f"the neighbourhoods would hold about {links:,} points in all, and the limit is {MAX_LINKS:,}; "
            "use a smaller window or radius, or fewer points"
        )
    return tree.query_pairs(reach, norm, output_type="ndarray")
