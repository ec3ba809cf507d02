"""The fundamental matrix's part of the CPU kernel. ``fundamental.h`` explains the same functions.

A triple is a tuple of three vectors of `LANES`, even where its lanes are all alike, so that each function on
triples compiles once.
"""

from typing import Any

import numpy as np

from tiepoint.devices.cpu.jit import f32, helper, i64, parallel_kernel
from tiepoint.devices.cpu.simd import (
    fma,
    lane_numbers,
    lane_range,
    load,
    load_one,
    mask_bits,
    select,
    splat,
    sqrt,
    store,
)
from tiepoint.geometry import stages_cpu
from tiepoint.geometry.constants import GENERIC, LANES, TINY
from tiepoint.geometry.models.triples_cpu import across, inner, plus, root_of_cubic, scaled, unit
from tiepoint.geometry.samples_cpu import get, get_triple, pair_of, put, put_solutions
from tiepoint.geometry.stages_cpu import pairs_at

# The solver has nine rows of nine vectors. The last two become the basis of the null space.
_F, _G = 63, 72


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
def _in_all_lanes(p: Any) -> Any:
    return splat(p[0], LANES), splat(p[1], LANES), splat(p[2], LANES), splat(p[3], LANES)


@helper
def _is_oriented(f: Any, samples: Any) -> int:
    """A bit for each sample."""
    p, q, ahead, behind = pair_of(samples, i64(0)), pair_of(samples, i64(1)), i64(-1), i64(-1)
    epipole = across(_line_in_b(f, _point(p[0], p[1])), _line_in_b(f, _point(q[0], q[1])))
    for i in range(7):
        p = pair_of(samples, i)
        side = inner(across(epipole, _point(p[2], p[3])), _line_in_b(f, _point(p[0], p[1])))
        ahead, behind = ahead & mask_bits(side > 0), behind & mask_bits(side < 0)
    return int(ahead | behind)


@helper
def _dot_nine(rows: Any, p: int, q: int) -> Any:
    a, b, c = _products(rows, p, q), _products(rows, p + 3, q + 3), _products(rows, p + 6, q + 6)
    return (((a[0] + c[2]) + b[1]) + (a[2] + c[0])) + ((a[1] + b[2]) + (b[0] + c[1]))


@helper
def _products(rows: Any, p: int, q: int) -> Any:
    u, v = get_triple(rows, p, i64(1)), get_triple(rows, q, i64(1))
    return u[0] * v[0], u[1] * v[1], u[2] * v[2]


@helper
def _find_null_space(samples: Any, rows: Any) -> None:
    for i in range(7):
        xa, ya, xb, yb = pair_of(samples, i)
        a = _point(xa, ya)
        for k, entry in enumerate(scaled(a, xb) + scaled(a, yb) + a):
            put(rows, 9 * i + k, entry)
    for k in range(18):
        put(rows, _F + k, splat(load_one(GENERIC, k), LANES))
    for i in range(0, 81, 9):
        scale = 1.0 / sqrt(_dot_nine(rows, i, i) + TINY)
        for k in range(i, i + 9):
            put(rows, k, get(rows, k) * scale)
        for j in range(i + 9, 81, 9):
            share = -_dot_nine(rows, i, j)
            for k in range(9):
                put(rows, j + k, fma(get(rows, i + k), share, get(rows, j + k)))


@helper
def _mixed_row(rows: Any, at: int, s: Any, t: Any) -> Any:
    return plus(scaled(get_triple(rows, _F + at, i64(1)), s), scaled(get_triple(rows, _G + at, i64(1)), t))


@helper
def _mixed(rows: Any, s: Any, t: Any) -> Any:
    """s F + t G."""
    return _mixed_row(rows, i64(0), s, t) + _mixed_row(rows, i64(3), s, t) + _mixed_row(rows, i64(6), s, t)


@helper
def _solve(samples: Any, matrices: Any, rows: Any) -> int:
    _find_null_space(samples, rows)
    zero, one = splat(f32(0), LANES), splat(f32(1), LANES)
    above, below = _determinant(_mixed(rows, one, one)), _determinant(_mixed(rows, one, -one))
    swap = above * below > 0
    for k in range(9):
        f, g = get(rows, _F + k), get(rows, _G + k)
        put(rows, _F + k, select(swap, g, f))
        put(rows, _G + k, select(swap, f, g))
    below = select(swap, -below, below)
    c0, c3 = _determinant(_mixed(rows, one, zero)), _determinant(_mixed(rows, zero, one))
    c1, c2 = (above - below) * 0.5 - c3, (above + below) * 0.5 - c0
    root = root_of_cubic(c0, c1, c2, c3, above)
    linear = fma(c3, root, c2)
    fixed = fma(linear, root, c1)
    gap = sqrt(linear * linear - 4.0 * c3 * fixed)
    q, counts = -0.5 * (linear + select(linear < 0, -gap, gap)), i64(0)
    for s, t in ((one, root), (c3, q), (q, fixed)):
        scale = 1.0 / sqrt(s * s + t * t)
        matrix = _mixed(rows, s * scale, t * scale)
        counts = put_solutions(matrix, _is_oriented(matrix, samples), matrices, counts)
    return int(counts)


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
    """All may: no test is much cheaper than the error itself."""
    return lane_numbers(LANES) >= 0


@helper
def _find_axes(f: Any, anchor: Any) -> Any:
    in_a, in_b, _, _ = _lines_of(f, _in_all_lanes(anchor))
    first_a = unit(in_a)
    first_b = unit(_line_in_b(f, first_a))
    epipole_b = unit(across(first_b, in_b))
    second_b = across(epipole_b, first_b)
    epipole_a = unit(across(first_a, _line_in_a(f, second_b)))
    return (first_a, across(epipole_a, first_a), epipole_a), (first_b, second_b, epipole_b)


@helper
def _linearise(matrix: Any, anchor: Any, matches: Any) -> Any:
    axes_a, axes_b = _find_axes(matrix, anchor)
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
def _take_step(matrix: Any, anchor: Any, step: Any) -> None:
    f = load(matrix, 0, 9)
    axes_a, axes_b = _find_axes(f, anchor)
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
