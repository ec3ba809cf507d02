"""The loops around the solver in refinement.

Many threads prepare photos for one device. As steps of NumPy's, each of these loops would have them queue
for the GIL some dozens of times, which takes longer than the device's work.
"""

from typing import Any

import numpy as np

from tiepoint.devices.cpu.jit import f32, f64, helper, i64, kernel, u8
from tiepoint.devices.cpu.signatures import ByteOrFloat, In1, In2, In3, Out1, Out2, Out3
from tiepoint.pipelines.collection.pyramid import corner, from_level, in_level, is_inside

LEVEL, PHOTO, POINT_COLUMNS = 4, 5, 6
SUBSET = 25
# The rim keeps a patch's neighbours in the reference out of its smoothed pixels and their slopes.
HALF = SUBSET // 2 + 3
SIDE = 2 * HALF + 1
COLUMNS = 64


@helper
def _copy_patch(source: Any, left: Any, top: Any, target: Any, to_left: Any, to_top: Any) -> None:
    for y in range(SIDE):
        line, to_line = source[top + y, left:], target[to_top + y, to_left:]
        for x in range(SIDE):
            to_line[x] = line[x]


@kernel
def cut(
    picture: In2[ByteOrFloat], shape: tuple[int, int], points: In2[f32], patches: Out3[ByteOrFloat]
) -> None:
    """The patch of each point, from the picture of the levels of a photo with this shape."""
    for at in range(len(points)):
        level = i64(points[at, LEVEL])
        left, top = corner(level, shape[0], shape[1])
        x, y = i64(np.rint(in_level(points[at, 0], level))), i64(np.rint(in_level(points[at, 1], level)))
        _copy_patch(picture, left + x - HALF, top + y - HALF, patches[at], i64(0), i64(0))


@kernel
def side_by_side(patches: In3[u8], slots: In1[i64], rows: In1[i64], reference: Out2[u8]) -> None:
    """The patches of some rows as one picture. The last is repeated to fill it."""
    for at in range(len(reference) // SIDE * COLUMNS):
        patch = patches[slots[rows[min(at, len(rows) - 1)]]]
        _copy_patch(patch, i64(0), i64(0), reference, at % COLUMNS * SIDE, at // COLUMNS * SIDE)


@kernel
def place(
    shape: tuple[int, int],
    points: In2[f32],
    anchors: In2[f32],
    rows: In1[i64],
    placed: Out2[f64],
    starts: Out2[f64],
) -> None:
    """Where the rows' anchors lie in that picture, and their points' x, y and size in that of the levels."""
    for at in range(len(rows)):
        point, anchor = points[rows[at]], anchors[rows[at]]
        level = i64(anchor[LEVEL])
        first, cell = corner(level, shape[0], shape[1]), (at % COLUMNS, at // COLUMNS)
        for axis in range(2):
            own = in_level(anchor[axis], level)
            placed[at, axis] = own - np.rint(own) + cell[axis] * SIDE + HALF
            starts[at, axis] = in_level(point[axis], level) + first[axis]
        starts[at, 2] = f64(point[2]) / (1 << level)


@kernel
def keep_settled(
    shape: tuple[int, int],
    half: int,
    anchors: In2[f32],
    rows: In1[i64],
    aligned: tuple[In2[f64], In3[f32], In1[np.bool_]],
    xy: Out2[f32],
    gradient: Out3[f64],
    settled: Out1[np.bool_],
) -> None:
    """Take over the rows' results, as positions in the photo. A subset reaches `half` from its centre."""
    found, shapes, good = aligned
    for at in range(len(rows)):
        row, inside = rows[at], good[at]
        level = i64(anchors[row, LEVEL])
        first = corner(level, shape[0], shape[1])
        # The solver knows only the picture's borders, and not those between its levels.
        for axis in range(2):
            reach = (abs(f64(shapes[at, axis, axis]) + 1) + abs(f64(shapes[at, axis, 1 - axis]))) * half + 1
            inside = inside and is_inside(found[at, axis] - first[axis], reach, level, shape[1 - axis])
        settled[row] = inside
        for axis in range(2 if inside else 0):
            xy[row, axis] = from_level(found[at, axis] - first[axis], level)
            gradient[row, axis, 0], gradient[row, axis, 1] = shapes[at, axis, 0], shapes[at, axis, 1]
