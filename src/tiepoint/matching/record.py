"""`Matches`, and the tests that a match has passed."""

from dataclasses import dataclass
from typing import NamedTuple

from tiepoint.devices.device import Array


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
