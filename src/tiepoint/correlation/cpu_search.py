"""The search on the CPU: direct correlation, with a block of offsets held in registers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.correlation.cpu_sampling import LANES, Floats, Layout, locate, pairs, ramp
from tiepoint.correlation.settings import FLAT, MARGIN
from tiepoint.devices import simd
from tiepoint.devices.jit import f32, helper, i64, kernel

# A block of offsets is eight registers, enough to hide the latency of the fused multiply-add. Its rows
# share each load from the window, and meet rows of the template that lie one above the other.
_COLUMNS = 2 * LANES
_ROWS = 4
_BLANK_ROWS = _ROWS - 1


@helper
def _correlate(template: Floats, window: Floats, size: int, out: Floats) -> None:
    """The template, between `_BLANK_ROWS` of zeros above and below, times the window at each offset."""
    stride, pitch, out_pitch = template.shape[1], window.shape[1], out.shape[1]
    for top in range(0, len(out), _ROWS):
        for left in range(0, out_pitch, _COLUMNS):
            first = second = third = fourth = simd.splat(f32(0), _COLUMNS)
            for row in range(size + _BLANK_ROWS):
                start, taps = (top + row) * pitch + left, row * stride
                for column in range(size):
                    pixels, tap = simd.load(window, start + column, _COLUMNS), taps + column
                    first = simd.fma(pixels, simd.load_one(template, tap + 3 * stride), first)
                    second = simd.fma(pixels, simd.load_one(template, tap + 2 * stride), second)
                    third = simd.fma(pixels, simd.load_one(template, tap + stride), third)
                    fourth = simd.fma(pixels, simd.load_one(template, tap), fourth)
            at = top * out_pitch + left
            simd.store(out, at, first)
            simd.store(out, at + out_pitch, second)
            simd.store(out, at + 2 * out_pitch, third)
            simd.store(out, at + 3 * out_pitch, fourth)


@helper
def _box_sums(window: Floats, size: int, columns: Floats, sums: Floats, squares: Floats) -> None:
    """The sums of the window and of its squares under a whole subset: running down, then added across."""
    pitch, out_pitch = window.shape[1], sums.shape[1]
    for left in range(0, pitch, _COLUMNS):
        plain = squared = simd.splat(f32(0), _COLUMNS)
        for row in range(len(sums) + size - 1):
            entering = simd.load(window, row * pitch + left, _COLUMNS)
            plain, squared = plain + entering, simd.fma(entering, entering, squared)
            if row >= size - 1:
                top = row - size + 1
                simd.store(columns, 2 * top * pitch + left, plain)
                simd.store(columns, (2 * top + 1) * pitch + left, squared)
                leaving = simd.load(window, top * pitch + left, _COLUMNS)
                plain, squared = plain - leaving, simd.fma(-leaving, leaving, squared)
    for top in range(len(sums)):
        for left in range(0, out_pitch, _COLUMNS):
            plain = squared = simd.splat(f32(0), _COLUMNS)
            for at in range(2 * top * pitch + left, 2 * top * pitch + left + size):
                plain += simd.load(columns, at, _COLUMNS)
                squared += simd.load(columns, at + pitch, _COLUMNS)
            simd.store(sums, top * out_pitch + left, plain)
            simd.store(squares, top * out_pitch + left, squared)


@helper
def _read_template(
    plane: Floats, pitch: int, x: int, y: int, stencils: Any, stencil: int, template: Floats, weights: Floats
) -> tuple[Any, Any, Any]:
    """Copy a subset, less its centre's value. Returns its count of pixels, sum and sum of squares."""
    size, stride = stencils.shape[1], stencils.shape[2]
    centre = (y + MARGIN) * pitch + x + MARGIN
    corner, level = centre - size // 2 * (pitch + 1), simd.load_one(plane, centre)
    count = total = squares = simd.splat(f32(0), LANES)
    for row in range(size):
        for left in range(0, stride, LANES):
            weight = simd.convert(simd.load(stencils, (stencil * size + row) * stride + left, LANES), f32)
            value = (simd.load(plane, corner + row * pitch + left, LANES) - level) * weight
            simd.store(template, (row + _BLANK_ROWS) * stride + left, value)
            simd.store(weights, (row + _BLANK_ROWS) * stride + left, weight)
            count, total, squares = count + weight, total + value, simd.fma(value, value, squares)
    return simd.total(count), simd.total(total), simd.total(squares)


