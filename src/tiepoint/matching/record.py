"""What searches return, and the tests that a match has passed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tiepoint import checks
from tiepoint.devices.call import Call
from tiepoint.devices.device import Array
from tiepoint.features.record import chosen_rows

_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False, repr=False)
class Matches:
    """Rows of a with their nearest rows of b, in the order of a, as the kind of array that was matched.

    ``matches[rows]`` takes a subset by indices, a slice or a boolean mask such as `Fit.inliers`.

    Attributes:
        pairs: (M, 2) int64 rows of a and of b.
        distance: (M,) float32 distances between the two descriptors.
        ratio: (M,) float32 distances over those to the second nearest row of b: lower is less ambiguous.
            It is 1 where both are 0 or b has no second row, and 0 where a guide or a mask leaves none.
        xy_a: (M, 2) float32 positions in a, or None if a was not `Features`.
        xy_b: The same for b.
    """

    pairs: Array
    distance: Array
    ratio: Array
    xy_a: Array | None = None
    xy_b: Array | None = None

    def __len__(self) -> int:
        return len(self.pairs)

    def __repr__(self) -> str:
        return f"<Matches: {len(self)} pairs>"

    def __getitem__(self, rows: Any) -> "Matches":
        chosen = chosen_rows(rows, len(self), "matches")
        columns: dict[str, Any] = vars(self)
        return Matches(**{name: one if one is None else one[chosen] for name, one in columns.items()})


def no_columns() -> list[Array]:
    """The columns of no matches."""
    return [np.empty((0, 2), np.int64), *np.empty((2, 0), np.float32), *np.empty((2, 0, 2), np.float32)]


def as_matches(call: Call, columns: Sequence[Array], has_xy_a: bool, has_xy_b: bool) -> Matches:
    """Five columns as the caller's kind of array, without the positions of a side that has none."""
    pairs, distance, ratio, xy_a, xy_b = columns
    positions = call.give(xy_a) if has_xy_a else None, call.give(xy_b) if has_xy_b else None
    return Matches(call.give(pairs), call.give(distance), call.give(ratio), *positions)


class Filters(NamedTuple):
    """What a match must pass. Limits are compared in float32; an infinite one passes everything."""

    ratio: float
    max_distance: float
    mutual: bool
    lone_ratio: float = 1.0  # the ratio of a match that has no second candidate


def checked_distance(name: str, value: float) -> float:
    """A limit on distances, within the range of float32."""
    return min(checks.number(name, value, 0), _LARGEST_FLOAT32)


def checked_filters(ratio: float | None, max_distance: float | None, mutual: bool) -> Filters:
    """The filters for a caller's options."""
    return Filters(
        math.inf if ratio is None else checks.number("ratio", ratio, 0, 1, above=True),
        math.inf if max_distance is None else checked_distance("max_distance", max_distance),
        checks.flag("mutual", mutual),
    )
