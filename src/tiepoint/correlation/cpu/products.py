"""The product of a template with every window of an image, by FFT in tiles that stay in the cache.

The template is real, so two tiles go through one complex transform, as its real and imaginary parts. A
*sheet* is their transform down the columns, transposed: a strip for each LANES frequencies, with a row for
each x. The products of several channels are added up before they are transformed back.
"""

import math
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from tiepoint.correlation.cpu import fourier
from tiepoint.correlation.cpu.fourier import GAP, LANES, Doubles, Strip, strip_size
from tiepoint.devices.cpu import simd, system
from tiepoint.devices.cpu.jit import f32, f64, helper, i64, parallel_kernel
from tiepoint.devices.cpu.signatures import In2, In3, Out1, Out2, Out3
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.devices.plans import Workspace, checkout
from tiepoint.devices.sizes import ceil_div
from tiepoint.devices.threads import thread_count

Grey = TypeVar("Grey", np.uint8, np.float32, np.float64)
Roots = tuple[In2[f64], In2[f64]]

BLOCK, _LANE_BITS = LANES * LANES, LANES.bit_length() - 1
_PIXELS_PER_GRAIN = 1 << 14
# Going down columns defeats the hardware's prefetching, so each row asks for its next cache line.
_AHEAD = 16
# As measured, a pixel costs this much plus the fourth root of its tile's area: large ones leave the cache.
_FIXED_COST = 8
# What starting on a row or a column of a tile costs, in pixels.
_LINE_COST = 8


class Tiling(NamedTuple):
    """A tile's size, and how many of its windows do not wrap round, down and across."""

    height: int
    width: int
    down: int
    across: int


@helper
def transposed(block: Any) -> Any:
    for _ in range(_LANE_BITS):
        block = simd.join(simd.evens(block), simd.odds(block))
    return block


@helper
def move_block(source: Strip, row: int, target: Strip, target_row: int) -> None:
    """Transpose LANES rows of one strip into another."""
    for half in range(2):
        at = source.start + row * LANES + half * (source.length * LANES + GAP)
        to = target.start + target_row * LANES + half * (target.length * LANES + GAP)
        simd.store(target.values, to, transposed(simd.load(source.values, at, BLOCK)))


@helper
def read_columns(image: Any, top: int, left: int, level: float, strip: Strip, half: int) -> None:
    """Fill half of a strip with pixels less their level, and with 0 beyond the image."""
    (height, width), start = image.shape, half * (strip.length * LANES + GAP)
    rows = max(min(strip.length, height - top), 0)
    whole = rows if left + LANES <= width else 0
    for row in range(whole):
        pixels = simd.load(image, (top + row) * width + left, LANES)
        simd.store(strip.values, start + row * LANES, simd.convert(pixels, f64) - level)
    for row in range(whole, strip.length):
        simd.store(strip.values, start + row * LANES, simd.splat(f64(0), LANES))
    for lane in range(0 if whole else width - left):
        for row in range(rows):
            pixel = f64(simd.load_one(image, (top + row) * width + left + lane))
            simd.store_one(strip.values, start + row * LANES + lane, pixel - level)


@helper
def write_columns(strip: Strip, half: int, corner: Any, x: int, tiling: Tiling, products: Any) -> None:
    """Keep what half of a strip has of its tile's windows."""
    (height, width), start = products.shape, half * (strip.length * LANES + GAP)
    rows, lanes = min(tiling.down, height - corner[0]), min(tiling.across, width - corner[1]) - x
    at = corner[0] * width + corner[1] + x
    for row in range(rows if lanes >= LANES else 0):
        simd.prefetch(products, at + row * width + _AHEAD)
        values = simd.load(strip.values, start + row * LANES, LANES)
        simd.store(products, at + row * width, simd.convert(values, f32))
    for lane in range(lanes if lanes < LANES else 0):
        for row in range(rows):
            value = simd.load_one(strip.values, start + row * LANES + lane)
            simd.store_one(products, at + row * width + lane, f32(value))


