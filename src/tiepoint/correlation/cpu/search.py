"""The search on the CPU: the normalised correlation of each subset at every whole offset."""

from typing import Any

import numpy as np

from tiepoint.correlation.cpu.peaks import move_to_peak, note_rival, slopes
from tiepoint.correlation.cpu.sampling import LANES, Floats, Layout, locate, pairs, ramp
from tiepoint.correlation.cpu.winograd import GROUP, correlate, scratch_shapes
from tiepoint.correlation.record import Status
from tiepoint.correlation.settings import FLAT, MARGIN, ON_RIM, STENCIL, SUMMIT, Halves, X, Y
from tiepoint.correlation.solution import Solution
from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper, i32, i64, parallel_kernel, u8
from tiepoint.devices.cpu.signatures import In1, In2, In3, Out1


@helper
def _box_sums(
    window: Floats, halves: Halves, span: int, columns: Floats, sums: Floats, squares: Floats
) -> None:
    """The sums of the window and of its squares under a whole subset: running down, then added across."""
    pitch, out_pitch, width, height = window.shape[1], sums.shape[1], 2 * halves[0] + 1, 2 * halves[1] + 1
    for left in range(0, pitch, LANES):
        plain = squared = simd.splat(f32(0), LANES)
        for row in range(height - 1):
            entering = simd.load(window, row * pitch + left, LANES)
            plain, squared = plain + entering, simd.fma(entering, entering, squared)
        for top in range(span):
            entering = simd.load(window, (top + height - 1) * pitch + left, LANES)
            plain, squared = plain + entering, simd.fma(entering, entering, squared)
            simd.store(columns, 2 * top * pitch + left, plain)
            simd.store(columns, (2 * top + 1) * pitch + left, squared)
            leaving = simd.load(window, top * pitch + left, LANES)
            plain, squared = plain - leaving, simd.fma(-leaving, leaving, squared)
    for top in range(span):
        for left in range(0, out_pitch, LANES):
            plain = squared = simd.splat(f32(0), LANES)
            for at in range(2 * top * pitch + left, 2 * top * pitch + left + width):
                plain += simd.load(columns, at, LANES)
                squared += simd.load(columns, at + pitch, LANES)
            simd.store(sums, top * out_pitch + left, plain)
            simd.store(squares, top * out_pitch + left, squared)


@helper
def _read_template(
    plane: Floats,
    pitch: int,
    x: int,
    y: int,
    halves: Halves,
    stencils: Any,
    stencil: int,
    template: Floats,
    weights: Floats,
) -> tuple[Any, Any, Any]:
    """Copy a subset, less its centre's value. Returns its count of pixels, sum and sum of squares."""
    size, stride = stencils.shape[1], stencils.shape[2]
    centre = (y + MARGIN) * pitch + x + MARGIN
    corner, level = centre - halves[1] * pitch - halves[0], simd.load_one(plane, centre)
    count = total = squares = simd.splat(f32(0), LANES)
    for row in range(size):
        for left in range(0, stride, LANES):
            weight = simd.convert(simd.load(stencils, (stencil * size + row) * stride + left, LANES), f32)
            value = (simd.load(plane, corner + row * pitch + left, LANES) - level) * weight
            simd.store(template, row * stride + left, value)
            simd.store(weights, row * stride + left, weight)
            count, total, squares = count + weight, total + value, simd.fma(value, value, squares)
    return simd.total(count), simd.total(total), simd.total(squares)


