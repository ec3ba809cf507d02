"""Rounds of samples on the CPU. Threads share the rounds or, if there is only one, its samples."""

import importlib
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from tiepoint.devices.threads import in_threads
from tiepoint.geometry.constants import CANDIDATE_SIZE, CANDIDATES, LANES
from tiepoint.geometry.model import Floats, Model, Round, Task

# A thread is worth waking for this many pairs of a sample and a match, or of a candidate and a match.
_SCORING_GRAIN, _REFINING_GRAIN = 1 << 23, 1 << 14


def try_rounds(rounds: Sequence[Round]) -> list[Floats]:
    """The refined candidates of each round."""
    work = [_Work(*one) for one in rounds]
    if len(work) == 1:
        work[0].share()
    else:
        in_threads(_do_each, len(work), work)
    return [one.candidates for one in work]


def _do_each(start: int, stop: int, work: list["_Work"]) -> None:
    for one in work[start:stop]:
        one.do_alone()


@cache
def kernel_of(model: Model) -> Any:
    """The kernel that tries a model's samples."""
    return importlib.import_module(f"tiepoint.geometry.models.{model.name}_cpu").try_samples


class _Work:
    """One round's outputs, and the ways to fill them."""

    def __init__(self, task: Task, samples: range) -> None:
        self._task, self._samples = task, samples
        self._scores = np.zeros(len(samples) * task.model.solutions, np.int32)
        self.candidates = np.zeros((CANDIDATES, CANDIDATE_SIZE), np.float32)

    def do_alone(self) -> None:
        self._run(0, len(self._samples), 0, CANDIDATES)

    def share(self) -> None:
        scoring, refining = (grain // self._task.sampled + 1 for grain in (_SCORING_GRAIN, _REFINING_GRAIN))
        if scoring >= len(self._samples) and refining >= CANDIDATES:
            self.do_alone()
        else:
            in_threads(lambda start, stop: self._run(start, stop, 0, 0), len(self._samples), grain=scoring)
            in_threads(lambda start, stop: self._run(0, 0, start, stop), CANDIDATES, grain=refining)

    def _run(self, *parts: int) -> None:
        """Score the samples from `parts[0]` to `parts[1]`, then refine the buckets of the other two."""
        task, model = self._task, self._task.model
        sample = np.empty((model.sample_size, 4), np.float32)
        sample[task.drawn :] = task.pinned
        columns = model.parameters + 1
        arrays = (
            task.points,
            sample,
            np.empty((model.solutions, 9), np.float32),  # the sample's matrices
            np.zeros((4, task.points.shape[1] + LANES), np.float32),  # the matches that have weight
            np.empty((model.residuals * columns, LANES), np.float32),  # the rows from ``linearise``
            np.empty((columns * columns, LANES), np.float32),  # each lane's share of the normal equations
            np.empty((columns, columns), np.float32),  # the normal equations; the residuals' row is last
            np.empty((1, model.parameters), np.float32),  # the step
            self.candidates,
        )
        draw = task.sampled, task.seed, int(task.ordered), self._samples.start, np.empty(task.drawn, np.int64)
        scales = np.float32(task.squared_threshold), model.reach_per_noise
        kernel_of(model)((parts, draw, scales, self._scores, arrays))
