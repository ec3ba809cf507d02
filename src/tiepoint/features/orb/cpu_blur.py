"""ORB's blur on the CPU, only where and when descriptors read it: in the tiles that their patches touch.

Points are described from the top down, so a *ring* in the cache holds the bands of tiles that are still
needed. A pixel's place in it is its place in the pyramid, modulo the ring's length.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper, i64
from tiepoint.devices.cpu.simd import Vector
from tiepoint.devices.sizes import round_up
from tiepoint.features.orb.tables import BLUR_RADIUS, BLUR_TAPS, REACH
from tiepoint.primitives.blur.cpu import mirrored
from tiepoint.primitives.plane import Plane

Pixels = NDArray[Any]
Floats = NDArray[np.float32]
Tiles = NDArray[np.bool_]
"""(level, row, column): whether a tile is needed."""

LANES = simd.FLOAT_LANES
TILE_HEIGHT, TILE_WIDTH = 16, 32
# Neighbouring tiles are blurred together, as many as keep their sums in the L1 cache.
RUN = 8
# A line has a vector's room for the left mirror, and then a run with its margins, in whole vectors.
LINE = LANES + round_up(RUN * TILE_WIDTH + 2 * BLUR_RADIUS, LANES)
# Rows start at multiples of this, so no store of as many pixels runs over the ring's end.
ALIGNMENT = 16
# The most bands of tiles that one patch touches.
RING_BANDS = 4


def ring_length(pitch: int) -> int:
    """The power of two that holds as many bands of a level with this pitch."""
    return 1 << (RING_BANDS * TILE_HEIGHT * pitch).bit_length()


def no_tiles(levels: int, shape: tuple[int, int]) -> Tiles:
    """For a pyramid whose first level has this shape."""
    return np.zeros((levels, shape[0] // TILE_HEIGHT + 1, shape[1] // TILE_WIDTH + 1), np.bool_)


@helper
def mark_patch(tiles: Tiles, level: int, x: int, y: int, height: int, width: int) -> None:
    """Mark the tiles around a centre that lies in its level."""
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
    sums = simd.load(lines, at, ALIGNMENT) * BLUR_TAPS[0]
    for i in range(1, BLUR_RADIUS + 1):
        sides = simd.load(lines, at - i, ALIGNMENT) + simd.load(lines, at + i, ALIGNMENT)
        sums = simd.fma(sides, BLUR_TAPS[i], sums)
    return sums


@helper
def blur_band(
    pixels: Pixels,
    plane: Plane,
    needed: NDArray[np.bool_],
    top: int,
    lines: Floats,
    starts: NDArray[np.int64],
    ring: Pixels,
) -> None:
    """Blur the `needed` tiles of the rows from `top` on to whole values, columns first."""
    (offset, pitch, height, width), column = plane, 0
    for i in range(len(starts)):
        starts[i] = offset + mirrored(top - BLUR_RADIUS + i, height) * pitch
    while column < len(needed):
        count = 0
        while count < RUN and column + count < len(needed) and needed[column + count]:
            count += 1
        left, right = column * TILE_WIDTH, min((column + count) * TILE_WIDTH, width)
        column += max(count, 1)
        if not count:
            continue
        start = max(left - BLUR_RADIUS, 0)
        for x in range(start, min(right + BLUR_RADIUS, width), LANES):
            blur_down(pixels, starts, x, lines, LANES + x - start)
        for y in range(top, min(top + TILE_HEIGHT, height)):
            line = (y - top) * LINE + LANES - start
            for i in range(1, BLUR_RADIUS + 1 if left == 0 else 0):
                lines[line - i] = lines[line + mirrored(-i, width)]
            for x in range(width, right + BLUR_RADIUS):
                lines[line + x] = lines[line + mirrored(x, width)]
            for x in range(left, right, ALIGNMENT):
                whole = simd.convert(simd.rint(blur_along(lines, line + x)), ring.dtype)
                simd.store(ring, (offset + y * pitch + x) & (len(ring) - 1), whole)
