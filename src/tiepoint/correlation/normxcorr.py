"""`normxcorr`: one template against every window of an image.

For a template t and a window w of n pixels the score is Σ(t − t̄)·w / √(Σ(t − t̄)² · (Σw² − (Σw)²/n)).
On the CPU and on a GPU with an array library, the window's sums are differences of running sums in float64,
and the numerator is by FFT (Lewis, "Fast normalized cross-correlation", 1995). Other GPUs have an FFT of
our own, in float32. For small templates on any GPU, a kernel takes all three sums directly.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from tiepoint import checks
from tiepoint.correlation.gpu import fourier
from tiepoint.correlation.picture import level_and_scale, take_grey
from tiepoint.devices.arrays import array_library
from tiepoint.devices.call import Call, array_module, contiguous, to_host
from tiepoint.devices.device import Array, DeviceLike
from tiepoint.devices.gpu.failures import driver_errors
from tiepoint.devices.gpu.interface import Field
from tiepoint.devices.gpu.program import Program
from tiepoint.devices.sizes import ceil_div
from tiepoint.errors import InputError

_MODES = ("valid", "same", "full")
# The multiplications for each pixel of the image that cost as much as the FFTs do.
_BREAK_EVEN = 1000
# A variance below this share of the running sum that it came from is float64 rounding.
_FLAT = 1e-14
# In units of the image's contrast: what is correlated apart, and what float32 can still square and sum.
_HUGE, _LARGEST = 1e4, 1e14
# What float64 can square and sum without being scaled first.
_SQUARABLE = 1e100
_TILE_WIDTH, _TILE_HEIGHT = 32, 8
_PROGRAM = Program(
    ["correlation/gpu/windows.h", "correlation/gpu/normxcorr.cl"],
    {"TILE_WIDTH": _TILE_WIDTH, "TILE_HEIGHT": _TILE_HEIGHT},
)
PROGRAMS = [_PROGRAM]


def normxcorr(template: Array, image: Array, mode: str = "valid", *, device: DeviceLike = "auto") -> Array:
    """The zero-mean normalised cross-correlation of a template with an image, at every whole offset.

    Args:
        template: (h, w) or (h, w, 3|4), of any real dtype, finite, and no larger than the image.
        image: (H, W) or (H, W, 3|4). Beyond its border it counts as 0.
        mode: "valid" gives (H − h + 1, W − w + 1) scores, indexed by the template's first pixel. "same"
            gives (H, W), indexed by its pixel (h // 2, w // 2). "full" gives (H + h − 1, W + w − 1), indexed
            by its last pixel.
        device: Where to compute.

    Returns:
        float32 scores in -1..1. They are 0 where the template or the window is flat, and NaN where the
        window has a pixel that is not finite.

    Example:
        >>> image = np.random.default_rng(0).random((40, 60))
        >>> np.argwhere(normxcorr(image[12:20, 30:45], image) > 0.99)
        array([[12, 30]])
    """
    checks.choice("mode", mode, _MODES)
    call = Call(device, template, image)
    pattern, pixels = to_host(take_grey(call, "template", template)), take_grey(call, "image", image)
    if np.greater(pattern.shape, pixels.shape).any():
        raise InputError(f"the template {pattern.shape} is larger than the image {pixels.shape}; swap them?")
    if not np.isfinite(pattern).all():
        y, x = np.argwhere(~np.isfinite(pattern))[0]
        raise InputError(f"the template's pixel at x={x}, y={y} is NaN or infinite; replace it")
    borders = [
        {"valid": (0, 0), "same": (side // 2, (side - 1) // 2), "full": (side - 1, side - 1)}[mode]
        for side in pattern.shape
    ]
    if call.gpu is None:
        return call.give(_on_cpu(_unit(pattern), pixels, borders))
    padded = np.add(pixels.shape, np.sum(borders, 1))
    large = pattern.size * np.prod((padded - pattern.shape + 1) / padded) > _BREAK_EVEN
    with array_library(call.device) as xp:
        if xp and large:
            centred = _centred(xp.asarray(pixels), borders)
            scores = _keeping_apart(_by_library, xp.asarray(_unit(pattern)), centred)
            return call.give(scores if call.resident else to_host(scores))
        unit, centred = contiguous(_unit(pattern), np.float32), _centred(pixels, borders, np.float32)
        if large and fourier.has_room(call.gpu, centred.shape):
            with call.queue() as queue:
                return call.give(fourier.correlate(queue, unit, centred))
        return call.give(_by_kernel(call, unit, centred))


def _on_cpu(template: Array, image: Array, borders: list[tuple[int, int]]) -> Array:
    """The kernels centre the pixels as they read them, unless some are missing or huge."""
    from tiepoint.correlation.cpu.normxcorr import correlate

    padded = np.pad(image, borders) if any(map(any, borders)) else image
    if image.dtype == np.uint8:
        return correlate(template, contiguous(padded, np.uint8), _FLAT, level=128.0)
    pixels = contiguous(padded, np.float32 if np.can_cast(image.dtype, np.float32) else np.float64)
    low, high = float(pixels.min()), float(pixels.max())
    if low > -_SQUARABLE and high < _SQUARABLE:
        level, scale = level_and_scale(image.ravel())
        if max(high - level, level - low) <= _HUGE * scale and scale > 1 / _SQUARABLE:
            return correlate(template, pixels, _FLAT, level, scale)
    return _keeping_apart(partial(correlate, flat=_FLAT), template, _centred(image, borders))


def _unit(template: Array) -> Array:
    """The template with a mean of 0 and a norm of 1, or all 0 if it is flat."""
    halves = template.astype(np.float64, order="C") / 2  # whose differences cannot overflow
    centred = halves - halves[0, 0]
    if not centred.any():
        return centred
    centred /= np.abs(centred).max()
    centred -= centred.mean()
    return centred / np.sqrt((centred * centred).sum())


@driver_errors()
def _centred(image: Array, borders: list[tuple[int, int]], dtype: type = np.float64) -> Array:
    """The padded image about a typical value, so that an offset costs its sums no precision."""
    xp = array_module(image)
    floats = image.dtype.kind == "f"
    level, scale = level_and_scale(image[xp.isfinite(image)] if floats else image.ravel())
    padded = xp.pad(image, borders) if any(map(any, borders)) else image
    exact = dtype if image.itemsize <= 2 and not floats else np.float64
    with np.errstate(over="ignore"):
        centred = xp.subtract(padded, level, dtype=exact)
        centred /= scale
    if floats:
        centred = xp.where(xp.isfinite(padded), centred.clip(-_LARGEST, _LARGEST), np.nan)
    return contiguous(centred, dtype)


def _keeping_apart(correlate: Callable[[Array, Array], Array], template: Array, image: Array) -> Array:
    """Running sums and FFTs would spread a missing pixel, or a huge one's rounding, beyond its windows."""
    xp, peak = array_module(image), max(float(image.max()), -float(image.min()))
    if peak <= _HUGE:
        return correlate(template, image)
    missing = math.isnan(peak)
    apart = xp.isnan(image) if missing else abs(image) > peak / _HUGE
    others = _keeping_apart(correlate, template, xp.where(apart, 0, image))
    touched = window_sums(apart, template.shape)[0] > 0
    return xp.where(touched, np.float32(np.nan) if missing else correlate(template, image), others)


def _by_library(template: Array, image: Array) -> Array:
    xp = array_module(image)
    sums, _ = window_sums(image, template.shape)
    squares, magnitude = window_sums(image * image, template.shape)
    variance = squares - sums * sums / template.size
    variance[variance <= _FLAT * magnitude] = np.inf
    # The product wraps round only outside the offsets that are kept.
    shape = fourier.fast_shape(image.shape)
    products = xp.fft.irfft2(xp.fft.rfft2(image, shape) * xp.fft.rfft2(template, shape).conj(), shape)
    return (products[: len(sums), : sums.shape[1]] / xp.sqrt(variance)).clip(-1, 1).astype(np.float32)


def window_sums(values: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The sum in each window, and the size of the running sums, to which its rounding is proportional."""
    down = values.cumsum(0)
    bands = down[shape[0] - 1 :].copy()
    bands[1:] -= down[: -shape[0]]
    across = bands.cumsum(1)
    sums = across[:, shape[1] - 1 :].copy()
    sums[:, 1:] -= across[:, : -shape[1]]
    return sums, across[:, -1:] + down[shape[0] - 1 :].max(1, keepdims=True) * shape[1]


def _by_kernel(call: Call, template: Array, image: Array) -> Array:
    height, width = (int(side) for side in np.subtract(image.shape, template.shape) + 1)
    result = Field(0, np.float32, (height, width))
    tiles = ceil_div(height, _TILE_HEIGHT) * ceil_div(width, _TILE_WIDTH)
    with call.queue() as queue:
        scores = queue.allocate(result.end)
        arguments = (queue.borrow(template), *template.shape, queue.borrow(image), scores, height, width)
        queue.launch(_PROGRAM, "correlate_windows", tiles, _TILE_WIDTH * _TILE_HEIGHT, *arguments)
        return queue.export(scores, result)[0]
