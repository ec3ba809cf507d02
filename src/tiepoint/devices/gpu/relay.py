"""Copies by kernels, for CUDA's graphs.

A copy by the driver costs the host a call, and the card a change of engines, each as long as a short kernel.
A graph's own copies have fixed addresses, so those to and from a caller's arrays read theirs from a list.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tiepoint.devices.gpu.interface import Queue
from tiepoint.devices.gpu.program import Program
from tiepoint.devices.sizes import ceil_div

_ITEMS, _LOADS, _GROUPS_PER_UNIT = 256, 4, 2
PROGRAM = Program(["devices/gpu/relay.cu"], {"ITEMS": _ITEMS, "LOADS": _LOADS})
PROGRAMS = [PROGRAM]


def _groups(queue: Queue, nbytes: int) -> int:
    return min(ceil_div(nbytes + 1, 16 * _LOADS * _ITEMS), _GROUPS_PER_UNIT * queue.gpu.compute_units)


def copy_fixed(queue: Queue, target: int, source: int, nbytes: int) -> None:
    """Copy between two addresses, which may be of pinned memory."""
    queue.launch(PROGRAM, "copy_fixed", _groups(queue, nbytes), _ITEMS, target, source, nbytes)


class Relay:
    """The copies before and after one recording.

    Attributes:
        copies: In pinned memory, the target, source and size of each input, and then of the result.
    """

    def __init__(self, queue: Queue, inputs: int) -> None:
        self.copies = queue.gpu.pinned(24 * (inputs + 1)).view(np.int64)

    def around(self, enqueue: Callable[[Queue], Any], has_result: bool, queue: Queue) -> Any:
        """Do what `enqueue` does, between the copies. If it `has_result`, that is the buffer it returns."""
        *inputs, last = rows = self.copies.reshape(-1, 3)
        if inputs:
            self._launch(queue, rows[:-1])
        result = enqueue(queue)
        if has_result:
            last[1] = result.ptr
            self._launch(queue, rows[-1:])
        return result

    def _launch(self, queue: Queue, rows: Any) -> None:
        groups = _groups(queue, int(rows[:, 2].max())), len(rows)
        queue.launch(PROGRAM, "copy_listed", groups, _ITEMS, rows.ctypes.data)
