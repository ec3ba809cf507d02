"""ORB's blur on the CPU, only where descriptors will read: in the tiles that their patches touch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper, i64, parallel_kernel
from tiepoint.devices.cpu.signatures import ByteOrFloat, In1, In2, In3, Out1
from tiepoint.devices.cpu.simd import Vector
from tiepoint.features.orb.tables import BLUR_RADIUS, BLUR_TAPS, REACH
from tiepoint.primitives.blur.cpu import mirrored
from tiepoint.primitives.cpu_planes import plane_at

Pixels = NDArray[Any]
Floats = NDArray[np.float32]
Tiles = NDArray[np.bool_]
"""(level, row, column): whether a tile is needed."""

LANES = simd.FLOAT_LANES
TILE_HEIGHT, TILE_WIDTH = 16, 32
# Neighbouring tiles are blurred together, as many as keep their sums in the L1 cache.
RUN = 8
LINE = RUN * TILE_WIDTH + 2 * LANES


def no_tiles(levels: int, shape: tuple[int, int]) -> Tiles:
    """For a pyramid whose first level has this shape."""
    return np.zeros((levels, shape[0] // TILE_HEIGHT + 1, shape[1] // TILE_WIDTH + 1), np.bool_)


@helper
def mark_patch(tiles: Tiles, level: int, x: int, y: int, height: int, width: int) -> None:
    """Whatever a patch sees in the mirrors is within its reach of its mirrored centre."""
    x, y = mirrored(x, width), mirrored(y, height)
    left, right = max(x - REACH, 0) // TILE_WIDTH, min(x + REACH, width - 1) // TILE_WIDTH
    for row in range(max(y - REACH, 0) // TILE_HEIGHT, min(y + REACH, height - 1) // TILE_HEIGHT + 1):
        at = (level * tiles.shape[1] + row) * tiles.shape[2]
        for column in (left, (left + right) // 2, right):
            tiles.flat[at + column] = True


@helper
def weighted(v: tuple[Vector, ...]) -> Vector:
    sums = simd.fma(v[2] + v[4], BLUR_TAPS[1], v[3] * BLUR_TAPS[0])
    return simd.fma(v[0] + v[6], BLUR_TAPS[3], simd.fma(v[1] + v[5], BLUR_TAPS[2], sums))


@helper
def from_row(pixels: Pixels, starts: NDArray[np.int64], row: int, x: int) -> Vector:
    return simd.convert(simd.load(pixels, simd.load_one(starts, row) + x, LANES), f32)


@helper
def blur_down(pixels: Pixels, starts: NDArray[np.int64], x: int, lines: Floats, at: int) -> None:
    """One vector's columns. The window slides in registers, so that each pixel is converted once."""
    row = i64(0)
    a, b = from_row(pixels, starts, row, x), from_row(pixels, starts, row + 1, x)
    c, d = from_row(pixels, starts, row + 2, x), from_row(pixels, starts, row + 3, x)
    e, f = from_row(pixels, starts, row + 4, x), from_row(pixels, starts, row + 5, x)
    for row in range(TILE_HEIGHT):
        g = from_row(pixels, starts, row + 2 * BLUR_RADIUS, x)
        simd.store(lines, at + row * LINE, weighted((a, b, c, d, e, f, g)))
        a, b, c, d, e, f = b, c, d, e, f, g


@helper
def blur_along(lines: Floats, at: int) -> Vector:
    """One row of a tile."""
    sums = simd.load(lines, at, TILE_WIDTH) * BLUR_TAPS[0]
    for i in range(1, BLUR_RADIUS + 1):
        sides = simd.load(lines, at - i, TILE_WIDTH) + simd.load(lines, at + i, TILE_WIDTH)
        sums = simd.fma(sides, BLUR_TAPS[i], sums)
    return sums


@parallel_kernel
def blur_tiles(
    first: int,
    stop: int,
    pixels: In1[ByteOrFloat],
    planes: In2[i64],
    tiles: In3[np.bool_],
    blurred: Out1[ByteOrFloat],
) -> None:
    """Blur to whole values, columns first. The parts are of the rows of `tiles`, level after level."""
    lines = np.zeros(TILE_HEIGHT * LINE, f32)
    starts = np.empty(TILE_HEIGHT + 2 * BLUR_RADIUS, i64)
    for band in range(first, stop):
        level, row = divmod(band, tiles.shape[1])
        offset, pitch, height, width = plane_at(planes, level)
        top, column = row * TILE_HEIGHT, 0
        for i in range(len(starts) if top < height else 0):
            starts[i] = offset + mirrored(top - BLUR_RADIUS + i, height) * pitch
        while column < tiles.shape[2]:
            count = 0
            while count < RUN and column + count < tiles.shape[2] and tiles[level, row, column + count]:
                count += 1
            left, right = column * TILE_WIDTH, min((column + count) * TILE_WIDTH, width)
            column += max(count, 1)
            if not count:
                continue
            for x in range(max(left - LANES, 0), min(right + BLUR_RADIUS, width), LANES):
                blur_down(pixels, starts, x, lines, LANES + x - left)
            for y in range(top, min(top + TILE_HEIGHT, height)):
                line = (y - top) * LINE + LANES - left
                for i in range(1, BLUR_RADIUS + 1 if left == 0 else 0):
                    lines[line - i] = lines[line + mirrored(-i, width)]
                for x in range(width, right + BLUR_RADIUS):
                    lines[line + x] = lines[line + mirrored(x, width)]
                for x in range(left, right, TILE_WIDTH):
                    whole = simd.rint(blur_along(lines, line + x))
                    simd.store(blurred, offset + y * pitch + x, simd.convert(whole, blurred.dtype))
