"""Ordering keys on the CPU, where NumPy's sort is already vectorised."""

import numpy as np
from numpy.typing import NDArray


def smallest_keys(keys: NDArray[np.uint64], limit: int) -> NDArray[np.uint64]:
    """The `limit` smallest keys in ascending order. `keys` is rearranged."""
    if limit < len(keys):
        keys.partition(limit)
    kept = keys[:limit]
    kept.sort()
    return kept
