"""What the poses share on the CPU. ``rays.h`` explains their matches and their nine floats.

Their solvers take `LANES` samples at once, one in each lane.
"""

from typing import Any

from tiepoint.devices.cpu.jit import helper, i64
from tiepoint.devices.cpu.simd import gather, lane_numbers, load, splat, store_one, trailing_zeros
from tiepoint.geometry.constants import COUNT_BITS, LANES
from tiepoint.geometry.models.triples_cpu import across


@helper
def matches_at(points: Any, i: int) -> Any:
    """The six coordinates of `LANES` matches."""
    row = len(points) // 6
    a = load(points, i, LANES), load(points, row + i, LANES), load(points, 2 * row + i, LANES)
    i += 3 * row
    return (*a, load(points, i, LANES), load(points, row + i, LANES), load(points, 2 * row + i, LANES))


@helper
def in_lanes(samples: Any, at: int) -> Any:
    """The triple that starts so many floats into each sample."""
    places = lane_numbers(LANES) * (len(samples) // LANES) + at
    return gather(samples, places), gather(samples, places + 1), gather(samples, places + 2)


@helper
def spread(values: Any, at: int) -> Any:
    """Three floats as a triple whose lanes are alike."""
    return splat(values[at], LANES), splat(values[at + 1], LANES), splat(values[at + 2], LANES)


@helper
def pose_of(matrix: Any) -> Any:
    """The rotation and the shift."""
    x, y = spread(matrix, i64(0)), spread(matrix, i64(3))
    return (x, y, across(x, y)), spread(matrix, i64(6))


@helper
def put_poses(rotation: Any, shift: Any, lanes: int, matrices: Any, counts: int) -> int:
    """Add a pose to the solutions of each sample whose bit is set. Returns the new counts."""
    room, entries = len(matrices) // (9 * LANES), rotation[0] + rotation[1] + shift
    while lanes:
        lane = trailing_zeros(lanes)
        count = counts >> COUNT_BITS * lane & (1 << COUNT_BITS) - 1
        if count < room:
            for i, entry in enumerate(entries):
                store_one(matrices, 9 * (lane * room + count) + i, entry[lane])
            counts += 1 << COUNT_BITS * lane
        lanes &= lanes - 1
    return counts


@helper
def put_pose(rotation: Any, shift: Any, matrix: Any) -> None:
    """Write a pose whose lanes are alike."""
    for i, entry in enumerate(rotation[0] + rotation[1] + shift):
        store_one(matrix, i, entry[0])
