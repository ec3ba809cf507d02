"""A round of samples on the CPU, stage for stage as in ``ransac.cl``.

A kernel is fixed when its module loads. So the stages here are helpers that take a
model's functions, and each model's ``_cpu`` module wraps them in a kernel of its own. A matrix is a vector of
nine lanes, and `LANES` matches are a vector for each coordinate.
"""

from typing import Any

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
    LIMIT,
    POINTS_AT,
    SAMPLED,
    SAMPLES,
    SCORES_AT,
    SEARCH_WORDS,
    STRIDE,
)
from tiepoint.geometry.constants import (
    CANDIDATE_SIZE,
    CANDIDATES,
    COUNT_BITS,
    FULL_SCORE,
    LANES,
    NARROW_REACH,
    ROUNDING_SLACK,
    SCORE_AT,
    SUPPORT_AT,
    WIDE_REACH,
)
from tiepoint.geometry.refining_cpu import COLUMN_SIZE, refined
from tiepoint.geometry.samples_cpu import PICKS_SIZE, draw_samples, put

# Scoring asks after so many matches whether a model can still win.
_STRETCH = 16 * LANES
_ALL_BLOCKS = (1 << _STRETCH // LANES) - 1

Work = tuple[bool, tuple[int, int, int, int, int], int, float, In2[i32], In1[f32], Out1[i32], Out3[f32]]
"""Whether to refine, or else to score; the model's sample size, solutions, parameters, residuals and axes;
the longest stride; `Model.reach_per_noise`; the searches; their matches; the scores; and the candidates."""


@helper
def pairs_at(points: Any, i: int) -> Any:
    """The xa, ya, xb and yb of `LANES` matches."""
    stride = len(points) >> 2
    xa, ya = load(points, i, LANES), load(points, stride + i, LANES)
    return xa, ya, load(points, 2 * stride + i, LANES), load(points, 3 * stride + i, LANES)


@helper
def _score(
    matches_at: Any,
    may_agree: Any,
    squared_error: Any,
    points: Any,
    count: int,
    sampled: int,
    limit: Any,
    matrix: Any,
    to_beat: int,
) -> Any:
    """A matrix's score on `count` matches, and how many of the sampled ones are inliers.

    It gives up once the score is sure to be below `to_beat`, even if all the other matches fit exactly.
    """
    slope, marks = f32(-FULL_SCORE) / limit, i64(0)
    score = support = splat(i32(0), LANES)
    for start in range(0, count, _STRETCH):
        short = to_beat - (FULL_SCORE + 1) * (count + LANES - start)
        if short > 0 and total(score) < short:
            break
        blocks = (min(count - start, _STRETCH) + LANES - 1) // LANES
        if marks != _ALL_BLOCKS:  # after a stretch in which it spared nothing, the cheap test is left out
            marks = i64(0)
            for block in range(blocks):
                may = may_agree(
                    matrix, matches_at(points, start + block * LANES), limit * f32(ROUNDING_SLACK)
                )
                marks |= i64(mask_bits(may) != 0) << block
        left = marks & (1 << blocks) - 1
        while left:
            i, left = start + trailing_zeros(left) * LANES, left & left - 1
            error = squared_error(matrix, matches_at(points, i))
            earned = convert(maximum(fma(error, slope, FULL_SCORE + 1), 0), i32)
            score += earned
            support += select(lane_numbers(LANES) < sampled - i, minimum(earned, 1), 0)
    return total(score), total(support)


@helper
def _scratch_ends(work: Any) -> Any:
    """Where each of the scratch arrays of `try_samples` ends. The solver has the last, and all after it."""
    (sample_size, solutions, parameters, _, axes), longest = work[1], work[2]
    columns = parameters + 1
    near = axes * (longest + LANES)  # the matches that have weight
    weighted = near + columns * COLUMN_SIZE  # the rows from ``linearise``
    sums = weighted + columns * columns  # the normal equations; the residuals' row is last
    step = (sums + parameters + LANES - 1) // LANES * LANES  # padded, so that what follows is aligned
    samples = step + axes * sample_size * LANES
    matrices = samples + 9 * solutions * LANES
    shares = matrices + (columns + 1) ** 2 * LANES  # each lane's share of the normal equations
    return near, weighted, sums, step, samples, matrices, shares


@helper
def scratch_size(work: Any) -> int:
    """How many floats `try_samples` needs."""
    return int(_scratch_ends(work)[6])


@helper
def _best_of(scores: Any, bucket: int) -> int:
    """The bucket's model with the highest score, or -1 if none has any."""
    best, highest = -1, 0
    for other in range(bucket, len(scores), CANDIDATES):
        if load_one(scores, other) > highest:
            best, highest = other, load_one(scores, other)
    return best


@helper
def try_samples(
    matches_at: Any,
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
    refining, sizes, _, reach_per_noise, searches, inputs, all_scores, candidates = work
    ends, picks, axes = _scratch_ends(work), on_stack(PICKS_SIZE), len(matches_at(inputs, i64(0)))
    near, weighted, sums = scratch[: ends[0]], scratch[ends[0] : ends[1]], scratch[ends[1] : ends[2]]
    step, samples, matrices = (
        scratch[ends[2] : ends[2] + sizes[2]],
        scratch[ends[3] : ends[4]],
        scratch[ends[4] : ends[5]],
    )
    shares, solutions, indexes = scratch[ends[5] : ends[6]], sizes[1], on_stack(LANES)
    floats, before, highest = axes * sizes[0], 0, on_stack(CANDIDATES)
    for row in range(len(searches)):
        search = load(searches, row * SEARCH_WORDS, SEARCH_WORDS)
        own = CANDIDATES if refining else search[SAMPLES]
        first, stop = max(part[0] - before, 0), min(part[1] - before, own)
        before += own
        if first >= stop or not search[SAMPLES]:
            continue
        stride, sampled, limit = i64(search[STRIDE]), i64(search[SAMPLED]), reinterpret(search[LIMIT], f32)
        pinned_at = search[POINTS_AT] + axes * stride
        points = inputs[search[POINTS_AT] : pinned_at]
        scores = all_scores[search[SCORES_AT] : search[SCORES_AT] + search[SAMPLES] * solutions]
        for i in range(axes * search[DRAWN], floats):
            put(samples, i, splat(inputs[pinned_at + i - axes * search[DRAWN]], LANES))
        store(highest, 0, splat(i64(0), CANDIDATES))  # only the best of a bucket needs its true score

        for start in range(first, stop, LANES):
            for lane in range(LANES):
                index = min(start + lane, stop - 1)
                if refining:
                    index = max(_best_of(scores, index), 0) // solutions if start + lane < stop else 0
                store_one(indexes, lane, index)
            draw_samples(points, axes, search, load(indexes, 0, LANES), samples, picks)
            counts, lanes = solve(samples, matrices, scratch[ends[5] :]), min(LANES, stop - start)

            for lane in range(0 if refining else lanes):
                for solution in range(solutions):
                    store_one(scores, (start + lane) * solutions + solution, 0)
                for solution in range(counts >> COUNT_BITS * lane & (1 << COUNT_BITS) - 1):
                    matrix = load(matrices, (lane * solutions + solution) * 9, 9)
                    number = (start + lane) * solutions + solution
                    best = load_one(highest, number % CANDIDATES)
                    score, _ = _score(
                        matches_at, may_agree, squared_error, points, sampled, sampled, limit, matrix, best
                    )
                    store_one(scores, number, score)
                    store_one(highest, number % CANDIDATES, max(best, score))

            for lane in range(lanes if refining else 0):
                bucket, anchor = start + lane, gather(samples, lane_numbers(4) * LANES + lane)
                best, at = _best_of(scores, bucket), (row * CANDIDATES + bucket) * CANDIDATE_SIZE
                if best < 0:
                    store(candidates, at, splat(f32(0), CANDIDATE_SIZE))
                    continue
                cap = f32(NARROW_REACH if bucket % 2 else WIDE_REACH) * limit
                limits = limit, cap, reach_per_noise, f32(sizes[2] / sizes[3])
                arrays = anchor, near, weighted, shares, sums, step
                chosen = matrices[(lane * solutions + best % solutions) * 9 :]
                matrix = refined(
                    matches_at, squared_error, linearise, take_step, points, limits, chosen, arrays
                )
                score, support = _score(
                    matches_at, may_agree, squared_error, points, stride, sampled, limit, matrix, i64(0)
                )
                store(candidates, at, matrix)
                store_one(candidates, at + SCORE_AT, reinterpret(score, f32))
                store_one(candidates, at + SUPPORT_AT, reinterpret(support, f32))
