"""Points, and the pixels of the reference that belong to each."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tiepoint import checks
from tiepoint.correlation.picture import Flags, count_in_boxes, take_mask
from tiepoint.correlation.record import Status
from tiepoint.correlation.settings import checked_subset
from tiepoint.devices.call import contiguous, to_host
from tiepoint.devices.device import Array
from tiepoint.errors import InputError
from tiepoint.images.frame import MAX_PIXELS
from tiepoint.primitives.points import as_points, require_finite

MAX_GRID = 1 << 26
# A point in a corner of the mask keeps a little under a quarter of its subset.
_LEAST_SHARE = 0.2
# Pixels this near an image's border are smoothed with mirrored ones, which the other image does not show.
_BORDER = 2


def grid(
    shape: tuple[int, ...], step: int, subset: int = 31, mask: Array | None = None
) -> NDArray[np.float64]:
    """Points in rows and columns, whose subsets lie wholly inside an image and its mask.

    Args:
        shape: The image's (height, width); a third entry is ignored.
        step: The distance between neighbours, in pixels.
        subset: The side of a subset, as in `track`.
        mask: (height, width); non-zero marks the specimen.

    Returns:
        (N, 2) float64 as (x, y), row by row from the first subset that fits the image.

    Example:
        >>> grid((40, 60), 20, subset=21).tolist()
        [[10.0, 10.0], [30.0, 10.0]]
    """
    height, width = checks.shape("shape", shape, MAX_PIXELS)
    step, half = checks.integer("step", step, 1, MAX_PIXELS), checked_subset(subset) // 2
    columns, rows = (range(half, side - half, step) for side in (width, height))
    if (count := len(columns) * len(rows)) > MAX_GRID:
        raise InputError(f"the grid would have {count:,} points, and the limit is {MAX_GRID:,}; raise step")
    if not count:
        columns = rows = range(0)
    centres = np.array(np.meshgrid(columns, rows), np.int64).reshape(2, -1)
    if (flags := take_mask(mask, (height, width))) is not None:
        centres = centres[:, count_in_boxes(~flags, centres - half, centres + half) == 0]
    return centres.T.astype(np.float64, order="C")


def take_points(name: str, points: Any) -> NDArray[np.float64]:
    """A copy on the host of a caller's points."""
    given = as_points(name, points)
    xy: NDArray[np.float64] = contiguous(to_host(given), np.float64)
    require_finite(name, xy)
    return xy.copy() if xy is given else xy


def outside(low: NDArray[Any], high: NDArray[Any], shape: tuple[int, int], border: int = 0) -> Flags:
    """Which boxes, from the (2, N) pixels `low` to `high`, leave an image or enter its border."""
    before, after = border - 0.5, border + 0.5
    return np.asarray(
        (np.minimum(*low) < before) | (high[0] > shape[1] - after) | (high[1] > shape[0] - after)
    )


class Subsets:
    """The subsets of points in one reference.

    Each has a twin without its outermost pixels, which is refined in its place at an image's border.

    Attributes:
        places: (4, N) int32: the centre's x and y, the number of its stencil, and its own number.
        fractions: (2, N) float32: from the centre to the point. It has one column if all are 0.
        stencils: (M, subset, subset) uint8, 1 for the pixels that count. The first is the whole square,
            and the second half are the twins'.
        status: (N,) uint8: OK, or why the point cannot be tracked from this reference.
    """

    def __init__(
        self,
        xy: NDArray[np.float64],
        subset: int,
        shape: tuple[int, int],
        mask: Flags | None,
        missing: Flags | None,
    ) -> None:
        if subset > min(shape):
            raise InputError(
                f"subset={subset} is larger than the {shape[1]} × {shape[0]} image; make it smaller"
            )
        half, points = subset // 2, contiguous(xy.T, np.float32)
        self._centres = centres = np.rint(points.clip(-1, max(shape), out=points))
        self.places = np.empty((4, len(xy)), np.int32)
        self.places[:2], self.places[2], self.places[3] = centres, 0, np.arange(len(xy), dtype=np.int32)
        points -= centres
        self.fractions = points if np.count_nonzero(points != 0) else points[:, :1]
        self.status = outside(centres, centres, shape, half) * np.uint8(Status.EDGE)
        self._shape, self._half, self._rim = shape, half, min(_BORDER, subset // 7)
        self.stencils = np.ones((1, subset, subset), np.uint8)
        if unusable := [flags for flags in (missing, None if mask is None else ~mask) if flags is not None]:
            self._cut(np.logical_or.reduce(unusable), subset)
        if missing is not None:
            rows = np.flatnonzero(self.status == Status.MASKED)
            absent = missing if mask is None else missing & mask
            self.status[rows[absent[self.places[1, rows], self.places[0, rows]]]] = Status.MISSING_PIXELS
        inner = slice(self._rim, subset - self._rim)
        twins = np.zeros_like(self.stencils)
        twins[:, inner, inner] = self.stencils[:, inner, inner]
        self.stencils = np.concatenate([self.stencils, twins])

    def __len__(self) -> int:
        """How many there are, with their twins."""
        return 2 * len(self.status)

    @cached_property
    def _at_border(self) -> Flags:
        return outside(self._centres, self._centres, self._shape, self._half + self._rim)

    def clear_of_borders(
        self, places: NDArray[np.int32], footprints: tuple[Any, Any], shape: tuple[int, int]
    ) -> NDArray[np.int32]:
        """The places, with twins for those at the border of the reference or of a frame of this shape."""
        rows = np.flatnonzero(self._at_border.take(places[3]) | outside(*footprints, shape, self._rim))
        if len(rows):
            places = places.copy()
            places[2:, rows] += [[len(self.stencils) // 2], [len(self.status)]]
        return places

    def _cut(self, unusable: Flags, subset: int) -> None:
        """Give stencils to the subsets that hold unusable pixels, or touch them."""
        from scipy import ndimage

        reach, centres = subset // 2 + 1, self.places[:2]
        touched = count_in_boxes(unusable, centres - reach, centres + reach) > 0
        rows = np.flatnonzero(touched & (self.status == Status.OK))
        x, y = centres[:, rows]
        squares = sliding_window_view(np.pad(~unusable, reach, "edge"), (subset + 2, subset + 2))[y, x]
        # What lies beyond a crack moves differently, so only the centre's own piece counts.
        within_square = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))
        pieces = ndimage.label(squares, within_square)[0]
        own = squares & (pieces == pieces[:, reach, reach, None, None])
        # Smoothing mixes the filling into the pixels next to it.
        own = own[:, :-2] & own[:, 1:-1] & own[:, 2:]
        own = own[..., :-2] & own[..., 1:-1] & own[..., 2:]
        enough = own.mean((1, 2)) >= _LEAST_SHARE
        self.status[rows[~enough]] = Status.MASKED
        self.places[2, rows[enough]] = 1 + np.arange(enough.sum())
        self.stencils = np.concatenate([self.stencils, own[enough]])
