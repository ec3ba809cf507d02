"""ORB's descriptors on the CPU. A lane is a byte of a descriptor."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import (
    f32,
    helper,
    i32,
    i64,
    parallel_kernel,
    u8,
    u32,
    u64,
)
from tiepoint.devices.cpu.signatures import ByteOrFloat, In1, In2, In3, Out1, Out2, Out3
from tiepoint.devices.cpu.simd import Vector
from tiepoint.features.orb.cpu_blur import LINE, TILE_HEIGHT, blur_band, mark_patch
from tiepoint.features.orb.tables import (
    BLUR_RADIUS,
    DESCRIPTOR_SIZE,
    FARTHEST,
    LATTICE_TOLERANCE,
    PATCH_SIZE,
    REACH,
)
from tiepoint.primitives.blur.cpu import mirrored
from tiepoint.primitives.cpu_planes import plane_at
from tiepoint.primitives.elementary.cpu import unit_vector
from tiepoint.primitives.plane import Plane

Pixels = NDArray[Any]
Floats = NDArray[np.float32]

LANES = DESCRIPTOR_SIZE
SIDE = 2 * REACH + 1
# Adding this rounds a float below 2²² to a whole number, and leaves that in the low bits.
ROUNDER = 1.5 * 2**23
ROUNDER_BITS = int(np.float32(ROUNDER).view(np.int32))
MOST_PITCH = 2**22 // SIDE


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
    """Each point's level, x and y there, its place << 32 | row, and the tiles that it needs."""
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
        # Whatever a patch sees in the mirrors is within its reach of its mirrored centre.
        x, y = mirrored(x, width), mirrored(y, height)
        turns[row] = offset + y * pitch + x << 32 | row
        mark_patch(tiles, level, x, y, height, width)


@helper
def turned(pattern: Floats, first: int, cosine: Any, sine: Any, pitch: int) -> Vector:
    """How far some points of the turned pattern are from its centre, in elements, plus `ROUNDER_BITS`."""
    along, down = simd.load(pattern, 2 * first, LANES), simd.load(pattern, 2 * first + LANES, LANES)
    dx, dy = along * cosine - down * sine + ROUNDER, simd.rint(along * sine + down * cosine)
    return simd.reinterpret(simd.fma(dy, pitch, dx), i32)


@helper
def copy_mirrored(
    source: Pixels, wrap: int, plane: Plane, x: int, y: int, patch: Pixels, columns: NDArray[np.int64]
) -> None:
    for i in range(SIDE):
        columns[i] = plane.offset + mirrored(x - REACH + i, plane.width)
    for j in range(SIDE):
        start = mirrored(y - REACH + j, plane.height) * plane.pitch
        for i in range(SIDE):
            patch[j * SIDE + i] = source[(start + columns[i]) & wrap]


@helper
def compared(samples: Pixels, wta_k: int) -> Vector:
    """The descriptor of these samples of the pattern."""
    packed = zero = simd.splat(u8(0), LANES)
    for test in range(len(samples) // (wta_k * LANES)):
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
    return packed


@parallel_kernel
def describe(
    first: int,
    stop: int,
    turns: In1[u64],
    pixels: In1[ByteOrFloat],
    planes: In2[i64],
    tiles: In3[np.bool_],
    ring_length: int,
    pattern: In3[f32],
    wta_k: int,
    centres: In2[i64],
    angles: In1[f32],
    descriptors: Out2[u8],
) -> None:
    """Describe the points in the ascending order of `turns`. Without a ring, the pixels are not blurred."""
    patch, columns = np.empty(SIDE * SIDE, pixels.dtype), np.empty(SIDE, np.int64)
    places, samples = np.empty(len(pattern) * LANES, i32), np.empty(len(pattern) * LANES, pixels.dtype)
    ring, lines = np.empty(ring_length, pixels.dtype), np.zeros(TILE_HEIGHT * LINE, f32)
    starts, last_level, band, wanted = np.empty(TILE_HEIGHT + 2 * BLUR_RADIUS, i64), -1, 0, 0
    for index in range(first, stop):
        row, later = u32(turns[index]), u32(turns[min(index + 2, stop - 1)])
        simd.prefetch(centres, 3 * later)
        simd.prefetch(angles, later)
        simd.prefetch(descriptors, DESCRIPTOR_SIZE * later)
        level, x, y = centres[row, 0], centres[row, 1], centres[row, 2]
        offset, pitch, height, width = plane = plane_at(planes, level)
        source, wrap, centre = pixels, ring_length - 1, offset + y * pitch + x
        if ring_length:
            middle = mirrored(y, height)
            band = max(band if level == last_level else 0, (middle - REACH) // TILE_HEIGHT)
            while band * TILE_HEIGHT <= min(middle + REACH, height - 1):
                blur_band(pixels, plane, tiles[level, band], band * TILE_HEIGHT, lines, starts, ring)
                band += 1
                wanted = offset + (band * TILE_HEIGHT + BLUR_RADIUS) * pitch
            source, last_level = ring, level
        if min(x, y, width - 1 - x, height - 1 - y) < REACH or pitch > MOST_PITCH:
            copy_mirrored(source, wrap, plane, x, y, patch, columns)
            source, wrap, centre, pitch = patch, -1, REACH * SIDE + REACH, SIDE

        (cosine, sine), shift = unit_vector(angles[row]), centre - ROUNDER_BITS
        # The vector units turn one group of the pattern while the scalar ones fetch the group before.
        simd.store(places, 0, (turned(pattern, i64(0), cosine, sine, pitch) + shift) & wrap)
        for group in range(0, len(places), LANES):
            after = group + LANES
            if after < len(places):
                simd.store(places, after, (turned(pattern, after, cosine, sine, pitch) + shift) & wrap)
            for lane in range(LANES):
                place = simd.load_one(places, group + lane)
                simd.store_one(samples, group + lane, simd.load_one(source, place))
            # Memory is idle here, so it fetches the next band.
            simd.prefetch(pixels, wanted)
            wanted += 64 // pixels.itemsize
        simd.store(descriptors, row * DESCRIPTOR_SIZE, compared(samples, wta_k))
