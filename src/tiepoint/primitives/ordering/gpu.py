"""Ordering keys on a GPU, by a merge sort whose cost does not depend on how the keys are spread."""

from tiepoint.devices.gpu import Buffer, Gpu, Queue, ceil_div
from tiepoint.devices.plans import Plan
from tiepoint.devices.program import Program

_ITEMS = 256
_TILE = 2 * _ITEMS
_FAN_IN = 16
_GROUPS_PER_UNIT = 4

_PROGRAM = Program(["primitives/ordering/ordering.cl"], {"ITEMS": _ITEMS, "TILE": _TILE, "FAN_IN": _FAN_IN})
PROGRAMS = [_PROGRAM]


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
        groups = min(ceil_div(self.capacity, _ITEMS), most)
        while run < self.capacity:
            queue.launch(
                _PROGRAM, "merge_runs", groups, _ITEMS, source, target, count, self.capacity, run, limit
            )
            source, target, run = target, source, run * _FAN_IN
        return source
