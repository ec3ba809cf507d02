"""What a `PointTracker` gives for one frame, and what it remembers."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.device import Array


@dataclass(frozen=True, eq=False, repr=False)
class TrackedPoints:
    """The points in one frame, a row each, by rising id.

    Attributes:
        ids: (N,) int64. A point keeps its id for as long as it is followed, and no id is used again.
        xy: (N, 2) float32 positions in this frame.
        previous_xy: (N, 2) float32 positions in the frame before; NaN for a new point.
        age: (N,) int32: how many frames ago the point was found; 0 for a new one.
    """

    ids: Array
    xy: Array
    previous_xy: Array
    age: Array

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<TrackedPoints: {len(self)} points, {int((self.age == 0).sum())} of them new>"


def no_points() -> TrackedPoints:
    xy = np.empty((0, 2), np.float32)
    return TrackedPoints(np.empty(0, np.int64), xy, xy.copy(), np.empty(0, np.int32))


class Memory(NamedTuple):
    """A tracker's state on the host, from which it can go on on any device.

    Attributes:
        intensity: (H, W), of the latest frame.
        points: Those in it, as NumPy arrays.
    """

    intensity: NDArray[np.float32]
    points: TrackedPoints
