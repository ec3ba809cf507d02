"""The response, its peaks, and the candidates among them on the CPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd, system
from tiepoint.devices.cpu.jit import f32, helper, i64, kernel, u8, u16, u64
from tiepoint.devices.cpu.signatures import In1, In2, Out1
from tiepoint.devices.cpu.simd import Vector, interleave, load, load_one, maximum, store
from tiepoint.devices.cpu.stages import Schedule, first_part, next_part
from tiepoint.features.akaze.cpu_diffusion import LANES, gradient, row_at
from tiepoint.features.akaze.evolution import MAX_LEVEL_SPACING, Level, Stage
from tiepoint.features.akaze.tables import LAYERS, RESPONSE_GAIN
from tiepoint.features.selection.cpu import candidate_key
from tiepoint.primitives.plane import SLACK

Floats = NDArray[np.float32]
Levels = NDArray[np.int64]
Peaks = NDArray[np.uint16]

# Rows of scratch: three of responses, and both derivatives as far as the second ones reach.
DIFFERENTIATION_LINES = 3 + 2 * (2 * MAX_LEVEL_SPACING + 1)


@helper
def level_at(levels: Levels, index: int) -> Level:
    row = load(levels, 6 * index, 6)
    return Level(row[0], row[1], row[2], row[3], row[4], row[5])


@helper
def gradient_line(level: Level, y: int) -> int:
    """Where a thread keeps a recent row's derivatives along x. Those along y are one line further."""
    return SLACK + (3 + 2 * (y % (2 * level.spacing + 1))) * level.pitch


@helper
def response_line(level: Level, y: int) -> int:
    return SLACK + y % 3 * level.pitch


@helper
def largest_of_three(lines: Floats, at: int) -> Vector:
    return maximum(maximum(load(lines, at - 1, LANES), load(lines, at, LANES)), load(lines, at + 1, LANES))


@helper
def mark_peaks(level: Level, y: int, lines: Floats, threshold: Any, peaks: Peaks) -> None:
    """Write one row of the map. Of equal neighbours, the first by row and column is the peak."""
    above, row, below = response_line(level, y - 1), response_line(level, y), response_line(level, y + 1)
    end = level.width - level.border if level.border <= y < level.height - level.border else 0
    for x in range(0, level.pitch, LANES):
        centre, bits = load(lines, row + x, LANES), 0
        if simd.mask_bits(centre > threshold):
            before = maximum(largest_of_three(lines, above + x), load(lines, row + x - 1, LANES))
            after = maximum(largest_of_three(lines, below + x), load(lines, row + x + 1, LANES))
            found = (centre > maximum(before, threshold)) & (centre >= after)
            column = simd.lane_numbers(LANES) + x
            bits = simd.mask_bits(found & (column >= level.border) & (column < end))
        simd.store_one(peaks, (level.start + y * level.pitch + x) >> 4, bits)


@helper
def store_pixels(level: Level, y: int, planes: Floats, image: int, lines: Floats, field: Floats) -> None:
    """Write one row of the field. LLVM interleaves best by way of pairs, eight pixels at a time."""
    dx, response = gradient_line(level, y), response_line(level, y)
    for x in range(0, level.width, 8):
        front = interleave(load(planes, image + x, 8), load(lines, dx + x, 8))
        back = interleave(load(lines, dx + level.pitch + x, 8), load(lines, response + x, 8))
        pixels = interleave(simd.reinterpret(front, i64), simd.reinterpret(back, i64))
        simd.stream(field, 4 * (level.start + y * level.pitch + x), simd.reinterpret(pixels, f32))


@helper
def differentiate(
    stage: Stage,
    level: Level,
    first: int,
    stop: int,
    planes: Floats,
    lines: Floats,
    threshold: Any,
    field: Floats,
    peaks: Peaks,
) -> None:
    """Write rows of the field and the map of peaks, in one sweep: gradients lead, and peaks trail."""
    spacing, pitch = level.spacing, level.pitch
    for y in range(first - 1 - 2 * spacing, stop + 1):
        above, middle = row_at(stage.smooth, level, y), row_at(stage.smooth, level, y + spacing)
        below, ahead = row_at(stage.smooth, level, y + 2 * spacing), gradient_line(level, y + spacing)
        for x in range(0, level.width, LANES):
            dx, dy = gradient(planes, above + x, middle + x, below + x, spacing)
            store(lines, ahead + x, dx)
            store(lines, ahead + pitch + x, dy)
        if y < first - 1:
            continue
        behind = gradient_line(level, y - spacing)
        row = gradient_line(level, y)
        responses = response_line(level, y)
        for x in range(0, level.width, LANES):
            xx, xy = gradient(lines, behind + x, row + x, ahead + x, spacing)
            _, yy = gradient(lines, behind + pitch + x, row + pitch + x, ahead + pitch + x, spacing)
            # This pass leaves memory idle, so it fetches the next turn's rows.
            simd.prefetch(planes, below + pitch + x)
            simd.prefetch(planes, stage.source + (y + 1) * pitch + x)
            store(lines, responses + x, (xx * yy - xy * xy) * f32(RESPONSE_GAIN))
        if first <= y < stop:
            store_pixels(level, y, planes, stage.source + y * pitch, lines, field)
        if y > first:
            mark_peaks(level, y - 1, lines, threshold, peaks)


