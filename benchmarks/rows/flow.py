"""Following points through video: speed on the drive, and quality there and on Middlebury's pairs."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import chain, cycle, pairwise

import numpy as np
from scipy.spatial.transform import Rotation

import tiepoint as tp
from benchmarks.harness import Case, CpuRow, GpuRow, Place, Report, data_path
from tiepoint.devices.call import to_host

Pair = tuple[np.ndarray, np.ndarray]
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
        assert len(points) > 980  # a frame can have room for a few less than 1,000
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
        "optical_flow": lambda a, b, xy: tp.optical_flow(a, b, xy, device=device).displacement,
        "OpenCV": _opencv,
        "OpenCV, checked": partial(_opencv, check=True),
    }


def _pairs_of(flow: Flow) -> Iterator[Pair]:
    for a, b in pairwise(drive()):
        xy = tp.Corners(subpixel=False).extract(a).xy
        there = xy + flow(a, b, xy)
        found = np.isfinite(there[:, 0])
        yield xy[found], there[found]


def tracked_pairs(device: str) -> Iterator[Pair]:
    for points in list(map(tp.PointTracker(device=device).step, drive()))[1:]:
        yield points.previous_xy[points.age > 0], points.xy[points.age > 0]


def _poselib(xy_a: np.ndarray, xy_b: np.ndarray, camera: tp.Camera) -> Pair:
    import poselib

    lens = {"model": "PINHOLE", "width": 0, "height": 0, "params": camera.matrix.ravel()[[0, 4, 2, 5]]}
    pose, _ = poselib.estimate_relative_pose(xy_a, xy_b, lens, lens, {"max_epipolar_error": 1.0}, {})
    return pose.R, pose.t


def our_pose(xy_a: np.ndarray, xy_b: np.ndarray, camera: tp.Camera, device: str = "cpu") -> Pair:
    fit = tp.find_relative_pose(xy_a, xy_b, camera, device=device)
    return fit.rotation, fit.translation


def drive_figures(pairs: Iterable[Pair], solve: Callable[..., Pair]) -> tuple[float, float]:
    """Medians over the pairs of frames: of their points, and of the larger error, in turn or direction."""
    camera = tp.read_calibration(data_path("drive/calib.txt")).cameras[0]
    poses, figures = tp.read_poses(data_path("drive/poses.txt")).poses, []
    for (a, b), pair in zip(pairwise(poses), pairs, strict=True):
        rotation, direction = solve(*pair, camera)
        back = Rotation.from_quat(b[3:]).inv()
        turn = (back * Rotation.from_quat(a[3:]) * Rotation.from_matrix(rotation).inv()).magnitude()
        truth = back.apply(a[:3] - b[:3])
        heading = np.arctan2(np.linalg.norm(np.cross(truth, direction)), truth @ direction)
        figures.append((len(pair[0]), np.degrees(max(turn, heading))))
    count, error = np.median(figures, axis=0)
    return count, error


def _quality(device: str) -> Iterator[str]:
    flows, ours = _flows(device), partial(our_pose, device=device)
    for name, flow in flows.items():
        right, wrong = middlebury_shares(flow)
        yield f"Middlebury, {name:30} {right:.1%} within 1 px, {wrong:.1%} wrong but not lost"
    ways = {"PointTracker": (tracked_pairs(device), ours)}
    for name, flow in flows.items():
        peer = name.startswith("OpenCV")
        ways[name + ", PoseLib" * peer] = _pairs_of(flow), _poselib if peer else ours
    for name, way in ways.items():
        count, error = drive_figures(*way)
        yield f"drive, {name:35} {count:.0f} of 1,000 points followed, a pose error of {error:.3f}°"


_WORK = "optical_flow, 1,000 corners of the drive"
ROWS = [
    GpuRow("G17", _WORK, 0.15, [], _on_gpu),
    GpuRow("J8", "PointTracker.step on the drive, 1,000 points", 0.45, [], _tracking, on_card=False),
    CpuRow("C12", f"{_WORK}, check=None", 2, "calcOpticalFlowPyrLK", _on_cpu),
    Report("flow", "the quality of optical flow, on Middlebury's pairs and on the drive", _quality),
]
