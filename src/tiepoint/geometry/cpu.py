"""A round of samples on the CPU, stage for stage as in ``ransac.cl``.

Numba caches only kernels that are fixed when their module loads. So the stages here are helpers that take a
model's functions, and each model's ``_cpu`` module wraps them in two kernels of its own. A matrix is a
vector of nine lanes, and a match is four vectors: xa, ya, xb and yb of `LANES` matches.
"""

import importlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.jit import f32, helper, i32, i64
from tiepoint.devices.simd import (
    convert,
    fma,
    gather,
    lane_numbers,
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
from tiepoint.devices.threads import in_parallel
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
    REACH_PER_NOISE,
    SCORE_AT,
    SETTLED,
    STEADY_REACH,
    SUPPORT_AT,
    WIDE_REACH,
)
from tiepoint.geometry.model import Task

# A thread is worth waking for this many pairs of a sample and a match, or of a candidate and a match.
_SCORING_GRAIN, _REFINING_GRAIN = 1 << 23, 1 << 14
_ROUNDING_SLACK = 1.25
_LOW_32 = 0xFFFFFFFF


class Scratch(NamedTuple):
    """One thread's working arrays."""

    picks: NDArray[np.int64]  # a sample's rows in the points
    sample: NDArray[np.float32]
    matrices: NDArray[np.float32]
    near: NDArray[np.float32]  # the matches that have weight
    weighted: NDArray[np.float32]  # the rows from ``linearise``
    shares: NDArray[np.float32]  # each lane's share of `sums`
    sums: NDArray[np.float32]  # the normal equations' lower triangle, the residuals being the last row
    step: NDArray[np.float32]
    used_up: float  # how many matches' residuals the parameters absorb


