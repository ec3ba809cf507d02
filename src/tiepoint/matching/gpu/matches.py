"""From neighbours to matches on a GPU, as stages that never wait.

`judge` applies the filters, and `compact` writes what passed, in order, in the columns of `Matches`.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tiepoint.devices.gpu.interface import Buffer, Field, Queue
from tiepoint.devices.gpu.program import Program
from tiepoint.devices.gpu.rows import DeviceRows, laid_out
from tiepoint.devices.sizes import ceil_div
from tiepoint.matching.constraint import UNCONSTRAINED, Constraint
from tiepoint.matching.gpu import nearest_two
from tiepoint.matching.gpu.bank import ITEMS, Bank, Batch, padded
from tiepoint.matching.gpu.neighbours import NEIGHBOUR_BYTES, nearest
from tiepoint.matching.measures import Measure
from tiepoint.matching.record import Filters

_FILTER = Program(["matching/gpu/batch.h", "matching/gpu/filter.cl"], {"ITEMS": ITEMS})
PROGRAMS = [_FILTER]

_COLUMNS: dict[str, tuple[Any, tuple[int, ...]]] = {
    "pairs": (np.int64, (2,)),
    "distance": (np.float32, ()),
    "ratio": (np.float32, ()),
    "xy_a": (np.float32, (2,)),
    "xy_b": (np.float32, (2,)),
}


class Positions(NamedTuple):
    """A side's float32 (x, y). That of the bank's row r is number `shift` + r in the buffer."""

    buffer: Buffer
    shift: int = 0


def match_features(
    queue: Queue, a: DeviceRows, b: DeviceRows, measure: Measure, filters: Filters
) -> DeviceRows:
    """The matches between two sets with the columns "xy" and "descriptors", of uint8."""
    return match_packed(queue, *Bank.of_rows(queue, measure, a, b), a, b, filters)


def match_packed(
    queue: Queue, bank: Bank, batch: Batch, a: DeviceRows, b: DeviceRows, filters: Filters
) -> DeviceRows:
    """The same, after `Bank.of_rows`."""
    sides = zip((a, b), batch.pairs[0], strict=True)
    xy_a, xy_b = (
        Positions(rows.buffer, rows.columns["xy"].offset // 8 - place.first) for rows, place in sides
    )
    return match_batch(queue, bank, batch, xy_a, xy_b, filters)


def match_batch(
    queue: Queue,
    bank: Bank,
    batch: Batch,
    xy_a: Positions | None,
    xy_b: Positions | None,
    filters: Filters,
    constraint: Constraint = UNCONSTRAINED,
) -> DeviceRows:
    """A set of matches for each pair of a batch. The positions of a side that has none are not filled in."""
    pairs, (rows, rows_b) = len(batch.pairs), batch.longest
    if filters.mutual and bank.layout.one_pass and constraint.allows_all:
        backward_rows = padded(rows_b)
        forward = queue.allocate(NEIGHBOUR_BYTES * pairs * rows * 2)
        backward = queue.allocate(8 * pairs * backward_rows)
        queue.zero(backward, 8 * pairs * backward_rows)
        nearest_two.search_integers(queue, bank, batch, 0, 2, forward, backward)
    else:
        backward_rows = rows_b if filters.mutual else 0
        forward = nearest(queue, bank, batch, 0, 2, constraint)
        backward = nearest(queue, bank, batch, 1, 1, constraint.reversed()) if filters.mutual else forward

    groups = ceil_div(rows, ITEMS)
    grid = (groups, 1, pairs)
    places, counts = queue.allocate(4 * pairs * rows), queue.allocate(4 * pairs * groups)
    common = batch.table, forward, rows, filters.lone_ratio, places, counts
    limits = filters.ratio, filters.max_distance
    queue.launch(_FILTER, "judge", grid, ITEMS, *common, backward, backward_rows, *limits)

    ends, columns, starts = _layout(pairs, rows)
    result = queue.allocate(columns["xy_b"].end)
    # A kernel needs some buffer even where it reads none.
    sources = [value for xy in (xy_a, xy_b) for value in ((places, 0, 0) if xy is None else (*xy, 1))]
    queue.launch(_FILTER, "compact", grid, ITEMS, *common, *sources, result, *starts)
    return DeviceRows(result, ends, columns, rows)


@lru_cache(64)
def _layout(pairs: int, rows: int) -> tuple[Field, dict[str, Field], list[np.int64]]:
    ends = Field(0, np.int32, (pairs,))
    columns = laid_out(ends.end, pairs * rows, _COLUMNS)
    return ends, columns, [np.int64(column.offset) for column in columns.values()]
