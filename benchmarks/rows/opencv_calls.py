"""Every computing call of `compat.cv2` beside OpenCV's own, at a small and a usual size."""

import os
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any
from unittest import mock

import numpy as np

import tiepoint as tp
from benchmarks.harness import Case, Report, checked_ms, data_path, verdict
from tiepoint.compat import cv2 as ours
from tiepoint.devices.threads import thread_count

Calls = Iterator[tuple[str, Callable[[Any], Any], Callable[[Any], float]]]
"""A name, a call of either module, and a figure of its result on which the two must agree."""

_PHOTOS = {"poor": "frames/a_1080p.png", "rich": "sfm/sceaux/100_7100.JPG"}
_SIZES, _COUNTS = ((320, 240), (1920, 1080)), (100, 2000)
_AGREEMENT = 0.3  # ORB fills a budget that OpenCV leaves partly unused
_CAMERA = np.array([[1000.0, 0, 640], [0, 1000, 480], [0, 0, 1]])


@cache
def _photo(kind: str, size: tuple[int, int], color: bool = False) -> Any:
    import cv2

    photo = tp.read_image(data_path(_PHOTOS[kind]), color=color)
    return cv2.resize(photo, size, interpolation=cv2.INTER_AREA)


def _photos() -> Iterator[tuple[str, Any]]:
    for size in _SIZES:
        for kind in _PHOTOS:
            yield f"{size[1]} rows, {kind} in corners", _photo(kind, size)


def _detector(module: Any, name: str) -> Any:
    return getattr(module if hasattr(module, f"{name}_create") else module.xfeatures2d, f"{name}_create")()


def _detect(name: str, method: str, *arguments: Any) -> Callable[[Any], Any]:
    return lambda cv: getattr(_detector(cv, name), method)(*arguments)


def _features() -> Calls:
    import cv2

    for label, photo in _photos():
        yield f"FAST detect, {label}", _detect("FastFeatureDetector", "detect", photo), len
        for name in ("SIFT", "ORB", "AKAZE"):
            points = _detector(cv2, name).detect(photo)
            yield f"{name} detect, {label}", _detect(name, "detect", photo), len
            for method, argument in (("compute", points), ("detectAndCompute", None)):
                yield f"{name} {method}, {label}", _detect(name, method, photo, argument), _first_length


def _first_length(result: Any) -> int:
    return len(result[0])


def _match(norm: int, mutual: bool, method: str, *arguments: Any) -> Callable[[Any], Any]:
    return lambda cv: getattr(cv.BFMatcher(norm, mutual), method)(*arguments)


def _matching() -> Calls:
    import cv2

    frames = [tp.read_image(data_path(f"frames/{name}_1080p.png")) for name in "ab"]
    for count in _COUNTS:
        for name, norm, radius in (("SIFT", cv2.NORM_L2, 150), ("ORB", cv2.NORM_HAMMING, 40)):
            detector = getattr(cv2, f"{name}_create")(count)
            a, b = (detector.detectAndCompute(frame, None)[1] for frame in frames)
            label = f"{count} of {name}"
            yield f"match, {label}", _match(norm, False, "match", a, b), len
            yield f"match with crossCheck, {label}", _match(norm, True, "match", a, b), len
            yield f"knnMatch, {label}", _match(norm, False, "knnMatch", a, b, 2), len
            yield f"radiusMatch, {label}", _match(norm, False, "radiusMatch", a, b, radius), len


def _function(name: str, *arguments: Any, **named: Any) -> Callable[[Any], Any]:
    return lambda cv: getattr(cv, name)(*arguments, **named)


def _inliers(result: Any) -> int:
    return int(np.count_nonzero(result[-1]))