@helper
def _read_window(
    plane: Floats, layout: Layout, x: int, y: int, warps: Floats, point: int, reach: Halves, window: Floats
) -> None:
    """Resample the pixels within `reach` of a centre through its warp, less the value at the centre."""
    pitch, stride = layout[1], window.shape[1]
    u, v = simd.rint(warps[point, 0, 0]), simd.rint(warps[point, 0, 1])
    xx, yx, xy, yy = slopes(warps, point)
    xx, yy = xx + f32(1), yy + f32(1)
    level = simd.load_one(plane, locate(layout, x, y, simd.splat(u, LANES), simd.splat(v, LANES))[0][0])
    left, top = x + MARGIN + i64(u) - reach[0], y + MARGIN + i64(v) - reach[1]
    inside = min(left, top) > 0 and left + 2 * reach[0] < layout[3] - 2 and top + 2 * reach[1] < layout[2] - 2
    shifted_only = inside and xx == 1 and yy == 1 and xy == 0 and yx == 0
    for column in range(0, 2 * reach[0] + 1, LANES):
        along, wanted = ramp(column - reach[0]), ramp(column) <= f32(2 * reach[0])
        for row in range(2 * reach[1] + 1):
            if shifted_only:
                value = simd.load(plane, (top + row) * pitch + left + column, LANES)
            else:
                row_x, row_y = simd.fma(xy, f32(row - reach[1]), u), simd.fma(yy, f32(row - reach[1]), v)
                at, across, down, consecutive = locate(
                    layout, x, y, simd.fma(along, xx, row_x), simd.fma(along, yx, row_y)
                )
                a, b = pairs(plane, i64(0), at, consecutive)
                c, d = pairs(plane, pitch, at, consecutive)
                upper, lower = simd.fma(b - a, across, a), simd.fma(d - c, across, c)
                value = simd.fma(lower - upper, down, upper)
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


@parallel_kernel
def search_subsets(
    first: int,
    stop: int,
    reference: In1[f32],
    frame: In1[f32],
    reference_layout: Layout,
    layout: Layout,
    stencils: In3[u8],
    places: In2[i32],
    found: Solution,
    settled: Out1[np.bool_],
    halves: Halves,
    radius: int,
    rim_score: f32,
    rival_margin: f32,
) -> None:
    width, height, span = 2 * halves[0] + 1, 2 * halves[1] + 1, 2 * radius + 1
    rows, columns = -(-span // GROUP) * GROUP, -(-span // LANES) * LANES
    template = np.zeros((-(-height // GROUP) * GROUP, stencils.shape[2]), np.float32)
    weights = np.zeros(template.shape, np.float32)
    window = np.zeros((rows + len(template) - 1, columns + -(-width // LANES) * LANES), np.float32)
    taps, lines, parts = scratch_shapes(height, template.shape[1], span, window.shape[1])
    scratch = np.zeros(taps, np.float32), np.zeros(lines, np.float32), np.zeros(parts, np.float32)
    column_sums = np.zeros((2 * rows, window.shape[1]), np.float32)
    products = np.zeros((rows, columns), np.float32)
    sums, squares = np.zeros(products.shape, np.float32), np.zeros(products.shape, np.float32)
    for point in range(first, stop):
        if found.status[point] != Status.OK:
            continue
        x, y, stencil = i64(places[point, X]), i64(places[point, Y]), i64(places[point, STENCIL])
        moments = _read_template(
            reference, reference_layout[1], x, y, halves, stencils, stencil, template, weights
        )
        for _ in range(2):
            _read_window(
                frame, layout, x, y, found.warps, point, (halves[0] + radius, halves[1] + radius), window
            )
            for moment in range(3 if stencil else 1):  # one call, which is inlined, serves for all three sums
                for at in range(0, window.size if moment == 2 else 0, LANES):
                    simd.store(window, at, simd.load(window, at, LANES) * simd.load(window, at, LANES))
                out = (products, sums, squares)[moment]
                correlate(weights if moment else template, width, window, span, scratch, out)
            if not stencil:
                _box_sums(window, halves, span, column_sums, sums, squares)
            best_x, best_y = _score(products, sums, squares, moments, span)
            note_rival(products, best_x, best_y, radius, rival_margin, found, point)
            kind = move_to_peak(products, best_x, best_y, radius, found, point)
            settled[point] = kind == SUMMIT
            if kind != ON_RIM or found.score[point] < rim_score:
                break
