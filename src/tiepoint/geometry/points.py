"""A caller's matches: checked, and copied to the host as float64."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.call import Call, as_array, contiguous, to_host
from tiepoint.devices.cpu.jit import f64, kernel
from tiepoint.devices.cpu.signatures import In2, Out2
from tiepoint.devices.cpu.simd import load_one
from tiepoint.devices.device import Array
from tiepoint.errors import InputError
from tiepoint.geometry.arena import Empty
from tiepoint.geometry.constants import MAX_MATCHES
from tiepoint.geometry.model import Matched
from tiepoint.primitives.points import as_points

# For arrays of no more bytes, waiting for a download takes longer than the download.
_SMALL_BYTES = 1 << 20

_Real = TypeVar("_Real", np.float32, np.float64)


def check_count(count: int) -> None:
    """Refuse more matches than a search can take."""
    if count > MAX_MATCHES:
        raise InputError(f"{count:,} matches are too many; give the best {MAX_MATCHES:,} at most")


def checked_matches(
    call: Call, xy_a: Any, xy_b: Any, quality: Any = None, empty: Empty = np.empty, rows: int = 5
) -> Matched:
    """A copy of the caller's matches, with any further rows left empty, or InputError."""
    a, b = as_points("xy_a", xy_a), as_points("xy_b", xy_b)
    if (count := len(a)) != len(b):
        raise InputError(f"xy_a has {count} points and xy_b has {len(b)}; give a row of each for every match")
    check_count(count)
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        a, b = _on_host(call, a, b)
    points = empty((rows, count), np.float64)
    dtype = np.float32 if a.dtype == b.dtype == np.float32 else np.float64
    try:
        _copy_finite(contiguous(a, dtype), contiguous(b, dtype), points)
    except FloatingPointError:
        row, coordinate = np.argwhere(~np.isfinite(points[:4].T))[0]
        raise InputError(
            f"xy_{'aabb'[coordinate]} is not finite in row {row}; leave that match out"
        ) from None
    if quality is not None:
        points[4] = _checked_quality(quality, count)
    return Matched(points, quality is not None)


@kernel
def _copy_finite(a: In2[_Real], b: In2[_Real], points: Out2[f64]) -> None:
    finite = True
    for row, xy in ((0, a), (2, b)):
        for i in range(len(xy)):
            x, y = load_one(xy, 2 * i), load_one(xy, 2 * i + 1)
            points[row, i], points[row + 1, i] = x, y
            finite &= (abs(x) < np.inf) & (abs(y) < np.inf)
    if not finite:
        raise FloatingPointError


def is_at_hand(call: Call, array: Array) -> bool:
    """Whether an array is small, in one piece, and on the call's GPU."""
    here = call.resident and not isinstance(array, np.ndarray) and array.data.device_id == call.device.index
    return here and array.flags.c_contiguous and 0 < array.nbytes <= _SMALL_BYTES


def _on_host(call: Call, *arrays: Array) -> list[NDArray[Any]]:
    """Small arrays on the call's GPU come down together."""
    if not all(is_at_hand(call, array) for array in arrays):
        return list(map(to_host, arrays))
    with call.queue() as queue:
        copies = [np.ndarray(xy.shape, xy.dtype, queue.gpu.pinned(xy.nbytes)) for xy in arrays]
        for pinned, xy in zip(copies, arrays, strict=True):
            queue.download(pinned, queue.borrow(xy))
        return copies


def _checked_quality(quality: Any, count: int) -> NDArray[Any]:
    values = to_host(as_array("quality", quality))
    if values.shape != (count,):
        raise InputError(f"quality must have a number for each of the {count} matches, not {values.shape}")
    if np.count_nonzero(missing := np.isnan(values)):
        raise InputError(f"quality is NaN in row {missing.argmax()}; give every match a number")
    return values
