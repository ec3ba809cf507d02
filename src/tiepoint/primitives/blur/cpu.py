"""Separable filters on the CPU."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices import simd
from tiepoint.devices.jit import f32, helper
from tiepoint.devices.stages import Schedule, first_part, in_stages, next_part
from tiepoint.devices.team import parallel_kernel
from tiepoint.primitives.blur import MAX_RADIUS, BlurJob, Taps
from tiepoint.primitives.plane import SLACK

Floats = NDArray[np.float32]

# Four registers of sums hide the latency of the fused multiply-add.
LANES = 4 * simd.FLOAT_LANES
# Rows filtered together, so that a strip of their sources is read into the L1 cache once.
BAND = 8
_PIXELS_PER_GRAIN = 1 << 14


@helper
def mirrored(index: int, length: int) -> int:
    """Any index folded into 0..length-1, as by mirrors on the first and last pixel."""
    if 0 <= index < length:
        return index
    period = max(2 * length - 2, 1)
    folded = abs(index) % period
    return min(folded, period - folded)


@parallel_kernel
def blur_planes(
    schedule: Schedule,
    sources: Floats,
    targets: Floats,
    jobs: NDArray[np.int64],
    taps: Floats,
    line_pitch: int,
) -> None:
    lines = np.empty(BAND * line_pitch, np.float32)
    starts = np.empty(BAND + 2 * MAX_RADIUS, np.int64)
    job, first, stop = first_part(schedule)
    while job >= 0:
        radius, weights = jobs[job, 0], job * (MAX_RADIUS + 1)
        source, source_pitch, height, width = jobs[job, 1], jobs[job, 2], jobs[job, 3], jobs[job, 4]
        target, pitch, halved, halved_pitch = jobs[job, 5], jobs[job, 6], jobs[job, 7], jobs[job, 8]
        images = targets if job else sources
        for top in range(first, stop, BAND):
            rows = min(BAND, stop - top)
            for i in range(rows + 2 * radius):
                starts[i] = source + mirrored(top - radius + i, height) * source_pitch
            for x in range(0, width, LANES):
                for row in range(rows):
                    centre = row + radius
                    sums = simd.load(images, simd.load_one(starts, centre) + x, LANES) * taps[weights]
                    for i in range(1, radius + 1):
                        above = simd.load(images, simd.load_one(starts, centre - i) + x, LANES)
                        below = simd.load(images, simd.load_one(starts, centre + i) + x, LANES)
                        sums = simd.fma(above + below, simd.load_one(taps, weights + i), sums)
                    simd.store(lines, row * line_pitch + MAX_RADIUS + x, sums)
            for y in range(top, top + rows):
                line = (y - top) * line_pitch + MAX_RADIUS
                # A line is followed by its mirror image, and by zeros where garbage might be denormal.
                simd.store(lines, line + width + radius, simd.splat(f32(0), LANES))
                for i in range(1, radius + 1):
                    lines[line - i] = lines[line + mirrored(-i, width)]
                    lines[line + width - 1 + i] = lines[line + mirrored(width - 1 + i, width)]
                for x in range(0, width, LANES):
                    sums = simd.load(lines, line + x, LANES) * taps[weights]
                    for i in range(1, radius + 1):
                        sides = simd.load(lines, line + x - i, LANES) + simd.load(lines, line + x + i, LANES)
                        sums = simd.fma(sides, simd.load_one(taps, weights + i), sums)
                    simd.store(targets, target + y * pitch + x, sums)
                    # This pass leaves memory idle, so it fetches a row that the next band will need.
                    for ahead in range(x, x + LANES, 16):
                        simd.prefetch(images, source + (y + BAND + radius) * source_pitch + ahead)
                    if halved_pitch and y % 2 == 0:
                        simd.store(targets, halved + y // 2 * halved_pitch + x // 2, simd.evens(sums))
        job, first, stop = next_part(schedule)


class Blurs:
    """A series of filters, each of which may read what an earlier one wrote."""

    def __init__(self, steps: Sequence[tuple[BlurJob, Taps]]) -> None:
        self._taps = np.zeros((len(steps), MAX_RADIUS + 1), np.float32)
        jobs, self._stages = [], []
        for row, ((source, target, halved), taps) in zip(self._taps, steps, strict=True):
            row[: len(taps)] = taps
            jobs.append([len(taps) - 1, *source, *target[:2], *(halved or (0, 0))[:2]])
            self._stages.append((source.height, BAND * (1 + _PIXELS_PER_GRAIN // (BAND * source.width))))
        self._jobs = np.array(jobs, np.int64)
        self._line_pitch = max(job.target.pitch for job, _ in steps) + 2 * MAX_RADIUS + SLACK

    def run(self, sources: Floats, targets: Floats) -> None:
        """The first job reads `sources`, the others `targets`. Both end in `SLACK` spare floats."""
        in_stages(
            blur_planes, self._stages, sources, targets, self._jobs, self._taps.ravel(), self._line_pitch
        )
