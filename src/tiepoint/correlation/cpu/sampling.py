"""Reading a plane between its pixels, a vector of neighbouring samples at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.correlation.settings import MARGIN
from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper, i32
from tiepoint.devices.cpu.simd import Vector

Floats = NDArray[np.float32]
Layout = tuple[int, int, int, int]
"""A `Plane` as a plain tuple."""

LANES = simd.FLOAT_LANES


@helper
def image_shape(layout: Layout) -> tuple[int, int]:
    """The height and width of the image in a plane."""
    return layout[2] - 2 * MARGIN, layout[3] - 2 * MARGIN


@helper
def ramp(first: int) -> Vector:
    """first, first + 1 and so on, as floats."""
    return simd.convert(simd.lane_numbers(LANES), f32) + f32(first)


@helper
def _split(position: Vector, centre: int, length: int) -> tuple[Vector, Vector]:
    """The pixel before each position, held inside the plane, and the fraction beyond it."""
    origin = centre + MARGIN
    held = simd.minimum(simd.maximum(position, f32(1 - origin)), f32(length - 3 - origin))
    whole = simd.floor(held)
    return simd.convert(whole, i32) + origin, held - whole


@helper
def are_consecutive(offsets: Vector) -> Any:
    """Whether each is one more than the last."""
    return simd.mask_bits(offsets - simd.lane_numbers(LANES) != offsets[0]) == 0


@helper
def locate(layout: Layout, centre_x: int, centre_y: int, x: Vector, y: Vector) -> Any:
    """The offsets and fractions of positions from a centre, and whether the offsets are consecutive.

    Under small strain most are, and then plain loads replace the gathers.
    """
    column, across = _split(x, centre_x, layout[3])
    row, down = _split(y, centre_y, layout[2])
    offsets = row * layout[1] + column
    return offsets, across, down, are_consecutive(offsets)


@helper
def pairs(plane: Floats, shift: int, offsets: Vector, consecutive: bool) -> tuple[Vector, Vector]:
    """The pixels `shift` from each offset, and those to their right."""
    if consecutive:
        return simd.load(plane, offsets[0] + shift, LANES), simd.load(plane, offsets[0] + shift + 1, LANES)
    both = simd.gather_pairs(plane, shift, offsets)
    return simd.evens(both), simd.odds(both)
