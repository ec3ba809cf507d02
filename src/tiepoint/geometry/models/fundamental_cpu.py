"""The fundamental matrix's part of the CPU kernel. ``fundamental.h`` explains the same functions.

A triple is a tuple of three vectors of `LANES`, even where its lanes are all alike, so that each function on
triples compiles once. The solver's rows are nine lanes and zeros.
"""

from typing import Any

import numpy as np

from tiepoint.devices.cpu.jit import f32, helper, i64, parallel_kernel
from tiepoint.devices.cpu.simd import (
    fma,
    gather,
    lane_numbers,
    lane_range,
    load,
    load_one,
    mask_bits,
    minimum,
    select,
    splat,
    sqrt,
    store,
    total,
)
from tiepoint.geometry import stages_cpu
from tiepoint.geometry.constants import GENERIC, LANES, TINY
from tiepoint.geometry.models.triples_cpu import across, inner, root_of_cubic, unit
from tiepoint.geometry.stages_cpu import pairs_at

_ALL_LANES = (1 << LANES) - 1


@helper
def _point(x: Any, y: Any) -> Any:
    return x, y, splat(f32(1), LANES)


@helper
def _line_in_b(f: Any, a: Any) -> Any:
    return inner((f[0], f[1], f[2]), a), inner((f[3], f[4], f[5]), a), inner((f[6], f[7], f[8]), a)


@helper
def _line_in_a(f: Any, b: Any) -> Any:
    return inner((f[0], f[3], f[6]), b), inner((f[1], f[4], f[7]), b), inner((f[2], f[5], f[8]), b)


@helper
def _determinant(f: Any) -> Any:
    minors = f[4] * f[8] - f[5] * f[7], f[5] * f[6] - f[3] * f[8], f[3] * f[7] - f[4] * f[6]
    return fma(f[0], minors[0], fma(f[1], minors[1], f[2] * minors[2]))


@helper
def _outer(b: Any, a: Any) -> Any:
    lane = lane_numbers(LANES)
    row = lane * 11 >> 5  # lane // 3
    column = lane - row * 3
    left = select(row == 0, b[0], select(row == 1, b[1], select(row == 2, b[2], 0)))
    return left * select(column == 0, a[0], select(column == 1, a[1], a[2]))


@helper
def _match_of(sample: Any, i: int) -> Any:
    p = load(sample, i * 4, 4)
    return splat(p[0], LANES), splat(p[1], LANES), splat(p[2], LANES), splat(p[3], LANES)


@helper
def _is_oriented(f: Any, sample: Any) -> Any:
    at = minimum(lane_numbers(LANES), 6) * 4
    lines = _line_in_b(f, _point(gather(sample, at), gather(sample, at + 1)))
    x, y, z = lines
    epipole = across((x[0], y[0], z[0]), (x[1], y[1], z[1]))
    sides = inner(across(epipole, _point(gather(sample, at + 2), gather(sample, at + 3))), lines)
    return mask_bits(sides > 0) == _ALL_LANES or mask_bits(sides < 0) == _ALL_LANES


@helper
def _null_space(sample: Any, rows: Any) -> Any:
    for i in range(7):
        xa, ya, xb, yb = _match_of(sample, i)
        store(rows, i * LANES, _outer(_point(xb, yb), _point(xa, ya)))
    for i in range(2):
        store(rows, (7 + i) * LANES, splat(f32(0), LANES))
        store(rows, (7 + i) * LANES, load(GENERIC, i * 9, 9))
    for i in range(9):
        row = load(rows, i * LANES, LANES)
        row *= f32(1) / sqrt(total(row * row) + f32(TINY))
        store(rows, i * LANES, row)
        for j in range(i + 1, 9):
            other = load(rows, j * LANES, LANES)
            store(rows, j * LANES, fma(row, -total(row * other), other))
    return load(rows, 7 * LANES, 9), load(rows, 8 * LANES, 9)


