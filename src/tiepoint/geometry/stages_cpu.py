"""A round of samples on the CPU, stage for stage as in ``ransac.cl``.

A kernel is fixed when its module loads. So the stages here are helpers that take a
model's functions, and each model's ``_cpu`` module wraps them in a kernel of its own. A matrix is a vector of
nine lanes, and a match is four vectors: xa, ya, xb and yb of `LANES` matches.
"""

from typing import Any

import numpy as np

from tiepoint.devices.cpu.jit import f32, helper, i32, i64
from tiepoint.devices.cpu.signatures import In2, Out1, Out2
from tiepoint.devices.cpu.simd import (
    convert,
    fma,
    gather,
    lane_numbers,
    load,
    load_one,
    mask_bits,
    maximum,
    minimum,
    reinterpret,
    select,
    splat,
    store,
    store_one,
    total,
    trailing_zeros,
)
from tiepoint.geometry.constants import (
    CANDIDATE_SIZE,
    CANDIDATES,
    DAMPING,
    FIRST_POOL,
    FULL_SCORE,
    LANES,
    MAX_STEPS,
    NARROW_REACH,
    POOL_PACE,
    PRIOR_NOISE,
    SCORE_AT,
    SETTLED,
    STEADY_REACH,
    SUPPORT_AT,
    WIDE_REACH,
)

_ROUNDING_SLACK = 1.25
_LOW_32 = 0xFFFFFFFF

_Rows = Out2[f32]
_Arrays = tuple[In2[f32], _Rows, _Rows, _Rows, _Rows, _Rows, _Rows, _Rows, _Rows]
Arguments = tuple[
    tuple[int, int, int, int], tuple[int, int, int, int, Out1[i64]], tuple[f32, float], Out1[i32], _Arrays
]


@helper
def _scramble(bits: int) -> int:
    bits &= _LOW_32
    bits = (bits ^ bits >> 16) * 0x85EBCA6B & _LOW_32
    bits = (bits ^ bits >> 13) * 0xC2B2AE35 & _LOW_32
    return bits ^ bits >> 16


