"""The kernels that search the CPU's tree. One vector holds a coordinate of FAN_OUT boxes or poses."""

import math
from typing import Any

import numpy as np

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f64, helper, i64, parallel_kernel
from tiepoint.devices.cpu.signatures import In1, In3, Out1, Out2
from tiepoint.poses.cpu_build import BOX_GROUP, FAN_BITS, FAN_OUT, GROUP, INDEX, ROW

_SHY = 1 - 1e-14  # keeps a bound below the distance in spite of rounding
_LOOSEST = 0.97  # no bound is a smaller share of the distance, even at half a turn


@helper
def _pose(groups: Any, place: int) -> Any:
    """One pose's coordinates, as a vector."""
    first = place // FAN_OUT * GROUP + place % FAN_OUT
    return simd.gather(groups, simd.lane_numbers(ROW) * FAN_OUT + first)


@helper
def _squares(array: Any, lows: int, highs: int, query: Any) -> Any:
    """The squared shift and chord from a query to a group of boxes. A pose is a box whose corners are one."""
    shift = minus = plus = simd.splat(0.0, FAN_OUT)
    for axis in range(INDEX):
        low = simd.load(array, lows + axis * FAN_OUT, FAN_OUT)
        high = simd.load(array, highs + axis * FAN_OUT, FAN_OUT)
        gap = simd.minimum(simd.maximum(low, query[axis]), high) - query[axis]
        if axis < 3:
            shift = simd.fma(gap, gap, shift)
        else:
            opposite = simd.minimum(simd.maximum(low, -query[axis]), high) + query[axis]
            minus, plus = simd.fma(gap, gap, minus), simd.fma(opposite, opposite, plus)
    return shift, simd.minimum(minus, plus)


@helper
def _distance(shift: float, chord: float, pseudo: bool, weight: float) -> float:
    """As rounded, it never falls when shift or chord rises, so no pose is nearer than its box."""
    if pseudo:
        return shift + float(simd.fma(chord * -0.25, chord, chord)) * weight
    return math.sqrt(shift) + 4 * weight * math.asin(math.sqrt(chord) / 2)


@helper
def _bounds(shift: Any, chord: Any, pseudo: bool, weight: float) -> Any:
    """Just under `_distance`, for vectors: the arcsine is cut to two terms of its positive series."""
    if pseudo:
        return (shift + chord * (1.0 - chord * 0.25) * weight) * _SHY
    return (simd.sqrt(shift) + simd.sqrt(chord) * (chord * (1 / 12) + 2.0) * weight) * _SHY


@helper
def _follows(distance: float, index: int, other_distance: float, other_index: int) -> bool:
    return distance > other_distance or (distance == other_distance and index > other_index)


@helper
def _replace_farthest(
    indices: Any, distances: Any, heap: int, size: int, index: int, distance: float
) -> None:
    """Put a neighbour in place of the root of the max-heap that starts at `heap`."""
    at, child, end = heap, heap + 1, heap + size
    while child < end:
        other = min(child + 1, end - 1)
        if _follows(distances[other], indices[other], distances[child], indices[child]):
            child = other
        if not _follows(distances[child], indices[child], distance, index):
            break
        indices[at], distances[at] = indices[child], distances[child]
        at, child = child, 2 * child - heap + 1
    indices[at], distances[at] = index, distance


@helper
def _sort_heap(indices: Any, distances: Any, heap: int, size: int) -> None:
    for last in range(heap + size - 1, heap, -1):
        index, distance = indices[last], distances[last]
        indices[last], distances[last] = indices[heap], distances[heap]
        _replace_farthest(indices, distances, heap, last - heap, index, distance)


