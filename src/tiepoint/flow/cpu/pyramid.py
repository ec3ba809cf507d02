"""A frame's pyramid on the CPU."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper, parallel_kernel
from tiepoint.devices.cpu.signatures import Out1
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.devices.plans import Workspace
from tiepoint.flow.settings import Layout
from tiepoint.images.frame import Frame
from tiepoint.images.intensity.cpu import intensity
from tiepoint.primitives.plane import SLACK, Plane

_LANES, _PAIRS = 16, 32
_PIXELS_PER_GRAIN = 1 << 15


@helper
def binomial(a: Any, b: Any, c: Any, d: Any, e: Any) -> Any:
    return simd.fma(c, f32(6), simd.fma(b + d, f32(4), a + e))


@parallel_kernel
def halve(first: int, stop: int, pyramid: Out1[f32], source: Plane, target: Plane) -> None:
    """Make these rows of the target. The source's outermost pixels repeat beyond its edges."""
    line, last = np.zeros(source.width + 2 * SLACK, np.float32), source.height - 1
    for y in range(first, stop):
        a = source.offset + max(2 * y - 2, 0) * source.pitch
        b = source.offset + max(2 * y - 1, 0) * source.pitch
        c = source.offset + 2 * y * source.pitch
        d = source.offset + min(2 * y + 1, last) * source.pitch
        e = source.offset + min(2 * y + 2, last) * source.pitch
        for x in range(0, source.width, _LANES):
            column = binomial(
                simd.load(pyramid, a + x, _LANES),
                simd.load(pyramid, b + x, _LANES),
                simd.load(pyramid, c + x, _LANES),
                simd.load(pyramid, d + x, _LANES),
                simd.load(pyramid, e + x, _LANES),
            )
            simd.store(line, _LANES + x, column)
        end = _LANES + source.width
        line[_LANES - 2] = line[_LANES - 1] = line[_LANES]
        line[end] = line[end + 1] = line[end - 1]
        for x in range(0, target.width, _LANES):
            at = _LANES + 2 * x
            left, middle = simd.load(line, at - 2, _PAIRS), simd.load(line, at, _PAIRS)
            right = simd.evens(simd.load(line, at + 2, _PAIRS))
            row = binomial(simd.evens(left), simd.odds(left), simd.evens(middle), simd.odds(middle), right)
            simd.store(pyramid, target.offset + y * target.pitch + x, row * f32(1 / 256))


def build_pyramid(frame: Frame, layout: Layout, workspace: Workspace) -> NDArray[np.float32]:
    """The frame's pyramid, which lasts until the workspace is used again."""
    pyramid = workspace.array("intensity", layout.size, np.float32)
    intensity(frame, workspace)  # into the start of the same memory
    for source, target in pairwise(layout.planes):
        in_parallel(
            halve, target.height, pyramid, source, target, grain=1 + _PIXELS_PER_GRAIN // target.width
        )
    return pyramid
