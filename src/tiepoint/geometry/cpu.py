"""A round of samples on the CPU, stage for stage as in ``ransac.cl``.

Numba caches only kernels that are fixed when their module loads. So the stages here are helpers that take a
model's functions, and each model's ``_cpu`` module wraps them in two kernels of its own. A matrix is a
vector of nine lanes, and a match is four vectors: xa, ya, xb and yb of `LANES` matches.
"""

import importlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.jit import f32, helper, i32
from tiepoint.devices.simd import (
    convert,
    fma,
    load,
    mask_bits,
    maximum,
    minimum,
    select,
    splat,
    store,
    store_one,
    total,
)
from tiepoint.devices.threads import in_parallel
from tiepoint.geometry.constants import (
    CANDIDATE_SIZE,
    CANDIDATES,
    DAMPING,
    FIRST_POOL,
    FIRST_REACH,
    FULL_SCORE,
    LANES,
    LEAST_SPARE,
    MAX_REACH,
    MAX_STEPS,
    MIN_REACH,
    POOL_PACE,
    REACH_PER_NOISE,
    SCORE_AT,
    SETTLED,
    STEADY_REACH,
    SUPPORT_AT,
)
from tiepoint.geometry.model import Model, Task

# A thread is worth waking for this many pairs of a sample and a match, or of a candidate and a match.
_SCORING_GRAIN, _REFINING_GRAIN = 1 << 23, 1 << 14
_LOW_32 = 0xFFFFFFFF


class Scratch(NamedTuple):
    """One thread's working arrays."""

    picks: NDArray[np.int64]  # a sample's rows in the points
    sample: NDArray[np.float32]
    matrices: NDArray[np.float32]
    row: NDArray[np.float32]  # a weighted row from ``linearise``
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
        kernel(start, stop, (*args, *outputs, _scratch(model)))

    in_parallel(run, len(samples), kernels.score_samples, grain=_SCORING_GRAIN // task.matches + 1)
    outputs = candidates, candidates.view(np.int32)
    in_parallel(
        run, CANDIDATES, kernels.refine_candidates, *outputs, grain=_REFINING_GRAIN // task.matches + 1
    )
    return candidates


def _scratch(model: Model) -> Scratch:
    columns = model.parameters + 1
    return Scratch(
        np.empty(model.sample_size, np.int64),
        np.empty((model.sample_size, 4), np.float32),
        np.empty(model.solutions * 9, np.float32),
        np.empty((columns, LANES), np.float32),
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
            pick = top if pick == picks[j] else pick
        picks[i] = pick
        for axis in range(4):
            sample[i, axis] = points[axis, pick]


@helper
def _matches_at(points: Any, i: int) -> Any:
    stride = points.shape[1]
    xa, ya = load(points, i, LANES), load(points, stride + i, LANES)
    return xa, ya, load(points, 2 * stride + i, LANES), load(points, 3 * stride + i, LANES)


@helper
def _score(squared_error: Any, points: Any, limit: Any, matrix: Any) -> Any:
    """A matrix's score and its count of inliers."""
    slope = f32(-FULL_SCORE) / limit
    score = support = splat(i32(0), LANES)
    for i in range(0, points.shape[1], LANES):
        error = squared_error(matrix, _matches_at(points, i))
        earned = convert(maximum(fma(error, slope, FULL_SCORE + 1), 0), i32)
        score += earned
        support += minimum(earned, 1)
    return total(score), total(support)


@helper
def score_samples(solve: Any, squared_error: Any, start: int, stop: int, args: Any) -> None:
    """Score the models of the round's samples from `start` to `stop`."""
    points, limit, draw, scores, scratch = args
    solutions = len(scratch.matrices) // 9
    for index in range(start, stop):
        _draw_sample(points, draw, index, scratch.picks, scratch.sample)
        for solution in range(solve(scratch.sample, scratch.matrices)):
            matrix = load(scratch.matrices, solution * 9, 9)
            scores[index * solutions + solution] = _score(squared_error, points, limit, matrix)[0]


@helper
def _accumulate(
    squared_error: Any, linearise: Any, points: Any, matrix: Any, reach: Any, scratch: Any
) -> Any:
    """Fill in the normal equations, with Tukey's weights. Returns the sum of the weights."""
    shares, columns = scratch.shares, len(scratch.sums)
    weights = zeros = splat(f32(0), LANES)
    for at in range(0, shares.size, LANES):
        store(shares, at, zeros)
    for i in range(0, points.shape[1], LANES):
        matches = _matches_at(points, i)
        root = maximum(fma(squared_error(matrix, matches), f32(-1) / reach, 1), 0)
        if not mask_bits(root > 0):
            continue
        weights = fma(root, root, weights)
        for row in linearise(matrix, scratch.sample, matches):
            # The row's length is known when compiling, so these loops unroll.
            for j in range(len(row)):
                entry = select(root > 0, row[j] * root, zeros)
                store(scratch.row, j * LANES, entry)
                for k in range(j + 1):
                    at = (j * len(row) + k) * LANES
                    store(
                        shares, at, fma(entry, load(scratch.row, k * LANES, LANES), load(shares, at, LANES))
                    )
    for at in range(columns * columns):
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
    solve: Any, squared_error: Any, linearise: Any, take_step: Any, start: int, stop: int, args: Any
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
        rough, reach = load(scratch.matrices, at, 9), f32(FIRST_REACH) * limit
        for _ in range(MAX_STEPS):
            matrix = load(scratch.matrices, at, 9)
            weight = _accumulate(squared_error, linearise, points, matrix, reach, scratch)
            before, after = scratch.sums[parameters, parameters], _solve_step(scratch.sums, scratch.step)
            take_step(scratch.matrices, at, scratch.sample, scratch.step)
            spare = maximum(weight - f32(scratch.used_up), LEAST_SPARE)
            last_reach = reach
            reach = minimum(
                maximum(f32(REACH_PER_NOISE) * after / spare, MIN_REACH * limit), MAX_REACH * limit
            )
            if not (before - after > SETTLED * before or reach < STEADY_REACH * last_reach):
                break
        matrix = load(scratch.matrices, at, 9)
        score, support = _score(squared_error, points, limit, matrix)
        if score < scores[best]:
            matrix = rough
            score, support = _score(squared_error, points, limit, matrix)
        store(candidates, hand * CANDIDATE_SIZE, matrix)
        as_integers[hand, SCORE_AT], as_integers[hand, SUPPORT_AT] = score, support
