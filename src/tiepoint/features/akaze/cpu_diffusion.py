"""The stages that smooth an image on the CPU. Each makes rows `first` to `stop` of a level."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper, i32, i64
from tiepoint.devices.cpu.simd import Vector, fma, load, load_one, store, store_one
from tiepoint.features.akaze.evolution import MAX_LEVEL_SPACING, Level, Stage
from tiepoint.features.akaze.tables import (
    BIN_SHIFT,
    CONTRAST_BINS,
    CONTRAST_MARGIN,
    CONTRAST_PERCENTILE,
    FIRST_BIN,
    G1,
    G2,
    LIFT,
    LOG2_E,
    WEICKERT,
    WEICKERT_EXPONENT,
)
from tiepoint.primitives.blur.cpu import blur_rows, mirrored
from tiepoint.primitives.elementary.cpu import power_of_two
from tiepoint.primitives.plane import NO_PLANE, SLACK, Plane

Floats = NDArray[np.float32]

LANES = 16


def diffusion_lines(stage: Stage) -> int:
    """The rows of scratch that `diffuse` needs: recent conductivities, and three images for each step."""
    return 4 * stage.count + 2


@helper
def mirror_ends(rows: Floats, row: int, width: int) -> None:
    """Continue a row by its mirror image, as far as any filter reaches."""
    for i in range(1, MAX_LEVEL_SPACING + 1):
        store_one(rows, row - i, load_one(rows, row + mirrored(-i, width)))
        store_one(rows, row + width - 1 + i, load_one(rows, row + mirrored(width - 1 + i, width)))


@helper
def scharr(before: Vector, middle: Vector, after: Vector) -> Vector:
    """A derivative, from three parallel central differences."""
    return fma(before + after, f32(3 / 32), middle * f32(10 / 32))


@helper
def gradient(rows: Floats, above: int, at: int, below: int, spacing: int) -> tuple[Vector, Vector]:
    """The derivatives along x and y, per `spacing` pixels."""
    top_left, top_right = load(rows, above - spacing, LANES), load(rows, above + spacing, LANES)
    low_left, low_right = load(rows, below - spacing, LANES), load(rows, below + spacing, LANES)
    across = load(rows, at + spacing, LANES) - load(rows, at - spacing, LANES)
    down = load(rows, below, LANES) - load(rows, above, LANES)
    return (
        scharr(top_right - top_left, across, low_right - low_left),
        scharr(low_left - top_left, down, low_right - top_right),
    )


@helper
def squared_gradient(rows: Floats, above: int, at: int, below: int) -> Vector:
    x, y = gradient(rows, above, at, below, i64(1))
    return fma(x, x, y * y)


@helper
def row_at(plane: int, level: Level, y: int) -> int:
    """Where a row of a scratch plane starts. Rows beyond the plane are mirrored."""
    return plane + mirrored(y, level.height) * level.pitch


@helper
def blur(
    stage: Stage,
    level: Level,
    first: int,
    stop: int,
    sources: Floats,
    source_pitch: int,
    planes: Floats,
    taps: Floats,
    lines: Floats,
    starts: NDArray[np.int64],
) -> None:
    source = Plane(stage.source, source_pitch, level.height, level.width)
    job = source, Plane(stage.target, level.pitch, level.height, level.width), NO_PLANE
    blur_rows(first, stop, sources, planes, job, taps, stage.first, stage.count - 1, lines, starts)
    for y in range(first, stop):
        mirror_ends(planes, stage.target + y * level.pitch, level.width)


@helper
def count_gradients(
    stage: Stage,
    level: Level,
    first: int,
    stop: int,
    planes: Floats,
    lines: Floats,
    counts: NDArray[np.int32],
) -> None:
    """Add the inner pixels to the row of `counts` that belongs to this part. Flat ones go last."""
    own = first * len(counts) // level.height * (CONTRAST_BINS + 1)
    for y in range(max(first, 1), min(stop, level.height - 1)):
        row = stage.smooth + y * level.pitch
        for x in range(0, level.width, LANES):
            square = squared_gradient(planes, row + x - level.pitch, row + x, row + x + level.pitch)
            bins = simd.minimum((simd.reinterpret(square, i32) >> BIN_SHIFT) - FIRST_BIN, CONTRAST_BINS - 1)
            store(lines, x, simd.convert(simd.select(bins < 0, CONTRAST_BINS, bins), f32))
        for x in range(1, level.width - 1):
            at = own + i64(load_one(lines, x))
            store_one(counts, at, load_one(counts, at) + 1)


@helper
def pick_contrast(counts: NDArray[np.int32]) -> Any:
    """1 / k², for the percentile k of the gradients. The first bin has one extra, for blank images."""
    total = 0
    for bin in range(CONTRAST_BINS):
        count = i64(bin == 0)
        for part in range(len(counts)):
            count += counts[part, bin]
        counts[0, bin] = count
        total += count
    bin, rank = 0, total * CONTRAST_PERCENTILE // 100
    while rank >= counts[0, bin]:
        rank -= counts[0, bin]
        bin += 1
    bits = ((FIRST_BIN + bin) << BIN_SHIFT) + (rank << BIN_SHIFT) // counts[0, bin]
    contrast = simd.sqrt(simd.reinterpret(i32(bits), f32)) + f32(CONTRAST_MARGIN)
    return f32(1) / (contrast * contrast)


@helper
def area_mean(a: Vector, b: Vector, c: Vector, index: Vector, length: int) -> Vector:
    """Pixel `index` of an axis of `length` that is halved, from pixels 2·index to 2·index + 2."""
    odd, half = f32(length % 2), f32(length // 2)
    return fma(c, (index + f32(1)) * odd, fma(a, half - index * odd, b * half)) / f32(length)


@helper
def halve(
    stage: Stage, level: Level, finer: Level, first: int, stop: int, planes: Floats, lines: Floats
) -> None:
    """Resize by area. An odd length is not cropped, so no side is favoured."""
    for y in range(first, stop):
        top, index = stage.source + 2 * y * finer.pitch, simd.splat(f32(y), LANES)
        third = row_at(stage.source, finer, 2 * y + 2)
        for x in range(0, finer.width, LANES):
            a, b = load(planes, top + x, LANES), load(planes, top + finer.pitch + x, LANES)
            store(lines, SLACK + x, area_mean(a, b, load(planes, third + x, LANES), index, finer.height))
        mirror_ends(lines, i64(SLACK), finer.width)
        for x in range(0, level.width, LANES):
            pairs, later = load(lines, SLACK + 2 * x, 32), load(lines, SLACK + 2 * x + 2, 32)
            index = simd.convert(simd.lane_numbers(LANES) + x, f32)
            means = area_mean(simd.evens(pairs), simd.odds(pairs), simd.evens(later), index, finer.width)
            store(planes, stage.target + y * level.pitch + x, means)


@helper
def conductivity(ratio: Vector, kind: int) -> Vector:
    """g(|∇L|² / k²). The ratio is held where that keeps denormal numbers away."""
    if kind == G2:
        return f32(1) / (ratio + f32(1))
    if kind == G1:
        return power_of_two(simd.minimum(ratio, f32(30)) * f32(-LOG2_E))
    if kind == WEICKERT:
        held = simd.minimum(simd.maximum(ratio, f32(0.1)), f32(1000))
        return f32(1) - power_of_two(f32(-WEICKERT_EXPONENT) / ((held * held) * (held * held)))
    return f32(1) / simd.sqrt(ratio + f32(1))


@helper
def image_line(level: Level, step: int, y: int) -> int:
    return SLACK + (3 * step + y % 3) * level.pitch


@helper
def conductivity_line(level: Level, steps: int, y: int) -> int:
    return SLACK + (3 * steps + y % (steps + 2)) * level.pitch


@helper
def outflow(lines: Floats, image: Vector, flow: Vector, other_image: int, other_flow: int) -> Vector:
    return (flow + load(lines, other_flow, LANES)) * (image - load(lines, other_image, LANES))


@helper
def take_step(
    level: Level,
    lines: Floats,
    step: int,
    steps: int,
    y: int,
    size: Any,
    targets: Floats,
    target: int,
    planes: Floats,
    wanted: int,
) -> None:
    """Advance row y of the image that has taken `step` steps, and fetch the row `wanted` meanwhile."""
    above = image_line(level, step, y - 1)
    row = image_line(level, step, y)
    below = image_line(level, step, y + 1)
    flows_above, flows = conductivity_line(level, steps, y - 1), conductivity_line(level, steps, y)
    flows_below = conductivity_line(level, steps, y + 1)
    for x in range(0, level.width, LANES):
        image, flow = load(lines, row + x, LANES), load(lines, flows + x, LANES)
        sideways = outflow(lines, image, flow, row + x - 1, flows + x - 1)
        sideways += outflow(lines, image, flow, row + x + 1, flows + x + 1)
        upright = outflow(lines, image, flow, above + x, flows_above + x)
        upright += outflow(lines, image, flow, below + x, flows_below + x)
        simd.prefetch(planes, wanted + x)
        store(targets, target + x, fma(sideways + upright, -size, image))
    mirror_ends(targets, target, level.width)


@helper
def diffuse(
    stage: Stage,
    level: Level,
    first: int,
    stop: int,
    planes: Floats,
    sizes: Floats,
    lines: Floats,
    gain: Any,
    kind: int,
) -> None:
    """Take all of a stage's steps in one sweep: each follows one row behind the last, in the cache."""
    for y in range(first - stage.count, stop + stage.count):
        above, below = row_at(stage.smooth, level, y - 1), row_at(stage.smooth, level, y + 1)
        smooth, source = row_at(stage.smooth, level, y), row_at(stage.source, level, y)
        flows, row = conductivity_line(level, stage.count, y), image_line(level, i64(0), y)
        for x in range(0, level.width, LANES):
            ratio = squared_gradient(planes, above + x, smooth + x, below + x) * gain
            store(lines, flows + x, conductivity(ratio, kind))
            store(lines, row + x, load(planes, source + x, LANES) + f32(LIFT))
        mirror_ends(lines, flows, level.width)
        mirror_ends(lines, row, level.width)
        # The steps leave memory idle, so they fetch the next turn's two sources, and then its target.
        wanted = below + level.pitch
        for step in range(min(stage.count, (y - first + stage.count) // 2)):
            behind, last = y - 1 - step, step == stage.count - 1
            target = stage.target + behind * level.pitch if last else image_line(level, step + 1, behind)
            size, targets = sizes[stage.first + step], planes if last else lines
            take_step(level, lines, step, stage.count, behind, size, targets, target, planes, wanted)
            wanted = (source if step == 0 else stage.target + (y - stage.count) * level.pitch) + level.pitch
