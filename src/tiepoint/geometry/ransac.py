"""The RANSAC loop that every model shares.

Samples are tried in rounds. In a round the device solves and scores every sample, then refines the best few
models by reweighted Gauss-Newton steps, all in float32 on normalised points. Between rounds the host keeps
the best model and decides from its support how many more samples are needed. At the end it finds the
inliers in float64 and tests them against chance.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint import checks
from tiepoint.devices.call import Call
from tiepoint.devices.device import Array, DeviceLike
from tiepoint.devices.gpu import Field, round_up
from tiepoint.errors import NoFitError
from tiepoint.geometry import chance, gpu
from tiepoint.geometry.constants import NARROW_MARGIN, SCORE_AT
from tiepoint.geometry.fit import Fit
from tiepoint.geometry.model import Doubles, Model, Task
from tiepoint.geometry.points import best_first, checked_points, for_kernels, frames_of, normalised

MAX_ITERATIONS = 1 << 30

# Rounds end at multiples of the first one's size, and grow no faster than this.
_FIRST_ROUND, _ROUND_GROWTH, _LARGEST_ROUND = 512, 8, 1 << 16
# The finest normalised error that float32 measures well. Below it the fit is finished in float64.
_RESOLUTION = 1e-5
_EXACT_REFITS = 2
# Beyond this normalised threshold every match is an inlier anyway.
_LARGEST_THRESHOLD = 1e6


@dataclass(slots=True)
class Options:
    """The options of a fit, checked. `find_homography` describes them."""

    threshold: float
    confidence: float
    max_iterations: int
    seed: int
    check_chance: bool

    def __post_init__(self) -> None:
        self.threshold = checks.number("threshold", self.threshold, 0, above=True)
        self.confidence = checks.number("confidence", self.confidence, 0, 1, above=True)
        self.max_iterations = checks.integer("max_iterations", self.max_iterations, 1, MAX_ITERATIONS)
        self.seed = checks.integer("seed", self.seed, 0) % (1 << 32)
        self.check_chance = checks.flag("check_chance", self.check_chance)


class Search:
    """The state of the search in one set of matches: what to try next, and the best model so far."""

    def __init__(self, model: Model, options: Options, count: int, ordered: bool) -> None:
        self._model, self._options, self._count, self._ordered = model, options, count, ordered
        self._merit, self._support = 0.0, 0
        self.iterations = 0
        self.matrix: Doubles | None = None

    def next_round(self) -> range:
        """The numbers of the samples to try next; empty when the search is over."""
        done, stop = self.iterations, min(self._options.max_iterations, self.iterations + _LARGEST_ROUND)
        if self._options.confidence < 1:
            enough = round_up(math.ceil(min(self._samples_needed(), stop)), _FIRST_ROUND)
            stop = min(stop, enough, max(_FIRST_ROUND, done * _ROUND_GROWTH))
        return range(done, stop)

    def _samples_needed(self) -> float:
        clean = math.prod([(self._support - i) / (self._count - i) for i in range(self._model.sample_size)])
        if clean <= 0:
            return math.inf
        # The order may mislead, so only the half of the samples that ignores it is relied on.
        clean = min(clean / 2 if self._ordered else clean, 0.5)
        return math.log1p(-self._options.confidence) / math.log1p(-clean)

    def record(self, samples: range, candidates: NDArray[np.float32]) -> None:
        """Take in the refined candidates of a round."""
        self.iterations = samples.stop
        for row, (score, support) in enumerate(candidates.view(np.int32)[:, SCORE_AT:].tolist()):
            if (merit := score / NARROW_MARGIN if row % 2 else score) > self._merit:
                self._merit, self._support = merit, support
                self.matrix = candidates[row, :SCORE_AT].astype(np.float64).reshape(3, 3)

    def run(self, try_samples: Callable[[range], NDArray[np.float32]]) -> None:
        """Run rounds until the search is over."""
        while samples := self.next_round():
            self.record(samples, try_samples(samples))


class Problem:
    """One set of matches, in the caller's units and normalised."""

    def __init__(self, model: Model, points: Doubles, options: Options) -> None:
        self.model, self.points, self.options = model, points, options
        self.frames = frames_of(points)
        self.normalised = normalised(points, *self.frames)
        self.unit = self.frames[1].size
        self.threshold = min(max(options.threshold / self.unit, _RESOLUTION), _LARGEST_THRESHOLD)

    def search(self, call: Call, rows: NDArray[np.intp] | None, ordered: bool) -> Search:
        """Search the given matches, or all, on the call's device."""
        points = self.normalised if rows is None else self.normalised[:, rows]
        count = points.shape[1]
        task = Task(self.model, for_kernels(points), count, self.threshold**2, self.options.seed, ordered)
        search = Search(self.model, self.options, count, ordered)
        if call.gpu is None:
            from tiepoint.geometry import cpu

            search.run(partial(cpu.try_samples, task))
        else:
            with call.queue() as queue:
                search.run(partial(gpu.try_samples, queue, queue.borrow(task.points), task))
        return search


