"""Digital image correlation: tracking a grid."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np

import tiepoint as tp
from benchmarks.harness import Case, CpuRow, GpuRow, Peer, Place, Report, cpu_target, median_ms, verdict
from benchmarks.speckle import as_bytes, displacement, motion, moved, speckle
from tiepoint.devices.call import to_host
from tiepoint.devices.registry import choose_device

_SHAPE, _SUBSET, _SEARCH = (1400, 1400), 31, 15
_POINTS = tp.grid((1301, 1301), 10) + 50
_MOTION = motion(_SHAPE, (1.3, -0.8), (1.004, 0.998), 0.05)
_TOLERANCES = {"peak": 0.25, "affine": 0.03}
_MOST_CHECKS_SHARE = 0.15


@cache
def _images() -> list[Any]:
    """A pair with a camera's noise, which decides how many steps the refinement takes."""
    random = np.random.default_rng(0)
    return [
        as_bytes(image + random.normal(0, 2, _SHAPE)) for image in (speckle(_SHAPE), moved(_SHAPE, _MOTION))
    ]


def _check(refine: str, tracks: tp.Tracks) -> None:
    assert len(tracks) == 128 * 128
    truth = displacement(_MOTION, _POINTS)
    np.testing.assert_allclose(to_host(tracks.displacement), truth, atol=_TOLERANCES[refine])


def _tracking(refine: str, search: int, device: str, place: Place) -> Case:
    arrays = map(place, (*_images(), _POINTS))
    run = partial(tp.track, *arrays, subset=_SUBSET, search=search, refine=refine, device=device)
    return Case(run, partial(_check, refine))


def _against_opencv(refine: str, search: int) -> Case:
    import cv2

    (reference, deformed), half, reach = _images(), _SUBSET // 2, _SUBSET // 2 + _SEARCH

    def loop(points: Any) -> None:
        for x, y in points.astype(int).tolist():
            template = reference[y - half : y + half + 1, x - half : x + half + 1]
            window = deformed[y - reach : y + reach + 1, x - reach : x + reach + 1]
            cv2.minMaxLoc(cv2.matchTemplate(window, template, cv2.TM_CCOEFF_NORMED))

    def peer() -> None:
        # One window is too small for OpenCV's own threads, but it releases the GIL.
        with ThreadPoolExecutor(threads := cv2.getNumThreads()) as pool:
            list(pool.map(loop, np.array_split(_POINTS, threads)))

    ours = _tracking(refine, search, "cpu", np.asarray)
    return Case(ours.run, ours.check, peer)


def _checks_cost(device: str) -> Iterator[str]:
    kind, place = choose_device(device).kind, np.asarray
    if kind == "cuda":
        import cupy

        place = cupy.asarray
    for refine, search in (("peak", _SEARCH), ("affine", 5 if kind == "cpu" else _SEARCH)):
        case = _tracking(refine, search, device, place)
        case.check(case.run())
        checked, plain = median_ms(case.run, partial(case.run, validate=False))
        share = checked / plain - 1
        yield (
            f"search {search}, {refine}: {checked:.3f} ms, and {plain:.3f} ms without validation: "
            f"{share:+.1%}, target {_MOST_CHECKS_SHARE:.0%} {verdict(share <= _MOST_CHECKS_SHARE)}"
        )


_WORK = "128 × 128 points on a 1400² speckle, subset 31"
_PEER = "a matchTemplate loop at search 15"
ROWS = [
    GpuRow(
        "G11",
        f"{_WORK}, search 15, peak",
        0.9,
        [Peer("torch, batched FFT,", 16.3)],
        partial(_tracking, "peak", 15),
    ),
    GpuRow(
        "G12",
        f"{_WORK}, search 15, affine",
        1.5,
        [Peer("OpenCorr, on another card,", 106)],
        partial(_tracking, "affine", 15),
    ),
    CpuRow(
        "C8",
        f"{_WORK}, search 15, peak",
        cpu_target(5, 2.2),
        _PEER,
        partial(_against_opencv, "peak", 15),
    ),
    CpuRow(
        "C9", f"{_WORK}, search 5, affine", cpu_target(5, 3), _PEER, partial(_against_opencv, "affine", 5)
    ),
    Report("validation", f"the cost of the tests for false matches, {_WORK}", _checks_cost),
]
