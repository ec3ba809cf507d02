"""What the poses share on the CPU. ``rays.h`` explains their matches and their nine floats."""

from typing import Any

from tiepoint.devices.cpu.jit import helper, i64
from tiepoint.devices.cpu.simd import load, splat, store_one
from tiepoint.geometry.constants import LANES
from tiepoint.geometry.models.triples_cpu import across
from tiepoint.geometry.samples_cpu import get_triple, put_solutions


@helper
def matches_at(points: Any, i: int) -> Any:
    """The six coordinates of `LANES` matches."""
    row = len(points) // 6
    a = load(points, i, LANES), load(points, row + i, LANES), load(points, 2 * row + i, LANES)
    i += 3 * row
    return (*a, load(points, i, LANES), load(points, row + i, LANES), load(points, 2 * row + i, LANES))


@helper
def in_lanes(samples: Any, at: int) -> Any:
    """The triple that starts so many coordinates into each sample."""
    return get_triple(samples, at, i64(1))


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
    return put_solutions(rotation[0] + rotation[1] + shift, lanes, matrices, counts)


@helper
def put_pose(rotation: Any, shift: Any, matrix: Any) -> None:
    """Write a pose whose lanes are alike."""
    for i, entry in enumerate(rotation[0] + rotation[1] + shift):
        store_one(matrix, i, entry[0])
