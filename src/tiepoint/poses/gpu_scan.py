"""What the searches on a GPU share: the programs, the scan, and each row's status."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.call import contiguous
from tiepoint.devices.device import Array
from tiepoint.devices.gpu.interface import Buffer, Field, Queue
from tiepoint.devices.gpu.program import Program
from tiepoint.devices.sizes import ceil_div
from tiepoint.poses.forms import bad_pose
from tiepoint.poses.metric import LARGEST, SMALLEST_NORM, Metric

ITEMS = 256
SEARCH_BYTES = 64
COUNT_SPACING = 32  # ints, so that two queries' atomic counters do not share a cache line
_HELD = 4
_QUERY_TILE = 64
_SMALLEST_BATCH, _GROUPS_PER_UNIT = 16, 4
_OVERFLOWED, _NO_POSE = 1, 2

_CONSTANTS = {
    "ITEMS": ITEMS,
    "HELD": _HELD,
    "QUERY_TILE": _QUERY_TILE,
    "MOST_WAITING": 8192,
    "COUNT_SPACING": COUNT_SPACING,
    "FEW": 32,
    "OVERFLOWED": _OVERFLOWED,
    "NO_POSE": _NO_POSE,
    "LARGEST": LARGEST,
    "SMALLEST_NORM": SMALLEST_NORM,
}
_FILES = ["poses/pose.h", "poses/arrange.cl", "poses/scan.cl", "poses/lists.cl"]
PROGRAMS = [Program(_FILES, {**_CONSTANTS, "PSEUDO": pseudo}) for pseudo in (False, True)]


@dataclass(frozen=True, eq=False)
class Packed:
    """The poses as the kernels read them. Adding some makes a new one, which no recording knows."""

    metric: Metric
    buffer: Buffer
    count: int

    @property
    def program(self) -> Program:
        """The kernels for the metric."""
        return PROGRAMS[self.metric.pseudo]

    def sample(self, stride: int) -> tuple[Buffer, int, int, float, float]:
        """The first arguments of a kernel that meets every `stride`-th pose."""
        return self.buffer, self.count, stride, self.metric.weight, self.metric.stretch

    def scan(self, queue: Queue, stride: int, queries: int, searches: Buffer, *lists: Buffer) -> None:
        """Count and list the poses of a sample that are within each query's limit."""
        runs, batch = ceil_div(ceil_div(self.count, stride), _HELD * ITEMS), ITEMS
        # A sparse sample has few runs, and its queries are dealt more thinly to fill the card.
        while (
            batch > _SMALLEST_BATCH
            and runs * ceil_div(queries, batch) < _GROUPS_PER_UNIT * queue.gpu.compute_units
        ):
            batch //= 2
        if groups := runs * ceil_div(queries, batch):
            queue.launch(
                self.program, "scan", groups, ITEMS, *self.sample(stride), searches, queries, batch, *lists
            )


def as_floats(rows: Array) -> Array:
    """Rows in one of the two forms that the kernels read."""
    return contiguous(rows, np.float32 if rows.dtype == np.float32 else np.float64)


def read_status(queue: Queue, status: Buffer, rows: Array, first: int, size: int) -> bool:
    """Wait for the status of `size` rows, and answer as `overflowed` does."""
    return overflowed(queue.read(status, Field(0, np.uint8, (size,)))[0], rows, first)


def overflowed(status: NDArray[np.uint8], rows: Array, first: int) -> bool:
    """Whether a list has overflowed. Raises the error for the first row that is no pose."""
    flags = status.tobytes()
    if _NO_POSE in flags:
        raise bad_pose(rows, first + flags.index(_NO_POSE))
    return _OVERFLOWED in flags


def export_results(
    queue: Queue, indices: Buffer, distances: Buffer, shape: tuple[int, ...]
) -> tuple[Array, Array]:
    """The caller's arrays, from two buffers of the queue's pool."""
    (found,) = queue.export(indices, Field(0, np.int64, shape))
    return found, queue.export(distances, Field(0, np.float64, shape))[0]
