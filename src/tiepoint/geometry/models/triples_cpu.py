"""Vectors of three numbers, and matrices of three such rows, as tuples. ``triples.h`` explains them.

The numbers are SIMD vectors of either precision, or plain float64.
"""

from typing import Any

from tiepoint.devices.cpu.jit import f32, helper
from tiepoint.devices.cpu.simd import fma, select, sqrt
from tiepoint.geometry.constants import BISECTIONS


@helper
def inner(p: Any, q: Any) -> Any:
    """The dot product."""
    return fma(p[0], q[0], fma(p[1], q[1], p[2] * q[2]))


@helper
def across(p: Any, q: Any) -> Any:
    """The cross product."""
    return p[1] * q[2] - p[2] * q[1], p[2] * q[0] - p[0] * q[2], p[0] * q[1] - p[1] * q[0]


@helper
def scaled(p: Any, scale: Any) -> Any:
    """A multiple of p."""
    return p[0] * scale, p[1] * scale, p[2] * scale


@helper
def unit(p: Any) -> Any:
    """The direction of p."""
    return scaled(p, 1.0 / sqrt(inner(p, p)))


@helper
def plus(p: Any, q: Any) -> Any:
    """The sum."""
    return p[0] + q[0], p[1] + q[1], p[2] + q[2]


@helper
def minus(p: Any, q: Any) -> Any:
    """The difference."""
    return p[0] - q[0], p[1] - q[1], p[2] - q[2]


@helper
def moved(p: Any, direction: Any, times: Any) -> Any:
    """The sum of p and a multiple of a direction."""
    return fma(direction[0], times, p[0]), fma(direction[1], times, p[1]), fma(direction[2], times, p[2])


@helper
def chosen(mask: Any, p: Any, q: Any) -> Any:
    """``p if mask else q``, lane by lane."""
    return select(mask, p[0], q[0]), select(mask, p[1], q[1]), select(mask, p[2], q[2])


@helper
def _longer(p: Any, q: Any) -> Any:
    return chosen(inner(p, p) > inner(q, q), p, q)


@helper
def normal_of(p: Any, q: Any, r: Any) -> Any:
    """The direction that is perpendicular to three vectors in one plane."""
    return _longer(_longer(across(p, q), across(q, r)), across(r, p))


@helper
def tangents_of(n: Any) -> Any:
    """Two unit vectors that make right-handed axes with a third."""
    sign = select(n[2] < 0, -1.0, n[2] * 0.0 + 1.0)
    scale = -1.0 / (sign + n[2])
    shear = n[0] * n[1] * scale
    first = fma(sign * n[0], n[0] * scale, 1.0), sign * shear, -sign * n[0]
    return first, (shear, fma(n[1], n[1] * scale, sign), -n[1])


@helper
def applied(m: Any, p: Any) -> Any:
    """M p."""
    return inner(m[0], p), inner(m[1], p), inner(m[2], p)


@helper
def combined(m: Any, p: Any) -> Any:
    """Mᵀ p."""
    return moved(moved(scaled(m[0], p[0]), m[1], p[1]), m[2], p[2])


@helper
def transposed(m: Any) -> Any:
    """Mᵀ."""
    return (m[0][0], m[1][0], m[2][0]), (m[0][1], m[1][1], m[2][1]), (m[0][2], m[1][2], m[2][2])


@helper
def product(m: Any, n: Any) -> Any:
    """M N."""
    return combined(n, m[0]), combined(n, m[1]), combined(n, m[2])


@helper
def axes_along(p: Any, q: Any) -> Any:
    """The rotation whose first row is along p, and whose second is in the plane of p and q."""
    x = unit(p)
    y = unit(moved(q, x, -inner(x, q)))
    return x, y, across(x, y)


@helper
def turned(m: Any, turn: Any) -> Any:
    """A rotation, followed by a small one about an axis as long as its angle."""
    return axes_along(combined(m, (1.0, -turn[2], turn[1])), combined(m, (turn[2], 1.0, -turn[0])))


@helper
def root_of_cubic(c0: Any, c1: Any, c2: Any, c3: Any, above: Any) -> Any:
    """A root from -1 to 1 of the float32 cubic with these terms. It has the sign of `above` at 1 only."""
    stride = select(above > 0, f32(0.5), f32(-0.5))
    root = stride - stride
    for _ in range(BISECTIONS):
        root += select(fma(fma(fma(c3, root, c2), root, c1), root, c0) > 0, -stride, stride)
        stride *= f32(0.5)
    return root
