"""The fit on intensities: patches of the reference are tracked into a frame, and the model follows them."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.correlation.boxes import Flags
from tiepoint.correlation.record import Status
from tiepoint.correlation.tracking import track
from tiepoint.devices.device import Device
from tiepoint.geometry.model import Doubles, Model
from tiepoint.images.warp import warp
from tiepoint.pipelines.stacks.adjust import adjusted
from tiepoint.pipelines.stacks.pyramid import Pixels, Pyramid, at_level, from_level, mapped

# Patches are about this many to a side of the usable area, and overlap by so many pixels.
_ACROSS, _OVERLAP = 12, 10
SUBSETS = 15, 31, 63
"""Their sizes are few, since a GPU compiles its kernels for each."""
_MOST_PATCHES = 1000
# Smoothing and interpolation spread a hole, or the border, by this many pixels.
_HOLE_REACH = 3
_SMOOTH, _SEARCH, _MIN_SCORE = 0.7, 4, 0.5
# A patch is trusted no further for a score closer to 1 than this, where interpolation limits it.
_BEST_MISMATCH = 1e-3
# Patches are tracked again if the fit moved one by more than this, as they then had the wrong shape.
_PASSES, _SETTLED = 4, 0.1
# A fit needs half of the solved patches within this many of the level's pixels, and so many in number.
_AGREEMENT, _SPARE_PATCHES = 1.0, 4
# The plainest patches, at this percentile, may be only noise. So many times their detail counts in full.
_PLAINEST, _FULL_DETAIL = 10, 4

# A blurred image is halved for the last fit, at most twice, while noise is this share of its gradients.
_NOISE_SHARE, _COARSEST_FINISH = 0.1, 2
# The mean squared gradient that white noise of variance 1 has after smoothing by `_SMOOTH`.
_NOISE_GAIN = 0.163
# It is blurred if its second halving keeps this much of its gradients. One of stars keeps far less.
_KEPT_BY_BLURRED = 0.5
_LEAST_SIDE = 48
_SIGMA_PER_MEDIAN = 1.4826


class PatchFit(NamedTuple):
    """A model and the patches that were solved, in the pixels of the whole images.

    Attributes:
        coverage: The share of the reference's detail within the frame that agrees with the model.
    """

    matrix: Doubles
    xy_a: Doubles
    xy_b: Doubles
    score: Pixels
    coverage: float


class Patches:
    """The patches of one level of the reference."""

    def __init__(self, reference: Pyramid, level: int) -> None:
        self.level, self.pixels = level, reference[level]
        self.usable = np.isfinite(self.pixels)
        side = math.sqrt(self.usable.sum())
        self.subset = min(SUBSETS, key=lambda subset: abs(subset - side / _ACROSS))
        step = max(self.subset - _OVERLAP, side / math.sqrt(_MOST_PATCHES))
        y, x = np.meshgrid(
            *(_spaced(length, self.subset, step) for length in self.pixels.shape), indexing="ij"
        )
        y, x = y[self.usable[y, x]], x[self.usable[y, x]]
        self.xy = np.column_stack([x, y]).astype(np.float64)
        corners = y - self.subset // 2, x - self.subset // 2
        if len(x):
            scatter = _scatter(self.pixels, corners, self.subset)
            self.texture = scatter[:, 1:, 1:] / np.maximum(scatter[:, :1, :1], 1e-30)
            self.detail = _detail(scatter[:, 1:, 1:])

    def fit(self, frame: Pyramid, matrix: Doubles, model: Model, device: Device) -> PatchFit | None:
        """The model, from a start that is a few pixels off, or None if too few patches agree."""
        pixels, matrix = frame[self.level], at_level(matrix, self.level)
        least = model.sample_size + _SPARE_PATCHES
        if len(self.xy) < least or min(pixels.shape) < self.subset:
            return None
        pixels, mask = self._without_holes(pixels, matrix, device)
        for search in (_SEARCH, *[0] * (_PASSES - 1)):
            tracks = track(
                self.pixels,
                pixels,
                self.xy,
                subset=self.subset,
                search=search,
                guess=matrix,
                refine="translation",
                smooth=_SMOOTH,
                mask=mask,
                min_score=_MIN_SCORE,
                validate=False,  # the model judges the patches
                device=device,
            )
            if (ok := tracks.ok).sum() < least:
                return None
            a, b, score = self.xy[ok], (self.xy + tracks.displacement)[ok], tracks.score[ok]
            information = self.texture[ok] / (1 + _BEST_MISMATCH - score)[:, None, None]
            before, matrix = mapped(matrix, a), adjusted(model.name, matrix, a, b, information)
            agreeing = np.linalg.norm(mapped(matrix, a) - b, axis=1) <= _AGREEMENT
            if agreeing.sum() < max(least, len(a) / 2):
                return None
            if np.abs(mapped(matrix, a) - before).max() < _SETTLED:
                break
        if not _lie_apart(a[agreeing], self.subset, 2 * model.sample_size - 1):
            return None
        shown = ~np.isin(tracks.status, (Status.EDGE, Status.MASKED, Status.MISSING_PIXELS))
        coverage = self.detail[ok][agreeing].sum() / max(self.detail[shown].sum(), 1e-30)
        whole = from_level(self.level)
        return PatchFit(at_level(matrix, -self.level), mapped(whole, a), mapped(whole, b), score, coverage)

    def _without_holes(self, pixels: Pixels, matrix: Doubles, device: Device) -> tuple[Pixels, Flags | None]:
        """The frame with its holes filled, and a mask of the reference that keeps patches off them."""
        from scipy import ndimage

        holes = np.isnan(pixels)
        if holes.all() or not holes.any():
            return pixels, None
        near = ndimage.maximum_filter(holes, 2 * _HOLE_REACH + 1).view(np.uint8)
        hidden = warp(near, np.linalg.inv(matrix), self.pixels.shape, interpolation="nearest", device=device)
        return np.where(holes, pixels[~holes].mean(), pixels), hidden == 0


def finishing_levels(reference: Pyramid) -> range:
    """The levels for the last fit, best first. Tracking is less exact where gradients are mostly noise."""
    pixels = reference[0]
    coarsest = int(np.clip((min(pixels.shape) // _LEAST_SIDE).bit_length() - 1, 0, _COARSEST_FINISH))
    if not coarsest:
        return range(1)
    twists = np.abs(np.diff(np.diff(pixels, axis=0), axis=1))
    twists = twists[np.isfinite(twists)]
    variance = (_SIGMA_PER_MEDIAN * float(np.median(twists)) / 2) ** 2 if twists.size else 0
    # Mean squared gradients at each level, by the whole image's pixels.
    noise = _NOISE_GAIN * variance / 16.0 ** np.arange(3)
    total = np.array([_gradient_energy(reference[level]) / 4**level for level in range(3)])
    signal = total - noise
    blurred = signal[2] > _KEPT_BY_BLURRED * signal[1]
    noisy_levels = int((noise > _NOISE_SHARE * total)[:coarsest].sum())
    return range(noisy_levels if blurred else 0, coarsest + 1)


def _gradient_energy(pixels: Pixels) -> float:
    _, across, down = _smoothed(pixels)
    energy = across * across + down * down
    return float(np.nansum(energy, dtype=np.float64) / max(np.isfinite(energy).sum(), 1))


def _spaced(length: int, subset: int, step: float) -> NDArray[np.intp]:
    """Centres from one end to the other, whose patches keep clear of the border's mirrored pixels."""
    first, last = subset // 2 + _HOLE_REACH, length - 1 - subset // 2 - _HOLE_REACH
    return np.linspace(first, last, math.ceil((last - first) / step) + 1 if last >= first else 0).astype(
        np.intp
    )


