"""Separable filters on the CPU."""

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices import simd
from tiepoint.devices.jit import helper, kernel
from tiepoint.devices.threads import in_parallel
from tiepoint.primitives.blur import MAX_RADIUS, BlurJob, Taps
from tiepoint.primitives.plane import SLACK, Plane

Floats = NDArray[np.float32]

# Four registers of sums hide the latency of the fused multiply-add.
LANES = 4 * simd.FLOAT_LANES
# Rows filtered together, so that a strip of their sources is read into the L1 cache once.
BAND = 8
_PIXELS_PER_GRAIN = 1 << 16


@helper
def mirrored(index: int, length: int) -> int:
    """Any index folded into 0..length-1, as by mirrors on the first and last pixel."""
    if 0 <= index < length:
        return index
    period = max(2 * length - 2, 1)
    folded = abs(index) % period
    return min(folded, period - folded)


@kernel
def blur_rows(
    first: int,
    stop: int,
    sources: Floats,
    source: Plane,
    targets: Floats,
    target: Plane,
    half: Plane,
    taps: Floats,
) -> None:
    width, radius = source.width, len(taps) - 1
    line_pitch = target.pitch + 2 * MAX_RADIUS + SLACK
    lines = np.zeros(BAND * line_pitch, np.float32)
    starts = np.empty(BAND + 2 * radius, np.int64)
    for top in range(first, stop, BAND):
        rows = min(BAND, stop - top)
        for i in range(rows + 2 * radius):
            starts[i] = source.offset + mirrored(top - radius + i, source.height) * source.pitch
        for x in range(0, width, LANES):
            for row in range(rows):
                centre = row + radius
                sums = simd.load(sources, simd.load_one(starts, centre) + x, LANES) * taps[0]
                for i in range(1, radius + 1):
                    above = simd.load(sources, simd.load_one(starts, centre - i) + x, LANES)
                    below = simd.load(sources, simd.load_one(starts, centre + i) + x, LANES)
                    sums = simd.fma(above + below, simd.load_one(taps, i), sums)
                simd.store(lines, row * line_pitch + MAX_RADIUS + x, sums)
        for row in range(rows):
            y, line = top + row, row * line_pitch + MAX_RADIUS
            for i in range(1, radius + 1):
                lines[line - i] = lines[line + mirrored(-i, width)]
                lines[line + width - 1 + i] = lines[line + mirrored(width - 1 + i, width)]
            for x in range(0, width, LANES):
                sums = simd.load(lines, line + x, LANES) * taps[0]
                for i in range(1, radius + 1):
                    sides = simd.load(lines, line + x - i, LANES) + simd.load(lines, line + x + i, LANES)
                    sums = simd.fma(sides, simd.load_one(taps, i), sums)
                simd.store(targets, target.offset + y * target.pitch + x, sums)
                if half.width and y % 2 == 0:
                    simd.store(targets, half.offset + y // 2 * half.pitch + x // 2, simd.evens(sums))


def blur(sources: Floats, targets: Floats, job: BlurJob, taps: Taps) -> None:
    """Filter one plane of `sources`, which has `SLACK` floats after its last row, into `targets`."""
    halved = job.halved or Plane(0, 0, 0, 0)
    arguments = (sources, job.source, targets, job.target, halved, np.array(taps, np.float32))
    grain = BAND * (1 + _PIXELS_PER_GRAIN // (BAND * job.source.width))
    in_parallel(blur_rows, job.source.height, *arguments, grain=grain)
