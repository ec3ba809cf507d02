"""The kernels behind `Subsets`. Every device calls them where a reference has a mask or missing pixels."""

from typing import Any

import numpy as np

from tiepoint.correlation.boxes import count_in_box
from tiepoint.correlation.record import Status
from tiepoint.correlation.settings import NUMBER, STENCIL, Halves, X, Y
from tiepoint.correlation.warps import Shape, placed_outside
from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, f64, helper, i32, i64, kernel, parallel_kernel, u8
from tiepoint.devices.cpu.signatures import In2, Out1, Out2, Out3

# A point in a corner of the mask keeps a little under a quarter of its subset.
_LEAST_SHARE = 0.2
_UNUSABLE, _USABLE, _REACHED = range(3)


@kernel
def place_points(
    xy: In2[f64], shape: Shape, halves: Halves, places: Out2[i32], fractions: Out2[f32], status: Out1[u8]
) -> None:
    for point in range(len(xy)):
        for axis in range(2):
            given = f32(xy[point, axis])
            position = min(given, f32(max(shape))) if given > -1 else f32(-1)  # a NaN too
            places[point, axis] = simd.rint(position)
            fractions[point, axis] = position - simd.rint(position)
        x, y = places[point, X], places[point, Y]
        places[point, STENCIL], places[point, NUMBER] = 0, point
        status[point] = Status.EDGE if placed_outside(x, y, halves, shape, i64(0)) else Status.OK


@kernel
def number_stencils(
    unusable: In2[np.bool_],
    totals: In2[i32],
    mask: In2[np.bool_],
    halves: Halves,
    places: Out2[i32],
    status: Out1[u8],
    count: Out1[i64],
) -> None:
    """Number a stencil for each subset that holds or touches an unusable pixel. `mask` may have no rows."""
    for point in range(len(places)):
        x, y, across, down = i64(places[point, X]), i64(places[point, Y]), halves[0] + 1, halves[1] + 1
        if status[point] != Status.OK:
            continue
        if unusable[y, x]:
            status[point] = Status.MASKED if len(mask) and not mask[y, x] else Status.MISSING_PIXELS
        elif count_in_box(totals, (x - across, y - down, x + across, y + down)):
            places[point, STENCIL] = count[0]
            count[0] += 2


@helper
def _flood(square: Any, waiting: Any) -> None:
    """Mark the usable pixels that are connected to the centre. The outermost must be unusable."""
    side = square.shape[1]
    waiting[0], count = square.size // 2, 1
    square[len(square) // 2, side // 2] = _REACHED
    while count:
        count -= 1
        at = i64(waiting[count])
        for neighbour in (at - 1, at + 1, at - side, at + side):
            if simd.load_one(square, neighbour) == _USABLE:
                simd.store_one(square, neighbour, u8(_REACHED))
                waiting[count] = neighbour
                count += 1


@helper
def _is_surrounded(square: Any, row: int, column: int) -> Any:
    """Whether a pixel and its eight neighbours were all reached."""
    reached = True
    for y in range(row - 1, row + 2):
        for x in range(column - 1, column + 2):
            reached &= simd.load_one(square, y * square.shape[1] + x) == _REACHED
    return reached


@parallel_kernel
def cut_stencils(
    first: int, stop: int, unusable: In2[np.bool_], places: In2[i32], stencils: Out3[u8], status: Out1[u8]
) -> None:
    (_, rows, columns), (height, width) = stencils.shape, unusable.shape
    # The subset, the pixels that touch it, and a fence.
    square = np.zeros((rows + 4, columns + 4), np.uint8)
    waiting = np.zeros((rows + 2) * (columns + 2), np.int32)
    for point in range(first, stop):
        stencil = i64(places[point, STENCIL])
        if not stencil:
            continue
        left, top = places[point, X] - columns // 2 - 2, places[point, Y] - rows // 2 - 2
        for row in range(1, rows + 3):
            y = min(max(top + row, 0), height - 1)
            for column in range(1, columns + 3):
                x = min(max(left + column, 0), width - 1)
                square[row, column] = _UNUSABLE if unusable[y, x] else _USABLE
        # What lies beyond a crack moves differently, so only the centre's own piece counts.
        _flood(square, waiting)
        kept = 0
        for row in range(rows):
            for column in range(columns):
                # Smoothing mixes the filling into the pixels next to it.
                counts = _is_surrounded(square, row + 2, column + 2)
                stencils[stencil, row, column] = counts
                kept += counts
        if kept / (rows * columns) < _LEAST_SHARE:
            status[point] = Status.MASKED
