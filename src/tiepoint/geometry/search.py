"""The RANSAC loop that every model shares.

Samples are tried in rounds. In a round the device solves and scores every sample, then refines the best few
models by reweighted Gauss-Newton steps, all in float32 on normalised points. Between rounds the host keeps
the best model and decides from its support how many more samples are needed. The searches of a call are the
rows of one table, so that their rounds share each kernel.
"""

import math
from typing import Any

import numpy as np

from tiepoint.devices.call import Call
from tiepoint.devices.cpu.jit import f32, helper, i32, i64, kernel, parallel_kernel
from tiepoint.devices.cpu.signatures import In3, Out1, Out2
from tiepoint.devices.cpu.simd import load, load_one, reinterpret, store, store_one
from tiepoint.geometry import cpu, gpu
from tiepoint.geometry.arena import Empty
from tiepoint.geometry.columns import (
    DRAWN,
    FIRST,
    LEAST_SUPPORT,
    LIMIT,
    MATRIX,
    NARROW,
    ORDERED,
    POINTS_AT,
    SAMPLED,
    SAMPLES,
    SCORE,
    SCORES_AT,
    SEARCH_WORDS,
    SEED,
    STRIDE,
    SUPPORT,
)
from tiepoint.geometry.constants import (
    CANDIDATE_SIZE,
    CANDIDATES,
    LANES,
    LARGEST_ROUND,
    NARROW_MERIT,
    ROUND_GROWTH,
    SCORE_AT,
    SPARE_MATCHES,
    SUPPORT_AT,
    WIDE_MERIT,
)
from tiepoint.geometry.model import Floats, Ints, Model
from tiepoint.geometry.options import Options
from tiepoint.geometry.ranking import sort_rows
from tiepoint.geometry.repeats import keep_distinct, slots_for
from tiepoint.geometry.sets import (
    A_SIZE,
    B_SIZE,
    OWN_ROWS,
    QUALITY,
    THRESHOLD,
    Sets,
    for_each_set,
    frame_of,
    normalised,
)

NO_CANDIDATES = np.empty((0, CANDIDATES, CANDIDATE_SIZE), np.float32)

Stopping = tuple[float, int, int]
"""The confidence, the most samples, and those of the first round."""


class Searches:
    """Searches for one model in `count` sets with `matches` in all. A kernel fills them in through `begin`.

    Attributes:
        inputs: The table, followed by room for the matches, as a device's kernels take them.
        table: A row for each search: see `columns`. One that is left at zero finds nothing.
        empty: Where `inputs` came from, for the searches that follow.
        candidates: For a pose, those of each round so far. They are zeros where a search had ended.
    """

    def __init__(self, model: Model, count: int, matches: int, stopping: Stopping, empty: Empty) -> None:
        self.model, self.stopping = model, stopping
        self.empty, self.inputs = empty, empty((gpu.input_words(model, count, matches),), np.float32)
        self.table: Ints = np.ndarray((count, SEARCH_WORDS), np.int32, self.inputs)
        self.table.fill(0)
        self.candidates: list[Floats] = []

    @property
    def matrices(self) -> Floats:
        """(count, 9): each search's best model."""
        return self.table[:, MATRIX:].view(np.float32)

    def advance(self, candidates: Floats = NO_CANDIDATES) -> gpu.Round | None:
        """Keep the best of a round's candidates, and plan the next round unless all have had enough."""
        sizes = np.zeros(3, np.int64)
        if self.model.is_pose and len(candidates):
            self.candidates.append(candidates)
        _advance(self.table, candidates, self.stopping, self.model.solutions, sizes)
        return gpu.Round(len(self.table), *sizes.tolist()) if sizes[0] else None

    def run(self, call: Call) -> None:
        """Try rounds of samples on the call's device until there have been enough."""
        planned = self.advance()
        if call.gpu is None:
            while planned:
                planned = self.advance(cpu.try_round(self.model, self.table, self.inputs, planned))
        elif planned:
            with call.queue() as queue:
                inputs = queue.borrow(self.inputs)
                while planned := self.advance(gpu.try_round(queue, self.model, inputs, planned)):
                    queue.write(inputs, self.table)


def search_sets(
    call: Call,
    model: Model,
    sets: Sets,
    options: Options,
    empty: Empty,
    begun: gpu.Begun | None = None,
    without_repeats: bool = False,
) -> Searches:
    """Search each set, or go on with the searches that a device has `begun`."""
    stopping = options.confidence, options.max_iterations, options.first_round
    searches = Searches(model, len(sets.spans), sets.points.shape[1], stopping, empty)
    if begun is not None:
        searches.table[:], searches.candidates = begun.tables[0], [*begun.candidates]
        all_begun = np.count_nonzero(searches.table[:, SAMPLED]) == len(sets.spans)
        if all_begun and not model.challenge and not searches.advance():
            return searches
    for_each_set(
        _lay_out,
        sets,
        model.sample_size,
        model.family.axes,
        options.seed,
        without_repeats,
        searches.table,
        searches.inputs,
    )
    searches.run(call)
    if model.challenge:
        # A second search is void if the first has had more rounds since.
        second = begun and begun.tables[1] * (begun.tables[0, :, FIRST] == searches.table[:, FIRST])[:, None]
        model.challenge.finish(call, sets, searches, second)
    return searches


