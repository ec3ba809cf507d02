"""`Rig`: cameras with their poses, and the two directions in which a pose can be given."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.cameras.camera import Camera, as_camera, host_floats
from tiepoint.checks import integer, is_iterable
from tiepoint.devices.call import Call
from tiepoint.devices.device import Array
from tiepoint.errors import InputError

# Admits a matrix that was printed with three decimals.
_ROTATION_TOLERANCE = 0.01


@dataclass(frozen=True, eq=False, repr=False)
class Rig:
    """Cameras, and where each stands: a stereo pair, a vehicle's cameras, or the views of a model.

    Attributes:
        cameras: A tuple of V `Camera`.
        poses: (V, 3, 4) float64, world to camera: a point X is at `R @ X + t` in a camera whose pose is
            [R | t]. Each may be given as (3, 4), as (4, 4) or as a fitted pose.
        names: What the calibration calls each camera. By default they are "0", "1" and so on.

    Example:
        >>> camera = tp.Camera([[500, 0, 320], [0, 500, 240], [0, 0, 1]])
        >>> rig = tp.Rig([camera, camera], [np.eye(4), np.c_[np.eye(3), [-0.1, 0, 0]]])
        >>> tp.invert_poses(rig.poses)[1, :, 3].tolist()  # where the second camera is
        [0.1, 0.0, 0.0]
    """

    cameras: Sequence[Camera]
    poses: Array
    names: Sequence[str] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        if not is_iterable(self.cameras) or not is_iterable(self.names) or isinstance(self.names, str):
            raise InputError("cameras and names must be lists, with an entry for each camera")
        cameras = tuple(as_camera("each of cameras", one) for one in self.cameras)
        poses = as_poses("poses", self.poses).reshape(-1, 3, 4)
        names = tuple(map(str, self.names)) or tuple(map(str, range(len(cameras))))
        if not len(cameras) == len(poses) == len(names) > 0:
            counts = f"{len(cameras)} cameras, {len(poses)} poses and {len(names)} names"
            raise InputError(f"a rig needs at least one camera, and a pose and a name for each, not {counts}")
        poses.flags.writeable = False
        vars(self).update(cameras=cameras, poses=poses, names=names)

    def __len__(self) -> int:
        return len(self.cameras)

    def __repr__(self) -> str:
        names = ", ".join([*self.names[:4], *["..."][: len(self) > 4]])
        return f"<Rig: {len(self)} camera{'s' * (len(self) > 1)} ({names})>"

    def relative_pose(self, a: int = 0, b: int = 1) -> NDArray[np.float64]:
        """The (3, 4) pose [R | t] that takes a point in camera a's frame to camera b's."""
        first = self.poses[integer("a", a, 0, len(self) - 1)]
        second = self.poses[integer("b", b, 0, len(self) - 1)]
        return np.asarray(second @ np.vstack([invert_poses(first), [0, 0, 0, 1]]))


def invert_poses(poses: Any) -> Array:
    """Turn world-to-camera poses into camera-to-world ones, or back.

    Rigs, fitted poses and `triangulate` are world to camera. Trajectories and `PoseIndex` are camera to
    world, so that their last column is the camera's position.

    Args:
        poses: One (3, 4) or (4, 4) matrix or fitted pose, or several of them.

    Returns:
        (3, 4) or (N, 3, 4) float64.

    Example:
        >>> tp.invert_poses([[0, -1, 0, 1], [1, 0, 0, 2], [0, 0, 1, 3]])[:, 3].tolist()
        [-2.0, 1.0, -3.0]
    """
    matrices = as_poses("poses", poses)
    back = np.linalg.inv(matrices[..., :3])
    return Call("cpu", poses).give(np.concatenate([back, 0 - back @ matrices[..., 3:]], axis=-1))


def as_poses(name: str, value: Any) -> NDArray[np.float64]:
    """A caller's pose as a new (3, 4) array, or several as (N, 3, 4)."""
    if isinstance(value, list | tuple) and all(map(_is_whole_pose, value)):
        poses = np.array([_matrices(name, one) for one in value]).reshape(-1, 3, 4)
    else:
        poses = _matrices(name, value)
    rotations = poses.reshape(-1, 3, 4)[:, :, :3].clip(-2, 2)
    skewed = abs(rotations @ rotations.swapaxes(1, 2) - np.eye(3)).max((1, 2)) > _ROTATION_TOLERANCE
    for index in np.flatnonzero(skewed | (np.linalg.det(rotations) < 0))[:1]:
        raise InputError(
            f"pose {index} of {name} is not [R | t] with a rotation R: its axes must be perpendicular, of "
            "length 1 and right-handed. A projection matrix must first lose its camera matrix"
        )
    return poses


def _is_whole_pose(value: Any) -> bool:
    """Whether an entry of a list is a pose, and not just a row of one."""
    if isinstance(value, list | tuple):
        return bool(value) and is_iterable(value[0])
    return hasattr(value, "translation") or getattr(value, "ndim", 0) == 2


def _matrices(name: str, value: Any) -> NDArray[np.float64]:
    if hasattr(value, "as_matrix"):
        value = value.as_matrix()
    elif hasattr(value, "translation"):
        value = np.c_[host_floats(name, value.rotation), host_floats(name, value.translation)]
    array = host_floats(name, value)
    if array.shape[-2:] not in ((3, 4), (4, 4)) or array.ndim > 3:
        raise InputError(f"{name} must be (3, 4) or (4, 4) matrices [R | t], not of the shape {array.shape}")
    if (abs(array[..., 3:, :] - (0, 0, 0, 1)) > _ROTATION_TOLERANCE).any():
        raise InputError(f"a 4 × 4 matrix in {name} does not end in the row 0 0 0 1; is it transposed?")
    return np.ascontiguousarray(array[..., :3, :])
