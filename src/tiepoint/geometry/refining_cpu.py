"""Refining a candidate on the CPU, as ``refine_candidates`` of ``ransac.cl`` does."""

from typing import Any

import numpy as np

from tiepoint.devices.cpu.jit import f32, helper, i32, i64
from tiepoint.devices.cpu.simd import (
    convert,
    fma,
    gather,
    join,
    load,
    load_one,
    mask_bits,
    maximum,
    minimum,
    popcount,
    reinterpret,
    select,
    set_bits,
    splat,
    store,
    store_one,
    total,
)
from tiepoint.geometry.constants import (
    DAMPING,
    LANES,
    MAX_STEPS,
    PRIOR_NOISE,
    SETTLED,
    STEADY_REACH,
)

# The weighted rows wait in columns of this many floats, few enough to stay in the first cache.
COLUMN_SIZE = 16 * LANES
# If more of the matches than this are within reach, packing them costs more than it spares.
_DENSE = 0.6


@helper
def _gather_near(matches_at: Any, squared_error: Any, points: Any, matrix: Any, reach: Any, near: Any) -> int:
    """Pack the matches within reach, or else all of them, into `near`, padded like `points`. Count them."""
    axes = len(matches_at(points, i64(0)))
    count, stride, near_stride = i64(0), len(points) // axes, len(near) // axes
    for i in range(0, stride, LANES):  # their numbers go where their first coordinates will
        lanes = mask_bits(squared_error(matrix, matches_at(points, i)) < reach)
        for first in range(0, LANES, 8):
            byte = lanes >> first & 0xFF
            store(near, count, reinterpret(convert(set_bits(byte), i32) + (i + first), f32))
            count += popcount(byte)
    if count > _DENSE * stride:
        for axis in range(axes):
            for i in range(0, stride, LANES):
                store(near, axis * near_stride + i, load(points, axis * stride + i, LANES))
        return int(stride)
    store(near, count, splat(f32(0), LANES))
    for i in range(0, count, LANES):
        numbers = reinterpret(load(near, i, LANES), i32)
        for axis in range(axes):
            store(near, axis * near_stride + i, gather(points[axis * stride :], numbers))
    store(near, count, splat(f32(np.nan), LANES))
    return int(count)


@helper
def _add_products(weighted: Any, length: int, columns: int, shares: Any) -> None:
    """Add the products of the columns to each lane's shares, two by two so that sums stay in registers."""
    below = (columns + 1) * LANES
    for j in range(0, columns, 2):
        for k in range(0, j + 1, 2):
            at, next_j, next_k = j * below + k * LANES, min(j + 1, columns - 1), min(k + 1, columns - 1)
            a, b = load(shares, at, LANES), load(shares, at + LANES, LANES)
            c, d = load(shares, at + below, LANES), load(shares, at + below + LANES, LANES)
            for i in range(0, length, LANES):
                p, q = (
                    load(weighted, j * COLUMN_SIZE + i, LANES),
                    load(weighted, next_j * COLUMN_SIZE + i, LANES),
                )
                u, v = (
                    load(weighted, k * COLUMN_SIZE + i, LANES),
                    load(weighted, next_k * COLUMN_SIZE + i, LANES),
                )
                a, b, c, d = fma(p, u, a), fma(p, v, b), fma(q, u, c), fma(q, v, d)
            store(shares, at, join(a, b))
            store(shares, at + below, join(c, d))


@helper
def _accumulate(
    matches_at: Any, squared_error: Any, linearise: Any, matrix: Any, reach: Any, count: int, arrays: Any
) -> Any:
    """Fill in the lower triangle of the normal equations, with Tukey's weights. Returns their sum."""
    anchor, near, weighted, shares, sums, step = arrays
    columns, length = len(step) + 1, i64(0)
    weights = zeros = splat(f32(0), LANES)
    for at in range(0, shares.size, LANES):
        store(shares, at, zeros)
    for i in range(0, count, LANES):
        matches = matches_at(near, i)
        root = maximum(fma(squared_error(matrix, matches), f32(-1) / reach, 1), 0)
        weights = fma(root, root, weights)
        for row in linearise(matrix, anchor, matches):
            for j, entry in enumerate(row):
                store(weighted, j * COLUMN_SIZE + length, select(root > 0, entry * root, zeros))
            length += LANES
        if length == COLUMN_SIZE or i + LANES >= count:
            _add_products(weighted, length, columns, shares)
            length = i64(0)
    for j in range(columns):
        for k in range(j + 1):
            store_one(sums, j * columns + k, total(load(shares, (j * (columns + 1) + k) * LANES, LANES)))
    return total(weights)


@helper
def _solve_step(sums: Any, step: Any) -> Any:
    """Solve the normal equations in place by L D Lᵀ. Returns the squared error that the step will leave."""
    last, row = len(step), len(step) + 1
    for i in range(last):
        sums[i * row + i] *= f32(1 + DAMPING)
    for i in range(last):
        inverse = f32(1) / load_one(sums, i * row + i)
        for j in range(last, i, -1):
            factor = load_one(sums, j * row + i) * inverse
            for k in range(i + 1, j + 1):
                store_one(
                    sums, j * row + k, fma(-factor, load_one(sums, k * row + i), load_one(sums, j * row + k))
                )
            store_one(sums, j * row + i, factor)
    for i in range(last - 1, -1, -1):
        step[i] = sums[last * row + i]
        for j in range(i + 1, last):
            step[i] -= sums[j * row + i] * step[j]
    return sums[last * row + last]


@helper
def refined(
    matches_at: Any,
    squared_error: Any,
    linearise: Any,
    take_step: Any,
    points: Any,
    limits: Any,
    matrix: Any,
    arrays: Any,
) -> Any:
    """The matrix after reweighted Gauss-Newton steps. It is overwritten.

    See `constants` for the first three `limits`. The last is how many matches the fit uses up.
    """
    (limit, cap, reach_per_noise, used_up), (anchor, near, _, _, sums, step) = limits, arrays
    reach, count = cap + cap, i64(0)
    for _ in range(MAX_STEPS):
        current = load(matrix, 0, 9)
        if count * len(matches_at(points, i64(0))) < len(points):
            count = _gather_near(matches_at, squared_error, points, current, reach, near)
        weight = _accumulate(matches_at, squared_error, linearise, current, reach, count, arrays)
        error, after = load_one(sums, sums.size - 1), _solve_step(sums, step)
        take_step(matrix, anchor, step)
        noise = (after + PRIOR_NOISE * limit) / (maximum(weight - used_up, 0) + 1)
        last_reach, reach = reach, minimum(f32(reach_per_noise * noise), cap)
        if not (error - after > SETTLED * noise or reach < STEADY_REACH * last_reach):
            break
    return load(matrix, 0, 9)
