"""`track`: the motion of points between two images."""

import numpy as np
from numpy.typing import NDArray

from tiepoint.correlation.boxes import Flags
from tiepoint.correlation.guesses import Guess, take_guess
from tiepoint.correlation.picture import Picture, take_grey, take_mask, take_picture
from tiepoint.correlation.plans import borrow_plan
from tiepoint.correlation.record import Tracks
from tiepoint.correlation.settings import Settings, Subset
from tiepoint.correlation.solver import masked_reference
from tiepoint.devices.call import Call, contiguous, to_host
from tiepoint.devices.device import Array, DeviceLike
from tiepoint.errors import InputError, NoFitError
from tiepoint.features.sift.options import SIFT
from tiepoint.geometry.models.homography import HOMOGRAPHY
from tiepoint.primitives.points import as_points
from tiepoint.two_view.pair import DEFAULT_RATIO, View, fit_options, relate


def track(
    reference: Array,
    deformed: Array,
    points: Array,
    *,
    subset: Subset = 31,
    search: int = 10,
    guess: Guess = None,
    refine: str = "affine",
    smooth: float = 0.7,
    mask: Array | None = None,
    min_score: float = 0.8,
    validate: bool = True,
    highpass: float | None = None,
    device: DeviceLike = "auto",
) -> Tracks:
    """Find where the patch around each point of one image lies in another.

    Args:
        reference: (H, W) or (H, W, 3|4), of any real dtype. Brightness and contrast do not matter.
        deformed: The same, of any size.
        points: (N, 2) as (x, y) in the reference: from `grid`, or anywhere. A NaN point is lost.
        subset: The side of a point's patch in pixels, or its (width, height); odd.
        search: How many pixels each way from the guess to look. 0 refines the guess as it is.
        guess: The motion to start from: (N, 2) displacements or one (2,) for all, earlier `Tracks` of these
            points, a 3 × 3 matrix from the reference to the deformed image, or "features" to find such a
            matrix from SIFT matches. Points that it leaves NaN start from no motion.
        refine: "peak" fits a quadratic to the scores of the search. "translation", "affine" and "quadratic"
            fit that shape of motion to the pixels, and are some ten times as accurate.
        smooth: The sigma in pixels of a Gaussian that both images pass before those three, against bias.
        mask: (H, W); only the reference's pixels where it is non-zero are used.
        min_score: A point whose correlation is lower is lost.
        validate: Whether to test the points against rival peaks, their neighbours and glare, and to seek lost
            regions anew. Without it, the score alone decides.
        highpass: The sigma in pixels of a blur to take from both images first, against shading and glare.
        device: Where to compute.

    Raises:
        NoFitError: `guess` is "features", and the images' features do not match.

    Example:
        >>> image = np.random.default_rng(0).random((80, 80))
        >>> track(image, np.roll(image, (2, 3), (0, 1)), [[40, 40]]).displacement.round(2)
        array([[3., 2.]])
    """
    settings = Settings(subset, search, refine, smooth, min_score, validate=validate, highpass=highpass)
    call = Call(device, reference, deformed, points)
    xy = contiguous(as_points("points", call.take("points", points)), np.float64)
    grey = take_grey(call, "reference", reference)
    flags = take_mask(mask, grey.shape)
    first, second = take_picture(grey, flags), take_picture(take_grey(call, "deformed", deformed))
    if isinstance(guess, str):
        guess = matrix_from_features(call, guess, first, second, flags)
    with borrow_plan(call, settings, grey.shape, second.pixels.shape, len(xy)) as plan:
        start = masked_reference(settings, first, xy, flags, take_guess(guess, xy, settings.terms))
        return plan.solver(call, start).solve(second)[0]


def matrix_from_features(
    call: Call, guess: str, reference: Picture, deformed: Picture, mask: Flags | None
) -> NDArray[np.float64]:
    """The homography between two pictures, for the guess "features"."""
    if guess != "features":
        raise InputError(f"guess must be displacements, Tracks, a 3 × 3 matrix or 'features', not {guess!r}")
    views = View("the reference", reference.pixels, mask), View("the deformed image", deformed.pixels)
    fit = relate(views, SIFT(), DEFAULT_RATIO, HOMOGRAPHY, fit_options(HOMOGRAPHY), call.device).fit
    if isinstance(fit, NoFitError):
        raise NoFitError(f"the features give no guess ({fit}); give one, or a larger search") from fit
    return to_host(fit.matrix)
