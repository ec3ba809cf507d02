"""The strain of tracks that are on a GPU already."""

from collections.abc import Sequence

import numpy as np

from tiepoint.correlation.cpu.strain import Neighbourhoods
from tiepoint.correlation.settings import COLLINEAR, DEPENDENT, ENGINEERING, GREEN, STRAIN_FIELDS
from tiepoint.devices.device import Array
from tiepoint.devices.gpu.interface import Field, Queue
from tiepoint.devices.gpu.program import Program
from tiepoint.devices.plans import Plan
from tiepoint.devices.sizes import ceil_div

_ITEMS = 64
_CONSTANTS = {"ITEMS": _ITEMS, "GREEN": GREEN, "ENGINEERING": ENGINEERING, "FIELDS": STRAIN_FIELDS}
# One for each order, so that a plane does not pay for a quadratic's registers.
PROGRAMS = [Program(["correlation/gpu/strain.cl"], _CONSTANTS | {"ORDER": order}) for order in (1, 2)]


class DeviceNeighbourhoods(Plan):
    """The neighbourhoods of one or more points, on a GPU that has float64."""

    def __init__(self, queue: Queue, near: Neighbourhoods) -> None:
        self._tables = [self.constant(queue, table) for table in near]
        self._moved, self._has_moved = self.reserve(queue.gpu, 4), queue.gpu.pinned(4)
        count = len(near.xy)
        self._fields = [Field(8 * count * row, np.float64, (count,)) for row in range(STRAIN_FIELDS)]

    def fit(
        self, queue: Queue, xy: Array, displacement: Array, solved: Array, order: int, measure: int
    ) -> Sequence[Array] | None:
        """The fields of `Strain`, or None if `xy` turns out to hold other points than these."""
        strain, count = queue.allocate(self._fields[-1].end), len(xy)
        inputs = (*self._tables, *map(queue.borrow, (xy, displacement, solved)), count)
        others = (np.float64(COLLINEAR), np.float64(DEPENDENT), measure, strain, self._moved)
        queue.zero(self._moved, 4)
        queue.launch(PROGRAMS[order - 1], "fit_strain", ceil_div(count, _ITEMS), _ITEMS, *inputs, *others)
        queue.download(self._has_moved, self._moved)
        columns = queue.export(strain, *self._fields)
        queue.wait()
        return None if self._has_moved[0] else columns
