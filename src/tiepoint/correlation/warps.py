"""Arithmetic on warps, the (N, terms, 2) polynomials that the package's docstring describes, for CPU kernels.

`gpu/warps.h` is its twin.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.correlation.settings import Halves
from tiepoint.devices.cpu.jit import f32, helper

Warps = NDArray[np.float32]
Shape = tuple[int, int]
Box = tuple[Any, Any, Any, Any]
"""The least x and y, and the greatest."""


@helper
def recentre(warps: Warps, row: int, x: Any, y: Any, moved: Warps, target: int) -> None:
    """Write the motion of a row, as a polynomial about the place (x, y) from its own, to a row of `moved`."""
    for axis in range(2):
        along, down = warps[row, 1, axis], warps[row, 2, axis]
        constant = f32(warps[row, 0, axis] + (along * x + down * y))
        if warps.shape[1] > 3:
            xx, xy, yy = warps[row, 3, axis], warps[row, 4, axis], warps[row, 5, axis]
            constant = f32(constant + (xx * x * x + xy * x * y + yy * y * y))
            along, down = f32(along + (f32(2) * xx * x + xy * y)), f32(down + (f32(2) * yy * y + xy * x))
            moved[target, 3, axis], moved[target, 4, axis], moved[target, 5, axis] = xx, xy, yy
        moved[target, 0, axis], moved[target, 1, axis], moved[target, 2, axis] = constant, along, down


@helper
def chain(first: Warps, row: int, second: Warps, target: int) -> None:
    """Put a row's motion before that of a row of `second`, which starts where it ends. To first order."""
    for axis in range(2):
        along, down = second[target, 1, axis], second[target, 2, axis]
        for term in range(3):
            both = first[row, term, axis] + second[target, term, axis]
            if term:
                both += along * first[row, term, 0] + down * first[row, term, 1]
            second[target, term, axis] = both


@helper
def footprint(warps: Warps, row: int, x: int, y: int, halves: Halves) -> Box:
    """What the subset around the pixel (x, y) covers in the deformed image."""
    middle_x, middle_y = f32(x) + warps[row, 0, 0], f32(y) + warps[row, 0, 1]
    reach_x = f32(halves[0]) * abs(warps[row, 1, 0] + f32(1)) + f32(halves[1]) * abs(warps[row, 2, 0])
    reach_y = f32(halves[0]) * abs(warps[row, 1, 1]) + f32(halves[1]) * abs(warps[row, 2, 1] + f32(1))
    return middle_x - reach_x, middle_y - reach_y, middle_x + reach_x, middle_y + reach_y


@helper
def outside(box: Box, shape: Shape, border: int) -> bool:
    """Whether a box leaves an image or enters its border."""
    left, top, right, bottom = box
    before, after = border - 0.5, border + 0.5
    return bool(left < before or top < before or right > shape[1] - after or bottom > shape[0] - after)


@helper
def placed_outside(x: int, y: int, halves: Halves, shape: Shape, border: int) -> bool:
    """Whether the subset around a pixel of the reference does that."""
    return outside((x - halves[0], y - halves[1], x + halves[0], y + halves[1]), shape, border)
