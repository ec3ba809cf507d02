"""The grids of samples around SIFT's points, on the CPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper, i32
from tiepoint.devices.cpu.simd import Vector, fma, maximum, minimum
from tiepoint.features.sift.tables import SIDE, Parameters
from tiepoint.primitives.cpu_planes import Planes, plane_at
from tiepoint.primitives.elementary.cpu import unit_vector

Floats = NDArray[np.float32]
Wanted = tuple[Floats, tuple[int, int], Floats]
"""The next point's images, start, pitch and grid. Its pixels are fetched while this point's are used."""

LANES = simd.FLOAT_LANES
# A grid is stored flat, and gradient i lies between samples i, i + 1, i + SIDE and i + SIDE + 1.
ROOM = (SIDE + 1) * SIDE + LANES
GRID_ROWS, GRID_COLUMNS = (np.indices((SIDE, SIDE)) - (SIDE - 1) / 2).astype(np.float32)


@helper
def pixel_and_fraction(position: Vector, length: int) -> tuple[Vector, Vector]:
    """Any position folded into the image by mirrors, as a pixel that has a successor and the rest."""
    period = f32(2 * length - 2)
    position = simd.absolute(position)
    position = fma(simd.floor(position * (f32(1) / period)), -period, position)
    position = minimum(maximum(minimum(position, period - position), f32(0)), f32(length - 1))
    pixel = minimum(simd.floor(position), f32(length - 2))
    return simd.convert(pixel, i32), position - pixel


@helper
def place_grid(
    stride: int,
    octaves: Planes,
    given: Parameters,
    point: tuple[Any, Any, Any, Any],
    spacing: Any,
    grid: Floats,
) -> tuple[int, int]:
    """Lay a grid that turns with a point on the Gaussian image nearest to its scale.

    `grid` gets the samples' pixels, and their shares of the next ones. Returns the image's start and pitch.
    """
    x, y, size, angle = point
    sigma = f32(0.5) * size / given.step if size > 0 else given.sigma * given.layer_ratio
    octave, layer, scale = 0, 1, f32(1) / given.step
    bound = given.sigma * given.layer_ratio * simd.sqrt(given.layer_ratio)
    next_bound = bound
    while sigma > next_bound and (layer < given.layers or octave + 1 < len(octaves)):
        layer, next_bound = layer + 1, next_bound * given.layer_ratio
        if layer > given.layers:
            octave, layer, next_bound, sigma, scale = octave + 1, 1, bound, f32(0.5) * sigma, f32(0.5) * scale
    offset, pitch, height, width = plane_at(octaves, octave)
    x, y = (x - given.origin) * scale, (y - given.origin) * scale
    cosine, sine = unit_vector(angle)
    along_x, along_y = cosine * (sigma * spacing), sine * (sigma * spacing)

    for i in range(0, SIDE * SIDE, LANES):
        u, v = simd.load(GRID_COLUMNS, i, LANES), simd.load(GRID_ROWS, i, LANES)
        left, right_share = pixel_and_fraction(fma(u, along_x, fma(v, -along_y, x)), width)
        top, lower_share = pixel_and_fraction(fma(u, along_y, fma(v, along_x, y)), height)
        simd.store(grid, i, simd.reinterpret(top * pitch + left, f32))
        simd.store(grid, ROOM + i, right_share)
        simd.store(grid, 2 * ROOM + i, lower_share)
    return offset + (layer - 1) * stride, pitch


@helper
def sample_grid(images: Floats, image: tuple[int, int], grid: Floats, samples: Floats) -> None:
    start, pitch = image
    for i in range(SIDE * SIDE, ROOM):
        simd.store_one(samples, i, 0)
    for i in range(0, SIDE * SIDE, LANES):
        at = simd.reinterpret(simd.load(grid, i, LANES), i32)
        right_share = simd.load(grid, ROOM + i, LANES)
        upper_pairs = simd.gather_pairs(images, start, at)
        lower_pairs = simd.gather_pairs(images, start + pitch, at)
        upper = fma(simd.odds(upper_pairs) - simd.evens(upper_pairs), right_share, simd.evens(upper_pairs))
        lower = fma(simd.odds(lower_pairs) - simd.evens(lower_pairs), right_share, simd.evens(lower_pairs))
        simd.store(samples, i, fma(lower - upper, simd.load(grid, 2 * ROOM + i, LANES), upper))


@helper
def prefetch_sample(wanted: Wanted, i: int) -> None:
    images, (start, pitch), grid = wanted
    at = start + simd.reinterpret(simd.load_one(grid, i), i32)
    simd.prefetch(images, at)
    simd.prefetch(images, at + pitch)
