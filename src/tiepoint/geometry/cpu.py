"""Rounds of samples on the CPU. Threads share the samples of all the rounds, and then their candidates."""

import importlib
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from tiepoint.devices.cpu.team import in_parallel
from tiepoint.geometry.columns import SEARCH_WORDS
from tiepoint.geometry.constants import CANDIDATE_SIZE, CANDIDATES
from tiepoint.geometry.gpu import packed
from tiepoint.geometry.model import Floats, Model, Round

# A thread is worth waking for this many pairs of a sample and a match, or of a candidate and a match.
_SCORING_GRAIN, _REFINING_GRAIN = 1 << 19, 1 << 12


@cache
def kernel_of(model: Model) -> Any:
    """The kernel that tries a model's samples."""
    return importlib.import_module(f"tiepoint.geometry.models.{model.name}_cpu").try_samples


def try_alike(model: Model, rounds: Sequence[Round]) -> Floats:
    """The refined candidates of each round."""
    inputs, samples = packed(rounds).view(np.float32), sum([len(numbers) for _, numbers in rounds])
    table = inputs[: len(rounds) * SEARCH_WORDS].view(np.int32).reshape(-1, SEARCH_WORDS)
    scores = np.empty(samples * model.solutions, np.int32)
    candidates = np.empty((len(rounds), CANDIDATES, CANDIDATE_SIZE), np.float32)
    sizes = model.sample_size, model.solutions, model.parameters, model.residuals
    longest = max([task.points.shape[1] for task, _ in rounds])
    for refining, count, grain in (
        (False, samples, _SCORING_GRAIN),
        (True, len(rounds) * CANDIDATES, _REFINING_GRAIN),
    ):
        work = refining, sizes, longest, model.reach_per_noise, table, inputs, scores, candidates
        in_parallel(kernel_of(model), count, work, grain=grain // longest + 1)
    return candidates
