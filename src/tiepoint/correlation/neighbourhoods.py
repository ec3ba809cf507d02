"""The points from which each point takes its strain.

No masked pixel lies between a point and its neighbours. A plane's slope is the strain at the middle of its
points, so a window that a mask cuts on one side also loses its corners on the other, which draw that middle
furthest from the edge. A quadratic has no such bias, and needs them.
"""

from typing import Any, NamedTuple

import numpy as np

from tiepoint import checks
from tiepoint.correlation.boxes import Flags
from tiepoint.correlation.cpu.strain import Neighbourhoods, list_members, mark_links
from tiepoint.correlation.points import Doubles, grid_cells
from tiepoint.devices.call import contiguous, to_host
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.devices.device import Array
from tiepoint.errors import InputError

MAX_LINKS = 1 << 28
_SAMPLED_POINTS = 100
_PAIRS_PER_GRAIN = 4096


class Extent(NamedTuple):
    """How far a neighbourhood reaches: in the cells of a grid each way, or else in pixels all round."""

    on_grid: bool
    reach: float
    rounded: bool = False


def checked_extent(window: int, radius: float | None, order: int) -> Extent:
    """The extent that the options of `strain` ask for."""
    if radius is not None:
        return Extent(False, checks.number("radius", radius, 0, above=True))
    if checks.integer("window", window, 3, MAX_LINKS) % 2 == 0:
        raise InputError(f"window must be odd, so that it has a centre: {window - 1} or {window + 1}")
    return Extent(True, int(window) // 2, rounded=bool(order == 1 and window > 3))


def neighbourhoods_of(points: Array, extent: Extent, mask: Flags | None = None) -> Neighbourhoods:
    """The neighbourhoods of a copy of the (N, 2) points, on the host. One that is not finite is alone."""
    xy = np.array(to_host(points), np.float64, order="C")
    finite = np.flatnonzero(np.isfinite(xy).all(1))
    places = grid_cells(xy[finite]) if extent.on_grid else xy[finite]
    pairs = contiguous(_pairs_within(places, extent.reach, np.inf if extent.on_grid else 2), np.int64)
    if mask is None:
        links = np.ones(pairs.shape, np.bool_)
    else:
        corners = None
        if extent.rounded:
            corners = np.hypot(*(places[pairs[:, 0]] - places[pairs[:, 1]]).T) > extent.reach
        links = links_between(xy[finite], pairs, mask, corners)
    starts, members = np.zeros(len(xy) + 1, np.int64), np.empty(np.count_nonzero(links) + len(xy), np.int32)
    list_members(finite[pairs] if len(finite) < len(xy) else pairs, links, starts, members)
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


def in_sight(origin: Doubles, xy: Doubles, mask: Flags) -> Flags:
    """Which points have no masked pixel between them and the origin."""
    pairs = np.stack([np.zeros(len(xy), np.int64), np.arange(len(xy)) + 1], 1)
    return links_between(np.vstack([origin, xy]), pairs, mask)[:, 0]


def links_between(xy: Doubles, pairs: Any, mask: Flags, corners: Flags | None = None) -> Flags:
    """(M, 2): whether each end of a pair has the other as a neighbour. Some pairs may be windows' corners."""
    corners = np.zeros(len(pairs), np.bool_) if corners is None else corners
    pixels, links = np.rint(xy), np.empty(pairs.shape, np.bool_)
    within: Any = ((pixels >= 0) & (pixels < mask.shape[::-1])).all(1)
    if not within.any():
        return np.zeros_like(links)
    pixels = np.where(within[:, None], pixels, 0).astype(np.int64)
    in_parallel(mark_links, len(pairs), pixels, pairs, corners, mask, links, grain=_PAIRS_PER_GRAIN)
    links &= within[pairs].all(1, keepdims=True)
    return links
