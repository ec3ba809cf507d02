"""The attempts that registering makes on a pair, from one plain pass to simulated views.

Every attempt is another chance for an accident, so a fit among simulated views is only a guess. Both images
are then squeezed until, by that guess, they look alike, and are matched afresh with no guide. A right guess
makes this an easy pair, and a wrong one leaves two images that have nothing in common.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.call import to_host
from tiepoint.devices.device import DeviceLike
from tiepoint.errors import NoFitError, naming_input
from tiepoint.features.extractor import Extractor
from tiepoint.features.record import Features
from tiepoint.features.tilted.options import MIN_ZOOM, Squeezed, Tilted, limited
from tiepoint.features.tilted.tables import Squeeze
from tiepoint.geometry.fit import Fit
from tiepoint.geometry.model import Model
from tiepoint.geometry.models.affine import AFFINE
from tiepoint.geometry.options import Options
from tiepoint.matching.search import match
from tiepoint.two_view.pair import Related, View, fit_of, relate

EFFORTS = ("auto", "fast", "thorough")


class _Round(NamedTuple):
    tilts: tuple[float, ...]
    most_zoom: float
    max_features: int


_ROUNDS = _Round((2, 4), 1, 3000), _Round((2, 4, 8), 2, 6000)
# The diagonal in pixels that a round's zoom aims at, and the longest that a rectified image gets.
_DIAGONAL, _LONGEST_DIAGONAL = 1600, 8192
# With fewer inliers, a fit may be wrong or loose enough to deserve a rectified pass.
_SURE = 30
# The search for an affine transform that stands in for the model: its threshold's factor, and its samples.
_SLACK, _SAMPLES = 3, 100_000
_MOST_TILT = 50


@dataclass
class Attempts:
    """A pair and its options. A view's image may be `Features`, which every attempt takes as they are.

    Attributes:
        steps: The passes that were made so far, as in `Registration`.
    """

    views: Sequence[View]
    extractor: Extractor
    ratio: float
    model: Model
    options: Options
    min_inliers: int
    device: DeviceLike
    steps: list[str] = field(default_factory=list)

    def best(self, effort: str) -> Related:
        """The convincing attempt with the most inliers or, if there is none, the first."""
        first = self._plain()
        if effort == "fast" or not any(self._images) or (effort == "auto" and self.support(first) >= _SURE):
            return first
        if effort == "auto" and self.support(first):
            if not self._can_rectify:
                return first
            if found := self._rectified(first, _zooms(first, _ROUNDS[-1])):
                return max(first, found, key=self.support)
        # Only a model that can squeeze gains by tilts. The others still gain by a closer look.
        rounds = _ROUNDS if effort == "auto" else _ROUNDS[-1:]
        for one in rounds if self.model.can_squeeze else [rounds[-1]._replace(tilts=())]:
            if found := self._simulated(one, _zooms(first, one)):
                return max(first, found, key=self.support)
        return first

    def refined(self, found: Related) -> Related:
        """A convincing result, fitted again to its aligned patches unless too few of them settle."""
        from tiepoint.correlation.tie_points import SUBSET, refine_matches  # slow, with all of tracking

        narrowest = min(min(features.image_shape or (0,)) for features in found[:2])
        if not self.support(found) or narrowest < SUBSET:
            return found
        (_, image_a, _), (_, image_b, _) = self.views
        matches = refine_matches(image_a, image_b, *found[:3], guide=found.fit, device=self.device)
        again = found._replace(matches=matches, fit=fit_of(matches, self.model, self.options, self.device))
        if not self.support(again):
            return found
        self.steps.append("refined")
        return again

    def support(self, found: Related) -> int:
        """Its inliers if they are enough, and otherwise 0."""
        count = 0 if isinstance(found.fit, NoFitError) else int(found.fit.inliers.sum())
        return count if count >= self.min_inliers else 0

    @property
    def _images(self) -> list[bool]:
        return [not isinstance(view.image, Features) for view in self.views]

    @property
    def _can_rectify(self) -> bool:
        return all(self._images) and self.model.maps_points

    @property
    def _untilted(self) -> Extractor:
        return self.extractor.extractor if isinstance(self.extractor, Tilted) else self.extractor

    def _plain(self) -> Related:
        self.steps.append("plain")
        if all(self._images):
            return relate(self.views, self.extractor, self.ratio, self.model, self.options, self.device)
        return self._related([self.extractor] * 2)

    def _related(self, extractors: Sequence[Extractor]) -> Related:
        found = []
        for (name, image, mask), extractor in zip(self.views, extractors, strict=True):
            with naming_input(name):
                given = isinstance(image, Features)
                found.append(image if given else extractor.extract(image, mask, device=self.device))
        matches = match(found[0], found[1], ratio=self.ratio, device=self.device)
        return Related(found[0], found[1], matches, fit_of(matches, self.model, self.options, self.device))

    def _simulated(self, one: _Round, zooms: Sequence[float]) -> Related | None:
        """A convincing result by way of a round's views, if there is one."""
        self.steps.append(f"tilts to {max(one.tilts)}" if one.tilts else "zoomed")
        extractor = limited(self._untilted, one.max_features)
        guess = pooled = self._related([Tilted(extractor, tilts=one.tilts, zoom=zoom) for zoom in zooms])
        found = [pooled] if self.support(pooled) >= _SURE else []
        if self._can_rectify:
            if one.tilts and not self.support(pooled):  # three right matches are drawn where four are not
                slack = _SLACK * self.options.threshold / min(zooms[1], 1)
                loose = replace(self.options, threshold=slack, max_iterations=_SAMPLES, check_chance=False)
                guess = pooled._replace(fit=fit_of(pooled.matches, AFFINE, loose, self.device))
            if rectified := self._rectified(guess, zooms):
                found.append(rectified)
        return max(found, key=self.support, default=None)

    def _rectified(self, guess: Related, zooms: Sequence[float]) -> Related | None:
        """A convincing result from the views that a guess makes alike, if there is one."""
        if not isinstance(guess.fit, Fit):
            return None
        centre = np.median(to_host(guess.matches.xy_a)[to_host(guess.fit.inliers)], axis=0)
        sizes = zip(zooms, _diagonals(guess), strict=True)
        limits = [min(max(zoom, 1), _LONGEST_DIAGONAL / diagonal) for zoom, diagonal in sizes]
        if not (squeezes := _rectifying(to_host(guess.fit.matrix), centre, *limits)):
            return None
        self.steps.append("rectified")
        found = self._related([Squeezed(self._untilted, squeeze) for squeeze in squeezes])
        return found if self.support(found) else None