class Consensus:
    """A normalised matrix brought to the caller's units, and the matches that agree with it in float64."""

    def __init__(self, problem: Problem, matrix: Doubles) -> None:
        self._problem = problem
        self._adopt(matrix, max(problem.options.threshold, _RESOLUTION * problem.unit))
        if self.rms < _RESOLUTION * problem.unit:
            for _ in range(_EXACT_REFITS):
                if self.support.shape[1] >= problem.model.sample_size:
                    self._adopt(problem.model.least_squares(self.support), problem.options.threshold)
        self.distinct = chance.count_distinct(self.support, problem.threshold)

    def _adopt(self, matrix: Doubles, threshold: float) -> None:
        model = self._problem.model
        self.matrix = model.restore(matrix, *self._problem.frames)
        self.errors = model.errors(self.matrix, self._problem.points)
        self.inliers = self.errors <= threshold
        rows = self.inliers.nonzero()[0]
        self.support = self._problem.normalised.take(rows, axis=1)
        errors = self.errors[rows]
        self.rms = math.sqrt(errors @ errors / max(len(rows), 1))

    def verify(self) -> None:
        """Raise NoFitError unless the inliers fix the model and, if that is asked, are more than chance."""
        problem, model = self._problem, self._problem.model
        count = len(self.inliers)
        if self.support.shape[1] < model.sample_size:
            raise NoFitError(
                f"no {model.name} fits {model.sample_size} matches within the threshold; raise it"
            )
        chance.require_spread(model, self.support, self.rms / problem.unit)
        tested = problem.options.check_chance and count > model.sample_size
        if tested and not chance.is_overwhelming(model, count, self.distinct, problem.threshold):
            errors = np.where(self.inliers, self.errors / problem.unit, np.inf)
            chance.require_significance(model, problem.normalised, errors, problem.threshold)


def find(model: Model, xy_a: Any, xy_b: Any, options: Options, quality: Any, device: DeviceLike) -> Fit:
    """The body of a model's public function."""
    call = Call(device, xy_a, xy_b)
    points = checked_points(xy_a, xy_b)
    count = points.shape[1]
    order = None if quality is None else best_first(quality, count)
    if count < model.sample_size:
        raise NoFitError(f"too few matches: a {model.name} needs at least {model.sample_size}, not {count}")
    # A point that overflows, or that a model sends to infinity, is just an outlier.
    with np.errstate(all="ignore"):
        best, iterations = _best_consensus(call, Problem(model, points, options), order)
        best.verify()
    return Fit(model.name, *_in_kind(call, best.matrix, best.inliers), best.rms, iterations, options.threshold)


def _best_consensus(call: Call, problem: Problem, order: NDArray[np.intp] | None) -> tuple[Consensus, int]:
    """The best model, and how many samples led to it."""
    model, ordered = problem.model, order is not None
    search = problem.search(call, order, ordered)
    if search.matrix is None:
        raise NoFitError(
            f"all {search.iterations} samples were degenerate ({model.degeneracy}); "
            f"a {model.name} needs {model.sample_size} right matches that are spread out"
        )
    best = Consensus(problem, search.matrix)
    if 2 * best.distinct < best.support.shape[1]:
        # Sending many matches to one shared point can outscore the truth, so look again without repeats.
        rows = np.arange(len(best.inliers)) if order is None else order
        rows = rows[chance.distinct(problem.normalised[:, rows], problem.threshold)]
        if (
            len(rows) > model.sample_size
            and (again := problem.search(call, rows, ordered)).matrix is not None
        ):
            rival = Consensus(problem, again.matrix)
            counts = [len(chance.distinct(each.support, problem.threshold)) for each in (rival, best)]
            if counts[0] > counts[1]:
                return rival, again.iterations
    return best, search.iterations


def _in_kind(call: Call, matrix: Doubles, inliers: NDArray[np.bool_]) -> tuple[Array, Array]:
    """The arrays as the caller's kind. For arrays on a GPU, one upload carries both."""
    if call.resident:
        packed = np.frombuffer(matrix.tobytes() + inliers.tobytes(), np.uint8)
        fields = Field(0, np.float64, (3, 3)), Field(matrix.nbytes, np.bool_, inliers.shape)
        with call.queue() as queue:
            matrix, inliers = queue.export(queue.borrow(packed), *fields)
    return call.give(matrix), call.give(inliers)
