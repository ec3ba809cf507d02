"""`normxcorr` on the CPU, in float64: products directly or by FFT in tiles, and running sums in a kernel."""

from itertools import product, starmap

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, f64, helper, parallel_kernel
from tiepoint.devices.cpu.signatures import In2, Out2
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.devices.threads import thread_count
from tiepoint.read_ahead import map_ahead

Doubles = NDArray[np.float64]

LANES = 4 * simd.FLOAT_LANES
# The multiplications for each pixel of the image that cost as much as the FFTs do.
_BREAK_EVEN = 400
# Running sums start afresh in each band of rows, so that no thread's result depends on another's.
_LEAST_BAND = 32
_LEAST_TILE = 256


@helper
def add_row(image: Doubles, row: int, sign: float, columns: Doubles) -> None:
    width = image.shape[1]
    for x in range(width):
        value = simd.load_one(image, row * width + x)
        simd.store_one(columns, x, simd.load_one(columns, x) + sign * value)
        simd.store_one(columns, width + x, simd.load_one(columns, width + x) + sign * value * value)


@helper
def multiply_row(template: Doubles, image: Doubles, row: int, products: Doubles) -> None:
    """The row must be at least LANES windows long."""
    (height, width), pitch = template.shape, image.shape[1]
    for left in range(0, len(products), LANES):
        x, sums = min(left, len(products) - LANES), simd.splat(f64(0), LANES)
        for y in range(height):
            for at in range(width):
                pixels = simd.load(image, (row + y) * pitch + x + at, LANES)
                sums = simd.fma(pixels, simd.load_one(template, y * width + at), sums)
        simd.store(products, x, sums)


@parallel_kernel
def score_rows(
    first: int,
    stop: int,
    band: int,
    template: In2[f64],
    image: In2[f64],
    products: Out2[f64],
    flat: float,
    scores: Out2[f32],
) -> None:
    """Without `products`, they are taken here."""
    (height, width), pitch, magnitude = template.shape, image.shape[1], 0.0
    columns, running, direct = np.empty((2, pitch)), np.zeros((2, pitch + 1)), np.empty(scores.shape[1])
    for row in range(first, stop):
        if row % band == 0:
            magnitude = 0.0
            for x in range(columns.size):
                simd.store_one(columns, x, 0)
        else:
            add_row(image, row - 1, -1.0, columns)
        for y in range(row + height - 1 if row % band else row, row + height):
            add_row(image, y, 1.0, columns)
        total = squares = 0.0
        for x in range(pitch):
            total, squares = total + simd.load_one(columns, x), squares + simd.load_one(columns, pitch + x)
            simd.store_one(running, x + 1, total)
            simd.store_one(running, pitch + x + 2, squares)
        magnitude = max(magnitude, squares)
        line = products[row] if len(products) else direct
        if not len(products):
            multiply_row(template, image, row, line)
        for x in range(len(line)):
            total = simd.load_one(running, x + width) - simd.load_one(running, x)
            squares = simd.load_one(running, pitch + 1 + x + width) - simd.load_one(running, pitch + 1 + x)
            variance = squares - total * total * (1 / template.size)
            score = simd.minimum(simd.maximum(simd.load_one(line, x) / simd.sqrt(variance), -1), 1)
            simd.store_one(scores, row * len(line) + x, f32(score if variance > flat * magnitude else 0))


def _by_fft(template: Doubles, image: Doubles, shape: tuple[int, int]) -> Doubles:
    from scipy import fft

    sides = zip(image.shape, template.shape, strict=True)
    tile = [fft.next_fast_len(min(whole, max(_LEAST_TILE, 3 * side)), real=True) for whole, side in sides]
    down, across = np.subtract(tile, template.shape) + 1
    spectrum, products = fft.rfft2(template, tile).conj(), np.empty(shape)
    corners = list(product(range(0, shape[0], down), range(0, shape[1], across)))

    def multiply(y: int, x: int) -> Doubles:
        return np.asarray(
            fft.irfft2(fft.rfft2(image[y : y + tile[0], x : x + tile[1]], tile) * spectrum, tile)
        )

    threads = min(thread_count(), len(corners))
    tiles = map_ahead(multiply, corners, threads) if threads > 1 else starmap(multiply, corners)
    for (y, x), whole in zip(corners, tiles, strict=True):
        # The product wraps round only outside the offsets that are kept.
        kept = products[y : y + down, x : x + across]
        kept[:] = whole[: len(kept), : kept.shape[1]]
    return products


def correlate(template: Doubles, image: Doubles, flat: float) -> NDArray[np.float32]:
    """The scores of a unit template in a finite image. See `normxcorr._FLAT`."""
    shape = image.shape[0] - template.shape[0] + 1, image.shape[1] - template.shape[1] + 1
    direct = shape[1] >= LANES and template.size * shape[0] * shape[1] <= _BREAK_EVEN * image.size
    products = np.empty((0, 0)) if direct else _by_fft(template, image, shape)
    scores, band = np.empty(shape, np.float32), max(_LEAST_BAND, len(template))
    in_parallel(score_rows, shape[0], band, template, image, products, flat, scores, grain=band)
    return scores
