"""From the forms that poses come in to rows of tx ty tz qx qy qz qw, on the host or on a GPU."""

from typing import Any

import numpy as np

from tiepoint.devices.call import array_module, contiguous, to_host
from tiepoint.devices.device import Array
from tiepoint.devices.gpu.failures import driver_errors
from tiepoint.errors import InputError
from tiepoint.poses.metric import LARGEST, SMALLEST_NORM

_SCALAR_TO_LAST = [0, 1, 2, 4, 5, 6, 3]
# Admits a matrix that was printed with three decimals.
_ROTATION_TOLERANCE = 0.01


class BadPoseError(InputError):
    """A row is no pose. A reader of files turns `row` into a line number."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row, self.problem = row, problem

    def __str__(self) -> str:
        return f"the pose in row {self.row} {self.problem}"


def bad_pose(rows: Array, row: int) -> BadPoseError:
    """The error for a row that a device has refused."""
    pose = contiguous(to_host(rows[row]), np.float64)
    if (np.abs(pose) <= LARGEST).all():
        return BadPoseError(row, "has a zero quaternion; for no rotation give qx = qy = qz = 0 and qw = 1")
    return BadPoseError(row, f"has a value that is NaN, infinite or beyond ±{LARGEST:g}; remove the pose")


def as_matrices(poses: Any) -> Any:
    """The matrices of a `RigidTransform`, recognised without importing SciPy. Anything else passes."""
    return poses.as_matrix() if hasattr(poses, "as_matrix") else poses


def pose_rows(name: str, array: Array, scalar_first: bool) -> tuple[Array, bool]:
    """(N, 7) rows whose quaternions may have any length, and whether the array was one pose alone."""
    shape = array.shape
    if shape[-1:] == (7,) and len(shape) <= 2:
        rows = array if len(shape) == 2 else array[None]
        return (rows[:, _SCALAR_TO_LAST] if scalar_first else rows), len(shape) == 1
    if shape[-2:] in ((3, 4), (4, 4)) and len(shape) <= 3:
        return matrix_rows(contiguous(array, np.float64).reshape(-1, *shape[-2:])), len(shape) == 2
    if shape == (0,):
        return array.reshape(0, 7), False
    raise InputError(
        f"{name} must be (N, 7) translations and quaternions, (N, 3, 4) or (N, 4, 4) matrices, "
        f"one of those alone, or a RigidTransform; the shape is {shape}"
    )


@driver_errors()
def matrix_rows(matrices: Array) -> Array:
    """(N, 7) rows for (N, 3|4, 4) matrices, each with the quaternion of the nearest true rotation."""
    xp = array_module(matrices)
    _refuse(~(abs(matrices) <= LARGEST).all((1, 2)), f"has a value that is NaN or beyond ±{LARGEST:g}")
    if matrices.shape[1] == 4:
        off = abs(matrices[:, 3] - xp.asarray([0, 0, 0, 1])).max(1)
        _refuse(off > _ROTATION_TOLERANCE, "does not end in the row 0 0 0 1; is the matrix transposed?")
    rotations = matrices[:, :3, :3]
    skewed = abs(rotations @ rotations.swapaxes(1, 2) - xp.eye(3)).max((1, 2)) > _ROTATION_TOLERANCE
    _refuse(skewed, "is no rotation: its axes must be perpendicular and of length 1, without scale")
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = rotations.transpose(1, 2, 0)
    determinants = xx * (yy * zz - yz * zy) - xy * (yx * zz - yz * zx) + xz * (yx * zy - yy * zx)
    _refuse(determinants < 0, "is no rotation but a reflection; reverse one of its axes")

    # This is 4·q·qᵀ, so its longest row is q, free of cancellation. If the matrix was rounded, the best q
    # is the leading eigenvector (Bar-Itzhack, 2000), which one more product all but reaches.
    entries = [
        *(1 + xx - yy - zz, xy + yx, xz + zx, zy - yz),
        *(xy + yx, 1 - xx + yy - zz, yz + zy, xz - zx),
        *(xz + zx, yz + zy, 1 - xx - yy + zz, yx - xy),
        *(zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz),
    ]
    outer = xp.stack(entries, axis=1).reshape(-1, 4, 4)
    longest = outer[xp.arange(len(outer)), outer.diagonal(0, 1, 2).argmax(1)]
    return xp.concatenate([matrices[:, :3, 3], (outer @ longest[:, :, None])[:, :, 0]], axis=1)


def unit_rows(rows: Array) -> Array:
    """A copy of NumPy rows with quaternions of length 1."""
    norms = np.linalg.norm(rows[:, 3:].clip(-LARGEST, LARGEST), axis=1, keepdims=True)
    for row in np.flatnonzero(~(abs(rows) <= LARGEST).all(1) | (norms[:, 0] < SMALLEST_NORM))[:1]:
        raise bad_pose(rows, int(row))
    return np.hstack([rows[:, :3], rows[:, 3:] / norms])


def _refuse(bad: Array, problem: str) -> None:
    if bad.any():
        raise BadPoseError(int(bad.argmax()), problem)
