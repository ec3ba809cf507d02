"""A photo with its halvings in one picture, so that one call aligns the patches of all scales.

*Level* n is the photo halved n times. The halvings lie side by side below the photo.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu.jit import f32, f64, helper, kernel
from tiepoint.devices.cpu.signatures import ByteOrFloat, In2, Out2

LEVELS = 4


def stacked(pixels: NDArray[Any]) -> NDArray[Any]:
    """The picture of a photo's levels: bytes if the photo has those, and otherwise floats."""
    (height, width), are_bytes = pixels.shape, pixels.dtype == np.uint8
    pixels = np.ascontiguousarray(pixels, np.uint8 if are_bytes else np.float32)
    picture = np.empty((height + height // 2, width), pixels.dtype)
    _stack(pixels, f32(0.5 * are_bytes), picture)
    return picture


@kernel
def _stack(pixels: In2[ByteOrFloat], rounding: f32, picture: Out2[ByteOrFloat]) -> None:
    height, width = pixels.shape
    for y in range(height):
        source, target = pixels[y], picture[y]
        for x in range(width):
            target[x] = source[x]
    picture[height:] = 0
    for level in range(1, LEVELS):
        (left, top), (own_left, own_top) = corner(level - 1, height, width), corner(level, height, width)
        for y in range(height >> level):
            above, below = picture[top + 2 * y, left:], picture[top + 2 * y + 1, left:]
            target = picture[own_top + y, own_left:]
            for x in range(width >> level):
                total = f32(above[2 * x]) + f32(above[2 * x + 1]) + f32(below[2 * x]) + f32(below[2 * x + 1])
                target[x] = total * f32(0.25) + rounding


@helper
def corner(level: Any, height: Any, width: Any) -> Any:
    """x and y of a level's first pixel, in the picture of a photo of this size."""
    left = 0
    for before in range(1, level):
        left += width >> before
    return left, height if level else 0


@helper
def in_level(position: Any, level: Any) -> Any:
    """A coordinate in a photo, in the pixels of a level."""
    return (f64(position) + 0.5) / (1 << level) - 0.5


@helper
def from_level(position: Any, level: Any) -> Any:
    """The inverse of `in_level`."""
    return (position + 0.5) * (1 << level) - 0.5


@helper
def is_inside(position: Any, reach: Any, level: Any, side: Any) -> Any:
    """Whether a coordinate in a level is at least `reach` from both ends of the photo's side."""
    return position >= reach and position + reach <= (side >> level) - 1