@helper
def _draw_sample(points: Any, draw: Any, index: int, sample: Any) -> None:
    count, seed, ordered, first, picks = draw
    number = first + index
    pool = minimum(count, FIRST_POOL + number // POOL_PACE) if ordered & number else count
    state = _scramble(_scramble(seed) + number)
    for i in range(len(picks)):
        top = pool - len(picks) + i
        state = _scramble(state + 0x9E3779B9)
        pick = state * (top + 1) >> 32
        for j in range(i):
            pick = top if pick == load_one(picks, j) else pick
        store_one(picks, i, pick)
        store(sample, i * 4, gather(points, lane_numbers(4) * points.shape[1] + pick))


@helper
def _matches_at(points: Any, i: int) -> Any:
    stride = points.shape[1]
    xa, ya = load(points, i, LANES), load(points, stride + i, LANES)
    return xa, ya, load(points, 2 * stride + i, LANES), load(points, 3 * stride + i, LANES)


@helper
def _score(
    may_agree: Any, squared_error: Any, points: Any, count: int, sampled: int, limit: Any, matrix: Any
) -> Any:
    """A matrix's score on `count` matches, and how many of the sampled ones are inliers."""
    slope = f32(-FULL_SCORE) / limit
    score = support = splat(i32(0), LANES)
    for i in range(0, count, LANES):
        matches = _matches_at(points, i)
        if mask_bits(may_agree(matrix, matches, limit * f32(_ROUNDING_SLACK))):
            earned = convert(maximum(fma(squared_error(matrix, matches), slope, FULL_SCORE + 1), 0), i32)
            score += earned
            support += select(lane_numbers(LANES) < sampled - i, minimum(earned, 1), 0)
    return total(score), total(support)


@helper
def _gather_near(squared_error: Any, points: Any, matrix: Any, reach: Any, near: Any) -> int:
    """Pack the matches within reach into `near`, padded like `points`, and count them."""
    count, stride, near_stride = i64(0), points.shape[1], near.shape[1]
    for i in range(0, stride, LANES):
        lanes = mask_bits(squared_error(matrix, _matches_at(points, i)) < reach)
        while lanes:
            for axis in range(4):
                value = load_one(points, axis * stride + i + trailing_zeros(lanes))
                store_one(near, axis * near_stride + count, value)
            count += 1
            lanes &= lanes - 1
    store(near, count, splat(f32(np.nan), LANES))
    return int(count)


@helper
def _accumulate(squared_error: Any, linearise: Any, matrix: Any, reach: Any, count: int, arrays: Any) -> Any:
    """Fill in the normal equations, with Tukey's weights. Returns the weight less what the fit uses up."""
    _, sample, _, near, weighted, shares, sums, _, _ = arrays
    columns = len(sums)
    weights = zeros = splat(f32(0), LANES)
    for at in range(0, shares.size, LANES):
        store(shares, at, zeros)
    for i in range(0, count, LANES):
        matches = _matches_at(near, i)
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
    return maximum(total(weights) - f32((columns - 1) * columns / len(weighted)), 0)


@helper
def _solve_step(sums: Any, step: Any) -> Any:
    """Solve the normal equations in place by L D Lᵀ. Returns the squared error that the step will leave."""
    last = step.size
    for i in range(last):
        sums[i, i] *= f32(1 + DAMPING)
    for i in range(last):
        for j in range(last, i, -1):
            factor = sums[j, i] / sums[i, i]
            for k in range(i + 1, j + 1):
                sums[j, k] -= factor * sums[k, i]
            sums[j, i] = factor
    for i in range(last - 1, -1, -1):
        step[0, i] = sums[last, i]
        for j in range(i + 1, last):
            step[0, i] -= sums[j, i] * step[0, j]
    return sums[last, last]


@helper
def try_samples(
    solve: Any, may_agree: Any, squared_error: Any, linearise: Any, take_step: Any, args: Any
) -> None:
    """Score the models of some samples, then refine the best model of some buckets. `cpu.py` makes `args`."""
    (first_sample, last_sample, first_bucket, last_bucket), draw, (limit, reach_per_noise), scores, arrays = (
        args
    )
    points, sample, matrices, near, _, shares, sums, step, candidates = arrays
    sampled, solutions = draw[0], len(matrices)
    for index in range(first_sample, last_sample):
        _draw_sample(points, draw, index, sample)
        for solution in range(solve(sample, matrices, shares)):
            matrix = load(matrices, solution * 9, 9)
            score, _ = _score(may_agree, squared_error, points, sampled, sampled, limit, matrix)
            store_one(scores, index * solutions + solution, score)

    for bucket in range(first_bucket, minimum(last_bucket, len(scores))):
        best = bucket
        for other in range(bucket, len(scores), CANDIDATES):
            best = other if load_one(scores, other) > load_one(scores, best) else best
        if not load_one(scores, best):
            continue
        _draw_sample(points, draw, best // solutions, sample)
        solve(sample, matrices, shares)
        matrix = load(matrices, best % solutions * 9, 9)
        cap = f32(NARROW_REACH if bucket % 2 else WIDE_REACH) * limit
        reach = cap + cap
        for _ in range(MAX_STEPS):
            count = _gather_near(squared_error, points, matrix, reach, near)
            spare = _accumulate(squared_error, linearise, matrix, reach, count, arrays)
            before, after = load_one(sums, sums.size - 1), _solve_step(sums, step)
            store(matrices, 0, matrix)
            take_step(matrices, sample, step)
            matrix = load(matrices, 0, 9)
            noise = (after + PRIOR_NOISE * limit) / (spare + 1)
            last_reach, reach = reach, minimum(f32(reach_per_noise * noise), cap)
            if not (before - after > SETTLED * noise or reach < STEADY_REACH * last_reach):
                break
        score, support = _score(may_agree, squared_error, points, points.shape[1], sampled, limit, matrix)
        store(candidates, bucket * CANDIDATE_SIZE, matrix)
        store_one(candidates, bucket * CANDIDATE_SIZE + SCORE_AT, reinterpret(score, f32))
        store_one(candidates, bucket * CANDIDATE_SIZE + SUPPORT_AT, reinterpret(support, f32))
