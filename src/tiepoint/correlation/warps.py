"""Arithmetic on warps, the (terms, 2, N) polynomials that the package's docstring describes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Warps = NDArray[np.float32]


def recentred(warps: Warps, shift: NDArray[Any]) -> Warps:
    """The same motion, as polynomials about points that lie `shift`, (2, N), from the present ones."""
    moved, (x, y) = warps.copy(), shift
    if not shift.any():
        return moved
    moved[0] += warps[1] * x + warps[2] * y
    if len(warps) > 3:
        xx, xy, yy = warps[3:]
        moved[0] += xx * x * x + xy * x * y + yy * y * y
        moved[1] += 2 * xx * x + xy * y
        moved[2] += 2 * yy * y + xy * x
    return moved


def stepped(warps: Warps, offset: NDArray[Any]) -> Warps:
    """The warps after a step of `offset`, (2, N), along the subset's own deformed axes."""
    moved = warps.copy()
    moved[0] += offset + warps[1] * offset[0] + warps[2] * offset[1]
    return moved


def chained(first: Warps, second: Warps) -> Warps:
    """The displacement and gradient of one motion and then another, which starts where the first ends."""
    both = first[:3] + second[:3]
    both[1:] += second[1] * first[1:3, :1] + second[2] * first[1:3, 1:]
    return both


def footprints(warps: Warps, centres: NDArray[Any], subset: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """The least and greatest (x, y), each (2, N), that the subsets reach in the deformed image."""
    axes = np.eye(2, dtype=np.float32)[..., None] + warps[1:3]
    middle, reach = centres.astype(np.float32) + warps[0], np.abs(axes, out=axes).sum(0) * (subset // 2)
    return middle - reach, middle + reach


def from_motion(displacement: NDArray[Any], gradient: NDArray[Any], terms: int) -> Warps:
    """Warps from (N, 2) displacements and (N, 2, 2) gradients."""
    warps = np.zeros((terms, 2, len(displacement)), np.float32)
    with np.errstate(over="ignore"):
        warps[0], warps[1:3] = displacement.T, gradient.T
    return warps


def from_matrix(matrix: NDArray[Any], xy: NDArray[np.float64], terms: int) -> Warps:
    """The warps that a 3 × 3 transform gives points."""
    mapped = xy @ matrix[:, :2].T + matrix[:, 2]
    with np.errstate(divide="ignore", invalid="ignore"):
        moved = mapped[:, :2] / mapped[:, 2:]
        jacobian = (matrix[:2, :2] - moved[:, :, None] * matrix[2, :2]) / mapped[:, 2:, None]
    return from_motion(moved - xy, jacobian - np.eye(2), terms)
