"""Copies by kernels, for CUDA's graphs.

A copy by the driver costs the host a call, and the card a change of engines, each as long as a short kernel.
A graph's own copies have fixed addresses, so those to and from a caller's arrays read theirs from a list.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tiepoint.devices.gpu.interface import Buffer, Queue
from tiepoint.devices.gpu.program import Program
from tiepoint.devices.sizes import ceil_div, round_up

_ITEMS, _LOADS, _GROUPS_PER_UNIT = 256, 4, 2
PROGRAM = Program(["devices/gpu/relay.cu"], {"ITEMS": _ITEMS, "LOADS": _LOADS})
PROGRAMS = [PROGRAM]
KERNELS = "copy_fixed", "copy_inputs", "copy_result", "clear_bytes"


def _groups(queue: Queue, nbytes: int) -> int:
    return min(ceil_div(nbytes + 1, 16 * _LOADS * _ITEMS), _GROUPS_PER_UNIT * queue.gpu.compute_units)


def copy_fixed(queue: Queue, target: int, source: int, nbytes: int) -> None:
    """Copy between two addresses, which may be of pinned memory."""
    queue.launch(PROGRAM, "copy_fixed", _groups(queue, nbytes), _ITEMS, target, source, nbytes)


def clear(queue: Queue, buffer: Buffer, nbytes: int) -> None:
    """Clear a few bytes."""
    queue.launch(PROGRAM, "clear_bytes", 1, _ITEMS, buffer, nbytes)


class Relay:
    """The copies before and after one recording.

    Attributes:
        copies: In pinned memory, the target, source and size of each input, and then of the result, whose
            source is left out.
    """

    def __init__(self, queue: Queue, inputs: int) -> None:
        # Whole words, since a rest would be a second trip to the host.
        self._list = queue.gpu.pinned(round_up(24 * (inputs + 1), 16))
        self.copies = self._list[: 24 * (inputs + 1)].view(np.int64)
        self._on_device = queue.gpu.reserve(len(self._list))

    def around(self, enqueue: Callable[[Queue], Any], queue: Queue) -> Any:
        """Do what `enqueue` does, between the copies. A result is the buffer that it returns."""
        *sizes, result_bytes = self.copies[2::3].tolist()
        # Once, since work-groups that read the host's memory do so in turn.
        copy_fixed(queue, self._on_device.ptr, self._list.ctypes.data, len(self._list))
        if sizes:
            queue.launch(
                PROGRAM, "copy_inputs", (_groups(queue, max(sizes)), len(sizes)), _ITEMS, self._on_device
            )
        result = enqueue(queue)
        if result_bytes:
            arguments = self._on_device, len(sizes), result
            queue.launch(PROGRAM, "copy_result", _groups(queue, result_bytes), _ITEMS, *arguments)
        return result
