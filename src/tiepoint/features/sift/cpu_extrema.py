"""Finding and fitting the extrema of the difference of Gaussians on the CPU."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd, system
from tiepoint.devices.cpu.jit import f32, helper, i64, u64
from tiepoint.devices.cpu.signatures import Out1, Out2
from tiepoint.devices.cpu.simd import Vector, load, load_one, maximum, minimum
from tiepoint.features.selection.cpu import candidate_key
from tiepoint.features.sift.tables import BORDER, MAX_OFFSET, Parameters
from tiepoint.primitives.blur.cpu import BAND
from tiepoint.primitives.elementary.cpu import power_of_two
from tiepoint.primitives.plane import Plane

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]
Found = tuple[Out1[u64], Out2[f32], Out1[i64]]
"""The extrema's keys, their x, y, size and level, and their count, which goes on when there is no room."""

LANES = simd.FLOAT_LANES
# A cube holds the differences around a pixel: three layers of three rows, with a spare fourth column.
ROW, LAYER, CUBE, CENTRE = 4, 12, 36, 17
SEARCHED_ROWS = BAND + 2


class Window(NamedTuple):
    """Up to `BAND` rows of a strip, in a Gaussian image or in its difference from the next."""

    octave: int
    image: int
    left: int
    top: int
    width: int
    height: int


@helper
def fit_extremum(
    cube: Floats, x: int, y: int, layer: int, octave: int, given: Parameters
) -> tuple[Any, Any, Any, Any]:
    """An extremum's position and size in the image, and its response.

    The response is 0 for one that is faint, on an edge, or far from its pixel.
    """
    centre, left, right = cube[CENTRE], cube[CENTRE - 1], cube[CENTRE + 1]
    up, down = cube[CENTRE - ROW], cube[CENTRE + ROW]
    finer, coarser = cube[CENTRE - LAYER], cube[CENTRE + LAYER]
    gx, gy, gs = f32(0.5) * (right - left), f32(0.5) * (down - up), f32(0.5) * (coarser - finer)
    twice = centre + centre
    xx, yy, ss = (left + right) - twice, (up + down) - twice, (finer + coarser) - twice
    xy = mixed_derivative(cube, i64(1), i64(ROW))
    xs = mixed_derivative(cube, i64(1), i64(LAYER))
    ys = mixed_derivative(cube, i64(ROW), i64(LAYER))

    # The Hessian's cofactors; the last is also the determinant of its spatial part.
    cxx, cxy, cxs = yy * ss - ys * ys, xs * ys - xy * ss, xy * ys - xs * yy
    cyy, cys, css = xx * ss - xs * xs, xy * xs - xx * ys, xx * yy - xy * xy
    inverse = f32(-1) / (xx * cxx + xy * cxy + xs * cxs)
    dx = (cxx * gx + cxy * gy + cxs * gs) * inverse
    dy = (cxy * gx + cyy * gy + cys * gs) * inverse
    ds = (cxs * gx + cys * gy + css * gs) * inverse
    contrast = abs(centre + f32(0.5) * (gx * dx + gy * dy + gs * ds))
    near = (abs(dx) <= f32(MAX_OFFSET)) & (abs(dy) <= f32(MAX_OFFSET)) & (abs(ds) <= f32(MAX_OFFSET))
    kept = near & (contrast >= given.least_contrast) & ((xx + yy) * (xx + yy) < given.most_edginess * css)

    step = given.step * f32(1 << octave)
    size = f32(2) * given.sigma * step * power_of_two((f32(layer) + ds) / f32(given.layers))
    response = contrast * f32(1 / 255) * (size * size if given.by_scale else f32(1))
    position = (f32(x) + dx) * step + given.origin, (f32(y) + dy) * step + given.origin
    return position[0], position[1], size, response if kept else f32(0)


@helper
def mixed_derivative(cube: Floats, a: int, b: int) -> Any:
    same, opposite = cube[CENTRE + a + b] + cube[CENTRE - a - b], cube[CENTRE + a - b] + cube[CENTRE - a + b]
    return f32(0.25) * (same - opposite)


@helper
def row_of(starts: Integers, image: int, row: int) -> int:
    return int(load_one(starts, image * SEARCHED_ROWS + row))


