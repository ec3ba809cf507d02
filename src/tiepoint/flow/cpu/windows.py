"""The sums over a window on the CPU. A vector holds neighbouring columns, and runs down the rows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper, i32
from tiepoint.devices.cpu.simd import FLOAT_LANES, fma
from tiepoint.flow.constants import LANES

Floats = NDArray[np.float32]
MOST_SUMS = 10
PAIR = 2 * FLOAT_LANES
# A patch has T and one pixel around it, in rows that hold the largest window. T starts on a cache line.
PATCH_PITCH = 112
_ORIGIN = PATCH_PITCH + 16


class Overlap(NamedTuple):
    """The part of a window that is used: its first pixel, its size, and where its weights start."""

    left: int
    top: int
    columns: int
    rows: int
    column_weights: int
    row_weights: int


class Scratch(NamedTuple):
    """A thread's memory: the weights, LANES running totals for each sum, and T's patch and gradient."""

    weights: Floats
    sums: Floats
    patch: Floats
    gradient: Floats


@helper
def zeros() -> Any:
    return simd.splat(f32(0), FLOAT_LANES)


@helper
def row_at(pixels: Floats, at: int) -> Any:
    return simd.load(pixels, at, FLOAT_LANES)


@helper
def row_weight(overlap: Overlap, scratch: Scratch, row: int) -> Any:
    return simd.load_one(scratch.weights, overlap.row_weights + row)


@helper
def add_columns(scratch: Scratch, overlap: Overlap, column: int, columns: Any) -> None:
    """Weight each of a tuple of vectors of column sums, and add it to its lanes."""
    weights = row_at(scratch.weights, overlap.column_weights + column)
    inside = simd.lane_numbers(FLOAT_LANES) < i32(overlap.columns - column)
    for index in range(len(columns)):
        at = index * LANES + column % LANES
        weighted = simd.select(inside, columns[index] * weights, f32(0))
        simd.store(scratch.sums, at, row_at(scratch.sums, at) + weighted)


@helper
def take_total(scratch: Scratch, index: int) -> Any:
    """One sum over all columns, which starts again at zero."""
    lanes = simd.load(scratch.sums, index * LANES, LANES)
    simd.store(scratch.sums, index * LANES, simd.splat(f32(0), LANES))
    return simd.total(lanes)


@helper
def blend(a: Any, b: Any, share: Any) -> Any:
    return fma(b - a, share, a)


@helper
def between(pixels: Floats, at: int, share: Any) -> Any:
    return blend(row_at(pixels, at), row_at(pixels, at + 1), share)


@helper
def sample_patch(
    pixels: Floats, start: int, pitch: int, overlap: Overlap, scratch: Scratch, phase: Any
) -> None:
    """Sample T at a fraction (x, y) of a pixel. Less its first pixel, its sums lose no digits."""
    base = simd.load_one(pixels, start)
    for column in range(-1, overlap.columns + 1, FLOAT_LANES):
        upper = between(pixels, start - pitch + column, phase[0])
        for row in range(-1, overlap.rows + 1):
            lower = between(pixels, start + (row + 1) * pitch + column, phase[0])
            simd.store(
                scratch.patch, _ORIGIN + row * PATCH_PITCH + column, blend(upper, lower, phase[1]) - base
            )
            upper = lower


@helper
def sum_template(overlap: Overlap, scratch: Scratch) -> None:
    """Keep twice the gradient (x, y) of T, and sum 1, T, T², x, y, xT, yT, x², xy and y²."""
    patch, kept = scratch.patch, 0
    for column in range(0, overlap.columns, FLOAT_LANES):
        one = t = tt = x = y = xt = yt = xx = xy = yy = zeros()
        for row in range(overlap.rows):
            at, weight = _ORIGIN + row * PATCH_PITCH + column, row_weight(overlap, scratch, row)
            value, dx = row_at(patch, at), row_at(patch, at + 1) - row_at(patch, at - 1)
            dy = row_at(patch, at + PATCH_PITCH) - row_at(patch, at - PATCH_PITCH)
            simd.store(scratch.gradient, kept, simd.join(dx, dy))
            weighted, kept = value * weight, kept + PAIR
            one, t, tt = one + weight, t + weighted, fma(weighted, value, tt)
            weighted = dx * weight
            x, xt = x + weighted, fma(weighted, value, xt)
            xx, xy = fma(weighted, dx, xx), fma(weighted, dy, xy)
            weighted = dy * weight
            y, yt, yy = y + weighted, fma(weighted, value, yt), fma(weighted, dy, yy)
        add_columns(scratch, overlap, column, (one, t, tt, x, y, xt, yt, xx, xy, yy))


@helper
def project_gradient(overlap: Overlap, scratch: Scratch, slope: Any, intercept: Any) -> None:
    """Take from the kept gradient the lines in T that fit it, and weight its rows."""
    kept = 0
    for column in range(0, overlap.columns, FLOAT_LANES):
        for row in range(overlap.rows):
            value = row_at(scratch.patch, _ORIGIN + row * PATCH_PITCH + column)
            fitted = simd.join(fma(value, slope[0], intercept[0]), fma(value, slope[1], intercept[1]))
            rest = simd.load(scratch.gradient, kept, PAIR) - fitted
            simd.store(scratch.gradient, kept, rest * row_weight(overlap, scratch, row))
            kept += PAIR


@helper
def sum_contrast(pixels: Floats, start: int, pitch: int, overlap: Overlap, scratch: Scratch) -> None:
    """Sum J and J² at one whole motion."""
    base = simd.load_one(pixels, start)
    for column in range(0, overlap.columns, FLOAT_LANES):
        j = jj = zeros()
        for row in range(overlap.rows):
            value = row_at(pixels, start + row * pitch + column) - base
            weighted = value * row_weight(overlap, scratch, row)
            j, jj = j + weighted, fma(weighted, value, jj)
        add_columns(scratch, overlap, column, (j, jj))


@helper
def sum_cell(pixels: Floats, start: int, pitch: int, overlap: Overlap, scratch: Scratch) -> None:
    """Sum g' J at the corners of a cell, row by row: four times for x, then four times for y."""
    kept = 0
    for column in range(0, overlap.columns, FLOAT_LANES):
        x0 = x1 = x2 = x3 = y0 = y1 = y2 = y3 = zeros()
        at = start + column
        j0, j1 = row_at(pixels, at), row_at(pixels, at + 1)
        for _ in range(overlap.rows):
            at += pitch
            j2, j3 = row_at(pixels, at), row_at(pixels, at + 1)
            dx, dy = row_at(scratch.gradient, kept), row_at(scratch.gradient, kept + FLOAT_LANES)
            x0, x1, x2, x3 = fma(dx, j0, x0), fma(dx, j1, x1), fma(dx, j2, x2), fma(dx, j3, x3)
            y0, y1, y2, y3 = fma(dy, j0, y0), fma(dy, j1, y1), fma(dy, j2, y2), fma(dy, j3, y3)
            j0, j1, kept = j2, j3, kept + PAIR
        add_columns(scratch, overlap, column, (x0, x1, x2, x3, y0, y1, y2, y3))


@helper
def sum_match(
    pixels: Floats, start: int, pitch: int, overlap: Overlap, scratch: Scratch, fraction: Any
) -> None:
    """Sum J, J² and JT at a fraction (x, y) of a cell."""
    base = simd.load_one(pixels, start)
    for column in range(0, overlap.columns, FLOAT_LANES):
        j = jj = jt = zeros()
        upper = between(pixels, start + column, fraction[0])
        for row in range(overlap.rows):
            lower = between(pixels, start + (row + 1) * pitch + column, fraction[0])
            value, upper = blend(upper, lower, fraction[1]) - base, lower
            weighted = value * row_weight(overlap, scratch, row)
            template = row_at(scratch.patch, _ORIGIN + row * PATCH_PITCH + column)
            j, jj, jt = j + weighted, fma(weighted, value, jj), fma(weighted, template, jt)
        add_columns(scratch, overlap, column, (j, jj, jt))
