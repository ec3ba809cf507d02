"""Registering a pair of images: features, matches, then a model."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tiepoint import checks
from tiepoint.devices.call import as_array
from tiepoint.devices.device import Array, DeviceLike
from tiepoint.devices.registry import choose_device
from tiepoint.devices.threads import thread_count
from tiepoint.errors import InputError, NoFitError
from tiepoint.features.extractor import Extractor
from tiepoint.features.record import Features
from tiepoint.features.sift.options import SIFT
from tiepoint.features.tilted.options import describing as describing
from tiepoint.files import FilePath
from tiepoint.geometry.find import TWO_VIEW_MODELS
from tiepoint.geometry.fit import Fit
from tiepoint.geometry.model import Model
from tiepoint.geometry.models.relative_pose import RELATIVE_POSE
from tiepoint.geometry.options import MAX_UNCERTAINTY, cameras_for
from tiepoint.geometry.pose.fit import PoseFit
from tiepoint.images.read import read_image
from tiepoint.matching.record import Matches
from tiepoint.pipelines.attempts import EFFORTS, Attempts
from tiepoint.read_ahead import map_ahead
from tiepoint.two_view.pair import DEFAULT_RATIO, View, fit_options

# Fewer can pass the chance test on a repeated pattern, a logo or a caption that two scenes share.
MIN_INLIERS = 15


class _Default(str):
    """An option's value when it is not given, which can be told from the same word when it is."""


USUAL_MODEL = _Default("homography")


@dataclass(frozen=True, eq=False)
class Registration:
    """How image a maps to image b, and the evidence for it.

    Attributes:
        features_a: The features of image a.
        features_b: The features of image b.
        matches: Their matches, right and wrong.
        fit: The model from a to b, as a `Fit` or, with cameras, a `PoseFit`. Its `inliers` has an entry for
            each match.
        steps: What it took, pass by pass: "plain", and then any of "tilts to 4", "tilts to 8", "zoomed",
            "rectified", "refined" and, from `register_many`, "correlated".
    """

    features_a: Features
    features_b: Features
    matches: Matches
    fit: Fit | PoseFit
    steps: tuple[str, ...] = ("plain",)


def register(
    image_a: Array | FilePath | Features,
    image_b: Array | FilePath | Features,
    *,
    features: Extractor | None = None,
    model: str = USUAL_MODEL,
    ratio: float = DEFAULT_RATIO,
    threshold: float | None = None,
    effort: str = "auto",
    refine: bool = False,
    mask_a: Array | None = None,
    mask_b: Array | None = None,
    min_inliers: int | None = None,
    camera_a: Any = None,
    camera_b: Any = None,
    max_uncertainty: float | None = MAX_UNCERTAINTY,
    seed: int = 0,
    device: DeviceLike = "auto",
) -> Registration:
    """Find the transform that takes image a to image b, their epipolar geometry, or their relative pose.

    Args:
        image_a: An (H, W) or (H, W, 3|4) array, a file for `read_image`, or its Features.
        image_b: The same, of any size.
        features: The extractor; ``SIFT()`` if None.
        model: "translation", "rigid", "similarity", "affine", "homography" or, for a scene with depth,
            "fundamental". With cameras it is "relative_pose".
        ratio: The limit of the ratio test, as in `match`.
        threshold: The largest error of an inlier, in pixels. If None, 3, or 1 for a scene with depth.
        effort: "fast" makes one pass. "auto" goes on to simulated views while there is no convincing fit,
            and "thorough" tries them in any case.
        refine: Fit again to what `refine_matches` makes of the matches. If too few of them settle, the first
            fit stands, and `steps` lacks "refined".
        mask_a: (H, W); the keypoints of image a lie where it is not zero.
        mask_b: The same for image b.
        min_inliers: The fewest inliers that convince. If None, 15 for a homography or a scene with depth,
            and 3 fewer for each match that a simpler model's sample saves.
        camera_a: The `Camera` of image a, or its matrix, as in `find_relative_pose`.
        camera_b: That of image b. If None, it is the same.
        max_uncertainty: A pose that may be more degrees off than this does not convince.
        seed: Chooses RANSAC's samples.
        device: Where to compute.

    Raises:
        NoFitError: No model has `min_inliers` and more support than chance gives.

    Example:
        >>> from matplotlib.cbook import get_sample_data
        >>> photo = read_image(get_sample_data("grace_hopper.jpg", asfileobj=False))
        >>> register(photo, photo[40:, 24:]).fit.matrix[:2, 2].round()
        array([-24., -40.])
    """
    extractor = describing(SIFT() if features is None else features)
    kind = chosen_model("model", model, "camera_a", camera_a is not None)
    cameras = cameras_for(kind, camera_a, camera_b)
    options = fit_options(kind, threshold, seed, max_uncertainty=max_uncertainty, cameras=cameras)
    effort, least = checks.choice("effort", effort, EFFORTS), least_inliers(kind, min_inliers)
    if checks.flag("refine", refine) and any(isinstance(one, Features) for one in (image_a, image_b)):
        raise InputError("refine needs both images, not Features; call refine_matches with them instead")
    choose_device(device)
    views = _with_masks(read_views(image_a, image_b), mask_a, mask_b)
    check_shapes(views, cameras)
    attempts = Attempts(views, extractor, ratio, kind, options, least, device)
    found = attempts.best(effort)
    a, b, matches, fit = attempts.refined(found) if refine else found
    return Registration(a, b, matches, convincing(matches, fit, least, attempts.steps), tuple(attempts.steps))


