"""SIFT's Gaussian images on the CPU, made and searched in one sweep down each strip of an octave.

A whole image is too large for the cache, and memory is slower than the blur. So a thread keeps only a *ring*
of the latest rows of each image, and each image follows the one before by the radius of its blur. Only the
images that descriptors sample are written to memory.

A sweep also blurs a *halo* around its strip, as wide as the later blurs reach. Beyond the octave's edges it
starts from mirrored pixels. The blur is symmetric, so that is the same as mirroring each image.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper, i64, kernel, u8
from tiepoint.devices.cpu.signatures import In1, In2, Out1
from tiepoint.devices.cpu.simd import Vector, load, load_one, store, store_one
from tiepoint.devices.cpu.stages import Schedule, first_part, next_part
from tiepoint.devices.sizes import ceil_div, round_up
from tiepoint.features.sift.cpu_extrema import CUBE, SEARCHED_ROWS, Found, Window, search_window
from tiepoint.features.sift.tables import BORDER, Parameters, Pyramid
from tiepoint.primitives.blur import MAX_RADIUS
from tiepoint.primitives.blur.cpu import (
    BAND,
    COLUMN_LANES,
    LANES,
    WINDOW_ROWS,
    blur_down,
    blurred_along,
    mirrored,
)
from tiepoint.primitives.cpu_planes import plane_at
from tiepoint.primitives.plane import SLACK, Plane

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]

# The rings of a strip this wide fit the L2 cache.
WIDEST_STRIP = 640
LINE = 16  # the floats in a cache line


class Ring(NamedTuple):
    """An image's latest `rows`. Row 0 has the strip's first column at `origin`, and `radius` made it."""

    origin: int
    pitch: int
    rows: int
    halo: int
    radius: int


class Sweeps:
    """The tables and stages of `sweep`. Ring 0 has the input, and ring i + 1 has image i."""

    def __init__(self, pyramid: Pyramid, searching: bool) -> None:
        filters = pyramid.taps[: None if searching else pyramid.layers + 1]
        radii = [0, *(len(taps) - 1 for taps in filters), 0]
        halos = [1 + sum(radii[ring + 1 :]) for ring in range(len(filters) + 1)]
        margin = round_up(halos[0], LINE) + LINE
        # An odd count of cache lines spreads a column over the cache.
        pitch = (WIDEST_STRIP + 2 * margin + SLACK) | LINE
        rings, used = [], BAND  # the first rows are the blur's scratch
        for ring, halo in enumerate(halos):
            # The next blur reads a ring's rows, and so does the search, up to three images later.
            behind = max(2 * radii[ring + 1], sum(radii[ring + 1 : ring + 4]) + 2 if ring else 0)
            rings.append(Ring(used * pitch + margin, pitch, BAND + behind, halo, radii[ring]))
            used += BAND + behind
        taps = np.array([np.pad(taps, (0, MAX_RADIUS + 1 - len(taps))) for taps in filters], np.float32)
        self.tables = np.array(rings, np.int64), used * pitch, taps
        # A part is some rows of the strips laid end to end, and tall enough for its halo to count little.
        self.stages = [
            (ceil_div(octave.width, WIDEST_STRIP) * octave.height, 4 * halos[0]) for octave in pyramid.octaves
        ]


@helper
def ring_at(rings: Integers, index: int) -> Ring:
    row = load(rings, 5 * index, 5)
    return Ring(row[0], row[1], row[2], row[3], row[4])


@helper
def list_rows(ring: Ring, top: int, count: int, starts: Integers, first: int) -> None:
    """List where a ring keeps some rows from `top` on."""
    slot = top % ring.rows
    for i in range(first, first + count):
        store_one(starts, i, ring.origin + slot * ring.pitch)
        slot = slot + 1 if slot + 1 < ring.rows else 0


@helper
def towards(near: Vector, far: Vector) -> Vector:
    """The value a quarter of the way from one pixel to the next."""
    return simd.fma(f32(0.25), far, f32(0.75) * near)


@helper
def double_row(source: Floats, octave: Plane, y: int, left: int, right: int, rows: Floats, at: int) -> None:
    """Linear interpolation: new pixel p lies at old position p / 2 - 1 / 4. The first line is scratch."""
    height, width = octave.height // 2, octave.width // 2
    near, far = y // 2 * width, min(max(y // 2 + 2 * (y % 2) - 1, 0), height - 1) * width
    line = 2 * LINE - left // 2
    for x in range(max(left // 2 - 1, 0), min(right // 2 + 2, width), LINE):
        store(rows, line + x, towards(load(source, near + x, LINE), load(source, far + x, LINE)))
    if left == 0:
        rows[line - 1] = rows[line]
    if right // 2 + 2 > width:
        rows[line + width] = rows[line + width - 1]
    for x in range(left // 2, (right + 1) // 2, LINE):
        middle = load(rows, line + x, LINE)
        before, after = load(rows, line + x - 1, LINE), load(rows, line + x + 1, LINE)
        store(rows, at + 2 * x, simd.interleave(towards(middle, before), towards(middle, after)))


@helper
def read_band(
    band: Window,
    halo: int,
    source: Floats,
    images: Floats,
    stride: int,
    octaves: Integers,
    given: Parameters,
    rows: Floats,
    starts: Integers,
) -> None:
    """Fill the listed rows with an octave's input: the image, doubled or not, or the last octave halved."""
    octave, finer = plane_at(octaves, band.octave), plane_at(octaves, max(band.octave - 1, 0))
    left, right = max(band.left - halo, 0) & -LINE, min(band.left + band.width + halo, octave.width)
    for row in range(band.height):
        at, y = starts[row] - band.left, mirrored(band.top + row, octave.height)
        if band.octave:
            start = (given.layers - 1) * stride + finer.offset + 2 * y * finer.pitch
            for x in range(left, right, LINE):
                store(rows, at + x, simd.evens(load(images, start + 2 * x, 32)))
        elif given.step < 1:
            double_row(source, octave, y, left, right, rows, at)
        else:
            for x in range(left, right, LINE):
                store(rows, at + x, load(source, y * octave.width + x, LINE))
        for x in range(band.left - halo, 0):
            store_one(rows, at + x, load_one(rows, at + mirrored(x, octave.width)))
        for x in range(octave.width, band.left + band.width + halo):
            store_one(rows, at + x, load_one(rows, at + mirrored(x, octave.width)))


