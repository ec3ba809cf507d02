"""Frames with known rigid motion, and OpenCV's ECC on them, for the tests and the benchmarks."""

from typing import Any

import cv2
import numpy as np
from scipy import ndimage

from benchmarks.homographies import corners, distances


def rigid(shape: tuple[int, int], degrees: float, shift: Any) -> Any:
    """A turn about the image's centre, and then a shift."""
    matrix, centre = np.eye(3), (np.array(shape[::-1]) - 1) / 2
    c, s = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    matrix[:2, :2] = (c, -s), (s, c)
    matrix[:2, 2] = centre + shift - matrix[:2, :2] @ centre
    return matrix


def faint(scene: Any) -> Any:
    """The scene blurred by 6 pixels, at 15% of its contrast."""
    return 128 + 0.15 * (ndimage.gaussian_filter(scene / 1.0, 6) - 128)


def view(scene: Any, shape: tuple[int, int], matrix: Any, seed: int, noise: float = 2) -> Any:
    """The middle of a scene, moved by a matrix, in bytes with noise."""
    rows, columns = np.indices(shape)
    x, y, w = np.tensordot(np.linalg.inv(matrix), [columns, rows, np.ones(shape)], 1)
    top, left = np.subtract(scene.shape, shape) // 2
    seen = ndimage.map_coordinates(scene / 1.0, [y / w + top, x / w + left], order=5, mode="mirror")
    return (seen + np.random.default_rng(seed).normal(0, noise, shape)).round().clip(0, 255).astype(np.uint8)


def corner_error(matrix: Any, truth: Any, shape: tuple[int, int]) -> float:
    """That of the worst corner."""
    return float(distances(matrix, truth, corners(shape)).max())


def by_ecc(reference: Any, frame: Any) -> Any:
    """ECC's rigid matrix from no motion, or None if it gives up."""
    until = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 200, 1e-6
    try:
        _, rows = cv2.findTransformECC(
            reference, frame, np.eye(2, 3, dtype="f4"), cv2.MOTION_EUCLIDEAN, until
        )
    except cv2.error:
        return None
    return np.vstack([rows, (0, 0, 1)])
