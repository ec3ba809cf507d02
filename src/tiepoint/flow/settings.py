"""The checked options of optical flow, and the tables that follow from them."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint import checks
from tiepoint.devices.sizes import round_up
from tiepoint.errors import InputError
from tiepoint.flow.constants import LANES
from tiepoint.primitives.plane import SLACK, Plane, padded_plane

# The largest window's template fills a GPU's shared memory.
MAX_WINDOW, MAX_LEVELS, MAX_POINTS = 81, 16, 1 << 24
NO_CHECK = -1.0
_SMALLEST_SIDE = 12
# The sigmas of a window's weights, in windows: on the finest level, and on the others.
_SIGMAS = 0.2, 0.45


class Settings(NamedTuple):
    """The options of `optical_flow`, as the kernels take them."""

    window: int
    levels: int
    check: float
    min_score: float


def checked_settings(window: Any, levels: Any, check: Any, min_score: Any) -> Settings:
    """Settings from a caller's options, or InputError."""
    try:
        return _remembered_settings(window, levels, check, min_score)
    except TypeError:  # an option that cannot be hashed, which the checks will name
        return _remembered_settings.__wrapped__(window, levels, check, min_score)


@lru_cache(maxsize=32, typed=True)
def _remembered_settings(window: Any, levels: Any, check: Any, min_score: Any) -> Settings:
    if not checks.integer("window", window, 3, MAX_WINDOW) % 2:
        raise InputError(f"window must be odd, so that it has a centre, not {window}")
    return Settings(
        int(window),
        checks.integer("levels", levels, 1, MAX_LEVELS),
        NO_CHECK if check is None else checks.number("check", check, 0, 1e9, above=True),
        checks.number("min_score", min_score, -1, 1),
    )


class Layout(NamedTuple):
    """A pyramid in one float32 array. Its first plane is the frame's intensity, without gaps between rows."""

    planes: tuple[Plane, ...]
    table: NDArray[np.int64]
    size: int


@lru_cache(maxsize=32)
def layout_of(shape: tuple[int, int], levels: int) -> Layout:
    """With as many of the levels as fit."""
    planes, (height, width) = [Plane(0, shape[1], *shape)], shape
    while (
        len(planes) < levels and min(height := (height + 1) // 2, width := (width + 1) // 2) >= _SMALLEST_SIDE
    ):
        planes.append(padded_plane(round_up(planes[-1].end + SLACK, SLACK), height, width))
    return Layout(tuple(planes), np.array(planes, np.int64), planes[-1].end + SLACK)


@lru_cache(maxsize=32)
def window_weights(window: int) -> NDArray[np.float32]:
    """Along one side of a window, and then zeros: a row for the finest level and one for the others."""
    offsets = np.arange(window) - window // 2
    # No window is narrowed to less than a few pixels. The rounding hides how the host's exp rounds.
    sigmas = np.maximum(np.array(_SIGMAS) * window, 2)[:, None]
    weights = np.rint(1024 * np.exp(-0.5 * (offsets / sigmas) ** 2)) / 1024
    return np.pad(weights, ((0, 0), (0, LANES))).astype(np.float32)
