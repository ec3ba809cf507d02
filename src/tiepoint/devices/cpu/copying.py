"""Copying memory on several threads."""

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu.jit import i64, parallel_kernel, u8
from tiepoint.devices.cpu.signatures import In1, Out1
from tiepoint.devices.cpu.system import c_function
from tiepoint.devices.cpu.team import in_parallel

_memcpy = c_function("memcpy", np.int64)


@parallel_kernel
def _copy(first: int, stop: int, target: Out1[u8], source: In1[u8]) -> None:
    _memcpy(i64(target.ctypes.data) + first, i64(source.ctypes.data) + first, stop - first)


def copy_on_threads(target: NDArray[np.uint8], source: NDArray[np.uint8], grain: int) -> None:
    """Copy bytes to the start of an array that is at least as long, in parts of at least `grain`."""
    assert len(target) >= len(source)
    in_parallel(_copy, len(source), target, source, grain=grain)