@parallel_kernel
def search(
    first: int,
    last: int,
    groups: In3[f64],
    boxes: In3[f64],
    starts: In1[i64],
    count: int,
    pseudo: bool,
    weight: float,
    queries: In3[f64],
    radius: float,
    offsets: In1[i64],
    counts: Out1[i64],
    indices: Out1[i64],
    distances: Out1[f64],
) -> None:
    """Fill each query's list with its nearest poses within the radius. If it has no room, count them.

    The walk is depth first, the nearest box first. The stack holds groups, each as its number times FAN_OUT
    plus its level. A box that is exactly as far as the last neighbour is passed over unless it holds a lower
    index, so equal poses cost no more than others.
    """
    depth = len(starts)
    stack = np.empty(depth * FAN_OUT, np.int64)
    stack_bounds = np.empty(depth * FAN_OUT, np.float64)
    # Those of the group that was opened last on each level, which is the parent of all that wait below it.
    shifts, chords = np.empty(depth * FAN_OUT, np.float64), np.empty(depth * FAN_OUT, np.float64)
    for at in range(first, last):
        query = _pose(queries, at)
        heap, room = offsets[at], offsets[at + 1] - offsets[at]
        for place in range(heap, heap + room):
            indices[place], distances[place] = -1, math.inf
        limit, found = radius, 0
        stack[0], stack_bounds[0], height = depth - 1, 0.0, min(count, 1)
        while height:
            height -= 1
            if stack_bounds[height] > limit:
                continue
            group, level = stack[height] >> FAN_BITS, stack[height] & (FAN_OUT - 1)
            if stack_bounds[height] >= _LOOSEST * limit and level < depth - 1:
                parent, lane = starts[level + 1] + (group >> FAN_BITS), group & (FAN_OUT - 1)
                place = (level + 1) * FAN_OUT + lane
                least = _distance(shifts[place], chords[place], pseudo, weight)
                lowest = int(boxes[parent, INDEX, lane])
                if least > limit or (room and _follows(least, lowest, distances[heap], indices[heap])):
                    continue
            if level:
                lows = (starts[level] + group) * BOX_GROUP
                shift, chord = _squares(boxes, lows, lows + GROUP, query)
                simd.store(shifts, level * FAN_OUT, shift)
                simd.store(chords, level * FAN_OUT, chord)
            else:
                shift, chord = _squares(groups, group * GROUP, group * GROUP, query)
            bounds = _bounds(shift, chord, pseudo, weight)
            members = min(((count - 1) >> (FAN_BITS * level)) + 1 - group * FAN_OUT, FAN_OUT)
            near = simd.mask_bits(bounds <= limit) & ((1 << members) - 1)
            floor = height
            while near:
                lane = simd.trailing_zeros(near)
                near &= near - 1
                bound = bounds[lane]
                if level:
                    place = height
                    while place > floor and stack_bounds[place - 1] <= bound:
                        stack[place], stack_bounds[place] = stack[place - 1], stack_bounds[place - 1]
                        place -= 1
                    stack[place], stack_bounds[place] = (group * FAN_OUT + lane) * FAN_OUT + level - 1, bound
                    height += 1
                elif bound <= limit:
                    distance = _distance(shift[lane], chord[lane], pseudo, weight)
                    index = int(groups[group, INDEX, lane])
                    found += distance <= limit
                    if (
                        room
                        and distance <= limit
                        and _follows(distances[heap], indices[heap], distance, index)
                    ):
                        _replace_farthest(indices, distances, heap, room, index, distance)
                        limit = min(radius, distances[heap])
        counts[at] = found
        _sort_heap(indices, distances, heap, room)


@parallel_kernel
def measure_all(
    first: int,
    last: int,
    groups: In3[f64],
    pseudo: bool,
    weight: float,
    queries: In3[f64],
    distances: Out2[f64],
) -> None:
    """The distances from every query to the poses of the groups first..last."""
    for at in range(len(distances)):
        query = _pose(queries, at)
        for group in range(first, last):
            shift, chord = _squares(groups, group * GROUP, group * GROUP, query)
            for lane in range(min(FAN_OUT, distances.shape[1] - group * FAN_OUT)):
                index = int(groups[group, INDEX, lane])
                distances[at, index] = _distance(shift[lane], chord[lane], pseudo, weight)