def _smoothed(pixels: Pixels) -> tuple[Pixels, Pixels, Pixels]:
    """The pixels as tracking sees them, and their gradients in x and y. Holes spread by two pixels."""
    from scipy import ndimage

    smooth = ndimage.gaussian_filter(pixels, _SMOOTH, radius=1)
    down, across = np.gradient(smooth)
    return smooth, across, down


def _scatter(pixels: Pixels, corners: tuple[Any, Any], subset: int) -> Doubles:
    """(N, 3, 3): the covariance of each patch's pixels and their gradients."""
    planes = np.stack(_smoothed(pixels))
    usable: Flags = np.logical_and.reduce(np.isfinite(planes))
    planes[:, ~usable] = 0
    scatter = np.empty((len(corners[0]), 3, 3))
    for row, (y, x) in enumerate(zip(*corners, strict=True)):
        box = np.s_[y : y + subset, x : x + subset]
        values, kept = planes[:, *box].reshape(3, -1), usable[box].ravel()
        count = max(int(kept.sum()), 1)
        centred = (values - values.sum(1, keepdims=True) / np.float32(count)) * kept
        scatter[row] = centred @ centred.T / count
    return scatter


def _detail(gradients: Doubles) -> Doubles:
    """How much each patch counts as evidence: 0 for a plain one or an edge, and all alike for clear ones."""
    weakest = np.linalg.eigvalsh(gradients)[:, 0]
    floor = max(np.percentile(weakest, _PLAINEST), 1e-6 * weakest.max(), 1e-30)
    return np.asarray(np.square(np.clip(weakest / floor, 1, _FULL_DETAIL) - 1))


def _lie_apart(xy: Doubles, subset: int, count: int) -> bool:
    """Whether so many of the patches share no pixel. One star lies in several that do."""
    for _ in range(count - 1):
        xy = xy[np.abs(xy - xy[:1]).max(1) >= subset]
    return bool(len(xy))
