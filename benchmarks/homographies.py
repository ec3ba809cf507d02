"""Points under a homography, by its definition, for the tests and the benchmarks."""

from typing import Any

import numpy as np


def mapped(matrix: Any, xy: Any) -> Any:
    points = xy @ matrix[:, :2].T + matrix[:, 2]
    return points[:, :2] / points[:, 2:]


def distances(matrix: Any, truth: Any, xy: Any) -> Any:
    """How far each point lands from where the truth takes it."""
    return np.linalg.norm(mapped(matrix, xy) - mapped(truth, xy), axis=1)


def corners(shape: tuple[int, int]) -> Any:
    """The centres of an image's four outermost pixels."""
    return np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (np.array(shape[::-1]) - 1.0)
