"""A round of samples on a GPU: two launches for all the searches of a table."""

from functools import cache
from typing import NamedTuple

import numpy as np

from tiepoint.devices.gpu.interface import Buffer, Field, Queue
from tiepoint.devices.gpu.program import Program, constants_of
from tiepoint.devices.sizes import ceil_div
from tiepoint.geometry import constants
from tiepoint.geometry.columns import SEARCH_WORDS
from tiepoint.geometry.constants import CANDIDATE_SIZE, CANDIDATES, SPARE_MATCHES
from tiepoint.geometry.model import Floats, Ints, Model

_SCORE_ITEMS, _REFINE_ITEMS = 128, 256
# A group takes up to the second number of samples if its solver is slow. That solver leaves registers for two
# groups on a unit, and each further wave of groups would wait for it again.
_SAMPLES_PER_GROUP, _MOST_SAMPLES_PER_GROUP, _GROUPS_PER_UNIT = 8, 64, 2


class Round(NamedTuple):
    """A round's size: its table's rows, their samples together, and the most samples and matches of one."""

    searches: int
    samples: int
    most: int
    longest: int


class Begun(NamedTuple):
    """What a device has done by itself.

    Attributes:
        tables: The table of searches and, if the model has a challenge, that one's after it.
        candidates: For a pose, those of each round.
    """

    tables: Ints
    candidates: list[Floats]


def input_words(model: Model, searches: int, matches: int) -> int:
    """The size of a table of searches and their matches."""
    return searches * SEARCH_WORDS + model.family.axes * (searches * SPARE_MATCHES + matches)


def _most_per_group(model: Model) -> int:
    return _MOST_SAMPLES_PER_GROUP if model.is_pose else _SAMPLES_PER_GROUP


@cache
def program(model: Model) -> Program:
    """The loop's kernels, joined to a model's functions."""
    shared = constants_of(constants) | dict(model.family.constants)
    sizes = {
        "SCORE_ITEMS": _SCORE_ITEMS,
        "ITEMS": _REFINE_ITEMS,
        "MOST_PER_GROUP": _most_per_group(model),
        "IS_POSE": int(model.is_pose),
        "AXES": model.family.axes,
        "SAMPLE_SIZE": model.sample_size,
        "SOLUTIONS": model.solutions,
        "PARAMETERS": model.parameters,
        "REACH_PER_NOISE": model.reach_per_noise,
        "RESIDUALS": model.residuals,
    }
    headers = *model.family.headers, f"{model.name}.h"
    files = *(f"geometry/models/{name}" for name in headers), "geometry/search.h", "geometry/ransac.cl"
    return Program(files, shared | sizes)


def enqueue_round(
    queue: Queue, model: Model, searches: int, most: int, inputs: Buffer, outputs: Buffer, candidates_at: int
) -> None:
    """Try each search's planned round, of at most `most` samples. `outputs` gets scores and candidates."""
    one_wave = ceil_div(most * searches, _GROUPS_PER_UNIT * queue.gpu.compute_units)
    per_group = min(max(one_wave, _SAMPLES_PER_GROUP), _most_per_group(model))
    kernels, groups = program(model), ceil_div(most, per_group)
    kept = queue.allocate(4 * 9 * CANDIDATES * groups * searches) if model.is_pose else outputs  # or unused
    queue.launch(kernels, "score_samples", (groups, searches), _SCORE_ITEMS, inputs, outputs, kept, per_group)
    arguments = inputs, outputs, outputs, candidates_at, kept, per_group, groups
    queue.launch(kernels, "refine_candidates", (CANDIDATES, searches), _REFINE_ITEMS, *arguments)


def try_round(queue: Queue, model: Model, inputs: Buffer, planned: Round) -> Floats:
    """The refined candidates of each search that has samples to try."""
    scores = planned.samples * model.solutions
    found = Field(4 * scores, np.float32, (planned.searches, CANDIDATES, CANDIDATE_SIZE))
    outputs = queue.allocate(found.end)
    enqueue_round(queue, model, planned.searches, planned.most, inputs, outputs, scores)
    return queue.read(outputs, found)[0]
