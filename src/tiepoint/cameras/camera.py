"""`Camera`: what a pixel sees, and where a point appears."""

import math
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint import checks
from tiepoint.devices.call import Call, as_array, contiguous, to_host
from tiepoint.devices.device import Array
from tiepoint.errors import InputError
from tiepoint.primitives.points import as_points, require_finite

_LONGEST_SIDE = 1 << 28
_COEFFICIENTS = {
    "pinhole": ((4, 5, 8, 12, 14), "4, 5, 8, 12 or 14 numbers, in OpenCV's order: k1, k2, p1, p2, k3, ..."),
    "fisheye": ((4,), "4 numbers: k1, k2, k3 and k4"),
    "equirectangular": ((), "None"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Camera:
    """A calibrated camera. In its frame x is to the right, y down and z forward.

    Attributes:
        matrix: (3, 3), as [[fx, skew, cx], [0, fy, cy], [0, 0, 1]], with (0, 0) at the centre of the first
            pixel. For an equirectangular image fx and fy are pixels per radian, and None stands for a
            whole sphere that fills `shape`.
        distortion: OpenCV's coefficients, if any. A pinhole has the first 4, 5, 8, 12 or 14 of k1, k2, p1,
            p2, k3, k4, k5, k6, s1, s2, s3, s4, τx and τy. A fisheye has k1, k2, k3 and k4.
        model: "pinhole", "fisheye" or "equirectangular".
        shape: The (height, width) of the images that it was calibrated on, if that is known.

    Example:
        >>> camera = tp.Camera([[500, 0, 320], [0, 500, 240], [0, 0, 1]], [-0.1, 0, 0, 0])
        >>> camera.project([[1, 0, 5]]).round(1).tolist()
        [[419.6, 240.0]]
    """

    matrix: Array
    distortion: Array = None
    model: str = "pinhole"
    shape: tuple[int, int] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        checks.choice("model", self.model, _COEFFICIENTS)
        shape = None if self.shape is None else _checked_shape(self.shape)
        whole_sphere = self.matrix is None and self.model == "equirectangular"
        matrix = _sphere(shape) if whole_sphere else _checked_matrix(self.matrix)
        distortion = _checked_distortion(self.distortion, self.model)
        matrix.flags.writeable = distortion.flags.writeable = False
        vars(self).update(matrix=matrix, distortion=distortion, shape=shape)

    def __getstate__(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(self)}

    def __repr__(self) -> str:
        size = "" if self.shape is None else f", {self.shape[1]} × {self.shape[0]}"
        distorted = ", with distortion" if self.distortion.any() else ""
        return f"<Camera: {self.model}{size}, focal length {self.focal_length:.6g} px{distorted}>"

    @cached_property
    def _lens(self) -> Any:
        from tiepoint.cameras import lenses  # which loads LLVM

        return lenses.make_lens(self.model, self.matrix, self.distortion)

    @property
    def focal_length(self) -> float:
        """The mean of fx and fy. For every model this is pixels per radian on the camera's axis."""
        return float(self.matrix[0, 0] + self.matrix[1, 1]) / 2

    def project(self, xyz: Array) -> Array:
        """The (N, 2) float64 pixels of (N, 3) points in the camera's frame.

        A point that the lens cannot show, such as one behind a pinhole, gives NaN.
        """
        points = as_xyz("xyz", xyz)
        require_finite("xyz", points)
        return _like(xyz, pixels_of(self, to_host(points)))

    def rays(self, xy: Array) -> Array:
        """The (N, 3) float64 unit vectors, in the camera's frame, that (N, 2) pixels look along.

        A pixel that no direction reaches, such as one outside a fisheye's circle, gives NaN.
        """
        points = as_points("xy", xy)
        require_finite("xy", points)
        return _like(xy, rays_of(self, to_host(points)))

    def resized(self, shape: tuple[int, ...]) -> "Camera":
        """The camera for its images after they are scaled to a (height, width). It must have a `shape`."""
        if self.shape is None:
            raise InputError("this camera's own image size is unknown; make it with shape=(height, width)")
        height, width = _checked_shape(shape)
        x, y = width / self.shape[1], height / self.shape[0]
        scaling = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
        return Camera(scaling @ self.matrix, self.distortion, self.model, shape=(height, width))

    def check_shape(self, shape: tuple[int, ...], name: str = "the image") -> None:
        """Raise `InputError` if an image of this (height, width), called `name`, cannot be the camera's.

        A camera without a `shape` refuses only an image that does not contain its principal point.
        """
        height, width = _checked_shape(shape)
        size, (x, y) = f"{name} is {width} × {height} pixels", self.matrix[:2, 2]
        if self.shape is None and not (0 <= x < width and 0 <= y < height):
            raise InputError(
                f"{size}, but the calibration's principal point is at ({x:.0f}, {y:.0f}), so it seems to be "
                "for another image size. If it is right, give the camera this image size as its shape"
            )
        if self.shape not in (None, (height, width)):
            assert self.shape is not None
            turned = self.shape == (width, height)
            raise InputError(
                f"{size}, but the calibration is for another image size, {self.shape[1]} × {self.shape[0]}. "
                + ("Rotate the image to match" if turned else "Use that size, or Camera.resized")
            )


def rays_of(camera: Camera, xy: NDArray[Any], out: NDArray[np.float64] | None = None) -> NDArray[np.float64]:
    """`Camera.rays` without its checks, for an (N, 2) NumPy array. NaN gives NaN."""
    from tiepoint.cameras import lenses

    rays = np.empty((len(xy), 3)) if out is None else out
    lenses.unproject(camera._lens, contiguous(xy, np.float64).ravel(), rays.ravel())
    return rays


def pixels_of(camera: Camera, xyz: NDArray[Any]) -> NDArray[np.float64]:
    """`Camera.project` without its checks, for an (N, 3) NumPy array. NaN gives NaN."""
    from tiepoint.cameras import lenses

    xy = np.empty((len(xyz), 2))
    lenses.project(camera._lens, contiguous(xyz, np.float64), xy)
    return xy


def as_camera(name: str, value: Any) -> Camera:
    """A caller's camera. A bare matrix stands for a pinhole without distortion."""
    if isinstance(value, Camera):
        return value
    if hasattr(value, "cameras"):
        raise InputError(f"{name} must be one Camera, not a Rig; give one of its .cameras")
    return Camera(_checked_matrix(value, f"{name}, if it is no Camera,"))


def as_xyz(name: str, value: Any) -> Array:
    """An (N, 3) array, where it is. An empty list and OpenCV's (N, 1, 3) will do."""
    xyz = as_array(name, value)
    if xyz.shape != (0,) and xyz.shape[1:] not in ((3,), (1, 3)):
        raise InputError(f"{name} must have the shape (N, 3), as x, y and z, not {xyz.shape}")
    return xyz.reshape(-1, 3)


def host_floats(name: str, value: Any) -> NDArray[np.float64]:
    """A float64 copy of a small array, all of it finite."""
    array = np.array(contiguous(to_host(as_array(name, value)), np.float64))
    if not np.isfinite(array).all():
        raise InputError(f"{name} has a value that is NaN or infinite")
    return array


def _like(given: Any, result: NDArray[Any]) -> Array:
    return result if type(given) is np.ndarray else Call("cpu", given).give(result)


def _checked_shape(shape: Any) -> tuple[int, int]:
    height, width = checks.shape("shape", shape, _LONGEST_SIDE)
    if not height or not width:
        raise InputError(f"shape must be an image's (height, width), not {(height, width)}")
    return height, width


def _sphere(shape: tuple[int, int] | None) -> NDArray[np.float64]:
    if shape is None:
        raise InputError("an equirectangular camera needs shape=(height, width), or a matrix")
    height, width = shape
    return np.array(
        [[width / math.tau, 0, (width - 1) / 2], [0, height / math.pi, (height - 1) / 2], [0, 0, 1]]
    )


def _checked_matrix(value: Any, name: str = "the camera matrix") -> NDArray[np.float64]:
    form = "[[fx, skew, cx], [0, fy, cy], [0, 0, 1]]"
    matrix = host_floats(name, value)
    if matrix.shape != (3, 3):
        raise InputError(f"{name} must be 3 × 3, as {form}, not of the shape {matrix.shape}")
    if np.linalg.matrix_rank(matrix) < 3:
        raise InputError(f"{name} is singular; it must be {form}, with fx and fy above 0")
    if abs(np.tril(matrix, -1)).max() > 1e-9 or abs(matrix[2, 2] - 1) > 1e-9:
        hint = "; this one seems to be transposed" if not matrix[:2, 2].any() else ""
        raise InputError(f"{name} must be {form}{hint}")
    if not (matrix[0, 0] > 0 and matrix[1, 1] > 0):
        raise InputError(f"{name} must have fx and fy above 0, not {matrix[0, 0]:g} and {matrix[1, 1]:g}")
    return matrix


def _checked_distortion(value: Any, model: str) -> NDArray[np.float64]:
    terms = np.zeros(0) if value is None else host_floats("distortion", value)
    counts, wanted = _COEFFICIENTS[model]
    if terms.size and (terms.size not in counts or max(terms.shape, default=1) != terms.size):
        raise InputError(f"the {model} model's distortion must be {wanted}; the shape is {terms.shape}")
    if not (abs(terms.ravel()[12:]) < math.pi / 2).all():
        raise InputError("the sensor's tilts, the last two of distortion, must be radians within ±π/2")
    return terms.ravel()
