"""OpenCV's ways with arguments: numbered options, empty and output arrays, and BGR images."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.call import as_array, to_host
from tiepoint.errors import InputError

T = TypeVar("T")

# OpenCV's weights of blue, green and red. With them float32 sums of bytes are exact.
_GREY = np.array([3735, 19235, 9798], np.float32) / (1 << 15)
_PIXELS_IN_CACHE = 1 << 15


def offered(name: str, value: Any, meanings: Mapping[int, T], advice: str) -> T:
    """What a numbered option means, if it is one that tiepoint has."""
    if not isinstance(value, Integral) or int(value) not in meanings:
        raise InputError(f"tiepoint does not offer {name}={value!r}; use {advice}")
    return meanings[int(value)]


def truth(name: str, value: Any) -> bool:
    """A flag, for which OpenCV also takes a whole number or None."""
    if value is not None and not isinstance(value, Integral | np.bool_):
        raise InputError(f"{name} must be True or False, not {type(value).__name__}")
    return bool(value)


def optional_array(name: str, value: Any) -> NDArray[Any] | None:
    """A NumPy array, or None for None and for an array without elements, which OpenCV treats alike."""
    if value is None:
        return None
    array = to_host(as_array(name, value))
    return array if array.size else None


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