@helper
def fill_cube(rows: Floats, starts: Integers, row: int, x: int, cube: Floats) -> bool:
    """Tell whether its centre is an extremum. Of equal neighbours, the first by layer, row and column is."""
    centre = load_one(rows, row_of(starts, i64(2), row) + x) - load_one(rows, row_of(starts, i64(1), row) + x)
    height, sign = abs(centre), f32(1) if centre > 0 else f32(-1)
    higher = equal = 0
    for line in range(3):
        finer = load(rows, row_of(starts, i64(0), row - 1 + line) + x - 1, ROW)
        for layer in range(3):
            coarser = load(rows, row_of(starts, layer + 1, row - 1 + line) + x - 1, ROW)
            at, differences, finer = layer * LAYER + line * ROW, coarser - finer, coarser
            simd.store(cube, at, differences)
            higher |= simd.mask_bits(differences * sign > height) << at
            equal |= simd.mask_bits(differences * sign == height) << at
    # A hexadecimal digit stands for a row, whose fourth lane is no neighbour.
    return not (higher & 0x777_777_777) | (equal & 0x000_017_777)


@helper
def row_extremes(rows: Floats, starts: Integers, row: int, x: int) -> tuple[Vector, Vector, Vector]:
    """The middle layer's differences, and the least and greatest of each with those to its left and right."""
    finer, coarser = row_of(starts, i64(1), row) + x, row_of(starts, i64(2), row) + x
    left = load(rows, coarser - 1, LANES) - load(rows, finer - 1, LANES)
    middle = load(rows, coarser, LANES) - load(rows, finer, LANES)
    right = load(rows, coarser + 1, LANES) - load(rows, finer + 1, LANES)
    return middle, minimum(minimum(left, right), middle), maximum(maximum(left, right), middle)


@helper
def list_candidates(window: Window, rows: Floats, starts: Integers, faint: Any, listed: Integers) -> int:
    """List the pixels that are extreme within their layer and along the scales.

    An entry is row << 48 | x << 32 | a bit for each pixel from x on.
    """
    count = 0
    for x in range(0, window.width, LANES):
        _, low_above, high_above = row_extremes(rows, starts, i64(0), x)
        centre, low, high = row_extremes(rows, starts, i64(1), x)
        for row in range(1, window.height + 1):
            below, low_below, high_below = row_extremes(rows, starts, row + 1, x)
            finer = load(rows, row_of(starts, i64(1), row) + x, LANES)
            finer -= load(rows, row_of(starts, i64(0), row) + x, LANES)
            coarser = load(rows, row_of(starts, i64(3), row) + x, LANES)
            coarser -= load(rows, row_of(starts, i64(2), row) + x, LANES)
            lowest = minimum(minimum(minimum(low_above, low), low_below), minimum(finer, coarser))
            highest = maximum(maximum(maximum(high_above, high), high_below), maximum(finer, coarser))
            lanes = simd.mask_bits(
                (centre == simd.select(centre > 0, highest, lowest)) & (simd.absolute(centre) > faint)
            )
            # Stored whether or not there is one, because a branch here could not be predicted.
            simd.store_one(listed, count, row << 48 | x << 32 | lanes)
            count += lanes != 0
            low_above, high_above, centre, low, high = low, high, below, low_below, high_below
    return count


@helper
def search_window(
    window: Window,
    octave: Plane,
    rows: Floats,
    starts: Integers,
    given: Parameters,
    mask: NDArray[np.uint8],
    listed: Integers,
    cube: Floats,
    found: Found,
) -> None:
    """Append a window's extrema. `starts` has `SEARCHED_ROWS` for each of the four images around it."""
    keys, fits, count = found
    for entry in range(list_candidates(window, rows, starts, f32(0.5) * given.least_contrast, listed)):
        row, lanes = listed[entry] >> 48, listed[entry] & 0xFFFF_FFFF
        while lanes:
            column = (listed[entry] >> 32 & 0xFFFF) + simd.trailing_zeros(lanes)
            lanes &= lanes - 1
            x, y = window.left + column, window.top + row - 1
            if not (BORDER <= x < octave.width - BORDER and fill_cube(rows, starts, row, column, cube)):
                continue
            u, v, size, response = fit_extremum(cube, x, y, window.image, window.octave, given)
            if not (response > 0 and (mask.size == 0 or mask[i64(simd.rint(v)), i64(simd.rint(u))])):
                continue
            at = system.add(count, 0, 1)
            if at < len(keys):
                line = (window.image - 1) * octave.height + y
                keys[at] = candidate_key(response, given.layers * octave.offset + line * octave.pitch + x)
                fits[at, 0], fits[at, 1], fits[at, 2] = u, v, size
                fits[at, 3] = window.octave * given.layers + window.image - 1