@helper
def response_at(field: Floats, place: int) -> Any:
    return load_one(field, 4 * place + 3)


@helper
def prefetch_peak(field: Floats, place: int, pitch: int) -> None:
    """Ask for the responses that `fit_peak` reads."""
    for row in range(-1, 2):
        simd.prefetch(field, 4 * (place + row * pitch - 1))
        simd.prefetch(field, 4 * (place + row * pitch + 1))


@helper
def peaks_from(peaks: Peaks, place: int) -> Any:
    """A bit for each of 64 pixels."""
    return simd.reinterpret(load(peaks, place >> 4, 4), i64)[0]


@helper
def prefetch_rivals(field: Floats, peaks: Peaks, level: Level, y: int, left: int) -> None:
    """Ask for what surrounds the peaks among 64 pixels, in their level and those of its size beside it."""
    start, size = level.start + y * level.pitch + left, level.height * level.pitch
    bits = peaks_from(peaks, start)
    while bits:
        for side in range(-1, 2):
            prefetch_peak(field, start + simd.trailing_zeros(bits) + side * size, level.pitch)
        bits &= bits - 1


@helper
def rescaled(position: Any, length: int, new_length: int) -> Any:
    """A coordinate on an axis of `length` pixels, on one of `new_length` that spans the same."""
    return (position + f32(0.5)) * (f32(new_length) / f32(length)) - f32(0.5)


@helper
def is_suppressed(field: Floats, peaks: Peaks, levels: Levels, index: int, x: int, y: int) -> bool:
    """Whether a stronger peak of this or an adjacent level lies within the spacing of the coarser of them."""
    own = level_at(levels, index)
    place = own.start + y * own.pitch + x
    for other in range(max(index - 1, 0), min(index + 2, len(levels))):
        level = level_at(levels, other)
        radius = levels[max(index, other), 4] << max(index // LAYERS - other // LAYERS, 0)
        u, v = rescaled(f32(x), own.width, level.width), rescaled(f32(y), own.height, level.height)
        left = i64(u) - radius
        for row in range(i64(v) - radius, i64(v) + radius + 1):
            start = level.start + row * level.pitch + left
            words = i64(load_one(peaks, start >> 4)) | i64(load_one(peaks, (start >> 4) + 1)) << 16
            bits = words >> (start & 15) & ((2 << 2 * radius) - 1)
            while bits:
                column = simd.trailing_zeros(bits)
                bits &= bits - 1
                dx, dy = f32(left + column) - u, f32(row) - v
                if dx * dx + dy * dy < f32(radius * radius):
                    rival, response = response_at(field, start + column), response_at(field, place)
                    if rival > response or (rival == response and start + column < place):
                        return True
    return False


@helper
def fit_peak(field: Floats, levels: Levels, index: int, x: int, y: int) -> tuple[Any, Any, bool]:
    """A peak's position in the image, and whether the quadratic's summit is within a pixel of it."""
    level = level_at(levels, index)
    at, pitch = level.start + y * level.pitch + x, level.pitch
    left, right = response_at(field, at - 1), response_at(field, at + 1)
    up, down = response_at(field, at - pitch), response_at(field, at + pitch)
    same = response_at(field, at + pitch + 1) + response_at(field, at - pitch - 1)
    opposite = response_at(field, at + pitch - 1) + response_at(field, at - pitch + 1)
    twice = f32(2) * response_at(field, at)
    gx, gy = f32(0.5) * (right - left), f32(0.5) * (down - up)
    xx, yy, xy = (left + right) - twice, (up + down) - twice, f32(0.25) * (same - opposite)
    determinant = xx * yy - xy * xy
    dx, dy = (xy * gy - yy * gx) / determinant, (xy * gx - xx * gy) / determinant
    return (
        rescaled(f32(x) + dx, level.width, levels[0, 3]),
        rescaled(f32(y) + dy, level.height, levels[0, 2]),
        (abs(dx) <= f32(1)) & (abs(dy) <= f32(1)),
    )


@kernel
def find_extrema(
    schedule: Schedule,
    field: In1[f32],
    peaks: In1[u16],
    levels: In2[i64],
    mask: In1[u8],
    keys: Out1[u64],
    count: Out1[i64],
) -> None:
    """Append the keys of the candidates. A stage is a level."""
    index, first, stop = first_part(schedule)
    while index >= 0:
        level = level_at(levels, index)
        for y in range(first, stop):
            row = level.start + y * level.pitch
            for left in range(0, level.width, 64):
                prefetch_rivals(field, peaks, level, min(y + 3, level.height - 1), left)
                bits = peaks_from(peaks, row + left)
                while bits:
                    x = left + simd.trailing_zeros(bits)
                    bits &= bits - 1
                    if is_suppressed(field, peaks, levels, index, x, y):
                        continue
                    u, v, near = fit_peak(field, levels, index, x, y)
                    if near and (
                        len(mask) == 0 or mask[i64(simd.rint(v)) * levels[0, 3] + i64(simd.rint(u))]
                    ):
                        keys[system.add(count, 0, 1)] = candidate_key(response_at(field, row + x), row + x)
        index, first, stop = next_part(schedule)
