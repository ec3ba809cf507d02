"""`strain`: planes or quadratics fitted to the displacements around each point, and their slopes' tensors.

With F = I + ∇u and the stretch tensor U = √(FᵀF), Green strain is (U² − I)/2, engineering strain U − I and
Hencky strain ln U. All three lie in the reference's axes, and are zero under any rigid motion.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tiepoint import checks
from tiepoint.correlation.boxes import Flags
from tiepoint.correlation.cpu.strain import Neighbourhoods, fit_strain
from tiepoint.correlation.cpu.surface import fit_surface_strain
from tiepoint.correlation.gpu.strain import DeviceNeighbourhoods
from tiepoint.correlation.neighbourhoods import Extent, checked_extent, neighbourhoods_of
from tiepoint.correlation.points import Doubles
from tiepoint.correlation.record import Tracks
from tiepoint.correlation.settings import MEASURES, STRAIN_FIELDS
from tiepoint.correlation.stereo.record import StereoTracks
from tiepoint.devices.call import Call, as_array, contiguous, to_host
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.devices.device import Array
from tiepoint.devices.plans import Plan, checkout
from tiepoint.errors import DeviceError, InputError
from tiepoint.primitives.points import as_points

_POINTS_PER_GRAIN = 2048
_SAMPLED_POINTS = 500
# A surface is seen edge on from the world's z if its normal has less than this share along z.
_EDGE_ON = 0.2


@dataclass(frozen=True, eq=False)
class Strain:
    """The strain at each point, (N,) float64, as a fraction: 0.01 is 1%. NaN where it is unknown.

    Attributes:
        exx: Along x.
        eyy: Along y.
        exy: The tensor's shear, which is half of the engineering shear angle. y points down.
        major: The greater principal strain.
        minor: The lesser.
        angle: The direction of `major` in the reference, in degrees from +x towards +y, -90..90.
        von_mises: The equivalent strain at constant volume, 2 √((major² + major · minor + minor²) / 3).
        rotation: How far the material has turned, in degrees from +x towards +y, -180..180.
    """

    exx: Array
    eyy: Array
    exy: Array
    major: Array
    minor: Array
    angle: Array = None
    von_mises: Array = None
    rotation: Array = None


def strain(
    tracks: Tracks | StereoTracks,
    *,
    window: int = 5,
    radius: float | None = None,
    measure: str = "green",
    mask: Array | None = None,
    order: int = 1,
) -> Strain:
    """The strain at tracked points, from a plane fitted to the displacements of their solved neighbours.

    A point has none if it is lost, or if its solved neighbours lie on one line. The fits run where
    the tracks are. The neighbourhoods are kept for a later call with the same points.

    Args:
        tracks: From `track`, `track_series` or `track_stereo`. For the last, the fits run on the CPU and the
            strain lies in the surface's tangent plane, with x along the world's x as seen from that plane.
        window: For points on a grid, the side of a neighbourhood, in points; odd.
        radius: For any points, the radius of a neighbourhood, in pixels. It replaces `window`.
        measure: "green" (Green-Lagrange), "engineering" (the change of length over the first length) or
            "hencky" (logarithmic, or true, strain).
        mask: (H, W), as given to `track`. Two points with a masked pixel between them are not neighbours,
            so a crack's opening does not count as strain.
        order: 2 fits a quadratic, which follows a steep strain up to an edge, and is noisier there.

    Example:
        >>> import tiepoint as tp
        >>> xy = tp.grid((100, 100), 10)
        >>> stretched = Tracks(xy, xy * [0.02, 0], None, None, np.zeros(len(xy)))
        >>> strain(stretched, measure="engineering").exx[:3].round(6)
        array([0.02, 0.02, 0.02])
    """
    if not isinstance(tracks, Tracks | StereoTracks):
        raise InputError(f"tracks must be Tracks, as track returns them, not {type(tracks).__name__}")
    form, flags = _checked_form(order, measure), _take_mask(mask)
    extent = checked_extent(window, radius, order)
    call = _call_where(tracks)
    xy = contiguous(as_points("tracks.xy", call.take("tracks.xy", tracks.xy)), np.float64)
    motion = _take_motion(call, tracks, len(xy))
    with checkout(("strain", len(xy), extent, call.device), lambda: _StrainPlan(extent)) as plan:
        plan.use_mask(flags)
        found = plan.on_gpu(call, xy, motion, form) if call.gpu else _fit(plan.on_cpu(xy), motion, form)
    return Strain(*map(call.give, found))


def _call_where(tracks: Tracks | StereoTracks) -> Call:
    """A call on the card that holds the tracks, if there is one and tiepoint can use it."""
    on_host = isinstance(as_array("tracks.displacement", tracks.displacement), np.ndarray)
    if not on_host and isinstance(tracks, Tracks) and len(tracks):
        with suppress(DeviceError):
            return Call("cuda", tracks.displacement)
    return Call("cpu", tracks.displacement)


class _Form(NamedTuple):
    """The order of the fits, and the number of the measure."""

    order: int
    measure: int


def _checked_form(order: int, measure: str) -> _Form:
    return _Form(
        checks.integer("order", order, 1, 2), MEASURES.index(checks.choice("measure", measure, MEASURES))
    )


def _take_mask(mask: Array | None) -> Flags | None:
    if mask is None:
        return None
    flags: Flags = contiguous(to_host(as_array("mask", mask)) != 0, np.bool_)
    if flags.ndim != 2:
        raise InputError(f"mask must have the reference's shape (H, W), not {flags.shape}")
    return flags


def _take_motion(call: Call, tracks: Tracks | StereoTracks, count: int) -> tuple[Array, Array]:
    """The displacements, and which points are solved. In stereo, (3, N, 2) positions and displacements."""
    displacement = contiguous(call.take("tracks.displacement", tracks.displacement), np.float64)
    solved = contiguous(call.take("tracks.status", tracks.ok), np.bool_)
    shape = (count, 3 if isinstance(tracks, StereoTracks) else 2)
    if displacement.shape != shape or solved.shape != (count,):
        raise InputError(
            f"tracks of {count} points need displacements of shape {shape} and statuses of shape "
            f"{(count,)}, not {displacement.shape} and {solved.shape}"
        )
    if isinstance(tracks, Tracks):
        return displacement, solved
    if (xyz := call.take("tracks.xyz", tracks.xyz)).shape != shape:
        raise InputError(f"tracks.xyz must have the shape {shape}, not {xyz.shape}")
    values = contiguous(np.stack([xyz.T, displacement.T], -1), np.float64)
    return values, solved & np.isfinite(values).all((0, 2))


class _StrainPlan(Plan):
    """The neighbourhoods of the points and the mask that came last."""

    def __init__(self, extent: Extent) -> None:
        self._extent = extent
        self._mask: Flags | None = None
        self._near: Neighbourhoods | None = None
        self._near_on_gpu: DeviceNeighbourhoods | None = None

    def use_mask(self, mask: Flags | None) -> None:
        if not np.array_equal(np.asarray(mask), np.asarray(self._mask)):
            self._mask, self._near, self._near_on_gpu = mask, None, None

    def on_cpu(self, xy: Doubles) -> Neighbourhoods:
        if self._near is None or not np.array_equal(self._near.xy.view(np.int64), xy.view(np.int64)):
            self._near = neighbourhoods_of(xy, self._extent, self._mask)
            self.nbytes = sum(table.nbytes for table in self._near) + np.size(np.asarray(self._mask))
        return self._near

    def on_gpu(self, call: Call, xy: Array, motion: tuple[Array, Array], form: _Form) -> Sequence[Array]:
        with call.queue() as queue:
            near = self._near_on_gpu
            while near is None or (found := near.fit(queue, xy, *motion, *form)) is None:
                near = DeviceNeighbourhoods(queue, neighbourhoods_of(xy, self._extent, self._mask))
                self._near_on_gpu, self.nbytes = near, near.nbytes
        return found


class StrainFitter:
    """The neighbourhoods of fixed points, which serve every frame of a series, on any thread."""

    def __init__(
        self,
        xy: Doubles,
        window: int,
        radius: float | None,
        measure: str,
        order: int = 1,
        mask: Flags | None = None,
    ) -> None:
        self._form = _checked_form(order, measure)
        self._near = neighbourhoods_of(xy, checked_extent(window, radius, order), mask)

    def move_points(self, xy: Doubles) -> None:
        """Fit to other coordinates of the same points, which keep their neighbours."""
        self._near = self._near._replace(xy=contiguous(xy, np.float64))

    def strain(self, tracks: Tracks | StereoTracks) -> Strain:
        """The strain of tracks of these points, as NumPy arrays."""
        motion = _take_motion(Call("cpu"), tracks, len(self._near.xy))
        return Strain(*_fit(self._near, motion, self._form))


def _fit(near: Neighbourhoods, motion: tuple[Array, Array], form: _Form) -> Sequence[Array]:
    found = np.empty((STRAIN_FIELDS, count := len(near.xy)))
    values, solved = motion
    if values.ndim == 2:
        in_parallel(fit_strain, count, near, values, solved, *form, found, grain=_POINTS_PER_GRAIN)
    else:
        normal = _mean_normal(near.xy, values[:, :, 0].T)
        # A world whose z lies along the surface has its axes renamed, so that z is the nearest to the normal.
        if abs(normal[2]) < _EDGE_ON * np.linalg.norm(normal):
            turn = 2 - int(abs(normal).argmax())
            values, normal = np.roll(values, turn, 0), np.roll(normal, turn)
        arguments = (near, values, solved, -1.0 if normal[2] < 0 else 1.0, *form, found)
        in_parallel(fit_surface_strain, count, *arguments, grain=_POINTS_PER_GRAIN)
    return list(found)


def _mean_normal(xy: Doubles, xyz: Doubles) -> Doubles:
    """That of a plane through a sample of the surface, pointing away from the left camera."""
    rows = np.flatnonzero(np.isfinite(xy[:, 0] + xy[:, 1] + xyz[:, 0] + xyz[:, 1] + xyz[:, 2]))
    if not len(rows := rows[:: len(rows) // _SAMPLED_POINTS + 1]):
        return np.zeros(3)
    return np.cross(*np.linalg.lstsq(xy[rows] - xy[rows].mean(0), xyz[rows] - xyz[rows].mean(0))[0])
