"""A round of samples on the CPU, stage for stage as in ``ransac.cl``.

A kernel is fixed when its module loads. So the stages here are helpers that take a
model's functions, and each model's ``_cpu`` module wraps them in a kernel of its own. A matrix is a vector of
nine lanes, and a match is four vectors: xa, ya, xb and yb of `LANES` matches.
"""

from typing import Any

import numpy as np

from tiepoint.devices.cpu.jit import f32, helper, i32, i64
from tiepoint.devices.cpu.signatures import In1, In2, Out1, Out3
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
    on_stack,
    reinterpret,
    select,
    splat,
    store,
    store_one,
    total,
    trailing_zeros,
)
from tiepoint.geometry.columns import (
    DRAWN,
    FIRST,
    LIMIT,
    ORDERED,
    POINTS_AT,
    SAMPLED,
    SAMPLES,
    SCORES_AT,
    SEARCH_WORDS,
    SEED,
    STRIDE,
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
_LARGEST_SAMPLE = 8

Work = tuple[bool, tuple[int, int, int, int], int, float, In2[i32], In1[f32], Out1[i32], Out3[f32]]
"""Whether to refine, or else to score; the model's sample size, solutions, parameters and residuals; the
longest stride; `Model.reach_per_noise`; the searches; their matches; the scores; and the candidates."""


@helper
def _scramble(bits: int) -> int:
    bits &= _LOW_32
    bits = (bits ^ bits >> 16) * 0x85EBCA6B & _LOW_32
    bits = (bits ^ bits >> 13) * 0xC2B2AE35 & _LOW_32
    return bits ^ bits >> 16


@helper
def _draw_sample(points: Any, search: Any, index: int, sample: Any, picks: Any) -> None:
    count, drawn, number = search[SAMPLED], search[DRAWN], search[FIRST] + index
    pool = min(count, FIRST_POOL + number // POOL_PACE) if search[ORDERED] & number else count
    state = _scramble(_scramble(i64(search[SEED])) + number)
    for i in range(drawn):
        top = pool - drawn + i
        state = _scramble(state + 0x9E3779B9)
        pick = state * (top + 1) >> 32
        for j in range(i):
            pick = top if pick == load_one(picks, j) else pick
        store_one(picks, i, pick)
        store(sample, i * 4, gather(points, lane_numbers(4) * search[STRIDE] + pick))


@helper
def _matches_at(points: Any, i: int) -> Any:
    stride = len(points) >> 2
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
    count, stride, near_stride = i64(0), len(points) >> 2, len(near) >> 2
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
    sample, near, weighted, shares, sums, step = arrays
    columns = len(step) + 1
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
def _scratch_ends(work: Any) -> Any:
    """Where each of the scratch arrays of `try_samples` ends."""
    (sample_size, solutions, parameters, residuals), longest = work[1], work[2]
    columns = parameters + 1
    near = 4 * (longest + LANES)  # the matches that have weight
    weighted = near + residuals * columns * LANES  # the rows from ``linearise``
    shares = weighted + columns * columns * LANES  # each lane's share of the normal equations
    sums = shares + columns * columns  # the normal equations; the residuals' row is last
    step = sums + parameters
    sample = step + 4 * sample_size
    return near, weighted, shares, sums, step, sample, sample + 9 * solutions


@helper
def scratch_size(work: Any) -> int:
    """How many floats `try_samples` needs."""
    return int(_scratch_ends(work)[6])


@helper
def try_samples(
    solve: Any,
    may_agree: Any,
    squared_error: Any,
    linearise: Any,
    take_step: Any,
    part: Any,
    work: Any,
    scratch: Any,
) -> None:
    """Score a part of the samples, or refine a part of the candidates, counted through all the searches."""
    refining, (_, solutions, _, _), _, reach_per_noise, searches, inputs, all_scores, candidates = work
    ends, picks = _scratch_ends(work), on_stack(_LARGEST_SAMPLE)
    near, weighted = scratch[: ends[0]], scratch[ends[0] : ends[1]]
    shares, sums, step = scratch[ends[1] : ends[2]], scratch[ends[2] : ends[3]], scratch[ends[3] : ends[4]]
    sample, matrices = scratch[ends[4] : ends[5]], scratch[ends[5] :]
    arrays, before = (sample, near, weighted, shares, sums, step), 0
    for row in range(len(searches)):
        search = load(searches, row * SEARCH_WORDS, SEARCH_WORDS)
        own = CANDIDATES if refining else search[SAMPLES]
        first, stop = max(part[0] - before, 0), min(part[1] - before, own)
        before += own
        if first >= stop or not search[SAMPLES]:
            continue
        stride, sampled, limit = i64(search[STRIDE]), i64(search[SAMPLED]), reinterpret(search[LIMIT], f32)
        pinned_at = search[POINTS_AT] + 4 * stride
        points = inputs[search[POINTS_AT] : pinned_at]
        scores = all_scores[search[SCORES_AT] : search[SCORES_AT] + search[SAMPLES] * solutions]
        for i in range(4 * search[DRAWN], len(sample)):
            sample[i] = inputs[pinned_at + i - 4 * search[DRAWN]]

        for index in range(first, first if refining else stop):
            _draw_sample(points, search, index, sample, picks)
            for solution in range(solutions):
                store_one(scores, index * solutions + solution, 0)
            for solution in range(solve(sample, matrices, shares)):
                matrix = load(matrices, solution * 9, 9)
                score, _ = _score(may_agree, squared_error, points, sampled, sampled, limit, matrix)
                store_one(scores, index * solutions + solution, score)

        for bucket in range(first, stop if refining else first):
            best, at = bucket, (row * CANDIDATES + bucket) * CANDIDATE_SIZE
            for other in range(bucket, len(scores), CANDIDATES):
                best = other if load_one(scores, other) > load_one(scores, best) else best
            if best >= len(scores) or not load_one(scores, best):
                store(candidates, at, splat(f32(0), CANDIDATE_SIZE))
                continue
            _draw_sample(points, search, best // solutions, sample, picks)
            solve(sample, matrices, shares)
            matrix = load(matrices, best % solutions * 9, 9)
            cap = f32(NARROW_REACH if bucket % 2 else WIDE_REACH) * limit
            reach = cap + cap
            for _ in range(MAX_STEPS):
                count = _gather_near(squared_error, points, matrix, reach, near)
                spare = _accumulate(squared_error, linearise, matrix, reach, count, arrays)
                error, after = load_one(sums, sums.size - 1), _solve_step(sums, step)
                store(matrices, 0, matrix)
                take_step(matrices, sample, step)
                matrix = load(matrices, 0, 9)
                noise = (after + PRIOR_NOISE * limit) / (spare + 1)
                last_reach, reach = reach, minimum(f32(reach_per_noise * noise), cap)
                if not (error - after > SETTLED * noise or reach < STEADY_REACH * last_reach):
                    break
            score, support = _score(may_agree, squared_error, points, stride, sampled, limit, matrix)
            store(candidates, at, matrix)
            store_one(candidates, at + SCORE_AT, reinterpret(score, f32))
            store_one(candidates, at + SUPPORT_AT, reinterpret(support, f32))
