"""`triangulate`: points in space from their pixels in two or more calibrated views.

A point starts as the one nearest to all its rays. Gauss-Newton then minimises its squared errors in pixels.
For that, each view is replaced by the pinhole that agrees with its lens around the observed pixel, so that
one solver serves every model of a lens.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.cameras.camera import Camera, as_camera, pixels_of, rays_of
from tiepoint.cameras.rig import Rig, as_poses
from tiepoint.checks import number
from tiepoint.devices.call import Call, as_array, contiguous, to_host
from tiepoint.devices.cpu.jit import f64, helper, parallel_kernel
from tiepoint.devices.cpu.signatures import In2, In3, In4, Out1, Out2
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.devices.device import Array
from tiepoint.errors import InputError
from tiepoint.primitives.points import as_points

_STEPS = 10
_SETTLED = 1e-14  # the fall in the squared error that a step expects, in pixels²
# Of the determinant, for two unit rays about 1e-7 radians apart.
_PARALLEL = 1e-14
_NUDGES = np.array([[0, 0], [0.01, 0], [0, 0.01]])
_OBSERVATIONS_AT_ONCE = 1 << 18


@dataclass(frozen=True, eq=False, repr=False)
class Triangulation:
    """N points in space. Its arrays are of the kind that the pixels were.

    Attributes:
        xyz: (N, 3) float64, in the poses' world frame and units. NaN without two rays that meet.
        error: (N,) float64: the largest distance, in pixels, between where a view saw the point and where
            it projects. It is infinite for a point that a view could not see, such as one behind it.
        angle: (N,) float64: the widest angle between two of its rays, in degrees.
        ok: (N,) bool: whether `error` is at most `max_error` and `angle` at least `min_angle`.
    """

    xyz: Array
    error: Array
    angle: Array
    ok: Array

    def __len__(self) -> int:
        return len(self.xyz)

    def __repr__(self) -> str:
        return f"<Triangulation: {int(self.ok.sum())} of {len(self)} points ok>"


def triangulate(
    xy: Any, cameras: Any, poses: Any = None, *, max_error: float = 4.0, min_angle: float = 0.5
) -> Triangulation:
    """Find the points in space whose projections are nearest to their pixels in V views.

    Args:
        xy: (V, N, 2) pixels, or a list of V arrays. Both x and y are NaN where a view did not see a point.
        cameras: A `Rig`, a `Camera` for each view, or one for all.
        poses: A world-to-camera pose for each view, in any form that `Rig` takes. A rig has its own.
        max_error: The largest error of a point that is `ok`, in pixels.
        min_angle: The smallest angle of a point that is `ok`, in degrees. Below it, depth is a guess.

    Example:
        >>> camera = tp.Camera([[500, 0, 320], [0, 500, 240], [0, 0, 1]])
        >>> poses = [np.eye(4), np.c_[np.eye(3), [-1, 0, 0]]]
        >>> tp.triangulate([[[420, 290]], [[320, 290]]], camera, poses).xyz.round(6).tolist()
        [[1.0, 0.5, 5.0]]
    """
    max_error, min_angle = number("max_error", max_error, 0), number("min_angle", min_angle, 0, 180)
    pixels = _checked_pixels(xy)
    lenses, matrices = _checked_views(cameras, poses, len(pixels))
    rotations, count = np.ascontiguousarray(matrices[:, :, :3]), pixels.shape[1]
    centres = -np.linalg.solve(rotations, matrices[:, :, 3:])[:, :, 0]
    # Map coordinates would cancel. The first camera is the origin meanwhile.
    origin, centres = centres[0], centres - centres[0]
    xyz, error, angle = np.empty((count, 3)), np.zeros(count), np.empty(count)
    step = max(_OBSERVATIONS_AT_ONCE // len(pixels), 1)
    for part in (slice(start, start + step) for start in range(0, count, step)):
        seen = pixels[:, part]
        rays = np.empty((len(seen), len(_NUDGES), seen.shape[1], 3))
        for lens, one, own in zip(lenses, seen, rays, strict=True):
            # As complex numbers, since NumPy is slow along an axis of two.
            nudged = one.view(np.complex128).T + _NUDGES.view(np.complex128)
            rays_of(lens, nudged.view(np.float64).reshape(-1, 2), own)
        in_parallel(_intersect, seen.shape[1], rays, rotations, centres, xyz[part], angle[part], grain=256)
        for lens, rotation, centre, one in zip(lenses, rotations, centres, seen, strict=True):
            np.maximum(error[part], _errors(lens, (xyz[part] - centre) @ rotation.T, one), out=error[part])
    error[np.isnan(xyz[:, 0])] = np.inf
    call = Call("cpu", *(xy if isinstance(xy, list | tuple) else [xy]))
    ok = (error <= max_error) & (angle >= min_angle)
    return Triangulation(*map(call.give, (xyz + origin, error, angle, ok)))


def _checked_pixels(xy: Any) -> NDArray[np.float64]:
    if isinstance(xy, list | tuple):
        views = [to_host(as_points("each view of xy", view)) for view in xy]
        if len({len(view) for view in views}) > 1:
            counts = ", ".join(str(len(view)) for view in views)
            raise InputError(f"the views of xy have {counts} points; give NaN where a view did not see one")
        xy = np.array(views)
    pixels: NDArray[np.float64] = contiguous(to_host(as_array("xy", xy)), np.float64)
    if pixels.ndim != 3 or pixels.shape[2] != 2 or len(pixels) < 2:
        raise InputError(f"xy must have the shape (V, N, 2) with two or more views, not {pixels.shape}")
    if not np.isfinite(pixels).all():
        for view, row in np.argwhere(~np.isfinite(pixels).all(2) & ~np.isnan(pixels).all(2))[:1]:
            raise InputError(f"xy is not finite in row {row} of view {view}; if it is unseen, make both NaN")
    return pixels


def _checked_views(cameras: Any, poses: Any, views: int) -> tuple[list[Camera], NDArray[np.float64]]:
    if isinstance(cameras, Rig):
        cameras, poses = cameras.cameras, cameras.poses if poses is None else poses
    if poses is None:
        raise InputError("poses must be given, unless cameras is a Rig")
    listed = isinstance(cameras, list | tuple) and not all(np.ndim(row) == 1 for row in cameras[:1])
    lenses = [as_camera("each of cameras", one) for one in (cameras if listed else [cameras] * views)]
    matrices = as_poses("poses", poses).reshape(-1, 3, 4)
    if not views == len(lenses) == len(matrices):
        raise InputError(
            f"xy has {views} views, but there are {len(lenses)} cameras and {len(matrices)} poses"
        )
    return lenses, matrices


def _errors(camera: Camera, xyz: NDArray[Any], seen: NDArray[Any]) -> NDArray[np.float64]:
    """Each point's error in one view: 0 if it was not seen there, and infinite if it cannot have been."""
    dx, dy = (pixels_of(camera, xyz) - seen).T
    with np.errstate(over="ignore", invalid="ignore"):
        if camera.model == "equirectangular":
            turn = math.tau * camera.matrix[0, 0]
            dx = (dx + turn / 2) % turn - turn / 2
        return np.where(np.isnan(seen[:, 0]), 0, np.fmin(np.sqrt(dx * dx + dy * dy), np.inf))


