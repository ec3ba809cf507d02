"""Match quality on the Oxford affine-covariant scenes, whose homographies are known."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import tiepoint as tp
from benchmarks.harness import data_path
from benchmarks.homographies import mapped

SCENES = ("graf", "boat", "leuven", "bikes")

Extract = Callable[[Any], tp.Features]


def count_right(matches: tp.Matches, scene: Path, view: int) -> int:
    """How many matches from a scene's first view to another lie within 3 px of the truth."""
    truth = mapped(np.loadtxt(scene / f"H1to{view}.txt"), matches.xy_a)
    return int((np.linalg.norm(truth - matches.xy_b, axis=1) <= 3).sum())


def match_quality(folder: Path, extract: Extract, device: str) -> tuple[int, float]:
    """Over the 20 pairs: how many matches are right, and their share of all matches."""
    right = total = 0
    for scene in SCENES:
        first, *others = (extract(tp.read_image(folder / scene / f"img{view}.png")) for view in range(1, 7))
        for view, other in enumerate(others, 2):
            matches = tp.match(first, other, device=device)
            right += count_right(matches, folder / scene, view)
            total += len(matches)
    return right, right / total


def quality_lines(extractors: dict[str, Extract], device: str) -> Iterator[str]:
    for name, extract in extractors.items():
        right, precision = match_quality(data_path("oxford"), extract, device)
        yield f"{name}: {right:,} right, {precision:.3f} of all"
