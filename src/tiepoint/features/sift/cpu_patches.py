"""Orientations and descriptors on the CPU, from grids of samples around each point."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper, i32, i64, kernel, u8
from tiepoint.devices.cpu.signatures import In1, In2, Out1, Out2
from tiepoint.devices.cpu.simd import Vector, fma, maximum, minimum
from tiepoint.devices.cpu.stages import Schedule, first_part, next_part
from tiepoint.features.sift.cpu_grids import LANES, ROOM, Wanted, place_grid, prefetch_sample, sample_grid
from tiepoint.features.sift.tables import (
    BYTE_SCALE,
    CELL_WEIGHTS,
    CELLS,
    CLIP,
    DESCRIPTOR_SIZE,
    DESCRIPTOR_SPACING,
    DIRECTIONS,
    FULL_VOTE,
    LEAST_SQUARED_GRADIENT,
    ORIENTATION_BINS,
    ORIENTATION_SPACING,
    ORIENTATION_WEIGHTS,
    PEAK_SHARE,
    SAMPLES_PER_CELL,
    SIDE,
    Parameters,
)
from tiepoint.primitives.elementary.cpu import direction_of

Floats = NDArray[np.float32]
Ints = NDArray[np.int32]

# From element DIRECTIONS + 1 - bin on, this reads as a vector with 1 in that bin.
ONE_HOT = (np.arange(2 * DIRECTIONS + 1) % DIRECTIONS == 1).astype(np.float32)


@helper
def gradient_at(samples: Floats, i: int) -> tuple[Vector, Vector, Vector]:
    """Along the grid's rows, down its columns, and the magnitude."""
    falling = simd.load(samples, i + SIDE + 1, LANES) - simd.load(samples, i, LANES)
    rising = simd.load(samples, i + 1, LANES) - simd.load(samples, i + SIDE, LANES)
    along, down = falling + rising, falling - rising
    square = fma(along, along, down * down)
    return along, down, simd.sqrt(simd.select(square > LEAST_SQUARED_GRADIENT, square, f32(0)))


@helper
def vote_for_directions(samples: Floats, votes: Ints, histogram: Ints, wanted: Wanted) -> None:
    count, strongest = SIDE * (SIDE - 1), simd.splat(f32(1e-30), LANES)
    for i in range(0, count, LANES):
        along, down, magnitude = gradient_at(samples, i)
        magnitude *= simd.load(ORIENTATION_WEIGHTS, i, LANES)
        strongest = maximum(strongest, magnitude)
        simd.store(samples, ROOM + i, magnitude)
        simd.store(samples, 2 * ROOM + i, direction_of(along, down) * ORIENTATION_BINS)
    gain = f32(FULL_VOTE) / simd.largest(strongest)
    for i in range(0, count, LANES):
        vote, position = simd.load(samples, ROOM + i, LANES) * gain, simd.load(samples, 2 * ROOM + i, LANES)
        upper = vote * (position - simd.floor(position))
        simd.store(votes, i, simd.convert(position, i32))
        simd.store(votes, ROOM + 2 * i, simd.convert(simd.interleave(vote - upper, upper), i32))
    # A row for each of two neighbouring gradients, and for even and odd bins: a load can then be served
    # from the last store to the same place.
    for i in range(0, 4 * 64, LANES):
        simd.store(histogram, i, simd.splat(i32(0), LANES))
    for i in range(count):
        prefetch_sample(wanted, i)
        lower_bin = simd.load_one(votes, i)
        at = (i & 1) * 128 + (lower_bin & 1) * 64 + lower_bin
        simd.store(histogram, at, simd.load(histogram, at, 2) + simd.load(votes, ROOM + 2 * i, 2))
    sums = simd.load(histogram, 0, 64) + simd.load(histogram, 64, 64)
    simd.store(histogram, 0, sums + simd.load(histogram, 128, 64) + simd.load(histogram, 192, 64))
    simd.store(histogram, 0, simd.load(histogram, 0, 2) + simd.load(histogram, ORIENTATION_BINS, 2))


