"""Matched points: checked, and normalised so that float32 serves wherever their origin lies."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.call import as_array, to_host
from tiepoint.devices.gpu import ceil_div, round_up
from tiepoint.errors import InputError, NoFitError
from tiepoint.geometry.constants import LANES, MAX_MATCHES
from tiepoint.geometry.model import Doubles, Frame

# How many points are looked at to choose a frame.
_FRAME_SAMPLE = 64


def checked_points(xy_a: Any, xy_b: Any) -> Doubles:
    """The matches as (5, N) float64 on the host. The rows are xa, ya, xb, yb and ones."""
    a, b = _checked_xy("xy_a", xy_a), _checked_xy("xy_b", xy_b)
    if len(a) != len(b):
        raise InputError(
            f"xy_a has {len(a)} points and xy_b has {len(b)}; give a row of each for every match"
        )
    if len(a) > MAX_MATCHES:
        raise InputError(f"{len(a):,} matches are too many; give the best {MAX_MATCHES:,} at most")
    points = np.empty((5, len(a)))
    points[:2], points[2:4], points[4] = a.T, b.T, 1
    if not np.isfinite(points).all():
        row, coordinate = np.argwhere(~np.isfinite(points.T))[0]
        raise InputError(f"xy_{'aabb'[coordinate]} is not finite in row {row}; leave that match out")
    return points


def _checked_xy(name: str, value: Any) -> NDArray[Any]:
    xy = to_host(as_array(name, value))
    if xy.shape != (0,) and xy.shape[1:] not in ((2,), (1, 2)):  # the last is OpenCV's
        raise InputError(f"{name} must have the shape (N, 2), not {xy.shape}")
    return xy.reshape(-1, 2)


def best_first(quality: Any, count: int) -> NDArray[np.intp]:
    """The order of the matches by falling quality."""
    values = to_host(as_array("quality", quality)).astype(np.float64)
    if values.shape != (count,):
        raise InputError(f"quality must have a number for each of the {count} matches, not {values.shape}")
    if np.isnan(values).any():
        raise InputError(f"quality is NaN in row {np.isnan(values).argmax()}; give every match a number")
    return np.argsort(-values, kind="stable")


def frames_of(points: Doubles) -> tuple[Frame, Frame]:
    """Frames for a and b. They come from quantiles, which a few wild points cannot move."""
    ranked = np.sort(points[:4, :: ceil_div(points.shape[1], _FRAME_SAMPLE)])
    trimmed = ranked.shape[1] // 8
    low, high = ranked[:, trimmed].tolist(), ranked[:, -1 - trimmed].tolist()
    frames = []
    for name, x, y in (("xy_a", 0, 1), ("xy_b", 2, 3)):
        size = max(high[x] - low[x], high[y] - low[y]) or float(np.ptp(points[x : y + 1], axis=1).max())
        if not size:
            raise NoFitError(f"all the points of {name} are equal; a fit needs points that are spread out")
        frames.append(Frame((low[x] + high[x]) / 2, (low[y] + high[y]) / 2, size))
    return frames[0], frames[1]


def normalised(points: Doubles, a: Frame, b: Frame) -> Doubles:
    """The points in their frames."""
    change = np.zeros(25)
    change[::6] = 1 / a.size, 1 / a.size, 1 / b.size, 1 / b.size, 1
    change[4:20:5] = -a.x / a.size, -a.y / a.size, -b.x / b.size, -b.y / b.size
    return change.reshape(5, 5) @ points


def for_kernels(points: Doubles) -> NDArray[np.float32]:
    """Normalised points as float32, padded to whole vectors with NaN, which agrees with no model."""
    count = points.shape[1]
    padded = np.empty((4, round_up(count, LANES)), np.float32)
    padded[:, :count], padded[:, count:] = points[:4], np.nan
    return padded
