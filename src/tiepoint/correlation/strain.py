"""`strain`: planes fitted to the displacements around each point, and the tensors of their slopes.

With F = I + ∇u and the stretch tensor U = √(FᵀF), Green strain is (U² − I)/2, engineering strain U − I and
Hencky strain ln U. All three lie in the reference's axes, and are zero under any rigid motion.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint import checks
from tiepoint.correlation.record import Tracks
from tiepoint.devices.call import Call, to_host
from tiepoint.devices.device import Array
from tiepoint.errors import InputError

Doubles = NDArray[np.float64]

# Each measure along a principal axis, from that axis's squared stretch.
MEASURES: dict[str, Callable[[Doubles], Any]] = {
    "green": lambda squared: (squared - 1) / 2,
    "engineering": lambda squared: np.sqrt(squared) - 1,
    "hencky": lambda squared: np.log(squared) / 2,
}
# Neighbours lie on a line if their spread across it is less than about a hundredth of that along it.
_COLLINEAR = 1e-4
_OFF_GRID = 1e-3
_SPARSEST_GRID = 0.05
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

    A point has none if it is lost, or if its solved neighbours lie on one line. The fits run on the host.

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
    found = Gauge(to_host(tracks.xy), window, radius, measure).strain(tracks)
    return Strain(*map(Call("cpu", tracks.displacement).give, vars(found).values()))


class Gauge:
    """The neighbourhoods of fixed points, which serve every frame of a series."""

    def __init__(self, xy: Doubles, window: int, radius: float | None, measure: str) -> None:
        from scipy.sparse import coo_array

        self._measure = MEASURES[checks.choice("measure", measure, MEASURES)]
        if radius is not None:
            pairs = _pairs_within(xy, checks.number("radius", radius, 0, above=True), 2)
        elif checks.integer("window", window, 3, MAX_LINKS) % 2:
            pairs = _pairs_within(grid_cells(xy), window // 2, np.inf)
        else:
            raise InputError(f"window must be odd, so that it has a centre: {window - 1} or {window + 1}")
        own = np.arange(len(xy))
        rows, columns = np.concatenate([pairs.T, pairs.T[::-1], [own, own]], axis=1)
        self._neighbours = coo_array((np.ones(len(rows)), (rows, columns)), (len(xy), len(xy))).tocsr()
        self._xy = xy

    def strain(self, tracks: Tracks) -> Strain:
        """The strain of tracks of these points, as NumPy arrays."""
        with np.errstate(divide="ignore", invalid="ignore"):
            ux, uy, vx, vy = self._gradient(to_host(tracks.displacement), to_host(tracks.ok))
            xx, yy, xy = (1 + ux) ** 2 + vx**2, uy**2 + (1 + vy) ** 2, (1 + ux) * uy + vx * (1 + vy)
            # On Mohr's circle of FᵀF, whose principal axes every measure shares.
            centre, radius = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
            major, minor = self._measure(centre + radius), self._measure(centre - radius)
            mean, gain = (major + minor) / 2, np.where(radius == 0, 0, (major - minor) / (2 * radius))
        return Strain(mean + gain * (xx - yy) / 2, mean - gain * (xx - yy) / 2, gain * xy, major, minor)

    def _gradient(self, displacement: Doubles, solved: NDArray[np.bool_]) -> list[Doubles]:
        """∂u/∂x, ∂u/∂y, ∂v/∂x and ∂v/∂y by least squares."""
        solved = solved & np.isfinite(displacement).all(1)
        x, y, u, v = np.where(solved, [*self._xy.T, *displacement.T], 0)
        terms = [solved, x, y, u, v, x * x, x * y, y * y, x * u, y * u, x * v, y * v]
        sums = (self._neighbours @ np.column_stack(terms)).T
        x, y, u, v, *products = sums[1:] / sums[0]
        xx, xy, yy, xu, yu, xv, yv = np.subtract(products, [x * x, x * y, y * y, x * u, y * u, x * v, y * v])
        determinant = xx * yy - xy * xy
        determinant[~solved | (sums[0] < 3) | (determinant <= _COLLINEAR * (xx + yy) ** 2)] = np.nan
        slopes = [yy * xu - xy * yu, xx * yu - xy * xu, yy * xv - xy * yv, xx * yv - xy * xv]
        return [slope / determinant for slope in slopes]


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


def grid_steps(xy: Doubles) -> Doubles | None:
    """The (x, y) steps of the grid that the points lie on, with or without holes; None if there is none."""
    if not len(xy):
        return np.ones(2)
    gaps = [np.diff(np.unique(column)) for column in xy.T]
    steps = np.array([min(gap[gap > _OFF_GRID], default=1.0) for gap in gaps])
    cells = (xy - xy.min(0)) / steps
    regular = np.abs(cells - np.rint(cells)).max() <= 10 * _OFF_GRID
    # Any whole pixels lie on a grid of step 1, of which they fill almost nothing.
    return steps if regular and len(xy) >= _SPARSEST_GRID * np.prod(cells.max(0) + 1) else None


def grid_cells(xy: Doubles) -> Doubles:
    """The column and row of each point of a grid."""
    if (steps := grid_steps(xy)) is None:
        raise InputError("the points are not on a grid, so window has no meaning; give a radius in pixels")
    return np.rint((xy - xy[:1]) / steps)
