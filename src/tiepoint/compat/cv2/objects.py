"""`KeyPoint` and `DMatch`: OpenCV's where it is installed, and how to make and read many of them.

Making them can take longer than finding them. ``starmap`` over a ``zip`` of memory views is the cheapest way
to call a constructor: no list is built, and one tuple of arguments serves every call.
"""

from collections.abc import Sequence
from itertools import chain, starmap
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.compat.cv2.installed import opencv
from tiepoint.errors import InputError

_FARTHEST = float(np.finfo(np.float32).max)


class PlainKeyPoint:
    """Stands in for OpenCV's KeyPoint."""

    __slots__ = ("angle", "class_id", "octave", "pt", "response", "size")

    def __init__(
        self,
        x: float = 0.0,
        y: float = 0.0,
        size: float = 0.0,
        angle: float = -1.0,
        response: float = 0.0,
        octave: int = 0,
        class_id: int = -1,
    ) -> None:
        self.pt, self.size, self.angle = (x, y), size, angle
        self.response, self.octave, self.class_id = response, octave, class_id


class PlainDMatch:
    """Stands in for OpenCV's DMatch: (queryIdx, trainIdx, distance), or with imgIdx before the distance."""

    __slots__ = ("distance", "imgIdx", "queryIdx", "trainIdx")

    def __init__(
        self,
        _queryIdx: int = -1,
        _trainIdx: int = -1,
        _imgIdx: Any = None,
        _distance: float | None = None,
    ) -> None:
        if _distance is None:
            _imgIdx, _distance = None, _FARTHEST if _imgIdx is None else _imgIdx
        self.queryIdx, self.trainIdx, self.distance = _queryIdx, _trainIdx, _distance
        self.imgIdx = -1 if _imgIdx is None else _imgIdx


KeyPoint: Any = opencv.KeyPoint if opencv else PlainKeyPoint
DMatch: Any = opencv.DMatch if opencv else PlainDMatch

KeyPoints = tuple[Any, ...]
DMatches = tuple[Any, ...]


def _rows(columns: Sequence[NDArray[Any]]) -> "zip[tuple[Any, ...]]":
    return zip(*(column.data for column in columns), strict=True)


def make_keypoints(xy: NDArray[Any], *columns: NDArray[Any]) -> KeyPoints:
    """From positions, then as many as are given of size, angle, response, octave and class_id."""
    return tuple(starmap(KeyPoint, _rows([*xy.T, *columns])))


def make_dmatches(
    queries: NDArray[Any], trains: NDArray[Any], images: NDArray[Any], distances: NDArray[Any]
) -> DMatches:
    """From the columns queryIdx, trainIdx, imgIdx and distance."""
    # OpenCV reaches its constructor of four arguments only by failing at the others, at six times the cost.
    matches = tuple(starmap(DMatch, _rows([queries, trains, distances])))
    for match, image in zip(matches, images.data, strict=True):
        match.imgIdx = image
    return matches


def read_keypoints(keypoints: Any) -> tuple[KeyPoints, NDArray[np.float64]]:
    """A caller's keypoints as a tuple, and as (5, N) rows of x, y, size, angle and octave."""
    try:
        keypoints = () if keypoints is None else tuple(keypoints)
        xy = np.fromiter(chain.from_iterable(map(attrgetter("pt"), keypoints)), float).reshape(-1, 2)
        rest = [np.fromiter(map(attrgetter(name), keypoints), float) for name in ("size", "angle", "octave")]
        return keypoints, np.array([*xy.T, *rest])
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"keypoints must be a sequence of KeyPoint: {error}") from error
