"""From two images to their features, their matches and a fit."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tiepoint.devices.call import Call
from tiepoint.devices.device import Array, DeviceLike
from tiepoint.errors import NoFitError, naming_input
from tiepoint.features.algorithm import Algorithm
from tiepoint.features.record import Features
from tiepoint.geometry.find import declare_kernels
from tiepoint.geometry.model import Model
from tiepoint.geometry.options import Options
from tiepoint.images.frame import take_frame
from tiepoint.matching.record import Matches, checked_filters
from tiepoint.matching.search import match
from tiepoint.two_view import gpu

DEFAULT_RATIO = 0.8


class View(NamedTuple):
    """A caller's image, what an error calls it, and any mask."""

    name: object
    image: Array
    mask: Array | None = None


class Related(NamedTuple):
    """What was found in two views. Without a fit, it says why there is none."""

    features_a: Features
    features_b: Features
    matches: Matches
    fit: Any  # a `Fit`, a `PoseFit` or a `NoFitError`


def fit_options(model: Model, threshold: float | None = None, seed: int = 0, **of_poses: Any) -> Options:
    """The options of a fit, with the defaults of the model's own function."""
    return Options(
        model.threshold if threshold is None else threshold, 0.9999, 10_000, seed, True, **of_poses
    )


def relate(
    views: Sequence[View],
    extractor: Algorithm,
    ratio: float,
    model: Model,
    options: Options,
    device: DeviceLike,
) -> Related:
    """Exactly what `extract`, `match` and `fit_of` give for two views, but on a GPU with one wait."""
    filters, sides = checked_filters(ratio, None, True), []
    for name, image, mask in views:
        with naming_input(name):
            sides.append(gpu.Side(name, call := Call(device, image), take_frame(call, image, mask)))
    if gpu.suits(extractor, *sides):
        return Related(*gpu.relate(extractor, sides, filters, model, options))
    if sides[0].call.gpu is None:
        declare_kernels(model)
    found = []
    for name, call, frame in sides:
        with naming_input(name):
            found.append(extractor._features_of(call, frame))
    matches = match(found[0], found[1], ratio=ratio, device=device)
    return Related(found[0], found[1], matches, fit_of(matches, model, options, device))


def fit_of(matches: Matches, model: Model, options: Options, device: DeviceLike) -> Any:
    """The model of matches between `Features`, sampling the least ambiguous first, or a `NoFitError`."""
    from tiepoint.geometry.single import fit_one  # which loads LLVM

    try:
        return fit_one(model, matches.xy_a, matches.xy_b, -matches.ratio, options, device)
    except NoFitError as error:
        return error