@helper
def _read_window(
    plane: Floats, layout: Layout, x: int, y: int, warps: Floats, point: int, reach: int, window: Floats
) -> None:
    """Resample the pixels within `reach` of a centre through its warp, less the value at the centre."""
    pitch, stride = layout[1], window.shape[1]
    u, v = warps[0, 0, point], warps[0, 1, point]
    xx, yx = warps[1, 0, point] + f32(1), warps[1, 1, point]
    xy, yy = warps[2, 0, point], warps[2, 1, point] + f32(1)
    level = simd.load_one(plane, locate(layout, x, y, simd.splat(u, LANES), simd.splat(v, LANES))[0][0])
    left, top = x + MARGIN + i64(u) - reach, y + MARGIN + i64(v) - reach
    inside = min(left, top) > 0 and left + 2 * reach < layout[3] - 2 and top + 2 * reach < layout[2] - 2
    shifted_only = inside and xx == 1 and yy == 1 and xy == 0 and yx == 0
    for row in range(2 * reach + 1):
        row_x, row_y = simd.fma(xy, f32(row - reach), u), simd.fma(yy, f32(row - reach), v)
        for column in range(0, 2 * reach + 1, LANES):
            if shifted_only:
                value = simd.load(plane, (top + row) * pitch + left + column, LANES)
            else:
                along = ramp(column - reach)
                at, across, down, consecutive = locate(
                    layout, x, y, simd.fma(along, xx, row_x), simd.fma(along, yx, row_y)
                )
                a, b = pairs(plane, i64(0), at, consecutive)
                c, d = pairs(plane, pitch, at, consecutive)
                upper, lower = simd.fma(b - a, across, a), simd.fma(d - c, across, c)
                value = simd.fma(lower - upper, down, upper)
            wanted = ramp(column) <= f32(2 * reach)
            simd.store(window, row * stride + column, simd.select(wanted, value - level, f32(0)))


@helper
def _score(products: Floats, sums: Floats, squares: Floats, moments: Any, span: int) -> tuple[int, int]:
    """Turn the products into scores, and return the first of the best as (x, y)."""
    count, total, total_squares = moments
    mean, share = total / count, f32(1) / count
    spread = total_squares - total * mean
    norm = simd.sqrt(spread) if spread > f32(FLAT) * total_squares else f32(np.inf)
    best, best_x, best_y = f32(-2), 0, 0
    for y in range(span):
        for left in range(0, span, LANES):
            at = y * products.shape[1] + left
            plain, squared = simd.load(sums, at, LANES), simd.load(squares, at, LANES)
            variance = squared - plain * plain * share
            score = (simd.load(products, at, LANES) - plain * mean) / (simd.sqrt(variance) * norm)
            score = simd.minimum(simd.maximum(score, f32(-1)), f32(1))
            score = simd.select(variance > simd.absolute(squared) * f32(FLAT), score, f32(0))
            score = simd.select(ramp(left) < f32(span), score, f32(-2))
            simd.store(products, at, score)
            if simd.mask_bits(score > best):
                best = simd.largest(score)
                best_x, best_y = left + simd.trailing_zeros(simd.mask_bits(score == best)), y
    return best_x, best_y


@kernel
def search_subsets(
    first: int,
    stop: int,
    reference: Floats,
    pitch: int,
    frame: Floats,
    layout: Layout,
    stencils: NDArray[np.uint8],
    places: NDArray[np.int32],
    warps: Floats,
    radius: int,
    peaks: Floats,
) -> None:
    size, span = stencils.shape[1], 2 * radius + 1
    rows, columns = -(-span // _ROWS) * _ROWS, -(-span // _COLUMNS) * _COLUMNS
    template = np.zeros((size + 2 * _BLANK_ROWS, stencils.shape[2]), np.float32)
    weights = np.zeros(template.shape, np.float32)
    window = np.zeros((rows + size - 1, columns + -(-size // _COLUMNS) * _COLUMNS), np.float32)
    column_sums = np.zeros((2 * rows, window.shape[1]), np.float32)
    products = np.zeros((rows, columns), np.float32)
    sums, squares = np.zeros(products.shape, np.float32), np.zeros(products.shape, np.float32)
    for point in range(first, stop):
        x, y, stencil = i64(places[0, point]), i64(places[1, point]), i64(places[2, point])
        moments = _read_template(reference, pitch, x, y, stencils, stencil, template, weights)
        _read_window(frame, layout, x, y, warps, point, size // 2 + radius, window)
        _correlate(template, window, size, products)
        if stencil:
            _correlate(weights, window, size, sums)
            for at in range(0, window.size, LANES):
                simd.store(window, at, simd.load(window, at, LANES) * simd.load(window, at, LANES))
            _correlate(weights, window, size, squares)
        else:
            _box_sums(window, size, column_sums, sums, squares)
        best_x, best_y = _score(products, sums, squares, moments, span)
        peaks[0, point], peaks[1, point] = best_x - radius, best_y - radius
        for around in range(9):
            row, column = best_y + around // 3 - 1, best_x + around % 3 - 1
            peaks[2 + around, point] = products[min(max(row, 0), span - 1), min(max(column, 0), span - 1)]
