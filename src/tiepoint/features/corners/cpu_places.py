"""Where between pixels a corner lies, on the CPU. A vector holds a row of the pixels around its peak."""

from typing import Any

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper, i64, u32
from tiepoint.devices.cpu.simd import fma, maximum, minimum
from tiepoint.features.corners.constants import FARTHEST_PLACE, PLACING_RADIUS, PLACING_ROUNDS, PLACING_SCALE
from tiepoint.features.corners.cpu_response import Floats, sobel

_LANES = 8
GRADIENTS = 2 * _LANES * _LANES


@helper
def weight_at(offset: Any) -> Any:
    """A bell that ends one pixel beyond the radius."""
    share = offset * f32(1 / (PLACING_RADIUS + 1))
    root = maximum(-(share * share) + f32(1), f32(0))
    return root * root


@helper
def bounded(offset: Any) -> Any:
    return minimum(maximum(offset, f32(-FARTHEST_PLACE)), f32(FARTHEST_PLACE))


@helper
def position_of(pixels: Floats, width: int, key: Any, subpixel: bool, gradients: Floats) -> Any:
    """`gradients` is scratch memory for GRADIENTS floats."""
    x, y = i64(u32(key) % u32(width)), i64(u32(key) // u32(width))
    if not subpixel:
        return f32(x), f32(y)
    for row in range(2 * PLACING_RADIUS + 1):
        at = (y + row - PLACING_RADIUS) * width + x - PLACING_RADIUS
        simd.store(gradients, 2 * row * _LANES, simd.lane_range(sobel(pixels, at, 1, width), 0, _LANES))
        simd.store(gradients, (2 * row + 1) * _LANES, simd.lane_range(sobel(pixels, at, width, 1), 0, _LANES))
    columns, u, v = simd.convert(simd.lane_numbers(_LANES), f32) - f32(PLACING_RADIUS), f32(0), f32(0)
    for _ in range(PLACING_ROUNDS):
        xx = xy = yy = xp = yp = simd.splat(f32(0), _LANES)
        for row in range(2 * PLACING_RADIUS + 1):
            dx = simd.load(gradients, 2 * row * _LANES, _LANES)
            dy = simd.load(gradients, (2 * row + 1) * _LANES, _LANES)
            down = f32(row - PLACING_RADIUS)
            along, weight = fma(dx, columns, dy * down), weight_at(down - v)
            xx, xy, xp = fma(dx * weight, dx, xx), fma(dx * weight, dy, xy), fma(dx * weight, along, xp)
            yy, yp = fma(dy * weight, dy, yy), fma(dy * weight, along, yp)
        weights = simd.select(
            columns <= f32(PLACING_RADIUS), weight_at(columns - u) * f32(PLACING_SCALE), f32(0)
        )
        a, b, c = simd.total(xx * weights), simd.total(xy * weights), simd.total(yy * weights)
        p, q, determinant = simd.total(xp * weights), simd.total(yp * weights), a * c - b * b
        if determinant > 0:
            u, v = bounded((c * p - b * q) / determinant), bounded((a * q - b * p) / determinant)
    return f32(x) + u, f32(y) + v
