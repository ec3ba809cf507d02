"""Robust fits. A synthetic set is 2,000 matches of which a quarter are right, with a pixel of noise."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import tiepoint as tp
from benchmarks import fountain, homographies
from benchmarks.harness import (
    Case,
    CpuRow,
    GpuRow,
    Peer,
    Place,
    Report,
    cpu_target,
    data_path,
    median_ms,
    verdict,
)
from tiepoint.devices.call import to_host

TRUTH = np.array([[0.9, 0.12, 40], [-0.08, 1.05, 25], [6e-5, -4e-5, 1]])
CORNERS = np.array([[0, 0], [1920, 0], [1920, 1080], [0, 1080]])
MATCHES, RIGHT, SAMPLES = 2000, 500, 10_000
ACCURACY_SETS = 200
FOUNTAIN, GAPS = "sfm/fountain-P11", (1, 2, 3)
# A batch has each real pair of views this many times, with matches drawn afresh and wrong ones added.
COPIES, REAL, WRONG = 10, 500, 200
PAIRS_A_SECOND = 12_000


def matches(seed: int, noise: float = 1.0) -> tuple[Any, Any]:
    random = np.random.default_rng(seed)
    a, b = random.uniform(0, CORNERS[2], (2, MATCHES, 2))
    right = random.permutation(MATCHES)[:RIGHT]
    b[right] = homographies.mapped(TRUTH, a[right]) + random.normal(0, noise, (RIGHT, 2))
    return a.astype(np.float32), b.astype(np.float32)


def corner_error(matrix: Any) -> float:
    return float(homographies.distances(to_host(matrix), TRUTH, CORNERS).mean())


def magsac(a: Any, b: Any) -> Any:
    import cv2

    return cv2.findHomography(a, b, cv2.USAC_MAGSAC, 3.0, maxIters=SAMPLES, confidence=0.9999)[0]


def mean_corner_errors(device: str, noise: float) -> tuple[float, float]:
    """Ours and the peer's. On any one set, luck decides."""
    sets = [matches(seed, noise) for seed in range(ACCURACY_SETS)]
    ours = [corner_error(tp.find_homography(a, b, device=device).matrix) for a, b in sets]
    return float(np.mean(ours)), float(np.mean([corner_error(magsac(a, b)) for a, b in sets]))


def check(fit: tp.Fit) -> None:
    assert corner_error(fit.matrix) < 0.5
    assert 0.97 * RIGHT < to_host(fit.inliers).sum() < 1.01 * RIGHT


def every_sample(device: str, place: Place) -> Case:
    a, b = map(place, matches(0))

    def check_all(fit: tp.Fit) -> None:
        check(fit)
        assert fit.iterations == SAMPLES

    return Case(
        lambda: tp.find_homography(a, b, confidence=1, max_iterations=SAMPLES, device=device), check_all
    )


def early_stop() -> Case:
    a, b = matches(0)
    ours, theirs = mean_corner_errors("cpu", 1.0)
    assert ours <= 1.01 * theirs  # both are at the limit of least squares, so they differ by chance
    return Case(lambda: tp.find_homography(a, b, device="cpu"), check, lambda: magsac(a, b))


def fountain_pairs() -> Case:
    pairs = [pair for gap in GAPS for pair in fountain.pairs(data_path(FOUNTAIN), gap)]

    def mean_distance(matrices: list[Any]) -> float:
        return float(
            np.mean([fountain.distance(one, *pair) for one, pair in zip(matrices, pairs, strict=True)])
        )

    def theirs() -> list[Any]:
        return [fountain.magsac(a, b) for a, b, _ in pairs]

    def check_all(matrices: list[Any]) -> None:
        assert mean_distance(matrices) <= mean_distance(theirs())

    return Case(
        lambda: [tp.find_fundamental(a, b, device="cpu").matrix for a, b, _ in pairs],
        check_all,
        theirs,
        len(pairs),
    )


def accuracy(device: str) -> Iterator[str]:
    for noise in (0.3, 1.0, 2.0):
        ours, theirs = mean_corner_errors(device, noise)
        yield f"noise {noise} px: {ours:.4f} px, USAC_MAGSAC {theirs:.4f} px"


def epipolar_accuracy(device: str) -> Iterator[str]:
    estimators: dict[str, fountain.Estimator] = {
        "ours": lambda a, b: tp.find_fundamental(a, b, device=device).matrix,
        "USAC_MAGSAC": fountain.magsac,
        "PoseLib": fountain.poselib,
    }
    for name, estimate in estimators.items():
        distances = [fountain.mean_distance(data_path(FOUNTAIN), gap, estimate) for gap in GAPS]
        start = time.perf_counter()
        fits = [estimate(a, b) for gap in GAPS for a, b, _ in fountain.pairs(data_path(FOUNTAIN), gap)]
        ms = 1e3 * (time.perf_counter() - start) / len(fits)
        yield f"{name}: {', '.join(f'{distance:.4f}' for distance in distances)} px; {ms:.2f} ms a pair"


def real_batch() -> list[tuple[Any, Any, Any]]:
    random, batch = np.random.default_rng(0), []
    for a, b, truth in [pair for gap in GAPS for pair in fountain.pairs(data_path(FOUNTAIN), gap)] * COPIES:
        real, wrong = random.permutation(len(a))[:REAL], random.integers(len(a), size=(2, WRONG))
        batch.append((a[np.append(real, wrong[0])], b[np.append(real, wrong[1])], truth))
    return batch


def pairs_a_second(device: str) -> Iterator[str]:
    batch = real_batch()
    pairs = [(a, b) for a, b, _ in batch]
    fits = tp.fit_many(pairs, device=device)
    assert (
        np.mean([fountain.distance(fit.matrix, *pair) for fit, pair in zip(fits, batch, strict=True)]) < 0.25
    )
    for model, peer in (("fundamental", fountain.magsac), ("homography", magsac)):
        (ms,) = median_ms(lambda model=model: list(tp.fit_many(pairs, model=model, device=device)))
        start = time.perf_counter()
        for pair in pairs:
            peer(*pair)
        theirs = len(pairs) / (time.perf_counter() - start)
        ours = 1e3 * len(pairs) / ms
        target = f", target {PAIRS_A_SECOND:,} {verdict(ours >= PAIRS_A_SECOND)}"
        target *= model == "fundamental" and device.startswith("cuda")
        yield f"{model}: {ours:,.0f} pairs a second{target}; a loop over USAC_MAGSAC {theirs:,.0f}"


ROWS = [
    GpuRow(
        "G10",
        "homography, 2,000 matches, 25% inliers, 10,000 hypotheses, refined",
        0.16,
        [Peer("CudaSift, unrefined,", 1.23)],
        every_sample,
    ),
    CpuRow("C7", "homography as G10, early stop allowed", cpu_target(4, 3), "OpenCV USAC_MAGSAC", early_stop),
    CpuRow("C14", "fundamental matrix, a pair of the fountain's 27", 2, "OpenCV USAC_MAGSAC", fountain_pairs),
    Report("homography", f"mean corner error over {ACCURACY_SETS} sets as G10", accuracy),
    Report("fundamental", "fountain-P11, 1, 2 and 3 views apart: distance from the truth", epipolar_accuracy),
    Report("J6", f"fit_many on fountain-P11 pairs of {REAL} matches and {WRONG} wrong ones", pairs_a_second),
]
