"""The lists of neighbours that searches return, and the limit on their size."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.errors import InputError

MAX_NEIGHBOURS = 100_000_000  # up to 1.6 GB of results


def check_result_size(size: int, remedy: str) -> None:
    """Refuse a result that would fill the memory."""
    if size > MAX_NEIGHBOURS:
        raise InputError(
            f"the result would hold {size:,} distances, and the limit is {MAX_NEIGHBOURS:,}; {remedy}"
        )


def list_offsets(counts: NDArray[Any]) -> NDArray[np.int64]:
    """Where each query's neighbours start in the result of a radius search, and where the last end."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, dtype=np.int64, out=offsets[1:])
    check_result_size(int(offsets[-1]), "use a smaller radius, fewer queries in a call, or knn")
    return offsets