@helper
def peak_angles(histogram: Ints, peaks: Floats, angles: Floats, row: int) -> int:
    """Fill a row with the highest peaks' angles, ascending, and count them. There is always one."""
    bins = ORIENTATION_BINS
    # Bins -3 to 38 go to 64 on; smoothed, bins -1 to 36 go to 128 on.
    simd.store(histogram, 64, simd.load(histogram, bins - 3, 4))
    simd.store(histogram, 67, simd.load(histogram, 0, ORIENTATION_BINS))
    simd.store(histogram, 67 + bins, simd.load(histogram, 0, 4))
    highest = i32(0)
    for i in range(bins + 2):
        near, far = histogram[65 + i] + histogram[67 + i], histogram[64 + i] + histogram[68 + i]
        histogram[128 + i] = 6 * histogram[66 + i] + 4 * near + far
        highest = max(highest, histogram[128 + i])
    found = 0
    for i in range(bins):
        before, height, after = histogram[128 + i], histogram[129 + i], histogram[130 + i]
        if height > before and height >= after and f32(height) >= f32(PEAK_SHARE) * f32(highest):
            shift = f32(0.5) * f32(after - before) / (f32(height - before) + f32(height - after))
            angle = (f32(i) + shift) * f32(360 / bins)
            angle = angle + f32(360) if angle < 0 else angle
            peaks[2 * found], peaks[2 * found + 1] = f32(height), angle if angle < 360 else f32(0)
            found += 1
    count, angles[row, 0] = 0, 0
    for peak in range(found):
        rank = 0
        for other in range(found):
            rank += (peaks[2 * other] > peaks[2 * peak]) | (
                (peaks[2 * other] == peaks[2 * peak]) & (other < peak)
            )
        if rank < angles.shape[1]:
            slot, count = count, count + 1
            while slot and angles[row, slot - 1] > peaks[2 * peak + 1]:
                angles[row, slot], slot = angles[row, slot - 1], slot - 1
            angles[row, slot] = peaks[2 * peak + 1]
    return max(count, 1)


@kernel
def orient(
    schedule: Schedule,
    order: In1[i64],
    fits: In2[f32],
    images: In1[f32],
    stride: int,
    octaves: In2[i64],
    given: Parameters,
    angles: Out2[f32],
    counts: Out1[i32],
) -> None:
    """For each x, y and size in `fits`, the angles and their count."""
    samples, votes = np.empty(3 * ROOM, np.float32), np.empty(3 * ROOM, np.int32)
    histogram, grid = np.empty(4 * 64, np.int32), np.empty(3 * ROOM, np.float32)
    stage, first, stop = first_part(schedule)
    while stage >= 0:
        image = i64(0), i64(0)
        for turn in range(first - 1, stop):  # a grid is placed one turn before it is sampled
            if turn >= first:
                sample_grid(images, image, grid, samples)
            row, later = order[turn], order[min(turn + 1, stop - 1)]
            point = (fits[later, 0], fits[later, 1], fits[later, 2], f32(0))
            image = place_grid(stride, octaves, given, point, f32(ORIENTATION_SPACING), grid)
            if turn < first:
                continue
            vote_for_directions(samples, votes, histogram, (images, image, grid))
            counts[row] = peak_angles(histogram, samples, angles, row)
        stage, first, stop = next_part(schedule)


@helper
def sum_of(values: Vector) -> Any:
    """The sum of a descriptor's values, in the order of the GPU's reduction."""
    upper = simd.lane_range(values, 0, 32) + simd.lane_range(values, 32, 32)
    return simd.total(upper + simd.lane_range(values, 64, 32) + simd.lane_range(values, 96, 32))


