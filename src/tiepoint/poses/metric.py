"""The two metrics, and the limits that every device shares.

Both are computed from the squared chord c = min(‖q₀ − q₁‖², ‖q₀ + q₁‖²) between unit quaternions, which
keeps the small angles that their dot product rounds away:

    se3:    ‖Δt‖ + w·θ,                 where θ = 4·asin(√c / 2)
    pseudo: ‖Δt‖² + w·(1 − (q₀·q₁)²),   where 1 − (q₀·q₁)² = c·(1 − c/4)
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.errors import InputError

METRICS = ("se3", "pseudo")
# Squares of these, and their sums, fit a float32.
LARGEST = 1e15
SMALLEST_NORM = 1e-15
MAX_POSES = 1 << 30
MAX_NEIGHBOURS = 100_000_000  # 1.6 GB of results


class Metric(NamedTuple):
    """Which of the two it is, and w."""

    pseudo: bool
    weight: float

    @property
    def stretch(self) -> float:
        """The length that a short chord counts for, in units of translation."""
        return float(self.weight**0.5 if self.pseudo else 2 * self.weight)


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
