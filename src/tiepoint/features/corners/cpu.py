"""Corners on the CPU: spacing, and the order of the stages."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper, i32, i64, kernel, u8, u64
from tiepoint.devices.cpu.signatures import In1, In2, Out1, Out2
from tiepoint.devices.cpu.simd import maximum
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.devices.plans import Workspace, checkout
from tiepoint.features.columns import empty_columns
from tiepoint.features.corners.cpu_places import GRADIENTS, position_of
from tiepoint.features.corners.cpu_response import Floats, find_candidates, measure_corners
from tiepoint.features.corners.settings import Search, Settings, most_peaks
from tiepoint.features.selection.cpu import response_of, select
from tiepoint.images.frame import Frame
from tiepoint.images.intensity.cpu import intensity, mask_of
from tiepoint.primitives.plane import Plane, padded_plane

_LANES = 16
_PIXELS_PER_GRAIN = 1 << 15
_NO_POINTS = np.empty((0, 2), np.float32)


@helper
def take_pixels(taken: NDArray[np.uint8], plane: Plane, x: Any, y: Any, search: Search) -> None:
    """Mark each pixel in which a corner could lie too near to this position."""
    distance, slack = f32(search.min_distance), f32(0.5 if search.subpixel else 0)
    reach = i64(distance) + 2
    for row in range(max(i64(y) - reach, 0), min(i64(y) + reach + 1, plane.height)):
        dy = maximum(simd.absolute(f32(row) - y) - slack, f32(0))
        for left in range(max(i64(x) - reach, 0), min(i64(x) + reach + 1, plane.width), _LANES):
            columns = simd.convert(simd.lane_numbers(_LANES) + i32(left), f32)
            dx, at = maximum(simd.absolute(columns - x) - slack, f32(0)), row * plane.pitch + left
            near = simd.fma(dx, dx, dy * dy) < distance * distance
            simd.store(taken, at, simd.select(near, u8(1), simd.load(taken, at, _LANES)))


@kernel
def take_around(xy: In2[f32], plane: Plane, search: Search, taken: Out1[u8]) -> None:
    for point in range(len(xy)):
        take_pixels(taken, plane, xy[point, 0], xy[point, 1], search)


@kernel
def keep_apart(
    pixels: In1[f32],
    mask: In1[u8],
    plane: Plane,
    search: Search,
    least: f32,
    wanted: int,
    taken: Out1[u8],
    keys: Out1[u64],
) -> None:
    """`keys` is a count and then so many sorted keys, before and after."""
    kept, gradients = 0, np.empty(GRADIENTS, np.float32)
    for index in range(1, 1 + i64(keys[0])):
        if kept == wanted or response_of(keys[index]) <= least:
            break
        x, y = position_of(pixels, plane.width, keys[index], search.subpixel, gradients)
        column, row = i64(simd.rint(x)), i64(simd.rint(y))
        if not taken[row * plane.pitch + column] and (not len(mask) or mask[row * plane.width + column]):
            take_pixels(taken, plane, x, y, search)
            kept += 1
            keys[kept] = keys[index]
    keys[0] = kept


@kernel
def list_corners(
    keys: In1[u64], pixels: In1[f32], width: int, subpixel: bool, xy: Out2[f32], response: Out1[f32]
) -> None:
    gradients = np.empty(GRADIENTS, np.float32)
    for row in range(len(keys)):
        xy[row, 0], xy[row, 1] = position_of(pixels, width, keys[row], subpixel, gradients)
        response[row] = response_of(keys[row])


def find_corners(
    pixels: Floats, frame: Frame, settings: Settings, workspace: Workspace, held: Floats = _NO_POINTS
) -> tuple[Floats, Floats]:
    """The positions and responses of the corners in a frame's intensity that keep away from `held` points."""
    search, plane = settings.search, padded_plane(0, *frame.shape)
    mask, border, grain = mask_of(frame), search.border, 1 + _PIXELS_PER_GRAIN // plane.width
    if min(frame.shape) <= 2 * border:
        return _NO_POINTS.copy(), np.empty(0, np.float32)
    responses, taken = workspace.array("responses", plane.end, f32), workspace.array("taken", plane.end, u8)
    keys = workspace.array("keys", 1 + most_peaks(frame.shape), u64)
    strongest, quality, rows = np.zeros(plane.height, f32), f32(search.quality), plane.height - 2 * border
    in_parallel(
        measure_corners, plane.height - search.block - 1, pixels, search.block, plane, responses, grain=grain
    )
    keys[0] = taken[:] = 0
    take_around(held, plane, search, taken)
    arguments = responses, plane, border, quality, mask, taken
    in_parallel(find_candidates, rows, *arguments, strongest, keys, grain=grain)
    keys[1 : 1 + keys.item(0)].sort()
    keep_apart(pixels, mask, plane, search, strongest.max() * quality, settings.wanted, taken, keys)
    kept = select(keys[1 : 1 + keys.item(0)], settings.budget(frame.shape))
    found = np.empty((len(kept), 2), f32), np.empty(len(kept), f32)
    list_corners(kept, pixels, plane.width, search.subpixel, *found)
    return found


def extract(settings: Settings, frame: Frame) -> Sequence[NDArray[Any]]:
    """The columns of a frame's corners."""
    with checkout("corners", Workspace) as workspace:
        xy, response = find_corners(intensity(frame, workspace), frame, settings, workspace)
    _, size, angle, _, level, _ = empty_columns(len(xy), 0)
    size[:], angle[:], level[:] = settings.search.block + 2, 0, 0
    return xy, size, angle, response, level
