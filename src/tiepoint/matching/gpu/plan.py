"""Searching two sets of a usual size with one launch, where launching would take longer than searching."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from tiepoint.devices.device import Array
from tiepoint.devices.gpu.interface import Buffer, Field, Input, Queue
from tiepoint.devices.gpu.rows import DeviceRows, laid_out
from tiepoint.devices.plans import VariedPlan, checkout
from tiepoint.devices.sizes import round_up
from tiepoint.matching.constraint import UNCONSTRAINED, Constraint
from tiepoint.matching.descriptors import Descriptors
from tiepoint.matching.gpu.bank import UNUSABLE, Bank, Batch, layout_for
from tiepoint.matching.gpu.matches import match_packed
from tiepoint.matching.gpu.neighbours import NEIGHBOUR_BYTES, nearest
from tiepoint.matching.measures import Measure
from tiepoint.matching.record import Filters

# Sets of any size in this range share a few plans. Capacities are powers of two up to the step.
_LEAST_ROWS, _STEP_ROWS, MOST_ROWS = 1024, 8192, 65536
_MOST_BYTES = 8 << 20  # of a set, which is copied into the plan
_COUNT = Field(0, np.int32, (1,))


class PairPlan(VariedPlan):
    """Room for two sets of rows, and a recording of each kind of search that was made on them."""

    def __init__(self, queue: Queue, measure: Measure, width: int, *capacities: int) -> None:
        super().__init__()
        self._measure, self._counts = measure, [0, 0]
        self._sets = []
        self._unusable = queue.gpu.pinned(4)
        self._unusable[:] = 0
        for capacity in capacities:
            columns = laid_out(
                _COUNT.end,
                capacity,
                {
                    "xy": (np.float32, (2,)),
                    "descriptors": (np.float32 if measure.on_floats else np.uint8, (width,)),
                },
            )
            buffer = self.reserve(queue.gpu, columns["descriptors"].end)
            self._sets.append(DeviceRows(buffer, _COUNT, columns, capacity))

    def knn(self, queue: Queue, query: Descriptors, train: Descriptors, k: int) -> Sequence[Array]:
        """(N, k) indices and distances, for k up to 2."""
        inputs, places = self._inputs(queue, query.rows, train.rows), self._sets[0].longest * k
        found = self.replay_for(queue, k, partial(self._enqueue_knn, k), inputs, NEIGHBOUR_BYTES * places)
        shape = len(query.rows), k
        return queue.export(found, Field(0, np.int64, shape), Field(8 * places, np.float32, shape))

    def _enqueue_knn(self, k: int, queue: Queue) -> Buffer:
        return nearest(queue, *self._pack(queue), 0, k, UNCONSTRAINED)

    def match(self, queue: Queue, a: Descriptors, b: Descriptors, filters: Filters) -> DeviceRows:
        """The matches, in a buffer that a caller on this device may keep."""
        inputs = self._inputs(queue, a.rows, b.rows)
        for given, (buffer, _, columns, _) in zip((a, b), self._sets, strict=True):
            if given.xy is not None:
                inputs.append((buffer, given.xy, columns["xy"].offset))
        matches = self.replay_for(queue, filters, partial(self._enqueue_match, filters), inputs)
        return matches.copy(queue) if queue.resident else matches

    def _enqueue_match(self, filters: Filters, queue: Queue) -> DeviceRows:
        return match_packed(queue, *self._pack(queue), self._sets[0], self._sets[1], filters)

    def _pack(self, queue: Queue) -> tuple[Bank, Batch]:
        bank, batch = Bank.of_rows(queue, self._measure, *self._sets)
        if self._measure.on_floats:
            queue.download(self._unusable, batch.table, UNUSABLE.offset)
        return bank, batch

    @property
    def met_unusable_value(self) -> bool:
        """Whether the last search, once waited for, had a float that `Bank.check_values` would refuse."""
        return bool(self._unusable[0])

    def _inputs(self, queue: Queue, *descriptors: Array) -> list[Input]:
        inputs = []
        for side, rows in enumerate(descriptors):
            buffer, _, columns, _ = self._sets[side]
            inputs.append((buffer, rows, columns["descriptors"].offset))
            if self._counts[side] != len(rows):
                self._counts[side] = len(rows)
                queue.write(buffer, np.array([len(rows)], np.int32))
        return inputs


def plan_for(
    queue: Queue, a: Descriptors, b: Descriptors, measure: Measure, constraint: Constraint
) -> checkout[PairPlan] | None:
    """A plan for a ``with`` block, if the search is one that a plan serves."""
    (count_a, width), count_b = a.rows.shape, len(b.rows)
    layout, longest = layout_for(measure, width, queue.gpu.tensor_cores), _capacity(max(count_a, count_b))
    small = longest <= MOST_ROWS and longest * width * a.rows.itemsize <= _MOST_BYTES
    if not (small and layout.finds_two and constraint.allows_all):
        return None
    sizes = width, _capacity(count_a), _capacity(count_b)
    return checkout((PairPlan, queue.gpu, layout.program, sizes), lambda: PairPlan(queue, measure, *sizes))


def _capacity(count: int) -> int:
    return (
        round_up(count, _STEP_ROWS) if count > _STEP_ROWS else max(1 << (count - 1).bit_length(), _LEAST_ROWS)
    )
