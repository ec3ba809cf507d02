"""An image's planes on the CPU."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.correlation.settings import MARGIN, Settings, plane_of
from tiepoint.correlation.warps import Shape
from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper, parallel_kernel
from tiepoint.devices.cpu.signatures import AnyPixel, In1, Out1
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.devices.plans import Workspace
from tiepoint.primitives.blur import BlurJob
from tiepoint.primitives.blur.cpu import Blur, mirrored
from tiepoint.primitives.plane import SLACK

_PIXELS_PER_GRAIN = 1 << 18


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


class Planes:
    """One image's grey values and, if the settings refine, its spline coefficients."""

    def __init__(self, plan: Workspace, name: str, shape: Shape, settings: Settings) -> None:
        self.shape, self.plane, self._spike, taps = shape, plane_of(shape), settings.spike, settings.taps
        self.grey = plan.array(f"{name}'s grey", self.plane.end + SLACK, np.float32)
        self.spline = plan.array(f"{name}'s spline", self.plane.end + SLACK if taps else 0, np.float32)
        self.grey[:] = self.spline[:] = 0  # vectors read past the ends of rows
        self._filter = Blur(BlurJob(self.plane, self.plane), taps) if taps else None
        background, passes = settings.background_filter
        self._background = Blur(BlurJob(self.plane, self.plane), background) if passes else None
        self._passes = [
            plan.array(f"{name}'s background {turn % 2}", len(self.grey), np.float32)
            for turn in range(passes)
        ]
        for blurred in self._passes[:2]:
            blurred[:] = 0

    def load(self, pixels: NDArray[Any]) -> None:
        """Take in an image."""
        arguments = (pixels.ravel(), self.shape[1], self._spike, self.grey, self.plane.pitch)
        in_parallel(fill_plane, self.plane.height, *arguments, grain=1 + _PIXELS_PER_GRAIN // self.shape[1])
        if self._background:
            for source, target in pairwise([self.grey, *self._passes]):
                self._background.run(source, target)
            self.grey -= self._passes[-1]
        if self._filter:
            self._filter.run(self.grey, self.spline)
