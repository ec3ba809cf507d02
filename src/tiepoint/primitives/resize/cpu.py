"""Resizing on the CPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper, i32, i64, kernel
from tiepoint.devices.cpu.signatures import ByteOrFloat, In1, In2, Out1
from tiepoint.devices.cpu.stages import Schedule, first_part, in_stages, next_part
from tiepoint.primitives.cpu_planes import plane_at
from tiepoint.primitives.resize import Chain

LANES = simd.FLOAT_LANES
ROWS, WIDE = 2, 32  # two rows share the choice of columns
_PIXELS_PER_GRAIN = 1 << 15


@helper
def twice(vector: simd.Vector) -> simd.Vector:
    return simd.join(vector, vector)


@helper
def from_lines(lines: NDArray[np.float32], length: int, at: int) -> simd.Vector:
    return simd.join(simd.load(lines, at, LANES), simd.load(lines, length + at, LANES))


@kernel
def resize(
    schedule: Schedule,
    pixels: Out1[ByteOrFloat],
    planes: In2[i64],
    starts: In1[i64],
    sources: In1[i32],
    weights: In1[f32],
) -> None:
    length = 2 * (planes[0, 3] + WIDE)
    lines = np.zeros(ROWS * length, np.float32)
    stage, first, stop = first_part(schedule)
    while stage >= 0:
        old, old_pitch, _, old_width = plane_at(planes, stage)
        new, pitch, _, width = plane_at(planes, stage + 1)
        start = starts[stage]
        # How far a lane's source can be beyond where it would be at the same scale.
        most_drift = min(-((LANES - 1) * (width - old_width) // width), old_width)
        for top in range(first, stop, ROWS):
            for i in range(ROWS):
                entry = start + width + min(top + i, stop - 1)
                row, down = old + sources[entry] * old_pitch, weights[entry]
                for x in range(0, old_width, WIDE):
                    above = simd.convert(simd.load(pixels, row + x, WIDE), f32)
                    below = simd.convert(simd.load(pixels, row + old_pitch + x, WIDE), f32)
                    simd.store(lines, i * length + x, simd.fma(below - above, down, above))
                # For a last lane that drifts back, as at an equal width.
                lines[i * length + old_width] = lines[i * length + old_width - 1]
            for x in range(0, width, LANES):
                # Choosing among a few shifted loads is quicker than gathering.
                at = simd.load_one(sources, start + x)
                drifts = twice(simd.load(sources, start + x, LANES) - at - simd.lane_numbers(LANES))
                left = from_lines(lines, length, at)
                right = ahead = from_lines(lines, length, at + 1)
                for drift in range(most_drift):
                    left = simd.select(drifts > drift, ahead, left)
                    ahead = from_lines(lines, length, at + drift + 2)
                    right = simd.select(drifts > drift, ahead, right)
                # This pass leaves memory idle, so it fetches the rows that the next will read and write.
                simd.prefetch(pixels, row + 2 * old_pitch + 3 * x)
                simd.prefetch(pixels, new + (top + 2) * pitch + 2 * x)
                blend = simd.fma(right - left, twice(simd.load(weights, start + x, LANES)), left) + 0.5
                whole = simd.convert(blend if pixels.itemsize == 1 else simd.floor(blend), pixels.dtype)
                simd.store(
                    pixels, new + min(top + 1, stop - 1) * pitch + x, simd.lane_range(whole, LANES, LANES)
                )
                simd.store(pixels, new + top * pitch + x, simd.lane_range(whole, 0, LANES))
        stage, first, stop = next_part(schedule)


def resize_chain(chain: Chain, pixels: NDArray[Any]) -> None:
    """Make every plane of `pixels` from the first. All are padded, and none is wider than the one before."""
    planes = chain.planes
    stages = [(plane.height, 1 + _PIXELS_PER_GRAIN // plane.width) for plane in planes[1:]]
    table = np.array(planes, np.int64)
    in_stages(resize, stages, pixels, table, chain.starts, chain.sources, chain.weights)
