"""Finding subsets that glare has clipped.

Glare stays with the lamp while the specimen moves, so its outline pulls a match, which still scores well.
Paint that is clipped all over the specimen moves with it, and does no harm.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.correlation.boxes import Flags, Totals, sum_boxes, totals_of
from tiepoint.correlation.picture import Picture
from tiepoint.correlation.settings import Halves
from tiepoint.devices.call import to_host

# Compression and flat-field correction leave clipped pixels within this share of the range from the top.
_NEAR_TOP = 0.015
# A subset is in glare if so much more of it is clipped than of a usual one.
_LEAST_SHARE = 0.2


class Glare:
    """The clipped pixels of a picture. They are found when they are first needed."""

    def __init__(self, picture: Picture, halves: Halves) -> None:
        self._picture, self._halves = picture, np.array(halves)[:, None]
        self._area = int(np.prod(2 * self._halves + 1))

    @cached_property
    def _clipped(self) -> Totals | None:
        pixels = to_host(self._picture.pixels)
        low, high = float(pixels.min()), float(pixels.max())
        clipped = pixels > pixels.dtype.type(high - _NEAR_TOP * (high - low))
        return totals_of(clipped) if np.count_nonzero(clipped) >= _LEAST_SHARE * self._area else None

    def covers(self, xy: NDArray[Any], usual: NDArray[Any]) -> Flags:
        """Which of the subsets around `xy` are in glare, given the centres of some usual ones."""
        if self._clipped is None:
            return np.zeros(len(xy), np.bool_)
        centres = np.rint(np.nan_to_num(np.concatenate([xy, usual]).T))
        shares = sum_boxes(self._clipped, centres - self._halves, centres + self._halves) / self._area
        return np.asarray(shares[: len(xy)] >= _LEAST_SHARE + np.median(shares[len(xy) :]))
