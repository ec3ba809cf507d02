"""Directions to pixels and back, for each model of a lens.

A lens takes a direction to a point (u, v) of a plane, and a homography, the `sensor`, takes that to a pixel.

- pinhole: (x/z, y/z), moved by OpenCV's radial, tangential and thin-prism terms.
- fisheye: the angle θ from the axis becomes the radius θ (1 + k1 θ² + k2 θ⁴ + k3 θ⁶ + k4 θ⁸).
- equirectangular: longitude to the right and latitude downwards, in radians.

A polynomial that was fitted inside the image may turn back outside it, which would show directions that
are far out of view. A lens therefore ends at its `reach`, and what lies beyond has no pixel and no ray.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import NDArray

from tiepoint.devices.cpu.jit import f64, helper, kernel
from tiepoint.devices.cpu.signatures import In1, In2, Out1, Out2

MODELS = ("pinhole", "fisheye", "equirectangular")
_PINHOLE, _FISHEYE, _EQUIRECTANGULAR, _UNDISTORTED = range(4)
# Newton's method runs on this many points side by side, until the slowest has settled.
_BLOCK = 64
_MOST_STEPS = 40
# The error left by a step is about its square.
_SETTLED = 1e-6
# A rational model may dip at a pole that a zero all but cancels. Only a longer fall ends the lens.
_SAMPLE_ANGLE, _FALLING_SAMPLES = math.radians(0.1), 20


class Lens(NamedTuple):
    """A camera as the kernels take it. `reach` is a radius at z = 1, or for a fisheye an angle."""

    kind: int
    terms: In1[f64]
    reach: float
    sensor: In2[f64]
    inverse: In2[f64]


def make_lens(model: str, matrix: NDArray[Any], distortion: NDArray[Any]) -> Lens:
    """What `project` and `unproject` need of a checked camera."""
    terms = np.pad(distortion, (0, 14 - len(distortion)))
    kind = _UNDISTORTED if model == "pinhole" and not terms[:12].any() else MODELS.index(model)
    sensor = matrix @ _tilt(terms[12], terms[13])
    reach = _reach(kind, terms) if kind in (_PINHOLE, _FISHEYE) else math.inf
    return Lens(kind, terms, reach, sensor, np.linalg.inv(sensor))


def _tilt(about_x: float, about_y: float) -> NDArray[Any]:
    """The homography of a tilted (Scheimpflug) sensor, as OpenCV defines it."""
    cx, sx, cy, sy = math.cos(about_x), math.sin(about_x), math.cos(about_y), math.sin(about_y)
    return np.array([[cx, 0, 0], [-sx * sy, cy, 0], [sy, -cy * sx, cy * cx]])


def _reach(kind: int, k: NDArray[Any]) -> float:
    """How far from the axis the distorted radius keeps growing."""
    if kind == _FISHEYE:
        r = np.arange(0, math.pi + _SAMPLE_ANGLE / 2, _SAMPLE_ANGLE)
        above, below = [1, *k[:4]], [1]
    else:
        r = np.tan(np.arange(0, math.pi / 2 - _SAMPLE_ANGLE / 2, _SAMPLE_ANGLE))
        above, below = [1, k[0], k[1], k[4]], [1, *k[5:8]]
    with np.errstate(all="ignore"):
        falls = np.diff(r * polyval(r * r, above) / polyval(r * r, below)) <= 0
    padded = np.pad(falls, (0, _FALLING_SAMPLES), mode="edge")
    ends = np.flatnonzero(np.lib.stride_tricks.sliding_window_view(padded, _FALLING_SAMPLES).all(1))
    return float(r[ends[0] if len(ends) else -1])


@helper
def _through(h: Any, x: float, y: float) -> tuple[float, float]:
    scale = 1.0 / (h[6] * x + h[7] * y + h[8])
    return (h[0] * x + h[1] * y + h[2]) * scale, (h[3] * x + h[4] * y + h[5]) * scale


@helper
def _entries(m: Any) -> Any:
    """As a tuple they stay in registers, where an array would be read again after every store."""
    return m[0, 0], m[0, 1], m[0, 2], m[1, 0], m[1, 1], m[1, 2], m[2, 0], m[2, 1], m[2, 2]


@helper
def _coefficients(k: Any) -> Any:
    return k[0], k[1], k[2], k[3], k[4], k[5], k[6], k[7], k[8], k[9], k[10], k[11]


@helper
def _distort(k: Any, x: float, y: float) -> Any:
    """OpenCV's model: u, v, and the derivatives du/dx, du/dy, dv/dx and dv/dy."""
    k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4 = k
    r2 = x * x + y * y
    shrink = 1.0 / (1.0 + r2 * (k4 + r2 * (k5 + r2 * k6)))
    radial = (1.0 + r2 * (k1 + r2 * (k2 + r2 * k3))) * shrink
    slope = (k1 + r2 * (2 * k2 + r2 * 3 * k3) - radial * (k4 + r2 * (2 * k5 + r2 * 3 * k6))) * shrink
    along = radial + 2 * (p1 * y + p2 * x)
    u, v = x * along + r2 * (p2 + s1 + r2 * s2), y * along + r2 * (p1 + s3 + r2 * s4)
    u_r2, v_r2 = 2 * (x * slope + p2 + s1 + 2 * r2 * s2), 2 * (y * slope + p1 + s3 + 2 * r2 * s4)
    u_x, u_y = along + x * (2 * p2 + u_r2), 2 * p1 * x + y * u_r2
    return u, v, u_x, u_y, 2 * p2 * y + x * v_r2, along + y * (2 * p1 + v_r2)


