"""The refinement on the CPU. A subset's basis is written once, so a step is samples and dot products."""

from typing import Any

import numpy as np

from tiepoint.correlation.cpu.sampling import (
    LANES,
    Floats,
    Layout,
    are_consecutive,
    image_shape,
    locate,
    pairs,
    ramp,
)
from tiepoint.correlation.record import Status
from tiepoint.correlation.settings import (
    FLAT,
    LEAST_RESIDUAL,
    MARGIN,
    MAX_STEPS,
    NUMBER,
    STENCIL,
    TOLERANCE,
    Halves,
    X,
    Y,
)
from tiepoint.correlation.solution import Solution
from tiepoint.correlation.warps import footprint, outside, placed_outside
from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper, i32, i64, parallel_kernel, u8
from tiepoint.devices.cpu.signatures import In1, In2, In3, Out1, Out3
from tiepoint.devices.cpu.simd import Vector

# Four registers of sums hide the latency of the fused multiply-add.
_DOT_LANES = 4 * LANES
_TERMS = 6


@helper
def _knots(plane: Floats, at: int, level: Any) -> tuple[Vector, Vector]:
    """Six times the value, and twice the slope, of the spline along one row of coefficients."""
    before, after = simd.load(plane, at - 1, LANES) - level, simd.load(plane, at + 1, LANES) - level
    return simd.fma(simd.load(plane, at, LANES) - level, f32(4), before + after), after - before


@helper
def _write_basis(
    plane: Floats, pitch: int, x: int, y: int, halves: Halves, stencils: Any, stencil: int, basis: Floats
) -> None:
    """Its monomials are of coordinates that run from -1 to 1 across the subset."""
    size, stride, length = stencils.shape[1], stencils.shape[2], basis.shape[1]
    centre = (y + MARGIN) * pitch + x + MARGIN
    level, scale_x, scale_y = simd.load_one(plane, centre), f32(1 / halves[0]), f32(1 / halves[1])
    for left in range(0, stride, LANES):
        corner, across = centre - halves[1] * pitch - halves[0] + left, ramp(left - halves[0]) * scale_x
        above, above_slope = _knots(plane, corner - pitch, level)
        here, slope = _knots(plane, corner, level)
        for row in range(size):
            below, below_slope = _knots(plane, corner + (row + 1) * pitch, level)
            at, down = row * stride + left, simd.splat(f32(row - halves[1]) * scale_y, LANES)
            weight = simd.convert(simd.load(stencils, stencil * size * stride + at, LANES), f32)
            fx = simd.fma(slope, f32(4), above_slope + below_slope) * (weight * f32(1 / 12))
            fy = (below - above) * (weight * f32(1 / 12))
            simd.store(basis, at, weight)
            value = simd.fma(here, f32(4), above + below) * (weight * f32(1 / 36))
            simd.store(basis, (len(basis) - 1) * length + at, value)
            _write_term(basis, at + length, fx, fy)
            if len(basis) > 4:
                _write_term(basis, at + 3 * length, fx * across, fy * across)
                _write_term(basis, at + 5 * length, fx * down, fy * down)
            if len(basis) > 8:
                _write_term(basis, at + 7 * length, fx * across * across, fy * across * across)
                _write_term(basis, at + 9 * length, fx * across * down, fy * across * down)
                _write_term(basis, at + 11 * length, fx * down * down, fy * down * down)
            above, above_slope, here, slope = here, slope, below, below_slope


@helper
def _write_term(basis: Floats, at: int, for_u: Vector, for_v: Vector) -> None:
    simd.store(basis, at, for_u)
    simd.store(basis, at + basis.shape[1], for_v)


@helper
def _dot(first: Floats, row: int, second: Floats, other_row: int) -> Any:
    length, sums = first.shape[1], simd.splat(f32(0), _DOT_LANES)
    for at in range(0, length, _DOT_LANES):
        one = simd.load(first, row * length + at, _DOT_LANES)
        sums = simd.fma(one, simd.load(second, other_row * length + at, _DOT_LANES), sums)
    return simd.total(sums)


@helper
def _factorise(basis: Floats, factors: Floats, own: int) -> None:
    """The Cholesky factor of the basis's Gram matrix. Its first entry is -1 if the texture is too poor."""
    least = f32(FLAT) * (_dot(basis, i64(1), basis, i64(1)) + _dot(basis, i64(2), basis, i64(2)))
    for row in range(len(basis)):
        for column in range(row + 1):
            rest = _dot(basis, row, basis, column)
            for k in range(column):
                rest -= factors[own, row, k] * factors[own, column, k]
            if column < row:
                factors[own, row, column] = rest / factors[own, column, column]
            elif row and not rest > least:
                factors[own, 0, 0] = -1
                return
            else:
                factors[own, row, row] = simd.sqrt(rest)


