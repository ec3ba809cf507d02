"""One fit from start to end: normalise the matches, search them, and verify the winner in float64."""

import math

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.call import Call
from tiepoint.errors import NoFitError
from tiepoint.geometry import chance
from tiepoint.geometry.fit import Fit
from tiepoint.geometry.model import Doubles, Model, Steps, Task
from tiepoint.geometry.points import Matched, for_kernels, normalisations_of, normalised
from tiepoint.geometry.search import Options, Search

# The finest normalised error that float32 measures well. Below it the fit is finished in float64.
_RESOLUTION = 1e-5
_EXACT_REFITS = 2
# Beyond this normalised threshold every match is an inlier anyway.
_LARGEST_THRESHOLD = 1e6


class Problem:
    """One set of matches, in the caller's units and normalised."""

    def __init__(self, model: Model, points: Doubles, options: Options) -> None:
        self.model, self.points, self.options = model, points, options
        self.normalisations = a, b = normalisations_of(points)
        if not model.maps_points:
            a.size = b.size = max(a.size, b.size)  # an error that spans both images needs one unit
        self.normalised = normalised(points, a, b)
        self.unit = b.size
        self.threshold = min(max(options.threshold / self.unit, _RESOLUTION), _LARGEST_THRESHOLD)

    def search(self, rows: NDArray[np.intp] | None, ordered: bool) -> Steps[Search]:
        """Search the given matches, or all."""
        points, options = self.normalised if rows is None else self.normalised.take(rows, 1), self.options
        task = Task(
            self.model, for_kernels(points), points.shape[1], self.threshold**2, options.seed, ordered
        )
        search = Search(task, options.confidence, options.max_iterations)
        yield from search.run()
        if self.model.challenge:
            yield from self.model.challenge(search)
        return search


class Consensus:
    """A normalised matrix brought to the caller's units, and the matches that agree with it in float64."""

    def __init__(self, problem: Problem, matrix: Doubles) -> None:
        self._problem = problem
        self._adopt(matrix, max(problem.options.threshold, _RESOLUTION * problem.unit))
        if self.rms < _RESOLUTION * problem.unit:
            for _ in range(_EXACT_REFITS):
                if self.support.shape[1] >= problem.model.sample_size:
                    matrix = problem.model.polish(matrix, self.support)
                    self._adopt(matrix, problem.options.threshold)
        self.distinct = chance.count_distinct(self.support, problem.threshold)

    def _adopt(self, matrix: Doubles, threshold: float) -> None:
        model = self._problem.model
        self.matrix = model.restore(matrix, *self._problem.normalisations)
        self.errors = model.errors(self.matrix, self._problem.points)
        self.inliers = self.errors <= threshold
        rows = self.inliers.nonzero()[0]
        self.support = self._problem.normalised.take(rows, axis=1)
        errors = self.errors.take(rows)
        self.rms = math.sqrt(errors.dot(errors) / max(len(rows), 1))

    def count_distinct(self) -> int:
        """How many inliers share no point. `distinct` is a quick lower bound."""
        return len(chance.distinct(self.support, self._problem.threshold))

    def verify(self) -> None:
        """Raise NoFitError unless the inliers fix the model and, if that is asked, are more than chance."""
        problem, model = self._problem, self._problem.model
        count, size = len(self.inliers), model.sample_size
        if self.support.shape[1] < size:
            raise NoFitError(f"no {model.noun} fits {size} matches within the threshold; raise it")
        chance.require_spread(model, self.support, self.rms / problem.unit, problem.threshold)
        tested = problem.options.check_chance and count > size
        if tested and not chance.is_overwhelming(model, count, self.distinct, problem.threshold):
            errors = np.where(self.inliers, self.errors / problem.unit, np.inf)
            chance.require_significance(model, problem.normalised, errors, problem.threshold)
        if self.distinct < size and self.count_distinct() < size:
            raise NoFitError(
                f"the matches that agree are degenerate: they share points, and the {model.noun} needs "
                f"{size} that do not"
            )


def fitting(call: Call, model: Model, matched: Matched, options: Options) -> Steps[Fit]:
    """The fit of a model to matches, or NoFitError."""
    if (count := matched.points.shape[1]) < model.sample_size:
        raise NoFitError(f"too few matches: the {model.noun} needs at least {model.sample_size}, not {count}")
    best, iterations = yield from _best_consensus(Problem(model, matched.points, options), matched.order)
    best.verify()
    matrix, inliers = call.give_together(best.matrix, best.inliers)
    return Fit(model.name, matrix, inliers, best.rms, iterations, options.threshold)


def _best_consensus(problem: Problem, order: NDArray[np.intp] | None) -> Steps[tuple[Consensus, int]]:
    """The best model, and how many samples led to it."""
    model, ordered = problem.model, order is not None
    search = yield from problem.search(order, ordered)
    if search.matrix is None:
        raise NoFitError(
            f"all {search.iterations} samples were degenerate ({model.degeneracy}); "
            f"the {model.noun} needs {model.sample_size} right matches that are spread out"
        )
    best = Consensus(problem, search.matrix)
    if 2 * best.distinct < best.support.shape[1]:
        # Sending many matches to one shared point can outscore the truth, so look again without repeats.
        rows = np.arange(len(best.inliers)) if order is None else order
        rows = rows[chance.distinct(problem.normalised[:, rows], problem.threshold)]
        if len(rows) > model.sample_size:
            again = yield from problem.search(rows, ordered)
            rival = best if again.matrix is None else Consensus(problem, again.matrix)
            if rival.count_distinct() > best.count_distinct():
                return rival, again.iterations
    return best, search.iterations
