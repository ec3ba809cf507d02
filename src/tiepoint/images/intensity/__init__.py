"""Intensity: the float32 grey image that detectors see, on which the value range spans 0..255.

Colour becomes grey by the ITU-R 601 weights; uint8 colour is rounded to uint8 as Pillow does it, so that an
array gives what its file gives. Intensity is a multiple of 1/256, which keeps sixteen bits and lets copies
of an image in different dtypes come out equal. Pixels that are not finite, and masked out, become 0.

The percentiles that stand in for a missing range are exact. They come from a radix selection: a device
counts one digit of each pixel's order-preserving key, and the host narrows the search by that digit.
"""

import warnings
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
# An end of the range is a no-data value if it leaves the other pixels less than this share. Values such as
# -9999 and 65535 are suspect at once, while a plain backdrop of 0 is not.
_SHARE_BESIDE_EXTREME, _SHARE_BESIDE_PLAIN, _PLAIN = 1 / 2, 1 / 16, (-99, 9999)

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
    if high <= low:
        return _values_at([0, last], first_digits, count_digits)
    _warn_of_no_data(low, high, tail, first_digits, count_digits)
    return low, high


def _warn_of_no_data(
    low: float, high: float, tail: int, counts: NDArray[Any], count_digits: CountDigits
) -> None:
    """Look for one value at an end of the range, with a wide gap between it and all the others."""
    running = counts[0].cumsum()
    last = int(running[-1]) - 1
    low_digit, high_digit = running.searchsorted([tail, last - tail], "right").tolist()
    if low_digit == high_digit:
        return
    above_low, below_high = int(running[low_digit]), int(running[high_digit - 1]) - 1
    # The rank of the innermost pixel with an end's first digit, and that of the others' own percentile.
    ends = (low, high, above_low - 1, above_low + tail), (high, low, below_high + 1, below_high - tail)
    for end, other_end, innermost, beyond in ends:
        share = _SHARE_BESIDE_PLAIN if _PLAIN[0] < end < _PLAIN[1] else _SHARE_BESIDE_EXTREME
        # The first digit alone rules out nearly every image, without another pass over the pixels.
        digit = int(running.searchsorted(beyond, "right")) + (end == low)
        if (
            not tail < beyond < last - tail
            or (other_end - _value(digit << _SHIFTS[0])) / (other_end - end) >= share
        ):
            continue
        plateau, nearest = _values_at([innermost, beyond], counts, count_digits)
        if plateau == end and 0 < (other_end - nearest) / (other_end - end) < share:
            warnings.warn(
                f"the image holds {end:g}, far from its other values, which leaves those little contrast; "
                "if it stands for no data, leave such pixels out with mask=, or else give value_range=",
                stacklevel=2,
            )


def _values_at(ranks: list[int], counts: NDArray[Any], count_digits: CountDigits) -> tuple[float, float]:
    prefixes = [0, 0]
    for shift in _SHIFTS:
        counts = counts if shift == _SHIFTS[0] else count_digits(shift, *prefixes)
        for end, running in enumerate(counts.cumsum(axis=1)):
            digit = int(running.searchsorted(ranks[end], "right"))
            ranks[end] -= int(running[digit] - counts[end, digit])
            prefixes[end] = prefixes[end] << DIGIT_BITS | digit
    return _value(prefixes[0]), _value(prefixes[1])


def _value(key: int) -> float:
    return float(np.uint32(key ^ (0x8000_0000 if key >> 31 else 0xFFFF_FFFF)).view(np.float32))


def _not_finite(frame: Frame) -> InputError:
    bad = ~np.isfinite(np.atleast_3d(to_host(frame.pixels))[..., :3]).all(axis=2)
    if frame.mask is not None:
        bad &= to_host(frame.mask)
    y, x = np.unravel_index(bad.argmax(), bad.shape)
    return InputError(
        f"the pixel at x={x}, y={y} is NaN, infinite or beyond float32 ({bad.sum():,} in all); "
        "replace such pixels, or leave them out with mask="
    )
