"""Rounds of samples on a GPU: for each model, one upload, two launches and one small read."""

import struct
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.gpu.interface import Field, Queue
from tiepoint.devices.gpu.program import Program, constants_of
from tiepoint.devices.sizes import ceil_div
from tiepoint.geometry import constants
from tiepoint.geometry.constants import CANDIDATE_SIZE, CANDIDATES
from tiepoint.geometry.model import Floats, Model, Round

_SCORE_ITEMS, _REFINE_ITEMS = 128, 256
_SAMPLES_PER_GROUP = 8
# The struct Round of ransac.cl.
_ROUND = struct.Struct("=8iIf")


@cache
def program(model: Model) -> Program:
    """The loop's kernels, joined to a model's functions."""
    shared = constants_of(constants)
    sizes = {
        "SCORE_ITEMS": _SCORE_ITEMS,
        "ITEMS": _REFINE_ITEMS,
        "SAMPLES_PER_GROUP": _SAMPLES_PER_GROUP,
        "SAMPLE_SIZE": model.sample_size,
        "SOLUTIONS": model.solutions,
        "PARAMETERS": model.parameters,
        "REACH_PER_NOISE": model.reach_per_noise,
        "RESIDUALS": model.residuals,
    }
    headers = ["transfer.h", f"{model.name}.h"] if model.maps_points else [f"{model.name}.h"]
    return Program((*(f"geometry/models/{name}" for name in headers), "geometry/ransac.cl"), shared | sizes)


def packed(rounds: Sequence[Round]) -> NDArray[np.uint8]:
    """The table of rounds, followed by their matches."""
    table: list[bytes] = []
    matches: list[Any] = []
    points_at, scores_at = len(rounds) * _ROUND.size // 4, 0
    for task, samples in rounds:
        place = points_at, task.points.shape[1], scores_at
        draw = task.sampled, task.drawn, task.ordered, samples.start, len(samples), task.seed
        table.append(_ROUND.pack(*place, *draw, task.squared_threshold))
        matches += task.points, task.pinned
        points_at += task.points.size + task.pinned.size
        scores_at += len(samples) * task.model.solutions
    return np.frombuffer(b"".join(table + matches), np.uint8)


def try_alike(queue: Queue, model: Model, rounds: Sequence[Round]) -> Floats:
    """The refined candidates of each round."""
    inputs, counts = queue.borrow(packed(rounds)), [len(samples) for _, samples in rounds]
    kernels, scores, most = program(model), queue.allocate(4 * sum(counts) * model.solutions), max(counts)
    groups = ceil_div(most, _SAMPLES_PER_GROUP), len(rounds)
    queue.launch(kernels, "score_samples", groups, _SCORE_ITEMS, inputs, scores)
    found = Field(0, np.float32, (len(rounds), CANDIDATES, CANDIDATE_SIZE))
    candidates = queue.allocate(found.end)
    queue.launch(
        kernels, "refine_candidates", (CANDIDATES, len(rounds)), _REFINE_ITEMS, inputs, scores, candidates
    )
    return queue.read(candidates, found)[0]
