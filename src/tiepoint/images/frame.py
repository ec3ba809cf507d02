"""An image, its mask and its value range as a detector takes them, checked and in a few known forms."""

from typing import Any, NamedTuple

import numpy as np

from tiepoint import checks
from tiepoint.devices.call import Call, contiguous
from tiepoint.devices.device import Array
from tiepoint.errors import InputError

MAX_PIXELS = 1 << 28
CHANNELS = ((1,), (3,), (4,))

ValueRange = tuple[float, float]
BYTE_RANGE = (0.0, 255.0)
_KEPT_DTYPES: dict[str, np.dtype[Any]] = {"B": np.dtype(np.uint8), "H": np.dtype(np.uint16)}
_FLOAT32 = np.dtype(np.float32)


class Frame(NamedTuple):
    """What `take_frame` makes. The arrays are C-contiguous, on the host or on the call's device.

    Attributes:
        pixels: (H, W) or (H, W, channels) of uint8, uint16 or float32.
        mask: (H, W) bool, or None.
        value_range: The grey values that count as black and white, or None to take them from the pixels.
    """

    pixels: Array
    mask: Array | None
    value_range: ValueRange | None

    @property
    def shape(self) -> tuple[int, int]:
        """(height, width)."""
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def channels(self) -> int:
        """1, 3 or 4."""
        return int(self.pixels.shape[2]) if self.pixels.ndim == 3 else 1

    @property
    def plain_channels(self) -> int:
        """Its channels if it is uint8 with the usual range, whose intensity needs no look at it; else 0."""
        return self.channels if self.pixels.itemsize == 1 and self.value_range == BYTE_RANGE else 0


def take_pixels(call: Call, name: str, image: Any) -> Array:
    """A caller's grey or colour image, if it has the shape of one and is not too large."""
    pixels = call.take(name, image)
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), *CHANNELS):
        raise InputError(f"{name} must have the shape (H, W), (H, W, 3) or (H, W, 4), not {pixels.shape}")
    height, width = pixels.shape[:2]
    if height * width > MAX_PIXELS:
        raise InputError(
            f"{name} has {width} × {height} pixels, over the limit of {MAX_PIXELS:,}; crop or shrink it"
        )
    return pixels


def take_frame(
    call: Call, image: Any, mask: Any = None, value_range: ValueRange | None = None, name: str = "image"
) -> Frame:
    """Check a caller's image, mask and range, and convert only what the kernels cannot read."""
    pixels = take_pixels(call, name, image)
    pixels = contiguous(pixels, _KEPT_DTYPES.get(pixels.dtype.char, _FLOAT32))
    if mask is not None:
        mask = call.take("mask", mask)
        if mask.shape != pixels.shape[:2]:
            raise InputError(f"mask must have the image's shape {pixels.shape[:2]}, not {mask.shape}")
        mask = contiguous(mask, np.bool_)
    if value_range is not None:
        value_range = checked_range(value_range)
    elif pixels.itemsize == 1:
        value_range = BYTE_RANGE
    return Frame(pixels, mask, value_range)


def checked_range(value_range: Any) -> ValueRange:
    """A caller's value range as two floats, or InputError."""
    try:
        low, high = value_range
    except (TypeError, ValueError):
        raise InputError(f"value_range must be (low, high), not {value_range!r}") from None
    low = checks.number("the low end of value_range", low, -1e38, 1e38)
    return low, checks.number("the high end of value_range", high, low, 1e38, above=True)
