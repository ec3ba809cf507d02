"""Points, and the pixels of the reference that belong to each."""

import numpy as np
from numpy.typing import NDArray

from tiepoint import checks
from tiepoint.correlation.boxes import NO_FLAGS, Flags, totals_of
from tiepoint.correlation.cpu.subsets import cut_stencils, number_stencils, place_points
from tiepoint.correlation.picture import Picture, count_in_boxes, take_mask
from tiepoint.correlation.settings import Settings, Subset, subset_sides
from tiepoint.devices.call import contiguous
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.devices.device import Array
from tiepoint.errors import InputError
from tiepoint.images.frame import MAX_PIXELS

Places = NDArray[np.int32]
"""(N, 4), with the columns that `settings` names."""
Rows = NDArray[np.intp]
"""The numbers of some subsets."""

MAX_GRID = 1 << 26
_POINTS_PER_GRAIN = 256


def grid(
    shape: tuple[int, ...],
    step: int,
    subset: Subset = 31,
    mask: Array | None = None,
    *,
    coverage: float = 1.0,
) -> NDArray[np.float64]:
    """Points in rows and columns, whose subsets lie inside an image and its mask.

    Args:
        shape: The image's (height, width); a third entry is ignored.
        step: The distance between neighbours, in pixels.
        subset: The side of a subset, or its (width, height), as in `track`.
        mask: (height, width); non-zero marks the specimen.
        coverage: The share of a subset that must lie in the mask, as its centre always must. At 0.3, the
            grid reaches the mask's edge.

    Returns:
        (N, 2) float64 as (x, y), row by row from the first subset that fits the image.

    Example:
        >>> grid((40, 60), 20, subset=21).tolist()
        [[10.0, 10.0], [30.0, 10.0]]
    """
    height, width = checks.shape("shape", shape, MAX_PIXELS)
    step, half = checks.integer("step", step, 1, MAX_PIXELS), [side // 2 for side in subset_sides(subset)]
    coverage = checks.number("coverage", coverage, 0, 1)
    columns, rows = range(half[0], width - half[0], step), range(half[1], height - half[1], step)
    if (count := len(columns) * len(rows)) > MAX_GRID:
        raise InputError(f"the grid would have {count:,} points, and the limit is {MAX_GRID:,}; raise step")
    if not count:
        columns = rows = range(0)
    centres = np.array(np.meshgrid(columns, rows), np.int64).reshape(2, -1)
    if (flags := take_mask(mask, (height, width))) is not None:
        reach = np.array([[min(half[0], width)], [min(half[1], height)]])
        covered = count_in_boxes(flags, centres - reach, centres + reach) >= coverage * (2 * reach + 1).prod()
        centres = centres[:, covered & flags[centres[1], centres[0]]]
    return centres.T.astype(np.float64, order="C")


def whole_stencils(settings: Settings, count: int = 2) -> NDArray[np.uint8]:
    """Stencils of the whole subset and of its twin, and blank ones after them."""
    stencils = np.zeros((count, *settings.sides[::-1]), np.uint8)
    stencils[0] = 1
    _fill_twins(stencils[:2], settings.border)
    return stencils


def _fill_twins(stencils: NDArray[np.uint8], border: int) -> None:
    rows, columns = (slice(border, side - border) for side in stencils.shape[1:])
    stencils[1::2, rows, columns] = stencils[::2, rows, columns]


class Subsets:
    """The subsets of points in one reference, on the host.

    Each has a twin without its outermost pixels, which is refined in its place at an image's border.

    Attributes:
        places: A row for each.
        fractions: (N, 2) float32: from the centre to the point.
        stencils: (M, height, width) uint8, 1 for the pixels that count. The first is the whole subset,
            and each is followed by its twin's.
        status: (N,) uint8: OK, or why the point cannot be tracked from this reference.
    """

    def __init__(
        self, xy: NDArray[np.float64], settings: Settings, picture: Picture, mask: Flags | None
    ) -> None:
        self.places: Places = np.empty((len(xy), 4), np.int32)
        self.fractions, self.status = np.empty((len(xy), 2), np.float32), np.empty(len(xy), np.uint8)
        place_points(xy, picture.pixels.shape, settings.halves, self.places, self.fractions, self.status)
        if mask is not None:
            self._cut(settings, ~mask if picture.missing is None else ~mask | picture.missing, mask)
        elif picture.missing is not None:
            self._cut(settings, picture.missing, NO_FLAGS)
        else:
            self.stencils = whole_stencils(settings)

    def _cut(self, settings: Settings, unusable: Flags, mask: Flags) -> None:
        """Give stencils to the subsets that hold unusable pixels, or touch them."""
        unusable, count = contiguous(unusable, np.bool_), np.array([2], np.int64)
        number_stencils(unusable, totals_of(unusable), mask, settings.halves, self.places, self.status, count)
        self.stencils = whole_stencils(settings, count[0])
        arguments = (unusable, self.places, self.stencils, self.status)
        in_parallel(cut_stencils, len(self.places), *arguments, grain=_POINTS_PER_GRAIN)
        _fill_twins(self.stencils, settings.border)
