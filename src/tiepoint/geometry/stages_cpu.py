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
    COUNT_BITS,
    FIRST_POOL,
    FULL_SCORE,
    LANES,
    NARROW_REACH,
    POOL_PACE,
    ROUNDING_SLACK,
    SCORE_AT,
    SUPPORT_AT,
    WIDE_REACH,
)
from tiepoint.geometry.refining_cpu import refined

_LOW_32 = 0xFFFFFFFF
_LARGEST_SAMPLE = 8

Work = tuple[bool, tuple[int, int, int, int, int, int], int, float, In2[i32], In1[f32], Out1[i32], Out3[f32]]
"""Whether to refine, or else to score; the model's sample size, solutions, parameters, residuals, axes and
samples solved together; the longest stride; `Model.reach_per_noise`; the searches; their matches; the scores;
and the candidates."""


@helper
def _scramble(bits: int) -> int:
    bits &= _LOW_32
    bits = (bits ^ bits >> 16) * 0x85EBCA6B & _LOW_32
    bits = (bits ^ bits >> 13) * 0xC2B2AE35 & _LOW_32
    return bits ^ bits >> 16


@helper
def _draw_sample(points: Any, axes: int, search: Any, index: int, sample: Any, picks: Any) -> None:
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
        for axis in range(axes):
            store_one(sample, i * axes + axis, load_one(points, axis * i64(search[STRIDE]) + pick))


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
) -> Any:
    """A matrix's score on `count` matches, and how many of the sampled ones are inliers."""
    slope = f32(-FULL_SCORE) / limit
    score = support = splat(i32(0), LANES)
    for i in range(0, count, LANES):
        matches = matches_at(points, i)
        if mask_bits(may_agree(matrix, matches, limit * f32(ROUNDING_SLACK))):
            earned = convert(maximum(fma(squared_error(matrix, matches), slope, FULL_SCORE + 1), 0), i32)
            score += earned
            support += select(lane_numbers(LANES) < sampled - i, minimum(earned, 1), 0)
    return total(score), total(support)


@helper
def _scratch_ends(work: Any) -> Any:
    """Where each of the scratch arrays of `try_samples` ends. The solver has all from the last one on."""
    (sample_size, solutions, parameters, residuals, axes, together), longest = work[1], work[2]
    columns = parameters + 1
    near = axes * (longest + LANES)  # the matches that have weight
    weighted = near + residuals * columns * LANES  # the rows from ``linearise``
    sums = weighted + columns * columns  # the normal equations; the residuals' row is last
    step = sums + parameters
    samples = step + axes * sample_size * together
    matrices = samples + 9 * solutions * together
    shares = (matrices + LANES - 1) // LANES * LANES  # where each lane's share of the normal equations starts
    return near, weighted, sums, step, samples, matrices, shares, shares + columns * columns * LANES


@helper
def scratch_size(work: Any) -> int:
    """How many floats `try_samples` needs."""
    return int(_scratch_ends(work)[7])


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
    ends, picks, axes = _scratch_ends(work), on_stack(_LARGEST_SAMPLE), len(matches_at(inputs, i64(0)))
    near, weighted, sums = scratch[: ends[0]], scratch[ends[0] : ends[1]], scratch[ends[1] : ends[2]]
    step, samples, matrices = (
        scratch[ends[2] : ends[3]],
        scratch[ends[3] : ends[4]],
        scratch[ends[4] : ends[5]],
    )
    shares, solutions, together = scratch[ends[6] : ends[7]], sizes[1], sizes[5]
    floats, before = axes * sizes[0], 0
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
            samples[i] = inputs[pinned_at + i - axes * search[DRAWN]]

        for start in range(first, stop, together):
            for lane in range(together):
                index = min(start + lane, stop - 1)
                index = max(_best_of(scores, index), 0) // solutions if refining else index
                _draw_sample(points, axes, search, index, samples[lane * floats :], picks)
            counts, lanes = solve(samples, matrices, scratch[ends[6] :]), min(together, stop - start)

            for lane in range(0 if refining else lanes):
                for solution in range(solutions):
                    store_one(scores, (start + lane) * solutions + solution, 0)
                for solution in range(counts >> COUNT_BITS * lane & (1 << COUNT_BITS) - 1):
                    matrix = load(matrices, (lane * solutions + solution) * 9, 9)
                    score, _ = _score(
                        matches_at, may_agree, squared_error, points, sampled, sampled, limit, matrix
                    )
                    store_one(scores, (start + lane) * solutions + solution, score)

            for lane in range(lanes if refining else 0):
                bucket, sample = start + lane, samples[lane * floats :]
                best, at = _best_of(scores, bucket), (row * CANDIDATES + bucket) * CANDIDATE_SIZE
                if best < 0:
                    store(candidates, at, splat(f32(0), CANDIDATE_SIZE))
                    continue
                limits = limit, f32(NARROW_REACH if bucket % 2 else WIDE_REACH) * limit, reach_per_noise
                arrays = sample, near, weighted, shares, sums, step
                chosen = matrices[(lane * solutions + best % solutions) * 9 :]
                matrix = refined(
                    matches_at, squared_error, linearise, take_step, points, limits, chosen, arrays
                )
                score, support = _score(
                    matches_at, may_agree, squared_error, points, stride, sampled, limit, matrix
                )
                store(candidates, at, matrix)
                store_one(candidates, at + SCORE_AT, reinterpret(score, f32))
                store_one(candidates, at + SUPPORT_AT, reinterpret(support, f32))
