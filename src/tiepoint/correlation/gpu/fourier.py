"""`normxcorr` for a large template on a GPU that has no library of FFTs, and may have no float64."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.device import Array
from tiepoint.devices.gpu.interface import Argument, Buffer, Field, Gpu, Queue
from tiepoint.devices.gpu.program import Program
from tiepoint.devices.sizes import ceil_div

_ITEMS = 256
# A pass reads so many elements for each that it writes, from the cache, which costs less than another pass.
_LARGEST_RADIX = 9
# Below this share of the image's mean square, a window's variance lets the transforms' rounding show.
_FAINT = 1e-4
_PROGRAM = Program(["correlation/gpu/windows.h", "correlation/gpu/fourier.cl"], {"ITEMS": _ITEMS})
PROGRAMS = [_PROGRAM]


def fast_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The smallest from `shape` up whose sides are each a power of two times a small factor."""
    odds = (1, 3, 5, 9, 15, 25, 27, 45, 75)
    return tuple(min(odd << (ceil_div(side, odd) - 1).bit_length() for odd in odds) for side in shape)


def has_room(gpu: Gpu, shape: tuple[int, ...]) -> bool:
    """Whether an image's three complex planes leave half the memory, and can be indexed in 32 bits."""
    height, width = fast_shape(shape)
    return 8 * height * width <= min(gpu.largest_buffer, gpu.memory // 6, 1 << 33)


@lru_cache(maxsize=16)
def _roots(length: int) -> NDArray[np.complex64]:
    return np.asarray(np.exp(np.arange(length) * (-2j * np.pi / length)), np.complex64)


def _mean_square(image: NDArray[np.float32]) -> float:
    """Missing pixels count as 0."""
    rows = np.einsum("ij,ij->i", image, image)
    rows[np.isnan(rows)] = np.nansum(np.square(image[np.isnan(rows)]), 1)
    return float(rows.sum(dtype=np.float64)) / image.size


def correlate(queue: Queue, template: NDArray[np.float32], image: NDArray[np.float32]) -> Array:
    """The scores of a unit template in a centred image, where NaN marks the missing pixels."""
    height, width = shape = fast_shape(image.shape)
    rows, columns = (int(side) for side in np.subtract(image.shape, template.shape) + 1)
    count, result = height * width, Field(0, np.float32, (rows, columns))
    axes = [
        (queue.borrow(_roots(length)), length, stride) for length, stride in ((width, 1), (height, width))
    ]

    def launch(kernel: str, elements: int, *arguments: Argument) -> None:
        queue.launch(_PROGRAM, kernel, ceil_div(elements, _ITEMS), _ITEMS, *arguments)

    def transformed(plane: Buffer, spare: Buffer) -> tuple[Buffer, Buffer]:
        for roots, length, stride in axes:
            span = 1
            while span < length:
                radix = max(one for one in range(2, _LARGEST_RADIX + 1) if length // span % one == 0)
                launch("transform_pass", count, plane, spare, count, roots, length, stride, span, radix)
                plane, spare, span = spare, plane, span * radix
        return plane, spare

    pattern, pixels = queue.borrow(template), queue.borrow(image)
    of_image, of_template, spare = (queue.allocate(8 * count) for _ in range(3))
    launch("fill_plane", count, pixels, *image.shape, of_image, *shape)
    launch("fill_plane", count, pattern, *template.shape, of_template, *shape)
    of_image, spare = transformed(of_image, spare)
    of_template, spare = transformed(of_template, spare)
    launch("multiply_spectra", count, of_image, of_template, count)
    # The products wrap round only outside the offsets that are kept.
    (products, runs), scores = transformed(of_image, spare), queue.allocate(result.end)
    launch("measure_runs", len(image) * columns, pixels, template.shape[1], runs, len(image), columns)
    faint = _FAINT * template.size * _mean_square(image)
    arguments = pattern, *template.shape, pixels, runs, products, width, faint, scores, rows, columns
    launch("score_windows", rows * columns, *arguments)
    return queue.export(scores, result)[0]
