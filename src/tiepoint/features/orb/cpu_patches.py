"""What ORB computes around a point on the CPU. A lane is a column of a patch or a byte of a descriptor."""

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
    u8,
    u32,
    u64,
)
from tiepoint.devices.cpu.signatures import ByteOrFloat, In1, In2, In3, Out1, Out2, Out3
from tiepoint.devices.cpu.simd import Vector
from tiepoint.features.fast.cpu import in_image, whole_threshold
from tiepoint.features.orb.cpu_blur import mark_patch
from tiepoint.features.orb.tables import (
    DESCRIPTOR_SIZE,
    DISC,
    FARTHEST,
    HARRIS_K,
    HARRIS_RADIUS,
    HARRIS_SCALE,
    LATTICE_TOLERANCE,
    PATCH_RADIUS,
    PATCH_SIZE,
    REACH,
)
from tiepoint.features.selection.cpu import candidate_key, response_of
from tiepoint.primitives.blur.cpu import mirrored
from tiepoint.primitives.cpu_planes import plane_at, plane_holding
from tiepoint.primitives.elementary.cpu import direction_of, unit_vector

Pixels = NDArray[Any]
Floats = NDArray[np.float32]
Turns = NDArray[np.uint64]
"""For each point, place << 32 | row. Taken in ascending order, neighbours share the cache."""

LANES = DESCRIPTOR_SIZE
WINDOW_LANES = 8
SIDE = 2 * REACH + 1
# Adding this rounds a float below 2²² to a whole number, and leaves that in the low bits.
ROUNDER = 1.5 * 2**23
ROUNDER_BITS = int(np.float32(ROUNDER).view(np.int32))
MOST_PITCH = 2**22 // SIDE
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
    for index in range(first, stop):
        row = u32(turns[index])
        place, response = i64(u32(keys[row])), response_of(keys[row])
        level = plane_holding(planes, place)
        offset, pitch, height, width = plane_at(planes, level)
        prefetch_square(pixels, i64(turns[min(index + 1, stop - 1)]) >> 32, pitch, i64(PATCH_RADIUS))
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


@helper
def is_multiple(position: Any, scale: Any) -> Any:
    return abs(simd.rint(position / scale) * scale - position) <= f32(LATTICE_TOLERANCE) * abs(position)


@helper
def nearest_pixel(position: Any, length: int, image_length: int) -> Any:
    return simd.rint(simd.fma(position + f32(0.5), f32(length) / f32(image_length), f32(-0.5)))


@helper
def held(position: Any) -> Any:
    return simd.minimum(simd.maximum(position, f32(-FARTHEST)), f32(FARTHEST))


@parallel_kernel
def locate(
    first: int,
    stop: int,
    planes: In2[i64],
    scales: In1[f32],
    xy: In2[f32],
    sizes: In1[f32],
    centres: Out2[i64],
    turns: Out1[u64],
    tiles: Out3[np.bool_],
) -> None:
    """Each point's level, x and y there, and the tiles that it needs."""
    for row in range(first, stop):
        level, radius = i64(0), f32(PATCH_SIZE / 2)
        while level + 1 < len(scales) and sizes[row] > radius * (scales[level] + scales[level + 1]):
            level += 1
        offset, pitch, height, width = plane_at(planes, level)
        given_x, given_y, scale = held(xy[row, 0]), held(xy[row, 1]), scales[level]
        x = i64(nearest_pixel(given_x, width, planes[0, 3]))
        y = i64(nearest_pixel(given_y, height, planes[0, 2]))
        # OpenCV reports a pixel at its index times the scale, which is less than a pixel from where we do.
        if is_multiple(given_x, scale) and is_multiple(given_y, scale):
            x, y = i64(simd.rint(given_x / scale)), i64(simd.rint(given_y / scale))
        centres[row, 0], centres[row, 1], centres[row, 2] = level, x, y
        turns[row] = offset + y * pitch + x << 32 | row
        mark_patch(tiles, level, x, y, height, width)


@helper
def turned(pattern: Floats, first: int, cosine: Any, sine: Any, pitch: int) -> Vector:
    """How far some points of the turned pattern are from its centre, in elements, plus `ROUNDER_BITS`."""
    along, down = simd.load(pattern, 2 * first, LANES), simd.load(pattern, 2 * first + LANES, LANES)
    dx, dy = along * cosine - down * sine + ROUNDER, simd.rint(along * sine + down * cosine)
    return simd.reinterpret(simd.fma(dy, pitch, dx), i32)


@parallel_kernel
def describe(
    first: int,
    stop: int,
    turns: In1[u64],
    pixels: In1[ByteOrFloat],
    planes: In2[i64],
    pattern: In3[f32],
    wta_k: int,
    centres: In2[i64],
    angles: In1[f32],
    descriptors: Out2[u8],
) -> None:
    patch, columns = np.empty(SIDE * SIDE, pixels.dtype), np.empty(SIDE, np.int64)
    offsets, samples = np.empty(len(pattern) * LANES, i32), np.empty(len(pattern) * LANES, pixels.dtype)
    for index in range(first, stop):
        row = u32(turns[index])
        level, x, y = centres[row, 0], centres[row, 1], centres[row, 2]
        offset, pitch, height, width = plane_at(planes, level)
        prefetch_square(pixels, i64(turns[min(index + 1, stop - 1)]) >> 32, pitch, i64(REACH))
        source, centre = pixels, offset + y * pitch + x
        if min(x, y, width - 1 - x, height - 1 - y) < REACH or pitch > MOST_PITCH:
            for i in range(SIDE):
                columns[i] = offset + mirrored(x - REACH + i, width)
            for j in range(SIDE):
                start = mirrored(y - REACH + j, height) * pitch
                for i in range(SIDE):
                    patch[j * SIDE + i] = pixels[start + columns[i]]
            source, centre, pitch = patch, REACH * SIDE + REACH, SIDE

        cosine, sine = unit_vector(angles[row])
        # The vector units turn one group of the pattern while the scalar ones fetch the group before.
        simd.store(offsets, 0, turned(pattern, i64(0), cosine, sine, pitch))
        for group in range(0, len(offsets), LANES):
            if group + LANES < len(offsets):
                simd.store(offsets, group + LANES, turned(pattern, group + LANES, cosine, sine, pitch))
            for lane in range(LANES):
                away = simd.load_one(offsets, group + lane)
                simd.store_one(samples, group + lane, simd.load_one(source, centre - ROUNDER_BITS + away))

        packed = zero = simd.splat(u8(0), LANES)
        for test in range(len(pattern) // wta_k):
            at = test * wta_k * LANES
            a, b = simd.load(samples, at, LANES), simd.load(samples, at + LANES, LANES)
            winner = simd.select(b > a, 1, zero)
            if wta_k > 2:
                c = simd.load(samples, at + 2 * LANES, LANES)
                if wta_k == 3:
                    winner = simd.select(c > simd.maximum(a, b), 2, winner)
                else:  # as in OpenCV, the second pair wins a tie with the first
                    d = simd.load(samples, at + 3 * LANES, LANES)
                    later = simd.select(d > c, 3, zero + 2)
                    winner = simd.select(simd.maximum(c, d) >= simd.maximum(a, b), later, winner)
            packed |= winner << (test if wta_k == 2 else 2 * test)
        simd.store(descriptors, row * DESCRIPTOR_SIZE, packed)
