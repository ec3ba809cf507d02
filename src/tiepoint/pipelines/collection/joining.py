"""Treating the small arrays of thousands of pairs as one.

NumPy gives up the GIL for each array, even within `concatenate`, and must then queue behind other threads.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def joined(arrays: Sequence[NDArray[Any]], row: DTypeLike) -> NDArray[Any]:
    """The arrays end to end, as rows of a type. The result is read-only."""
    row = np.dtype(row)
    parts: Any = [np.ascontiguousarray(one, row.base) for one in arrays]
    return np.frombuffer(b"".join(parts), row)


def spans(arrays: Sequence[NDArray[Any]]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Where each array starts once all are joined, and its length."""
    lengths = np.fromiter(map(len, arrays), np.int64)
    return lengths.cumsum() - lengths, lengths