def try_samples(task: Task, samples: range) -> NDArray[np.float32]:
    """The refined candidates of a round."""
    model = task.model
    kernels = importlib.import_module(f"tiepoint.geometry.{model.name}_cpu")
    scores = np.zeros(len(samples) * model.solutions, np.int32)
    candidates = np.zeros((CANDIDATES, CANDIDATE_SIZE), np.float32)
    draw = task.matches, task.seed, int(task.ordered), samples.start
    args = task.points, np.float32(task.squared_threshold), draw, scores

    def run(start: int, stop: int, kernel: Any, *outputs: Any) -> None:
        kernel(start, stop, (*args, *outputs, _scratch(task)))

    in_parallel(run, len(samples), kernels.score_samples, grain=_SCORING_GRAIN // task.matches + 1)
    outputs = candidates, candidates.view(np.int32)
    in_parallel(
        run, CANDIDATES, kernels.refine_candidates, *outputs, grain=_REFINING_GRAIN // task.matches + 1
    )
    return candidates


def _scratch(task: Task) -> Scratch:
    model, columns = task.model, task.model.parameters + 1
    return Scratch(
        np.empty(model.sample_size, np.int64),
        np.empty((model.sample_size, 4), np.float32),
        np.empty(model.solutions * 9, np.float32),
        np.zeros((4, task.points.shape[1] + LANES), np.float32),
        np.empty((model.residuals, columns, LANES), np.float32),
        np.empty((columns, columns, LANES), np.float32),
        np.empty((columns, columns), np.float32),
        np.empty(model.parameters, np.float32),
        model.parameters / model.residuals,
    )


@helper
def _scramble(bits: int) -> int:
    bits &= _LOW_32
    bits = (bits ^ bits >> 16) * 0x85EBCA6B & _LOW_32
    bits = (bits ^ bits >> 13) * 0xC2B2AE35 & _LOW_32
    return bits ^ bits >> 16


@helper
def _draw_sample(points: Any, draw: Any, index: int, picks: Any, sample: Any) -> None:
    count, seed, ordered, first = draw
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
def _score(may_agree: Any, squared_error: Any, points: Any, limit: Any, matrix: Any) -> Any:
    """A matrix's score and its count of inliers."""
    slope = f32(-FULL_SCORE) / limit
    score = support = splat(i32(0), LANES)
    for i in range(0, points.shape[1], LANES):
        matches = _matches_at(points, i)
        if mask_bits(may_agree(matrix, matches, limit * f32(_ROUNDING_SLACK))):
            earned = convert(maximum(fma(squared_error(matrix, matches), slope, FULL_SCORE + 1), 0), i32)
            score += earned
            support += minimum(earned, 1)
    return total(score), total(support)


@helper
def score_samples(solve: Any, may_agree: Any, squared_error: Any, start: int, stop: int, args: Any) -> None:
    """Score the models of the round's samples from `start` to `stop`."""
    points, limit, draw, scores, scratch = args
    solutions = len(scratch.matrices) // 9
    for index in range(start, stop):
        _draw_sample(points, draw, index, scratch.picks, scratch.sample)
        for solution in range(solve(scratch.sample, scratch.matrices)):
            matrix = load(scratch.matrices, solution * 9, 9)
            scores[index * solutions + solution] = _score(may_agree, squared_error, points, limit, matrix)[0]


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
def _accumulate(
    squared_error: Any, linearise: Any, points: Any, matrix: Any, reach: Any, scratch: Any
) -> Any:
    """Fill in the normal equations, with Tukey's weights. Returns the sum of the weights."""
    shares, weighted, columns = scratch.shares, scratch.weighted, len(scratch.sums)
    weights = zeros = splat(f32(0), LANES)
    for at in range(0, shares.size, LANES):
        store(shares, at, zeros)
    for i in range(0, _gather_near(squared_error, points, matrix, reach, scratch.near), LANES):
        matches = _matches_at(scratch.near, i)
        root = maximum(fma(squared_error(matrix, matches), f32(-1) / reach, 1), 0)
        weights = fma(root, root, weights)
        rows = linearise(matrix, scratch.sample, matches)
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
    for at in range(scratch.sums.size):
        store_one(scratch.sums, at, total(load(shares, at * LANES, LANES)))
    return total(weights)


@helper
def _solve_step(sums: Any, step: Any) -> Any:
    """Solve the normal equations in place by L D Lᵀ. Returns the squared error that the step will leave."""
    last = len(step)
    for i in range(last):
        sums[i, i] *= f32(1 + DAMPING)
    for i in range(last):
        for j in range(last, i, -1):
            factor = sums[j, i] / sums[i, i]
            for k in range(i + 1, j + 1):
                sums[j, k] -= factor * sums[k, i]
            sums[j, i] = factor
    for i in range(last - 1, -1, -1):
        step[i] = sums[last, i]
        for j in range(i + 1, last):
            step[i] -= sums[j, i] * step[j]
    return sums[last, last]


@helper
def refine_candidates(
    solve: Any,
    may_agree: Any,
    squared_error: Any,
    linearise: Any,
    take_step: Any,
    start: int,
    stop: int,
    args: Any,
) -> None:
    """Refine the best model of each hand from `start` to `stop`."""
    points, limit, draw, scores, candidates, as_integers, scratch = args
    solutions, parameters = len(scratch.matrices) // 9, len(scratch.step)
    for hand in range(start, minimum(stop, len(scores))):
        best = hand
        for other in range(hand, len(scores), CANDIDATES):
            best = other if scores[other] > scores[best] else best
        if not scores[best]:
            continue
        _draw_sample(points, draw, best // solutions, scratch.picks, scratch.sample)
        solve(scratch.sample, scratch.matrices)
        at = best % solutions * 9
        cap = f32(NARROW_REACH if hand % 2 else WIDE_REACH) * limit
        reach = cap + cap
        for _ in range(MAX_STEPS):
            matrix = load(scratch.matrices, at, 9)
            weight = _accumulate(squared_error, linearise, points, matrix, reach, scratch)
            before, after = scratch.sums[parameters, parameters], _solve_step(scratch.sums, scratch.step)
            take_step(scratch.matrices, at, scratch.sample, scratch.step)
            noise = (after + PRIOR_NOISE * limit) / (maximum(weight - scratch.used_up, 0) + 1)
            last_reach, reach = reach, minimum(f32(REACH_PER_NOISE * noise), cap)
            if not (before - after > SETTLED * noise or reach < STEADY_REACH * last_reach):
                break
        matrix = load(scratch.matrices, at, 9)
        score, support = _score(may_agree, squared_error, points, limit, matrix)
        store(candidates, hand * CANDIDATE_SIZE, matrix)
        as_integers[hand, SCORE_AT], as_integers[hand, SUPPORT_AT] = score, support
