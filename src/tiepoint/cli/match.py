"""``tiepoint match``."""

import dataclasses
import json
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray

from tiepoint import __version__, checks
from tiepoint.cli.options import (
    DeviceOption,
    OutputOption,
    prepare_folder,
    usable_device,
    with_extractor_options,
)
from tiepoint.cli.terminal import progress, say
from tiepoint.errors import NoFitError
from tiepoint.features.extractor import Extractor
from tiepoint.files import written_atomically
from tiepoint.geometry.find import MODELS
from tiepoint.images.read import read_image
from tiepoint.matching import search
from tiepoint.matching.record import Matches
from tiepoint.pipelines.registration import DEFAULT_RATIO, describing, features_of, fit_matches

_FORMAT, _VERSION = "tiepoint.match", 1
_RESULT, _TABLE, _PICTURE = "result.json", "matches.csv", "matches.png"
_OVERLAY, _EPIPOLAR = "overlay.png", "epipolar.png"
_OUTPUTS = _RESULT, _TABLE, _PICTURE, _OVERLAY, _EPIPOLAR


@with_extractor_options
def match(
    image_a: Annotated[Path, typer.Argument(help="The image to map from.")],
    image_b: Annotated[Path, typer.Argument(help="The image to map to.")],
    output: OutputOption,
    extractor: Extractor,
    model: Annotated[
        str, typer.Option(help="homography, affine, similarity or, for a scene with depth, fundamental.")
    ] = "homography",
    ratio: Annotated[float, typer.Option(help="The ratio test's limit: lower is stricter.")] = DEFAULT_RATIO,
    threshold: Annotated[
        float | None,
        typer.Option(help="An inlier's largest error, in pixels.", show_default="3, or 1 for fundamental"),
    ] = None,
    seed: Annotated[int, typer.Option(help="Chooses RANSAC's samples.")] = 0,
    device: DeviceOption = "auto",
) -> None:
    """Match two images and fit a model: writes result.json, matches.csv and two pictures."""
    from tiepoint.plot.files import save_epipolar, save_matches, save_overlay

    describing(extractor)
    checks.number("--ratio", ratio, 0, 1, above=True)
    kind = MODELS[checks.choice("--model", model, MODELS)]
    threshold = checks.number(
        "--threshold", kind.threshold if threshold is None else threshold, 0, above=True
    )
    paths, chosen = (image_a, image_b), usable_device(device)
    with progress(5) as step:
        step("Reading")
        a, b = map(read_image, paths)
        prepare_folder(output, _OUTPUTS, paths)
        step("Extracting features")
        found = [features_of(path, image, extractor, chosen) for path, image in ((image_a, a), (image_b, b))]
        step("Matching")
        matches = search.match(found[0], found[1], ratio=ratio, device=chosen)
        step("Fitting")
        fit, failure = None, None
        try:
            fit = fit_matches(matches, model=model, threshold=threshold, seed=seed, device=chosen)
        except NoFitError as error:
            failure = str(error)
        inliers = fit.inliers if fit else np.zeros(len(matches), bool)

        step("Writing")
        # result.json goes first and comes last, so whatever lies beside it is from the same run.
        for name in _OUTPUTS:
            (output / name).unlink(missing_ok=True)
        _write_table(output / _TABLE, matches, inliers)
        save_matches(output / _PICTURE, a, b, matches, inliers)
        if fit and kind.maps_points:
            save_overlay(output / _OVERLAY, a, b, fit.matrix, chosen)
        elif fit:
            save_epipolar(output / _EPIPOLAR, a, b, matches, fit)
        result = {
            "matrix": fit.matrix.tolist() if fit else None,
            "matches": len(matches),
            "inliers": int(inliers.sum()),
            "rms": fit.rms if fit else None,
            "error": failure,
            "images": [str(path) for path in paths],
            "features": [len(features) for features in found],
            "device": str(chosen),
            "settings": _settings(extractor, ratio=ratio, model=model, threshold=threshold, seed=seed),
            "tiepoint": __version__,
            "format": _FORMAT,
            "version": _VERSION,
        }
        with written_atomically(output / _RESULT) as file:
            file.write(f"{json.dumps(result, indent=2)}\n".encode())

    say(f"{len(found[0]):,} and {len(found[1]):,} features, {len(matches):,} matches, on {chosen}")
    if fit is None:
        raise NoFitError(f"no {kind.noun}: {failure}. The matches are in {output}")
    say(f"{inliers.sum():,} inliers, {fit.rms:.2f} px rms, for the {kind.noun}")
    for row in fit.matrix:
        say("".join(f"{entry:15.7g}" for entry in row))
    say(f"Wrote {', '.join(name for name in _OUTPUTS if (output / name).exists())} to {output}")


def _settings(extractor: Any, **others: object) -> dict[str, object]:
    return {"features": type(extractor).__name__.lower(), **dataclasses.asdict(extractor), **others}


def _write_table(path: Path, matches: Matches, inliers: NDArray[np.bool_]) -> None:
    columns: list[Any] = [matches.xy_a, matches.xy_b, matches.distance, matches.ratio, inliers]
    header = "x_a,y_a,x_b,y_b,distance,ratio,inlier"
    with written_atomically(path) as file:
        # Nine digits identify a float32.
        np.savetxt(file, np.column_stack(columns), fmt="%.9g", delimiter=",", header=header, comments="")
