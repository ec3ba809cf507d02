"""Scratch memory that a CPU kernel allocates for itself, and that should start on a cache line."""

from typing import Any

from numpy.typing import NDArray

from tiepoint.devices.cpu.jit import helper, i64

CACHE_LINE = 64


@helper
def first_aligned(memory: NDArray[Any]) -> Any:
    """The index of the first element on a cache line. Allow CACHE_LINE bytes for those before it."""
    return -i64(memory.ctypes.data) % CACHE_LINE // memory.itemsize
