"""`Matches`, and the tests that a match has passed."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.device import Array
from tiepoint.errors import InputError

MAX_NEIGHBOURS = 100_000_000  # 1.2 GB of results


@dataclass(frozen=True, eq=False, repr=False)
class Matches:
    """Rows of a with their nearest rows of b, in the order of a, as the kind of array that was matched.

    Attributes:
        pairs: (M, 2) int64 rows of a and of b.
        distance: (M,) float32 distances between the two descriptors.
        ratio: (M,) float32 distances over those to the second nearest row of b: lower is less ambiguous.
            It is 1 where both are 0, and where there is no second row.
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


class Filters(NamedTuple):
    """What a match must pass. Limits are compared in float32; an infinite one passes everything."""

    ratio: float
    max_distance: float
    mutual: bool
    lone_ratio: float = 1.0  # the ratio of a match that has no second candidate


def list_offsets(counts: NDArray[Any]) -> NDArray[np.int64]:
    """Where each query's neighbours start in the result of a radius search, and where the last end."""
    offsets = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
    if offsets[-1] > MAX_NEIGHBOURS:
        raise InputError(
            f"{offsets[-1]:,} pairs lie within the radius, and a result holds at most {MAX_NEIGHBOURS:,}; "
            "use a smaller radius, fewer queries in a call, or knn"
        )
    return offsets
