"""A photo with its halvings in one picture, so that one call aligns the patches of all scales.

*Level* n is the photo halved n times. The halvings lie side by side below the photo.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

LEVELS = 4

Levels = NDArray[np.intp]


def stacked(pixels: NDArray[Any]) -> NDArray[Any]:
    """The picture of a photo's levels: bytes if the photo has those, and otherwise floats."""
    from PIL import Image

    height, width = pixels.shape
    level = pixels if pixels.dtype == np.uint8 else pixels.astype(np.float32)
    picture = np.zeros((height + height // 2, width), level.dtype)
    picture[:height], left = level, 0
    for _ in range(1, min(LEVELS, min(height, width).bit_length())):
        rows, columns = (side // 2 for side in level.shape)
        level = np.asarray(Image.fromarray(level).reduce(2, (0, 0, 2 * columns, 2 * rows)))
        picture[height : height + rows, left : left + columns] = level
        left += columns
    return picture


def in_level(xy: NDArray[Any], levels: Levels) -> NDArray[np.float64]:
    """(N, 2) positions in a photo, in the pixels of each one's level."""
    return np.asarray((xy + np.float64(0.5)) / (1 << levels)[:, None] - 0.5)


def from_level(xy: NDArray[np.float64], levels: Levels) -> NDArray[np.float64]:
    """The inverse of `in_level`."""
    return (xy + 0.5) * (1 << levels)[:, None] - 0.5


def corners(levels: Levels, shape: tuple[int, int]) -> NDArray[np.intp]:
    """(N, 2): x and y of each level's first pixel, in the picture of a photo with this shape."""
    lefts = np.cumsum([0, *(shape[1] >> level for level in range(1, LEVELS - 1))])
    return np.array([(0, 0), *((left, shape[0]) for left in lefts)]).take(levels, axis=0)


def is_inside(xy: NDArray[Any], reach: Any, levels: Levels, shape: tuple[int, int]) -> NDArray[np.bool_]:
    """Which positions in levels are at least `reach` from the borders, which is a number or (N, 2)."""
    inside = (xy >= reach) & (xy + reach <= (np.array(shape[::-1]) >> levels[:, None]) - 1)
    return np.asarray(inside[:, 0] & inside[:, 1])
