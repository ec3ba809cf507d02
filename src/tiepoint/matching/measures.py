"""How each metric is computed, on every device.

Pairs are ranked on a *score*, a non-negative int32 that grows with the distance: an exact integer, or the
bits of a float32 sum. Float sums run over the columns in order and directly on the differences, so nothing
cancels. Cosine is half the squared distance between rows of unit length.
"""

from bisect import bisect_right
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

NO_LIMIT = 0x7F7FFFFF  # above every score: the bits of the largest float32


class Measure(IntEnum):
    """A metric on one type of rows."""

    BYTES = 0  # l2 on uint8
    BITS = 1
    BIT_PAIRS = 2
    SQUARES = 3  # l2 on float32
    MAGNITUDES = 4
    COSINE = 5

    @cached_property
    def on_floats(self) -> bool:
        """Whether it takes float32 rows and not uint8."""
        return self >= Measure.SQUARES

    def distances(self, scores: NDArray[np.int32]) -> NDArray[np.float32]:
        """The distances that scores stand for."""
        sums: Any = scores.view(np.float32) if self.on_floats else scores.astype(np.float32)
        if self in (Measure.BYTES, Measure.SQUARES):
            sums = np.sqrt(sums)
        return np.asarray(sums / 2 if self is Measure.COSINE else sums, order="C")

    def limit(self, radius: float) -> int:
        """The greatest score whose distance is within the radius, in float32."""

        def distance(score: int) -> float:
            return float(self.distances(np.array(score, np.int32)))

        return bisect_right(range(NO_LIMIT), float(np.float32(radius)), key=distance) - 1


def choose_measure(metric: str, of_bytes: bool) -> Measure:
    """The measure for a metric on uint8 or on float descriptors."""
    if metric == "l2":
        return Measure.BYTES if of_bytes else Measure.SQUARES
    return _MEASURES[metric]


_MEASURES = {
    "l1": Measure.MAGNITUDES,
    "cosine": Measure.COSINE,
    "hamming": Measure.BITS,
    "hamming2": Measure.BIT_PAIRS,
}
