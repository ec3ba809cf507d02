"""`StereoTracks`."""

from dataclasses import dataclass

from tiepoint.correlation.record import Status
from tiepoint.devices.device import Array


@dataclass(frozen=True, eq=False, repr=False)
class StereoTracks:
    """Where points went in space, a row each, in the rig's world frame and units.

    Attributes:
        xy: (N, 2) float64 pixels in the left reference, as given.
        xy_right: (N, 2) float64: where the right reference shows them. NaN where they were not found.
        xyz: (N, 3) float64: the shape in the reference. NaN where it is unknown.
        displacement: (N, 3) float64 from `xyz`. NaN where the point is lost.
        epipolar_error: (N,) float64: how far the two views are from meeting in this frame, in pixels.
            It is infinite if they meet behind a camera, and NaN unless both cameras found the point.
        score: (N,) float32: the lower of the two cameras' correlations with their references.
        status: (N,) uint8 values of `Status`.
    """

    xy: Array
    xy_right: Array
    xyz: Array
    displacement: Array
    epipolar_error: Array
    score: Array
    status: Array

    @property
    def ok(self) -> Array:
        """(N,) bool: which points were solved."""
        return self.status == int(Status.OK)

    def __len__(self) -> int:
        return len(self.xy)

    def __repr__(self) -> str:
        return f"<StereoTracks: {int(self.ok.sum())} of {len(self)} points solved>"
