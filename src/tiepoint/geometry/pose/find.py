"""The public functions that fit a camera's pose."""

from typing import Any, cast

from tiepoint.cameras.camera import Camera, as_camera
from tiepoint.devices.device import Array, DeviceLike
from tiepoint.geometry.model import Model
from tiepoint.geometry.models.absolute_pose import ABSOLUTE_POSE
from tiepoint.geometry.models.relative_pose import RELATIVE_POSE
from tiepoint.geometry.options import MAX_UNCERTAINTY, Options
from tiepoint.geometry.pose.fit import PoseFit


def find_relative_pose(
    xy_a: Array,
    xy_b: Array,
    camera_a: Camera | Array,
    camera_b: Camera | Array | None = None,
    *,
    threshold: float = 1.0,
    confidence: float = 0.9999,
    max_iterations: int = 10_000,
    seed: int = 0,
    quality: Array | None = None,
    check_chance: bool = True,
    max_uncertainty: float | None = MAX_UNCERTAINTY,
    device: DeviceLike = "auto",
) -> PoseFit:
    """Find how a calibrated camera turned and which way it moved, from matches of which many may be wrong.

    Args:
        xy_a: (N, 2) pixels as (x, y), as the lens shows them.
        xy_b: (N, 2) pixels; row i matches row i of `xy_a`.
        camera_a: The camera of image a, or the 3 × 3 matrix of a pinhole without distortion.
        camera_b: That of image b. If None, it is the same.
        threshold: The largest Sampson distance of an inlier, in pixels.
        confidence: As in `find_homography`.
        max_iterations: The most samples of five matches to draw.
        seed: Chooses the samples, which are the same on every device.
        quality: (N,) numbers, higher for matches more likely to be right, which are then tried first.
        check_chance: Refuse a pose whose support random matches could give.
        max_uncertainty: Refuse a pose whose `uncertainty` is more degrees than this. None refuses none.
        device: Where to compute.

    Returns:
        The pose, with ``X_b = rotation @ X_a + translation``. The translation has length 1, or is zero if the
        camera only turned. Five matches are not tested, and give one of the poses through them.

    Raises:
        NoFitError: The matches are too few or degenerate, agree no better than chance, or leave the pose in
            doubt, as a plane can.
        InputError: A point is not finite, the arrays do not pair up, or a camera or an option is wrong.

    Example:
        >>> import numpy as np
        >>> camera = tp.Camera([[500, 0, 320], [0, 500, 240], [0, 0, 1]])
        >>> xyz = np.random.default_rng(0).uniform((-2, -2, 4), (2, 2, 9), (100, 3))
        >>> fit = find_relative_pose(camera.project(xyz), camera.project(xyz + (0.3, 0, 0.4)), camera)
        >>> fit.translation[::2].round(6).tolist()
        [0.6, 0.8]
    """
    first = as_camera("camera_a", camera_a)
    cameras = first, first if camera_b is None else as_camera("camera_b", camera_b)
    options = Options(threshold, confidence, max_iterations, seed, check_chance, max_uncertainty, cameras)
    return _find(RELATIVE_POSE, xy_a, xy_b, quality, options, device)


def find_absolute_pose(
    xy: Array,
    xyz: Array,
    camera: Camera | Array,
    *,
    threshold: float = 4.0,
    confidence: float = 0.9999,
    max_iterations: int = 10_000,
    seed: int = 0,
    quality: Array | None = None,
    check_chance: bool = True,
    max_uncertainty: float | None = MAX_UNCERTAINTY,
    device: DeviceLike = "auto",
) -> PoseFit:
    """Find where a calibrated camera is, from (N, 2) pixels and the (N, 3) points that they show.

    The other arguments and the errors are those of `find_relative_pose`, but `threshold` limits the distance
    between a pixel and where its point appears, and a sample is three matches. The points may have any units
    and any origin. The pose is world to camera: a point X is at ``rotation @ X + translation``.

    Example:
        >>> import numpy as np
        >>> camera = tp.Camera([[500, 0, 320], [0, 500, 240], [0, 0, 1]])
        >>> xyz = np.random.default_rng(0).uniform(-2, 2, (100, 3))
        >>> find_absolute_pose(camera.project(xyz + (1, 2, 8)), xyz, camera).translation.round(6).tolist()
        [1.0, 2.0, 8.0]
    """
    cameras = (as_camera("camera", camera),)
    options = Options(threshold, confidence, max_iterations, seed, check_chance, max_uncertainty, cameras)
    return _find(ABSOLUTE_POSE, xy, xyz, quality, options, device)


def _find(
    model: Model, first: Any, second: Any, quality: Any, options: Options, device: DeviceLike
) -> PoseFit:
    from tiepoint.geometry import single

    return cast(PoseFit, single.fit_one(model, first, second, quality, options, device))