@helper
def fill_cells(samples: Floats, bins: Ints, strips: Floats, wanted: Wanted) -> None:
    """Turn a grid of samples into the descriptor's histograms, at the start of `samples`."""
    for i in range(0, SIDE * (SIDE - 1), LANES):
        along, down, magnitude = gradient_at(samples, i)
        position = direction_of(along, -down) * DIRECTIONS
        upper = magnitude * (position - simd.floor(position))
        simd.store(bins, i, DIRECTIONS - (simd.convert(position, i32) & (DIRECTIONS - 1)))
        simd.store(samples, ROOM + i, magnitude - upper)
        simd.store(samples, 2 * ROOM + i, upper)
    # Along each row, a gradient's votes are a vector of directions that goes to two cells.
    for row in range(SIDE - 1):
        previous = current = simd.splat(f32(0), DIRECTIONS)
        for cell in range(CELLS + 1):
            for tap in range(SAMPLES_PER_CELL):
                i = row * SIDE + cell * SAMPLES_PER_CELL + tap
                prefetch_sample(wanted, i)
                turn = simd.load_one(bins, i)
                votes = simd.load(ONE_HOT, turn + 1, DIRECTIONS) * simd.load_one(samples, ROOM + i)
                votes = fma(simd.load(ONE_HOT, turn, DIRECTIONS), simd.load_one(samples, 2 * ROOM + i), votes)
                if cell > 0:
                    previous = fma(votes, CELL_WEIGHTS[cell - 1, SAMPLES_PER_CELL + tap], previous)
                if cell < CELLS:
                    current = fma(votes, CELL_WEIGHTS[cell, tap], current)
            if cell > 0:
                simd.store(strips, (row * CELLS + cell - 1) * DIRECTIONS, previous)
            previous, current = current, simd.splat(f32(0), DIRECTIONS)
    for cell in range(CELLS):
        sums = simd.splat(f32(0), 32)
        for tap in range(2 * SAMPLES_PER_CELL):
            sums = fma(
                simd.load(strips, (cell * SAMPLES_PER_CELL + tap) * 32, 32), CELL_WEIGHTS[cell, tap], sums
            )
        simd.store(samples, cell * 32, sums)


@kernel
def describe(
    schedule: Schedule,
    order: In1[i64],
    xy: In2[f32],
    sizes: In1[f32],
    angles: In1[f32],
    images: In1[f32],
    stride: int,
    octaves: In2[i64],
    given: Parameters,
    descriptors: Out2[u8],
) -> None:
    """The descriptor of each point."""
    samples, bins = np.empty(3 * ROOM, np.float32), np.empty(ROOM, np.int32)
    strips, grid = np.empty(SIDE * CELLS * DIRECTIONS, np.float32), np.empty(3 * ROOM, np.float32)
    stage, first, stop = first_part(schedule)
    while stage >= 0:
        image = i64(0), i64(0)
        for turn in range(first - 1, stop):  # a grid is placed one turn before it is sampled
            if turn >= first:
                sample_grid(images, image, grid, samples)
            row, later = order[turn], order[min(turn + 1, stop - 1)]
            point = (xy[later, 0], xy[later, 1], sizes[later], angles[later])
            image = place_grid(stride, octaves, given, point, f32(DESCRIPTOR_SPACING), grid)
            if turn < first:
                continue
            fill_cells(samples, bins, strips, (images, image, grid))
            values = simd.load(samples, 0, DESCRIPTOR_SIZE)
            values = minimum(values, f32(CLIP) * simd.sqrt(sum_of(values * values)))
            if given.root:
                values = simd.sqrt(values * (f32(1) / maximum(sum_of(values), f32(1e-30))))
            else:
                values *= f32(1) / simd.sqrt(maximum(sum_of(values * values), f32(1e-30)))
            rounded = simd.convert(minimum(simd.rint(values * BYTE_SCALE), f32(255)), i32)
            simd.store(descriptors, row * DESCRIPTOR_SIZE, simd.convert(rounded, u8))
        stage, first, stop = next_part(schedule)
