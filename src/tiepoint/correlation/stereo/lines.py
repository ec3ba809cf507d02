"""Finding a left pixel in the right image, by correlation along the whole of its epipolar line.

Both cameras are turned, for this one pixel, to face across their baseline. A direction is then
a·x + b·y + z, with x along the baseline, and the two views of a point share b. Those of a small plane differ
only by a shift, a stretch and a shear of a, so the template is tried at a range of stretches and shears.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tiepoint.cameras.camera import pixels_of, rays_of
from tiepoint.cameras.rig import Rig
from tiepoint.correlation.points import Doubles

# These cover a surface that slants by about 45° either way, between cameras that are 20° apart.
_STEPS = 0.12 * np.arange(-3, 4)
_SLANTS = np.array(np.meshgrid(np.exp(_STEPS), _STEPS)).reshape(2, -1).T
_LEAST_SCORE, _LEAST_LEAD = 0.6, 0.1
_WIDEST_TANGENT = 4.0
_FLAT = 1e-6


class LineSearch:
    """The two references of a rig, as grey and finite arrays on the host, and the side of a template."""

    def __init__(self, left: NDArray[Any], right: NDArray[Any], rig: Rig, side: int) -> None:
        self._left, self._right, self._cameras = left, right, rig.cameras
        pose = rig.relative_pose()
        self._rotation, baseline = pose[:, :3], -pose[:, :3].T @ pose[:, 3]
        self._baseline = baseline / np.linalg.norm(baseline)
        self._pitch = 1 / rig.cameras[0].focal_length
        self._offsets = np.arange(side) - side // 2
        outline = np.array(np.meshgrid(*[np.linspace(0, 1, 5)] * 2)).reshape(2, -1).T
        self._right_rays = rays_of(rig.cameras[1], outline * right.shape[::-1]) @ self._rotation

    def find(self, xy: Doubles) -> Doubles | None:
        """The (3, 2) right pixel of a left one and its slopes by x and y, if one place clearly matches."""
        ray = rays_of(self._cameras[0], xy[None])[0]
        if not (depth := np.linalg.norm(across := ray - (ray @ self._baseline) * self._baseline)) > 0.1:
            return None
        axes = np.array([self._baseline, np.cross(across / depth, self._baseline), across / depth])
        start = ray @ self._baseline / depth
        along = self._stretch_seen(axes, start)
        if len(along) <= 2 * len(self._offsets):
            return None
        centre, by_a, by_b = self._pixels(0, axes, np.array([start]))[:, 0]
        by_column, by_row = _SLANTS[:, :1] * by_a, _SLANTS[:, 1:] * by_a + by_b
        columns, rows = self._offsets[:, None], self._offsets[:, None, None]
        templates = _sample(
            self._left, centre + by_column[:, None, None] * columns + by_row[:, None, None] * rows
        )
        line = self._pixels(1, axes, along)
        if (best := _clear_peak(_scores(templates, _sample(self._right, line[0] + line[2] * rows)))) is None:
            return None
        slant, found = best[0], line[:, best[1] + len(self._offsets) // 2]
        return np.array([found[0], *np.linalg.solve([by_column[slant], by_row[slant]], found[1:])])

    def _stretch_seen(self, axes: Doubles, start: float) -> Doubles:
        """The values of a, a pixel apart, that the right image shows and that lie before the cameras."""
        x, _, z = axes @ self._right_rays.T
        tangents = (x[z > 0] / z[z > 0]).clip(-_WIDEST_TANGENT, _WIDEST_TANGENT)
        # A point at infinity has the same a in both, and its window reaches beyond that.
        last = min(tangents.max(initial=-_WIDEST_TANGENT), start + self._pitch * len(self._offsets))
        along = np.arange(tangents.min(initial=_WIDEST_TANGENT), last, self._pitch)
        pixels = self._pixels(1, axes, along)[0]
        inside = np.flatnonzero(((pixels >= 0) & (pixels < self._right.shape[::-1])).all(1))
        return along[inside[0] : inside[-1]] if len(inside) else along[:0]

    def _pixels(self, view: int, axes: Doubles, along: Doubles) -> Doubles:
        """(3, N, 2): where a view shows points of the line, and how that moves with a step in a and in b."""
        axes = axes @ self._rotation.T if view else axes
        rays = along[:, None] * axes[0] + axes[2]
        nudged = np.concatenate([rays, rays + self._pitch * axes[0], rays + self._pitch * axes[1]])
        pixels = pixels_of(self._cameras[view], nudged).reshape(3, -1, 2)
        pixels[1:] -= pixels[0]
        return pixels


def _sample(image: NDArray[Any], xy: Doubles) -> NDArray[np.float32]:
    """Bilinear values at (..., 2) pixels. Those outside take the border's."""
    x, y = (np.fmin(np.fmax(xy[..., at], 0), image.shape[1 - at] - 1.01).astype(np.float32) for at in (0, 1))
    left, top, flat, width = np.floor(x), np.floor(y), image.ravel(), image.shape[1]
    first = top.astype(np.intp) * width + left.astype(np.intp)
    a, b, c, d = (
        flat.take(first + step, mode="clip").astype(np.float32) for step in (0, 1, width, width + 1)
    )
    upper, lower = a + (x - left) * (b - a), c + (x - left) * (d - c)
    return np.asarray(upper + (y - top) * (lower - upper))


def _scores(templates: NDArray[np.float32], strip: NDArray[np.float32]) -> NDArray[np.float32]:
    """The correlation of each square template with each window along a strip of its height."""
    side, strip = len(strip), strip - strip.mean()
    patterns = (templates - templates.mean((1, 2), keepdims=True)).reshape(len(templates), -1)
    products = patterns @ sliding_window_view(strip, side, 1).swapaxes(1, 2).reshape(side * side, -1)
    sums, squares = (np.convolve(one.sum(0, float), np.ones(side), "valid") for one in (strip, strip * strip))
    spreads = np.sqrt(np.maximum(squares - sums * sums / side**2, _FLAT * squares.max()))
    norms = np.outer(np.linalg.norm(patterns, axis=1), spreads).astype(np.float32)
    return np.asarray(products / np.where(norms > 0, norms, np.inf))


def _clear_peak(scores: NDArray[np.float32]) -> tuple[int, int] | None:
    """The template and the window with the best score, unless it is low or another peak comes near it."""
    profile = scores.max(0)
    best = int(profile.argmax())
    near = np.flatnonzero(profile > profile[best] - _LEAST_LEAD)
    if not profile[best] >= _LEAST_SCORE or np.ptp(near) >= len(near):
        return None
    return int(scores[:, best].argmax()), best
