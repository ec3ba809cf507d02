"""A round of samples on the CPU. Threads share the samples of all the searches, and then their candidates."""

import importlib
from functools import cache
from typing import Any

import numpy as np

from tiepoint.devices.cpu.team import in_parallel
from tiepoint.devices.sizes import round_up
from tiepoint.geometry.constants import CANDIDATE_SIZE, CANDIDATES, LANES
from tiepoint.geometry.gpu import Round
from tiepoint.geometry.model import Floats, Ints, Model

# A thread is worth waking for this many pairs of a sample and a match, or of a candidate and a match.
_SCORING_GRAIN, _REFINING_GRAIN = 1 << 19, 1 << 12
# Solving a sample, or the steps of a candidate, take about as long as this many more matches.
_OVERHEAD = 256


@cache
def kernel_of(model: Model) -> Any:
    """The kernel that tries a model's samples."""
    return importlib.import_module(f"tiepoint.geometry.models.{model.name}_cpu").try_samples


def try_round(model: Model, table: Ints, inputs: Floats, planned: Round) -> Floats:
    """The refined candidates of each search that has samples to try."""
    scores = np.empty(planned.samples * model.solutions, np.int32)
    candidates = np.zeros((planned.searches, CANDIDATES, CANDIDATE_SIZE), np.float32)
    sizes = model.sample_size, model.solutions, model.parameters, model.residuals, model.family.axes
    work = sizes, planned.longest, model.reach_per_noise, table, inputs, scores, candidates
    cost, buckets = planned.longest + _OVERHEAD, planned.searches * CANDIDATES
    in_parallel(
        kernel_of(model), planned.samples, (False, *work), grain=round_up(_SCORING_GRAIN // cost + 1, LANES)
    )
    in_parallel(kernel_of(model), buckets, (True, *work), grain=_REFINING_GRAIN // cost + 1)
    return candidates
