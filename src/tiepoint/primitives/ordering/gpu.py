"""Ordering keys on a GPU, by a merge sort whose cost does not depend on how the keys are spread."""

import math

from tiepoint.devices.gpu.interface import Buffer, Gpu, Queue
from tiepoint.devices.gpu.program import Program
from tiepoint.devices.plans import Plan
from tiepoint.devices.sizes import ceil_div

_ITEMS = 256
_TILE = 2 * _ITEMS
_RUNS_PER_ITEM, _MOST_PARTS = 4, 8
_GROUPS_PER_UNIT = 8

_PROGRAM = Program(
    ["primitives/ordering/ordering.cl"], {"ITEMS": _ITEMS, "TILE": _TILE, "RUNS_PER_ITEM": _RUNS_PER_ITEM}
)
PROGRAMS = [_PROGRAM]


def _merges(runs: int) -> list[int]:
    """The `parts` of each merge of so many runs: the fewest merges, and each as narrow as it can be."""
    count = ceil_div((runs - 1).bit_length(), (_RUNS_PER_ITEM * _MOST_PARTS - 1).bit_length())
    parts = [1] * count
    while math.prod(parts) * _RUNS_PER_ITEM**count < runs:
        parts[parts.index(min(parts))] *= 2
    return parts


class KeySorter:
    """Room in a plan for `capacity` keys, and the launches that sort them.

    Attributes:
        keys: Where the keys are to be put. Sorting overwrites them.
    """

    def __init__(self, plan: Plan, gpu: Gpu, capacity: int) -> None:
        self.capacity = capacity
        self.keys, self._spare = plan.reserve(gpu, 8 * capacity), plan.reserve(gpu, 8 * capacity)

    def enqueue(self, queue: Queue, count: Buffer, limit: int) -> Buffer:
        """Sort as many keys as the first int of `count` says, or `capacity` if that is less.

        Returns the buffer that starts with the `limit` smallest, in ascending order.
        """
        most = _GROUPS_PER_UNIT * queue.gpu.compute_units
        source, target, run = self.keys, self._spare, _TILE
        groups = min(ceil_div(self.capacity, _TILE), most)
        queue.launch(_PROGRAM, "sort_tiles", groups, _ITEMS, source, count, self.capacity)
        for parts in _merges(ceil_div(self.capacity, _TILE)):
            groups = min(ceil_div(self.capacity * parts, _ITEMS), most)
            arguments = (source, target, count, self.capacity, run, parts, limit)
            queue.launch(_PROGRAM, "merge_runs", groups, _ITEMS, *arguments)
            source, target, run = target, source, run * parts * _RUNS_PER_ITEM
        return source
