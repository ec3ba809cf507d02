"""An image as correlation takes it: grey, finite, and of a size of number that float32 can square."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.correlation.boxes import NO_FLAGS, Flags, sum_boxes, totals_of
from tiepoint.correlation.cpu.picture import centre_pixels, count_usable, sample_usable
from tiepoint.devices.call import Call, array_module, as_array, contiguous, to_host
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.devices.device import Array
from tiepoint.devices.gpu.failures import driver_errors
from tiepoint.devices.sizes import ceil_div
from tiepoint.errors import InputError
from tiepoint.images.frame import take_pixels
from tiepoint.images.intensity import BLUE, GREEN, RED

_SAMPLES = 1 << 12
_LARGEST = 1e7
_PIXELS_PER_GRAIN = 1 << 18


class Picture(NamedTuple):
    """What `take_picture` makes.

    Attributes:
        pixels: (H, W) C-contiguous uint8, uint16 or float32, on the host or on the call's device.
        missing: (H, W) on the host: the pixels that were not finite. None if there are none.
    """

    pixels: Array
    missing: Flags | None


def take_grey(call: Call, name: str, image: Any) -> Array:
    """A caller's image as (H, W), of any real dtype."""
    pixels = take_pixels(call, name, image)
    if not pixels.size:
        raise InputError(f"{name} must not be empty, but its shape is {pixels.shape}")
    if pixels.shape[2:] in ((), (1,)):
        return pixels if pixels.ndim == 2 else pixels[..., 0]
    with driver_errors(), np.errstate(invalid="ignore"):
        return sum(pixels[..., at] * (weight / 65536) for at, weight in enumerate((RED, GREEN, BLUE)))


def take_mask(mask: Any, shape: tuple[int, ...]) -> Flags | None:
    """A caller's mask, on the host."""
    if mask is None:
        return None
    flags: Flags = contiguous(to_host(as_array("mask", mask)) != 0, np.bool_)
    if flags.shape != shape:
        raise InputError(f"mask must have the reference's shape {shape}, not {flags.shape}")
    return flags


def take_picture(grey: Array, mask: Flags | None = None) -> Picture:
    """Fill the masked and missing pixels with a typical value of the others, so that they cannot leak."""
    if mask is None and grey.dtype.kind == "u" and grey.itemsize <= 2:
        return Picture(contiguous(grey, f"u{grey.itemsize}"), None)
    # The level goes first, in the image's own precision if that is the greater.
    precision = np.result_type(grey.dtype, np.float32)
    if isinstance(grey, np.ndarray) and precision.itemsize <= 8:
        return _centred_by_kernels(contiguous(grey, precision), NO_FLAGS if mask is None else mask)
    return _centred_by_library(grey, mask, precision)


@driver_errors()
def _centred_by_library(grey: Array, mask: Flags | None, precision: np.dtype[Any]) -> Picture:
    xp = array_module(grey)
    finite = xp.isfinite(grey)
    usable = finite if mask is None else finite & xp.asarray(mask)
    level, scale = map(precision.type, level_and_scale(grey[usable]))
    with np.errstate(over="ignore"):
        centred = xp.where(usable, grey - level, precision.type(0)) / scale
    pixels = contiguous(centred.clip(-_LARGEST, _LARGEST), np.float32)
    return Picture(pixels, None if finite.all() else ~to_host(finite))


def _centred_by_kernels(grey: NDArray[Any], mask: Flags) -> Picture:
    counts, grain = np.empty((2, len(grey)), np.int64), 1 + _PIXELS_PER_GRAIN // grey.shape[1]
    in_parallel(count_usable, len(grey), grey, mask, counts, grain=grain)
    usable, finite = counts.sum(1).tolist()
    sample = np.empty(ceil_div(usable, _stride(usable)))
    sample_usable(grey, mask, counts[0], _stride(usable), sample)
    numbers, pixels = np.array([*_typical(sample), _LARGEST], grey.dtype), np.empty(grey.shape, np.float32)
    in_parallel(centre_pixels, len(grey), grey, mask, numbers, pixels, grain=grain)
    return Picture(pixels, None if finite == grey.size else ~np.isfinite(grey))


def level_and_scale(values: Array) -> tuple[float, float]:
    """A typical value, and a power of two near the typical distance from it. Neither heeds outliers."""
    return _typical(to_host(values[:: _stride(len(values))]).astype(np.float64))


def _stride(count: int) -> int:
    return count // _SAMPLES | 1


def _typical(sample: NDArray[np.float64]) -> tuple[float, float]:
    level = float(np.median(sample)) if len(sample) else 0.0
    distances = np.abs(sample[sample != level] - level)
    return level, math.ldexp(0.5, math.frexp(np.median(distances))[1]) if len(distances) else 1.0


def count_in_boxes(flags: Flags, low: NDArray[Any], high: NDArray[Any]) -> NDArray[Any]:
    """`sum_boxes` for an image of flags."""
    return sum_boxes(totals_of(flags), low, high)
