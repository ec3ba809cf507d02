"""A round of samples on a GPU: two launches and one small read."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.gpu import Buffer, Field, Queue, ceil_div
from tiepoint.devices.program import Program
from tiepoint.geometry import constants
from tiepoint.geometry.constants import CANDIDATE_SIZE, CANDIDATES
from tiepoint.geometry.model import Model, Task

_ITEMS = 128
_SAMPLES_PER_GROUP = 8
_CANDIDATES = Field(0, np.float32, (CANDIDATES, CANDIDATE_SIZE))


@cache
def program(model: Model) -> Program:
    """The loop's kernels, joined to a model's functions."""
    shared = {name: value for name, value in vars(constants).items() if name.isupper()}
    sizes = {
        "ITEMS": _ITEMS,
        "SAMPLES_PER_GROUP": _SAMPLES_PER_GROUP,
        "SAMPLE_SIZE": model.sample_size,
        "SOLUTIONS": model.solutions,
        "PARAMETERS": model.parameters,
        "RESIDUALS": model.residuals,
    }
    return Program((f"geometry/{model.name}.h", "geometry/ransac.cl"), shared | sizes)


def try_samples(queue: Queue, points: Buffer, task: Task, samples: range) -> NDArray[np.float32]:
    """The refined candidates of a round. `points` holds the task's points."""
    kernels, count = program(task.model), len(samples)
    scores = queue.allocate(4 * count * task.model.solutions)
    candidates = queue.allocate(_CANDIDATES.end)
    matches = points, task.points.shape[1], task.matches, task.squared_threshold
    args = *matches, np.uint32(task.seed), int(task.ordered), samples.start, count, scores
    queue.launch(kernels, "score_samples", ceil_div(count, _SAMPLES_PER_GROUP), _ITEMS, *args)
    queue.launch(kernels, "refine_candidates", CANDIDATES, _ITEMS, *args, candidates)
    return queue.read(candidates, _CANDIDATES)[0]
