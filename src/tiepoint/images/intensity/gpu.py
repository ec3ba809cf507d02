"""Intensity on a GPU."""

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.gpu.interface import Buffer, Field, Queue
from tiepoint.devices.gpu.program import Program
from tiepoint.devices.sizes import ceil_div
from tiepoint.images.frame import Frame
from tiepoint.images.intensity import BLUE, DIGIT_BITS, GREEN, LIMIT, RED, STEPS, offset_and_gain

_ITEMS = 256
_PIXELS_PER_ITEM = 4
_COUNTS = Field(0, np.int32, (2, 1 << DIGIT_BITS))
_CONSTANTS = {
    "ITEMS": _ITEMS,
    "PIXELS_PER_ITEM": _PIXELS_PER_ITEM,
    "RED": RED,
    "GREEN": GREEN,
    "BLUE": BLUE,
    "STEPS": STEPS,
    "LIMIT": LIMIT,
    "DIGIT_BITS": DIGIT_BITS,
}
_BY_PIXEL_BYTES = {
    size: Program(
        ["primitives/pixel.h", "images/intensity/intensity.cl"], {**_CONSTANTS, "PIXEL_BYTES": size}
    )
    for size in (1, 2, 4)
}
PROGRAMS = list(_BY_PIXEL_BYTES.values())


def intensity(queue: Queue, frame: Frame, mask: Buffer | None, out: Buffer) -> None:
    """Write the frame's intensity to `out`, without gaps between rows. `mask` holds the frame's mask."""
    program, pixels = _BY_PIXEL_BYTES[frame.pixels.itemsize], queue.borrow(frame.pixels)
    count = frame.shape[0] * frame.shape[1]
    groups = ceil_div(count, _ITEMS * _PIXELS_PER_ITEM)

    def digits(*search: int) -> NDArray[np.int32]:
        counts = queue.allocate(_COUNTS.end)
        queue.zero(counts, _COUNTS.end)
        arguments = (pixels, count, frame.channels, pixels if mask is None else mask, int(mask is not None))
        queue.launch(
            program,
            "count_digits",
            min(groups, 4 * queue.gpu.compute_units),
            _ITEMS,
            *arguments,
            *search,
            counts,
        )
        return queue.read(counts, _COUNTS)[0]

    offset, gain = offset_and_gain(frame, digits)
    queue.launch(program, "convert_pixels", groups, _ITEMS, pixels, count, frame.channels, offset, gain, out)


def intensity_of_bytes(queue: Queue, pixels: Buffer, count: int, channels: int, out: Buffer) -> None:
    """The same for a frame with `plain_channels` that is on the device. This can be recorded."""
    groups, offset, gain = ceil_div(count, _ITEMS * _PIXELS_PER_ITEM), 0.0, float(STEPS)
    queue.launch(
        _BY_PIXEL_BYTES[1], "convert_pixels", groups, _ITEMS, pixels, count, channels, offset, gain, out
    )
