"""Warping on a GPU."""

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.device import Array
from tiepoint.devices.gpu.interface import Field, Queue
from tiepoint.devices.gpu.program import Program
from tiepoint.devices.sizes import ceil_div

_TILE_WIDTH, _TILE_HEIGHT = 32, 8
_PROGRAM = Program(["images/warp/warp.cl"], {"TILE_WIDTH": _TILE_WIDTH, "TILE_HEIGHT": _TILE_HEIGHT})
PROGRAMS = [_PROGRAM]

# The dtypes that have a kernel of their own. Any other goes through float32.
PIXEL_TYPES = (np.dtype(np.uint8), np.dtype(np.uint16), np.dtype(np.float32))


def warp(
    queue: Queue,
    source: Array,
    inverse: NDArray[np.float32],
    shape: tuple[int, int],
    fill: float,
    rounding: float,
    weights: NDArray[np.float32] | None,
    highest: float,
) -> Array:
    """An (H, W, C) source resampled to `shape`. `rounding` is added to each value before it is stored.

    Without a table of `weights` it is bilinear. With one, values that are rounded are held to 0..`highest`.
    """
    result = Field(0, source.dtype, (*shape, source.shape[2]))
    warped, pixels = queue.allocate(result.end), queue.borrow(source)
    if tiles := ceil_div(shape[0], _TILE_HEIGHT) * ceil_div(shape[1], _TILE_WIDTH):
        arguments = (pixels, *source.shape, *inverse, fill, rounding, warped, *shape)
        table = (
            () if weights is None else (queue.borrow(weights), len(weights) - 1, weights.shape[1], highest)
        )
        kernel = f"{'filter' if table else 'warp'}_{source.dtype.name}"
        queue.launch(_PROGRAM, kernel, tiles, _TILE_WIDTH * _TILE_HEIGHT, *arguments, *table)
    return queue.export(warped, result)[0]
