"""`Fit`: a model and the matches that agree with it."""

from dataclasses import dataclass
from typing import Any

from tiepoint.devices.device import Array


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A model that was fitted to N matches. Its arrays are of the kind that the points were.

    Attributes:
        model: "homography", "affine", "similarity", "rigid", "translation" or "fundamental".
        matrix: (3, 3) float64, taking (x, y, 1) in a to b, or if fundamental to its epipolar line in b.
        inliers: (N,) bool: exactly the matches whose error under `matrix` is within the threshold.
        rms: The root mean square of the inliers' errors.
        iterations: How many samples were drawn.
        threshold: The largest error that an inlier may have.
    """

    model: str
    matrix: Array
    inliers: Array
    rms: float
    iterations: int
    threshold: float

    def __repr__(self) -> str:
        support = f"{int(self.inliers.sum())} of {len(self.inliers)} matches"
        return f"<Fit: {self.model}, {support}, rms {self.rms:.3g}>"

    def _report(self) -> tuple[dict[str, Any], list[str]]:
        """What a command stores of it, and the lines that it prints."""
        rows = self.matrix.tolist()
        return {"matrix": rows}, printed(rows)


def printed(rows: list[list[float]]) -> list[str]:
    """A matrix in columns."""
    return ["".join(f"{entry:15.7g}" for entry in row) for row in rows]