@helper
def blur_band(band: Window, ring: Ring, before: Ring, taps: Floats, rows: Floats, starts: Integers) -> None:
    """Fill the listed rows from the ring before."""
    radius, weights, left = ring.radius, band.image * taps.shape[1], -before.halo & -LINE
    line, centre = MAX_RADIUS - left, BAND + radius
    list_rows(before, band.top - radius, BAND + 2 * radius, starts, i64(BAND))
    for x in range(left, band.width + before.halo, COLUMN_LANES):
        blur_down(rows, starts, centre, band.height, x, taps, weights, radius, rows, line + x, ring.pitch)
    for row in range(band.height):
        at, target = line + row * ring.pitch, load_one(starts, row)
        for x in range(-ring.halo & -LINE, band.width + ring.halo, LANES):
            store(rows, target + x, blurred_along(rows, at + x, taps, weights, radius))


@helper
def stream_row(rows: Floats, at: int, width: int, images: Floats, target: int) -> None:
    for x in range(0, width, LINE):
        simd.stream(images, target + x, load(rows, at + x, LINE))


@helper
def list_searched_rows(window: Window, rings: Integers, starts: Integers) -> None:
    """A window's rows and one more on each side, from the image before its own to the second after."""
    for i in range(4):
        ring = ring_at(rings, window.image + i)
        list_rows(ring, window.top - 1, window.height + 2, starts, i * SEARCHED_ROWS)


@kernel
def sweep(
    schedule: Schedule,
    source: In1[f32],
    rings: In2[i64],
    ring_floats: int,
    taps: In2[f32],
    images: Out1[f32],
    stride: int,
    octaves: In2[i64],
    given: Parameters,
    mask: In2[u8],
    found: Found,
) -> None:
    """Write images 1 to `layers`, and append the extrema if there is room for any. A stage is an octave."""
    rows, starts = np.zeros(ring_floats, f32), np.empty(BAND + WINDOW_ROWS, i64)
    listed, cube = np.empty(BAND * WIDEST_STRIP // simd.FLOAT_LANES + 1, i64), np.empty(CUBE, f32)
    number, first, stop = first_part(schedule)
    while number >= 0:
        octave, entry = plane_at(octaves, number), min(number, 1)  # later octaves start from image 0
        strips = -(-octave.width // WIDEST_STRIP)
        widest = -(-octave.width // (strips * SLACK)) * SLACK
        for strip in range(first // octave.height, (stop - 1) // octave.height + 1):
            left, width = strip * widest, min(widest, octave.width - strip * widest)
            top = max(first - strip * octave.height, 0)
            bottom = min(stop - strip * octave.height, octave.height)
            for front in range(top - 2 * ring_at(rings, entry).halo, bottom, BAND):
                for index in range(entry, len(rings)):
                    ring, image = ring_at(rings, index), index - 1
                    y, end = max(front + ring.halo, top - ring.halo), min(front + BAND, bottom) + ring.halo
                    if y >= end:
                        break
                    band = Window(number, image, left, y, width, end - y)
                    list_rows(ring, y, end - y, starts, i64(0))
                    if index == entry:
                        read_band(band, ring.halo, source, images, stride, octaves, given, rows, starts)
                    else:
                        blur_band(band, ring, ring_at(rings, index - 1), taps, rows, starts)
                    if 1 <= image <= given.layers:
                        kept = (image - 1) * stride + octave.offset + left
                        for row in range(max(y, top), min(end, bottom)):
                            stream_row(rows, starts[row - y], width, images, kept + row * octave.pitch)
                    y, end = max(y - 1, top, BORDER), min(end - 1, bottom, octave.height - BORDER)
                    if image >= 3 and y < end and len(found[0]):
                        window = Window(number, image - 2, left, y, width, end - y)
                        list_searched_rows(window, rings, starts)
                        search_window(window, octave, rows, starts, given, mask, listed, cube, found)
        number, first, stop = next_part(schedule)
