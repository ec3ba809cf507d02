"""`register_many`: each frame of a series against one reference."""

import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tiepoint import checks
from tiepoint.correlation.boxes import Flags
from tiepoint.correlation.picture import take_grey
from tiepoint.devices.call import Call, as_array, to_host
from tiepoint.devices.device import Array, DeviceLike
from tiepoint.errors import InputError, NoFitError, naming_input
from tiepoint.features.extractor import Extractor
from tiepoint.features.record import Features
from tiepoint.features.sift.options import SIFT
from tiepoint.files import FilePath
from tiepoint.geometry.find import MODELS
from tiepoint.geometry.fit import Fit
from tiepoint.geometry.fitting import given_back
from tiepoint.geometry.model import Doubles
from tiepoint.images.series import Frames
from tiepoint.matching.record import as_matches
from tiepoint.matching.search import match
from tiepoint.pipelines.registration import Registration, convincing, describing, least_inliers
from tiepoint.pipelines.stacks import coarse
from tiepoint.pipelines.stacks.adjust import GENERATORS
from tiepoint.pipelines.stacks.patches import Patches, PatchFit, finishing_levels
from tiepoint.pipelines.stacks.pyramid import Pyramid, mapped
from tiepoint.two_view.pair import DEFAULT_RATIO, fit_of, fit_options

# The coverage that confirms a fit to features, and that which a guess from correlation needs.
_CONFIRMING, _CONVINCING = 0.25, 0.5


def register_many(
    reference: Array | FilePath,
    frames: FilePath | Iterable[Array | FilePath],
    *,
    model: str = "rigid",
    refine: bool = True,
    mask: Array | None = None,
    frame_mask: Array | None = None,
    features: Extractor | None = None,
    ratio: float = DEFAULT_RATIO,
    threshold: float | None = None,
    min_inliers: int | None = None,
    seed: int = 0,
    channel: int | None = None,
    device: DeviceLike = "auto",
) -> Iterator[Registration | None]:
    """Find the transform from a reference to each of many frames, in memory that does not grow with them.

    Features give the transform or, where too few of them match, correlation does. Each frame's result is
    independent of the others. Options that are not listed here are those of `register`.

    Args:
        reference: An (H, W) or (H, W, 3|4) array, or a file, of which the first frame is used.
        frames: A video, stack or folder; or a list or iterator of those, of image files and of arrays.
        model: "translation", "rigid", "similarity", "affine" or "homography".
        refine: Finish with a fit to the intensities, which checks that to features and is more accurate.
        mask: (H, W); only the reference's pixels where it is non-zero are used.
        frame_mask: The same for every frame, to hide what stays put in them, such as a time stamp.
        features: The extractor. If None, SIFT, with 2,048 features if they only start a refined fit.
        min_inliers: With fewer matched features that agree, correlation takes over.
        channel: The channel to read from files, as in `read_frames`.

    Yields:
        A `Registration` with the reference as a and the frame as b, or None if nothing fits. If correlation
        found it, its features are the centres of patches, of the kind "patch", and a match's distance is 1
        less its score. A frame that cannot be read raises InputError in its turn.

    Example:
        >>> image = np.random.default_rng(0).random((120, 160))
        >>> frames = (np.roll(image, 8 * step, axis=1) for step in range(1, 4))
        >>> [round(found.fit.matrix[0, 2]) for found in register_many(image, frames)]
        [8, 16, 24]
    """
    frames = [frames] if isinstance(frames, str | os.PathLike) else frames
    if not checks.is_iterable(frames):
        raise InputError(f"frames must be a path, or a list or iterator of images or paths, not {frames!r}")
    if (first := next(_images([reference], channel), None)) is None:
        raise InputError(f"the reference {reference} has no frames")
    options = Options(model, refine, features, min_inliers, ratio, threshold, seed)
    stack = Stack(first[1], options, mask, frame_mask, device)
    return (stack.register(name, image) for name, image in _images(frames, channel))


def _images(sources: Iterable[Any], channel: int | None) -> Iterator[tuple[object, Array]]:
    """Each frame's name and image. A list of paths is one series, so that its files are decoded ahead."""
    if isinstance(sources, list | tuple) and all(isinstance(one, str | os.PathLike) for one in sources):
        yield from Frames(sources, channel=channel).read()
        return
    for number, source in enumerate(sources):
        if isinstance(source, str | os.PathLike):
            yield from Frames(source, channel=channel).read()
        elif channel is None:
            yield f"frame {number}", source
        else:
            raise InputError("channel chooses within files; of an array, pass that channel alone")


def default_extractor(refine: bool) -> SIFT:
    """A fit that is only a start needs fewer features."""
    return SIFT(max_features=2048) if refine else SIFT()


class Options(NamedTuple):
    """The options of `register_many` that say how to fit."""

    model: str
    refine: bool
    features: Extractor | None
    min_inliers: int | None
    ratio: float = DEFAULT_RATIO
    threshold: float | None = None
    seed: int = 0


