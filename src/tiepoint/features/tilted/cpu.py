"""Simulated views on the CPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper, i32, kernel, parallel_kernel, u8, u64
from tiepoint.devices.cpu.signatures import In1, Out1, Out2
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.devices.plans import Workspace, checkout
from tiepoint.features.algorithm import Algorithm
from tiepoint.features.tilted.tables import MARGIN, PIXELS, SAMPLES, SIZE, Squeeze, sampling
from tiepoint.images.frame import BYTE_RANGE, Frame
from tiepoint.images.intensity import STEPS
from tiepoint.images.intensity.cpu import intensity, mask_of
from tiepoint.primitives.elementary.cpu import direction_of, unit_vector

_SAMPLES_PER_PART = 1 << 15


@helper
def placed(numbers: Any, at: int, column: Any, row: Any) -> tuple[Any, Any]:
    """Where a column and a row of the grid at `PIXELS` or `SAMPLES` lie in the image."""
    x = (numbers[at] + row * numbers[at + 4]) + column * numbers[at + 2]
    return x, (numbers[at + 1] + row * numbers[at + 5]) + column * numbers[at + 3]


@helper
def sampled(image: Any, height: int, width: int, x: Any, y: Any) -> Any:
    x, y = min(max(x, f32(0)), f32(width - 1)), min(max(y, f32(0)), f32(height - 1))
    across, down = x - f32(i32(x)), y - f32(i32(y))
    # Unsigned indices spare Numba's test for negative ones.
    top = u64(i32(y)) * u64(width) + u64(i32(x))
    right, bottom = u64(across > 0), top + u64(down > 0) * u64(width)
    upper = image[top] + across * (image[top + right] - image[top])
    lower = image[bottom] + across * (image[bottom + right] - image[bottom])
    return upper + down * (lower - upper)


@parallel_kernel
def simulate_view(
    first: int,
    stop: int,
    image: In1[f32],
    mask: In1[u8],
    shape: tuple[int, int],
    numbers: In1[f32],
    along: int,
    across: int,
    taps: In1[f32],
    view: Out2[f32],
    view_mask: Out2[u8],
) -> None:
    (height, width), columns, radius, margin = shape, view.shape[1], len(taps) // 2, numbers[MARGIN]
    line = np.empty((columns - 1) * along + len(taps), np.float32)
    for row in range(first, stop):
        line[:] = 0
        for strand in range(row * across, (row + 1) * across):
            for index in range(len(line)):
                x, y = placed(numbers, SAMPLES, f32(index - radius), f32(strand))
                line[u64(index)] += sampled(image, height, width, x, y)
        for column in range(columns):
            total = f32(0)
            for tap in range(len(taps)):
                total = simd.fma(line[u64(column * along + tap)], taps[u64(tap)], total)
            view[row, column] = simd.rint(total * f32(STEPS)) * f32(1 / STEPS)
            x, y = placed(numbers, PIXELS, f32(column), f32(row))
            usable = margin < x < f32(width - 1) - margin and margin < y < f32(height - 1) - margin
            if usable and len(mask):
                usable = mask[i32(simd.rint(y)) * width + i32(simd.rint(x))] != 0
            view_mask[row, column] = usable


@kernel
def pool_view(numbers: In1[f32], xy: Out2[f32], size: Out1[f32], angle: Out1[f32]) -> None:
    for row in range(len(size)):
        xy[row, 0], xy[row, 1] = placed(numbers, PIXELS, xy[row, 0], xy[row, 1])
        size[row] *= numbers[SIZE]
        cosine, sine = unit_vector(angle[row])
        x = cosine * numbers[PIXELS + 2] + sine * numbers[PIXELS + 4]
        degrees = f32(360) * direction_of(x, cosine * numbers[PIXELS + 3] + sine * numbers[PIXELS + 5])
        angle[row] = degrees if degrees < f32(360) else f32(0)


def extract(views: Sequence[tuple[Squeeze, Algorithm]], frame: Frame) -> list[NDArray[Any]]:
    """The columns of the pooled features."""
    found = []
    with checkout("tilted", Workspace) as workspace:
        source = intensity(frame, workspace), mask_of(frame), frame.shape
        for squeeze, extractor in views:
            shape, along, across, numbers, taps = sampling(squeeze, frame.shape)
            view, mask = workspace.array("view", shape, np.float32), workspace.array("mask", shape, np.uint8)
            grain = 1 + _SAMPLES_PER_PART // (shape[1] * along * across)
            in_parallel(
                simulate_view, shape[0], *source, numbers, along, across, taps, view, mask, grain=grain
            )
            columns = extractor._extract_on_cpu(Frame(view, mask.view(np.bool_), BYTE_RANGE))
            found.append([np.ascontiguousarray(column) for column in columns])
            pool_view(numbers, *found[-1][:3])
    return [np.concatenate(parts) for parts in zip(*found, strict=True)]
