"""The public `FAST` detector."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from tiepoint import checks
from tiepoint.devices.call import Call
from tiepoint.devices.device import Array
from tiepoint.errors import InputError
from tiepoint.features.algorithm import Recipe
from tiepoint.features.columns import Points
from tiepoint.features.extractor import Extractor
from tiepoint.features.fast.gpu import FastPlan
from tiepoint.features.fast.settings import MAX_BORDER, RADIUS, Search, Settings
from tiepoint.features.selection import Spread, checked_limit, checked_spread
from tiepoint.images.frame import Frame


@dataclass(frozen=True, kw_only=True)
class FAST(Extractor):
    """Corners by the segment test, at whole pixels and without descriptors.

    On uint8 images the defaults give exactly the points and scores of OpenCV's FAST with the same threshold.

    Attributes:
        threshold: The pixels of an arc differ from the centre by more than this, in 1/255 of the value range.
        arc_length: How many consecutive pixels of the ring of 16 make an arc, from 9 to 16.
        nonmax: Keep only corners that are stronger than their eight neighbours.
        score: `response` is the largest whole threshold at which the point is still a corner for
            "threshold", and the sum of the ring's absolute differences beyond the threshold for "sad".
        border: The least distance from the outermost pixels, 3 or more.
        max_features: How many of the strongest to keep, or None for all.
        spread: Share `max_features` evenly among a grid of cells: n for n × n, or (rows, columns).

    Example:
        >>> import numpy as np
        >>> image = np.zeros((20, 30), np.uint8)
        >>> image[8, 12] = 100
        >>> corners = FAST().extract(image)
        >>> corners.xy.tolist(), corners.response.tolist()
        ([[12.0, 8.0]], [99.0])
    """

    threshold: float = 20
    arc_length: int = 9
    nonmax: bool = True
    score: str = "threshold"
    border: int = RADIUS
    max_features: int | None = None
    spread: Spread = None

    @cached_property
    def _settings(self) -> Settings:
        search = Search(
            threshold=checks.number("threshold", self.threshold, 0, 255),
            arc_length=checks.integer("arc_length", self.arc_length, 9, 16),
            nonmax=checks.flag("nonmax", self.nonmax),
            summed=checks.choice("score", self.score, ("threshold", "sad")) == "sad",
            border=checks.integer("border", self.border, RADIUS, MAX_BORDER),
        )
        if search.threshold == 0 and search.nonmax and not search.summed:
            search = search._replace(threshold=1.0)  # as in OpenCV, a score of 0 beats no neighbour
        return Settings(search, checked_limit(self.max_features), checked_spread(self.spread))

    @property
    def kind(self) -> str:
        return "fast"

    @property
    def metric(self) -> None:
        return None

    @property
    def descriptor_size(self) -> int:
        return 0

    def _recipe(self, frame: Frame) -> Recipe:
        return FastPlan, (self._settings, self._settings.search.in_eight_bits(frame))

    def _extract_on_cpu(self, frame: Frame) -> Sequence[Array]:
        from tiepoint.features.fast import cpu

        return cpu.extract(self._settings, frame)

    def _describe(self, call: Call, frame: Frame, points: Points) -> Array:
        raise InputError(
            "FAST makes no descriptors; describe its corners with ORB().describe(image, corners)"
        )