@helper
def make_sheet(
    image: Any, level: float, corners: Any, tiling: Tiling, roots: Doubles, columns: Strip, sheet: Doubles
) -> None:
    """From the tiles at two corners (y, x). `columns` is scratch."""
    for x in range(0, tiling.width, LANES):
        for half in range(2):
            read_columns(image, corners[half][0], corners[half][1] + x, level, columns, half)
        if min(corners[0][1], corners[1][1]) + x < image.shape[1]:
            fourier.transform(columns, roots)
        for y in range(0, tiling.height, LANES):
            move_block(columns, y, Strip(sheet, y // LANES * strip_size(tiling.width), tiling.width), x)


@parallel_kernel
def transform_templates(
    first: int, stop: int, templates: In3[f64], tiling: Tiling, roots: Roots, spectra: Out2[f64]
) -> None:
    columns = Strip(np.empty(strip_size(tiling.height)), 0, tiling.height)
    for channel in range(first, stop):
        template, spectrum = templates[channel], spectra[channel]
        make_sheet(template, 0.0, ((0, 0), template.shape), tiling, roots[0], columns, spectrum)
        for start in range(0, len(spectrum), strip_size(tiling.width)):
            fourier.transform(Strip(spectrum, start, tiling.width), roots[1])


@parallel_kernel
def multiply_tiles(
    worker: int,
    _: int,
    planes: In3[Grey],
    level: float,
    tiling: Tiling,
    roots: Roots,
    spectra: Out2[f64],
    sheets: Out3[f64],
    taken: Out1[i64],
    products: Out2[f32],
) -> None:
    """Take pairs of tiles, counted along the rows, until none is left. An odd one is its own partner."""
    columns, total = Strip(np.empty(strip_size(tiling.height)), 0, tiling.height), sheets[worker, 0]
    in_row, size = -(-products.shape[1] // tiling.across), strip_size(tiling.width)
    last = -(-products.shape[0] // tiling.down) * in_row - 1
    while True:
        tile = system.add(taken, 0, 2)
        if tile > last:
            break
        a, b = divmod(tile, in_row), divmod(min(tile + 1, last), in_row)
        corners = (a[0] * tiling.down, a[1] * tiling.across), (b[0] * tiling.down, b[1] * tiling.across)
        for channel in range(len(planes)):
            sheet, spectrum = sheets[worker, min(channel, 1)], spectra[channel]
            make_sheet(planes[channel], level, corners, tiling, roots[0], columns, sheet)
            for start in range(0, len(sheet), size):
                strip, sums = Strip(sheet, start, tiling.width), Strip(total, start, tiling.width)
                fourier.first_passes(strip, roots[1])
                fourier.multiply_spectra(strip, Strip(spectrum, start, tiling.width), sums, channel > 0)
                if channel == len(planes) - 1:
                    fourier.undo_first_passes(sums, roots[1])
        for x in range(0, min(tiling.across, products.shape[1] - min(corners[0][1], corners[1][1])), LANES):
            for y in range(0, tiling.height, LANES):
                move_block(Strip(total, y // LANES * size, tiling.width), x, columns, y)
            fourier.transform_back(columns, roots[0])
            for half in range(2):
                write_columns(columns, half, corners[half], x, tiling, products)


def _pairs(tiling: Tiling, shape: tuple[int, ...]) -> int:
    return ceil_div(ceil_div(shape[0], tiling.down) * ceil_div(shape[1], tiling.across), 2)


@lru_cache(maxsize=64)
def _best_tiling(template: tuple[int, ...], shape: tuple[int, ...]) -> Tiling:
    """The cheapest for so many windows. It does not depend on the threads, so neither does the rounding."""

    def cost(tiling: Tiling) -> float:
        area = tiling.height * tiling.width
        pixels = area + _LINE_COST * (tiling.height + tiling.width)
        return (_pairs(tiling, shape) + 0.5) * pixels * (_FIXED_COST + math.sqrt(math.sqrt(area)))

    downs, acrosses = (
        [(length, length - side + 1) for length in fourier.lengths_up_to(side + count - 1) if length >= side]
        for side, count in zip(template, shape, strict=True)
    )
    return min((Tiling(y[0], x[0], y[1], x[1]) for y, x in product(downs, acrosses)), key=cost)


def window_products(templates: Doubles, planes: NDArray[Any], level: float) -> NDArray[np.float32]:
    """The sum of template × (window − level) for each window that fits. Both have channels first."""
    shape = planes.shape[1] - templates.shape[1] + 1, planes.shape[2] - templates.shape[2] + 1
    tiling, products = _best_tiling(templates.shape[1:], shape), np.empty(shape, np.float32)
    roots, area = tuple(map(fourier.roots_of_unity, tiling[:2])), tiling.height * tiling.width
    size, grain = tiling.height // LANES * strip_size(tiling.width), 1 + _PIXELS_PER_GRAIN // area
    workers = min(thread_count(), ceil_div(_pairs(tiling, shape), grain))
    with checkout("products", Workspace) as workspace:
        spectra = workspace.array("spectra", (len(planes), size), np.float64)
        sheets = workspace.array("sheets", (workers, min(len(planes), 2), size), np.float64)
        in_parallel(transform_templates, len(planes), templates / area, tiling, roots, spectra, grain=grain)
        taken = np.zeros(1, np.int64)
        in_parallel(multiply_tiles, workers, planes, level, tiling, roots, spectra, sheets, taken, products)
    return products
