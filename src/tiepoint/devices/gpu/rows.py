"""Results that stay on a GPU between stages, and how they reach the caller in the end.

A stage takes a queue and `DeviceRows`, queues its launches, and returns `DeviceRows`. It never waits, since
the counts stay on the device and its grids are sized for the capacity. So a series of stages can be recorded
as one graph, and only the public call decides where the results go.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tiepoint.devices.device import Array
from tiepoint.devices.gpu.interface import Buffer, Field, Queue
from tiepoint.devices.sizes import round_up

_ALIGNMENT = 256
# Up to this size, downloading the rows that turn out to be empty is quicker than waiting twice.
LARGEST_FETCHED_WHOLE = 4 << 20
# Views of a larger table that is mostly empty would keep all of it alive, so those rows are copied.
_SMALL_ON_DEVICE = 1 << 19


class DeviceRows(NamedTuple):
    """One or more sets of rows, end to end, in the columns of a buffer.

    Attributes:
        buffer: The memory, which `nbytes` of are used.
        ends: (sets,) int32 in the buffer. Set i has the rows from ``ends[i - 1]``, or 0, up to ``ends[i]``.
        columns: Each spans the whole capacity. They lie in this order, after `ends`.
        longest: No set has more rows.
    """

    buffer: Buffer
    ends: Field
    columns: Mapping[str, Field]
    longest: int

    @property
    def nbytes(self) -> int:
        """Where the last column ends."""
        return list(self.columns.values())[-1].end

    def fields(self, count: int) -> list[Field]:
        """The first rows of each column."""
        return [Field(offset, dtype, (count, *shape[1:])) for offset, dtype, shape in self.columns.values()]

    def views(self, memory: NDArray[np.uint8], count: int) -> list[NDArray[Any]]:
        """The first rows of each column, in a host copy of the buffer."""
        return [
            np.ndarray((count, *shape[1:]), dtype, memory, at) for at, dtype, shape in self.columns.values()
        ]

    def is_mostly_empty(self, count: int) -> bool:
        """Whether so many rows are less than half of the capacity."""
        return 2 * count < next(iter(self.columns.values())).shape[0]

    def copy(self, queue: Queue) -> "DeviceRows":
        """The rows in a buffer of their own, for a caller to keep."""
        queue.copy(buffer := queue.allocate(nbytes := self.nbytes), self.buffer, nbytes)
        return DeviceRows(buffer, *self[1:])

    def moved(self, buffer: Buffer, offset: int) -> "DeviceRows":
        """The same rows in a copy of their buffer that starts so many bytes into another."""
        columns = {name: field._replace(offset=field.offset + offset) for name, field in self.columns.items()}
        return DeviceRows(buffer, self.ends._replace(offset=self.ends.offset + offset), columns, self.longest)

    def in_download(self, queue: Queue, pinned: NDArray[np.uint8], count: int) -> list[NDArray[Any]]:
        """The first rows of each column for a caller to keep, from a download of the buffer."""
        if self.is_mostly_empty(count):
            return [view.copy() for view in self.views(pinned, count)]
        return self.views(queue.gpu.host.as_result(pinned), count)

    def export(self, queue: Queue, count: int) -> Sequence[Array]:
        """The first rows of each column as `Queue.export` gives them, once their count is known."""
        if not queue.resident:
            return queue.read(self.buffer, *self.fields(count))
        return self.cut(queue.export(self.buffer, *self.fields(count)), count)

    def cut(self, views: Sequence[Array], count: int) -> Sequence[Array]:
        """The first rows of views of the columns on the device, for a caller to keep."""
        views = views if count == len(views[0]) else [view[:count] for view in views]
        wasteful = self.is_mostly_empty(2 * count) and self.nbytes > _SMALL_ON_DEVICE
        return [view.copy() for view in views] if wasteful else views

    def fetch(self, queue: Queue) -> tuple[list[int], Sequence[Array]]:
        """Wait, and give the sets' ends and the columns of all their rows. If resident, they are views."""
        if queue.resident or (nbytes := self.nbytes) > LARGEST_FETCHED_WHOLE:
            ends = queue.read(self.buffer, self.ends)[0].tolist()
            return ends, self.export(queue, ends[-1])
        queue.download(pinned := queue.gpu.pinned(nbytes), self.buffer)
        queue.wait()
        ends = self.ends.view(pinned).tolist()
        return ends, self.in_download(queue, pinned, ends[-1])


def laid_out(
    start: int, capacity: int, rows: Mapping[str, tuple[DTypeLike, tuple[int, ...]]]
) -> dict[str, Field]:
    """Columns from the byte `start` on, given each one's dtype and the shape of one of its rows."""
    columns = {}
    for name, (dtype, row) in rows.items():
        columns[name] = Field(round_up(start, _ALIGNMENT), dtype, (capacity, *row))
        start = columns[name].end
    return columns
