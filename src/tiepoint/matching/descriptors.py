"""The two sets of descriptors of a call: taken from Features or arrays, and checked against each other."""

from typing import Any, NamedTuple

import numpy as np

from tiepoint import checks
from tiepoint.devices.call import Call, contiguous
from tiepoint.devices.device import Array, DeviceLike
from tiepoint.errors import InputError
from tiepoint.features.record import Features
from tiepoint.matching.measures import Measure, choose_measure

METRICS = ("l2", "hamming", "hamming2")
MAX_WIDTH = 4096
MAX_ROWS = 1 << 29  # kernels number the rows of both sets together, in int32


class Descriptors(NamedTuple):
    """One set: C-contiguous (N, D) `rows`, and their (N, 2) positions if they came as Features."""

    rows: Array
    xy: Array | None


def take_pair(
    device: DeviceLike, metric: str | None, **sets: Features | Array
) -> tuple[Call, Measure, Descriptors, Descriptors]:
    """The call for two sets, which are given by the names that errors should use, and the sets checked."""
    (name_a, a), (name_b, b) = sets.items()
    rows_a, rows_b = _rows(name_a, a), _rows(name_b, b)
    if isinstance(a, Features) and isinstance(b, Features) and a.kind != b.kind:
        raise InputError(
            f"{name_a} has {a.kind} descriptors and {name_b} has {b.kind}; extract both in the same way"
        )
    measure = choose_measure(_check_metric(metric, a, b), True)
    call = Call(device, rows_a, rows_b)
    rows_a, rows_b = _take(call, name_a, rows_a), _take(call, name_b, rows_b)
    if rows_a.shape[1] != rows_b.shape[1]:
        raise InputError(
            f"descriptors of {name_a} are {rows_a.shape[1]} wide and those of {name_b} {rows_b.shape[1]}; "
            "extract both in the same way"
        )
    return call, measure, Descriptors(rows_a, _positions(call, a)), Descriptors(rows_b, _positions(call, b))


def _rows(name: str, given: Any) -> Any:
    if not isinstance(given, Features):
        return given
    if given.descriptors is None:
        raise InputError(f"{name} has no descriptors; compute them with an extractor's describe")
    return given.descriptors


def _positions(call: Call, given: Any) -> Array | None:
    return contiguous(call.take("xy", given.xy), np.float32) if isinstance(given, Features) else None


def _check_metric(metric: str | None, *sets: Any) -> str:
    if metric is None:
        brought = sorted({given.metric for given in sets if isinstance(given, Features) and given.metric})
        if len(brought) != 1:
            reason = f"the features differ in it ({' and '.join(brought)})" if brought else "these bring none"
            raise InputError(f"name the metric, such as metric='l2': {reason}")
        metric = brought[0]
    return checks.choice("metric", metric, METRICS)


def _take(call: Call, name: str, given: Any) -> Array:
    rows = call.take(name, given)
    if rows.ndim != 2:
        raise InputError(f"{name} must be Features or descriptors of the shape (N, D), not {rows.shape}")
    if rows.dtype != np.uint8:
        raise InputError(
            f"descriptors of {name} must be uint8, not {rows.dtype}; scale them to 0..255, round and convert"
        )
    count, width = rows.shape
    if not 1 <= width <= MAX_WIDTH:
        raise InputError(f"descriptors of {name} must be 1 to {MAX_WIDTH:,} wide, not {width:,}")
    if count > MAX_ROWS:
        raise InputError(f"{name} has {count:,} descriptors; split it into sets of at most {MAX_ROWS:,}")
    return contiguous(rows, np.uint8)
