"""Resizing on the CPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices import simd
from tiepoint.devices.jit import f32
from tiepoint.devices.stages import Schedule, first_part, in_stages, next_part
from tiepoint.devices.team import parallel_kernel
from tiepoint.primitives.resize import Chain

LANES = simd.FLOAT_LANES
_PIXELS_PER_GRAIN = 1 << 15


@parallel_kernel
def resize(
    schedule: Schedule,
    pixels: NDArray[Any],
    planes: NDArray[np.int64],
    starts: NDArray[np.int64],
    sources: NDArray[np.int32],
    weights: NDArray[np.float32],
) -> None:
    line = np.zeros(2 * (planes[0, 3] + LANES), np.float32)
    stage, first, stop = first_part(schedule)
    while stage >= 0:
        old, old_pitch, old_width = planes[stage, 0], planes[stage, 1], planes[stage, 3]
        new, pitch, width = planes[stage + 1, 0], planes[stage + 1, 1], planes[stage + 1, 3]
        start = starts[stage]
        # How far a lane's source can be beyond where it would be at the same scale.
        most_drift = min(-((LANES - 1) * (width - old_width) // width), old_width)
        for y in range(first, stop):
            row, down = old + sources[start + width + y] * old_pitch, weights[start + width + y]
            for x in range(0, old_width, LANES):
                above = simd.convert(simd.load(pixels, row + x, LANES), f32)
                below = simd.convert(simd.load(pixels, row + old_pitch + x, LANES), f32)
                simd.store(line, x, simd.fma(below - above, down, above))
            line[old_width] = line[old_width - 1]  # for a last lane that drifts back, as at an equal width
            for x in range(0, width, LANES):
                # Choosing among a few shifted loads is quicker than gathering.
                at = simd.load_one(sources, start + x)
                drifts = simd.load(sources, start + x, LANES) - at - simd.lane_numbers(LANES)
                left = simd.load(line, at, LANES)
                right = ahead = simd.load(line, at + 1, LANES)
                for drift in range(most_drift):
                    left = simd.select(drifts > drift, ahead, left)
                    ahead = simd.load(line, at + drift + 2, LANES)
                    right = simd.select(drifts > drift, ahead, right)
                blend = simd.fma(right - left, simd.load(weights, start + x, LANES), left)
                simd.store(pixels, new + y * pitch + x, simd.convert(simd.floor(blend + 0.5), pixels.dtype))
        stage, first, stop = next_part(schedule)


def resize_chain(chain: Chain, pixels: NDArray[Any]) -> None:
    """Make every plane of `pixels` from the first. All are padded, and none is wider than the one before."""
    planes = chain.planes
    stages = [(plane.height, 1 + _PIXELS_PER_GRAIN // plane.width) for plane in planes[1:]]
    table = np.array(planes, np.int64)
    in_stages(resize, stages, pixels, table, chain.starts, chain.sources, chain.weights)
