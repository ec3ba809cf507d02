"""Registering a pair of images: features, matches, then a model."""

import os
from dataclasses import dataclass

from tiepoint import checks
from tiepoint.devices.device import Array, DeviceLike
from tiepoint.devices.registry import choose_device
from tiepoint.devices.threads import thread_count
from tiepoint.errors import InputError, NoFitError
from tiepoint.features.extractor import Extractor
from tiepoint.features.record import Features
from tiepoint.features.sift.options import SIFT
from tiepoint.files import FilePath
from tiepoint.geometry.find import MODELS
from tiepoint.geometry.fit import Fit
from tiepoint.images.read import read_image
from tiepoint.matching.record import Matches
from tiepoint.read_ahead import map_ahead
from tiepoint.two_view.pair import DEFAULT_RATIO, View, fit_options, relate

# Fewer can pass the chance test on a repeated pattern, a logo or a caption that two scenes share.
MIN_INLIERS = 15


@dataclass(frozen=True, eq=False)
class Registration:
    """How image a maps to image b, and the evidence for it.

    Attributes:
        features_a: The features of image a.
        features_b: The features of image b.
        matches: Their matches, right and wrong.
        fit: The model. Its `matrix` takes a to b, and its `inliers` has an entry for each match.
    """

    features_a: Features
    features_b: Features
    matches: Matches
    fit: Fit


def register(
    image_a: Array | FilePath,
    image_b: Array | FilePath,
    *,
    features: Extractor | None = None,
    model: str = "homography",
    ratio: float = DEFAULT_RATIO,
    threshold: float | None = None,
    seed: int = 0,
    device: DeviceLike = "auto",
) -> Registration:
    """Find the transform that takes image a to image b, or their epipolar geometry.

    Args:
        image_a: An (H, W) or (H, W, 3|4) array, or a file for `read_image`.
        image_b: The same, of any size.
        features: The extractor; ``SIFT()`` if None.
        model: "homography", "affine", "similarity" or, for a scene with depth, "fundamental".
        ratio: The limit of the ratio test, as in `match`.
        threshold: The largest error of an inlier, in pixels. If None, 3, or 1 for a fundamental matrix.
        seed: Chooses RANSAC's samples.
        device: Where to compute.

    Raises:
        NoFitError: No model has 15 inliers and more support than chance gives.

    Example:
        >>> from matplotlib.cbook import get_sample_data
        >>> photo = read_image(get_sample_data("grace_hopper.jpg", asfileobj=False))
        >>> register(photo, photo[40:, 24:]).fit.matrix[:2, 2].round()
        array([-24., -40.])
    """
    extractor = describing(SIFT() if features is None else features)
    kind = MODELS[checks.choice("model", model, MODELS)]
    options = fit_options(kind, threshold, seed)
    choose_device(device)
    a, b, matches, fit = relate(read_views(image_a, image_b), extractor, ratio, kind, options, device)
    return Registration(a, b, matches, convincing(matches, fit))


def read_views(*images: Array | FilePath) -> list[View]:
    """The two images, of which any files are decoded side by side."""
    paths = [(one,) for one in images if isinstance(one, str | os.PathLike)]
    decoded = iter(list(map_ahead(read_image, paths, min(len(paths), thread_count()))) if paths else ())
    return [
        View(one, next(decoded)) if isinstance(one, str | os.PathLike) else View(name, one)
        for name, one in zip(("image_a", "image_b"), images, strict=True)
    ]


def describing(features: object) -> Extractor:
    """The extractor, if it is one whose features can be matched."""
    if not isinstance(features, Extractor):
        raise InputError(f"features must be an extractor such as tiepoint.SIFT(), not {features!r}")
    if not features.descriptor_size:
        name = type(features).__name__
        raise InputError(
            f"matching needs features with descriptors, and {name} has none; use SIFT, ORB or AKAZE"
        )
    return features


def convincing(matches: Matches, fit: Fit | NoFitError) -> Fit:
    """The fit of these matches if it has enough inliers. Otherwise NoFitError, which says what to try."""
    remedy = "check that the images overlap, or extract more features (upsample small images)"
    if isinstance(fit, NoFitError):
        if len(matches) >= MIN_INLIERS:
            raise fit
        raise NoFitError(f"there are {len(matches)} matches, and {MIN_INLIERS} must agree; {remedy}") from fit
    if (inliers := int(fit.inliers.sum())) < MIN_INLIERS:
        raise NoFitError(f"only {inliers} of {len(matches)} matches agree, and {MIN_INLIERS} must; {remedy}")
    return fit
