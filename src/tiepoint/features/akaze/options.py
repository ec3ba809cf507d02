"""The public `AKAZE` extractor."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tiepoint import checks
from tiepoint.devices.device import Array
from tiepoint.features.akaze.gpu import AkazePlan
from tiepoint.features.akaze.tables import CHARBONNIER, DESCRIPTOR_SIZE, G1, G2, WEICKERT, Settings
from tiepoint.features.algorithm import Recipe
from tiepoint.features.columns import Points
from tiepoint.features.extractor import Extractor
from tiepoint.features.selection import Spread, checked_limit, checked_spread
from tiepoint.images.frame import Frame

_CONDUCTIVITIES = {"g1": G1, "g2": G2, "weickert": WEICKERT, "charbonnier": CHARBONNIER}
# Weaker peaks are rounding noise.
_LEAST_THRESHOLD = 1e-12


@dataclass(frozen=True, kw_only=True)
class AKAZE(Extractor):
    """Blobs in a scale space that keeps edges sharp, with 61-byte descriptors, compared under "hamming".

    ``AKAZE(threshold=0.001, max_features=None)`` is OpenCV's set-up, and its descriptors can be matched
    with OpenCV's.

    Attributes:
        max_features: How many of the strongest to keep, or None for all.
        threshold: The least `response`: the scale-normalised determinant of the Hessian, with the value
            range taken as 0..1.
        conductivity: How diffusion slows at edges. "g2" (Perona and Malik) favours wide regions and "g1"
            strong edges; "weickert" stops at edges most abruptly and "charbonnier" least.
        upright: Skip the orientation (kind "akaze-upright"). That matches better if images are not turned.
        spread: Share `max_features` evenly among a grid of cells: n for n × n, or (rows, columns).

    Example:
        >>> import numpy as np
        >>> y, x = np.mgrid[:128, :128]
        >>> blob = np.exp(-((x - 70) ** 2 + (y - 60) ** 2) / 18)
        >>> AKAZE(max_features=1).extract(blob).xy.round().tolist()
        [[70.0, 60.0]]
    """

    max_features: int | None = 8192
    threshold: float = 0.0001
    conductivity: str = "g2"
    upright: bool = False
    spread: Spread = None

    @cached_property
    def _settings(self) -> Settings:
        conductivity = checks.choice("conductivity", self.conductivity, _CONDUCTIVITIES)
        return Settings(
            limit=checked_limit(self.max_features),
            spread=checked_spread(self.spread),
            threshold=np.float32(max(checks.number("threshold", self.threshold, 0, 1000), _LEAST_THRESHOLD)),
            conductivity=_CONDUCTIVITIES[conductivity],
            upright=checks.flag("upright", self.upright),
        )

    @property
    def kind(self) -> str:
        return "akaze-upright" if self.upright else "akaze"

    @property
    def metric(self) -> str:
        return "hamming"

    @property
    def descriptor_size(self) -> int:
        return DESCRIPTOR_SIZE

    def _recipe(self, frame: Frame) -> Recipe:
        return AkazePlan, self._settings

    def _extract_on_cpu(self, frame: Frame) -> Sequence[Array]:
        from tiepoint.features.akaze import cpu

        return cpu.extract(self._settings, frame)

    def _detect_on_cpu(self, frame: Frame) -> Sequence[Array]:
        from tiepoint.features.akaze import cpu

        return cpu.detect(self._settings, frame)

    def _describe_on_cpu(self, frame: Frame, points: Points) -> NDArray[np.uint8]:
        from tiepoint.features.akaze import cpu

        return cpu.describe(self._settings, frame, points)
