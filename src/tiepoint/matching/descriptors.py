"""The sets of descriptors of a call: taken from Features or arrays, and checked against each other."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint import checks
from tiepoint.devices.call import Call, contiguous
from tiepoint.devices.device import Array, DeviceLike
from tiepoint.errors import InputError
from tiepoint.features.record import METRICS, POOLED, Features
from tiepoint.matching.measures import Measure, choose_measure

MAX_WIDTH = 4096
MAX_ROWS = 1 << 29  # kernels number the rows of both sets together, in int32
MAX_VALUE = 1e16  # of a float, so that no sum of squares overflows

# For a trait in which two sets differ: the first's name and value, then the other's.
_DIFFERENCES = {
    "kind": "{} has {} descriptors and {} has {}; extract both in the same way",
    "metric": "name the metric: {0} and {2} bring {1} and {3}",
    "width": "descriptors of {} are {} wide and those of {} {}; extract both in the same way",
    "type": "descriptors of {} are {} and those of {} {}; bring both to one type and scale",
}


class Descriptors(NamedTuple):
    """One set: its name in errors, C-contiguous (N, D) `rows`, and (N, 2) positions if it was Features."""

    name: str
    rows: Array
    xy: Array | None


class DescriptorSets:
    """Takes in the sets of one call. Those given here choose its device and metric, and all must be alike.

    Attributes:
        measure: Known, like `width`, once a set has been taken.
    """

    measure: Measure
    width: int

    def __init__(self, device: DeviceLike, metric: str | None, sets: dict[str, Features | Array]) -> None:
        self._first: dict[str, tuple[str, Any]] = {}
        self._form: object = None  # of the last set, which need not be checked again
        self._metric_is_named = metric is not None
        self.call = Call(device, *map(self._descriptors, sets, sets.values()))
        if metric is None and "metric" not in self._first:
            raise InputError("name the metric, such as metric='l2': these descriptors bring none")
        self._metric = checks.choice(
            "metric", self._first["metric"][1] if metric is None else metric, METRICS
        )

    def take(self, name: str, given: Features | Array) -> Descriptors:
        """A set as the measure needs it. A GPU checks the values of floats itself, as it packs them."""
        rows = self.call.take(name, self._descriptors(name, given))
        if (form := (rows.dtype, rows.shape[1:])) != self._form:
            self._check_form(name, rows)
            self._form = form
        if len(rows) > MAX_ROWS:
            raise InputError(
                f"{name} has {len(rows):,} descriptors; split it into sets of at most {MAX_ROWS:,}"
            )
        rows = contiguous(rows, np.float32 if self.measure.on_floats else np.uint8)
        if self.call.gpu is None and self.measure.on_floats:
            refuse_rows(name, ~(np.abs(rows) <= MAX_VALUE).all(axis=1))
        xy = contiguous(self.call.take("xy", given.xy), np.float32) if isinstance(given, Features) else None
        return Descriptors(name, rows, xy)

    def _same(self, trait: str, name: str, value: Any) -> None:
        first = self._first.setdefault(trait, (name, value))
        if value != first[1]:
            raise InputError(_DIFFERENCES[trait].format(*first, name, value))

    def _descriptors(self, name: str, given: Any) -> Any:
        if not isinstance(given, Features):
            return given
        if given.descriptors is None:
            raise InputError(f"{name} has no descriptors; compute them with an extractor's describe")
        self._same("kind", name, given.kind.removeprefix(POOLED))
        if given.metric and not self._metric_is_named:
            self._same("metric", name, given.metric)
        return given.descriptors

    def _check_form(self, name: str, rows: Array) -> None:
        of_bytes = rows.dtype == np.uint8
        if rows.ndim != 2:
            raise InputError(f"{name} must be Features or descriptors of the shape (N, D), not {rows.shape}")
        if not of_bytes and self._metric.startswith("hamming"):
            raise InputError(
                f"for {self._metric}, descriptors of {name} must be bits packed in uint8, not {rows.dtype}; "
                "numpy.packbits packs them"
            )
        if not of_bytes and rows.dtype.kind != "f":
            raise InputError(f"descriptors of {name} must be uint8 or float, not {rows.dtype}; convert them")
        self.measure, self.width = choose_measure(self._metric, of_bytes), rows.shape[1]
        if not 1 <= self.width <= MAX_WIDTH:
            raise InputError(f"descriptors of {name} must be 1 to {MAX_WIDTH:,} wide, not {self.width:,}")
        self._same("width", name, self.width)
        self._same("type", name, "uint8" if of_bytes else "float")


def take_pair(
    device: DeviceLike, metric: str | None, **given: Features | Array
) -> tuple[Call, Measure, Descriptors, Descriptors]:
    """The call, the measure and two sets, which are given by the names that errors should use."""
    sets = DescriptorSets(device, metric, given)
    a, b = map(sets.take, given, given.values())
    return sets.call, sets.measure, a, b


def is_pooled(given: Features | Array) -> bool:
    """Whether a set holds one point several times, as those of `Tilted` do."""
    return isinstance(given, Features) and given.kind.startswith(POOLED)


def refuse_rows(name: str, unusable: NDArray[np.bool_]) -> None:
    """Raise if any row is marked as having a value beyond `MAX_VALUE`."""
    if unusable.any():
        raise InputError(
            f"row {unusable.argmax()} of {name} has a value that is NaN, infinite or beyond ±{MAX_VALUE:g}; "
            "leave that row out"
        )