class Stack:
    """A reference, with what every frame needs of it."""

    def __init__(
        self,
        reference: Array,
        options: Options,
        mask: Array | None,
        frame_mask: Array | None,
        device: DeviceLike,
    ) -> None:
        self._model = MODELS[checks.choice("model", options.model, GENERATORS)]
        self._refine = checks.flag("refine", options.refine)
        self._extractor = describing(
            default_extractor(self._refine) if options.features is None else options.features
        )
        self._ratio = checks.number("ratio", options.ratio, 0, 1, above=True)
        self._fitting = fit_options(self._model, options.threshold, options.seed)
        self._least = least_inliers(self._model, options.min_inliers)
        self._call = Call(device, reference)
        self._frame_mask = _flags("frame_mask", frame_mask)
        with naming_input("the reference"):
            self._features, self._pyramid = self._taken(reference, "mask", _flags("mask", mask))
        self._patches: dict[int, Patches] = {}

    def register(self, name: object, frame: Array) -> Registration | None:
        """The transform to a frame, or None. Errors call the frame `name`."""
        with naming_input(name):
            features, pyramid = self._taken(frame, "frame_mask", self._frame_mask)
        device = self._call.device
        matches = match(self._features, features, ratio=self._ratio, device=device)
        try:
            fit = convincing(matches, fit_of(matches, self._model, self._fitting, device), self._least)
        except NoFitError:
            return self._by_correlation(pyramid, by_area=False)
        found = Registration(self._features, features, matches, fit)
        return self._refined(found, pyramid) if self._refine else found

    def _refined(self, first: Registration, frame: Pyramid) -> Registration | None:
        """What the intensities make of a fit to features, which may have followed only a caption."""
        matrix, inliers = to_host(first.fit.matrix), int(first.fit.inliers.sum())
        if found := self._first_fit(self._finishing, frame, matrix, _CONFIRMING):
            xy_a, xy_b = to_host(first.matches.xy_a), to_host(first.matches.xy_b)
            fit = self._fit_of(found.matrix, xy_a, xy_b, first.fit.iterations)
            if 2 * int(fit.inliers.sum()) < inliers:
                return self._of_patches(found, frame)
            return replace(first, fit=fit, steps=(*first.steps, "refined"))
        if other := self._by_correlation(frame, by_area=True):
            return other
        # Parallax, or a model that is too simple, keeps patches from agreeing at the finer levels.
        coarser = range(self._finishing.stop, coarse.thumbnail_level(self._pyramid) + 1)
        stands = inliers >= _CONFIRMING * len(self._features)
        return first if stands or self._first_fit(coarser, frame, matrix, _CONFIRMING) else None

    def _taken(self, image: Array, mask_name: str, mask: Flags | None) -> tuple[Features, Pyramid]:
        call = Call(self._call.device, image)
        grey = to_host(take_grey(call, "the image", image))
        if mask is not None and mask.shape != grey.shape:
            raise InputError(f"{mask_name} must have the image's shape {grey.shape}, not {mask.shape}")
        if grey.dtype.kind == "f" and not (finite := np.isfinite(grey)).all():
            mask = finite if mask is None else mask & finite
        return self._extractor.extract(image, mask, device=call.device), Pyramid(grey, mask)

    @cached_property
    def _finishing(self) -> range:
        return finishing_levels(self._pyramid)

    def _fit_at(self, level: int, frame: Pyramid, matrix: Doubles) -> PatchFit | None:
        if level not in self._patches:
            self._patches[level] = Patches(self._pyramid, level)
        return self._patches[level].fit(frame, matrix, self._model, self._call.device)

    def _first_fit(self, levels: range, frame: Pyramid, matrix: Doubles, coverage: float) -> PatchFit | None:
        """The fit at the first of the levels whose patches stand out from the frame's noise."""
        fits = (self._fit_at(level, frame, matrix) for level in levels)
        return next((found for found in fits if found and found.coverage >= coverage), None)

    def _by_correlation(self, frame: Pyramid, by_area: bool) -> Registration | None:
        turning = self._model.name != "translation"
        for guess in coarse.guesses(self._pyramid, frame, turning, by_area, self._call.device):
            matrix = guess
            # A level that fails may only be too small for the texture.
            for level in range(coarse.thumbnail_level(self._pyramid), self._finishing.start, -1):
                matrix = found.matrix if (found := self._fit_at(level, frame, matrix)) else matrix
            if found := self._first_fit(self._finishing, frame, matrix, _CONVINCING):
                return self._of_patches(found, frame)
        return None

    def _of_patches(self, found: PatchFit, frame: Pyramid) -> Registration:
        points = [xy.astype(np.float32) for xy in (found.xy_a, found.xy_b)]
        a, b = (
            Features(self._call.give(xy), kind="patch", image_shape=pyramid[0].shape)
            for xy, pyramid in zip(points, (self._pyramid, frame), strict=True)
        )
        pairs = np.arange(len(a), dtype=np.int64).repeat(2).reshape(-1, 2)
        matches = as_matches(self._call, [pairs, 1 - found.score, 0 * found.score, *points], True, True)
        fit = self._fit_of(found.matrix, points[0], points[1], 0)
        return Registration(a, b, matches, fit, ("plain", "correlated"))

    def _fit_of(self, matrix: Doubles, xy_a: Array, xy_b: Array, iterations: int) -> Fit:
        errors, threshold = np.linalg.norm(mapped(matrix, xy_a) - xy_b, axis=1), self._fitting.threshold
        inliers = errors <= threshold
        rms = math.sqrt(np.square(errors[inliers]).sum() / max(inliers.sum(), 1))
        return given_back(self._call, Fit(self._model.name, matrix, inliers, rms, iterations, threshold))


def _flags(name: str, mask: Array | None) -> Flags | None:
    return None if mask is None else np.ascontiguousarray(to_host(as_array(name, mask)) != 0)
