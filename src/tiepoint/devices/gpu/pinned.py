"""Copying an array into pinned memory, which takes one thread far longer than the transfer after it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.sizes import ceil_div

# A smaller part does not repay waking a thread, and more threads do not get more from the memory.
_SMALLEST_PART, _MOST_PARTS = 3 << 20, 4


def stage(pinned: NDArray[np.uint8], array: NDArray[Any]) -> None:
    """Copy the bytes of a C-contiguous array."""
    source, nbytes = array.reshape(-1).view(np.uint8), array.nbytes
    if nbytes <= _SMALLEST_PART:
        pinned[:nbytes] = source
    else:
        from tiepoint.devices.cpu.copying import copy_on_threads

        copy_on_threads(pinned, source, max(ceil_div(nbytes, _MOST_PARTS), _SMALLEST_PART))
