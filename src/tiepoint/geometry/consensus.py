"""A search's winner in float64: its matrix in the caller's units, its inliers, and whether they will do."""

import importlib
import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu.jit import f64, helper, i64, parallel_kernel
from tiepoint.devices.cpu.signatures import In1, Out1, Out2
from tiepoint.devices.cpu.simd import load_one, store_one
from tiepoint.geometry import chance
from tiepoint.geometry.arena import Empty
from tiepoint.geometry.constants import RESOLUTION
from tiepoint.geometry.model import Doubles, Model
from tiepoint.geometry.options import Options
from tiepoint.geometry.ranking import sort_rows
from tiepoint.geometry.repeats import keep_distinct, slots_for
from tiepoint.geometry.sets import B_SIZE, THRESHOLD, Sets, for_each_set, frame_of, some_of

ACCEPTED, TOO_FEW_INLIERS, COLLINEAR, CHANCE, SHARED_POINTS = range(5)

_EXACT_REFITS = 2


class Consensus(NamedTuple):
    """A matrix and the matches that agree with it.

    Attributes:
        verdict: `ACCEPTED`, or why not.
        support: How many inliers there are.
        distinct: How many of them share no point.
        repeats: How many of their points, in a and b together, repeat an earlier one.
        counted: How many inliers the chance test counted, if it refused them.
        exact: The errors are too small for float32 to measure.
    """

    matrix: Doubles
    inliers: NDArray[np.bool_]
    rms: float
    verdict: int
    support: int
    distinct: int
    repeats: int
    counted: int
    exact: int


_FINDINGS = len(Consensus._fields) - 3


class _Rules(NamedTuple):
    """The numbers of a model that its support is judged by."""

    sample_size: int
    solutions: int
    chance_factor: float
    maps_points: bool
    fixed_by_line: bool


@cache
def float64_of(model: Model) -> Any:
    """The module with a model's arithmetic in float64: see `model`."""
    return importlib.import_module(f"tiepoint.geometry.models.{model.family.name}_float64")


@cache
def _rules_of(model: Model) -> _Rules:
    factor = float64_of(model).CHANCE_FACTOR
    return _Rules(model.sample_size, model.solutions, factor, model.maps_points, model.fixed_by_line)


def consensus_of(
    model: Model, sets: Sets, matrices: NDArray[np.float32], options: Options, empty: Empty
) -> list[Consensus]:
    """That of each set's normalised matrix, which is fitted again in float64 if the points are exact."""
    found = _measured(model, sets, matrices.astype(np.float64), options, RESOLUTION, empty)
    for row, consensus in enumerate(found):
        if consensus.exact:
            found[row] = _refitted(model, some_of(sets, [row]), matrices[row], consensus, options)
    return found


@np.errstate(all="ignore")
def _refitted(
    model: Model, one: Sets, start: NDArray[np.float32], found: Consensus, options: Options
) -> Consensus:
    matrix, frame = start.astype(np.float64).reshape(3, 3), one.frames[0, :THRESHOLD].reshape(2, 3, 1)
    for _ in range(_EXACT_REFITS):
        if found.support >= model.sample_size:
            support = np.ones((5, found.support))
            moved = one.points[:4, found.inliers].reshape(2, 2, -1) - frame[:, :2]
            support[:4] = (moved * (1 / frame[:, 2:])).reshape(4, -1)
            matrix = model.polish(matrix, support)
            (found,) = _measured(model, one, matrix.reshape(1, 9).copy(), options, 0.0, np.empty)
    return found


def _measured(
    model: Model, sets: Sets, matrices: Doubles, options: Options, floor: float, empty: Empty
) -> list[Consensus]:
    """`matrices` are overwritten. The threshold is raised to `floor`, which is normalised."""
    errors = empty(sets.points.shape[1:], np.float64)
    for_each_set(float64_of(model).measure, sets, matrices, errors)
    return judged(model, sets, matrices.reshape(-1, 3, 3), errors, options, floor, empty)


def judged(
    model: Model, sets: Sets, matrices: Doubles, errors: Doubles, options: Options, floor: float, empty: Empty
) -> list[Consensus]:
    """The consensus of each set's matrix, given the error of every match."""
    count, inliers = len(matrices), empty(errors.shape, np.bool_)
    rms, findings = np.empty(count), np.empty((count, _FINDINGS), np.int64)
    limits = options.threshold, floor, options.check_chance
    for_each_set(_judge, sets, _rules_of(model), limits, errors, inliers, rms, findings)
    columns = matrices, sets.spans.tolist(), rms.tolist(), findings.tolist()
    return [
        Consensus(matrix.copy(), inliers[start:stop].copy(), own_rms, *numbers)
        for matrix, (start, stop, _), own_rms, numbers in zip(*columns, strict=True)
    ]


@helper
def _list_inliers(errors: Any, span: Any, threshold: float, inliers: Any, listed: Any) -> int:
    count = 0
    for i in range(span[0], span[1]):
        store_one(listed, count, i)
        within = load_one(errors, i) <= threshold
        store_one(inliers, i, within)
        count += within
    return count


@parallel_kernel
def _judge(
    first: int,
    stop: int,
    sets: Sets,
    rules: _Rules,
    limits: tuple[float, float, bool],
    errors: In1[f64],
    inliers: Out1[np.bool_],
    rms: Out1[f64],
    findings: Out2[i64],
) -> None:
    """Find each set's inliers, and whether they fix the model and, if that is asked, are more than chance."""
    (given, floor, check_chance), points, size = limits, sets.points, rules.sample_size
    for row in range(first, stop):
        span, frame = (sets.spans[row, 0], sets.spans[row, 1]), frame_of(sets, row)
        count, unit = span[1] - span[0], frame[B_SIZE]
        threshold, listed = max(given, floor * unit), np.empty(count, i64)
        support, squares = _list_inliers(errors, span, threshold, inliers, listed), 0.0
        for i in listed[:support]:
            squares += load_one(errors, i) * load_one(errors, i)
        rms[row] = math.sqrt(squares / max(support, 1))

        verdict, counted, slots = ACCEPTED, 0, np.empty(slots_for(support), i64)
        if support < size:
            verdict = TOO_FEW_INLIERS
        elif not rules.fixed_by_line and chance.is_collinear(
            rules, points, frame, listed[:support], rms[row] / unit
        ):
            verdict = COLLINEAR
        distinct, repeats = keep_distinct(points, frame, listed[:support], slots)
        tested = verdict == ACCEPTED and check_chance and count > size
        if tested and not chance.is_overwhelming(rules, frame, count, support - repeats):
            close = 0
            for i in range(span[0], span[1]):
                listed[close] = i
                close += inliers[i] and errors[i] / unit <= frame[THRESHOLD]
            sort_rows(errors, 1.0, listed[:close], slots)
            counted, _ = keep_distinct(points, frame, listed[:close], slots)
            minimal = close == count and counted == size  # but for repeats
            if not (
                minimal
                or chance.is_significant(
                    rules, points, frame, span, listed[:counted], errors, np.empty(count)
                )
            ):
                verdict = CHANCE
        if verdict == ACCEPTED and distinct < size:
            verdict = SHARED_POINTS
        exact = i64(support >= size and rms[row] < RESOLUTION * unit)
        for i, number in enumerate((verdict, support, distinct, repeats, counted, exact)):
            findings[row, i] = number
