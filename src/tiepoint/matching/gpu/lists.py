"""The general search on a GPU: any measure, any number of neighbours, any constraint.

Queries go in blocks, so that the scores which are stored at one time take bounded memory.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.gpu.interface import Buffer, Field, Queue
from tiepoint.devices.gpu.program import Program
from tiepoint.devices.sizes import ceil_div, round_up
from tiepoint.matching.constraint import NEAR_POINT, UNGUIDED, Constraint
from tiepoint.matching.gpu.bank import ITEMS, MEASURES, Bank, Rows, block_length
from tiepoint.matching.measures import Measure

_TILE = 64
_ROUND = 1024  # the keys that a work-group finds at a time; twice as many take half its shared memory


@cache
def _program(measure: Measure) -> Program:
    sizes = {"ITEMS": ITEMS, "TILE": _TILE, "ROUND": _ROUND}
    choices = {"MEASURE": measure, "UNGUIDED": UNGUIDED, "NEAR_POINT": NEAR_POINT}
    return Program(["matching/gpu/measure.h", "matching/gpu/lists.cl"], MEASURES | sizes | choices)


PROGRAMS = [_program(Measure.BYTES), _program(Measure.COSINE)]


class Results(NamedTuple):
    """Where neighbours go, in a buffer of `total` int64 indices and then as many float32 distances.

    Each query has k places, from `first` on, or if k is 0 those that the int64 `offsets` give it.
    """

    buffer: Buffer
    total: int
    k: int
    first: int = 0
    offsets: Buffer | None = None


def search(
    queue: Queue, bank: Bank, queries: Rows, trains: Rows, constraint: Constraint, results: Results
) -> None:
    """Fill each query's places with its nearest rows."""
    offsets = results.buffer if results.offsets is None else results.offsets
    place = results.k, np.int64(results.first), offsets, np.int64(results.total), results.buffer
    for count, block in _measured_blocks(queue, bank, queries, trains, constraint):
        queue.launch(_program(bank.layout.measure), "select_nearest", count, ITEMS, *block, *place)


def count_within(
    queue: Queue, bank: Bank, queries: Rows, trains: Rows, constraint: Constraint, limit: int
) -> NDArray[Any]:
    """For each query, how many scores are within the limit."""
    counts = queue.allocate(4 * queries.length)
    for count, block in _measured_blocks(queue, bank, queries, trains, constraint):
        queue.launch(_program(bank.layout.measure), "count_within", count, ITEMS, *block, limit, counts)
    return queue.read(counts, Field(0, np.int32, (queries.length,)))[0]


def _measured_blocks(
    queue: Queue, bank: Bank, queries: Rows, trains: Rows, constraint: Constraint
) -> Iterator[tuple[int, tuple[Buffer, int, int]]]:
    """Measure each block in turn, and give its length and the arguments with which kernels read it."""
    layout, pitch = bank.layout, round_up(trains.length, _TILE)
    block = min(block_length(queue, 4 * pitch, _TILE), queries.length)
    scores = queue.allocate(4 * pitch * block)
    # A kernel needs some buffer even where it reads none.
    allowed, *points = (
        bank.norms if array is None or not array.size else queue.borrow(array)
        for array in (constraint.allowed, constraint.query_points, constraint.train_points)
    )
    sets = bank.rows, bank.norms, layout.row_chunks, layout.used_chunks, *queries, *trains
    tests = allowed, *constraint.steps, constraint.guide, *points
    for start in range(0, queries.length, block):
        count = min(block, queries.length - start)
        grid = pitch // _TILE, ceil_div(count, _TILE)
        queue.launch(_program(layout.measure), "measure", grid, ITEMS, *sets, *tests, start, scores)
        yield count, (scores, trains.length, start)
