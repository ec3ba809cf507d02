"""`goodFeaturesToTrack` and `calcOpticalFlowPyrLK`, around `Corners` and `optical_flow`."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tiepoint as tp
from tiepoint import checks
from tiepoint.compat.cv2 import constants as cv
from tiepoint.compat.cv2.arguments import grey, offered, optional_array, required_image, truth, written_to
from tiepoint.compat.cv2.errors import NotOfferedError
from tiepoint.compat.cv2.handover import Matrix, like_opencv, overloaded
from tiepoint.devices.cpu.jit import f32, helper, parallel_kernel, u8
from tiepoint.devices.cpu.signatures import In2, Out1
from tiepoint.devices.cpu.simd import absolute, convert, lane_numbers, load, select, splat, total
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.errors import InputError
from tiepoint.features.corners.settings import MAX_BLOCK, MAX_DISTANCE
from tiepoint.flow.settings import MAX_LEVELS, MAX_WINDOW

_LANES = 8


def _corners(
    image: Any,
    maxCorners: int,
    qualityLevel: float,
    minDistance: float,
    corners: Any = None,
    mask: Matrix = None,
    blockSize: int = 3,
    useHarrisDetector: Any = False,
    k: float = 0.04,
) -> NDArray[np.float32] | None:
    """(N, 1, 2) corners of a grey image, on whole pixels and the strongest first, or None."""
    if truth("useHarrisDetector", useHarrisDetector):
        raise NotOfferedError("tiepoint does not offer useHarrisDetector")
    offered("blockSize", blockSize, dict.fromkeys(range(3, MAX_BLOCK + 1, 2)), f"odd sizes up to {MAX_BLOCK}")
    if checks.number("minDistance", minDistance, 0) > MAX_DISTANCE:
        raise NotOfferedError(f"tiepoint does not offer a minDistance above {MAX_DISTANCE}")
    if (pixels := required_image("image", image)).shape[2] != 1:
        raise InputError(f"image must be grey, not of {pixels.shape[2]} channels; convert it with cvtColor")
    detector = tp.Corners(
        max_features=maxCorners if checks.integer("maxCorners", maxCorners) > 0 else None,
        min_distance=minDistance,
        quality=min(checks.number("qualityLevel", qualityLevel, 0, above=True), 1),
        block=blockSize,
        subpixel=False,
    )
    mask = optional_array("mask", mask)
    found = detector.extract(pixels[..., 0], None if mask is None else np.atleast_3d(mask)[..., 0])
    return written_to(corners, found.xy[:, None]) if len(found) else None


def _corners_by_gradient(
    image: Any,
    maxCorners: int,
    qualityLevel: float,
    minDistance: float,
    mask: Any,
    blockSize: int,
    gradientSize: int,
    corners: Any = None,
    useHarrisDetector: Any = False,
    k: float = 0.04,
) -> NDArray[np.float32] | None:
    offered("gradientSize", gradientSize, {3: None}, "only 3")
    return _corners(image, maxCorners, qualityLevel, minDistance, corners, mask, blockSize, useHarrisDetector)


goodFeaturesToTrack = overloaded("goodFeaturesToTrack", _corners, _corners_by_gradient)


@like_opencv
@np.errstate(over="ignore", invalid="ignore")  # a point that is not finite is lost
def calcOpticalFlowPyrLK(
    prevImg: Any,
    nextImg: Any,
    prevPts: Any,
    nextPts: Any,
    status: Any = None,
    err: Any = None,
    winSize: Any = (21, 21),
    maxLevel: int = 3,
    criteria: Any = (3, 30, 0.01),
    flags: int = 0,
    minEigThreshold: float = 1e-4,
) -> tuple[Any, Any, Any]:
    """The points in the next frame, (N, 1) ones for those found, and their windows' mean difference.

    tiepoint has its own limits for convergence and texture, in place of `criteria` and `minEigThreshold`.
    """
    guessed = offered(
        "flags", flags, {0: False, cv.OPTFLOW_USE_INITIAL_FLOW: True}, "OPTFLOW_USE_INITIAL_FLOW"
    )
    width, height = checks.shape("winSize", winSize, 1 << 30)
    if width != height or not 3 <= width <= MAX_WINDOW or isinstance(prevImg, list | tuple):
        raise NotOfferedError(f"tiepoint offers no pyramids, and only a square winSize up to {MAX_WINDOW}")
    frames = [_frame("prevImg", prevImg), _frame("nextImg", nextImg)]
    if (given := optional_array("prevPts", prevPts)) is None:
        return None, None, None
    if given.shape[-1:] != (2,):
        raise InputError(f"prevPts must have the shape (N, 1, 2) or (N, 2), not {given.shape}")
    start, guess = np.ascontiguousarray(given, np.float32).reshape(-1, 2), None
    if guessed:
        if (guess := optional_array("nextPts", nextPts)) is None or guess.size != start.size:
            raise InputError("with OPTFLOW_USE_INITIAL_FLOW, nextPts must have a guess for each of prevPts")
        guess = guess.reshape(-1, 2) - start
    levels = min(checks.integer("maxLevel", maxLevel, 0) + 1, MAX_LEVELS)
    options: dict[str, Any] = {"window": width | 1, "levels": levels, "check": None, "min_score": -1}
    tracks = tp.optical_flow(frames[0], frames[1], start, guess=guess, **options)
    end, differences = (start + tracks.displacement).astype(np.float32), np.empty(len(start), np.float32)
    in_parallel(_mean_differences, len(end), *frames, start, end, width | 1, differences, grain=128)
    lost = np.flatnonzero(~tracks.ok)
    end[lost] = _where_lost(start[lost], tracks.status[lost] == tp.Status.EDGE, frames[0].shape)
    found = tracks.ok.view(np.uint8)[:, None]
    return (
        written_to(nextPts, end.reshape(given.shape)),
        written_to(status, found),
        written_to(err, differences[:, None]),
    )


def _frame(name: str, image: Any) -> NDArray[np.uint8]:
    pixels = required_image(name, image)
    if pixels.dtype != np.uint8:
        raise InputError(f"{name} must be uint8, not {pixels.dtype}; tiepoint.optical_flow takes any type")
    return np.ascontiguousarray(grey(pixels))


def _where_lost(start: NDArray[Any], gone: NDArray[np.bool_], shape: tuple[int, ...]) -> NDArray[Any]:
    """Many scripts read no status. So as in OpenCV a point stays, or if it has gone lies beyond an edge."""
    beyond = np.array([[-2, -2], [shape[1] + 1, shape[0] + 1]])
    margins = np.hstack([start - beyond[0], beyond[1] - start])
    rows = np.flatnonzero(gone & (margins.min(axis=1, initial=np.inf) > 0))
    nearest = margins[rows].argmin(axis=1)
    start[rows, nearest % 2] = beyond.ravel()[nearest]
    return start


@helper
def _sampled(image: Any, at: int, right: Any, down: Any) -> Any:
    pitch = image.shape[1]
    top, below = convert(load(image, at, _LANES), f32), convert(load(image, at + pitch, _LANES), f32)
    top += (convert(load(image, at + 1, _LANES), f32) - top) * right
    below += (convert(load(image, at + pitch + 1, _LANES), f32) - below) * right
    return top + (below - top) * down


@parallel_kernel
def _mean_differences(
    first: int,
    stop: int,
    a: In2[u8],
    b: In2[u8],
    start: In2[f32],
    end: In2[f32],
    window: int,
    means: Out1[f32],
) -> None:
    """Over the part of each window that lies in both frames, which is nothing for a lost point."""
    (height, width), half = a.shape, window // 2
    for i in range(first, stop):
        means[i] = 0
        if not abs(end[i, 0]) + abs(end[i, 1]) < 2 * (width + height):
            continue
        xa, ya = math.floor(start[i, 0]), math.floor(start[i, 1])
        xb, yb = math.floor(end[i, 0]), math.floor(end[i, 1])
        left, right = max(-half, -min(xa, xb)), min(half + 1, width - 1 - max(xa, xb))
        top, bottom = max(-half, -min(ya, yb)), min(half + 1, height - 1 - max(ya, yb))
        # A row is read in whole vectors, which in the frame's last rows would run past its end.
        while bottom > top and (max(ya, yb) + bottom) * width + max(xa, xb) + right + _LANES > a.size:
            bottom -= 1
        sums = splat(f32(0), _LANES)
        for y in range(top, bottom):
            for x in range(left, right, _LANES):
                before = _sampled(a, (ya + y) * width + xa + x, f32(start[i, 0] - xa), f32(start[i, 1] - ya))
                after = _sampled(b, (yb + y) * width + xb + x, f32(end[i, 0] - xb), f32(end[i, 1] - yb))
                sums += select(lane_numbers(_LANES) < right - x, absolute(after - before), 0)
        if right > left and bottom > top:
            means[i] = total(sums) / ((right - left) * (bottom - top))
