"""The public `ORB` extractor."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tiepoint import checks
from tiepoint.devices.device import Array
from tiepoint.features.algorithm import Recipe
from tiepoint.features.columns import Points
from tiepoint.features.extractor import Extractor
from tiepoint.features.fast.settings import MAX_BORDER, Search
from tiepoint.features.orb.gpu import OrbPlan
from tiepoint.features.orb.tables import DESCRIPTOR_SIZE, PATCH_RADIUS, Settings
from tiepoint.features.selection import Spread, checked_limit, checked_spread
from tiepoint.images.frame import Frame


@dataclass(frozen=True, kw_only=True)
class ORB(Extractor):
    """Oriented FAST corners on a pyramid, with 32-byte binary descriptors that are OpenCV's.

    Attributes:
        max_features: How many to keep, or None for all. Levels share them in proportion to their width,
            and what one cannot use passes to the others.
        threshold: FAST's threshold, in 1/255 of the value range.
        levels: The most levels in the pyramid. Those with no room for a point are left out.
        scale_factor: The ratio of one level's width to the next one's.
        wta_k: The points in one test. 2 gives 256 bits (kind "orb", metric "hamming"); 3 and 4 give 128
            two-bit results (kinds "orb3" and "orb4", metric "hamming2").
        blur: Sample descriptors after a 7 × 7 Gaussian of σ 2, as OpenCV does.
        ranking: `response` is Harris's measure for "harris", and FAST's score for "fast".
        border: The least distance from a level's outermost pixels, 15 or more.
        spread: Share each level's points evenly among a grid of cells: n for n × n, or (rows, columns).

    Example:
        >>> import numpy as np
        >>> image = np.random.default_rng(0).integers(0, 256, (120, 160), np.uint8)
        >>> features = ORB(max_features=100).extract(image)
        >>> features.descriptors.shape, features.metric
        ((100, 32), 'hamming')
    """

    max_features: int | None = 8192
    threshold: float = 20
    levels: int = 8
    scale_factor: float = 1.2
    wta_k: int = 2
    blur: bool = True
    ranking: str = "harris"
    border: int = 31
    spread: Spread = None

    @cached_property
    def _settings(self) -> Settings:
        threshold = checks.number("threshold", self.threshold, 0, 255)
        border = checks.integer("border", self.border, PATCH_RADIUS, MAX_BORDER)
        return Settings(
            search=Search(threshold, arc_length=9, nonmax=True, summed=False, border=border),
            limit=checked_limit(self.max_features),
            spread=checked_spread(self.spread),
            levels=checks.integer("levels", self.levels, 1, 1024),
            scale_factor=checks.number("scale_factor", self.scale_factor, 1.001, 1e6),
            harris=checks.choice("ranking", self.ranking, ("harris", "fast")) == "harris",
            wta_k=checks.integer("wta_k", self.wta_k, 2, 4),
            blur=checks.flag("blur", self.blur),
        )

    @property
    def kind(self) -> str:
        return "orb" if self.wta_k == 2 else f"orb{self.wta_k}"

    @property
    def metric(self) -> str:
        return "hamming" if self.wta_k == 2 else "hamming2"

    @property
    def descriptor_size(self) -> int:
        return DESCRIPTOR_SIZE

    def _recipe(self, frame: Frame) -> Recipe:
        return OrbPlan, (self._settings, self._settings.search.in_eight_bits(frame))

    def _extract_on_cpu(self, frame: Frame) -> Sequence[Array]:
        from tiepoint.features.orb import cpu

        return cpu.extract(self._settings, frame)

    def _detect_on_cpu(self, frame: Frame) -> Sequence[Array]:
        from tiepoint.features.orb import cpu

        return cpu.detect(self._settings, frame)

    def _describe_on_cpu(self, frame: Frame, points: Points) -> NDArray[np.uint8]:
        from tiepoint.features.orb import cpu

        return cpu.describe(self._settings, frame, points)
