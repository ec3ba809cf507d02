"""An upright photo's features as a database has them. One kernel spares the thread that feeds a GPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu.jit import f32, f64, kernel
from tiepoint.devices.cpu.signatures import In1, In2, Out2
from tiepoint.features.record import Features
from tiepoint.primitives.elementary.cpu import unit_vector


def as_stored(
    features: Features, turns: int, shrunk: tuple[int, ...], scales: NDArray[np.float64]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The `points` and `keypoints` of a `Photo` that `turns` set upright. `scales` is its `enlargement`."""
    columns: Any = features.xy, features.size, features.angle, features.response
    columns = tuple(np.ascontiguousarray(column, np.float32) for column in columns)
    points, keypoints = np.empty((len(features), 5), np.float32), np.empty((len(features), 6), np.float32)
    _turn_back(columns, turns, shrunk, scales, points, keypoints)
    return points, keypoints


@kernel
def _turn_back(
    columns: tuple[In2[f32], In1[f32], In1[f32], In1[f32]],
    turns: int,
    shrunk: tuple[int, int],
    scales: In1[f64],
    points: Out2[f32],
    keypoints: Out2[f32],
) -> None:
    """Keypoints are x, y and the 2 × 2 matrix of scale (half our size) and angle, in the file's pixels."""
    xy, sizes, angles, responses = columns
    for at in range(len(points)):
        x, y, angle, point, row = xy[at, 0], xy[at, 1], angles[at], points[at], keypoints[at]
        for turn in range(turns, 0, -1):  # a quarter at a time
            x, y, angle = f32(shrunk[turn % 2] - 1) - y, x, angle + f32(90)
            angle -= f32(360) * np.floor(angle / f32(360))
        point[0], point[1], point[2], point[3], point[4] = x, y, sizes[at], angle, responses[at]
        (cos, sin), radius = unit_vector(angle), f64(sizes[at]) / 2
        row[0], row[1] = (x + f32(0.5)) * scales[0], (y + f32(0.5)) * scales[1]
        row[2], row[3] = radius * cos * scales[0], -radius * sin * scales[0]
        row[4], row[5] = radius * sin * scales[1], radius * cos * scales[1]
