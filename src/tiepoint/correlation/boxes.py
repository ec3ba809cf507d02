"""Counting an image's flagged pixels in boxes, from a table of running sums."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.correlation.warps import Box
from tiepoint.devices.call import contiguous
from tiepoint.devices.cpu.jit import helper, i32, i64, kernel
from tiepoint.devices.cpu.signatures import In2, Out2

Flags = NDArray[np.bool_]
Totals = NDArray[np.int32]
"""(H + 1, W + 1): how many flags are set above and to the left of each pixel's corner."""
NO_FLAGS: Flags = np.zeros((0, 0), np.bool_)
"""What a kernel takes in place of None."""


def totals_of(flags: Flags) -> Totals:
    """The table for an image of flags."""
    totals = np.zeros((len(flags) + 1, flags.shape[1] + 1), np.int32)
    add_up_flags(contiguous(flags, np.bool_), totals)
    return totals


def sum_boxes(totals: Totals, low: NDArray[Any], high: NDArray[Any]) -> NDArray[Any]:
    """How many flags are set in each box from the pixel `low` to the pixel `high`, both (2, N) as x, y."""
    size = np.array(totals.shape[::-1])[:, None] - 1
    (left, top), (right, bottom) = (corner.clip(0, size).astype(np.intp) for corner in (low, high + 1))
    return np.asarray(totals[bottom, right] - totals[bottom, left] - totals[top, right] + totals[top, left])


@kernel
def add_up_flags(flags: In2[np.bool_], totals: Out2[i32]) -> None:
    for y in range(len(flags)):
        in_row = 0
        for x in range(flags.shape[1]):
            in_row += flags[y, x]
            totals[y + 1, x + 1] = totals[y, x + 1] + in_row


@helper
def _held(position: Any, length: int) -> Any:
    return i64(min(position, length - 1)) if position > 0 else 0


@helper
def count_in_box(totals: Totals, box: Box) -> Any:
    """How many flags are set in a box of whole pixels, which may leave the image."""
    height, width = totals.shape
    left, right = _held(box[0], width), _held(box[2] + 1, width)
    top, bottom = _held(box[1], height), _held(box[3] + 1, height)
    return totals[bottom, right] - totals[bottom, left] - totals[top, right] + totals[top, left]
