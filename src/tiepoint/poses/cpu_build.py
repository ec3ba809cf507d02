"""The kernels that build the CPU's tree.

Poses are kept in (8, FAN_OUT) groups, a vector for each of tx ty tz qx qy qz qw and the index. Boxes are
kept in (15, FAN_OUT) groups: the least of those eight in each box, and then the greatest of the first seven.
While poses are being rearranged their groups are transposed to rows, since a row of eight is one cache line
and moves as one vector.
"""

import math
from typing import Any

import numpy as np

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f64, helper, i64, kernel, parallel_kernel
from tiepoint.devices.cpu.signatures import In1, In2, In3, Out1, Out2, Out3
from tiepoint.poses.metric import LARGEST, SMALLEST_NORM

ROW = 8
INDEX = 7
FAN_BITS = 4
FAN_OUT = 1 << FAN_BITS
GROUP = ROW * FAN_OUT
BOX_ROW = ROW + INDEX
BOX_GROUP = BOX_ROW * FAN_OUT
_ROUNDING = 2e-15
_SAMPLED_ROWS = 64


@kernel
def normalise(poses: In2[f64], groups: Out3[f64], start: int, bad: Out1[i64]) -> None:
    """Write (N, 7) poses to the places from `start` on. `bad` gets the first that is no pose, or -1."""
    for at in range(len(poses)):
        bad[0] = at
        square = 0.0
        for axis in range(INDEX):
            if not abs(poses[at, axis]) <= LARGEST:
                return
            square += poses[at, axis] ** 2 if axis >= 3 else 0.0
        if square < SMALLEST_NORM**2:
            return
        # A unit quaternion keeps its bits, so that a pickled index gives the same distances.
        norm = 1.0 if abs(square - 1) < _ROUNDING else math.sqrt(square)
        norm = math.copysign(norm, poses[at, 6])  # half the sphere makes tighter boxes
        group, lane = divmod(start + at, FAN_OUT)
        for axis in range(INDEX):
            groups[group, axis, lane] = poses[at, axis] / norm if axis >= 3 else poses[at, axis]
        groups[group, INDEX, lane] = start + at
    bad[0] = -1


@kernel
def transpose(blocks: Out3[f64]) -> None:
    """Transpose each of a run of matrices within its own memory."""
    _, height, width = blocks.shape
    copy = np.empty((height, width))
    for block in range(len(blocks)):
        simd.store(copy, 0, simd.load(blocks, block * GROUP, GROUP))
        for y in range(height):
            for x in range(width):
                simd.store_one(blocks, block * GROUP + x * height + y, copy[y, x])


@helper
def _widest_axis(rows: Any, start: int, stop: int, stretch: float) -> int:
    """The axis along which a sample of the rows varies most. Equal poses are ordered by their indices."""
    step = (stop - start) // _SAMPLED_ROWS | 1
    origin = simd.load(rows, start * ROW, ROW)
    sums = squares = simd.splat(0.0, ROW)
    count = 0
    for row in range(start, stop, step):
        offset = simd.load(rows, row * ROW, ROW) - origin
        sums, squares, count = sums + offset, squares + offset * offset, count + 1
    spreads = squares * count - sums * sums
    widest, most = INDEX, 0.0
    for axis in range(INDEX):
        spread = spreads[axis] * (stretch * stretch if axis >= 3 else 1.0)
        if spread > most:
            widest, most = axis, spread
    return widest


@helper
def _partition(rows: Any, start: int, stop: int, axis: int, pivot: float) -> int:
    """Move the rows below the pivot to the front, without a branch, and return where they end."""
    end = start
    for row in range(start, stop):
        value = simd.load_one(rows, row * ROW + axis)
        moved = simd.load(rows, row * ROW, ROW)
        simd.store(rows, row * ROW, simd.load(rows, end * ROW, ROW))
        simd.store(rows, end * ROW, moved)
        end += value < pivot
    return end


@helper
def _just_above(value: float) -> Any:
    """The next float64 after a finite one. Adding zero turns -0 into 0."""
    return simd.reinterpret(simd.reinterpret(value + 0.0, i64) + (-1 if value < 0 else 1), f64)


@helper
def _split(rows: Any, start: int, middle: int, stop: int, axis: int) -> None:
    """Quickselect: afterwards no row before `middle` lies further along the axis than one after it."""
    random = stop
    while start < middle < stop:
        random = (random * 48271 + 1) & 0x7FFFFFFF
        third = (stop - start) // 3
        first = start + (random * (stop - start - 2 * third) >> 31)
        a, b, c = rows[first, axis], rows[first + third, axis], rows[first + 2 * third, axis]
        pivot = max(min(a, b), min(max(a, b), c))
        end = _partition(rows, start, stop, axis, pivot)
        if end == start:  # the pivot is the least value, and many rows may share it
            start = _partition(rows, start, stop, axis, _just_above(pivot))
        elif end < middle:
            start = end
        else:
            stop = end


@parallel_kernel
def arrange(first: int, last: int, rows: Out2[f64], size: int, finest: int, stretch: float) -> None:
    """Halve each of the parts first..last, of `size` rows, again and again until they have `finest`."""
    for part in range(first, last):
        end, span = min((part + 1) * size, len(rows)), size
        while span > finest:
            for start in range(part * size, end - span // 2, span):
                stop = min(start + span, end)
                _split(rows, start, start + span // 2, stop, _widest_axis(rows, start, stop, stretch))
            span //= 2


@kernel
def fit_boxes(groups: In3[f64], boxes: Out3[f64], starts: In1[i64], start: int, stop: int) -> None:
    """Renew every box above the poses start..stop, which are the last."""
    for level in range(1, len(starts)):
        children = stop
        start, stop = start // FAN_OUT, (stop + FAN_OUT - 1) // FAN_OUT
        for box in range(start, stop):
            present = simd.lane_numbers(FAN_OUT) < children - box * FAN_OUT
            group, lane = divmod(starts[level] * FAN_OUT + box, FAN_OUT)
            for entry in range(BOX_ROW):
                if level == 1:
                    values = simd.load(groups, box * GROUP + entry % ROW * FAN_OUT, FAN_OUT)
                else:
                    values = simd.load(
                        boxes, (starts[level - 1] + box) * BOX_GROUP + entry * FAN_OUT, FAN_OUT
                    )
                if entry < ROW:
                    boxes[group, entry, lane] = simd.smallest(simd.select(present, values, math.inf))
                else:
                    boxes[group, entry, lane] = simd.largest(simd.select(present, values, -math.inf))