@helper
def _spline_weights(t: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    """Six times the cubic B-spline's weights, for the four knots around a fraction."""
    s = f32(1) - t
    t2, s2 = t * t, s * s
    second = simd.fma(simd.fma(t, f32(3), f32(-6)), t2, f32(4))
    third = simd.fma(simd.fma(s, f32(3), f32(-6)), s2, f32(4))
    return s2 * s, second, third, t2 * t


@helper
def _along_row(plane: Floats, shift: int, at: Vector, consecutive: bool, weights: Any) -> Vector:
    a, b = pairs(plane, shift - 1, at, consecutive)
    c, d = pairs(plane, shift + 1, at, consecutive)
    return simd.fma(d, weights[3], simd.fma(c, weights[2], simd.fma(b, weights[1], a * weights[0])))


@helper
def _column_polynomial(warp: Floats, axis: int, along: Vector) -> tuple[Vector, Vector, Any]:
    """One axis of the displacement down some columns of the subset, as the coefficients of 1, y and y²."""
    constant = simd.fma(simd.fma(along, warp[3, axis], warp[1, axis]), along, warp[0, axis])
    return constant, simd.fma(along, warp[4, axis], warp[2, axis]), warp[5, axis]


@helper
def _locate_samples(layout: Layout, x: int, y: int, warp: Floats, shape: Any, spots: Any) -> None:
    """The offset and fractions of each pixel of the warped subset."""
    (half_x, half_y, stride), (offsets, fractions) = shape, spots
    for left in range(0, stride, LANES):
        along = ramp(left - half_x)
        u, v = _column_polynomial(warp, i64(0), along), _column_polynomial(warp, i64(1), along)
        down = simd.splat(f32(-half_y), LANES)
        for at in range(left, (2 * half_y + 1) * stride, stride):
            to_x = simd.fma(simd.fma(down, u[2], u[1]), down, u[0]) + along
            to_y = simd.fma(simd.fma(down, v[2], v[1]), down, v[0]) + down
            offset, fraction_x, fraction_y, _ = locate(layout, x, y, to_x, to_y)
            simd.store(offsets, at, offset)
            simd.store(fractions, 2 * at, fraction_x)
            simd.store(fractions, 2 * at + LANES, fraction_y)
            down += f32(1)


@helper
def _sample(plane: Floats, pitch: int, shape: Any, spots: Any, basis: Floats, samples: Floats) -> None:
    """The spline at the spots, less the coefficient at the subset's centre, and 0 outside its stencil.

    Locating them in the same loop would make a chain of operations too long for a processor to overlap.
    """
    (half_x, half_y, stride), (offsets, fractions) = shape, spots
    level = simd.load_one(plane, offsets[half_y * stride + half_x])
    for at in range(0, (2 * half_y + 1) * stride, LANES):
        offset = simd.load(offsets, at, LANES)
        consecutive = are_consecutive(offset)
        wx = _spline_weights(simd.load(fractions, 2 * at, LANES))
        wy = _spline_weights(simd.load(fractions, 2 * at + LANES, LANES))
        value = _along_row(plane, -pitch, offset, consecutive, wx) * wy[0]
        value = simd.fma(_along_row(plane, i64(0), offset, consecutive, wx), wy[1], value)
        value = simd.fma(_along_row(plane, pitch, offset, consecutive, wx), wy[2], value)
        value = simd.fma(_along_row(plane, 2 * pitch, offset, consecutive, wx), wy[3], value)
        simd.store(samples, at, simd.fma(value, f32(1 / 36), -level) * simd.load(basis, at, LANES))


@helper
def _solve(basis: Floats, samples: Floats, factors: Floats, own: int, step: Floats) -> Any:
    """Leave the Gauss-Newton step in step[1:-1], and return the score: 0 if the samples are flat."""
    last, spread, covariance = len(basis) - 1, f32(0), f32(0)
    for row in range(last + 1):
        rest = _dot(basis, row, samples, i64(0))
        for k in range(row):
            rest -= factors[own, row, k] * step[k]
        step[row] = rest / factors[own, row, row]
        if row:
            spread += factors[own, last, row] * factors[own, last, row]
            covariance += factors[own, last, row] * step[row]
    squares = _dot(samples, i64(0), samples, i64(0))
    variance = squares - step[0] * step[0]
    if not variance > f32(FLAT) * squares:
        return f32(0)
    gain = simd.sqrt(spread / variance)
    for row in range(last - 1, 0, -1):
        rest = gain * step[row] - factors[own, last, row]
        for k in range(row + 1, last):
            rest -= factors[own, k, row] * step[k]
        step[row] = rest / factors[own, row, row]
    return max(min(covariance * gain / spread, f32(1)), f32(-1))


@helper
def _compose(warp: Floats, step: Floats, halves: Halves) -> Any:
    """Compose the warp with the step's inverse, to first order. Returns the step's squared length."""
    xx, yx, xy, yy = warp[1, 0] + f32(1), warp[1, 1], warp[2, 0], warp[2, 1] + f32(1)
    length, x, y = f32(0), f32(1 / halves[0]), f32(1 / halves[1])
    scales = (f32(1), x, y, x * x, x * y, y * y)
    for term in range(len(step) // 2 - 1):
        u, v = step[2 * term + 1], step[2 * term + 2]
        scale = scales[term]
        warp[term, 0] -= (xx * u + xy * v) * scale
        warp[term, 1] -= (yx * u + yy * v) * scale
        length += u * u + v * v
    return length


@helper
def _standard_error(factors: Floats, own: int, score: Any, warp: Floats, noise: Any, column: Floats) -> Any:
    """That of the displacement, as the package's docstring derives it. `column` is scratch."""
    last, (area, blur), inverse, spread = len(column) - 1, noise, f32(0), f32(0)
    for axis in range(1, 3):
        for row in range(axis, last):
            rest = f32(row == axis)
            for k in range(axis, row):
                rest -= factors[own, row, k] * column[k]
            column[row] = rest / factors[own, row, row]
            inverse += column[row] * column[row]
    for row in range(1, last + 1):
        spread += factors[own, last, row] * factors[own, last, row]
    xx, yx, yy = factors[own, 1, 1], factors[own, 2, 1], factors[own, 2, 2]
    damping = f32(1) + blur * (xx * xx + yx * yx + yy * yy) / spread
    samples = max(factors[own, 0, 0] * factors[own, 0, 0] / area - f32(last), f32(1))
    xx, yx, xy, yy = warp[1, 0] + f32(1), warp[1, 1], warp[2, 0], warp[2, 1] + f32(1)
    stretch = (xx * xx + yx * yx + xy * xy + yy * yy) * f32(0.5)
    return (
        simd.sqrt(max(f32(1) - score, f32(LEAST_RESIDUAL)) * spread * inverse * stretch / samples) / damping
    )


@parallel_kernel
def refine_subsets(
    first: int,
    stop: int,
    reference: In1[f32],
    frame: In1[f32],
    reference_layout: Layout,
    layout: Layout,
    stencils: In3[u8],
    places: In2[i32],
    found: Solution,
    converged: Out1[np.bool_],
    halves: Halves,
    border: int,
    noise_area: f32,
    smooth: f32,
    factors: Out3[f32],
) -> None:
    warps, scores, status, sigma, _ = found
    size, stride = stencils.shape[1], stencils.shape[2]
    basis = np.zeros((factors.shape[1], -(-size * stride // _DOT_LANES) * _DOT_LANES), np.float32)
    samples = np.zeros((1, basis.shape[1]), np.float32)
    shape = halves[0], halves[1], stride
    spots = np.zeros(size * stride, np.int32), np.zeros(2 * size * stride, np.float32)
    warp, step = np.zeros((_TERMS, 2), np.float32), np.zeros(len(basis), np.float32)
    for point in range(first, stop):
        if status[point] != Status.OK:
            continue
        x, y = i64(places[point, X]), i64(places[point, Y])
        twin = placed_outside(x, y, halves, image_shape(reference_layout), border)
        twin |= outside(footprint(warps, point, x, y, halves), image_shape(layout), border)
        own, scores[point], converged[point] = 2 * places[point, NUMBER] + twin, 0, False
        _write_basis(
            reference, reference_layout[1], x, y, halves, stencils, places[point, STENCIL] + i64(twin), basis
        )
        if factors[own, 0, 0] == 0:
            _factorise(basis, factors, own)
        if factors[own, 0, 0] < 0:
            continue
        for term in range(warps.shape[1]):
            warp[term, 0], warp[term, 1] = warps[point, term, 0], warps[point, term, 1]
        for _ in range(MAX_STEPS):
            _locate_samples(layout, x, y, warp, shape, spots)
            _sample(frame, layout[1], shape, spots, basis, samples)
            scores[point] = _solve(basis, samples, factors, own, step)
            if scores[point] <= 0:
                break
            length = _compose(warp, step, halves)
            converged[point] = length < TOLERANCE**2
            if converged[point] or length > (2 * max(halves) + 1) ** 2:
                break
        sigma[point] = _standard_error(factors, own, scores[point], warp, (noise_area, smooth * smooth), step)
        for term in range(warps.shape[1]):
            warps[point, term, 0], warps[point, term, 1] = warp[term, 0], warp[term, 1]
