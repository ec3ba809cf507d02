"""Following points through video: speed on the drive, and quality there and on Middlebury's pairs."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import chain, cycle

import numpy as np

import tiepoint as tp
from benchmarks.harness import Case, CpuRow, GpuRow, Place, Report, data_path
from tiepoint.devices.call import to_host

Flow = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""From two frames and float32 points, their displacements: NaN for those that are lost."""


@cache
def drive() -> list[np.ndarray]:
    return list(tp.read_frames(data_path("drive")))


@cache
def _pair() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    a, b = drive()[20:22]
    xy = tp.Corners().extract(a, device="cpu").xy
    assert len(xy) == 1000
    return a, b, xy


def _opencv(a: np.ndarray, b: np.ndarray, xy: np.ndarray, check: bool = False) -> np.ndarray:
    import cv2

    there, found, _ = cv2.calcOpticalFlowPyrLK(a, b, xy, None)
    if check:
        found &= np.linalg.norm(there + _opencv(b, a, there) - xy, axis=1, keepdims=True) <= 1
    return np.where(found, there - xy, np.nan)


def _on_gpu(device: str, place: Place) -> Case:
    expected = tp.optical_flow(*_pair(), device="cpu")
    assert expected.ok.sum() > 600
    return Case(
        partial(tp.optical_flow, *map(place, _pair()), device=device),
        lambda tracks: np.testing.assert_array_equal(to_host(tracks.displacement), expected.displacement),
    )


def _on_cpu() -> Case:
    import cv2

    theirs = _opencv(*_pair(), check=True)
    sure = np.isfinite(theirs[:, 0])

    def check(tracks: tp.Tracks) -> None:
        assert (np.linalg.norm(tracks.displacement - theirs, axis=1)[sure] < 1).mean() > 0.8

    ours = partial(tp.optical_flow, *_pair(), check=None, device="cpu")
    return Case(ours, check, partial(cv2.calcOpticalFlowPyrLK, *_pair(), None))


def _tracking(device: str, place: Place) -> Case:
    """The drive, forwards and backwards in turn, so that the video never jumps."""
    frames = [place(frame) for frame in drive()]
    video, tracker = cycle(chain(frames, frames[-2:0:-1])), tp.PointTracker(device=device)
    on_cpu = tp.PointTracker(device="cpu")
    for frame in drive()[:6]:
        np.testing.assert_array_equal(to_host(tracker.step(next(video)).xy), on_cpu.step(frame).xy)

    def check(points: tp.TrackedPoints) -> None:
        assert len(points) == 1000
        assert (to_host(points.age) > 0).sum() > 500

    return Case(lambda: tracker.step(next(video)), check)


def middlebury_shares(flow: Flow) -> tuple[float, float]:
    """Of all the points, the shares that are found within a pixel of the truth, and found further off."""
    errors = []
    for path in sorted(data_path("flow").glob("*.csv")):
        a, b = (tp.read_image(path.with_name(f"{path.stem}_{side}.png")) for side in "ab")
        truth = np.loadtxt(path, delimiter=",", skiprows=1)
        errors += np.linalg.norm(flow(a, b, truth[:, :2].astype(np.float32)) - truth[:, 2:], axis=1).tolist()
    return float(np.mean(np.less_equal(errors, 1))), float(np.mean(np.greater(errors, 1)))


def _flows(device: str) -> dict[str, Flow]:
    return {
        "tiepoint": lambda a, b, xy: tp.optical_flow(a, b, xy, device=device).displacement,
        "OpenCV": _opencv,
        "OpenCV, checked": partial(_opencv, check=True),
    }


def _middlebury(device: str) -> Iterator[str]:
    for name, flow in _flows(device).items():
        right, wrong = middlebury_shares(flow)
        yield f"{name:16} {right:.1%} within 1 px, {wrong:.1%} wrong but not lost"


_WORK = "optical_flow, 1,000 corners of the drive"
ROWS = [
    GpuRow("G17", _WORK, 0.15, [], _on_gpu),
    GpuRow("J8", "PointTracker.step on the drive, 1,000 points", 0.45, [], _tracking, on_card=False),
    CpuRow("C12", f"{_WORK}, check=None", 2, "calcOpticalFlowPyrLK", _on_cpu),
    Report("flow", "optical flow on four of Middlebury's pairs", _middlebury),
]
