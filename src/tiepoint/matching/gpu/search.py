"""Matching on a GPU. No set is empty.

1. `pack` puts the sets in a bank of padded rows.
2. `nearest_two` searches where it can, and `lists` everywhere else.
3. For matches, `judge` applies the filters and `compact` writes what passed, in order.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise, starmap
from typing import NamedTuple

import numpy as np

from tiepoint.devices.device import Array
from tiepoint.devices.gpu.interface import Buffer, Field, Queue
from tiepoint.devices.gpu.program import Program
from tiepoint.devices.sizes import ceil_div
from tiepoint.matching.constraint import Constraint
from tiepoint.matching.descriptors import Descriptors
from tiepoint.matching.gpu import lists, nearest_two
from tiepoint.matching.gpu.bank import ITEMS, Bank, Batch, layout_for, padded
from tiepoint.matching.gpu.lists import Results
from tiepoint.matching.measures import Measure
from tiepoint.matching.record import Filters
from tiepoint.primitives.lists import list_offsets

_NEIGHBOUR_BYTES = 12
_MATCH_BYTES = 40  # a pair, two positions, a distance and a ratio

_FILTER = Program(["matching/gpu/batch.h", "matching/gpu/filter.cl"], {"ITEMS": ITEMS})
PROGRAMS = [_FILTER]


class Positions(NamedTuple):
    """Each side's float32 (x, y), if it has any: a's from the bank's row 0 on, and b's from `first_b`."""

    a: Buffer | None
    b: Buffer | None
    first_b: int


def knn(
    queue: Queue, query: Descriptors, train: Descriptors, measure: Measure, k: int, constraint: Constraint
) -> Sequence[Array]:
    """(N, k) indices and distances."""
    bank, batch = _pack(queue, query, train, measure)
    neighbours, shape = _search(queue, bank, batch, 0, k, constraint), (len(query.rows), k)
    bank.check_values(queue, batch, query, train)
    return queue.export(neighbours, Field(0, np.int64, shape), Field(8 * shape[0] * k, np.float32, shape))


def radius_search(
    queue: Queue, query: Descriptors, train: Descriptors, measure: Measure, limit: int, constraint: Constraint
) -> Sequence[Array]:
    """Offsets, indices and distances of the pairs whose score is within the limit."""
    bank, batch = _pack(queue, query, train, measure)
    bank.check_values(queue, batch, query, train)
    offsets = list_offsets(lists.count_within(queue, bank, *batch.pairs[0], constraint, limit))
    total = int(offsets[-1])
    neighbours = queue.allocate(_NEIGHBOUR_BYTES * total)
    lists.search(
        queue, bank, *batch.pairs[0], constraint, Results(neighbours, total, 0, offsets=queue.borrow(offsets))
    )
    return [
        offsets,
        *queue.export(neighbours, Field(0, np.int64, (total,)), Field(8 * total, np.float32, (total,))),
    ]


def match(
    queue: Queue, a: Descriptors, b: Descriptors, measure: Measure, filters: Filters, constraint: Constraint
) -> Sequence[Array]:
    """The columns of `Matches`. The positions of a side that has none are not filled in."""
    bank, batch = _pack(queue, a, b, measure)
    xy_a, xy_b = (None if xy is None else queue.borrow(xy) for xy in (a.xy, b.xy))
    [columns] = match_batch(
        queue, bank, batch, Positions(xy_a, xy_b, padded(len(a.rows))), filters, constraint
    )
    bank.check_values(queue, batch, a, b)
    return columns


def match_batch(
    queue: Queue, bank: Bank, batch: Batch, positions: Positions, filters: Filters, constraint: Constraint
) -> list[Sequence[Array]]:
    """The same for each pair of a batch."""
    pairs, (rows, rows_b) = len(batch.pairs), batch.longest
    if filters.mutual and bank.layout.one_pass and constraint.allows_all:
        backward_rows = padded(rows_b)
        forward = queue.allocate(_NEIGHBOUR_BYTES * pairs * rows * 2)
        backward = queue.allocate(8 * pairs * backward_rows)
        queue.zero(backward, 8 * pairs * backward_rows)
        nearest_two.search_integers(queue, bank, batch, 0, 2, forward, backward)
    else:
        backward_rows = rows_b if filters.mutual else 0
        forward = _search(queue, bank, batch, 0, 2, constraint)
        backward = _search(queue, bank, batch, 1, 1, constraint.reversed()) if filters.mutual else forward

    groups = ceil_div(rows, ITEMS)
    grid = (groups, 1, pairs)
    places = queue.allocate(4 * pairs * rows)
    counts = queue.allocate(4 * pairs * groups)
    common = batch.table, forward, rows, filters.lone_ratio, places, counts
    queue.launch(
        _FILTER, "judge", grid, ITEMS, *common, backward, backward_rows, filters.ratio, filters.max_distance
    )
    lengths = queue.read(counts, Field(0, np.int32, (pairs, groups)))[0].sum(axis=1).tolist()

    total = sum(lengths)
    columns, (xy_a, xy_b, first_b) = queue.allocate(_MATCH_BYTES * total), positions
    # A kernel needs some buffer even where it reads none.
    sources = [places if xy is None else xy for xy in (xy_a, xy_b)]
    sources += [int(xy is not None) for xy in (xy_a, xy_b)]
    queue.launch(_FILTER, "compact", grid, ITEMS, *common, *sources, first_b, total, columns)
    arrays = queue.export(columns, *_match_fields(total))
    parts = starmap(slice, pairwise(accumulate(lengths, initial=0)))
    return [arrays] if pairs == 1 else [[array[part] for array in arrays] for part in parts]


def _match_fields(total: int) -> list[Field]:
    """The columns that `compact` writes, in the order of `Matches`."""
    return [
        Field(0, np.int64, (total, 2)),
        Field(32 * total, np.float32, (total,)),
        Field(36 * total, np.float32, (total,)),
        Field(16 * total, np.float32, (total, 2)),
        Field(24 * total, np.float32, (total, 2)),
    ]


def _pack(queue: Queue, a: Descriptors, b: Descriptors, measure: Measure) -> tuple[Bank, Batch]:
    count_a, width = a.rows.shape
    bank = Bank(
        queue, layout_for(measure, width, queue.gpu.tensor_cores), padded(count_a) + padded(len(b.rows))
    )
    return bank, bank.add(queue, a, b)


def _search(queue: Queue, bank: Bank, batch: Batch, side: int, k: int, constraint: Constraint) -> Buffer:
    """The k nearest rows for one side of each pair, as `Results`. Every pair has room for the longest."""
    each = batch.longest[side] * k
    total = len(batch.pairs) * each
    neighbours = queue.allocate(_NEIGHBOUR_BYTES * total)
    finds_two = bank.layout.finds_two and k <= 2 and constraint.allows_all
    if finds_two and not bank.layout.measure.on_floats:
        nearest_two.search_integers(queue, bank, batch, side, k, neighbours)
        return neighbours
    for number, pair in enumerate(batch.pairs):
        results = Results(neighbours, total, k, number * each)
        if finds_two:
            nearest_two.search_floats(queue, bank, pair[side], pair[1 - side], results)
        else:
            lists.search(queue, bank, pair[side], pair[1 - side], constraint, results)
    return neighbours
