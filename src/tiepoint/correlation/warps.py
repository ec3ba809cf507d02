"""Arithmetic on warps, the (terms, 2, N) polynomials that the package's docstring describes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Warps = NDArray[np.float32]

_AXES = np.eye(2, dtype=np.float32)[..., None]


def recentred(warps: Warps, shift: NDArray[Any]) -> Warps:
    """The same motion, as polynomials about points that lie `shift`, (2, N), from the present ones."""
    if len(warps) == 1 or not np.count_nonzero(shift != 0):
        return warps
    moved, (x, y) = warps.copy(), shift
    moved[0] += warps[1] * x + warps[2] * y
    if len(warps) > 3:
        xx, xy, yy = warps[3:]
        moved[0] += xx * x * x + xy * x * y + yy * y * y
        moved[1] += 2 * xx * x + xy * y
        moved[2] += 2 * yy * y + xy * x
    return moved


def chained(first: Warps, second: Warps) -> Warps:
    """The displacement and gradient of one motion and then another, which starts where the first ends."""
    both = first[:3] + second[:3]
    both[1:] += second[1] * first[1:3, :1] + second[2] * first[1:3, 1:]
    return both


def footprints(warps: Warps, centres: NDArray[Any], subset: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """The least and greatest (x, y), each (2, N), that the subsets reach in the deformed image."""
    middle, half = centres.astype(np.float32), subset // 2
    middle += warps[0]
    sloped = warps[1:3].view(np.uint32).max(initial=0)  # much quicker than any()
    reach = half * (np.abs(warps[1] + _AXES[0]) + np.abs(warps[2] + _AXES[1])) if sloped else half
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
