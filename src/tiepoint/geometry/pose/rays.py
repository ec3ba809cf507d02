"""A pose's matches: the rows of `Matched`, and below them the rays that the pixels look along.

A ray is as long as its camera has pixels to a radian there. Its two tangents say how it changes with x and
with y, which lets the last steps measure errors in the image itself, whatever the lens. The matches of an
absolute pose have their pixel as both a and b, and their normalised point in place of a's ray.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tiepoint.cameras.camera import Camera, as_xyz, rays_of
from tiepoint.devices.call import Call, contiguous, to_host
from tiepoint.devices.cpu.jit import f64, helper, kernel
from tiepoint.devices.cpu.signatures import In2, In3, Out1, Out2
from tiepoint.devices.cpu.simd import load_one, store_one
from tiepoint.errors import InputError
from tiepoint.geometry.arena import Empty
from tiepoint.geometry.constants import QUANTILE_SAMPLE
from tiepoint.geometry.model import Doubles, Matched
from tiepoint.geometry.models.triples_cpu import across, inner, minus, scaled
from tiepoint.geometry.options import is_plain, pinhole_terms
from tiepoint.geometry.points import checked_matches
from tiepoint.geometry.ranking import trimmed_range
from tiepoint.geometry.sets import OWN_ROWS
from tiepoint.primitives.points import as_points, require_finite

A_RAY, B_RAY, B_TANGENTS, A_TANGENTS, _END = (OWN_ROWS + at for at in (0, 3, 6, 12, 18))
# A lens's tangents are differences over this many pixels.
_NUDGE = 1e-3
_NUDGES = np.array([[[0, 0]], [[_NUDGE, 0]], [[0, _NUDGE]]])


class Seen(NamedTuple):
    """The cameras of a set. The world's points are `origin[:3] + origin[3] * normalised`."""

    cameras: tuple[Camera, ...]
    origin: Doubles | None = None


def checked_rays(
    call: Call, first: Any, second: Any, quality: Any, cameras: Sequence[Camera], empty: Empty
) -> Matched:
    """The matches of xy_a and xy_b for two cameras, or of xy and xyz for one, or InputError."""
    if len(cameras) == 2:
        matched = checked_matches(call, first, second, quality, empty, _END)
        _look(cameras[0], matched.points, 0, A_RAY, A_TANGENTS)
        _look(cameras[1], matched.points, 2, B_RAY, B_TANGENTS)
        return Matched(matched.points, matched.ordered, None, Seen(tuple(cameras)))
    xy, xyz, origin = to_host(as_points("xy", first)), to_host(as_xyz("xyz", second)), np.empty(4)
    if len(xy) != len(xyz):
        raise InputError(
            f"xy has {len(xy)} points and xyz has {len(xyz)}; give a row of each for every match"
        )
    require_finite("xy", xy)
    require_finite("xyz", xyz)
    matched = checked_matches(call, xy, xy, quality, empty, A_TANGENTS)
    _look(cameras[0], matched.points, 2, B_RAY, B_TANGENTS)
    _normalise_world(contiguous(xyz, np.float64), matched.points, origin)
    return matched._replace(seen=Seen(tuple(cameras), origin))


def long_rays(camera: Camera, xy: Any) -> Doubles:
    """(3, N): the rays of (N, 2) pixels, without their tangents."""
    rows = np.empty((11, len(xy)))
    rows[:2] = xy.T
    _look(camera, rows, 0, 2, 5)
    return rows[2:5]


def _look(camera: Camera, points: Doubles, xy_at: int, ray_at: int, tangents_at: int) -> None:
    if is_plain(camera):
        _through_pinhole(pinhole_terms(camera), xy_at, (ray_at, tangents_at), points)
    else:
        rays = rays_of(camera, (points[xy_at : xy_at + 2].T + _NUDGES).reshape(-1, 2)).reshape(3, -1, 3)
        _through_lens(rays, camera.model == "pinhole", (ray_at, tangents_at), points)


@helper
def _put_row(points: Any, row: int, i: int, triple: Any) -> None:
    at, stride = row * points.shape[1] + i, points.shape[1]
    store_one(points, at, triple[0])
    store_one(points, at + stride, triple[1])
    store_one(points, at + 2 * stride, triple[2])


@helper
def _length_for(ray: Any, volume: float) -> float:
    """What a ray is multiplied by, if it spans this volume with its tangents."""
    return math.sqrt(math.sqrt(inner(ray, ray)) / volume)


@kernel
def _through_pinhole(
    terms: tuple[float, float, float, float, float], xy_at: int, rows: tuple[int, int], points: Out2[f64]
) -> None:
    """A loop for each row, since few enough arrays are then involved for it to be vectorised."""
    xs, ys, lengths = points[xy_at], points[xy_at + 1], points[rows[0] + 2]
    (along_x, along_y, skew, centre_x, centre_y), ray_x, ray_y = terms, points[rows[0]], points[rows[0] + 1]
    for i in range(len(xs)):
        x, y = (xs[i] - centre_x) * along_x + (ys[i] - centre_y) * skew, (ys[i] - centre_y) * along_y
        lengths[i] = length = _length_for((x, y, 1.0), along_x * along_y)
        ray_x[i], ray_y[i] = x * length, y * length
    for row, entry in enumerate((along_x, 0.0, 0.0, skew, along_y, 0.0)):
        tangent = points[rows[1] + row]
        for i in range(len(xs)):
            tangent[i] = entry * lengths[i]


@helper
def _ray_at(rays: Any, at: int, flat: bool) -> Any:
    ray = load_one(rays, 3 * at), load_one(rays, 3 * at + 1), load_one(rays, 3 * at + 2)
    return scaled(ray, 1 / ray[2]) if flat else ray


@kernel
def _through_lens(rays: In3[f64], flat: bool, rows: tuple[int, int], points: Out2[f64]) -> None:
    """`rays` are those of the pixels and their two nudges. A `flat` lens is most nearly linear at z = 1."""
    count = points.shape[1]
    for i in range(count):
        ray = _ray_at(rays, i, flat)
        along_x = scaled(minus(_ray_at(rays, count + i, flat), ray), 1 / _NUDGE)
        along_y = scaled(minus(_ray_at(rays, 2 * count + i, flat), ray), 1 / _NUDGE)
        length = _length_for(ray, abs(inner(ray, across(along_x, along_y))))
        _put_row(points, rows[0], i, scaled(ray, length))
        _put_row(points, rows[1], i, scaled(along_x, length))
        _put_row(points, rows[1] + 3, i, scaled(along_y, length))


@kernel
def _normalise_world(xyz: In2[f64], points: Out2[f64], origin: Out1[f64]) -> None:
    """By quantiles, as an image's points are."""
    count, spare, size = len(xyz), np.empty(QUANTILE_SAMPLE), 0.0
    for axis in range(3 if count else 0):
        values = points[A_RAY + axis]
        for i in range(count):
            values[i] = xyz[i, axis]
        low, high = trimmed_range(values, (count - 1) // QUANTILE_SAMPLE + 1, spare)
        origin[axis], size = (low + high) / 2, max(size, high - low)
    origin[3] = size if size else 1.0
    for axis in range(3):
        values, centre, scale = points[A_RAY + axis], origin[axis], 1 / origin[3]
        for i in range(count):
            values[i] = (values[i] - centre) * scale
