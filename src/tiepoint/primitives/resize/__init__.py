"""Bilinear resizing of uint8 or float32 planes, with pixel centres aligned, to whole grey values.

Weights are multiples of 1/256, so on 8-bit values every step is exact in float32 and the result is that
of OpenCV's INTER_LINEAR_EXACT. Rows are blended first, then columns; halves are rounded up.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from tiepoint.primitives.plane import SLACK, Plane

_STEPS = 256


class Chain:
    """How to make each of a series of planes, at least 2 x 2, from the one before it.

    Attributes:
        starts: For each plane but the first, where its entries start: one for each column, then each row.
        sources: For each entry, the first of the two columns or rows that are blended.
        weights: For each entry, the share of the second.
    """

    def __init__(self, planes: Sequence[Plane]) -> None:
        self.planes = planes
        self.starts = np.cumsum([0] + [plane.width + plane.height for plane in planes[1:]])
        self.sources = np.zeros(self.starts[-1] + SLACK, np.int32)
        self.weights = np.zeros(self.starts[-1] + SLACK, np.float32)
        for start, (old, new) in zip(self.starts, pairwise(planes), strict=False):
            entries = slice(start, start + new.width + new.height)
            self.sources[entries], self.weights[entries] = np.hstack(
                [_blends(old.width, new.width), _blends(old.height, new.height)]
            )


def _blends(old: int, new: int) -> NDArray[np.float64]:
    positions = np.clip((np.arange(new) + 0.5) * (old / new) - 0.5, 0, old - 1)
    sources = np.minimum(np.floor(positions), old - 2)
    return np.array([sources, np.rint((positions - sources) * _STEPS) / _STEPS])
