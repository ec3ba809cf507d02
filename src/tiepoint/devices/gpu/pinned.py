"""Copying an array into pinned memory, which takes one thread far longer than the transfer after it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.sizes import ceil_div
from tiepoint.devices.threads import in_threads

# A smaller part does not repay waking a thread, and more threads do not get more from the memory.
_SMALLEST_PART, _MOST_PARTS = 3 << 20, 4


def stage(pinned: NDArray[np.uint8], array: NDArray[Any]) -> None:
    """Copy the bytes of a C-contiguous array."""
    source, nbytes = array.reshape(-1).view(np.uint8), array.nbytes

    def copy(start: int, stop: int) -> None:
        pinned[start:stop] = source[start:stop]

    if nbytes <= _SMALLEST_PART:
        copy(0, nbytes)
    else:
        in_threads(copy, nbytes, grain=max(ceil_div(nbytes, _MOST_PARTS), _SMALLEST_PART))
