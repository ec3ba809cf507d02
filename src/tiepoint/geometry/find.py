"""The public functions that fit a model to one set of matches."""

from collections.abc import Callable
from typing import Any, cast

from tiepoint.devices.device import Array, DeviceLike
from tiepoint.geometry import gpu
from tiepoint.geometry.fit import Fit
from tiepoint.geometry.model import Model
from tiepoint.geometry.models.absolute_pose import ABSOLUTE_POSE
from tiepoint.geometry.models.affine import AFFINE
from tiepoint.geometry.models.fundamental import FUNDAMENTAL
from tiepoint.geometry.models.homography import HOMOGRAPHY
from tiepoint.geometry.models.relative_pose import RELATIVE_POSE
from tiepoint.geometry.models.rigid import RIGID
from tiepoint.geometry.models.similarity import SIMILARITY
from tiepoint.geometry.models.translation import TRANSLATION
from tiepoint.geometry.options import Options

MODELS = {model.name: model for model in (HOMOGRAPHY, AFFINE, SIMILARITY, RIGID, TRANSLATION, FUNDAMENTAL)}
# What two images can have, and every model.
TWO_VIEW_MODELS = MODELS | {RELATIVE_POSE.name: RELATIVE_POSE}
ALL_MODELS = TWO_VIEW_MODELS | {ABSOLUTE_POSE.name: ABSOLUTE_POSE}
PROGRAMS = tuple(map(gpu.program, ALL_MODELS.values()))


def declare_kernels(model: Model) -> None:
    """Say that a fit on the CPU will follow, so that a missing kernel is compiled beside earlier ones."""
    from tiepoint.geometry import fitting

    fitting.declare_kernels(model)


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
        >>> import numpy as np
        >>> a = np.random.default_rng(0).uniform(0, 500, (100, 2))
        >>> b = 2 * a + (10, 20)
        >>> b[:30] = b[:30][::-1]  # thirty wrong matches
        >>> fit = find_homography(a, b)
        >>> int(fit.inliers.sum()), fit.matrix[:2, 2].round(6).tolist()
        (70, [10.0, 20.0])
    """
    options = Options(threshold, confidence, max_iterations, seed, check_chance)
    return _find(HOMOGRAPHY, xy_a, xy_b, quality, options, device)


def find_affine(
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
    """Fit an affine transform from a to b, whose matrix ends in the row (0, 0, 1). Three matches fix it.

    The arguments and errors are those of `find_homography`.

    Example:
        >>> fit = find_affine([[0, 0], [10, 0], [0, 10]], [[5, 7], [25, 8], [6, 37]])
        >>> fit.matrix.round(6).tolist()
        [[2.0, 0.1, 5.0], [0.1, 3.0, 7.0], [0.0, 0.0, 1.0]]
    """
    options = Options(threshold, confidence, max_iterations, seed, check_chance)
    return _find(AFFINE, xy_a, xy_b, quality, options, device)


def find_similarity(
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
    """Fit a turn, a scale and a shift from a to b: [[c, -s, x], [s, c, y], [0, 0, 1]]. Two matches fix it.

    The arguments and errors are those of `find_homography`, but the points may lie on a line.

    Example:
        >>> fit = find_similarity([[0, 0], [10, 0]], [[5, 7], [35, 47]])
        >>> fit.matrix.round(6).tolist()
        [[3.0, -4.0, 5.0], [4.0, 3.0, 7.0], [0.0, 0.0, 1.0]]
    """
    options = Options(threshold, confidence, max_iterations, seed, check_chance)
    return _find(SIMILARITY, xy_a, xy_b, quality, options, device)


def find_rigid(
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
    """Fit a turn and a shift from a to b, which keep lengths. Two matches fix it.

    The arguments and errors are those of `find_similarity`.

    Example:
        >>> fit = find_rigid([[0, 0], [50, 0]], [[5, 7], [35, 47]])
        >>> fit.matrix.round(6).tolist()
        [[0.6, -0.8, 5.0], [0.8, 0.6, 7.0], [0.0, 0.0, 1.0]]
    """
    options = Options(threshold, confidence, max_iterations, seed, check_chance)
    return _find(RIGID, xy_a, xy_b, quality, options, device)


def find_translation(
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
    """Fit a shift from a to b: [[1, 0, x], [0, 1, y], [0, 0, 1]]. A sample is one match.

    The arguments and errors are those of `find_similarity`. The points must not all be equal.

    Example:
        >>> find_translation([[0, 0], [50, 0]], [[5, 7], [55, 7]]).matrix[:2, 2].round(6).tolist()
        [5.0, 7.0]
    """
    options = Options(threshold, confidence, max_iterations, seed, check_chance)
    return _find(TRANSLATION, xy_a, xy_b, quality, options, device)


def find_fundamental(
    xy_a: Array,
    xy_b: Array,
    *,
    threshold: float = 1.0,
    confidence: float = 0.9999,
    max_iterations: int = 10_000,
    seed: int = 0,
    quality: Array | None = None,
    check_chance: bool = True,
    device: DeviceLike = "auto",
) -> Fit:
    """Fit the fundamental matrix of two views of a rigid scene: bᵀ F a = 0, with rank 2 and unit norm.

    The arguments and errors are those of `find_homography`, but `threshold` limits the Sampson distance, and
    a sample is seven matches. A dominant plane does not mislead it. If the scene is only a plane, or the
    camera only turned, many matrices fit and it returns one, whose epipoles mean nothing.

    Example:
        >>> import numpy as np
        >>> random = np.random.default_rng(0)
        >>> a = random.uniform(0, 500, (100, 2))
        >>> b = a + random.uniform(5, 50, (100, 1)) * (1, 0)  # a step sideways
        >>> b[:30, 1] += random.uniform(10, 200, 30)  # thirty wrong matches
        >>> int(find_fundamental(a, b).inliers.sum())
        70
    """
    options = Options(threshold, confidence, max_iterations, seed, check_chance)
    return _find(FUNDAMENTAL, xy_a, xy_b, quality, options, device)


def _find(model: Model, xy_a: Any, xy_b: Any, quality: Any, options: Options, device: DeviceLike) -> Fit:
    from tiepoint.geometry import single

    return cast(Fit, single.fit_one(model, xy_a, xy_b, quality, options, device))


FINDERS: dict[str, Callable[..., Fit]] = {
    "homography": find_homography,
    "affine": find_affine,
    "similarity": find_similarity,
    "rigid": find_rigid,
    "translation": find_translation,
    "fundamental": find_fundamental,
}
