"""Correlation on the CPU: the planes, and the calls of the other two stages."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.correlation.cpu.refine import refine_subsets
from tiepoint.correlation.cpu.sampling import LANES, Floats
from tiepoint.correlation.cpu.search import search_subsets
from tiepoint.correlation.settings import MARGIN, Settings, plane_of
from tiepoint.correlation.subsets import Subsets
from tiepoint.devices.call import Call
from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper, parallel_kernel
from tiepoint.devices.cpu.signatures import AnyPixel, In1, Out1
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.devices.plans import Workspace
from tiepoint.devices.sizes import round_up
from tiepoint.primitives.blur import BlurJob, Taps
from tiepoint.primitives.blur.cpu import Blurs, mirrored
from tiepoint.primitives.plane import SLACK

_PIXELS_PER_GRAIN = 1 << 18
_POINTS_PER_GRAIN = 16


@helper
def _despiked(pixels: NDArray[Any], at: int, across: Any, down: Any, spike: Any) -> Any:
    """A pixel, or the mean of its neighbours, which lie at the pairs of offsets `across` and `down`."""
    low, high, total = f32(np.inf), f32(-np.inf), f32(0)
    (left, right), (above, below) = across, down
    for offset in (above + left, above, above + right, left, right, below + left, below, below + right):
        neighbour = f32(simd.load_one(pixels, at + offset))
        low, high, total = simd.minimum(low, neighbour), simd.maximum(high, neighbour), total + neighbour
    own = f32(simd.load_one(pixels, at))
    return total * f32(0.125) if simd.maximum(own - high, low - own) > spike * (high - low) else own


@parallel_kernel
def fill_plane(
    first: int, stop: int, pixels: In1[AnyPixel], width: int, spike: f32, plane: Out1[f32], pitch: int
) -> None:
    height = len(pixels) // width
    for row in range(first, stop):
        y, out = mirrored(row - MARGIN, height), row * pitch + MARGIN
        down = (mirrored(y - 1, height) - y) * width, (mirrored(y + 1, height) - y) * width
        for x in range(1, width - 1):  # LLVM vectorises this
            simd.store_one(plane, out + x, _despiked(pixels, y * width + x, (-1, 1), down, spike))
        for step in range(2 * MARGIN + 2):
            column = -step if step <= MARGIN else width + step - MARGIN - 2
            x = mirrored(column, width)
            across = mirrored(x - 1, width) - x, mirrored(x + 1, width) - x
            simd.store_one(plane, out + column, _despiked(pixels, y * width + x, across, down, spike))


class Planes(Workspace):
    """One image's grey values and, if there are `taps`, its spline coefficients."""

    def __init__(self, call: Call, shape: tuple[int, int], taps: Taps) -> None:
        super().__init__()
        self.shape, self.plane = shape, plane_of(shape)
        self.grey = self.array("grey", self.plane.end + SLACK, np.float32)
        self.spline = self.array("spline", self.plane.end + SLACK if taps else 0, np.float32)
        self.grey[:] = self.spline[:] = 0  # vectors read past the ends of rows
        self._filter = Blurs([(BlurJob(self.plane, self.plane), taps)]) if taps else None

    def load(self, call: Call, pixels: NDArray[Any], spike: float) -> None:
        """Take in an image."""
        arguments = (pixels.ravel(), self.shape[1], f32(spike), self.grey, self.plane.pitch)
        in_parallel(fill_plane, self.plane.height, *arguments, grain=1 + _PIXELS_PER_GRAIN // self.shape[1])
        if self._filter:
            self._filter.run(self.grey, self.spline)


class Correlator:
    """The search and the refinement, for the subsets of one reference."""

    def __init__(self, call: Call, settings: Settings, reference: Planes, subsets: Subsets) -> None:
        self._settings, self._reference = settings, reference
        padding = round_up(settings.subset, LANES) - settings.subset
        self._stencils = np.pad(subsets.stencils, ((0, 0), (0, 0), (0, padding)))
        # A subset's factor is made when it is first refined.
        self._factors = np.zeros((len(subsets), settings.basis_size, settings.basis_size), np.float32)

    def search(self, frame: Planes, places: NDArray[np.int32], warps: Floats) -> Floats:
        """(4, N) of the peaks around the warps: their u, v, scores and kinds."""
        peaks = np.empty((4, places.shape[1]), np.float32)
        images = (self._reference.grey, self._reference.plane.pitch, frame.grey, tuple(frame.plane))
        self._run(search_subsets, images, places, np.ascontiguousarray(warps), self._settings.search, peaks)
        return peaks

    def refine(self, frame: Planes, places: NDArray[np.int32], warps: Floats) -> tuple[Any, Any, Any]:
        """The refined warps, their scores, and whether they converged."""
        warps, scores = warps.copy(), np.zeros(places.shape[1], np.float32)
        converged = np.zeros(len(scores), np.bool_)
        images = (self._reference.spline, self._reference.plane.pitch, frame.spline, tuple(frame.plane))
        self._run(refine_subsets, images, places, warps, self._factors, scores, converged)
        return warps, scores, converged

    def _run(self, stage: Any, images: tuple[Any, ...], places: NDArray[np.int32], *others: Any) -> None:
        arguments = (*images, self._stencils, np.ascontiguousarray(places), *others)
        in_parallel(stage, places.shape[1], *arguments, grain=_POINTS_PER_GRAIN)
