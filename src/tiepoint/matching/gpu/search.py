"""The public searches on a GPU. No set is empty.

`Bank` packs the sets, `neighbours` searches them and `matches` filters what it finds. For sets of a usual
size a `PairPlan` replays all that as one graph.
"""

from collections.abc import Sequence

import numpy as np

from tiepoint.devices.device import Array
from tiepoint.devices.gpu.interface import Field, Queue
from tiepoint.matching.constraint import Constraint
from tiepoint.matching.descriptors import Descriptors
from tiepoint.matching.gpu import lists
from tiepoint.matching.gpu.bank import Bank, Batch, layout_for, padded
from tiepoint.matching.gpu.lists import Results
from tiepoint.matching.gpu.matches import Positions, match_batch
from tiepoint.matching.gpu.neighbours import NEIGHBOUR_BYTES, nearest
from tiepoint.matching.gpu.plan import plan_for
from tiepoint.matching.measures import Measure
from tiepoint.matching.record import Filters
from tiepoint.primitives.lists import list_offsets


def knn(
    queue: Queue, query: Descriptors, train: Descriptors, measure: Measure, k: int, constraint: Constraint
) -> Sequence[Array]:
    """(N, k) indices and distances."""
    if k <= 2 and (loan := plan_for(queue, query, train, measure, constraint)):
        with loan as plan:
            found = plan.knn(queue, query, train, k)
            queue.wait()
            if not plan.met_unusable_value:  # which the search below then names
                return found
    bank, batch = _pack(queue, query, train, measure)
    neighbours, shape = nearest(queue, bank, batch, 0, k, constraint), (len(query.rows), k)
    found = queue.export(neighbours, Field(0, np.int64, shape), Field(8 * shape[0] * k, np.float32, shape))
    bank.check_values(queue, batch, query, train)
    return found


def radius_search(
    queue: Queue, query: Descriptors, train: Descriptors, measure: Measure, limit: int, constraint: Constraint
) -> Sequence[Array]:
    """Offsets, indices and distances of the pairs whose score is within the limit."""
    bank, batch = _pack(queue, query, train, measure)
    bank.check_values(queue, batch, query, train)
    offsets = list_offsets(lists.count_within(queue, bank, *batch.pairs[0], constraint, limit))
    total = int(offsets[-1])
    neighbours = queue.allocate(NEIGHBOUR_BYTES * total)
    results = Results(neighbours, total, 0, offsets=queue.borrow(offsets))
    lists.search(queue, bank, *batch.pairs[0], constraint, results)
    return [
        offsets,
        *queue.export(neighbours, Field(0, np.int64, (total,)), Field(8 * total, np.float32, (total,))),
    ]


def match(
    queue: Queue, a: Descriptors, b: Descriptors, measure: Measure, filters: Filters, constraint: Constraint
) -> Sequence[Array]:
    """The columns of `Matches`. The positions of a side that has none are not filled in."""
    if loan := plan_for(queue, a, b, measure, constraint):
        with loan as plan:
            _, columns = plan.match(queue, a, b, filters).fetch(queue)
            if not plan.met_unusable_value:
                return columns
    bank, batch = _pack(queue, a, b, measure)
    sides = zip((a, b), batch.pairs[0], strict=True)
    xy_a, xy_b = (
        None if xy is None else Positions(queue.borrow(xy), -rows.first) for (_, _, xy), rows in sides
    )
    _, columns = match_batch(queue, bank, batch, xy_a, xy_b, filters, constraint).fetch(queue)
    bank.check_values(queue, batch, a, b)
    return columns


def _pack(queue: Queue, a: Descriptors, b: Descriptors, measure: Measure) -> tuple[Bank, Batch]:
    count_a, width = a.rows.shape
    bank = Bank(
        queue, layout_for(measure, width, queue.gpu.tensor_cores), padded(count_a) + padded(len(b.rows))
    )
    return bank, bank.add(queue, a, b)