def chosen_model(name: str, given: str, cameras_name: str, calibrated: bool) -> Model:
    """The model that a caller asks for or, with cameras, implies."""
    model = TWO_VIEW_MODELS[checks.choice(name, given, TWO_VIEW_MODELS)]
    if calibrated and given is USUAL_MODEL:
        return RELATIVE_POSE
    if calibrated != model.is_pose:
        need = "needs" if model.is_pose else "has no use for"
        raise InputError(f"{name} {given} {need} {cameras_name}; only a relative pose is fitted with cameras")
    return model


def check_shapes(views: Sequence[View], cameras: Sequence[Any]) -> None:
    """Refuse cameras that were calibrated for images of another size."""
    for (name, image, _), camera in zip(views, cameras, strict=False):
        shape = image.image_shape if isinstance(image, Features) else as_array(str(name), image).shape
        if shape and len(shape) > 1 and all(shape):
            camera.check_shape(shape[:2], str(name))


def least_inliers(model: Model, given: int | None = None, name: str = "min_inliers") -> int:
    """How many inliers a model needs. A simpler one has less freedom to fit an accident."""
    if given is None:
        return min(3 * (model.sample_size + 1), MIN_INLIERS)
    return checks.integer(name, given, model.sample_size)


def _with_masks(views: list[View], *masks: Array | None) -> list[View]:
    for side, view, mask in zip("ab", views, masks, strict=True):
        if mask is not None and isinstance(view.image, Features):
            raise InputError(f"mask_{side} needs an image, not Features; give the mask to extract instead")
    return [View(name, image, mask) for (name, image, _), mask in zip(views, masks, strict=True)]


def read_views(*images: Array | FilePath | Features) -> list[View]:
    """The two images, of which any files are decoded side by side."""
    paths = [(one,) for one in images if isinstance(one, str | os.PathLike)]
    decoded = iter(list(map_ahead(read_image, paths, min(len(paths), thread_count()))) if paths else ())
    return [
        View(one, next(decoded)) if isinstance(one, str | os.PathLike) else View(name, one)
        for name, one in zip(("image_a", "image_b"), images, strict=True)
    ]


def convincing(matches: Matches, fit: Any, least: int = MIN_INLIERS, steps: Sequence[str] = ()) -> Any:
    """The fit of these matches if it has enough inliers. Otherwise NoFitError, which says what to try."""
    remedy = "check that the images overlap, or extract more features (upsample small images)"
    tried = "; simulated views did no better" if len(steps) > 1 else ""
    if isinstance(fit, NoFitError):
        if len(matches) >= least:
            raise NoFitError(f"{fit}{tried}") from fit
        raise NoFitError(
            f"there are {len(matches)} matches, and {least} must agree; {remedy}{tried}"
        ) from fit
    if (inliers := int(fit.inliers.sum())) < least:
        raise NoFitError(f"only {inliers} of {len(matches)} matches agree, and {least} must; {remedy}{tried}")
    return fit