@helper
def _row(array: Any) -> Any:
    return array[0], array[1], array[2]


@helper
def _dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@helper
def _cross(a: Any, b: Any) -> Any:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@helper
def _plus(a: Any, scale: float, b: Any) -> Any:
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]


@helper
def _scaled(a: Any, scale: float) -> Any:
    return a[0] * scale, a[1] * scale, a[2] * scale


@helper
def _to_world(r: Any, a: Any) -> Any:
    return _plus(_plus(_scaled(_row(r[0]), a[0]), a[1], _row(r[1])), a[2], _row(r[2]))


@helper
def _with_equation(normal: Any, a: Any, b: float) -> Any:
    """The normal equations, as three rows and a right side, after a · x = b is added."""
    x, y, z, right = normal
    return _plus(x, a[0], a), _plus(y, a[1], a), _plus(z, a[2], a), _plus(right, b, a)


@helper
def _solved(normal: Any) -> Any:
    """The solution, which is NaN if the equations leave a direction open."""
    x, y, z, right = normal
    determinant, size = _dot(x, _cross(y, z)), (x[0] + y[1] + z[2]) / 3
    scale = 1.0 / determinant if determinant > _PARALLEL * size * size * size else math.nan
    return _scaled((_dot(right, _cross(y, z)), _dot(right, _cross(z, x)), _dot(right, _cross(x, y))), scale)


