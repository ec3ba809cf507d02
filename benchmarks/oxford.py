"""Match quality on the Oxford affine-covariant scenes, whose homographies are known."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import tiepoint as tp

SCENES = ("graf", "boat", "leuven", "bikes")


def match_quality(
    folder: Path, extract: Callable[[Any], tp.Features], device: str, **options: Any
) -> tuple[int, float]:
    """Over the 20 pairs: how many matches lie within 3 px of the truth, and their share of all matches."""
    right = total = 0
    for scene in SCENES:
        first, *others = (extract(tp.read_image(folder / scene / f"img{view}.png")) for view in range(1, 7))
        for view, other in enumerate(others, 2):
            matches = tp.match(first, other, device=device, **options)
            mapped = (
                np.c_[matches.xy_a, np.ones(len(matches))] @ np.loadtxt(folder / scene / f"H1to{view}.txt").T
            )
            right += int((np.linalg.norm(mapped[:, :2] / mapped[:, 2:] - matches.xy_b, axis=1) <= 3).sum())
            total += len(matches)
    return right, right / total


def from_opencv(keypoints: Any, descriptors: Any, kind: str, metric: str) -> tp.Features:
    """OpenCV's keypoints and descriptors as `Features`."""
    return tp.Features(
        [point.pt for point in keypoints],
        size=[point.size for point in keypoints],
        angle=[point.angle for point in keypoints],
        descriptors=descriptors.astype(np.uint8),
        kind=kind,
        metric=metric,
    )
