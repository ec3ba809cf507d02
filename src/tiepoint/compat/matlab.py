"""Two functions of MATLAB's Image Processing Toolbox, with its arguments and its 1-based coordinates."""

import math

import numpy as np

from tiepoint import checks
from tiepoint.correlation.guesses import take_guess
from tiepoint.correlation.normxcorr import normxcorr
from tiepoint.correlation.picture import count_in_boxes, take_grey, take_picture
from tiepoint.correlation.plans import borrow_plan
from tiepoint.correlation.points import take_points
from tiepoint.correlation.settings import MAX_SEARCH, Settings
from tiepoint.correlation.solver import Reference
from tiepoint.devices.call import Call, to_host
from tiepoint.devices.device import Array, DeviceLike
from tiepoint.errors import InputError

__all__ = ["cpcorr", "normxcorr2"]

_POOR_PEAK = 0.5


def normxcorr2(template: Array, image: Array, *, device: DeviceLike = "auto") -> Array:
    """The normalised cross-correlation of an (h, w) template with an (H, W) image, padded with zeros.

    Returns:
        (H + h − 1, W + w − 1) float32 scores, indexed by the template's last pixel.

    Raises:
        InputError: The template is larger than the image, or its values are all the same.

    Example:
        >>> image = np.random.default_rng(0).random((40, 60))
        >>> np.argwhere(normxcorr2(image[12:20, 30:45], image) > 0.99)
        array([[19, 44]])
    """
    scores, values = normxcorr(template, image, "full", device=device), to_host(template)
    if values.min() == values.max():
        raise InputError("the template's values are all the same, so it correlates with nothing")
    return scores


def cpcorr(
    moving_points: Array,
    fixed_points: Array,
    moving: Array,
    fixed: Array,
    corr_size: int = 5,
    *,
    device: DeviceLike = "auto",
) -> Array:
    """Tune control points of `moving` by correlation, so that they show what those of `fixed` show.

    The square of 2·corr_size + 1 pixels around a moving point is sought in that of 4·corr_size + 1 around its
    fixed point. A point stays where it was if either square leaves its image, is flat or is not finite,
    if the peak is below 0.5, or if it is more than corr_size − 1 pixels off.

    Args:
        moving_points: (M, 2) as (x, y), with (1, 1) at the centre of the first pixel.
        fixed_points: Their (M, 2) partners.
        moving: An image.
        fixed: An image at the same scale, of any size.
        corr_size: The half-width of the template, from 2.
        device: Where to compute.

    Returns:
        The (M, 2) float64 adjusted points. Unlike MATLAB's, they are not rounded to a tenth of a pixel.

    Example:
        >>> image = np.random.default_rng(0).random((60, 60))
        >>> cpcorr([[30, 30]], [[30, 30]], np.roll(image, 2, axis=1), image).round()
        array([[32., 30.]])
    """
    size = checks.integer("corr_size", corr_size, 2, MAX_SEARCH)
    settings = Settings(2 * size + 1, size, "peak", 0, _POOR_PEAK, spike=math.inf)
    call = Call(device, moving_points, fixed_points, moving, fixed)
    points, partners = take_points("moving_points", moving_points), take_points("fixed_points", fixed_points)
    if len(points) != len(partners):
        raise InputError(f"there are {len(points)} moving points for {len(partners)} fixed points")
    templates = take_picture(take_grey(call, "moving", moving))
    windows = take_picture(take_grey(call, "fixed", fixed))

    centres, targets = np.floor(points - 0.5), np.floor(partners - 0.5)  # rounded, and 0-based
    usable = np.ones(len(points), bool)
    for picture, xy, reach in ((templates, centres, size), (windows, targets, 2 * size)):
        usable &= ((xy >= reach) & (xy + reach < picture.pixels.shape[::-1])).all(1)
        if picture.missing is not None:
            usable &= count_in_boxes(picture.missing, xy.T - reach, xy.T + reach) == 0
    if not len(rows := np.flatnonzero(usable)):
        return call.give(points)
    xy, guess = centres[rows], targets[rows] - centres[rows]
    reference = Reference(templates, xy, guess=take_guess(guess, xy, settings.terms))
    with borrow_plan(call, settings, templates.pixels.shape, windows.pixels.shape, len(xy)) as plan:
        motion = to_host(plan.solver(call, reference).solve(windows, retry=False)[0].displacement)
    # MATLAB's limit is on an offset that is rounded to a tenth. That of a lost point is NaN.
    moved = np.abs(motion - guess).round(1).max(1) <= size - 1
    points[rows[moved]] = partners[rows[moved]] - motion[moved]
    return call.give(points)
