"""Refining a candidate on the CPU, as ``refine_candidates`` of ``ransac.cl`` does."""

from typing import Any

import numpy as np

from tiepoint.devices.cpu.jit import f32, helper, i64
from tiepoint.devices.cpu.simd import (
    fma,
    load,
    load_one,
    mask_bits,
    maximum,
    minimum,
    select,
    splat,
    store,
    store_one,
    total,
    trailing_zeros,
)
from tiepoint.geometry.constants import (
    DAMPING,
    LANES,
    MAX_STEPS,
    PRIOR_NOISE,
    SETTLED,
    STEADY_REACH,
)


@helper
def _gather_near(matches_at: Any, squared_error: Any, points: Any, matrix: Any, reach: Any, near: Any) -> int:
    """Pack the matches within reach into `near`, padded like `points`, and count them."""
    axes = len(matches_at(points, i64(0)))
    count, stride, near_stride = i64(0), len(points) // axes, len(near) // axes
    for i in range(0, stride, LANES):
        lanes = mask_bits(squared_error(matrix, matches_at(points, i)) < reach)
        while lanes:
            for axis in range(axes):
                value = load_one(points, axis * stride + i + trailing_zeros(lanes))
                store_one(near, axis * near_stride + count, value)
            count += 1
            lanes &= lanes - 1
    store(near, count, splat(f32(np.nan), LANES))
    return int(count)


@helper
def _accumulate(
    matches_at: Any, squared_error: Any, linearise: Any, matrix: Any, reach: Any, count: int, arrays: Any
) -> Any:
    """Fill in the normal equations, with Tukey's weights. Returns the weight less what the fit uses up."""
    sample, near, weighted, shares, sums, step = arrays
    columns = len(step) + 1
    weights = zeros = splat(f32(0), LANES)
    for at in range(0, shares.size, LANES):
        store(shares, at, zeros)
    for i in range(0, count, LANES):
        matches = matches_at(near, i)
        root = maximum(fma(squared_error(matrix, matches), f32(-1) / reach, 1), 0)
        weights = fma(root, root, weights)
        rows = linearise(matrix, sample, matches)
        for r, row in enumerate(rows):
            for j, entry in enumerate(row):
                store(weighted, (r * columns + j) * LANES, select(root > 0, entry * root, zeros))
        for j in range(columns):
            for k in range(j + 1):
                share = load(shares, (j * columns + k) * LANES, LANES)
                for r in range(len(rows)):
                    at = r * columns * LANES
                    share = fma(
                        load(weighted, at + j * LANES, LANES), load(weighted, at + k * LANES, LANES), share
                    )
                store(shares, (j * columns + k) * LANES, share)
    for at in range(sums.size):
        store_one(sums, at, total(load(shares, at * LANES, LANES)))
    return maximum(total(weights) - f32((columns - 1) * columns * LANES / len(weighted)), 0)


@helper
def _solve_step(sums: Any, step: Any) -> Any:
    """Solve the normal equations in place by L D Lᵀ. Returns the squared error that the step will leave."""
    last, row = len(step), len(step) + 1
    for i in range(last):
        sums[i * row + i] *= f32(1 + DAMPING)
    for i in range(last):
        for j in range(last, i, -1):
            factor = sums[j * row + i] / sums[i * row + i]
            for k in range(i + 1, j + 1):
                sums[j * row + k] -= factor * sums[k * row + i]
            sums[j * row + i] = factor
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
    """The matrix after reweighted Gauss-Newton steps. It is overwritten. See `constants` for the `limits`."""
    (limit, cap, reach_per_noise), (_, near, _, _, sums, step) = limits, arrays
    reach = cap + cap
    for _ in range(MAX_STEPS):
        current = load(matrix, 0, 9)
        count = _gather_near(matches_at, squared_error, points, current, reach, near)
        spare = _accumulate(matches_at, squared_error, linearise, current, reach, count, arrays)
        error, after = load_one(sums, sums.size - 1), _solve_step(sums, step)
        take_step(matrix, arrays[0], step)
        noise = (after + PRIOR_NOISE * limit) / (spare + 1)
        last_reach, reach = reach, minimum(f32(reach_per_noise * noise), cap)
        if not (error - after > SETTLED * noise or reach < STEADY_REACH * last_reach):
            break
    return load(matrix, 0, 9)
