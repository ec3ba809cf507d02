"""The response of each pixel on the CPU, and its peaks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper, i64, parallel_kernel, u8, u64
from tiepoint.devices.cpu.signatures import In1, Out1
from tiepoint.devices.cpu.simd import fma, maximum
from tiepoint.features.corners.constants import LEAST_RESPONSE, MOST_RESPONSE
from tiepoint.features.fast.cpu import append_keys
from tiepoint.features.selection.cpu import candidate_key
from tiepoint.primitives.plane import Plane

Floats = NDArray[np.float32]
_LANES = 16
_BATCH = 1024


@helper
def piece(values: Floats, at: int) -> Any:
    return simd.load(values, at, _LANES)


@helper
def sobel(pixels: Floats, at: int, along: int, across: int) -> Any:
    before = piece(pixels, at - across + along) - piece(pixels, at - across - along)
    after = piece(pixels, at + across + along) - piece(pixels, at + across - along)
    return fma(piece(pixels, at + along) - piece(pixels, at - along), f32(2), before + after)


@helper
def sum_across(line: Floats, at: int, block: int) -> Any:
    total = piece(line, at)
    for column in range(1, block):
        total += piece(line, at + column)
    return total


@helper
def respond(
    gradients: Floats, sums: Floats, oldest: int, block: int, plane: Plane, y: int, out: Floats
) -> None:
    """One row of responses, from a ring of `block` pairs of rows of the gradient that start at column 1."""
    pitch, scale = plane.pitch, f32(1) / f32(128 * block * block)
    for x in range(0, plane.width - 2, _LANES):
        xx = xy = yy = simd.splat(f32(0), _LANES)
        slot = oldest
        for _ in range(block):
            dx, dy = piece(gradients, 2 * slot * pitch + x), piece(gradients, (2 * slot + 1) * pitch + x)
            xx, xy, yy = fma(dx, dx, xx), fma(dx, dy, xy), fma(dy, dy, yy)
            slot = slot + 1 if slot + 1 < block else 0
        simd.store(sums, x, xx)
        simd.store(sums, pitch + x, xy)
        simd.store(sums, 2 * pitch + x, yy)
    for x in range(0, plane.width - 1 - block, _LANES):
        xx, yy = sum_across(sums, x, block) * scale, sum_across(sums, 2 * pitch + x, block) * scale
        xy, gap = sum_across(sums, pitch + x, block) * (scale + scale), xx - yy
        smaller = xx + yy - simd.sqrt(fma(gap, gap, xy * xy))
        simd.store(out, y * pitch + x + 1 + block // 2, maximum(smaller, f32(0)))


@parallel_kernel
def measure_corners(
    first: int, stop: int, pixels: In1[f32], block: int, plane: Plane, responses: Out1[f32]
) -> None:
    """These rows of the plane of responses, counted from the first whose block has a gradient everywhere."""
    width, pitch = plane.width, plane.pitch
    gradients, sums = np.empty(2 * block * pitch, np.float32), np.zeros(3 * pitch, np.float32)
    for row in range(first, stop + block - 1):
        slot = row % block
        for x in range(0, width - 2, _LANES):
            at = (row + 1) * width + x + 1
            simd.store(gradients, 2 * slot * pitch + x, sobel(pixels, at, 1, width))
            simd.store(gradients, (2 * slot + 1) * pitch + x, sobel(pixels, at, width, 1))
        if row >= first + block - 1:
            respond(gradients, sums, (row + 1) % block, block, plane, row + 1 - block // 2, responses)


@helper
def peaks_at(responses: Floats, at: int, pitch: int, least: Any) -> Any:
    """A bit for each of _LANES pixels that is a peak above `least`."""
    earlier, later = maximum(piece(responses, at - 1), least), piece(responses, at + 1)
    for side in range(-1, 2):
        earlier = maximum(earlier, piece(responses, at - pitch + side))
        later = maximum(later, piece(responses, at + pitch + side))
    return simd.mask_bits((piece(responses, at) > earlier) & (piece(responses, at) >= later))


@parallel_kernel
def find_candidates(
    first: int,
    stop: int,
    responses: In1[f32],
    plane: Plane,
    border: int,
    quality: f32,
    mask: In1[u8],
    taken: In1[u8],
    strongest: Out1[f32],
    keys: Out1[u64],
) -> None:
    """Append the free peaks of these rows inside the border, but for some that are sure to be too weak.

    `strongest` gets, at the first of the rows, their strongest peak.
    """
    batch, count, most = np.empty(_BATCH, np.uint64), i64(0), f32(0)
    for y in range(first + border, stop + border):
        least = maximum(most * quality, f32(LEAST_RESPONSE))
        for left in range(border, plane.width - border, _LANES):
            lanes = peaks_at(responses, y * plane.pitch + left, plane.pitch, least)
            lanes &= (1 << min(plane.width - border - left, _LANES)) - 1
            while lanes:
                x = left + simd.trailing_zeros(lanes)
                lanes &= lanes - 1
                at, place = y * plane.pitch + x, y * plane.width + x
                if not len(mask) or simd.load_one(mask, place):
                    response = simd.load_one(responses, at)
                    most = maximum(most, response if response <= f32(MOST_RESPONSE) else most)
                    simd.store_one(batch, count, candidate_key(response, place))
                    count += simd.load_one(taken, at) == 0
            if count + _LANES > _BATCH:
                append_keys(keys, batch, count)
                count = 0
    append_keys(keys, batch, count)
    strongest[first] = most
