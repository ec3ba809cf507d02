"""A call's sets of matches, and the normalisations that let float32 serve wherever their origin lies."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tiepoint.devices.cpu.jit import Kernel, f64, helper, i64, parallel_kernel
from tiepoint.devices.cpu.signatures import In2, Out2
from tiepoint.devices.cpu.simd import load, load_one, store_one
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.geometry.arena import Empty
from tiepoint.geometry.constants import LARGEST_THRESHOLD, QUANTILE_SAMPLE, RESOLUTION
from tiepoint.geometry.model import Doubles, Matched, Model
from tiepoint.geometry.ranking import trimmed_range

# A set's frame: each image's centre and size, and the normalised threshold. Normalised, a point is
# (point - centre) / size. Errors are in units of b's size.
A_X, A_Y, A_SIZE, B_X, B_Y, B_SIZE, THRESHOLD, _FRAME = range(8)
# After the quality come any rows of a family's own.
QUALITY, OWN_ROWS = 4, 5

# A thread is worth waking for the sets that hold this many matches.
_GRAIN = 1 << 13


class Sets(NamedTuple):
    """Sets of matches, side by side.

    Attributes:
        points: The columns of each `Matched` in turn.
        spans: For each set, where it starts and stops in `points`, and whether it has a quality.
        frames: For each set, its frame. A size is 0 if the points are equal or too few.
    """

    points: In2[f64]
    spans: In2[i64]
    frames: Out2[f64]


def normalised_sets(model: Model, matched: Sequence[Matched], threshold: float, empty: Empty) -> Sets:
    """Join sets of matches, and find their frames."""
    sets = _joined(matched, np.zeros((len(matched[0].ends or matched), _FRAME)), empty)
    for_each_set(_normalise, sets, model.sample_size, model.one_size, threshold)
    return sets


def some_of(sets: Sets, rows: list[int]) -> Sets:
    """A copy of the sets with these numbers."""
    spans = sets.spans[rows].tolist()
    matched = [Matched(sets.points[:, start:stop].copy(), ordered) for start, stop, ordered in spans]
    return _joined(matched, sets.frames[rows], np.empty)


def _joined(matched: Sequence[Matched], frames: Doubles, empty: Empty) -> Sets:
    stop, (_, ordered, ends, _) = 0, matched[0]
    if ends:
        spans = [(stop, stop := end, ordered) for end in ends]
    else:
        spans = [(stop, stop := stop + one.points.shape[1], one.ordered) for one in matched]
    points = matched[0].points
    if len(matched) > 1:
        points = np.concatenate([one.points for one in matched], 1, empty((len(points), stop), np.float64))
    return Sets(points, np.array(spans, np.int64), frames)


def for_each_set(work: Kernel, sets: Sets, *args: Any) -> None:
    """Share the `parallel_kernel` ``work(first, stop, sets, *args)`` among threads."""
    if (count := len(sets.spans)) == 1:
        work(0, 1, sets, *args)
    else:
        in_parallel(work, count, sets, *args, grain=_GRAIN * count // (sets.points.shape[1] + 1) + 1)


@helper
def frame_of(sets: Any, row: int) -> Any:
    """A set's frame, as a vector."""
    return load(sets.frames, row * _FRAME, _FRAME)


@helper
def normalised(points: Any, frame: Any, image: int, match: int) -> Any:
    """A match's normalised point in image 0 or 1."""
    at, scale = 2 * image * points.shape[1] + match, 1 / frame[3 * image + A_SIZE]
    x, y = load_one(points, at), load_one(points, at + points.shape[1])
    return (x - frame[3 * image + A_X]) * scale, (y - frame[3 * image + A_Y]) * scale


@helper
def measure_sets(
    restore: Any, error: Any, first: int, stop: int, sets: Any, matrices: Any, errors: Any
) -> None:
    """Bring each matrix to the caller's units, and find its set's errors."""
    points, stride = sets.points, sets.points.shape[1]
    for row in range(first, stop):
        matrix = restore(load(matrices, 9 * row, 9), frame_of(sets, row))
        for i, entry in enumerate(matrix):
            matrices[row, i] = entry
        for i in range(sets.spans[row, 0], sets.spans[row, 1]):
            xa, ya = load_one(points, i), load_one(points, stride + i)
            xb, yb = load_one(points, 2 * stride + i), load_one(points, 3 * stride + i)
            store_one(errors, i, error(matrix, xa, ya, xb, yb))


@parallel_kernel
def _normalise(first: int, stop: int, sets: Sets, sample_size: int, one_size: bool, threshold: float) -> None:
    """Frames come from quantiles, which a few wild points cannot move. ``start.cl`` has the GPU's version."""
    spare = np.empty(QUANTILE_SAMPLE)
    for row in range(first, stop):
        start, end, frame = sets.spans[row, 0], sets.spans[row, 1], sets.frames[row]
        if end - start < sample_size:
            continue
        for axis in range(4):
            step, size_at = (end - start - 1) // QUANTILE_SAMPLE + 1, axis // 2 * 3 + A_SIZE
            low, high = trimmed_range(sets.points[axis, start:end], step, spare)
            frame[axis // 2 * 3 + axis % 2], frame[size_at] = (
                (low + high) / 2,
                max(frame[size_at], high - low),
            )
        for image in range(2):
            if not frame[3 * image + A_SIZE]:
                x, y = sets.points[2 * image, start:end], sets.points[2 * image + 1, start:end]
                frame[3 * image + A_SIZE] = max(_extent(x), _extent(y))
        if one_size and frame[A_SIZE] and frame[B_SIZE]:  # see `Model.one_size`
            frame[A_SIZE] = frame[B_SIZE] = max(frame[A_SIZE], frame[B_SIZE])
        frame[THRESHOLD] = min(max(threshold / frame[B_SIZE], RESOLUTION), LARGEST_THRESHOLD)


@helper
def _extent(values: Any) -> Any:
    low = high = values[0]
    for value in values:
        low, high = min(low, value), max(high, value)
    return high - low
