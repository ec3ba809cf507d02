"""Warping on the CPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu.jit import f32, helper, i32, parallel_kernel, u64
from tiepoint.devices.cpu.signatures import AnyPixel, In1, In3, Out3
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.devices.plans import aligned_empty

_PIXELS_PER_PART = 1 << 14


def warp(
    source: NDArray[Any], inverse: NDArray[np.float32], shape: tuple[int, int], fill: float, rounding: float
) -> NDArray[Any]:
    """An (H, W, C) source resampled to `shape`. `rounding` is added to each value before it is stored."""
    source, warped = source, aligned_empty((*shape, source.shape[2]), source.dtype)
    grain = 1 + _PIXELS_PER_PART // max(shape[1], 1)
    in_parallel(_warp_rows, shape[0], source, inverse, f32(fill), f32(rounding), warped, grain=grain)
    return warped


@helper
def _between(first: Any, second: Any, fraction: Any) -> Any:
    # A neighbour without weight must not spread its NaN.
    return f32(first) if fraction == 0 else f32(first) + fraction * (f32(second) - f32(first))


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
    last_x, last_y, half = f32(width - 1), f32(height - 1), f32(0.5)
    for row in range(start, stop):
        row_x = inverse[1] * f32(row) + inverse[2]
        row_y = inverse[4] * f32(row) + inverse[5]
        row_w = inverse[7] * f32(row) + inverse[8]
        for column in range(warped.shape[1]):
            w = inverse[6] * f32(column) + row_w
            x = (inverse[0] * f32(column) + row_x) / w
            y = (inverse[3] * f32(column) + row_y) / w
            if not (-half <= x < last_x + half and -half <= y < last_y + half):
                for channel in range(channels):
                    warped[row, column, channel] = fill + rounding
                continue
            x, y = min(max(x, f32(0)), last_x), min(max(y, f32(0)), last_y)
            across, down = x - f32(i32(x)), y - f32(i32(y))
            # Unsigned indices spare Numba's test for negative ones.
            left, top = u64(i32(x)), u64(i32(y))
            right, bottom = left + u64(across > 0), top + u64(down > 0)
            for channel in range(channels):
                upper = _between(source[top, left, channel], source[top, right, channel], across)
                lower = _between(source[bottom, left, channel], source[bottom, right, channel], across)
                warped[row, column, channel] = _between(upper, lower, down) + rounding
