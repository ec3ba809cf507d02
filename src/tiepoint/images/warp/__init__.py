"""Resampling an image through a homography.

Each output pixel is taken back into the source by the inverse matrix, and interpolated between the pixels
around that point. The source covers -0.5 to W - 0.5, and its border is repeated as far as a filter reaches.
Every device does the same float32 operations in the same order.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint import checks
from tiepoint.devices.call import Call, array_module, as_array, contiguous, to_host
from tiepoint.devices.device import Array, DeviceLike
from tiepoint.devices.gpu.failures import driver_errors
from tiepoint.errors import InputError
from tiepoint.images.frame import MAX_PIXELS
from tiepoint.images.warp import gpu
from tiepoint.images.warp.weights import INTERPOLATIONS, weights_of

_MAX_CHANNELS = 4
# float32 has no fractions beyond this, so pixels could no longer be told apart.
_MAX_SIDE = 1 << 23
_MAX_CONDITION = 1e13


def warp(
    image: Array,
    matrix: Array,
    shape: tuple[int, ...],
    *,
    fill: float = 0,
    interpolation: str = "linear",
    device: DeviceLike = "auto",
) -> Array:
    """Resample image a into the frame of image b.

    Positions and values are computed in float32, so wider dtypes keep 24 significant bits. Nothing is
    smoothed first: shrinking by more than half aliases.

    Args:
        image: (H, W), or (H, W, C) with up to four channels, of any real dtype.
        matrix: (3, 3), taking (x, y, 1) in a to b, as `Fit.matrix` does.
        shape: The result's (height, width). A third entry is ignored, so ``image_b.shape`` will do.
        fill: The value where a has nothing to show. It may be NaN for a float image.
        interpolation: "nearest" for labels and masks, "linear", "cubic" (Catmull-Rom, 4 × 4 pixels) or
            "lanczos" (8 × 8). The last two are sharper, and overshoot at edges within the dtype's range.
        device: Where to compute.

    Returns:
        An array of that height and width, with the image's channels and dtype. Integers are rounded.

    Example:
        >>> one_right = [[1, 0, 1], [0, 1, 0], [0, 0, 1]]
        >>> warp(np.array([[10, 20, 30]], np.uint8), one_right, (1, 3))
        array([[ 0, 10, 20]], dtype=uint8)
    """
    call = Call(device, image)
    image = call.take("image", image)
    if image.ndim not in (2, 3) or (image.ndim == 3 and not 1 <= image.shape[2] <= _MAX_CHANNELS):
        raise InputError(f"image must be (H, W), or (H, W, C) with up to four channels, not {image.shape}")
    _checked_shape("the image's shape", image.shape)
    height, width = _checked_shape("shape", shape)
    inverse, fill = _inverse(matrix), _checked_fill(fill, image.dtype)
    checks.choice("interpolation", interpolation, INTERPOLATIONS)
    weights = None if interpolation == "linear" else weights_of(interpolation)

    source = contiguous(image, image.dtype if image.dtype in gpu.PIXEL_TYPES else np.float32)
    source = source if image.ndim == 3 else source[..., None]
    rounding = 0.0 if source.dtype.kind == "f" else 0.5
    highest = float(np.iinfo(source.dtype).max) if rounding else 0.0
    if call.gpu is None:
        from tiepoint.images.warp import cpu

        warped = cpu.warp(source, inverse, (height, width), fill, rounding, weights, highest)
    else:
        with call.queue() as queue:
            warped = gpu.warp(queue, source, inverse, (height, width), fill, rounding, weights, highest)
    return call.give(_as_dtype(warped.reshape(height, width, *image.shape[2:]), image.dtype))


def _checked_shape(name: str, shape: Any) -> tuple[int, int]:
    height, width = checks.shape(name, shape, _MAX_SIDE)
    if height * width > MAX_PIXELS:
        raise InputError(f"{name} has {height * width:,} pixels, and the limit is {MAX_PIXELS:,}; use tiles")
    return height, width


@np.errstate(all="ignore")
def _inverse(matrix: Array) -> NDArray[np.float32]:
    """The nine entries of the inverse, scaled so that float32 holds them."""
    forward = contiguous(to_host(as_array("matrix", matrix)), np.float64)
    if forward.shape != (3, 3):
        raise InputError(f"matrix must have the shape (3, 3), not {forward.shape}")
    if not np.isfinite(forward).all():
        raise InputError("matrix must be finite, but it holds a NaN or an infinity")
    try:
        inverse = np.linalg.inv(forward)
        # A measure of conditioning that the units of neither image change.
        if not np.abs(inverse * forward.T).sum() < _MAX_CONDITION:
            raise np.linalg.LinAlgError
    except np.linalg.LinAlgError:
        raise InputError("matrix must be invertible, but it flattens the image to a line or point") from None
    entries: NDArray[np.float32] = contiguous(inverse.ravel() / np.abs(inverse[2]).max(), np.float32)
    return entries


def _checked_fill(fill: Any, dtype: np.dtype[Any]) -> float:
    if dtype.kind == "f":
        if isinstance(fill, float | np.floating) and np.isnan(fill):
            return float(fill)
        largest = float(min(np.finfo(dtype).max, np.finfo(np.float32).max))
        return checks.number("fill", fill, -largest, largest)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return checks.number(f"fill for a {dtype} image", fill, low, high)


@driver_errors()
def _as_dtype(warped: Array, dtype: np.dtype[Any]) -> Array:
    if warped.dtype == dtype or dtype.kind == "f":
        return contiguous(warped, dtype)
    if dtype.kind == "b":
        return warped >= 0.5
    # float32 rounds the largest values of a wide integer up, out of its range.
    limits = np.iinfo(dtype)
    rounded = array_module(warped).floor(warped.astype(np.float64) + 0.5)
    return rounded.clip(float(limits.min), np.nextafter(limits.max + 1.0, 0)).astype(dtype)
