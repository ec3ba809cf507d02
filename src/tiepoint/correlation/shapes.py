"""Whether the subsets' shape can follow the deformation.

An affine subset finds the mean motion of its pixels. Where the field is curved, that misses the motion of its
centre by (a² ∂²u/∂x² + b² ∂²u/∂y²) / 6, for a subset that reaches a and b pixels from there. The neighbours'
gradients give those derivatives. A subset that only shifts is drawn towards its strongest speckles, which lie
about a tenth of the way to its edge, and so errs by that much of the motion across it.
"""

import warnings

import numpy as np

from tiepoint.correlation.settings import Halves, Settings, X, Y
from tiepoint.correlation.solution import Solution
from tiepoint.correlation.trust import Trust
from tiepoint.devices.cpu.jit import f32, i32, i64, kernel
from tiepoint.devices.cpu.signatures import In1, In2, Out1

# The warning is for this share of the points, and at least so many, that are off by so many pixels.
_SHARE, _LEAST_COUNT, _BIAS = 0.01, 4, 0.25
_OFF_CENTRE = 0.1
# The caller of `track`, or of a series' generator.
_CALLER = 4


def warn_of_shape(
    settings: Settings, places: In2[i32], table: In2[i32], found: Solution, trust: Trust
) -> None:
    """Warn if the shape puts some points wrong. Nothing measures how well a quadratic follows."""
    if settings.refine not in ("translation", "affine"):
        return
    bias, affine = np.empty(len(places), np.float32), settings.refine == "affine"
    estimate_bias(places, table, found, trust.trusted, trust.agreeing, settings.halves, affine, bias)
    count = np.count_nonzero(bias > np.maximum(2 * found.sigma, _BIAS))
    if count >= max(_SHARE * np.count_nonzero(trust.trusted), _LEAST_COUNT):
        warnings.warn(
            f"{settings.refine} subsets cannot follow this deformation, and some points are off by over "
            f"{_BIAS} pixels; set refine to {'quadratic' if affine else 'affine'}, use a smaller subset, "
            "or mask any crack",
            stacklevel=_CALLER,
        )


@kernel
def estimate_bias(
    places: In2[i32],
    table: In2[i32],
    found: Solution,
    trusted: In1[np.bool_],
    agreeing: In2[np.bool_],
    halves: Halves,
    affine: bool,
    bias: Out1[f32],
) -> None:
    """In pixels, from the slopes along x and along y of each point's differences to its neighbours."""
    warps = found.warps
    for point in range(len(places)):
        bias[point] = 0
        for axis in range(2 if trusted[point] else 0):
            along, down = (1, 2) if affine else (0, 0)
            rise_x = rise_y = xx = yy = f32(0)
            for rank in range(table.shape[1]):
                other = i64(table[point, rank])
                if trusted[other] and (affine or agreeing[point, rank]):
                    x, y = f32(places[other, X] - places[point, X]), f32(places[other, Y] - places[point, Y])
                    rise_x += x * (warps[other, along, axis] - warps[point, along, axis])
                    rise_y += y * (warps[other, down, axis] - warps[point, down, axis])
                    xx, yy = xx + x * x, yy + y * y
            in_x, in_y = rise_x / max(xx, f32(1)) * f32(halves[0]), rise_y / max(yy, f32(1)) * f32(halves[1])
            curved, sloped = (
                abs(in_x * halves[0] + in_y * halves[1]) / 6,
                (abs(in_x) + abs(in_y)) * _OFF_CENTRE,
            )
            bias[point] = max(bias[point], f32(curved if affine else sloped))
