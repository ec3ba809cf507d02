"""Finding and fitting the extrema of the difference of Gaussians on the CPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices import simd
from tiepoint.devices.jit import f32, helper, i64, kernel, u32, u64
from tiepoint.devices.simd import Vector, maximum, minimum
from tiepoint.features.sift.tables import BORDER, MAX_OFFSET, Parameters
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
    sign = f32(1) if centre > 0 else f32(-1)
    higher = equal = 0
    for layer in range(3):
        start = (layer - 1) * layer_pitch - 1
        top = simd.join(simd.load(rows, above + start, 4), simd.load(rows, at + start, 4)) * sign
        bottom = simd.load(rows, below + start, 4) * sign
        higher |= (
            simd.mask_bits(top > abs(centre)) | simd.mask_bits(bottom > abs(centre)) << 8
        ) << 12 * layer
        equal |= (
            simd.mask_bits(top == abs(centre)) | simd.mask_bits(bottom == abs(centre)) << 8
        ) << 12 * layer
    # A hexadecimal digit stands for a row, whose fourth lane is no neighbour.
    return not (higher & 0x777_777_777) | (equal & 0x000_017_777)


@helper
def row_extremes(rows: Floats, at: int) -> tuple[Vector, Vector]:
    left, middle, right = (
        simd.load(rows, at - 1, LANES),
        simd.load(rows, at, LANES),
        simd.load(rows, at + 1, LANES),
    )
    return minimum(minimum(left, right), middle), maximum(maximum(left, right), middle)


@kernel
def find_extrema(
    first: int,
    stop: int,
    images: Floats,
    stride: int,
    octaves: NDArray[np.int64],
    octave: int,
    mask: NDArray[np.uint8],
    mask_width: int,
    given: Parameters,
) -> tuple[NDArray[np.uint64], int]:
    """The keys of the extrema in rows `first` to `stop`, counted from the border, and their number."""
    offset, pitch, height, width = (
        octaves[octave, 0],
        octaves[octave, 1],
        octaves[octave, 2],
        octaves[octave, 3],
    )
    # No 2 x 2 pixels of a layer hold more than a maximum and a minimum. Pages left untouched cost nothing.
    keys, count = np.empty(given.layers * (stop - first + 1) * (width + 1) // 2, np.uint64), 0
    # For each difference image, its three latest rows.
    layer_pitch = 3 * pitch
    rows = np.zeros((given.layers + 2) * layer_pitch + 2 * LANES, np.float32)
    columns = np.empty(pitch, np.int64)
    faint = f32(0.5) * given.least_contrast
    for y in range(BORDER + first - 2, BORDER + stop):
        for x in range(0, width, LANES):
            finer = simd.load(images, offset + (y + 1) * pitch + x, LANES)
            for layer in range(given.layers + 2):
                coarser = simd.load(images, offset + (layer + 1) * stride + (y + 1) * pitch + x, LANES)
                simd.store(rows, layer * layer_pitch + (y + 1) % 3 * pitch + x, coarser - finer)
                finer = coarser
        if y < BORDER + first:
            continue
        for layer in range(1, given.layers + 1):
            start = layer * layer_pitch
            above, middle, below = (
                start + (y + 2) % 3 * pitch,
                start + y % 3 * pitch,
                start + (y + 1) % 3 * pitch,
            )
            found = 0
            for x in range(0, width, LANES):
                centre = simd.load(rows, middle + x, LANES)
                lows, highs = row_extremes(rows, above + x)
                low, high = row_extremes(rows, middle + x)
                lows, highs = minimum(lows, low), maximum(highs, high)
                low, high = row_extremes(rows, below + x)
                lows, highs = minimum(lows, low), maximum(highs, high)
                lanes = simd.mask_bits(
                    (centre == simd.select(centre > 0, highs, lows)) & (simd.absolute(centre) > faint)
                )
                # Stored whether or not there is one, because a branch here could not be predicted.
                simd.store_one(columns, found, x << 32 | lanes)
                found += lanes != 0
            for entry in range(found):
                lanes = columns[entry] & 0xFFFF_FFFF
                while lanes:
                    x = (columns[entry] >> 32) + simd.trailing_zeros(lanes)
                    lanes &= lanes - 1
                    if not (
                        BORDER <= x < width - BORDER
                        and beats_neighbours(rows, above + x, middle + x, below + x, layer_pitch)
                    ):
                        continue
                    at = offset + layer * stride + y * pitch + x
                    image_x, image_y, _, response = fit_extremum(
                        images, at, pitch, stride, x, y, layer, octave, given
                    )
                    if response > 0 and (
                        len(mask) == 0 or mask[i64(simd.rint(image_y)) * mask_width + i64(simd.rint(image_x))]
                    ):
                        place = given.layers * offset + ((layer - 1) * height + y) * pitch + x
                        keys[count] = u64(~i64(simd.reinterpret(response, u32)) << 32 | place)
                        count += 1
    return keys, count


@helper
def keypoint_of(
    key: Any, images: Floats, stride: int, octaves: NDArray[np.int64], given: Parameters
) -> tuple[tuple[Any, Any, Any, Any], int]:
    """The fit of the extremum that a key names, and its level."""
    place, octave = i64(key) & 0xFFFF_FFFF, i64(0)
    while octave + 1 < len(octaves) and place >= given.layers * octaves[octave + 1, 0]:
        octave += 1
    offset, pitch, height = octaves[octave, 0], octaves[octave, 1], octaves[octave, 2]
    row, x = divmod(place - given.layers * offset, pitch)
    layer, y = row // height + 1, row % height
    fit = fit_extremum(
        images, offset + layer * stride + y * pitch + x, pitch, stride, x, y, layer, octave, given
    )
    return fit, octave * given.layers + layer - 1
