"""Intensity: the float32 grey image that detectors see, on which the value range spans 0..255.

Colour becomes grey by the ITU-R 601 weights; uint8 colour is rounded to uint8 as Pillow does it, so that an
array gives what its file gives. Intensity is a multiple of 1/256, which keeps sixteen bits and lets copies
of an image in different dtypes come out equal. Pixels that are not finite, and masked out, become 0.

The percentiles that stand in for a missing range are exact. They come from a radix selection: a device
counts one digit of each pixel's order-preserving key, and the host narrows the search by that digit.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.call import to_host
from tiepoint.errors import InputError
from tiepoint.images.frame import Frame

# In 65536ths.
RED, GREEN, BLUE = 19595, 38470, 7471
STEPS = 256
# Far beyond any real outlier, and low enough that a product of three differences is a finite float32.
LIMIT = 1e9
DIGIT_BITS = 11
DIGITS = 1 << DIGIT_BITS

_TAIL = 1e-4
# Keys are 33 bits long, to make three digits. Infinities and NaN have these first digits.
_SHIFTS = (22, 11, 0)
_NOT_FINITE = [0, 1, 1022, 1023]

CountDigits = Callable[[int, int, int], NDArray[Any]]
"""For a shift and two prefixes, (2, DIGITS) counts of the digit at that shift among the unmasked pixels
whose key starts with each prefix."""


def offset_and_gain(frame: Frame, count_digits: CountDigits) -> tuple[float, float]:
    """The numbers in ``intensity * STEPS = (grey - offset) * gain``. Checks that the pixels are finite."""
    if frame.value_range is not None and frame.pixels.dtype.kind != "f":
        low, high = frame.value_range
    else:
        first_digits = count_digits(_SHIFTS[0], 0, 0)
        if first_digits[0, _NOT_FINITE].any():
            raise _not_finite(frame)
        low, high = frame.value_range or _own_range(first_digits, count_digits)
    return low, min(255 * STEPS / (high - low), 1e38) if high > low else 0.0


def _own_range(first_digits: NDArray[Any], count_digits: CountDigits) -> tuple[float, float]:
    last = int(first_digits[0].sum()) - 1
    if last < 0:
        return 0.0, 0.0
    tail = int(last * _TAIL)
    low, high = _values_at([tail, last - tail], first_digits, count_digits)
    return (low, high) if high > low else _values_at([0, last], first_digits, count_digits)


def _values_at(ranks: list[int], counts: NDArray[Any], count_digits: CountDigits) -> tuple[float, float]:
    prefixes = [0, 0]
    for shift in _SHIFTS:
        counts = counts if shift == _SHIFTS[0] else count_digits(shift, *prefixes)
        for end, running in enumerate(counts.cumsum(axis=1)):
            digit = int(running.searchsorted(ranks[end], "right"))
            ranks[end] -= int(running[digit] - counts[end, digit])
            prefixes[end] = prefixes[end] << DIGIT_BITS | digit
    bits = [key ^ (0x8000_0000 if key >> 31 else 0xFFFF_FFFF) for key in prefixes]
    low, high = np.array(bits, np.uint32).view(np.float32).tolist()
    return low, high


def _not_finite(frame: Frame) -> InputError:
    bad = ~np.isfinite(np.atleast_3d(to_host(frame.pixels))[..., :3]).all(axis=2)
    if frame.mask is not None:
        bad &= to_host(frame.mask)
    y, x = np.unravel_index(bad.argmax(), bad.shape)
    return InputError(
        f"the pixel at x={x}, y={y} is NaN, infinite or beyond float32 ({bad.sum():,} in all); "
        "replace such pixels, or leave them out with mask="
    )
