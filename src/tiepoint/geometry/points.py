"""Matched points: checked, and normalised so that float32 serves wherever their origin lies."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.call import Call, as_array, to_host
from tiepoint.devices.device import Array
from tiepoint.devices.sizes import ceil_div, round_up
from tiepoint.errors import InputError, NoFitError
from tiepoint.geometry.constants import LANES, MAX_MATCHES
from tiepoint.geometry.model import Doubles, Floats, Normalisation
from tiepoint.primitives.points import as_points

# How many points are looked at to choose a normalisation.
_QUANTILE_SAMPLE = 64
# For arrays of no more bytes, waiting for a download takes longer than the download.
_SMALL_BYTES = 1 << 20


class Matched(NamedTuple):
    """Matches on the host: (5, N) rows of xa, ya, xb, yb and ones, and their order by falling quality."""

    points: Doubles
    order: NDArray[np.intp] | None


def checked_matches(call: Call, xy_a: Any, xy_b: Any, quality: Any = None) -> Matched:
    """A copy of the caller's matches, or InputError."""
    a, b = _on_host(call, as_points("xy_a", xy_a), as_points("xy_b", xy_b))
    if (count := len(a)) != len(b):
        raise InputError(f"xy_a has {count} points and xy_b has {len(b)}; give a row of each for every match")
    if count > MAX_MATCHES:
        raise InputError(f"{count:,} matches are too many; give the best {MAX_MATCHES:,} at most")
    points = np.empty((5, count))
    points[:2], points[2:4], points[4] = a.T, b.T, 1.0
    if np.count_nonzero(finite := np.isfinite(points)) < finite.size:
        row, coordinate = np.argwhere(~finite.T)[0]
        raise InputError(f"xy_{'aabb'[coordinate]} is not finite in row {row}; leave that match out")
    return Matched(points, None if quality is None else _best_first(quality, count))


def _on_host(call: Call, *arrays: Array) -> list[NDArray[Any]]:
    """Small arrays on the call's GPU come down together."""

    def qualifies(array: Array) -> bool:
        here = not isinstance(array, np.ndarray) and array.data.device_id == call.device.index
        return here and array.flags.c_contiguous and 0 < array.nbytes <= _SMALL_BYTES

    if not call.resident or not all(map(qualifies, arrays)):
        return [array if isinstance(array, np.ndarray) else array.get() for array in arrays]
    with call.queue() as queue:
        copies = [np.ndarray(xy.shape, xy.dtype, queue.gpu.pinned(xy.nbytes)) for xy in arrays]
        for pinned, xy in zip(copies, arrays, strict=True):
            queue.download(pinned, queue.borrow(xy))
        return copies


def _best_first(quality: Any, count: int) -> NDArray[np.intp]:
    values = to_host(as_array("quality", quality)).astype(np.float64)
    if values.shape != (count,):
        raise InputError(f"quality must have a number for each of the {count} matches, not {values.shape}")
    if np.isnan(values).any():
        raise InputError(f"quality is NaN in row {np.isnan(values).argmax()}; give every match a number")
    return np.argsort(-values, kind="stable")


def normalisations_of(points: Doubles) -> tuple[Normalisation, Normalisation]:
    """Normalisations for a and b. They come from quantiles, which a few wild points cannot move."""
    ranked = points[:4, :: ceil_div(points.shape[1], _QUANTILE_SAMPLE)].copy()
    ranked.sort()
    trimmed = ranked.shape[1] // 8
    low, high = ranked[:, trimmed].tolist(), ranked[:, -1 - trimmed].tolist()
    normalisations = []
    for name, x, y in (("xy_a", 0, 1), ("xy_b", 2, 3)):
        size = max(high[x] - low[x], high[y] - low[y]) or float(np.ptp(points[x : y + 1], axis=1).max())
        if not size:
            raise NoFitError(f"all the points of {name} are equal; a fit needs points that are spread out")
        normalisations.append(Normalisation((low[x] + high[x]) / 2, (low[y] + high[y]) / 2, size))
    return normalisations[0], normalisations[1]


def normalised(points: Doubles, a: Normalisation, b: Normalisation) -> Doubles:
    """The points, normalised."""
    per_a, per_b = 1 / a.size, 1 / b.size
    change = np.array((a.x, a.y, b.x, b.y, 0.0, per_a, per_a, per_b, per_b, 1.0)).reshape(2, 5, 1)
    moved: Doubles = points - change[0]
    moved *= change[1]
    return moved


def for_kernels(points: NDArray[Any]) -> Floats:
    """Normalised points as float32, padded to whole vectors with NaN, which agrees with no model."""
    count = points.shape[1]
    padded = np.empty((4, round_up(count, LANES)), np.float32)
    padded[:, :count], padded[:, count:] = points[:4], np.nan
    return padded
