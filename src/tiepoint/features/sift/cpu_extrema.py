"""Finding and fitting the extrema of the difference of Gaussians on the CPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd, system
from tiepoint.devices.cpu.jit import f32, helper, i64, kernel, u8, u64
from tiepoint.devices.cpu.signatures import In1, In2, Out1
from tiepoint.devices.cpu.simd import Vector, maximum, minimum
from tiepoint.devices.cpu.stages import Schedule, first_part, next_part
from tiepoint.features.selection.cpu import candidate_key
from tiepoint.features.sift.tables import BORDER, MAX_OFFSET, Parameters
from tiepoint.primitives.cpu_planes import Planes, plane_at, plane_holding
from tiepoint.primitives.elementary.cpu import power_of_two

Floats = NDArray[np.float32]

LANES = 2 * simd.FLOAT_LANES


@helper
def difference(images: Floats, at: int, stride: int) -> Any:
    return simd.load_one(images, at + stride) - simd.load_one(images, at)


@helper
def fit_extremum(
    images: Floats,
    at: int,
    pitch: int,
    stride: int,
    x: int,
    y: int,
    layer: int,
    octave: int,
    given: Parameters,
) -> tuple[Any, Any, Any, Any]:
    """The position and size in the image, and the response, of the extremum at element `at`.

    The response is 0 for one that is faint, on an edge, or far from its pixel.
    """
    centre = difference(images, at, stride)
    left, right = difference(images, at - 1, stride), difference(images, at + 1, stride)
    up, down = difference(images, at - pitch, stride), difference(images, at + pitch, stride)
    finer, coarser = difference(images, at - stride, stride), difference(images, at + stride, stride)
    gx, gy, gs = f32(0.5) * (right - left), f32(0.5) * (down - up), f32(0.5) * (coarser - finer)
    twice = centre + centre
    xx, yy, ss = (left + right) - twice, (up + down) - twice, (finer + coarser) - twice
    xy = mixed_derivative(images, at, i64(1), pitch, stride)
    xs = mixed_derivative(images, at, i64(1), stride, stride)
    ys = mixed_derivative(images, at, pitch, stride, stride)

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
def mixed_derivative(images: Floats, at: int, a: int, b: int, stride: int) -> Any:
    same = difference(images, at + a + b, stride) + difference(images, at - a - b, stride)
    opposite = difference(images, at + a - b, stride) + difference(images, at - a + b, stride)
    return f32(0.25) * (same - opposite)


@helper
def beats_neighbours(rows: Floats, above: int, at: int, below: int, layer_pitch: int) -> bool:
    """Whether a pixel is an extremum. Of equal neighbours the first by layer, row and column is."""
    centre = simd.load_one(rows, at)
    height, sign = abs(centre), f32(1) if centre > 0 else f32(-1)
    higher = equal = 0
    for layer in range(3):
        start = (layer - 1) * layer_pitch - 1
        top = simd.join(simd.load(rows, above + start, 4), simd.load(rows, at + start, 4)) * sign
        bottom = simd.load(rows, below + start, 4) * sign
        higher |= (simd.mask_bits(top > height) | simd.mask_bits(bottom > height) << 8) << 12 * layer
        equal |= (simd.mask_bits(top == height) | simd.mask_bits(bottom == height) << 8) << 12 * layer
    # A hexadecimal digit stands for a row, whose fourth lane is no neighbour.
    return not (higher & 0x777_777_777) | (equal & 0x000_017_777)


@helper
def row_extremes(rows: Floats, at: int) -> tuple[Vector, Vector]:
    left = simd.load(rows, at - 1, LANES)
    middle = simd.load(rows, at, LANES)
    right = simd.load(rows, at + 1, LANES)
    return minimum(minimum(left, right), middle), maximum(maximum(left, right), middle)


@helper
def list_candidates(
    rows: Floats, above: int, middle: int, below: int, width: int, faint: Any, listed: NDArray[np.int64]
) -> int:
    """List the pixels of a row that are extreme within their layer, as x << 32 | a bit for each from x on."""
    count = 0
    for x in range(0, width, LANES):
        centre = simd.load(rows, middle + x, LANES)
        low_above, high_above = row_extremes(rows, above + x)
        low, high = row_extremes(rows, middle + x)
        low_below, high_below = row_extremes(rows, below + x)
        low = minimum(minimum(low_above, low), low_below)
        high = maximum(maximum(high_above, high), high_below)
        lanes = simd.mask_bits(
            (centre == simd.select(centre > 0, high, low)) & (simd.absolute(centre) > faint)
        )
        # Stored whether or not there is one, because a branch here could not be predicted.
        simd.store_one(listed, count, x << 32 | lanes)
        count += lanes != 0
    return count


@kernel
def find_extrema(
    schedule: Schedule,
    images: In1[f32],
    stride: int,
    octaves: In2[i64],
    given: Parameters,
    mask: In1[u8],
    mask_width: int,
    keys: Out1[u64],
    count: Out1[i64],
) -> None:
    """Append the keys of the extrema. A stage is an octave, whose rows count from the border."""
    # For each difference image, its three latest rows.
    rows = np.empty((given.layers + 2) * 3 * octaves[0, 1] + 2 * LANES, np.float32)
    listed, faint = np.empty(octaves[0, 1], np.int64), f32(0.5) * given.least_contrast
    octave, first, stop = first_part(schedule)
    while octave >= 0:
        offset, pitch, height, width = plane_at(octaves, octave)
        for y in range(BORDER + first - 2, BORDER + stop):
            for x in range(0, width, LANES):
                finer = simd.load(images, offset + (y + 1) * pitch + x, LANES)
                for layer in range(given.layers + 2):
                    coarser = simd.load(images, offset + (layer + 1) * stride + (y + 1) * pitch + x, LANES)
                    simd.store(rows, (3 * layer + (y + 1) % 3) * pitch + x, coarser - finer)
                    finer = coarser
            if y < BORDER + first:
                continue
            for layer in range(1, given.layers + 1):
                above, middle = (3 * layer + (y + 2) % 3) * pitch, (3 * layer + y % 3) * pitch
                below = (3 * layer + (y + 1) % 3) * pitch
                for entry in range(list_candidates(rows, above, middle, below, width, faint, listed)):
                    lanes = listed[entry] & 0xFFFF_FFFF
                    while lanes:
                        x = (listed[entry] >> 32) + simd.trailing_zeros(lanes)
                        lanes &= lanes - 1
                        inside = BORDER <= x < width - BORDER
                        if not (
                            inside and beats_neighbours(rows, above + x, middle + x, below + x, 3 * pitch)
                        ):
                            continue
                        at = offset + layer * stride + y * pitch + x
                        fit = fit_extremum(images, at, pitch, stride, x, y, layer, octave, given)
                        pixel = i64(simd.rint(fit[1])) * mask_width + i64(simd.rint(fit[0]))
                        if fit[3] > 0 and (len(mask) == 0 or mask[pixel]):
                            place = given.layers * offset + ((layer - 1) * height + y) * pitch + x
                            keys[system.add(count, 0, 1)] = candidate_key(fit[3], place)
        octave, first, stop = next_part(schedule)


@helper
def keypoint_of(
    key: Any, images: Floats, stride: int, octaves: Planes, given: Parameters
) -> tuple[tuple[Any, Any, Any, Any], int]:
    """The fit of the extremum that a key names, and its level."""
    place = i64(key) & 0xFFFF_FFFF
    octave = plane_holding(octaves, place // given.layers)
    offset, pitch, height, _ = plane_at(octaves, octave)
    row, x = divmod(place - given.layers * offset, pitch)
    layer, y = row // height + 1, row % height
    fit = fit_extremum(
        images, offset + layer * stride + y * pitch + x, pitch, stride, x, y, layer, octave, given
    )
    return fit, octave * given.layers + layer - 1
