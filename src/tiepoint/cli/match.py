"""``tiepoint match``."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from tiepoint.cli.options import (
    DeviceOption,
    ExtractorOptions,
    prepare_folder,
    usable_device,
    with_extractor_options,
)
from tiepoint.cli.terminal import progress, say
from tiepoint.errors import InputError, NoFitError


@with_extractor_options
def match(
    context: typer.Context,
    image_a: Annotated[Path, typer.Argument(help="The image to map from.")],
    image_b: Annotated[Path, typer.Argument(help="The image to map to.")],
    extraction: ExtractorOptions,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="DIR", help="A folder for result.json, matches.csv and two pictures."
        ),
    ] = None,
    model: Annotated[
        str,
        typer.Option(
            help="translation, rigid, similarity, affine, homography or, for a scene with depth, fundamental."
        ),
    ] = "homography",
    calibration: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The cameras' calibration. The model is then their relative pose."),
    ] = None,
    camera: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="The calibration's camera for both images or, given twice, for each."
        ),
    ] = None,
    max_uncertainty: Annotated[
        float, typer.Option(help="Refuse a pose that may be more degrees off than this.")
    ] = 10.0,
    ratio: Annotated[float, typer.Option(help="The ratio test's limit: lower is stricter.")] = 0.8,
    threshold: Annotated[
        float | None,
        typer.Option(help="An inlier's largest error, in pixels.", show_default="3, or 1 with depth"),
    ] = None,
    effort: Annotated[
        str, typer.Option(help="fast, thorough, or auto: simulate steep views while there is no fit.")
    ] = "auto",
    refine: Annotated[
        bool, typer.Option("--refine", help="Align each match's patch, and fit to those sub-pixel points.")
    ] = False,
    min_inliers: Annotated[
        int | None,
        typer.Option(
            help="The fewest inliers that convince.", show_default="15, or fewer for a simple model"
        ),
    ] = None,
    seed: Annotated[int, typer.Option(help="Chooses RANSAC's samples.")] = 0,
    device: DeviceOption = "auto",
) -> None:
    """Match two images, fit a model and print it. With -o, also write the matches and pictures."""
    from tiepoint import checks
    from tiepoint.pipelines import registration
    from tiepoint.pipelines.attempts import EFFORTS, Attempts
    from tiepoint.pipelines.registration import convincing, describing, least_inliers, read_views
    from tiepoint.two_view.pair import fit_options

    extractor = describing(extraction.extractor())
    checks.number("--ratio", ratio, 0, 1, above=True)
    if getattr(context.get_parameter_source("model"), "name", "") == "DEFAULT":
        model = registration.USUAL_MODEL
    kind = registration.chosen_model("--model", model, "--calibration", calibration is not None)
    checks.number("--max-uncertainty", max_uncertainty, 0)
    threshold = checks.number(
        "--threshold", kind.threshold if threshold is None else threshold, 0, above=True
    )
    checks.choice("--effort", effort, EFFORTS)
    least = least_inliers(kind, min_inliers, "--min-inliers")
    paths, chosen = (image_a, image_b), usable_device(device)
    cameras, names = _cameras(calibration, camera or [], paths)
    options = fit_options(kind, threshold, seed, max_uncertainty=max_uncertainty, cameras=cameras)
    of_poses = {"calibration": str(calibration), "cameras": names, "max_uncertainty": max_uncertainty}
    with progress(3 if output else 2) as step:
        step("Reading")
        views = read_views(*paths)
        registration.check_shapes(views, cameras)
        if output:
            from tiepoint.cli.match_results import OUTPUTS, write_results

            prepare_folder(output, OUTPUTS, [*paths, calibration] if calibration else paths)
        step("Matching")
        attempts = Attempts(views, extractor, ratio, kind, options, least, chosen)
        found = attempts.best(effort)
        a, b, matches, best = attempts.refined(found) if refine else found
        fit, failure = None, None
        try:
            fit = convincing(matches, best, least, attempts.steps)
        except NoFitError as error:
            failure = str(error)
        if output:
            step("Writing")
            facts = {
                "error": failure,
                "images": [str(path) for path in paths],
                "features": [len(a), len(b)],
                "steps": attempts.steps,
                "device": str(chosen),
                "settings": _settings(
                    extractor,
                    ratio=ratio,
                    model=kind.name,
                    threshold=threshold,
                    seed=seed,
                    effort=effort,
                    refine=refine,
                    min_inliers=least,
                    **(of_poses if cameras else {}),
                ),
            }
            written = write_results(output, [view.image for view in views], matches, fit, chosen, facts)

    say(f"{len(a):,} and {len(b):,} features, {len(matches):,} matches, on {chosen}")
    if len(set(names)) > 1:
        say(f"Image a is taken to be from the camera {names[0]}, and b from {names[1]}")
    if fit is None:
        raise NoFitError(f"no {kind.noun}: {failure}" + (f". The matches are in {output}" if output else ""))
    if len(attempts.steps) > 1:
        say(f"It took {len(attempts.steps)} passes: {', '.join(attempts.steps)}")
    if refine and "refined" not in attempts.steps:
        say("Too few patches could be aligned, so the fit is to the keypoints")
    say(f"{fit.inliers.sum():,} inliers, {fit.rms:.2f} px rms, for the {kind.noun}")
    for line in fit._report()[1]:
        say(line)
    if output:
        say(f"Wrote {', '.join(written)} to {output}")


def _cameras(calibration: Path | None, names: list[str], images: Sequence[Path]) -> tuple[Any, list[str]]:
    """The cameras of the two images and their names, or none of either."""
    if calibration is None:
        if names:
            raise InputError("--camera names a camera of a calibration; give --calibration too")
        return (), []
    from tiepoint import read_calibration
    from tiepoint.cli.match_cameras import chosen_cameras

    rig = read_calibration(calibration)
    places = chosen_cameras(rig, names, images)
    return tuple(rig.cameras[at] for at in places), [rig.names[at] for at in places]


def _settings(extractor: Any, **others: object) -> dict[str, object]:
    return {"features": type(extractor).__name__.lower(), **dataclasses.asdict(extractor), **others}
