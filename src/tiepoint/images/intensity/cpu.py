"""Intensity on the CPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd, system
from tiepoint.devices.cpu.jit import f32, helper, i64, parallel_kernel, u8, u32
from tiepoint.devices.cpu.signatures import AnyPixel, In1, Out1, Out2
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.devices.plans import Workspace
from tiepoint.images.frame import Frame
from tiepoint.images.intensity import BLUE, DIGIT_BITS, DIGITS, GREEN, LIMIT, RED, STEPS, offset_and_gain
from tiepoint.primitives.plane import SLACK

_GRAIN = 1 << 17


def mask_of(frame: Frame) -> NDArray[np.uint8]:
    """A frame's mask as kernels take it: flat bytes, and empty if there is none."""
    return np.empty(0, np.uint8) if frame.mask is None else frame.mask.view(np.uint8).ravel()


@helper
def grey_at(pixels: NDArray[Any], channels: int, index: int) -> Any:
    if channels == 1:
        return f32(simd.load_one(pixels, index))
    red, green, blue = pixels[channels * index], pixels[channels * index + 1], pixels[channels * index + 2]
    if pixels.itemsize == 1:
        return f32((i64(red) * RED + i64(green) * GREEN + i64(blue) * BLUE + 0x8000) >> 16)
    partial = simd.fma(f32(green), f32(GREEN / 65536), f32(red) * f32(RED / 65536))
    return simd.fma(f32(blue), f32(BLUE / 65536), partial)


@helper
def scaled(grey: Any, offset: Any, gain: Any) -> Any:
    steps = simd.rint((grey - offset) * gain)
    held = simd.minimum(simd.maximum(steps * f32(1 / STEPS), f32(-LIMIT)), f32(LIMIT))
    return simd.select(simd.absolute(grey) < f32(np.inf), held, f32(0))


@parallel_kernel
def convert_pixels(
    first: int,
    stop: int,
    pixels: In1[AnyPixel],
    channels: int,
    offset: f32,
    gain: f32,
    out: Out1[f32],
) -> None:
    if channels == 1:  # a loop of its own, which LLVM vectorises
        for index in range(first, stop):
            simd.store_one(out, index, scaled(f32(simd.load_one(pixels, index)), offset, gain))
    else:
        for index in range(first, stop):
            simd.store_one(out, index, scaled(grey_at(pixels, channels, index), offset, gain))


@parallel_kernel
def count_digits(
    first: int,
    stop: int,
    pixels: In1[AnyPixel],
    channels: int,
    mask: In1[u8],
    shift: int,
    low: int,
    high: int,
    totals: Out2[i64],
) -> None:
    counts = np.zeros((2, DIGITS), np.int32)
    for index in range(first, stop):
        if len(mask) == 0 or mask[index]:
            bits = i64(simd.reinterpret(grey_at(pixels, channels, index), u32))
            key = (bits ^ (0xFFFF_FFFF if bits >> 31 else 0x8000_0000)) >> shift
            if key >> DIGIT_BITS == low:
                counts[0, key & (DIGITS - 1)] += 1
            if key >> DIGIT_BITS == high:
                counts[1, key & (DIGITS - 1)] += 1
    for index in range(2 * DIGITS):
        if simd.load_one(counts, index):
            system.add(totals, index, simd.load_one(counts, index))


def intensity(frame: Frame, workspace: Workspace) -> NDArray[np.float32]:
    """The frame's intensity, flat and without gaps between rows, followed by `SLACK` zeros."""
    pixels, count = frame.pixels.ravel(), frame.shape[0] * frame.shape[1]

    def digits(*search: int) -> NDArray[np.int64]:
        totals = np.zeros((2, DIGITS), np.int64)
        in_parallel(
            count_digits, count, pixels, frame.channels, mask_of(frame), *search, totals, grain=_GRAIN
        )
        return totals

    offset, gain = offset_and_gain(frame, digits)
    out = workspace.array("intensity", count + SLACK, np.float32)
    out[count:] = 0
    in_parallel(convert_pixels, count, pixels, frame.channels, f32(offset), f32(gain), out, grain=_GRAIN)
    return out
