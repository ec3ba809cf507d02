"""`refine_matches`: sub-pixel tie points, by aligning the patches around matched keypoints.

A detector places a keypoint in each image by itself, and a change of view shifts it. Here the keypoint in a
stays, and its patch is tracked into b from the keypoint there, turned and scaled as the two keypoints are.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.correlation.guesses import take_guess
from tiepoint.correlation.picture import Picture, take_grey, take_picture
from tiepoint.correlation.plans import borrow_plan
from tiepoint.correlation.points import Doubles
from tiepoint.correlation.record import Tracks
from tiepoint.correlation.settings import Settings
from tiepoint.correlation.solver import masked_reference
from tiepoint.devices.call import Call, as_array, contiguous, to_host
from tiepoint.devices.device import Array, DeviceLike
from tiepoint.devices.gpu.failures import driver_errors
from tiepoint.errors import InputError
from tiepoint.features.record import Features
from tiepoint.geometry.fit import Fit
from tiepoint.geometry.pose.fit import PoseFit
from tiepoint.geometry.relation import relation_of
from tiepoint.matching.record import Matches, as_matches

SUBSET, MIN_SCORE, SMOOTH = 31, 0.7, 0.5
# A point may move by its keypoint's diameter, and by this many pixels in any case.
_LEAST_REACH = 3.0
# A keypoint is tried in halved images for as long as it has this diameter there.
_LEAST_SIZE = 2.0


class Aligned(NamedTuple):
    """Where patches lie, (N, 2), their (N, 2, 2) gradients, and which of them settled. Others may be NaN."""

    xy: Doubles
    gradient: NDArray[np.float32]
    settled: NDArray[np.bool_]


def refine_matches(
    image_a: Array,
    image_b: Array,
    features_a: Features,
    features_b: Features,
    matches: Matches,
    *,
    guide: Fit | PoseFit | None = None,
    subset: int = SUBSET,
    min_score: float = MIN_SCORE,
    device: DeviceLike = "auto",
) -> Matches:
    """Move each match's point in b to where its patch of a fits best, and drop those that do not settle.

    Args:
        image_a: (H, W) or (H, W, 3|4), of any real dtype. Brightness and contrast do not matter.
        image_b: The same, of any size.
        features_a: Those of `image_a`. Their sizes and angles give each patch's first shape.
        features_b: Those of `image_b`.
        matches: From `features_a` to `features_b`.
        guide: A fit from a to b, which gives the first shapes instead, unless it is of a scene with depth.
            It helps with steep views, and with keypoints that have no size or angle.
        subset: The side of a patch in a, in pixels; odd.
        min_score: A match whose aligned patches correlate less is dropped.
        device: Where to compute.

    Returns:
        The matches that settled within their keypoint in b, in their order, with a new `xy_b`.

    Example:
        >>> from tiepoint import SIFT, match
        >>> a = np.random.default_rng(0).random((40, 40)).repeat(4, 0).repeat(4, 1)
        >>> b = a[2:, 3:]
        >>> found = SIFT().extract(a), SIFT().extract(b)
        >>> refined = refine_matches(a, b, *found, match(*found))
        >>> bool(abs(refined.xy_a - refined.xy_b - (3, 2)).max() < 0.02)
        True
    """
    settings = Settings(subset, 0, "affine", SMOOTH, min_score)
    pairs, distance, ratio = _columns(matches)
    call = Call(device, image_a, image_b, matches.pairs)
    grey_a, grey_b = take_grey(call, "image_a", image_a), take_grey(call, "image_b", image_b)
    points_a = _matched("a", features_a, pairs[:, 0], grey_a.shape)
    points_b = _matched("b", features_b, pairs[:, 1], grey_b.shape)
    gradient = _first_gradient(guide, points_a, points_b)
    pictures = take_picture(grey_a), take_picture(grey_b)
    xy_b, kept = _align_at_scales(call, settings, pictures, points_a, points_b, gradient)
    positions = (xy[kept].astype(np.float32) for xy in (points_a[:, :2], xy_b))
    return as_matches(call, [pairs[kept], distance[kept], ratio[kept], *positions], True, True)


def _align_at_scales(
    call: Call,
    settings: Settings,
    pictures: Sequence[Picture],
    points_a: Doubles,
    points_b: Doubles,
    gradient: Array,
) -> tuple[Doubles, NDArray[np.bool_]]:
    """Large keypoints that fail try again in halved images, where a patch holds more and is sharper."""
    xy, _, kept = align_patches(call, settings, pictures, points_a[:, :2], points_b, gradient, retry=True)
    scale = 2
    while len(rows := np.flatnonzero(~kept & (points_a[:, 2] >= _LEAST_SIZE * scale))):
        if min(side for picture in pictures for side in picture.pixels.shape) < 2 * max(settings.sides):
            break
        pictures, origin = list(map(_halved, pictures)), (scale - 1) / 2
        a, b = (
            (one[rows] - (origin, origin, 0, 0)) / (scale, scale, scale, 1) for one in (points_a, points_b)
        )
        found, _, kept[rows] = align_patches(call, settings, pictures, a[:, :2], b, gradient[rows])
        xy[rows], scale = found * scale + origin, 2 * scale
    return xy, kept


@driver_errors()
def _halved(picture: Picture) -> Picture:
    """The sums of 2 × 2 pixels, since correlation does not heed their scale."""

    def sums(values: Array) -> Array:
        rows = values[:-1:2] + values[1::2]
        return rows[:, :-1:2] + rows[:, 1::2]

    pixels, missing = picture
    return Picture(sums(contiguous(pixels, np.float32)), None if missing is None else sums(missing))


def align_patches(
    call: Call,
    settings: Settings,
    pictures: Sequence[Picture],
    xy_a: Doubles,
    points_b: Doubles,
    gradient: Array,
    *,
    retry: bool = False,
) -> Aligned:
    """Align the patches of a in b, from a first gradient and `points_b`, whose rows start with x, y and size.

    With `retry`, patches that fail start again from the motion of their neighbours in a.
    """
    picture_a, picture_b = pictures
    xy, start, count = contiguous(xy_a, np.float64), points_b[:, :2], len(xy_a)
    guess = Tracks(xy, start - xy, gradient, np.ones(count, np.float32), np.zeros(count, np.uint8))
    reference = masked_reference(settings, picture_a, xy, None, take_guess(guess, xy, settings.terms))
    with borrow_plan(call, settings, picture_a.pixels.shape, picture_b.pixels.shape, count) as plan:
        tracks, _ = plan.solver(call, reference).solve(picture_b, retry=retry)
    end = xy + to_host(tracks.displacement)  # NaN where lost
    settled = np.hypot(*(end - start).T) <= np.maximum(points_b[:, 2], _LEAST_REACH)
    return Aligned(end, to_host(tracks.gradient), settled)


def keypoint_gradient(points_a: Doubles, points_b: Doubles) -> Doubles:
    """That of the turn and the scaling which take each keypoint of a to its partner."""
    (size_a, angle_a), (size_b, angle_b) = points_a[:, 2:].T, points_b[:, 2:].T
    scale = np.divide(size_b, size_a, out=np.ones(len(size_a)), where=(size_a > 0) & (size_b > 0))
    turn = np.radians(angle_b - angle_a)
    cos, sin = scale * np.cos(turn), scale * np.sin(turn)
    return np.column_stack([cos - 1, -sin, sin, cos - 1]).reshape(-1, 2, 2)


def _first_gradient(guide: Fit | PoseFit | None, points_a: Doubles, points_b: Doubles) -> Array:
    if guide is not None and not isinstance(guide, Fit | PoseFit):
        raise InputError(f"guide must be a Fit from a to b, not {type(guide).__name__}")
    if guide is None or (matrix := relation_of("guide", guide).warp) is None:
        return keypoint_gradient(points_a, points_b)
    warps = take_guess(matrix, contiguous(points_a[:, :2], np.float64), 3)
    assert warps is not None
    return warps[:, 1:].mT


def _columns(matches: Matches) -> tuple[NDArray[np.int64], NDArray[np.float32], NDArray[np.float32]]:
    """The pairs, distances and ratios of a caller's matches, on the host."""
    if not isinstance(matches, Matches):
        raise InputError(f"matches must be Matches, as `match` returns, not {type(matches).__name__}")
    pairs, distance, ratio = (
        to_host(as_array(f"matches.{name}", getattr(matches, name)))
        for name in ("pairs", "distance", "ratio")
    )
    if pairs.dtype.kind not in "iu" or pairs.shape[1:] != (2,):
        raise InputError(f"matches.pairs must be (M, 2) integers, not {pairs.shape} of {pairs.dtype}")
    if not distance.shape == ratio.shape == (len(pairs),):
        raise InputError(f"matches must have a distance and a ratio for each of its {len(pairs)} pairs")
    return pairs.astype(np.int64), contiguous(distance, np.float32), contiguous(ratio, np.float32)


def _matched(side: str, features: Features, rows: NDArray[np.int64], shape: tuple[int, ...]) -> Doubles:
    """x, y, size and angle of one side's matched keypoints."""
    if not isinstance(features, Features):
        raise InputError(f"features_{side} must be Features, not {type(features).__name__}")
    if (known := features.image_shape) not in (None, shape):
        raise InputError(
            f"features_{side} are of an image of shape {known}, but image_{side} has {shape}; "
            "give the image that they were extracted from"
        )
    if len(beyond := rows[(rows < 0) | (rows >= len(features))]):
        raise InputError(
            f"matches name row {beyond[0]} of features_{side}, which has {len(features)}; "
            "give the features that were matched, in the same order"
        )
    columns = [to_host(column)[rows] for column in (features.xy, features.size, features.angle)]
    return np.column_stack(columns).astype(np.float64)
