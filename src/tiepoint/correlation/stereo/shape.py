"""`Shape`: the points in the two references, which turns each frame's two motions into one in space."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint import checks
from tiepoint.cameras.rig import Rig
from tiepoint.cameras.triangulation import triangulate
from tiepoint.correlation.boxes import Flags
from tiepoint.correlation.guesses import take_guess
from tiepoint.correlation.points import Doubles
from tiepoint.correlation.record import Status, Tracks
from tiepoint.correlation.series import carried_mask
from tiepoint.correlation.stereo.matching import match_references
from tiepoint.correlation.stereo.record import StereoTracks
from tiepoint.errors import InputError

# A median above this share of the limit is no longer the noise of a good calibration.
_SUSPECT_SHARE = 0.5


def checked_rig(rig: Rig) -> Rig:
    """A rig of two cameras that stand apart."""
    if not isinstance(rig, Rig):
        raise InputError(f"rig must be a Rig, as read_calibration gives, not {type(rig).__name__}")
    if len(rig) != 2:
        raise InputError(
            f"stereo needs a calibration of two cameras, the left first, and this has {len(rig)}"
        )
    if not np.linalg.norm(rig.relative_pose()[:, 3]) > 1e-12 * abs(rig.poses[:, :, 3]).max():
        raise InputError("the calibration's two cameras stand in one place; stereo needs their poses too")
    return rig


class Shape:
    """The surface that two references show. Making one warns if they do not fit the rig.

    Attributes:
        xy_right: The points in the right reference, NaN where they were not found.
        mask_right: The mask there.
        xyz: The points in space, NaN where they are lost.
        error: Their epipolar errors.
        status: Why they are lost.
    """

    def __init__(
        self,
        references: tuple[NDArray[Any], NDArray[Any]],
        xy: Doubles,
        rig: Rig,
        max_error: float,
        options: dict[str, Any],
    ) -> None:
        self._xy, self._rig = xy, checked_rig(rig)
        self._max_error = checks.number("max_epipolar_error", max_error, 0, above=True)
        for camera, image, name in zip(rig.cameras, references, ("left", "right"), strict=True):
            camera.check_shape(image.shape, f"the {name} reference")
        across = match_references(*references, xy, rig, options)
        self.xy_right = xy + across.displacement
        self.mask_right = _mask_right(options["mask"], across, references[1].shape)
        self.xyz, self.error = _meet(xy, self.xy_right, rig)
        self.status = self._judged(across.status, self.error)
        self.xyz[self.status != Status.OK] = np.nan
        if len(xy) and (doubt := self._doubt()):
            warnings.warn(doubt, stacklevel=3)

    def moved(self, left: Tracks, right: Tracks) -> StereoTracks:
        """A frame's motion in space from each camera's own, all as NumPy arrays. Any thread may call this."""
        pixels = self._xy + left.displacement, self.xy_right + right.displacement
        xyz, error = _meet(*pixels, self._rig)
        status = self.status
        for tracks in (left, right):
            status = np.where(status == Status.OK, tracks.status, status)
        status = self._judged(status, error)
        displacement = xyz - self.xyz
        displacement[np.flatnonzero(status != Status.OK)] = np.nan
        score = np.minimum(left.score, right.score)
        fixed = self._xy.copy(), self.xy_right.copy(), self.xyz.copy()
        return StereoTracks(*fixed, displacement, error, score, status)

    def _judged(self, status: NDArray[np.uint8], error: Doubles) -> NDArray[np.uint8]:
        return np.where(
            (status == Status.OK) & ~(error <= self._max_error), np.uint8(Status.EPIPOLAR), status
        )

    def _doubt(self) -> str | None:
        matched = ~np.isnan(self.error)
        if not matched.any():
            return "no point was found in the right reference; check the images and their calibration"
        if (median := np.median(self.error[matched])) <= _SUSPECT_SHARE * self._max_error:
            return None
        found = f"the median epipolar error is {median:.2f} px"
        found = found if median < np.inf else "the cameras' rays do not meet in front of them"
        swapped = np.median(_meet(self.xy_right[matched], self._xy[matched], self._rig)[1])
        if swapped < median / 2:
            return f"{found}, but with left and right swapped the error is {swapped:.2f} px; swap the cameras"
        return f"{found}, so the calibration seems to be wrong for these images, or a camera has moved since"


def _meet(left: Doubles, right: Doubles, rig: Rig) -> tuple[Doubles, Doubles]:
    """The points in space and their epipolar errors, which are NaN unless both views have the point."""
    seen = np.isfinite(left[:, 0] + left[:, 1] + right[:, 0] + right[:, 1])
    pixels = np.array([left, right])
    pixels[:, np.flatnonzero(~seen)] = np.nan
    found = triangulate(pixels, rig)
    # The point lies midway, so that each view has half of the gap.
    return found.xyz, np.where(seen, 2 * found.error, np.nan)


def _mask_right(mask: Flags | None, across: Tracks, shape: tuple[int, ...]) -> Flags | None:
    if mask is None or not across.ok.any():
        return None
    warps = take_guess(across, across.xy, 3)
    assert warps is not None
    xy = (across.xy + across.displacement)[across.ok]
    common = np.maximum(mask.shape, shape) - mask.shape
    carried = carried_mask(np.pad(mask, [(0, more) for more in common]), xy, warps[across.ok])
    carried[tuple(np.rint(xy).astype(int).T[::-1])] = True  # rounding must not put an edge's point outside
    return carried[: shape[0], : shape[1]]
