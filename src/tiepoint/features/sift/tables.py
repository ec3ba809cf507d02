"""The numbers that all devices share: settings, the pyramid's layout, and the weights of the histograms."""

import math
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.errors import DeviceMemoryError, InputError
from tiepoint.features.selection import Budget, Level
from tiepoint.primitives.blur import BlurJob, Taps, gaussian_taps
from tiepoint.primitives.plane import SLACK, Plane, padded_plane

# The blur that a photo is taken to have already, in its own pixels.
CAMERA_SIGMA = 0.5
# Extrema nearer than this to an octave's edge mostly see the mirrored border.
BORDER = 3
# How far the fitted extremum may lie from its pixel, in pixels and in layers.
MAX_OFFSET = 1.0
# Gradients below this are rounding noise, and may be denormal, which devices treat differently.
LEAST_SQUARED_GRADIENT = 1e-10

ORIENTATION_BINS = 36
MAX_ORIENTATIONS = 4
PEAK_SHARE = 0.8
# The largest vote as an integer: the sum of all, times the smoothing's 16, stays below 2³¹.
FULL_VOTE = 1 << 18
# The distance between samples, in σ.
ORIENTATION_SPACING = 0.6

CELLS = 4
DIRECTIONS = 8
DESCRIPTOR_SIZE = CELLS * CELLS * DIRECTIONS
SAMPLES_PER_CELL = 3
# A gradient counts towards the two nearest cells on each axis, so the grid reaches half a cell further out.
# Gradients lie between the samples. Orientations use a grid of the same size.
SIDE = (CELLS + 1) * SAMPLES_PER_CELL + 1
DESCRIPTOR_SPACING = 3 / SAMPLES_PER_CELL
CLIP = 0.2
BYTE_SCALE = 512


def _gaussian(distance: NDArray[Any], sigma: float) -> NDArray[np.float64]:
    return np.asarray(np.exp(-0.5 * (distance / sigma) ** 2))


def _gradient_places(side: int, spacing: float) -> NDArray[Any]:
    return (np.arange(side - 1) - (side - 2) / 2) * spacing


def _cell_weights() -> NDArray[np.float32]:
    places = _gradient_places(SIDE, 1 / SAMPLES_PER_CELL)
    shares = 1 - abs(places - _gradient_places(CELLS + 1, 1)[:, None])
    dense = shares * _gaussian(places, CELLS / 2)
    return np.array(
        [dense[cell, cell * SAMPLES_PER_CELL :][: 2 * SAMPLES_PER_CELL] for cell in range(CELLS)], "f4"
    )


_ALONG_AXIS = np.append(_gaussian(_gradient_places(SIDE, ORIENTATION_SPACING), 1.5), 0)
ORIENTATION_WEIGHTS = np.outer(_ALONG_AXIS, _ALONG_AXIS).astype(np.float32)
"""The weight of each gradient: a Gaussian of 1.5σ, and 0 in the last row and column, which have none."""

CELL_WEIGHTS = _cell_weights()
"""Along one axis, [cell, i] weighs gradient ``cell * SAMPLES_PER_CELL + i``: its share times a Gaussian."""


class Settings(NamedTuple):
    """The options of `SIFT`, checked and with defaults filled in."""

    limit: int
    spread: tuple[int, int] | None
    upsample: bool
    contrast: float
    edge: float
    root: bool
    by_scale: bool
    layers: int
    sigma: float

    @property
    def orientations(self) -> int:
        """The most features that one point may give."""
        return MAX_ORIENTATIONS if self.spread is None else 1


def with_advice(error: DeviceMemoryError, settings: Settings) -> DeviceMemoryError:
    """The error for a pyramid that does not fit, with the option that would shrink it if there is one."""
    return DeviceMemoryError(f"{error}. upsample=False takes a third as much") if settings.upsample else error


class Parameters(NamedTuple):
    """The settings as kernels use them, in float32.

    Attributes:
        step, origin: Pixel p of octave o is at ``origin + p * step * 2^o`` in the image.
        least_contrast: In intensity. Half of it is asked of a candidate before the fit.
        most_edginess: The bound on trace² / determinant of the spatial Hessian.
        layer_ratio: How much the scale grows from one layer to the next.
    """

    layers: int
    by_scale: bool
    root: bool
    sigma: np.float32
    step: np.float32
    origin: np.float32
    least_contrast: np.float32
    most_edginess: np.float32
    layer_ratio: np.float32


@lru_cache(maxsize=64)
def parameters(settings: Settings) -> Parameters:
    """What kernels need to know of the settings."""
    step, origin = (0.5, -0.25) if settings.upsample else (1, 0)
    contrast, edginess = 255 * settings.contrast / settings.layers, (settings.edge + 1) ** 2 / settings.edge
    numbers = (settings.sigma, step, origin, contrast, edginess, 2 ** (1 / settings.layers))
    return Parameters(settings.layers, settings.by_scale, settings.root, *map(np.float32, numbers))


class Pyramid:
    """Where the Gaussian images lie in one float32 array, and the blurs that make them.

    Image i of octave o is `octaves[o]` moved by ``i * stride``. A candidate's place, the low half of its
    key, is ``layers * octaves[o].offset + ((layer - 1) * height + y) * pitch + x``.
    """

    def __init__(self, settings: Settings, shape: tuple[int, int]) -> None:
        self.layers, zoom = settings.layers, 2 if settings.upsample else 1
        self.octaves = [padded_plane(0, zoom * shape[0], zoom * shape[1])]
        while min((last := self.octaves[-1]).height, last.width) > SIDE:
            self.octaves.append(padded_plane(last.end, (last.height + 1) // 2, (last.width + 1) // 2))
        self.stride = last.end
        if self.stride * self.layers >= 1 << 32 or self.stride >= 1 << 31:
            raise InputError(
                f"an image of {shape[1]} x {shape[0]} pixels is too large for these options; "
                "use upsample=False, fewer layers or a smaller image"
            )
        levels = [
            Level(self.layers * offset + layer * height * pitch, pitch, height, width)
            for offset, pitch, height, width in self.octaves
            for layer in range(self.layers)
        ]
        self.budget = Budget(settings.limit, settings.spread, tuple(levels))
        self.size = (self.layers + 3) * self.stride + SLACK
        sigmas = [zoom * CAMERA_SIGMA] + [
            settings.sigma * 2 ** (i / self.layers) for i in range(self.layers + 3)
        ]
        self.taps: list[Taps] = [gaussian_taps(math.sqrt(b * b - a * a)) for a, b in pairwise(sigmas)]
        # Image 1 is free until image 0 has been made.
        self.input = self.image(0, 1) if settings.upsample else Plane(0, shape[1], *shape)

    def image(self, octave: int, index: int) -> Plane:
        """One Gaussian image."""
        plane = self.octaves[octave]
        return plane._replace(offset=plane.offset + index * self.stride)

    def job(self, octave: int, index: int) -> BlurJob:
        """The blur, by `taps[index]`, that makes an image. Only the first octave has one for image 0."""
        source = self.image(octave, index - 1) if index else self.input
        starts_next = index == self.layers and octave + 1 < len(self.octaves)
        return BlurJob(source, self.image(octave, index), self.image(octave + 1, 0) if starts_next else None)

    def table(self) -> NDArray[np.int64]:
        """The octaves as rows of (offset, pitch, height, width)."""
        return np.array(self.octaves, np.int64)
