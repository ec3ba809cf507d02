"""Host memory that batches of fits reuse. The page faults of fresh memory can take longer than the fits."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tiepoint.devices.plans import Plan, aligned_empty
from tiepoint.devices.sizes import round_up

Empty = Callable[[tuple[int, ...], DTypeLike], NDArray[Any]]
"""`np.empty`, or `Arena.empty`."""

_CACHE_LINE = 64


class Arena(Plan):
    """Room for the arrays of a full batch, handed out in turn. Only the pages that are used take memory."""

    nbytes = 32 << 20

    def __init__(self) -> None:
        self._memory, self._used = aligned_empty(self.nbytes, np.uint8), 0

    def clear(self) -> None:
        """Take back all the arrays."""
        self._used = 0

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """An uninitialised array that lasts until `clear`. If there is no room, it has memory of its own."""
        start = self._used
        stop = start + round_up(math.prod(shape) * np.dtype(dtype).itemsize, _CACHE_LINE)
        if stop > self.nbytes:
            return np.empty(shape, dtype)
        self._used = stop
        return np.ndarray(shape, dtype, self._memory, start)