@helper
def begin(
    table: Any, inputs: Any, row: int, before: int, count: int, draw: Any, threshold: float, axes: int
) -> Any:
    """Set up a search of `count` matches, after searches that have room for `before` in all.

    `draw` is its columns from `SAMPLED` to `SEED`. Returns where its matches go, and the length of a row.
    """
    search, stride = table[row], (count + LANES - 1) // LANES * LANES
    at = table.size + axes * (before + row * SPARE_MATCHES)
    search[POINTS_AT], search[STRIDE], search[LIMIT] = (
        at,
        stride,
        reinterpret(f32(threshold * threshold), i32),
    )
    search[SAMPLED], search[DRAWN], search[ORDERED], search[LEAST_SUPPORT], search[SEED] = draw
    for axis in range(axes):
        for i in range(count, stride):
            inputs[at + axis * stride + i] = np.nan  # which agrees with no model
    return at, stride


@parallel_kernel
def _lay_out(
    first: int,
    stop: int,
    sets: Sets,
    size: int,
    axes: int,
    seed: int,
    without_repeats: bool,
    table: Out2[i32],
    inputs: Out1[f32],
) -> None:
    """Begin the search of each set, with its matches normalised and the best first."""
    for row in range(first, stop):
        start, end, ordered, frame = (
            sets.spans[row, 0],
            sets.spans[row, 1],
            sets.spans[row, 2],
            frame_of(sets, row),
        )
        if not (frame[A_SIZE] and frame[B_SIZE]):
            continue
        count, matches = end - start, np.empty(end - start, i64)
        for i in range(count):
            matches[i] = start + i
        if ordered:
            sort_rows(sets.points[QUALITY], -1.0, matches, np.empty(count, i64))
        if without_repeats:
            count, _ = keep_distinct(sets.points, frame, matches, np.empty(slots_for(count), i64))
            if count <= size:
                continue
        draw, on_rays = (count, size, ordered, 0, seed), len(sets.points) > OWN_ROWS
        threshold = frame[THRESHOLD] * frame[B_SIZE] if on_rays else frame[THRESHOLD]  # rays are in pixels
        at, stride = begin(table, inputs, row, start, count, draw, threshold, axes)
        for axis in range(axes if on_rays else 0):
            values = sets.points[OWN_ROWS + axis]
            for i in range(count):
                store_one(inputs, at + axis * stride + i, f32(load_one(values, load_one(matches, i))))
        for image in range(0 if on_rays else 2):
            for i in range(count):
                x, y = normalised(sets.points, frame, image, matches[i])
                store_one(inputs, at + 2 * image * stride + i, f32(x))
                store_one(inputs, at + (2 * image + 1) * stride + i, f32(y))


@helper
def merit(score: Any, narrow: Any) -> Any:
    """What candidates are compared by."""
    return i64(score) * (WIDE_MERIT + narrow * (NARROW_MERIT - WIDE_MERIT))


@helper
def _samples_needed(search: Any, confidence: float) -> float:
    clean, support = 1.0, max(search[SUPPORT], search[LEAST_SUPPORT])
    for i in range(search[DRAWN]):
        clean *= (support - i) / (search[SAMPLED] - i)
    if clean <= 0:
        return math.inf
    # The order may mislead, so only the half of the samples that ignores it is relied on.
    return math.log1p(-confidence) / math.log1p(-min(clean / 2 if search[ORDERED] else clean, 0.5))


@kernel
def _advance(
    table: Out2[i32],
    candidates: In3[f32],
    stopping: Stopping,
    solutions: int,
    sizes: Out1[i64],
) -> None:
    """`sizes` gets the last three numbers of a `gpu.Round`. ``start.cl`` has the GPU's version."""
    confidence, max_iterations, first_round = stopping
    for row in range(len(table)):
        search = table[row]
        if len(candidates) and search[SAMPLES]:
            search[FIRST] += search[SAMPLES]
            for bucket in range(CANDIDATES):
                score = reinterpret(candidates[row, bucket, SCORE_AT], i32)
                if merit(score, bucket % 2) > merit(search[SCORE], search[NARROW]):
                    search[SCORE], search[NARROW] = score, bucket % 2
                    search[SUPPORT] = reinterpret(candidates[row, bucket, SUPPORT_AT], i32)
                    store(search, MATRIX, reinterpret(load(candidates[row, bucket], 0, 9), i32))
        done = i64(search[FIRST])
        stop = min(max_iterations, done + LARGEST_ROUND) if search[SAMPLED] else done
        if confidence < 1 and stop > done:
            needed = math.ceil(min(_samples_needed(search, confidence), stop))
            enough = (needed + first_round - 1) // first_round * first_round
            stop = min(stop, enough, max(first_round, done * ROUND_GROWTH))
        search[SCORES_AT], search[SAMPLES] = sizes[0] * solutions, max(stop - done, 0)
        if stop > done:
            sizes[0] += stop - done
            sizes[1], sizes[2] = max(sizes[1], stop - done), max(sizes[2], search[STRIDE])
