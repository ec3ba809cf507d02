"""OpenCV's ways with arguments: numbered options, empty and output arrays, and BGR images."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tiepoint import checks
from tiepoint.compat.cv2.constants import USAC_DEFAULT, USAC_PROSAC
from tiepoint.compat.cv2.errors import NotOfferedError
from tiepoint.compat.cv2.installed import is_umat
from tiepoint.devices.call import as_array, to_host
from tiepoint.errors import InputError

T = TypeVar("T")

# OpenCV's weights of blue, green and red. With them float32 sums of bytes are exact.
_GREY = np.array([3735, 19235, 9798], np.float32) / (1 << 15)
_SAMPLING_PROSAC = 3
_PIXELS_IN_CACHE = 1 << 15


def offered(name: str, value: Any, meanings: Mapping[int, T], advice: str) -> T:
    """What a numbered option means, if it is one that tiepoint has."""
    if not isinstance(value, Integral) or int(value) not in meanings:
        kind = NotOfferedError if isinstance(value, Integral) else InputError
        raise kind(f"tiepoint does not offer {name}={value!r}; it has {advice}")
    return meanings[int(value)]


def truth(name: str, value: Any) -> bool:
    """A flag, for which OpenCV also takes a whole number or None."""
    if value is not None and not isinstance(value, Integral | np.bool_):
        raise InputError(f"{name} must be True or False, not {type(value).__name__}")
    return bool(value)


def usac_options(params: Any) -> tuple[int, float, float, int]:
    """What a UsacParams asks for: the method, the threshold, the confidence and the most iterations."""
    method = USAC_PROSAC if params.sampler == _SAMPLING_PROSAC else USAC_DEFAULT
    return method, params.threshold, params.confidence, params.maxIterations


def offered_confidence(name: str, value: Any) -> float:
    """A probability. Outside 0 to 1, each of OpenCV's functions has its own way."""
    if not 0 < (confidence := checks.number(name, value)) <= 1:
        raise NotOfferedError(f"tiepoint does not offer {name}={value!r}; it takes one above 0 and up to 1")
    return confidence


def optional_array(name: str, value: Any) -> NDArray[Any] | None:
    """A NumPy array, or None for None and for an array without elements, which OpenCV treats alike."""
    if (value := value.get() if is_umat(value) else value) is None:
        return None
    array = to_host(as_array(name, value))
    return array if array.size else None


def required_matrix(name: str, value: Any, shape: tuple[int, int]) -> NDArray[np.float64]:
    """A float64 matrix of this shape."""
    matrix = optional_array(name, value)
    if matrix is None or matrix.shape != shape:
        found = "empty" if matrix is None else f"of the shape {matrix.shape}"
        raise InputError(f"{name} must be {shape[0]} × {shape[1]}, not {found}")
    return matrix.astype(np.float64)


def required_image(name: str, value: Any) -> NDArray[Any]:
    """An (H, W, channels) array with pixels."""
    image = optional_array(name, value)
    if image is None:
        raise InputError(f"{name} is empty; if it came from imread, check the file's path")
    if image.ndim not in (2, 3):
        raise InputError(f"{name} must have the shape (H, W) or (H, W, channels), not {image.shape}")
    return np.atleast_3d(image)


def grey(image: NDArray[Any]) -> NDArray[Any]:
    """A grey, BGR or BGRA image as (H, W) of the same dtype. Bytes come out as from ``cvtColor``."""
    height, width, channels = image.shape
    if channels == 1:
        return image[..., 0]
    if channels not in (3, 4):
        raise InputError(f"image must be grey, BGR or BGRA, not of {channels} channels")
    result = np.empty((height, width), image.dtype)
    rows, rounding = 1 + _PIXELS_IN_CACHE // width, 0.5 if image.dtype.kind == "u" else 0
    for top in range(0, height, rows):
        result[top : top + rows] = image[top : top + rows, :, :3].astype(np.float32) @ _GREY + rounding
    return result


def written_to(output: Any, result: NDArray[Any]) -> NDArray[Any]:
    """The result, in the caller's output array if that has its shape and dtype."""
    if not isinstance(output, np.ndarray) or (output.shape, output.dtype) != (result.shape, result.dtype):
        return result
    if not output.flags.writeable:
        raise InputError("the output array is read-only; leave it out")
    output[...] = result
    return output
