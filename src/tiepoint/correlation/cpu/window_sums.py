"""The sum, and the sum of squares, of each window in a row of windows, from running sums in float64.

`columns` is (2, n) with those of each column of the windows' rows. `running` is (2, n) with their totals up
to each column. Both start as zeros, and n is `sums_pitch` of the image's width.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f64, helper

Doubles = NDArray[np.float64]

LANES = 8
_LAST, _FROM_TWO_BACK, _FROM_FOUR_BACK = LANES - 1, LANES - 2, LANES - 4


@helper
def sums_pitch(width: int) -> int:
    return (width // LANES + 3) * LANES


@helper
def add_row(image: Any, row: int, gone: int, level: float, columns: Doubles) -> None:
    """Add a row of pixels, less their level, to the columns' sums. Take out row `gone`, unless it is -1."""
    width, pitch = image.shape[1], columns.shape[1]
    whole = width - width % LANES
    for x in range(0, whole, LANES):
        change = both = simd.convert(simd.load(image, row * width + x, LANES), f64) - level
        if gone >= 0:
            old = simd.convert(simd.load(image, gone * width + x, LANES), f64) - level
            change, both = change - old, both + old
        simd.store(columns, x, simd.load(columns, x, LANES) + change)
        simd.store(columns, pitch + x, simd.load(columns, pitch + x, LANES) + change * both)
    for x in range(whole, width):
        new, last = f64(image[row, x]) - level, f64(image[gone, x]) - level if gone >= 0 else 0.0
        columns[0, x] += new - last
        columns[1, x] += (new - last) * (new + last)


@helper
def totals_so_far(values: Any) -> Any:
    """Each lane plus those before it."""
    zeros = simd.splat(f64(0), LANES)
    values += simd.lane_range(simd.join(zeros, values), _LAST, LANES)
    values += simd.lane_range(simd.join(zeros, values), _FROM_TWO_BACK, LANES)
    return values + simd.lane_range(simd.join(zeros, values), _FROM_FOUR_BACK, LANES)


@helper
def move_down(
    image: Any, row: int, height: int, afresh: bool, level: float, columns: Doubles, running: Doubles
) -> float:
    """Go to the windows that start in a row, from the row above or afresh. Returns the sum of all squares."""
    pitch = columns.shape[1]
    if afresh:
        for x in range(columns.size):
            simd.store_one(columns, x, 0)
        for y in range(row, row + height):
            add_row(image, y, -1, level, columns)
    else:
        add_row(image, row + height - 1, row - 1, level, columns)
    total = squares = 0.0
    for x in range(0, pitch - LANES, LANES):
        sums = totals_so_far(simd.load(columns, x, LANES))
        simd.store(running, x + LANES, sums + total)
        total += sums[_LAST]
        sums = totals_so_far(simd.load(columns, pitch + x, LANES))
        simd.store(running, pitch + x + LANES, sums + squares)
        squares += sums[_LAST]
    return squares


@helper
def window_sums(running: Doubles, x: int, width: int) -> tuple[Any, Any]:
    """Both sums for LANES windows of this width, from column x on."""
    at, pitch = x + _LAST, running.shape[1]
    totals = simd.load(running, at + width, LANES) - simd.load(running, at, LANES)
    return totals, simd.load(running, pitch + at + width, LANES) - simd.load(running, pitch + at, LANES)


@helper
def load_some(values: Any, at: int, count: int, spare: Any) -> Any:
    """A vector, of which only the first `count` lanes need exist. `spare` has room for one."""
    if count >= LANES:
        return simd.load(values, at, LANES)
    for lane in range(count):
        spare[lane] = simd.load_one(values, at + lane)
    return simd.load(spare, 0, LANES)


@helper
def store_some(values: Any, at: int, count: int, vector: Any) -> None:
    """At most `count` lanes of a vector."""
    if count >= LANES:
        simd.store(values, at, vector)
    else:
        for lane in range(count):
            simd.store_one(values, at + lane, vector[lane])
