"""`PointTracker`: points that keep their identities through a video."""

import threading
from typing import TYPE_CHECKING, Any

from tiepoint import checks
from tiepoint.devices.call import Call
from tiepoint.devices.device import Array, Device, DeviceLike
from tiepoint.devices.registry import choose_device
from tiepoint.features.corners.options import Corners
from tiepoint.flow.gpu.tracker import GpuTracker
from tiepoint.flow.record import Memory, TrackedPoints, no_points
from tiepoint.flow.settings import checked_settings
from tiepoint.images.frame import Frame, ValueRange, checked_range, take_frame

if TYPE_CHECKING:
    from tiepoint.flow.cpu.tracker import CpuTracker

MAX_TRACKED = 1 << 16


class PointTracker:
    """Follows corners from frame to frame, and finds new ones where there are none.

    A step is `optical_flow`, started from half of each point's last motion, and then `Corners` away from the
    points that are left. If under a tenth are, the scene has changed and all are dropped.

    A tracker can be pickled, and goes on where it was. Every device gives the same result.

    Args:
        max_points: The most points in a frame, up to 65,536.
        min_distance: A new point is at least so many pixels from every other. Of two that come within half
            of that, the younger is dropped.
        quality: As in `Corners`.
        window: As in `optical_flow`.
        levels: The same, but one more by default, to ride out a jolt of the camera.
        check: As in `optical_flow`.
        min_score: The same.
        value_range: The same. Give it for frames that are not uint8, or each is measured first.
        device: Where to compute and to keep the last frame.

    Example:
        >>> import numpy as np
        >>> scene = np.random.default_rng(0).random((30, 40)).repeat(4, 0).repeat(4, 1)
        >>> tracker = PointTracker(max_points=50)
        >>> for left in (0, 3, 6):
        ...     points = tracker.step(scene[:, left : left + 150])
        >>> np.nanmedian(points.xy - points.previous_xy, axis=0).round(1) + 0
        array([-3.,  0.], dtype=float32)
    """

    def __init__(
        self,
        *,
        max_points: int = 1000,
        min_distance: float = 8,
        quality: float = 0.01,
        window: int = 21,
        levels: int = 5,
        check: float | None = 1.0,
        min_score: float = 0.5,
        value_range: ValueRange | None = None,
        device: DeviceLike = "auto",
    ) -> None:
        max_points = checks.integer("max_points", max_points, 1, MAX_TRACKED)
        self._corners = Corners(max_features=max_points, min_distance=min_distance, quality=quality)._settings
        self._flow = checked_settings(window, levels, check, min_score)
        self._value_range = None if value_range is None else checked_range(value_range)
        self._options: dict[str, Any] = {
            "max_points": max_points,
            "min_distance": min_distance,
            "quality": quality,
            "window": window,
            "levels": levels,
            "check": check,
            "min_score": min_score,
            "value_range": self._value_range,
            "device": str(device),
        }
        choose_device(device)
        self._device, self._lock = str(device), threading.Lock()
        self._start(0, None)

    def _start(self, next_id: int, memory: Memory | None) -> None:
        """Leave the device. What is given here waits on the host for the next frame."""
        self._next_id, self._memory = next_id, memory
        self._stepper: CpuTracker | GpuTracker | None = None
        self._suits: tuple[Device, tuple[int, int]] | None = None

    def _state(self) -> tuple[int, Memory | None]:
        if self._stepper is None:
            return self._next_id, self._memory
        return self._stepper.next_id, self._stepper.memory()

    def step(self, frame: Array, mask: Array | None = None) -> TrackedPoints:
        """The points in the next frame. One of another size than the last starts afresh, with new ids.

        Args:
            frame: (H, W) or (H, W, 3|4), of any real dtype. It may be overwritten after the call.
            mask: (H, W). No point is found where it is zero, and one that moves there is dropped.
        """
        call = Call(self._device, frame)
        taken = take_frame(call, frame, mask, self._value_range, "frame")
        with self._lock:
            if self._stepper is not None and self._suits == (call.device, taken.shape):
                return self._stepper.step(call, taken)
            return self._first_step(call, taken)

    def _first_step(self, call: Call, frame: Frame) -> TrackedPoints:
        """With a new shape or device. The old state is kept until the step has worked."""
        next_id, memory = self._state()
        if not frame.pixels.size:
            self._start(next_id, None)
            return TrackedPoints(*map(call.give, vars(no_points()).values()))
        kind: type[CpuTracker | GpuTracker] = GpuTracker
        if call.gpu is None:
            from tiepoint.flow.cpu import tracker

            kind = tracker.CpuTracker
        stepper = kind(call, self._flow, self._corners, frame.shape, next_id)
        if memory is not None and memory.intensity.shape == frame.shape:
            stepper.resume(call, memory)
        points = stepper.step(call, frame)
        self._stepper, self._suits, self._memory = stepper, (call.device, frame.shape), None
        return points

    def reset(self) -> None:
        """Forget every point, as after a cut or a jump in the video. Later points have new ids."""
        with self._lock:
            self._start(self._next_id if self._stepper is None else self._stepper.next_id, None)

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            next_id, memory = self._state()
        intensity, points = memory or (None, None)
        return {"options": self._options, "next_id": next_id, "intensity": intensity, "points": points}

    def __setstate__(self, state: dict[str, Any]) -> None:
        PointTracker.__init__(self, **state["options"])
        points = state["points"]
        self._start(state["next_id"], None if points is None else Memory(state["intensity"], points))
