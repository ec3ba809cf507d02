"""The relative poses of pairs whose lenses are known, or roughly known."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tiepoint.cameras.camera import Camera
from tiepoint.devices.device import DeviceLike
from tiepoint.geometry.many import fit_many
from tiepoint.geometry.pose.fit import PoseFit
from tiepoint.pipelines.collection.settings import Settings
from tiepoint.pipelines.collection.views import Optics

# A rough lens, whose distortion is unknown, gets this many thresholds. By default that is COLMAP's 4 pixels.
_ROUGH_FACTOR = 2
# COLMAP's rule: a pair is calibrated if a pose explains this share of the fundamental matrix's inliers.
_CALIBRATED_SHARE = 0.95
# A question about the lens is settled on so many of a pair's matches, with so many samples.
_TRIAL_MATCHES, _CONFIRMING_SAMPLES, _FOCAL_SAMPLES = 200, 32, 256
# A rough fisheye's focal length is tried at these multiples, the nearest first: from 0.63 to 2.
_FOCAL_FACTORS = tuple(1.08**step for step in sorted(range(-6, 10), key=abs))


class Matched(NamedTuple):
    """A pair's (M, 2) matched pixels, their ratios, and the optics of both photos."""

    xy_a: Any
    xy_b: Any
    ratios: Any
    optics: tuple[Optics, Optics]

    def points(self, factor: float = 1, most: int | None = None) -> tuple[Any, ...]:
        """What `fit_many` takes, with rough focal lengths times `factor`, and at most so many matches."""
        part = slice(None, None, len(self.ratios) // most + 1 if most else 1)
        cameras = (
            _zoomed(one.camera, factor) if _is_rough_fisheye(one) else one.camera for one in self.optics
        )
        return self.xy_a[part], self.xy_b[part], *cameras, -self.ratios[part]


def _is_rough_fisheye(optics: Optics) -> bool:
    return optics.rough and optics.camera.model == "fisheye"


@lru_cache(256)
def _zoomed(camera: Camera, factor: float) -> Camera:
    return replace(camera, matrix=camera.matrix * [factor, factor, 1])


def _fits(
    sets: list[Any], threshold: float, settings: Settings, device: DeviceLike, **more: Any
) -> list[Any]:
    """A pose that is in doubt, as on a plane, still tells which matches are right."""
    more |= {"threshold": threshold, "seed": settings.seed, "max_uncertainty": None, "device": device}
    return list(fit_many(sets, model="relative_pose", **more)) if sets else []


def confirming_poses(
    inliers: Sequence[Matched], settings: Settings, device: DeviceLike
) -> list[PoseFit | None]:
    """For the inliers of each fundamental matrix, their pose if the focal lengths allow one."""
    sets = [one.points(most=_TRIAL_MATCHES) for one in inliers]
    options = {"max_iterations": _CONFIRMING_SAMPLES, "check_chance": False}
    fits = _fits(sets, _ROUGH_FACTOR * settings.threshold, settings, device, **options)
    return [fit if fit and fit.inliers.mean() >= _CALIBRATED_SHARE else None for fit in fits]


def poses_on_rays(pairs: Sequence[Matched], settings: Settings, device: DeviceLike) -> list[PoseFit | None]:
    """Each pair's pose, with inliers among all its matches, or None."""
    found: dict[int, PoseFit | None] = {}
    for rough in (False, True):
        chosen = {at: pair for at, pair in enumerate(pairs) if any(one.rough for one in pair.optics) == rough}
        threshold = settings.threshold * (_ROUGH_FACTOR if rough else 1)
        sets = [pair.points(_best_factor(pair, threshold, settings, device)) for pair in chosen.values()]
        found.update(zip(chosen, _fits(sets, threshold, settings, device), strict=True))
    return [found[at] for at in range(len(pairs))]


def _best_factor(pair: Matched, threshold: float, settings: Settings, device: DeviceLike) -> float:
    """What a rough fisheye's focal length must be multiplied by for the most matches to fit best."""
    if not any(map(_is_rough_fisheye, pair.optics)):
        return 1
    sets = [pair.points(factor, _TRIAL_MATCHES) for factor in _FOCAL_FACTORS]
    fits = _fits(sets, threshold, settings, device, max_iterations=_FOCAL_SAMPLES)
    scores = [fit.inliers.sum() * (threshold**2 - fit.rms**2) if fit else 0 for fit in fits]
    return float(_FOCAL_FACTORS[np.argmax(scores)])
