"""Copying memory on several threads."""

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd, system
from tiepoint.devices.cpu.jit import i64, parallel_kernel, u8
from tiepoint.devices.cpu.signatures import In1, Out1
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.devices.sizes import round_up

_LINE = 64
_memcpy = system.c_function("memcpy", np.int64)


@parallel_kernel
def _copy(
    first: int, stop: int, target: Out1[u8], source: In1[u8], past_cache: bool, parts: Out1[i64]
) -> None:
    start, into = first, i64(target.ctypes.data)
    if past_cache and into % _LINE == 0:
        start = stop - (stop - first) % _LINE
        for at in range(first, start, _LINE):
            simd.stream(target, at, simd.load(source, at, _LINE))
        system.add(parts, 0, 1)  # an atomic operation waits for those writes
    _memcpy(into + start, i64(source.ctypes.data) + start, stop - start)


def copy_on_threads(
    target: NDArray[np.uint8], source: NDArray[np.uint8], grain: int, past_cache: bool
) -> None:
    """Copy bytes to the start of an array that is at least as long, in parts of at least `grain`.

    A GPU reads memory sooner if it was written `past_cache`, and is not spread over many cores' caches.
    """
    assert len(target) >= len(source)
    in_parallel(
        _copy, len(source), target, source, past_cache, np.zeros(1, np.int64), grain=round_up(grain, _LINE)
    )
