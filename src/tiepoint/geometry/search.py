"""The RANSAC loop that every model shares.

Samples are tried in rounds. In a round the device solves and scores every sample, then refines the best few
models by reweighted Gauss-Newton steps, all in float32 on normalised points. Between rounds the host keeps
the best model and decides from its support how many more samples are needed. A search yields its rounds and
does not run them, so that the rounds of many searches can share a launch.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tiepoint import checks
from tiepoint.devices.call import Call
from tiepoint.devices.sizes import round_up
from tiepoint.errors import NoFitError
from tiepoint.geometry import gpu
from tiepoint.geometry.constants import NARROW_MARGIN, SCORE_AT
from tiepoint.geometry.model import Doubles, Floats, Model, Round, Steps, T, Task

MAX_ITERATIONS = 1 << 30

# Rounds end at multiples of the first one's size, and grow no faster than this.
_FIRST_ROUND, _ROUND_GROWTH, _LARGEST_ROUND = 512, 8, 1 << 16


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
    """The search in one set of matches, and its best model so far.

    It draws enough samples to find a model with `least_support`, or with that of its best if that is more.
    """

    def __init__(self, task: Task, confidence: float, max_iterations: int, least_support: int = 0) -> None:
        self.task, self.confidence, self.max_iterations = task, confidence, max_iterations
        self._least_support = self.support = least_support
        self.iterations = 0
        self.merit = 0.0
        self.matrix: Doubles | None = None

    def run(self) -> Steps[None]:
        """Try rounds of samples until there have been enough."""
        while samples := self._next_round():
            self._record((yield self.task, samples))
            self.iterations = samples.stop

    def _next_round(self) -> range:
        done, stop = self.iterations, min(self.max_iterations, self.iterations + _LARGEST_ROUND)
        if self.confidence < 1:
            enough = round_up(math.ceil(min(self._samples_needed(), stop)), _FIRST_ROUND)
            stop = min(stop, enough, max(_FIRST_ROUND, done * _ROUND_GROWTH))
        return range(done, stop)

    def _samples_needed(self) -> float:
        task = self.task
        clean = math.prod([(self.support - i) / (task.sampled - i) for i in range(task.drawn)])
        if clean <= 0:
            return math.inf
        # The order may mislead, so only the half of the samples that ignores it is relied on.
        clean = min(clean / 2 if task.ordered else clean, 0.5)
        return math.log1p(-self.confidence) / math.log1p(-clean)

    def _record(self, candidates: Floats) -> None:
        best = None
        for row, (score, support) in enumerate(candidates.view(np.int32)[:, SCORE_AT:].tolist()):
            if (merit := score / NARROW_MARGIN if row % 2 else score) > self.merit:
                best, self.merit, self.support = row, merit, max(support, self._least_support)
        if best is not None:
            self.matrix = candidates[best, :SCORE_AT].astype(np.float64).reshape(3, 3)


def run_together(call: Call, jobs: Sequence[Steps[T]]) -> list[T | NoFitError]:
    """Run jobs side by side on the call's device. Gives what each returns, or why it found no fit."""
    results: dict[int, T | NoFitError] = {}
    answers: dict[int, Floats | None] = dict.fromkeys(range(len(jobs)))
    # A point that overflows, or that a model sends to infinity, is just an outlier.
    with np.errstate(all="ignore"):
        while answers:
            rounds: dict[int, Round] = {}
            for index, answer in answers.items():
                try:
                    rounds[index] = next(jobs[index]) if answer is None else jobs[index].send(answer)
                except StopIteration as finished:
                    results[index] = finished.value
                except NoFitError as error:
                    results[index] = error
            candidates = _try_rounds(call, list(rounds.values())) if rounds else []
            answers = dict(zip(rounds, candidates, strict=True))
    return [results[index] for index in range(len(jobs))]


def _try_rounds(call: Call, rounds: Sequence[Round]) -> Sequence[Floats]:
    by_model: dict[Model, list[Round]] = {}
    for one in rounds:
        by_model.setdefault(one[0].model, []).append(one)
    found = {model: iter(_try_alike(call, model, alike)) for model, alike in by_model.items()}
    return [next(found[task.model]) for task, _ in rounds]


def _try_alike(call: Call, model: Model, rounds: Sequence[Round]) -> Floats:
    if call.gpu is None:
        from tiepoint.geometry import cpu

        return cpu.try_alike(model, rounds)
    with call.queue() as queue:
        return gpu.try_alike(queue, model, rounds)
