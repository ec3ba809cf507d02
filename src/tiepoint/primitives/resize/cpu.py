"""Resizing on the CPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices import simd
from tiepoint.devices.jit import f32, kernel
from tiepoint.devices.stages import Schedule, first_part, in_stages, next_part
from tiepoint.primitives.resize import Chain

LANES = simd.FLOAT_LANES
_PIXELS_PER_GRAIN = 1 << 17


@kernel
def resize(
    schedule: Schedule,
    pixels: NDArray[Any],
    planes: NDArray[np.int64],
    starts: NDArray[np.int64],
    sources: NDArray[np.int32],
    weights: NDArray[np.float32],
    line_length: int,
) -> None:
    line = np.empty(line_length + LANES, np.float32)
    stage, first, stop = first_part(schedule)
    while stage >= 0:
        old, old_pitch, old_width = planes[stage, 0], planes[stage, 1], planes[stage, 3]
        new, pitch, width = planes[stage + 1, 0], planes[stage + 1, 1], planes[stage + 1, 3]
        start = starts[stage]
        for y in range(first, stop):
            row, down = old + sources[start + width + y] * old_pitch, weights[start + width + y]
            for x in range(0, old_width, LANES):
                above = simd.convert(simd.load(pixels, row + x, LANES), f32)
                below = simd.convert(simd.load(pixels, row + old_pitch + x, LANES), f32)
                simd.store(line, x, simd.fma(below - above, down, above))
            for x in range(0, width, LANES):
                pairs = simd.gather_pairs(line, 0, simd.load(sources, start + x, LANES))
                left, right = simd.evens(pairs), simd.odds(pairs)
                blend = simd.fma(right - left, simd.load(weights, start + x, LANES), left)
                simd.store(pixels, new + y * pitch + x, simd.convert(simd.floor(blend + 0.5), pixels.dtype))
        stage, first, stop = next_part(schedule)


def resize_chain(chain: Chain, pixels: NDArray[Any]) -> None:
    """Make every plane of `pixels` from the first. All are padded planes."""
    planes = chain.planes
    stages = [(plane.height, 1 + _PIXELS_PER_GRAIN // plane.width) for plane in planes[1:]]
    # Lanes past the end of a row take the entries of rows, so the line must hold those too.
    longest = max(max(plane.width, plane.height) for plane in planes)
    table = np.array(planes, np.int64)
    in_stages(resize, stages, pixels, table, chain.starts, chain.sources, chain.weights, longest)
