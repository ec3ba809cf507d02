"""`Tracks`, and why a point may be lost."""

from dataclasses import dataclass
from enum import IntEnum

from tiepoint.devices.device import Array


class Status(IntEnum):
    """What became of a point. The numbers are stored in files, and never change.

    Attributes:
        OK: It was solved.
        EDGE: Its subset does not fit in the reference, or has left the deformed image.
        MASKED: It is masked out, or too little of its subset is not.
        NO_TEXTURE: Its subset, or all of the search window, is flat or varies in one direction only.
        LOW_SCORE: The best match scores below `min_score`.
        NOT_CONVERGED: The refinement did not settle, or the scores have no peak within the search.
        MISSING_PIXELS: It lies on a NaN or infinite pixel, or its subset has moved onto one.
        OUTLIER: Its match is not borne out by its neighbours.
        AMBIGUOUS: Another place matches about as well, as in a pattern that repeats.
        SATURATED: Glare has clipped its subset, and what is left does not fix its motion.
        EPIPOLAR: In stereo, the rays of its two views miss each other.
    """

    OK = 0
    EDGE = 1
    MASKED = 2
    NO_TEXTURE = 3
    LOW_SCORE = 4
    NOT_CONVERGED = 5
    MISSING_PIXELS = 6
    OUTLIER = 7
    AMBIGUOUS = 8
    SATURATED = 9
    EPIPOLAR = 10

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


@dataclass(frozen=True, eq=False, repr=False)
class Tracks:
    """Where points went, a row each. The point at `xy` in the reference is at ``xy + displacement``.

    Attributes:
        xy: (N, 2) float64 positions in the reference, as given.
        displacement: (N, 2) float64 in pixels, NaN where the point is lost.
        gradient: (N, 2, 2) float32; ``gradient[n, i, j]`` is ∂uᵢ/∂xⱼ. NaN where the point is lost. With
            "peak" and "translation", which do not measure it, it is that of the guess, or 0.
        score: (N,) float32 zero-mean normalised correlation, -1..1; 0 where there was nothing to compare.
        status: (N,) uint8 values of `Status`.
        sigma: (N,) float32: the standard error of u and of v, as their root mean square, in pixels. NaN
            where the point is lost, and with "peak". None in tracks from a source that does not estimate it.
    """

    xy: Array
    displacement: Array
    gradient: Array
    score: Array
    status: Array
    sigma: Array | None = None

    @property
    def ok(self) -> Array:
        """(N,) bool: which points were solved."""
        return self.status == int(Status.OK)

    def __len__(self) -> int:
        return len(self.xy)

    def __repr__(self) -> str:
        return f"<Tracks: {int(self.ok.sum())} of {len(self)} points solved>"
