"""The cameras of ``tiepoint track``: one, one whose distortion is removed, or two.

Each camera's frames are tracked in its own pixels. A setup turns those tracks into the frame's result.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tiepoint import checks
from tiepoint.cameras.camera import Camera, rays_of
from tiepoint.cameras.rig import Rig
from tiepoint.cli.terminal import note, say
from tiepoint.cli.track.inputs import Series, right_series
from tiepoint.cli.track.options import Cameras
from tiepoint.correlation.archive import FORMATS
from tiepoint.correlation.boxes import Flags
from tiepoint.correlation.points import Doubles
from tiepoint.correlation.record import Status, Tracks
from tiepoint.correlation.stereo.record import StereoTracks
from tiepoint.correlation.stereo.shape import Shape
from tiepoint.correlation.strain import Strain
from tiepoint.errors import InputError

Layout = dict[str, tuple[type, tuple[int, ...]]]
"""The type of each array that has a row for each frame, and its shape for one point."""

TRACKED: Layout = {
    "displacement": (np.float64, (2,)),
    "gradient": (np.float32, (2, 2)),
    "score": (np.float32, ()),
    "status": (np.uint8, ()),
    "sigma": (np.float32, ()),
}
STRAINS: Layout = {field.name: (np.float32, ()) for field in dataclasses.fields(Strain)}


class View(NamedTuple):
    """A camera's frames, points and mask, and what the names of its own tracks' arrays start with."""

    series: Series
    xy: Doubles
    mask: Flags | None
    prefix: str = ""


class Setup:
    """One camera, whose tracks are the result.

    Attributes:
        views: The cameras. The first has the user's points, and the pictures are drawn over its frames.
        positions: (N, 2 or 3): where the displacements start.
        fixed: The archive's arrays that all frames share.
        settings: What else decides the results, for JSON.
    """

    format, result_layout = FORMATS[Tracks], TRACKED
    remedy = "check the points, or try a larger --search or --guess features"

    def __init__(self, view: View) -> None:
        self.views, self.positions = [view], view.xy
        self.fixed: dict[str, Any] = {"xy": view.xy}
        self.settings: dict[str, Any] = {}

    @property
    def layout(self) -> Layout:
        """The arrays of a frame: its result, its strain, and each camera's own tracks."""
        own = {view.prefix + name: form for view in self.views for name, form in TRACKED.items()}
        return self.result_layout | STRAINS | own

    def result(self, found: Sequence[Tracks]) -> Tracks | StereoTracks:
        """From each view's tracks. Any thread may call this."""
        return found[0]

    def corrected(self, xy: Doubles) -> Doubles:
        """Pixels of the first view, as the results count them."""
        return xy

    def length(self, scale: float | None) -> tuple[str, float]:
        """What a length's heading ends with, and the factor to that unit."""
        return ("_mm", scale) if scale else ("_px", 1)


class Undistorted(Setup):
    """One camera. The results are those of a pinhole with its matrix, and no image is resampled for that."""

    def __init__(self, view: View, camera: Camera) -> None:
        camera.check_shape(view.series.reference.shape, "the reference")
        super().__init__(view._replace(prefix="image_"))
        self._camera = camera
        self.positions, slopes = self._with_slopes(view.xy, np.eye(2)[None])
        self._to_image = np.linalg.inv(slopes)
        self.fixed = {"xy": self.positions, "image_xy": view.xy}
        self.settings = {"cameras": [_described(camera)]}

    def result(self, found: Sequence[Tracks]) -> Tracks:
        (tracks,) = found
        moved, slopes = self._with_slopes(tracks.xy + tracks.displacement, tracks.gradient + np.eye(2))
        gradient = (slopes @ self._to_image - np.eye(2)).astype(np.float32)
        return dataclasses.replace(
            tracks, xy=self.positions, displacement=moved - self.positions, gradient=gradient
        )

    def corrected(self, xy: Doubles) -> Doubles:
        rays = rays_of(self._camera, xy)
        pixels = rays @ self._camera.matrix[:2].T / np.where(rays[:, 2:] > 0, rays[:, 2:], np.nan)
        return np.asarray(pixels)

    def _with_slopes(self, xy: Doubles, steps: Doubles) -> tuple[Doubles, Doubles]:
        """Corrected pixels, and what becomes of the two columns of `steps` that start from each."""
        centres = self.corrected(xy)
        return centres, np.stack([self.corrected(xy + steps[..., at]) - centres for at in (0, 1)], -1)


class Stereo(Setup):
    """Two cameras. Making one finds the shape."""

    format = FORMATS[StereoTracks]
    result_layout = TRACKED | {"displacement": (np.float64, (3,)), "epipolar_error": (np.float64, ())}
    del result_layout["gradient"], result_layout["sigma"]
    remedy = "check the points and the calibration, or try a larger --search"

    def __init__(
        self, left: View, right: Series, rig: Rig, max_error: float, options: dict[str, Any]
    ) -> None:
        references = left.series.reference, right.reference
        matching = {name: value for name, value in options.items() if name not in ("update", "guess")}
        self.shape = shape = Shape(references, left.xy, rig, max_error, matching | {"mask": left.mask})
        self.views = [
            left._replace(prefix="left_"),
            View(right, shape.xy_right, shape.mask_right, "right_"),
        ]
        self.positions = shape.xyz
        self.fixed = {"xy": left.xy, "xy_right": shape.xy_right, "xyz": shape.xyz}
        self.settings = {"cameras": list(map(_described, rig.cameras)), "poses": rig.poses.tolist()}
        self.settings |= {"max_epipolar_error": max_error, "right_reference": right.reference_name}

    def result(self, found: Sequence[Tracks]) -> StereoTracks:
        return self.shape.moved(*found)

    def length(self, scale: float | None) -> tuple[str, float]:
        return "", 1


def setup_of(view: View, cameras: Cameras, options: dict[str, Any]) -> Setup:
    """The setup that the options ask for. `options` are those of `track_series`."""
    if not cameras.calibration:
        return Setup(view)
    from tiepoint.cameras.formats import read_calibration

    rig = read_calibration(list(cameras.calibration))
    if not cameras.right:
        if len(rig) > 1:
            note(f"The calibration has {len(rig)} cameras, and the first is used. For stereo, add --right")
        return Undistorted(view, rig.cameras[0])
    setup = Stereo(view, right_series(cameras.right, view.series), rig, cameras.max_epipolar_error, options)
    if len(errors := setup.shape.error[setup.shape.status == Status.OK]):
        found = f"{len(errors):,} of {len(view.xy):,} points"
        say(f"Found the shape at {found}, with a median epipolar error of {np.median(errors):.2f} px")
    return setup


def scale_of(cameras: Cameras, setup: Setup) -> float | None:
    """Millimetres a pixel, if the options give that."""
    if not cameras.scale_by:
        return cameras.scale
    first, second = setup.corrected(np.reshape(cameras.scale_by[:4], (2, 2)))
    if not (pixels := float(np.hypot(*(second - first)))) > 0:
        raise InputError("--scale-by is X1 Y1 X2 Y2 MM, and needs two different pixels of the image")
    scale = checks.number("the scale from --scale-by", cameras.scale_by[4] / pixels, 1e-12, 1e12)
    say(f"The scale is {scale:.6g} mm a pixel")
    return scale


def _described(camera: Camera) -> dict[str, Any]:
    return {"model": camera.model, "matrix": camera.matrix.tolist(), "distortion": camera.distortion.tolist()}
