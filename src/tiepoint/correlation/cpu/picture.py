"""The kernels of `take_picture`, for an image on the host. A mask without rows leaves out nothing."""

import math
from typing import Any, TypeVar

import numpy as np

from tiepoint.devices.cpu.jit import f32, f64, helper, i64, kernel, parallel_kernel
from tiepoint.devices.cpu.signatures import In1, In2, Out1, Out2

Real = TypeVar("Real", np.float32, np.float64)


@helper
def _is_usable(grey: Any, mask: Any, y: int, x: int) -> Any:
    return math.isfinite(grey[y, x]) & (not len(mask) or mask[y, x])


@parallel_kernel
def count_usable(first: int, stop: int, grey: In2[Real], mask: In2[np.bool_], counts: Out2[i64]) -> None:
    """For each row, how many pixels are usable and how many are finite."""
    for y in range(first, stop):
        usable = finite = 0
        for x in range(grey.shape[1]):
            usable += _is_usable(grey, mask, y, x)
            finite += math.isfinite(grey[y, x])
        counts[0, y], counts[1, y] = usable, finite


@kernel
def sample_usable(
    grey: In2[Real], mask: In2[np.bool_], usable: In1[i64], stride: int, sample: Out1[f64]
) -> None:
    """Every `stride`-th usable pixel, from the first."""
    taken = passed = 0
    for y in range(len(grey)):
        x = rank = 0
        while taken * stride < passed + usable[y]:
            wanted = taken * stride - passed
            if usable[y] == grey.shape[1]:
                x = rank = wanted
            while rank < wanted or not _is_usable(grey, mask, y, x):
                rank += _is_usable(grey, mask, y, x)
                x += 1
            sample[taken] = grey[y, x]
            taken += 1
        passed += usable[y]


@parallel_kernel
def centre_pixels(
    first: int, stop: int, grey: In2[Real], mask: In2[np.bool_], numbers: In1[Real], pixels: Out2[f32]
) -> None:
    """`numbers` are the level, the scale and the largest result, in the precision of the image."""
    level, scale, largest = numbers[0], numbers[1], numbers[2]
    for y in range(first, stop):
        for x in range(grey.shape[1]):
            centred = min(max((grey[y, x] - level) / scale, -largest), largest)
            pixels[y, x] = f32(centred) if _is_usable(grey, mask, y, x) else f32(0)