@parallel_kernel
def _intersect(
    first: int,
    stop: int,
    rays: In4[f64],
    rotations: In3[f64],
    centres: In2[f64],
    xyz: Out2[f64],
    angle: Out1[f64],
) -> None:
    """`rays` is (view, nudge, point, 3): of each pixel, and of that moved to the right and down."""
    zero = 0.0, 0.0, 0.0
    # For each view that sees the point: its centre, its ray, and the rows of its pinhole, in the world.
    views = np.empty((len(rays), 5, 3))
    for i in range(first, stop):
        count, normal = 0, (zero, zero, zero, zero)
        for view in range(len(rays)):
            ray, centre = _row(rays[view, 0, i]), _row(centres[view])
            right, down = _plus(_row(rays[view, 1, i]), -1.0, ray), _plus(_row(rays[view, 2, i]), -1.0, ray)
            if not _dot(_cross(right, down), ray) > 0:
                continue
            u, v, w = _cross(down, ray), _cross(ray, right), _cross(right, down)
            rows = ray, _scaled(u, _NUDGES[1, 0]), _scaled(v, _NUDGES[2, 1]), w
            for k in range(4):
                views[count, k + 1, 0], views[count, k + 1, 1], views[count, k + 1, 2] = _to_world(
                    rotations[view], rows[k]
                )
            views[count, 0, 0], views[count, 0, 1], views[count, 0, 2] = centre
            across = _scaled(_row(views[count, 2]), 1.0 / math.sqrt(_dot(rows[1], rows[1])))
            other = _cross(_row(views[count, 1]), across)
            normal = _with_equation(normal, across, _dot(across, centre))
            normal = _with_equation(normal, other, _dot(other, centre))
            count += 1
        point = best = _solved(normal) if count > 1 else (math.nan, math.nan, math.nan)
        lowest = math.inf
        for _ in range(_STEPS):
            normal, cost = (zero, zero, zero, zero), 0.0
            for view in range(count):
                offset, w = _plus(point, -1.0, _row(views[view, 0])), _row(views[view, 4])
                nearness = 1.0 / _dot(w, offset)
                for k in range(2, 4):
                    miss = _dot(_row(views[view, k]), offset) * nearness
                    normal = _with_equation(
                        normal, _scaled(_plus(_row(views[view, k]), -miss, w), nearness), -miss
                    )
                    cost += miss * miss
            if not cost < lowest:
                break
            best, lowest, step = point, cost, _solved(normal)
            if not _dot(step, normal[3]) > _SETTLED:
                break
            point = _plus(point, 1.0, step)
        widest = 0.0
        for a in range(count):
            for b in range(a):
                chord = _plus(_row(views[a, 1]), -1.0, _row(views[b, 1]))
                widest = max(widest, _dot(chord, chord))
        xyz[i, 0], xyz[i, 1], xyz[i, 2] = best
        angle[i] = math.degrees(2 * math.asin(min(math.sqrt(widest) / 2, 1.0)))
