"""Orientations and M-LDB descriptors on the CPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper, i32, i64, kernel, u8, u32, u64
from tiepoint.devices.cpu.signatures import In1, In2, Out1, Out2
from tiepoint.devices.cpu.simd import fma, load, load_one, maximum, minimum, store
from tiepoint.devices.cpu.stages import Schedule, first_part, next_part
from tiepoint.features.akaze.cpu_extrema import Levels, fit_peak, level_at, prefetch_peak, response_at
from tiepoint.features.akaze.evolution import Level
from tiepoint.features.akaze.tables import (
    CELL_COUNT,
    CELLS,
    DESCRIPTOR_SIZE,
    FULL_VOTE,
    LAYERS,
    MAX_COORDINATE,
    MAX_SPACING,
    ORIENTATION_PATTERN,
    REACH,
    SIDE,
    SIZE_LIMITS,
    SIZES,
    SLICES,
    SLICES_PER_SECTOR,
    STRIP_COUNT,
    STRIPS,
    VOTERS,
)
from tiepoint.primitives.blur.cpu import mirrored
from tiepoint.primitives.cpu_planes import plane_holding
from tiepoint.primitives.elementary.cpu import direction_of, unit_vector

Floats = NDArray[np.float32]
Integers = NDArray[np.int32]

LANES = 16
# A row of samples in whole vectors: one number for each, and four.
ROW, ROW_FLOATS = 24, 96
# The sectors in whole vectors, and their sums along x and y.
SECTORS, SECTOR_PAIRS = 64, 128


@helper
def main_direction(
    field: Floats, level: Level, place: int, later: int, votes: Floats, ballots: Integers
) -> Any:
    """The direction of the longest sum of gradients within a sector, in degrees. Votes are integers.

    The voters around the place `later` are asked for meanwhile.
    """
    for i in range(VOTERS):
        step = (i64(ORIENTATION_PATTERN[1, i]) * level.pitch + i64(ORIENTATION_PATTERN[0, i])) * level.spacing
        simd.prefetch(field, 4 * (later + step))
        store(votes, 2 * i, load(field, 4 * (place + step) + 1, 2) * ORIENTATION_PATTERN[2, i])
    strongest = simd.splat(f32(1e-20), 32)
    for i in range(0, 2 * VOTERS, 32):
        strongest = maximum(strongest, simd.absolute(load(votes, i, 32)))
    gain = f32(FULL_VOTE) / simd.largest(strongest)
    # `ballots` holds the votes, then their slices, then the sum for each slice.
    slices, sums = 2 * VOTERS, 3 * VOTERS
    for i in range(0, VOTERS, LANES):
        pairs = load(votes, 2 * i, 32)
        store(ballots, 2 * i, simd.convert(pairs * gain, i32))
        turns = direction_of(simd.evens(pairs), simd.odds(pairs))
        store(ballots, slices + i, minimum(simd.convert(turns * f32(SLICES), i32), SLICES - 1))
    store(ballots, sums, simd.splat(i32(0), SECTOR_PAIRS))
    for i in range(VOTERS):
        at = sums + 2 * load_one(ballots, slices + i)
        store(ballots, at, load(ballots, at, 2) + load(ballots, 2 * i, 2))
    store(ballots, sums + 2 * SLICES, load(ballots, sums, LANES))  # sectors wrap round
    totals = load(ballots, sums, SECTOR_PAIRS)
    for i in range(1, SLICES_PER_SECTOR):
        totals += load(ballots, sums + 2 * i, SECTOR_PAIRS)
    xs, ys = simd.convert(simd.evens(totals), f32), simd.convert(simd.odds(totals), f32)
    lengths = simd.select(simd.lane_numbers(SECTORS) < SLICES, fma(xs, xs, ys * ys), f32(0))
    best = simd.trailing_zeros(simd.mask_bits(lengths == simd.largest(lengths)))
    degrees = direction_of(xs[best], ys[best]) * f32(360)
    return degrees if degrees < f32(360) else f32(0)


@kernel
def orient(
    schedule: Schedule,
    order: In1[i64],
    field: In1[f32],
    levels: In2[i64],
    upright: bool,
    keys: In1[u64],
    xy: Out2[f32],
    size: Out1[f32],
    angle: Out1[f32],
    response: Out1[f32],
    level_numbers: Out1[i32],
) -> None:
    """Fill the columns for each key."""
    votes, ballots = np.empty(2 * VOTERS, np.float32), np.zeros(3 * VOTERS + SECTOR_PAIRS + LANES, np.int32)
    stage, first, stop = first_part(schedule)
    while stage >= 0:
        for turn in range(first, stop):
            row = order[turn]
            place, later = i64(u32(keys[row])), i64(u32(keys[order[min(turn + 1, stop - 1)]]))
            index = plane_holding(levels, place)
            level = level_at(levels, index)
            prefetch_peak(field, later, level.pitch)
            y, x = divmod(place - level.start, level.pitch)
            xy[row, 0], xy[row, 1], _ = fit_peak(field, levels, index, x, y)
            size[row], response[row], level_numbers[row] = SIZES[index], response_at(field, place), index
            angle[row] = f32(0) if upright else main_direction(field, level, place, later, votes, ballots)
        stage, first, stop = next_part(schedule)


@helper
def mirror_sign(index: int, length: int) -> Any:
    """-1 where the mirrored axis runs backwards, else 1."""
    return f32(-1) if index % max(2 * length - 2, 1) >= length else f32(1)


@helper
def held(value: Any, low: Any, high: Any) -> Any:
    return minimum(maximum(value, low), high)


@helper
def place_grid(levels: Levels, x: Any, y: Any, size: Any, angle: Any, grid: Integers) -> tuple[int, Any, Any]:
    """Find the pixels nearest to a point's samples. Returns its level, and its angle's cosine and sine."""
    index = i64(0)
    while index + 1 < len(levels) and size > SIZE_LIMITS[index]:
        index += 1
    # OpenCV's rule, which is up to a pixel of the level away from the inverse of `fit_peak`'s.
    level, shrink = level_at(levels, index), f32(1) / f32(1 << index // LAYERS)
    x = held(x, f32(-MAX_COORDINATE), f32(MAX_COORDINATE)) * shrink
    y = held(y, f32(-MAX_COORDINATE), f32(MAX_COORDINATE)) * shrink
    spacing = simd.rint(held(f32(0.5) * size * shrink, f32(2), f32(MAX_SPACING)))
    cosine, sine = unit_vector(angle)
    along, dx, dy = simd.convert(simd.lane_numbers(ROW) - REACH, f32), cosine * spacing, sine * spacing
    for row in range(SIDE):
        across = f32(row - REACH)
        u = simd.convert(simd.rint(fma(along, dx, -across * dy) + x), i32)
        v = simd.convert(simd.rint(fma(along, dy, across * dx) + y), i32)
        inside = (minimum(u, v) >= 0) & (u < level.width) & (v < level.height)
        store(grid, ROW * row, simd.select(inside, v * level.pitch + u + level.start, -1))
        store(grid, ROW * (SIDE + row), u)
        store(grid, ROW * (2 * SIDE + row), v)
    return index, cosine, sine


@helper
def sample_grid(field: Floats, level: Level, grid: Integers, next_grid: Integers, samples: Floats) -> None:
    """Copy a grid's pixels. Most are cache misses, so those of the next grid are asked for meanwhile."""
    for row in range(SIDE):
        for at in range(ROW * row, ROW * row + SIDE):
            simd.prefetch(field, 4 * i64(load_one(next_grid, at)))
            place = i64(load_one(grid, at))
            if place >= 0:
                store(samples, 4 * at, load(field, 4 * place, 4))
            else:
                u, v = i64(grid[ROW * SIDE + at]), i64(grid[2 * ROW * SIDE + at])
                place = level.start + mirrored(v, level.height) * level.pitch + mirrored(u, level.width)
                store(samples, 4 * at, load(field, 4 * place, 4))
                samples[4 * at + 1] *= mirror_sign(u, level.width)
                samples[4 * at + 2] *= mirror_sign(v, level.height)