@helper
def _solve(sample: Any, matrices: Any, scratch: Any) -> int:
    f, g = _null_space(sample, scratch)
    if _determinant(f + g) * _determinant(f - g) > 0:
        f, g = g, f
    above, below, c0, c3 = _determinant(f + g), _determinant(f - g), _determinant(f), _determinant(g)
    half = f32(0.5)
    c1, c2 = (above - below) * half - c3, (above + below) * half - c0
    root = root_of_cubic(c0, c1, c2, c3, above)
    linear = fma(c3, root, c2)
    fixed = fma(linear, root, c1)
    gap = sqrt(linear * linear - f32(4) * c3 * fixed)
    q = -half * (linear + select(linear < 0, -gap, gap))
    count = 0
    for s, t in ((f32(1), root), (c3, q), (q, fixed)):
        scale = f32(1) / sqrt(s * s + t * t)
        matrix = f * (s * scale) + g * (t * scale)
        store(matrices, 9 * count, matrix)
        count += _is_oriented(matrix, sample)
    return count


@helper
def _lines_of(f: Any, matches: Any) -> Any:
    b = _point(matches[2], matches[3])
    in_a, in_b = _line_in_a(f, b), _line_in_b(f, _point(matches[0], matches[1]))
    gradient = fma(in_a[0], in_a[0], fma(in_a[1], in_a[1], fma(in_b[0], in_b[0], in_b[1] * in_b[1])))
    return in_a, in_b, inner(in_b, b), gradient


@helper
def _squared_error(matrix: Any, matches: Any) -> Any:
    _, _, product, gradient = _lines_of(matrix, matches)
    return product * product / gradient


@helper
def _may_agree(matrix: Any, matches: Any, limit: Any) -> Any:
    _, _, product, gradient = _lines_of(matrix, matches)
    return product * product < gradient * limit


@helper
def _find_axes(f: Any, sample: Any) -> Any:
    in_a, in_b, _, _ = _lines_of(f, _match_of(sample, i64(0)))
    first_a = unit(in_a)
    first_b = unit(_line_in_b(f, first_a))
    epipole_b = unit(across(first_b, in_b))
    second_b = across(epipole_b, first_b)
    epipole_a = unit(across(first_a, _line_in_a(f, second_b)))
    return (first_a, across(epipole_a, first_a), epipole_a), (first_b, second_b, epipole_b)


@helper
def _linearise(matrix: Any, sample: Any, matches: Any) -> Any:
    axes_a, axes_b = _find_axes(matrix, sample)
    in_a, in_b, product, gradient = _lines_of(matrix, matches)
    scale = f32(1) / sqrt(gradient)
    error = product * scale
    shift = error * scale
    a = _point(matches[0] - shift * in_a[0], matches[1] - shift * in_a[1])
    b = _point(matches[2] - shift * in_b[0], matches[3] - shift * in_b[1])
    a0, a1, a2 = inner(axes_a[0], a), inner(axes_a[1], a), inner(axes_a[2], a)
    b0, b1, b2 = inner(axes_b[0], b) * scale, inner(axes_b[1], b) * scale, inner(axes_b[2], b) * scale
    return ((b0 * a1, b0 * a2, b1 * a0, b1 * a1, b1 * a2, b2 * a0, b2 * a1, -error),)


@helper
def _take_step(matrix: Any, sample: Any, step: Any) -> None:
    f = load(matrix, 0, 9)
    axes_a, axes_b = _find_axes(f, sample)
    for i in range(1, 8):
        f = fma(lane_range(_outer(axes_b[i // 3], axes_a[i % 3]), 0, 9), load_one(step, i - 1), f)
    entry = lane_range(_outer(axes_b[2], axes_a[2]), 0, 9)
    now = _determinant(f)
    store(matrix, 0, fma(entry, now / (now - _determinant(f + entry)), f))


@parallel_kernel
def try_samples(first: int, stop: int, work: stages_cpu.Work) -> None:
    """`stages_cpu.try_samples` for this model."""
    scratch = np.empty(stages_cpu.scratch_size(work), f32)
    stages_cpu.try_samples(
        pairs_at, _solve, _may_agree, _squared_error, _linearise, _take_step, (first, stop), work, scratch
    )
