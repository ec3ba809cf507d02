"""A `PointTracker`'s state and step on the CPU."""

import numpy as np

from tiepoint.devices.call import Call
from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, i32, i64, parallel_kernel, u8
from tiepoint.devices.cpu.signatures import In1, In2, Out1
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.devices.plans import Workspace
from tiepoint.features.corners.cpu import find_corners
from tiepoint.features.corners.settings import Settings as CornerSettings
from tiepoint.flow.constants import CROWDED, LEAD, POINTS_PER_CHANCE_MATCH
from tiepoint.flow.cpu.follow import follow
from tiepoint.flow.cpu.pyramid import build_pyramid
from tiepoint.flow.record import Memory, TrackedPoints, no_points
from tiepoint.flow.settings import Settings, layout_of
from tiepoint.images.frame import BYTE_RANGE, Frame
from tiepoint.images.intensity.cpu import mask_of

_LANES = 16
_PAIRS_PER_GRAIN = 1 << 20


@parallel_kernel
def hold_points(
    first: int,
    stop: int,
    moved: In2[f32],
    mask: In1[u8],
    shape: tuple[int, int],
    distance: f32,
    held: Out1[u8],
) -> None:
    """Whether each point stays: it was found, is not masked, and no older one that was found crowds it.

    `moved` is a row of x and a row of y, NaN for a lost point and for _LANES more at the end.
    """
    nearest = distance * f32(CROWDED)
    for point in range(first, stop):
        x, y = moved[0, point], moved[1, point]
        held[point] = not np.isnan(x)
        if held[point] and len(mask):
            row, column = min(i64(simd.rint(y)), shape[0] - 1), min(i64(simd.rint(x)), shape[1] - 1)
            held[point] = mask[row * shape[1] + column] != 0
        for older in range(0, point, _LANES):
            dx, dy = simd.load(moved, older, _LANES) - x, simd.load(moved, moved.shape[1] + older, _LANES) - y
            near = simd.fma(dx, dx, dy * dy) < nearest * nearest
            if simd.mask_bits(near & (simd.lane_numbers(_LANES) < i32(point - older))):
                held[point] = False


class CpuTracker:
    """For frames of one shape. Each step builds its pyramid in the memory of the one before the last."""

    def __init__(
        self, call: Call, flow: Settings, corners: CornerSettings, shape: tuple[int, int], next_id: int
    ) -> None:
        self.next_id, self._flow, self._corners, self._shape = next_id, flow, corners, shape
        self._layout, self._points = layout_of(shape, flow.levels), no_points()
        self._pyramid = np.empty(0, np.float32)
        self._spare, self._used, self._search = Workspace(), Workspace(), Workspace()

    def step(self, call: Call, frame: Frame) -> TrackedPoints:
        pyramid, old = build_pyramid(frame, self._layout, self._spare), self._points
        guess = (old.xy - old.previous_xy) * f32(LEAD)
        xy = old.xy + follow((self._pyramid, pyramid), self._layout, self._flow, old.xy, guess)[0]
        moved, held = np.full((2, len(xy) + _LANES), np.nan, np.float32), np.empty(len(xy), np.uint8)
        if np.isfinite(xy[:, 0]).sum() * POINTS_PER_CHANCE_MATCH >= len(xy):
            moved[:, : len(xy)] = xy.T
        arguments = moved, mask_of(frame), self._shape, f32(self._corners.search.min_distance), held
        in_parallel(hold_points, len(xy), *arguments, grain=1 + _PAIRS_PER_GRAIN // (1 + len(xy)))
        rows = held.nonzero()[0]
        xy, fresh = xy.take(rows, axis=0), xy[:0]
        if room := self._corners.limit - len(xy):
            fresh, _ = find_corners(pyramid, frame, self._corners._replace(limit=room), self._search, xy)
        columns = (
            np.concatenate([old.ids[rows], np.arange(self.next_id, self.next_id + len(fresh))]),
            np.concatenate([xy, fresh]),
            np.concatenate([old.xy.take(rows, axis=0), np.full_like(fresh, np.nan)]),
            np.concatenate([old.age[rows] + 1, np.zeros(len(fresh), np.int32)]),
        )
        self._points, self._pyramid, self.next_id = (
            TrackedPoints(*columns),
            pyramid,
            self.next_id + len(fresh),
        )
        self._spare, self._used = self._used, self._spare
        return TrackedPoints(*[call.give(column.copy()) for column in columns])

    def memory(self) -> Memory:
        return Memory(
            self._pyramid[: self._shape[0] * self._shape[1]].reshape(self._shape).copy(), self._points
        )

    def resume(self, call: Call, memory: Memory) -> None:
        self._pyramid = build_pyramid(Frame(memory.intensity, None, BYTE_RANGE), self._layout, self._used)
        self._points = memory.points
