"""What a fit between two images says of their points, for those who match, align or draw by it."""

import math
from typing import Any, NamedTuple

import numpy as np

from tiepoint import checks
from tiepoint.devices.call import as_array, contiguous, to_host
from tiepoint.errors import InputError
from tiepoint.geometry.find import MODELS
from tiepoint.geometry.model import Doubles
from tiepoint.geometry.options import is_plain
from tiepoint.geometry.pose.fit import PoseFit


class Relation(NamedTuple):
    """A 3 × 3 matrix that takes a point of a to its partner in b if it `maps_points`, and else to a line.

    With `cameras`, the matrix acts on their rays. Otherwise it acts on (x, y, 1).
    """

    matrix: Doubles
    maps_points: bool
    threshold: float
    cameras: tuple[Any, ...] = ()

    @property
    def warp(self) -> Doubles | None:
        """The matrix that warps image a onto b, if there is one."""
        return self.matrix if self.maps_points and not self.cameras else None

    def lifted(self, image: int, xy: Any) -> Doubles:
        """(3, N): what the matrix acts on. A ray is as long as its camera has pixels to a radian."""
        if self.cameras:
            from tiepoint.geometry.pose.rays import long_rays

            return long_rays(self.cameras[image], to_host(xy))
        points = np.ones((3, len(xy)))
        points[:2] = to_host(xy).T
        return points

    def pixels(self, image: int, lifted: Doubles) -> Doubles:
        """(2, N): the reverse of `lifted`."""
        if self.cameras:
            from tiepoint.cameras.camera import pixels_of

            return pixels_of(self.cameras[image], lifted.T).T
        return np.asarray(lifted[:2] / lifted[2])


def relation_of(name: str, fit: Any) -> Relation:
    """That of a caller's `Fit` or relative `PoseFit`, or InputError."""
    if not all(hasattr(fit, field) for field in ("model", "matrix", "threshold")):
        raise InputError(f"{name} must be a Fit, such as find_homography returns, not {type(fit).__name__}")
    threshold = checks.number(f"{name}.threshold", fit.threshold, 0)
    if isinstance(fit, PoseFit):
        return _of_pose(name, fit, threshold)
    model = MODELS[checks.choice(f"{name}.model", fit.model, MODELS)]
    matrix = contiguous(to_host(as_array(f"{name}.matrix", fit.matrix)), np.float64)
    if matrix.shape != (3, 3) or not np.isfinite(matrix).all() or not matrix.any():
        raise InputError(f"{name}.matrix must be 3 × 3, finite and not all zero, not {matrix.tolist()}")
    return Relation(matrix, model.maps_points, threshold)


def _of_pose(name: str, fit: PoseFit, threshold: float) -> Relation:
    from tiepoint.cameras.camera import as_camera
    from tiepoint.cameras.rig import as_poses

    if len(fit.cameras) != 2:
        raise InputError(
            f"{name} must relate two images, as a relative pose with its two cameras does; with an absolute "
            "pose, project the points and match near them"
        )
    (a, b), pose = (as_camera(f"{name}.cameras", one) for one in fit.cameras), as_poses(name, fit)
    rotation, shift, plain = pose[:, :3], pose[:, 3], is_plain(a) and is_plain(b)
    if not shift.any():  # an error that both images shared is now all in b
        matrix = b.matrix @ rotation @ np.linalg.inv(a.matrix) if plain else rotation
        threshold *= math.hypot(1, b.focal_length / a.focal_length)
        return Relation(matrix, True, threshold, () if plain else (a, b))
    essential = np.cross(shift / np.linalg.norm(shift), rotation, axis=0)
    if plain:
        return Relation(np.linalg.inv(b.matrix).T @ essential @ np.linalg.inv(a.matrix), False, threshold)
    return Relation(essential, False, threshold, (a, b))
