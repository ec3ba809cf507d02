"""Choosing candidates on a GPU."""

from tiepoint.devices.gpu.interface import Buffer, Queue
from tiepoint.devices.gpu.program import Program
from tiepoint.devices.plans import Plan
from tiepoint.devices.sizes import ceil_div
from tiepoint.features.selection import Budget
from tiepoint.primitives.ordering.gpu import KeySorter

_ITEMS = 256
_MOST_LEVELS, _MOST_SPANS, _MOST_COUNTED = 32, 256, 1 << 21
_PROGRAM = Program(
    ["primitives/plane.h", "features/selection/selection.cl", "features/selection/levels.cl"],
    {"ITEMS": _ITEMS, "MOST_LEVELS": _MOST_LEVELS},
)
PROGRAMS = [_PROGRAM]


class Selector:
    """Room in a plan for `capacity` candidates, and the launches that choose among them.

    Attributes:
        keys: Where the candidates' keys are to be put.
    """

    def __init__(self, plan: Plan, queue: Queue, capacity: int, budget: Budget) -> None:
        self.capacity, self._budget = capacity, budget
        self._by_strength = KeySorter(plan, queue.gpu, capacity)
        self.keys = self._by_strength.keys
        if not budget.binds(capacity):
            return
        self._levels = plan.constant(queue, budget.level_table()), len(budget.levels)
        self._turn_lengths = plan.constant(queue, budget.turn_lengths())
        self._chosen = KeySorter(plan, queue.gpu, budget.limit)
        self._by_counts = (
            budget.spread is None and len(budget.levels) <= _MOST_LEVELS and capacity < _MOST_COUNTED
        )
        if self._by_counts:
            self._counts = plan.reserve(queue.gpu, 4 * _MOST_SPANS * len(budget.levels))
        else:
            self._by_group, self._by_turn = (KeySorter(plan, queue.gpu, capacity) for _ in range(2))

    def enqueue(self, queue: Queue, count: Buffer) -> Buffer:
        """Choose among as many keys as the first int of `count` says; return the chosen, strongest first."""
        budget, capacity = self._budget, self.capacity
        if not budget.binds(capacity):
            return self._by_strength.enqueue(queue, count, min(budget.limit, capacity))
        keys = self._by_strength.enqueue(queue, count, capacity)
        return (
            self._count_turns(queue, count, keys) if self._by_counts else self._sort_turns(queue, count, keys)
        )

    def _count_turns(self, queue: Queue, count: Buffer, keys: Buffer) -> Buffer:
        spans = min(ceil_div(self.capacity, _ITEMS), _MOST_SPANS)
        counted, chosen = (count, self.capacity, keys, *self._levels, self._counts), self._chosen.keys
        queue.launch(_PROGRAM, "count_levels", spans, _ITEMS, *counted)
        queue.launch(
            _PROGRAM, "keep_turns", spans, _ITEMS, *counted, self._turn_lengths, self._budget.limit, chosen
        )
        return chosen

    def _sort_turns(self, queue: Queue, count: Buffer, keys: Buffer) -> Buffer:
        budget, capacity = self._budget, self.capacity

        def for_each(kernel: str, most: int, *args: Buffer) -> None:
            queue.launch(_PROGRAM, kernel, ceil_div(most, _ITEMS), _ITEMS, count, most, *args)

        rows, columns = budget.spread or (1, 1)
        levels = (*self._levels, int(budget.by_level))
        for_each("key_by_group", capacity, keys, *levels, rows, columns, self._by_group.keys)
        grouped = self._by_group.enqueue(queue, count, capacity)
        for_each("key_by_turn", capacity, grouped, self._turn_lengths, rows * columns, self._by_turn.keys)
        turns = self._by_turn.enqueue(queue, count, budget.limit)
        for_each("key_by_strength", budget.limit, turns, keys, self._chosen.keys)
        return self._chosen.enqueue(queue, count, budget.limit)