@helper
def sum_cells(samples: Floats, cosine: Any, sine: Any, strips: Floats, values: Floats) -> None:
    """Each cell's intensity and its gradient along and across: first summed across strips, then along."""
    for strip in range(STRIP_COUNT):
        first = STRIPS[strip, 0]
        # LLVM carries a vector round a loop lane by lane unless its length is a power of two.
        front, back = load(samples, ROW_FLOATS * first, 64), load(samples, ROW_FLOATS * first + 64, 32)
        for row in range(first + 1, first + STRIPS[strip, 1]):
            front += load(samples, ROW_FLOATS * row, 64)
            back += load(samples, ROW_FLOATS * row + 64, 32)
        store(strips, ROW_FLOATS * strip, front)
        store(strips, ROW_FLOATS * strip + 64, back)
    for cell in range(CELL_COUNT):
        start = ROW_FLOATS * CELLS[cell, 0] + 4 * CELLS[cell, 1]
        total = load(strips, start, 4)
        for i in range(1, CELLS[cell, 2]):
            total += load(strips, start + 4 * i, 4)
        values[4 * cell] = total[0]
        values[4 * cell + 1] = fma(total[1], cosine, total[2] * sine)
        values[4 * cell + 2] = fma(total[2], cosine, -total[1] * sine)


@kernel
def describe(
    schedule: Schedule,
    order: In1[i64],
    field: In1[f32],
    levels: In2[i64],
    upright: bool,
    comparisons: In2[i64],
    xy: In2[f32],
    size: In1[f32],
    angle: In1[f32],
    descriptors: Out2[u8],
) -> None:
    """Fill a row of `descriptors` for each point."""
    # A grid has each sample's place, or -1 beyond the border, then its x, and then its y.
    grids, samples = np.empty((2, 3 * ROW * SIDE), np.int32), np.zeros(ROW_FLOATS * SIDE, np.float32)
    strips, values = np.empty(ROW_FLOATS * STRIP_COUNT, np.float32), np.empty(4 * CELL_COUNT, np.float32)
    stage, first, stop = first_part(schedule)
    while stage >= 0:
        next_point = i64(0), f32(1), f32(0)
        for turn in range(first - 1, stop):  # a grid is placed one turn before it is sampled
            row, (index, cosine, sine) = order[min(turn + 1, stop - 1)], next_point
            grid, next_grid, degrees = grids[turn & 1], grids[~turn & 1], f32(0) if upright else angle[row]
            next_point = place_grid(levels, xy[row, 0], xy[row, 1], size[row], degrees, next_grid)
            if turn < first:
                continue
            sample_grid(field, level_at(levels, index), grid, next_grid, samples)
            sum_cells(samples, cosine, sine, strips, values)
            for byte in range(DESCRIPTOR_SIZE):
                compared = simd.gather(values, load(comparisons, 16 * byte, 16))
                bits = simd.mask_bits(simd.evens(compared) > simd.odds(compared))
                simd.store_one(descriptors, DESCRIPTOR_SIZE * order[turn] + byte, bits)
        stage, first, stop = next_part(schedule)