def _zooms(found: Related, one: _Round) -> list[float]:
    return [min(max(_DIAGONAL / diagonal, MIN_ZOOM), one.most_zoom) for diagonal in _diagonals(found)]


def _diagonals(found: Related) -> list[float]:
    return [max(math.hypot(*(features.image_shape or ())), 1) for features in found[:2]]


@np.errstate(all="ignore")
def _rectifying(
    matrix: NDArray[np.float64], centre: NDArray[np.float64], zoom_a: float, zoom_b: float
) -> list[Squeeze]:
    """Views of a and b, at no more than these zooms, that differ only by a turn around a point of a.

    There are none if the matrix mirrors that point's surroundings, or all but flattens them.
    """
    x, y, w = matrix @ (*centre, 1)
    jacobian = (matrix[:2, :2] - np.outer((x / w, y / w), matrix[2, :2])) / w
    if not 0 < np.linalg.det(jacobian) < math.inf:
        return []
    axes_b, scales, axes_a = np.linalg.svd(jacobian)
    # Along each axis, the image that has more detail is brought down to the other.
    in_a = np.minimum(zoom_a, scales * zoom_b)
    in_b = in_a / scales
    if not scales[0] <= _MOST_TILT * scales[1] or min(*in_a, *in_b) < MIN_ZOOM:
        return []
    return [_squeeze(in_a[0], in_a[1], axes_a[1]), _squeeze(in_b[1], in_b[0], axes_b[:, 0])]


def _squeeze(wide: float, narrow: float, direction: NDArray[np.float64]) -> Squeeze:
    """Rounded, so that devices, whose fits differ in the last digits, simulate the same view."""
    tilt, angle = round(float(wide / narrow), 1), math.degrees(math.atan2(direction[1], direction[0]))
    return Squeeze(tilt, round(angle) % 180 if tilt > 1 else 0, float(f"{wide:.2g}"))
