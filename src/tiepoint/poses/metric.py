"""The two metrics, and the limits that every device shares.

Both are computed from the squared chord c = min(‖q₀ − q₁‖², ‖q₀ + q₁‖²) between unit quaternions, which
keeps the small angles that their dot product rounds away:

    se3:    ‖Δt‖ + w·θ,                 where θ = 4·asin(√c / 2)
    pseudo: ‖Δt‖² + w·(1 − (q₀·q₁)²),   where 1 − (q₀·q₁)² = c·(1 − c/4)
"""

from typing import NamedTuple

METRICS = ("se3", "pseudo")
# Squares of these, and their sums, fit a float32.
LARGEST = 1e15
SMALLEST_NORM = 1e-15
MAX_POSES = 1 << 30


class Metric(NamedTuple):
    """Which of the two it is, and w."""

    pseudo: bool
    weight: float

    @property
    def stretch(self) -> float:
        """The length that a short chord counts for, in units of translation."""
        return float(self.weight**0.5 if self.pseudo else 2 * self.weight)
