"""Time and memory at the usual size of each job and at ten times that size, from NumPy to NumPy."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import tiepoint as tp
from benchmarks.extraction import frame
from benchmarks.harness import Case, Report, checked_ms
from benchmarks.memory import gpu_requests, host_peak
from benchmarks.speckle import as_bytes, speckle
from tiepoint.features.extractor import Extractor

_FACTOR = 10
# Above the factor, by what timing noise and the rounding of buffers can explain.
_MOST_GROWTH = 12
_SHIFT = (3, 2)


def _extraction(extractor: Extractor, factor: int, device: str) -> Case:
    """The photo, mirrored to fill the size, so that candidates grow with the pixels."""
    photo = frame()
    image = np.pad(photo, [(0, round(side * (math.sqrt(factor) - 1))) for side in photo.shape], "symmetric")

    def check(features: tp.Features) -> None:
        assert len(features) > 5000 and (features.xy.max(axis=0) > 0.9 * np.array(image.shape[::-1])).all()

    return Case(partial(extractor.extract, image, device=device), check)


def _fitting(find: Callable[..., tp.Fit], factor: int, device: str) -> Case:
    """Half of the matches are right. They lie at several depths for a fundamental matrix."""
    random, right = np.random.default_rng(0), 1000 * factor
    a, b = random.uniform(0, 1500, (2, 2 * right, 2))
    disparity = random.uniform(10, 90, (right, 1)) if find is tp.find_fundamental else 40
    b[:right] = a[:right] + np.multiply(disparity, [1, 0]) + random.normal(0, 0.3, (right, 2))

    def check(fit: tp.Fit) -> None:
        assert fit.inliers[:right].mean() > 0.98 and fit.inliers[right:].mean() < 0.02

    return Case(partial(find, a, b, confidence=1, device=device), check)


def _tracking(factor: int, device: str) -> Case:
    reference = np.tile(as_bytes(speckle((350, 350))), (4, 4))
    points = np.random.default_rng(0).integers(50, 1350, (16_384 * factor, 2))
    points = points[np.lexsort(points.T)]

    def check(tracks: tp.Tracks) -> None:
        assert abs(tracks.displacement - _SHIFT).max() < 0.03

    deformed = np.roll(reference, _SHIFT, (1, 0))
    return Case(partial(tp.track, reference, deformed, points, device=device), check)


def _poses(factor: int, device: str) -> Case:
    """Building the index is part of the work."""
    poses = np.random.default_rng(0).random((1_000_000 * factor, 7))
    poses[:, :3] *= 10
    poses[:, 3:] -= 0.5

    def run() -> tuple[tp.PoseIndex, Any]:
        index = tp.PoseIndex(poses, device=device)
        return index, index.knn(poses[-1024:], 10)[0]

    def check(result: tuple[tp.PoseIndex, Any]) -> None:
        assert np.array_equal(result[1][:, 0], np.arange(len(poses))[-1024:])

    return Case(run, check)


_JOBS: dict[str, Callable[[int, str], Case]] = {
    "SIFT, 1080p": partial(_extraction, tp.SIFT()),
    "ORB, 1080p": partial(_extraction, tp.ORB()),
    "AKAZE, 1080p": partial(_extraction, tp.AKAZE()),
    "FAST, 1080p": partial(_extraction, tp.FAST(threshold=10)),
    "homography, 2,000 matches": partial(_fitting, tp.find_homography),
    "fundamental, 2,000 matches": partial(_fitting, tp.find_fundamental),
    "tracking, 16,384 points": _tracking,
    "1,000,000 poses, 1,024 queries": _poses,
}


def _megabytes(case: Case, device: str) -> tuple[float, float]:
    """The peak of what a call from a cold start allocates on the host, and all that it asks of a GPU."""
    tp.release_memory()
    with gpu_requests(device) as asked:
        return host_peak(case.run) / 1e6, sum(asked) / 1e6


def _scaling(device: str) -> Iterator[str]:
    for name, prepare in _JOBS.items():
        cases = (prepare(factor, device) for factor in (1, _FACTOR))
        figures = [(checked_ms(case, seconds=0.1, turns=3)[0], *_megabytes(case, device)) for case in cases]
        parts = [
            f"{usual:,.2f} and {large:,.2f} {unit} ({large / usual:.1f}x"
            f"{', MORE THAN LINEAR' if large > _MOST_GROWTH * usual else ''})"
            for usual, large, unit in zip(*figures, ("ms", "MB on the host", "MB on the device"), strict=True)
            if usual
        ]
        yield f"{name}: {', '.join(parts)}"


ROWS = [Report("scaling", "the usual pixels, matches, points and poses, and ten times as many", _scaling)]
