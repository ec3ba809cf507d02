"""Correlation on a GPU."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.correlation.settings import (
    FLAT,
    MARGIN,
    MAX_STEPS,
    ON_RIM,
    RIDGE,
    SUMMIT,
    TOLERANCE,
    Settings,
    plane_of,
)
from tiepoint.correlation.subsets import Subsets
from tiepoint.correlation.warps import Warps
from tiepoint.devices.call import Call
from tiepoint.devices.device import Array
from tiepoint.devices.gpu.interface import Argument, Buffer, Field, Queue
from tiepoint.devices.gpu.program import Program
from tiepoint.devices.plans import Plan
from tiepoint.devices.sizes import ceil_div, round_up
from tiepoint.primitives.blur import BlurJob, Taps
from tiepoint.primitives.blur.gpu import Blur

_FILL_ITEMS, _FILL_STRIP = 128, 8
_SEARCH_ITEMS = 64
_REFINE_ITEMS = 32
_SHARED_FLOATS = 7600
# A row of the subset is unrolled. Wider subsets are taken in blocks.
_WIDEST_BLOCK = 64
_SHARED = {"MARGIN": MARGIN, "FLAT": FLAT}


@cache
def _fill_program(pixel_bytes: int) -> Program:
    shape = {"ITEMS": _FILL_ITEMS, "STRIP": _FILL_STRIP, "PIXEL_BYTES": pixel_bytes}
    return Program(
        ["primitives/plane.h", "primitives/pixel.h", "correlation/gpu/planes.cl"], {**_SHARED, **shape}
    )


@cache
def _search_program(subset: int, tile: int) -> Program:
    width = ceil_div(subset, ceil_div(subset, _WIDEST_BLOCK))
    # An odd count of float4 in a row of the window keeps rows out of each other's banks.
    stride, pitch = round_up(width, 4), round_up(width + tile - 1, 4) | 4
    # The window's memory later holds two sums for each row of offsets.
    room, block_row = _SHARED_FLOATS - pitch * 2 * tile, stride + stride // 4
    height = min(subset, room // block_row, (room + pitch * (tile + 1)) // (pitch + block_row))
    block = {"BLOCK_WIDTH": width, "BLOCK_HEIGHT": height, "STRIDE": stride, "PITCH": pitch}
    shape = {"ITEMS": _SEARCH_ITEMS, "SUBSET": subset, "TILE": tile, **block}
    shape["WINDOW_HEIGHT"] = max(height + tile - 1, 2 * tile)
    kinds = {"SUMMIT": SUMMIT, "RIDGE": RIDGE, "ON_RIM": ON_RIM}
    return Program(["correlation/gpu/sampling.h", "correlation/gpu/search.cl"], {**_SHARED, **shape, **kinds})


@cache
def _refine_program(subset: int, solved_terms: int, terms: int) -> Program:
    shape = {"ITEMS": _REFINE_ITEMS, "SUBSET": subset, "SOLVED_TERMS": solved_terms, "TERMS": terms}
    stopping = {"MAX_STEPS": MAX_STEPS, "TOLERANCE": TOLERANCE}
    return Program(
        ["correlation/gpu/sampling.h", "correlation/gpu/refine.cl"], {**_SHARED, **shape, **stopping}
    )


PROGRAMS = [
    _fill_program(1),
    _search_program(31, 32),
    _search_program(127, 16),
    _refine_program(31, 3, 3),
    _refine_program(31, 6, 6),
]


class Planes(Plan):
    """One image's grey values and, if there are `taps`, its spline coefficients."""

    def __init__(self, call: Call, shape: tuple[int, int], taps: Taps) -> None:
        self.shape, self.plane = shape, plane_of(shape)
        with call.queue() as queue:
            self.grey = self.reserve(queue.gpu, 4 * self.plane.end)
            self.spline = self.reserve(queue.gpu, 4 * self.plane.end if taps else 0)
            self._filter = Blur(self, queue, [BlurJob(self.plane, self.plane)], taps) if taps else None

    def load(self, call: Call, pixels: Array, spike: float) -> None:
        """Take in an image."""
        groups = ceil_div(self.plane.width, _FILL_ITEMS) * ceil_div(self.plane.height, _FILL_STRIP)
        with call.queue() as queue:
            arguments = (queue.borrow(pixels), *self.shape, spike, self.grey, self.plane.pitch)
            queue.launch(_fill_program(pixels.itemsize), "fill_plane", groups, _FILL_ITEMS, *arguments)
            if self._filter:
                self._filter.enqueue(queue, self.grey, self.spline)


class Correlator:
    """The search and the refinement, for the subsets of one reference."""

    def __init__(self, call: Call, settings: Settings, reference: Planes, subsets: Subsets) -> None:
        self._call, self._settings, self._reference = call, settings, reference
        self._subsets = subsets
        self._stencils: Buffer | None = None
        self._factors: Buffer | None = None

    def search(self, frame: Planes, places: NDArray[np.int32], warps: Warps) -> NDArray[np.float32]:
        """(4, N) of the peaks around the warps: their u, v, scores and kinds."""
        count, radius = places.shape[1], self._settings.search
        program = _search_program(self._settings.subset, 16 if radius < 8 else 32)
        result = Field(0, np.float32, (4, count))
        with self._call.queue() as queue:
            peaks = queue.allocate(result.end)
            inputs = (self._reference.grey, frame.grey, *self._inputs(queue, frame, places[:3], warps[:3]))
            queue.launch(program, "search_subsets", count, _SEARCH_ITEMS, *inputs, len(warps), radius, peaks)
            return queue.read(peaks, result)[0]

    def refine(self, frame: Planes, places: NDArray[np.int32], warps: Warps) -> tuple[Any, Any, Any]:
        """The refined warps, their scores, and whether they converged."""
        count, settings = places.shape[1], self._settings
        program = _refine_program(settings.subset, settings.solved_terms, settings.terms)
        result = Field(0, np.float32, (2 * settings.terms + 2, count))
        with self._call.queue() as queue:
            if self._factors is None:
                # A subset's factor, a packed triangle of floats, is made when it is first refined.
                nbytes = 2 * settings.basis_size * (settings.basis_size + 1) * len(self._subsets)
                self._factors = queue.allocate(nbytes)
                queue.zero(self._factors, nbytes)
            refined = queue.allocate(result.end)
            inputs = (self._reference.spline, frame.spline, *self._inputs(queue, frame, places, warps))
            queue.launch(program, "refine_subsets", count, _REFINE_ITEMS, *inputs, self._factors, refined)
            found = queue.read(refined, result)[0]
        return found[:-2].reshape(warps.shape), found[-2], found[-1] > 0

    def _inputs(self, queue: Queue, frame: Planes, places: NDArray[np.int32], warps: Warps) -> list[Argument]:
        if self._stencils is None:
            self._stencils = queue.borrow(self._subsets.stencils)
        tables = [queue.borrow(np.ascontiguousarray(table)) for table in (places, warps)]
        return [self._reference.plane.pitch, *frame.plane[1:], self._stencils, *tables]
