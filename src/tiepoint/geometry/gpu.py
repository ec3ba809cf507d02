"""Rounds of samples on a GPU: for each model, one upload, two launches and one small read."""

import struct
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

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


def try_rounds(queue: Queue, rounds: Sequence[Round]) -> list[Floats]:
    """The refined candidates of each round."""
    if len(rounds) == 1:
        return [_try_alike(queue, rounds[0][0].model, rounds)[0]]
    by_model: dict[Model, list[Round]] = {}
    for one in rounds:
        by_model.setdefault(one[0].model, []).append(one)
    found = {model: iter(_try_alike(queue, model, alike)) for model, alike in by_model.items()}
    return [next(found[task.model]) for task, _ in rounds]


def _try_alike(queue: Queue, model: Model, rounds: Sequence[Round]) -> Floats:
    table: list[bytes] = []
    matches: list[Any] = []
    points_at, scores_at, most = len(rounds) * _ROUND.size // 4, 0, 0
    for task, samples in rounds:
        place = points_at, task.points.shape[1], scores_at
        draw = task.sampled, task.drawn, task.ordered, samples.start, len(samples), task.seed
        table.append(_ROUND.pack(*place, *draw, task.squared_threshold))
        matches += task.points, task.pinned
        points_at += task.points.size + task.pinned.size
        scores_at += len(samples) * model.solutions
        most = max(most, len(samples))
    inputs = queue.borrow(np.frombuffer(b"".join(table + matches), np.uint8))
    kernels, scores = program(model), queue.allocate(4 * scores_at)
    groups = ceil_div(most, _SAMPLES_PER_GROUP), len(rounds)
    queue.launch(kernels, "score_samples", groups, _SCORE_ITEMS, inputs, scores)
    found = Field(0, np.float32, (len(rounds), CANDIDATES, CANDIDATE_SIZE))
    candidates = queue.allocate(found.end)
    queue.launch(
        kernels, "refine_candidates", (CANDIDATES, len(rounds)), _REFINE_ITEMS, inputs, scores, candidates
    )
    return queue.read(candidates, found)[0]
