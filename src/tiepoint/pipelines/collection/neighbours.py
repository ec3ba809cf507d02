"""A patch that did not settle tries again in the shape of its neighbours that did."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu.jit import f32, f64, helper, i64, kernel
from tiepoint.devices.cpu.signatures import In1, In2, Out3
from tiepoint.pipelines.collection.patch_kernels import PHOTO

_NEIGHBOURS = 5


def borrow_gradients(
    points: NDArray[np.float32],
    anchors: NDArray[np.float32],
    settled: NDArray[np.bool_],
    gradient: NDArray[np.float64],
) -> None:
    """Give each failed point the median gradient of the nearest settled ones with anchors in its photo."""
    _borrow(points, anchors, np.lexsort((points[:, 1], anchors[:, PHOTO])), settled, gradient)


@kernel
def _borrow(
    points: In2[f32], anchors: In2[f32], order: In1[i64], settled: In1[np.bool_], gradient: Out3[f64]
) -> None:
    """In `order`, points follow their anchors' photos and then y, so a search can stop early each way."""
    squares, nearest = np.empty(_NEIGHBOURS, f64), np.empty(_NEIGHBOURS, i64)
    values, sources = np.empty(_NEIGHBOURS, f64), np.empty(_NEIGHBOURS, i64)
    for place in range(len(order)):
        row = order[place]
        if settled[row]:
            continue
        squares[:] = np.inf
        for step in range(-1, 2, 2):
            at = place + step
            while 0 <= at < len(order) and anchors[order[at], PHOTO] == anchors[row, PHOTO]:
                other, at = order[at], at + step
                dx, dy = f64(points[other, 0] - points[row, 0]), f64(points[other, 1] - points[row, 1])
                if dy * dy >= squares[-1]:
                    break
                if settled[other]:
                    _keep_least(squares, nearest, dx * dx + dy * dy, other)
        for entry in range(4 if squares[-1] < np.inf else 0):
            values[:] = np.inf
            for other in nearest:
                _keep_least(values, sources, gradient[other, entry // 2, entry % 2], other)
            gradient[row, entry // 2, entry % 2] = values[_NEIGHBOURS // 2]


@helper
def _keep_least(keys: Any, rows: Any, key: Any, row: Any) -> None:
    """Insert a row among those with the least keys, which are in order."""
    for at in range(len(keys)):
        if key < keys[at]:
            keys[at], rows[at], key, row = key, row, keys[at], rows[at]
