"""ORB's Harris responses and orientations on the CPU. A lane is a column of a patch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import (
    f32,
    helper,
    i8,
    i16,
    i32,
    i64,
    parallel_kernel,
    u32,
    u64,
)
from tiepoint.devices.cpu.signatures import ByteOrFloat, In1, In2, Out1, Out2
from tiepoint.devices.cpu.simd import Vector
from tiepoint.features.fast.cpu import in_image, whole_threshold
from tiepoint.features.orb.tables import (
    DISC,
    HARRIS_K,
    HARRIS_RADIUS,
    HARRIS_SCALE,
    PATCH_RADIUS,
    PATCH_SIZE,
)
from tiepoint.features.selection.cpu import candidate_key, response_of
from tiepoint.primitives.cpu_planes import plane_at, plane_holding
from tiepoint.primitives.elementary.cpu import direction_of

Pixels = NDArray[Any]

LANES = 32
WINDOW_LANES = 8
# Pixels are asked for so many points ahead, which is about as long as memory takes.
AHEAD = 4
# For each distance from the disc's middle row, all ones in the columns that reach so far.
DISC_ROWS = -(np.arange(PATCH_RADIUS + 1)[:, None] <= DISC).astype(np.int16)


@helper
def prefetch_square(pixels: Pixels, centre: int, pitch: int, radius: int) -> None:
    for row in range(centre - radius * pitch, centre + radius * pitch + 1, pitch):
        simd.prefetch(pixels, row - radius)
        simd.prefetch(pixels, row + radius)


@helper
def sobel_row(pixels: Pixels, at: int) -> tuple[Vector, Vector]:
    """The differences and the smoothed values along a row."""
    left = simd.convert(simd.load(pixels, at - 1, WINDOW_LANES), f32)
    right = simd.convert(simd.load(pixels, at + 1, WINDOW_LANES), f32)
    return right - left, simd.fma(simd.convert(simd.load(pixels, at, WINDOW_LANES), f32), 2, left + right)


@helper
def window_mean(columns: Vector) -> Any:
    return simd.total(simd.select(simd.lane_numbers(WINDOW_LANES) < 7, columns, 0)) * f32(HARRIS_SCALE)


@parallel_kernel
def rank_by_harris(
    first: int, stop: int, pixels: In1[ByteOrFloat], planes: In2[i64], keys: Out1[u64]
) -> None:
    """Put Harris's response into the keys, or 0 where it is negative."""
    for index in range(first, stop):
        place = i64(u32(keys[index]))
        pitch = planes[plane_holding(planes, place), 1]
        prefetch_square(pixels, i64(u32(keys[min(index + AHEAD, stop - 1)])), pitch, i64(HARRIS_RADIUS + 1))
        at = place - HARRIS_RADIUS * pitch - HARRIS_RADIUS
        above, middle = sobel_row(pixels, at - pitch), sobel_row(pixels, at)
        xx = yy = xy = simd.splat(f32(0), WINDOW_LANES)
        for row in range(2 * HARRIS_RADIUS + 1):
            below = sobel_row(pixels, at + (row + 1) * pitch)
            gx, gy = simd.fma(middle[0], 2, above[0] + below[0]), below[1] - above[1]
            xx, yy, xy = simd.fma(gx, gx, xx), simd.fma(gy, gy, yy), simd.fma(gx, gy, xy)
            above, middle = middle, below
        a, b, c = window_mean(xx), window_mean(yy), window_mean(xy)
        keys[index] = candidate_key(simd.maximum(a * b - c * c - f32(HARRIS_K) * (a + b) * (a + b), 0), place)


@helper
def float_columns(pixels: Pixels, left: int, pitch: int) -> tuple[Vector, Vector]:
    """The sum of each column of the disc whose middle row starts at `left`, and its moment about that row."""
    sums = moments = simd.splat(f32(0), LANES)
    for down in range(-PATCH_RADIUS, PATCH_RADIUS + 1):
        inside = simd.convert(simd.load(DISC, 0, LANES), i8) >= abs(down)
        values = simd.convert(simd.select(inside, simd.load(pixels, left + down * pitch, LANES), 0), f32)
        sums, moments = sums + values, simd.fma(values, f32(down), moments)
    return sums, moments


@helper
def byte_columns(pixels: Pixels, left: int, pitch: int) -> tuple[Vector, Vector]:
    """The same for bytes, where both fit 16 bits. Summed from the rim inwards, sums of sums are moments."""
    sums = differences = moments = simd.splat(i16(0), LANES)
    for down in range(PATCH_RADIUS, 0, -1):
        inside = simd.load(DISC_ROWS, down * LANES, LANES)
        above = simd.convert(simd.load(pixels, left - down * pitch, LANES), i16)
        below = simd.convert(simd.load(pixels, left + down * pitch, LANES), i16)
        sums += (above + below) & inside
        differences += (below - above) & inside
        moments += differences
    sums += simd.convert(simd.load(pixels, left, LANES), i16) & simd.load(DISC_ROWS, 0, LANES)
    return simd.convert(sums, f32), simd.convert(moments, f32)


@parallel_kernel
def orient(
    first: int,
    stop: int,
    turns: In1[u64],
    pixels: In1[ByteOrFloat],
    planes: In2[i64],
    scales: In1[f32],
    keys: In1[u64],
    harris: bool,
    xy: Out2[f32],
    sizes: Out1[f32],
    angles: Out1[f32],
    responses: Out1[f32],
    levels: Out1[i32],
) -> None:
    """Fill the columns. `turns` has each key's place << 32 | row, in the order that suits the cache."""
    for index in range(first, stop):
        row = u32(turns[index])
        place, response = i64(u32(keys[row])), response_of(keys[row])
        level = plane_holding(planes, place)
        offset, pitch, height, width = plane_at(planes, level)
        prefetch_square(pixels, i64(turns[min(index + AHEAD, stop - 1)]) >> 32, pitch, i64(PATCH_RADIUS))
        if pixels.itemsize == 1:
            sums, moments = byte_columns(pixels, place - PATCH_RADIUS, pitch)
        else:
            sums, moments = float_columns(pixels, place - PATCH_RADIUS, pitch)
        along = simd.convert(simd.lane_numbers(LANES) - PATCH_RADIUS, f32)
        degrees = direction_of(simd.total(sums * along), simd.total(moments)) * f32(360)
        angles[row], levels[row] = degrees if degrees < 360 else 0, level
        sizes[row] = f32(PATCH_SIZE) * scales[level]
        responses[row] = response if harris else whole_threshold(response)
        xy[row, 0] = in_image((place - offset) % pitch, width, planes[0, 3])
        xy[row, 1] = in_image((place - offset) // pitch, height, planes[0, 2])