def _fits() -> Calls:
    """Matches with 0.3 px of noise, of which 30% are wrong."""
    import cv2

    for count in _COUNTS:
        rng = np.random.default_rng(count)
        xyz = rng.uniform((-2, -1.5, 4), (2, 1.5, 8), (count, 3))
        pose = np.column_stack([cv2.Rodrigues(np.array([0.02, -0.1, 0.03]))[0], (0.8, 0.1, 0.1)])
        projections = _CAMERA @ np.eye(3, 4), _CAMERA @ pose
        a, deep = (cv2.perspectiveTransform(xyz[None], matrix)[0] for matrix in projections)
        flat = a @ np.array([[0.95, 0.2], [-0.2, 0.95]]) + (30, -20)
        for b in (deep, flat):
            b += rng.normal(0, 0.3, b.shape)
            b[: 3 * count // 10] = rng.uniform(0, 1000, (3 * count // 10, 2))
        for name in ("findHomography", "estimateAffine2D", "estimateAffinePartial2D"):
            yield f"{name}, {count}", _function(name, a, flat, method=cv2.RANSAC), _inliers
        right = a[count // 2 :], flat[count // 2 :]
        yield f"findHomography by least squares, {count // 2}", _function("findHomography", *right), _inliers
        yield f"findFundamentalMat, {count}", _function("findFundamentalMat", a, deep), _inliers
        yield f"findEssentialMat, {count}", _function("findEssentialMat", a, deep, _CAMERA), _inliers
        essential = cv2.findEssentialMat(a, deep, _CAMERA)[0]
        yield f"recoverPose, {count}", _function("recoverPose", essential, a, deep, _CAMERA), _inliers
        yield f"solvePnPRansac, {count}", _function("solvePnPRansac", xyz, deep, _CAMERA, None), _inliers
        call = _function("triangulatePoints", *projections, a.T.copy(), deep.T.copy())
        yield f"triangulatePoints, {count}", call, lambda points: np.median(points[2] / points[3])


def _pixels() -> Calls:
    import cv2

    for label, photo in _photos():
        yield f"goodFeaturesToTrack, {label}", _function("goodFeaturesToTrack", photo, 1000, 0.01, 8), len
        points, moved = cv2.goodFeaturesToTrack(photo, 1000, 0.01, 8), np.roll(photo, (2, 3), (0, 1))
        call = _function("calcOpticalFlowPyrLK", photo, moved, points, None)
        yield f"calcOpticalFlowPyrLK, {label}", call, lambda result: np.count_nonzero(result[1])
    for size in _SIZES:
        for color in (False, True):
            photo = _photo("rich", size, color)
            for side in (16, size[1] // 3):
                template = photo[100 : 100 + side, 100 : 100 + side].copy()
                call = _function("matchTemplate", photo, template, cv2.TM_CCOEFF_NORMED)
                yield f"matchTemplate, {side}² in {size[1]} rows{', colour' * color}", call, np.argmax


def _agree(figure: Callable[[Any], float], theirs: float, result: Any) -> None:
    assert abs(figure(result) - theirs) <= _AGREEMENT * theirs, (figure(result), theirs)


def _lines(calls: Callable[[], Calls], device: str) -> Iterator[str]:
    import cv2

    cv2.setNumThreads(thread_count())
    with mock.patch.dict(os.environ, TIEPOINT_DEVICE=device):
        for name, call, figure in calls():
            case = Case(partial(call, ours), partial(_agree, figure, figure(call(cv2))), partial(call, cv2))
            our_ms, their_ms = checked_ms(case, seconds=0.1, turns=3)
            assert their_ms is not None
            ratio = their_ms / our_ms
            yield f"{name}: {our_ms:.3f} ms, OpenCV {their_ms:.3f}: {ratio:.1f}x {verdict(ratio >= 1)}"


ROWS = [
    Report(f"cv2-{name}", f"compat.cv2 beside OpenCV: {work}", partial(_lines, calls))
    for name, work, calls in (
        ("features", "detectors", _features),
        ("matching", "BFMatcher, by the count of descriptors", _matching),
        ("fits", "fits and poses, by the count of matches", _fits),
        ("pixels", "corners, flow and templates", _pixels),
    )
]
