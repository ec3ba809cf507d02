"""`track`: the motion of points between two images."""

import numpy as np
from numpy.typing import NDArray

from tiepoint.correlation.picture import Flags, Picture, take_grey, take_mask, take_picture
from tiepoint.correlation.record import Status, Tracks
from tiepoint.correlation.settings import Settings
from tiepoint.correlation.solver import Solution, Solver, borrow_planes, load_image
from tiepoint.correlation.subsets import take_points
from tiepoint.correlation.warps import Warps, from_matrix, from_motion
from tiepoint.devices.call import Call, as_array, to_host
from tiepoint.devices.device import Array, DeviceLike
from tiepoint.errors import InputError, NoFitError
from tiepoint.features.sift.options import SIFT
from tiepoint.geometry.find import find_homography
from tiepoint.matching.search import match

Guess = Array | Tracks | str | None

# Far beyond any image, and small enough for the kernels' arithmetic to stay finite.
_LARGEST_GUESS = 1e9


def track(
    reference: Array,
    deformed: Array,
    points: Array,
    *,
    subset: int = 31,
    search: int = 10,
    guess: Guess = None,
    refine: str = "affine",
    smooth: float = 0.7,
    mask: Array | None = None,
    min_score: float = 0.8,
    device: DeviceLike = "auto",
) -> Tracks:
    """Find where the patch around each point of one image lies in another.

    Args:
        reference: (H, W) or (H, W, 3|4), of any real dtype. Brightness and contrast do not matter.
        deformed: The same, of any size.
        points: (N, 2) as (x, y) in the reference: from `grid`, or anywhere.
        subset: The side of a point's patch, in pixels; odd.
        search: How many pixels each way from the guess to look. 0 refines the guess as it is.
        guess: The motion to start from: (N, 2) displacements or one (2,) for all, earlier `Tracks` of these
            points, a 3 × 3 matrix from the reference to the deformed image, or "features" to find such a
            matrix from SIFT matches. Points that it leaves NaN start from no motion.
        refine: "peak" fits a quadratic to the scores of the search. "translation", "affine" and "quadratic"
            fit that shape of motion to the pixels, and are some ten times as accurate.
        smooth: The sigma in pixels of a Gaussian that both images pass before those three, against bias.
        mask: (H, W); only the reference's pixels where it is non-zero are used.
        min_score: A point whose correlation is lower is lost.
        device: Where to compute.

    Raises:
        NoFitError: `guess` is "features", and the images' features do not match.

    Example:
        >>> image = np.random.default_rng(0).random((80, 80))
        >>> track(image, np.roll(image, (2, 3), (0, 1)), [[40, 40]]).displacement.round(2)
        array([[3., 2.]])
    """
    settings = Settings(subset, search, refine, smooth, min_score)
    call, xy = Call(device, reference, deformed, points), take_points("points", points)
    grey = take_grey(call, "reference", reference)
    flags = take_mask(mask, grey.shape)
    first, second = take_picture(grey, flags), take_picture(take_grey(call, "deformed", deformed))
    if isinstance(guess, str):
        guess = matrix_from_features(call, guess, first, second, flags)
    # Peaks without a guess have no gradients, and carrying zeros for them is slow beside a GPU.
    start = take_guess(guess, xy, 1 if guess is None and not settings.solved_terms else settings.terms)
    with (
        borrow_planes(call, first.pixels.shape, settings) as before,
        borrow_planes(call, second.pixels.shape, settings) as after,
    ):
        solver = Solver(call, settings, load_image(call, before, first, settings), xy, flags)
        found = solver.solve(load_image(call, after, second, settings), start)
    return give_tracks(call, xy, found)


def matrix_from_features(
    call: Call, guess: str, reference: Picture, deformed: Picture, mask: Flags | None
) -> NDArray[np.float64]:
    """The homography between two pictures, for the guess "features"."""
    if guess != "features":
        raise InputError(f"guess must be displacements, Tracks, a 3 × 3 matrix or 'features', not {guess!r}")
    sift, device = SIFT(), call.device
    before = sift.extract(reference.pixels, mask=mask, device=device)
    matches = match(before, sift.extract(deformed.pixels, device=device), device=device)
    try:
        return to_host(find_homography(matches.xy_a, matches.xy_b, device=device).matrix)
    except NoFitError as error:
        raise NoFitError(f"the features give no guess ({error}); give one, or a larger search") from error


def take_guess(guess: Guess, xy: NDArray[np.float64], terms: int) -> Warps:
    """A caller's guess, other than "features", as warps about the points."""
    if guess is None:
        return np.zeros((terms, 2, len(xy)), np.float32)
    if isinstance(guess, Tracks):
        if len(guess) != len(xy):
            raise InputError(f"guess has {len(guess)} tracks for {len(xy)} points; it needs one for each")
        warps = from_motion(to_host(guess.displacement), to_host(guess.gradient), terms)
    elif (array := to_host(as_array("guess", guess))).shape == (3, 3):
        if not np.isfinite(array).all():
            raise InputError("the matrix given as guess must be finite")
        warps = from_matrix(array, xy, terms)
    elif array.shape in (xy.shape, (2,)):
        warps = from_motion(np.broadcast_to(array, xy.shape), np.zeros((1, 2, 2)), terms)
    else:
        raise InputError(f"guess must have the shape {xy.shape}, (2,) or (3, 3), not {array.shape}")
    return np.where(np.abs(warps) < _LARGEST_GUESS, warps, 0)


def give_tracks(call: Call, xy: NDArray[np.float64], found: Solution) -> Tracks:
    """A solution as the caller's kind of arrays. The result takes over `xy`."""
    displacement, gradient = np.empty((len(xy), 2)), np.zeros((len(xy), 2, 2), np.float32)
    # Column by column, which is several times as fast as a transposed copy.
    displacement[:, 0], displacement[:, 1] = found.warps[0]
    for axis, slopes in enumerate(found.warps[1:3]):
        gradient[:, 0, axis], gradient[:, 1, axis] = slopes
    lost = np.flatnonzero(found.status != int(Status.OK))
    displacement[lost] = gradient[lost] = np.nan
    return Tracks(*call.give_together(xy, displacement, gradient, found.score.copy(), found.status.copy()))
