"""The fit as a stage that starts from matches on a GPU, whose counts the host need not know.

The device normalises and orders each set, and tries its first rounds. The host takes the searches up from
there once it has the matches, so a fit is exactly that of the model's own function.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.call import Call
from tiepoint.devices.gpu.interface import Buffer, Queue
from tiepoint.devices.gpu.program import Program, constants_of
from tiepoint.devices.gpu.rows import DeviceRows
from tiepoint.devices.sizes import ceil_div
from tiepoint.geometry import constants, gpu
from tiepoint.geometry.columns import SEARCH_WORDS
from tiepoint.geometry.constants import (
    CANDIDATE_SIZE,
    CANDIDATES,
    FIRST_ROUND,
    LARGEST_ROUND,
    QUANTILE_SAMPLE,
    ROUND_GROWTH,
)
from tiepoint.geometry.model import Floats, Model
from tiepoint.geometry.options import Options

_LAY_OUT_ITEMS, _MATCHES_PER_GROUP, _ADVANCE_ITEMS = 4 * QUANTILE_SAMPLE, 32, 32
# Every set is launched for, and has room for the scores of, a third round of up to so many samples.
_LARGEST_THIRD_ROUND = 1 << 14

SHARED_CONSTANTS = constants_of(constants) | {"SEARCH_WORDS": SEARCH_WORDS}
_SIZES = {"ITEMS": _LAY_OUT_ITEMS, "MATCHES_PER_GROUP": _MATCHES_PER_GROUP, "ADVANCE_ITEMS": _ADVANCE_ITEMS}
_FILES = "geometry/double.h", "geometry/search.h", "geometry/start.cl"
PROGRAMS = [Program(_FILES, SHARED_CONSTANTS | _SIZES | {"ON_RAYS": on_rays}) for on_rays in (0, 1)]
_PROGRAM, _RAYS_PROGRAM = PROGRAMS
_ROUND_WORDS = CANDIDATES * CANDIDATE_SIZE


class StartedFits(NamedTuple):
    """Searches that a GPU has been given. `finish_fits` needs the first `nbytes` of `buffer`.

    Those hold the tables and, for a pose, the candidates of so many `rounds`.
    """

    model: Model
    options: Options
    buffer: Buffer
    nbytes: int
    rounds: int = 0

    def begun(self, downloaded: NDArray[np.uint8], sets: int | None = None) -> gpu.Begun:
        """Views of those bytes, for all the sets or the first so many."""
        count = _tables_of(self.model)
        rows = self.nbytes // (4 * (count * SEARCH_WORDS + self.rounds * _ROUND_WORDS))
        tables = np.ndarray((count, rows, SEARCH_WORDS), np.int32, downloaded)
        shape = self.rounds, rows, CANDIDATES, CANDIDATE_SIZE
        candidates = np.ndarray(shape, np.float32, downloaded, tables.nbytes)
        return gpu.Begun(tables[:, :sets], list(candidates[:, :sets]))


class DeviceSearches(NamedTuple):
    """Searches on a GPU. A challenge has as many rows again, and as much room for matches.

    Attributes:
        memory: The table and the matches (see ``search.h``), scores for at least a first round, and
            candidates. A pose keeps those of every round, between the table and the matches.
        shift: How many words the matches of the sets' own searches have.
    """

    options: Options
    sets: int
    memory: Buffer
    shift: int
    candidates_at: int

    def try_rounds(self, queue: Queue, model: Model, rows: int, rounds: list[int]) -> None:
        """Queue the round that the first `rows` have planned, and the later ones for those that need them."""
        options, _, memory, _, candidates_at = self
        for most, following in zip(rounds, [*rounds[1:], 0], strict=True):
            gpu.enqueue_round(queue, model, rows, most, memory, memory, candidates_at)
            arguments = (
                memory,
                rows,
                candidates_at,
                _bits(options.confidence),
                options.max_iterations,
                following,
            )
            queue.launch(_PROGRAM, "advance", ceil_div(rows, _ADVANCE_ITEMS), _ADVANCE_ITEMS, *arguments)
            candidates_at += model.is_pose * rows * _ROUND_WORDS


def finish_fits(
    call: Call,
    started: StartedFits,
    downloaded: NDArray[np.uint8],
    sets: Sequence[tuple[Floats, Floats, Floats]],
) -> list[Any]:
    """The fit of each set, with NumPy arrays, or why it has none.

    `sets` has the xy_a, xy_b and ratio of the sets that were started, or of the first of them. Nothing on the
    device is read, so the searches may be started again meanwhile.
    """
    from tiepoint.geometry import fitting

    model, options, _, nbytes, _ = started
    matched = [fitting.taken(call, model, (a, b, -ratio), options.cameras) for a, b, ratio in sets]
    begun = started.begun(downloaded, len(sets)) if nbytes else None
    return fitting.fit_sets(call, model, matched, options, begun)


def _round_sizes(options: Options) -> list[int]:
    """The most samples in each of the rounds that a GPU may try by itself."""
    most = options.max_iterations
    if options.confidence == 1:
        return [min(most, LARGEST_ROUND)]
    second = min(most, FIRST_ROUND * ROUND_GROWTH) - FIRST_ROUND
    third = min(most - 2 * FIRST_ROUND, _LARGEST_THIRD_ROUND)
    return [size for size in (min(most, FIRST_ROUND), second, third) if size > 0]


def start_fits(
    queue: Queue, model: Model, options: Options, matches: DeviceRows, order: int = 1, rounds: int = 3
) -> StartedFits:
    """Queue the searches of sets with the columns "xy_a", "xy_b" and "ratio". It can be recorded.

    `order` is 1 if low ratios go first, -1 if high ones do, and 0 to ignore them. The device tries at most so
    many `rounds`. It finds the rays of pinholes, and leaves a pose with any other lens to `finish_fits`.
    """
    pinholes = options.for_device()[-1]
    if model.is_pose and not pinholes:
        return StartedFits(model, options, matches.buffer, 0)
    a, b, ratio = (matches.columns[name] for name in ("xy_a", "xy_b", "ratio"))
    (sets,), (capacity,), sizes = matches.ends.shape, ratio.shape, _round_sizes(options)[:rounds]
    tables = _tables_of(model)
    rows, room = sets * tables, max(*sizes, FIRST_ROUND) * model.solutions
    shift, kept = gpu.input_words(model, sets, capacity) - sets * SEARCH_WORDS, len(sizes) * model.is_pose
    points_at = rows * (SEARCH_WORDS + kept * _ROUND_WORDS)
    scores_at = points_at + tables * shift
    candidates_at = rows * SEARCH_WORDS if kept else scores_at + sets * room
    memory = queue.allocate(4 * (scores_at + sets * room + rows * _ROUND_WORDS))
    groups = ceil_div(matches.longest, _MATCHES_PER_GROUP) or 1, sets
    source = matches.buffer, *[field.offset // 4 for field in (matches.ends, a, b, ratio)], order
    places = memory, points_at, scores_at, room
    draw = model.sample_size, int(model.one_size), _bits(options.threshold), np.uint32(options.seed)
    arguments = *source, *places, *draw, sizes[0], *map(_bits, pinholes)
    queue.launch(_RAYS_PROGRAM if pinholes else _PROGRAM, "lay_out", groups, _LAY_OUT_ITEMS, *arguments)
    searches = DeviceSearches(options, sets, memory, shift, candidates_at)
    searches.try_rounds(queue, model, sets, sizes)
    if model.challenge:
        model.challenge.start(queue, searches)
    return StartedFits(model, options, memory, 4 * points_at, kept)


def _tables_of(model: Model) -> int:
    return 2 if model.challenge else 1


def _bits(number: float) -> np.int64:
    return np.float64(number).view(np.int64)