@helper
def _fisheye_radius(k: Any, angle: float) -> tuple[float, float]:
    """The radius for an angle, and its derivative."""
    a2 = angle * angle
    radius = angle * (1.0 + a2 * (k[0] + a2 * (k[1] + a2 * (k[2] + a2 * k[3]))))
    return radius, 1.0 + a2 * (3 * k[0] + a2 * (5 * k[1] + a2 * (7 * k[2] + a2 * 9 * k[3])))


@kernel
def project(lens: Lens, xyz: In2[f64], xy: Out2[f64]) -> None:
    """The pixel of each point in the camera's frame, or NaN."""
    k, sensor = _coefficients(lens.terms), _entries(lens.sensor)
    for i in range(len(xyz)):
        x, y, z = xyz[i, 0], xyz[i, 1], xyz[i, 2]
        u = v = math.nan
        off_axis = math.sqrt(x * x + y * y)
        if lens.kind == _EQUIRECTANGULAR:
            if off_axis > 0 or z != 0:
                u, v = math.atan2(x, z), math.atan2(y, math.sqrt(x * x + z * z))
        elif lens.kind == _FISHEYE:
            angle = math.atan2(off_axis, z)
            if angle <= lens.reach and (off_axis > 0 or z > 0):
                scale = _fisheye_radius(k, angle)[0] / off_axis if off_axis > 0 else 0.0
                u, v = x * scale, y * scale
        elif z > 0 and off_axis <= lens.reach * z:
            u, v = _distort(k, x / z, y / z)[:2]
        xy[i, 0], xy[i, 1] = _through(sensor, u, v)


@helper
def _undistort(k: Any, reach: float, block: Any) -> None:
    """Rows 0 and 1 are u and v. Rows 2 and 3 become x and y, and row 4 the square of the last step."""
    for j in range(_BLOCK):
        u, v = block[0, j], block[1, j]
        scale = min(1.0, 0.9 * reach / math.sqrt(u * u + v * v))
        block[2, j], block[3, j] = u * scale, v * scale
    for _ in range(_MOST_STEPS):
        moving = 0
        for j in range(_BLOCK):
            x, y = block[2, j], block[3, j]
            u, v, u_x, u_y, v_x, v_y = _distort(k, x, y)
            du, dv, scale = block[0, j] - u, block[1, j] - v, 1.0 / (u_x * v_y - u_y * v_x)
            dx, dy = (v_y * du - u_y * dv) * scale, (u_x * dv - v_x * du) * scale
            block[4, j] = step = dx * dx + dy * dy
            moving += step > _SETTLED**2
            # A step goes at most half of the way to the lens's end, or it might cross to the far branch.
            limit, landing = (x * x + y * y + reach * reach) / 2, (x + dx) ** 2 + (y + dy) ** 2
            scale = 2 * limit / (limit + landing) if landing > limit else 1.0
            block[2, j], block[3, j] = (x + dx) * scale, (y + dy) * scale
        if not moving:
            break


@helper
def _fisheye_angles(k: Any, reach: float, block: Any) -> None:
    """Rows 0 and 1 are u and v. Row 2 becomes their radius, 3 the angle, and 4 the last step's square."""
    for j in range(_BLOCK):
        block[2, j] = radius = math.sqrt(block[0, j] ** 2 + block[1, j] ** 2)
        block[3, j] = min(radius, 0.9 * reach)
    for _ in range(_MOST_STEPS):
        moving = 0
        for j in range(_BLOCK):
            angle = block[3, j]
            radius, slope = _fisheye_radius(k, angle)
            step = (block[2, j] - radius) / slope
            block[3, j], block[4, j] = max(angle / 2, min(angle + step, (angle + reach) / 2)), step * step
            moving += step * step > _SETTLED**2
        if not moving:
            break


@kernel
def unproject(lens: Lens, xy: In1[f64], rays: Out1[f64]) -> None:
    """The unit ray of each pixel, or NaN. The arrays are flat, as only a known stride is vectorised."""
    k, inverse = _coefficients(lens.terms), _entries(lens.inverse)
    total = len(xy) // 2
    if lens.kind == _UNDISTORTED:
        for i in range(total):
            x, y = _through(inverse, xy[2 * i], xy[2 * i + 1])
            z = 1.0 / math.sqrt(1.0 + x * x + y * y)
            rays[3 * i], rays[3 * i + 1], rays[3 * i + 2] = x * z, y * z, z
        return
    block = np.zeros((5, _BLOCK))
    for start in range(0, total, _BLOCK):
        count, pixels, out = min(_BLOCK, total - start), xy[2 * start :], rays[3 * start :]
        for j in range(count):
            block[0, j], block[1, j] = _through(inverse, pixels[2 * j], pixels[2 * j + 1])
        if lens.kind == _PINHOLE:
            _undistort(k, lens.reach, block)
            for j in range(count):
                x, y = block[2, j], block[3, j]
                z = 1.0 / math.sqrt(1.0 + x * x + y * y) if block[4, j] <= _SETTLED**2 else math.nan
                out[3 * j], out[3 * j + 1], out[3 * j + 2] = x * z, y * z, z
        elif lens.kind == _FISHEYE:
            _fisheye_angles(k, lens.reach, block)
            for j in range(count):
                angle = block[3, j] if block[4, j] <= _SETTLED**2 else math.nan
                scale = math.sin(angle) / block[2, j] if block[2, j] != 0 else 0.0
                out[3 * j], out[3 * j + 1] = block[0, j] * scale, block[1, j] * scale
                out[3 * j + 2] = math.cos(angle)
        else:
            for j in range(count):
                longitude, latitude = block[0, j], block[1, j]
                level = math.cos(latitude)
                out[3 * j], out[3 * j + 1] = level * math.sin(longitude), math.sin(latitude)
                out[3 * j + 2] = level * math.cos(longitude)
