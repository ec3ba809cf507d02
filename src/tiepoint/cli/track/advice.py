"""What ``tiepoint track`` says of a frame's lost points."""

import numpy as np
from numpy.typing import NDArray

from tiepoint.cli.track.options import How
from tiepoint.correlation.record import Status

# Low enough for particles and for land. Chance matches score more, but validation loses them.
_LOW_SCORE = 0.3
# These all say that no good match was found.
_UNMATCHED = [Status.LOW_SCORE, Status.NOT_CONVERGED, Status.OUTLIER]
_CAUSES = {
    Status.EDGE: "their subsets lie beyond the reference, or have left the frame. Check that the points are "
    "x and y in pixels, or try a smaller --subset",
    Status.MASKED: "they are masked out. A mask must be white on the specimen",
    Status.NO_TEXTURE: "their subsets, or the frame there, are blank or only striped. Check the exposure, "
    "or try a larger --subset",
    Status.MISSING_PIXELS: "their subsets meet pixels that are NaN. Try a smaller --subset",
    Status.AMBIGUOUS: "the pattern repeats, so other places match as well. Try a --search of less than half "
    "its period, or a --subset large enough to hold some irregularity",
    Status.SATURATED: "glare has clipped their subsets. Try a larger --subset, or film with less exposure",
    Status.EPIPOLAR: "their two views do not meet. Check the calibration, and that the cameras are in step",
}


def summary(counts: NDArray[np.intp]) -> str:
    """How many points were solved, and why the others were lost."""
    lost = ", ".join(f"{counts[status]:,} {status}" for status in Status if status and counts[status])
    return f"{counts[Status.OK]:,} of {counts.sum():,} points solved" + (f" (lost: {lost})" if lost else "")


def advice(status: NDArray[np.uint8], score: NDArray[np.float32], how: How, is_first: bool) -> str:
    """The commonest reason why a frame's points are lost, and the options that may help."""
    unmatched = np.isin(status, _UNMATCHED)
    if not (status == Status.OK).any():  # then nothing says that a match which ran off the frame was true
        unmatched |= (status == Status.EDGE) & (score != 0)
    counts = np.bincount(status[~unmatched], minlength=len(Status))
    if counts[commonest := max(_CAUSES, key=lambda one: counts[one])] > unmatched.sum():
        return _CAUSES[commonest]
    usual = float(np.median(score[unmatched]))
    cause = "their matches do not settle, or disagree with their neighbours"
    if usual < how.min_score:
        cause = f"their best matches score about {usual:.2f}, and --min-score is {how.min_score:g}"
    remedies = {
        f"--min-score {_LOW_SCORE} for particles or a natural scene": how.min_score > max(usual, _LOW_SCORE),
        "--highpass 5 if the light is uneven or has changed": how.highpass is None,
        "--update 0.9 if the pattern changes from frame to frame": not (is_first or how.update),
        "--refine affine if it stretches or turns": how.refine in ("peak", "translation"),
        "a larger --subset or --search": True,
    }
    *first, last = (remedy for remedy, applies in remedies.items() if applies)
    return f"{cause}. Try {'; '.join([*first, f'or {last}' if first else last])}"
