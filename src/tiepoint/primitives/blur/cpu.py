"""Separable filters on the CPU."""

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper, i64, parallel_kernel
from tiepoint.devices.cpu.signatures import In1, Out1
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.primitives.blur import MAX_RADIUS, BlurJob, Taps
from tiepoint.primitives.plane import NO_PLANE, SLACK, Plane

Floats = NDArray[np.float32]

# Four registers of sums hide the latency of the fused multiply-add.
LANES = 4 * simd.FLOAT_LANES
COLUMN_LANES = simd.FLOAT_LANES * (2 if simd.REGISTER_BYTES == 64 else 1)
# Rows filtered together, so that a strip of their sources is read into the L1 cache once.
BAND = 8
WINDOW_ROWS = BAND + 2 * MAX_RADIUS
_MARGINS = 2 * MAX_RADIUS + SLACK
_PIXELS_PER_GRAIN = 1 << 14


@helper
def mirrored(index: int, length: int) -> int:
    """Any index folded into 0..length-1, as by mirrors on the first and last pixel."""
    if 0 <= index < length:
        return index
    period = max(2 * length - 2, 1)
    folded = abs(index) % period
    return min(folded, period - folded)


def scratch_floats(pitch: int) -> int:
    """The `lines` that `blur_rows` needs for a target of this pitch."""
    return BAND * (pitch + _MARGINS)


@helper
def from_row(sources: Floats, starts: NDArray[np.int64], row: int, x: int) -> simd.Vector:
    return simd.load(sources, simd.load_one(starts, row) + x, COLUMN_LANES)


@helper
def blur_down(
    sources: Floats,
    starts: NDArray[np.int64],
    first: int,
    count: int,
    x: int,
    taps: Floats,
    weights: int,
    radius: int,
    lines: Floats,
    at: int,
    pitch: int,
) -> None:
    """Filter some columns of `count` rows, which `starts` lists from `first` on, among their neighbours.

    Four at a time share the rows above and below, which slide outwards in registers.
    """
    for row in range(first, first + count, 4):
        a0 = b0 = from_row(sources, starts, row, x)
        a1 = b1 = from_row(sources, starts, row + 1, x)
        a2 = b2 = from_row(sources, starts, row + 2, x)
        a3 = b3 = from_row(sources, starts, row + 3, x)
        tap = simd.load_one(taps, weights)
        s0, s1, s2, s3 = a0 * tap, a1 * tap, a2 * tap, a3 * tap
        for i in range(1, radius + 1):
            a0, a1, a2, a3 = from_row(sources, starts, row - i, x), a0, a1, a2
            b0, b1, b2, b3 = b1, b2, b3, from_row(sources, starts, row + 3 + i, x)
            tap = simd.load_one(taps, weights + i)
            s0, s1 = simd.fma(a0 + b0, tap, s0), simd.fma(a1 + b1, tap, s1)
            s2, s3 = simd.fma(a2 + b2, tap, s2), simd.fma(a3 + b3, tap, s3)
        line = at + (row - first) * pitch
        simd.store(lines, line, s0)
        simd.store(lines, line + pitch, s1)
        simd.store(lines, line + 2 * pitch, s2)
        simd.store(lines, line + 3 * pitch, s3)


@helper
def blurred_along(lines: Floats, at: int, taps: Floats, weights: int, radius: int) -> simd.Vector:
    """The sums along a line, around the elements from `at` on."""
    sums = simd.load(lines, at, LANES) * simd.load_one(taps, weights)
    for i in range(1, radius + 1):
        sides = simd.load(lines, at - i, LANES) + simd.load(lines, at + i, LANES)
        sums = simd.fma(sides, simd.load_one(taps, weights + i), sums)
    return sums


@helper
def blur_rows(
    first: int,
    stop: int,
    sources: Floats,
    targets: Floats,
    job: tuple[Plane, Plane, Plane],
    taps: Floats,
    weights: int,
    radius: int,
    lines: Floats,
    starts: NDArray[np.int64],
) -> None:
    """Do some rows of a `BlurJob`, with the taps from `weights` on. A halved plane of pitch 0 is none."""
    (source, source_pitch, height, width), (target, pitch, _, _), (halved, halved_pitch, _, _) = job
    line_pitch = pitch + _MARGINS
    for top in range(first, stop, BAND):
        rows = min(BAND, stop - top)
        for i in range(BAND + 2 * radius):
            starts[i] = source + mirrored(top - radius + i, height) * source_pitch
        for x in range(0, width, COLUMN_LANES):
            blur_down(
                sources, starts, radius, rows, x, taps, weights, radius, lines, MAX_RADIUS + x, line_pitch
            )
        for y in range(top, top + rows):
            line = (y - top) * line_pitch + MAX_RADIUS
            # A line is followed by its mirror image, and by zeros where garbage might be denormal.
            simd.store(lines, line + width + radius, simd.splat(f32(0), LANES))
            for i in range(1, radius + 1):
                lines[line - i] = lines[line + mirrored(-i, width)]
                lines[line + width - 1 + i] = lines[line + mirrored(width - 1 + i, width)]
            for x in range(0, width, LANES):
                sums = blurred_along(lines, line + x, taps, weights, radius)
                simd.store(targets, target + y * pitch + x, sums)
                # This pass leaves memory idle, so it fetches a row that the next band will need.
                for ahead in range(x, x + LANES, 16):
                    simd.prefetch(sources, source + (y + BAND + radius) * source_pitch + ahead)
                if halved_pitch and y % 2 == 0:
                    simd.store(targets, halved + y // 2 * halved_pitch + x // 2, simd.evens(sums))


@parallel_kernel
def blur_plane(
    first: int,
    stop: int,
    sources: In1[f32],
    targets: Out1[f32],
    job: tuple[Plane, Plane, Plane],
    taps: In1[f32],
    line_floats: int,
) -> None:
    lines, starts = np.empty(line_floats, np.float32), np.empty(WINDOW_ROWS, np.int64)
    blur_rows(first, stop, sources, targets, job, taps, i64(0), len(taps) - 1, lines, starts)


class Blur:
    """One filter of one plane."""

    def __init__(self, job: BlurJob, taps: Taps) -> None:
        planes = job.source, job.target, job.halved or NO_PLANE
        self._arguments = planes, np.array(taps, np.float32), scratch_floats(job.target.pitch)
        self._rows, self._grain = (
            job.source.height,
            BAND * (1 + _PIXELS_PER_GRAIN // (BAND * job.source.width)),
        )

    def run(self, sources: Floats, targets: Floats) -> None:
        """Both arrays end in `SLACK` spare floats."""
        in_parallel(blur_plane, self._rows, sources, targets, *self._arguments, grain=self._grain)
