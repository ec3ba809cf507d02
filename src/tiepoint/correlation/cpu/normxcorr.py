"""`normxcorr` on the CPU: products by FFT, divided in place by what running sums give, both in float64."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.correlation.cpu.products import Grey, window_products
from tiepoint.correlation.cpu.window_sums import (
    LANES,
    load_some,
    move_down,
    store_some,
    sums_pitch,
    window_sums,
)
from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, parallel_kernel
from tiepoint.devices.cpu.signatures import In2, Out2
from tiepoint.devices.cpu.team import in_parallel

# Running sums start afresh in each band of rows, so that no thread's result depends on another's.
_LEAST_BAND = 32
# A window whose variance is less, in squares of the image's contrast, would score the FFT's rounding.
_LEAST_VARIANCE = 1e-18


@parallel_kernel
def normalise_rows(
    first: int,
    stop: int,
    band: int,
    image: In2[Grey],
    level: float,
    scale: float,
    flat: float,
    scores: Out2[f32],
) -> None:
    """Turn the products, which are in units of `scale`, into scores."""
    count, pitch = scores.shape[1], sums_pitch(image.shape[1])
    height, width = len(image) - len(scores) + 1, image.shape[1] - count + 1
    columns, running, spare = np.zeros((2, pitch)), np.zeros((2, pitch)), np.zeros(LANES, np.float32)
    share, unit, least = 1 / (height * width), 1 / (scale * scale), 0.0
    for row in range(first, stop):
        if row % band == 0:
            least = _LEAST_VARIANCE / (share * unit)
        least = max(least, flat * move_down(image, row, height, row % band == 0, level, columns, running))
        for x in range(0, count, LANES):
            total, squares = window_sums(running, x, width)
            variance = squares - total * total * share
            score = load_some(scores, row * count + x, count - x, spare)
            score = simd.minimum(simd.maximum(score / simd.sqrt(simd.convert(variance * unit, f32)), -1), 1)
            store_some(scores, row * count + x, count - x, simd.select(variance > least, score, 0))


def correlate(
    template: NDArray[np.float64], image: NDArray[Any], flat: float, level: float = 0.0, scale: float = 1.0
) -> NDArray[np.float32]:
    """The scores of a unit template in a finite image of this level and contrast. See `normxcorr._FLAT`."""
    scores = window_products(template[None] / scale, image[None], level)
    band = max(_LEAST_BAND, 2 * len(template))
    in_parallel(normalise_rows, len(scores), band, image, level, scale, flat, scores, grain=band)
    return scores
