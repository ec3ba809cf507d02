"""The homography: the map between two views of a plane, or two views from one place.

Its error is the forward transfer error, the distance in b between a match's point and where the matrix
sends its partner.
"""

import math
from typing import Any

import numpy as np

from tiepoint.devices.device import Array, DeviceLike
from tiepoint.geometry import gpu
from tiepoint.geometry.fit import Fit
from tiepoint.geometry.model import Doubles, Frame, Model
from tiepoint.geometry.ransac import Options, find


def find_homography(
    xy_a: Array,
    xy_b: Array,
    *,
    threshold: float = 3.0,
    confidence: float = 0.9999,
    max_iterations: int = 10_000,
    seed: int = 0,
    quality: Array | None = None,
    check_chance: bool = True,
    device: DeviceLike = "auto",
) -> Fit:
    """Fit a homography from a to b to matches of which many may be wrong.

    Args:
        xy_a: (N, 2) points as (x, y), in any units and about any origin.
        xy_b: (N, 2) points; row i matches row i of `xy_a`.
        threshold: The largest distance in b, in its units, between an inlier and its mapped partner.
        confidence: Stop once a sample of inliers has been drawn with this probability; 1 never stops early.
        max_iterations: The most samples of four matches to draw.
        seed: Chooses the samples, which are the same on every device.
        quality: (N,) numbers, higher for matches more likely to be right, which are then tried first.
        check_chance: Refuse a model whose support random matches could give. Four matches are not tested.
        device: Where to compute.

    Returns:
        The fit, with ``matrix[2, 2] == 1``.

    Raises:
        NoFitError: The matches are too few or degenerate, or agree no better than chance.
        InputError: A point is not finite, the arrays do not pair up, or an option is out of range.

    Example:
        >>> a = np.random.default_rng(0).uniform(0, 500, (100, 2))
        >>> b = 2 * a + (10, 20)
        >>> b[:30] = b[:30][::-1]  # thirty wrong matches
        >>> fit = find_homography(a, b)
        >>> int(fit.inliers.sum()), fit.matrix[:2, 2].round(6).tolist()
        (70, [10.0, 20.0])
    """
    options = Options(threshold, confidence, max_iterations, seed, check_chance)
    return find(HOMOGRAPHY, xy_a, xy_b, options, quality, device)


def _restore(matrix: Doubles, a: Frame, b: Frame) -> Doubles:
    restored = b.restoring().dot(matrix).dot(a.normalising())
    # Where a's origin goes exactly to infinity, a rounding error's worth moves it off.
    restored[2, 2] = corner = restored[2, 2] or a.size * math.ulp(1)
    return np.asarray(restored / corner)


def _errors(matrix: Doubles, points: Doubles) -> Doubles:
    widened = np.zeros((3, 5))
    widened[:, :2], widened[:, 4] = matrix[:, :2], matrix[:, 2]
    x, y, w = widened @ points
    dx, dy = x / w - points[2], y / w - points[3]
    return np.asarray(np.sqrt(dx * dx + dy * dy))


def _least_squares(points: Doubles) -> Doubles:
    """The direct linear transform, which is as good as any for the nearly exact points that it gets."""
    a = points[[0, 1, 4]].T
    zeros = np.zeros_like(a)
    equations = np.block([[a, zeros, -points[2, :, None] * a], [zeros, a, -points[3, :, None] * a]])
    return np.asarray(np.linalg.svd(np.linalg.qr(equations, mode="r"))[2][-1].reshape(3, 3))


def _chance(errors: Any, area: float) -> Any:
    return math.pi / area * errors**2


HOMOGRAPHY = Model(
    name="homography",
    sample_size=4,
    solutions=1,
    parameters=8,
    residuals=2,
    degeneracy="collinear or repeated points, or an order that no view of a plane gives",
    restore=_restore,
    errors=_errors,
    least_squares=_least_squares,
    chance=_chance,
)
PROGRAMS = (gpu.program(HOMOGRAPHY),)
