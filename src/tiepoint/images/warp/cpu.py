"""Warping on the CPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu.jit import f32, helper, i32, parallel_kernel, u64
from tiepoint.devices.cpu.signatures import AnyPixel, In1, In2, In3, Out3
from tiepoint.devices.cpu.simd import load
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.devices.plans import aligned_empty

_PIXELS_PER_PART = 1 << 14


def warp(
    source: NDArray[Any],
    inverse: NDArray[np.float32],
    shape: tuple[int, int],
    fill: float,
    rounding: float,
    weights: NDArray[np.float32] | None,
    highest: float,
) -> NDArray[Any]:
    """An (H, W, C) source resampled to `shape`. `rounding` is added to each value before it is stored.

    Without a table of `weights` it is bilinear. With one, values that are rounded are held to 0..`highest`.
    """
    source, warped = source, aligned_empty((*shape, source.shape[2]), source.dtype)
    grain = 1 + _PIXELS_PER_PART // max(shape[1], 1)
    arguments = source, inverse, f32(fill), f32(rounding), warped
    if weights is None:
        in_parallel(_warp_rows, shape[0], *arguments, grain=grain)
    else:
        in_parallel(_filter_rows, shape[0], *arguments, weights, f32(highest), grain=grain)
    return warped


@helper
def _between(first: Any, second: Any, fraction: Any) -> Any:
    # A neighbour without weight must not spread its NaN.
    return f32(first) if fraction == 0 else f32(first) + fraction * (f32(second) - f32(first))


@helper
def _place(inverse: Any, row: int, column: int, height: int, width: int) -> Any:
    """Whether the source shows a pixel of the result, and where, held to its outermost centres."""
    last_x, last_y, half = f32(width - 1), f32(height - 1), f32(0.5)
    w = inverse[6] * f32(column) + (inverse[7] * f32(row) + inverse[8])
    x = (inverse[0] * f32(column) + (inverse[1] * f32(row) + inverse[2])) / w
    y = (inverse[3] * f32(column) + (inverse[4] * f32(row) + inverse[5])) / w
    inside = (x >= -half) & (x < last_x + half) & (y >= -half) & (y < last_y + half)
    return inside, min(max(x, f32(0)), last_x), min(max(y, f32(0)), last_y)


@parallel_kernel
def _warp_rows(
    start: int,
    stop: int,
    source: In3[AnyPixel],
    inverse: In1[f32],
    fill: f32,
    rounding: f32,
    warped: Out3[AnyPixel],
) -> None:
    height, width, channels = source.shape
    # As a vector it stays in registers, which no store to the result can change.
    h = load(inverse, 0, 9)
    for row in range(start, stop):
        for column in range(warped.shape[1]):
            inside, x, y = _place(h, row, column, height, width)
            if not inside:
                for channel in range(channels):
                    warped[row, column, channel] = fill + rounding
                continue
            across, down = x - f32(i32(x)), y - f32(i32(y))
            # Unsigned indices spare Numba's test for negative ones.
            left, top = u64(i32(x)), u64(i32(y))
            right, bottom = left + u64(across > 0), top + u64(down > 0)
            for channel in range(channels):
                upper = _between(source[top, left, channel], source[top, right, channel], across)
                lower = _between(source[bottom, left, channel], source[bottom, right, channel], across)
                warped[row, column, channel] = _between(upper, lower, down) + rounding


@parallel_kernel
def _filter_rows(
    start: int,
    stop: int,
    source: In3[AnyPixel],
    inverse: In1[f32],
    fill: f32,
    rounding: f32,
    warped: Out3[AnyPixel],
    weights: In2[f32],
    highest: f32,
) -> None:
    height, width, channels = source.shape
    h, phases, taps = load(inverse, 0, 9), f32(len(weights) - 1), weights.shape[1]
    for row in range(start, stop):
        for column in range(warped.shape[1]):
            inside, x, y = _place(h, row, column, height, width)
            if not inside:
                for channel in range(channels):
                    warped[row, column, channel] = fill + rounding
                continue
            across = u64(i32((x - f32(i32(x))) * phases + f32(0.5)))
            down = u64(i32((y - f32(i32(y))) * phases + f32(0.5)))
            left, top = i32(x) + 1 - taps // 2, i32(y) + 1 - taps // 2
            for channel in range(channels):
                value = f32(0)
                for j in range(taps):
                    if weights[down, j] == 0:
                        continue
                    line, at = f32(0), u64(min(max(top + j, 0), height - 1))
                    for i in range(taps):
                        if weights[across, i] != 0:
                            pixel = source[at, u64(min(max(left + i, 0), width - 1)), channel]
                            line += weights[across, i] * f32(pixel)
                    value += weights[down, j] * line
                warped[row, column, channel] = (
                    min(max(value, f32(0)), highest) + rounding if rounding else value
                )
