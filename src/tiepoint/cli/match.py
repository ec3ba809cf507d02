"""``tiepoint match``."""

import dataclasses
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
from tiepoint.errors import NoFitError


@with_extractor_options
def match(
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
    ratio: Annotated[float, typer.Option(help="The ratio test's limit: lower is stricter.")] = 0.8,
    threshold: Annotated[
        float | None,
        typer.Option(help="An inlier's largest error, in pixels.", show_default="3, or 1 for fundamental"),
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
    from tiepoint.geometry.find import MODELS
    from tiepoint.pipelines.attempts import EFFORTS, Attempts
    from tiepoint.pipelines.registration import convincing, describing, least_inliers, read_views
    from tiepoint.two_view.pair import fit_options

    extractor = describing(extraction.extractor())
    checks.number("--ratio", ratio, 0, 1, above=True)
    kind = MODELS[checks.choice("--model", model, MODELS)]
    threshold = checks.number(
        "--threshold", kind.threshold if threshold is None else threshold, 0, above=True
    )
    checks.choice("--effort", effort, EFFORTS)
    least = least_inliers(kind, min_inliers, "--min-inliers")
    paths, chosen = (image_a, image_b), usable_device(device)
    with progress(3 if output else 2) as step:
        step("Reading")
        views = read_views(*paths)
        if output:
            from tiepoint.cli.match_results import OUTPUTS, write_results

            prepare_folder(output, OUTPUTS, paths)
        step("Matching")
        attempts = Attempts(views, extractor, ratio, kind, fit_options(kind, threshold, seed), least, chosen)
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
                    model=model,
                    threshold=threshold,
                    seed=seed,
                    effort=effort,
                    refine=refine,
                    min_inliers=least,
                ),
            }
            written = write_results(output, [view.image for view in views], matches, fit, chosen, facts)

    say(f"{len(a):,} and {len(b):,} features, {len(matches):,} matches, on {chosen}")
    if fit is None:
        raise NoFitError(f"no {kind.noun}: {failure}" + (f". The matches are in {output}" if output else ""))
    if len(attempts.steps) > 1:
        say(f"It took {len(attempts.steps)} passes: {', '.join(attempts.steps)}")
    if refine and "refined" not in attempts.steps:
        say("Too few patches could be aligned, so the fit is to the keypoints")
    say(f"{fit.inliers.sum():,} inliers, {fit.rms:.2f} px rms, for the {kind.noun}")
    for row in fit.matrix:
        say("".join(f"{entry:15.7g}" for entry in row))
    if output:
        say(f"Wrote {', '.join(written)} to {output}")


def _settings(extractor: Any, **others: object) -> dict[str, object]:
    return {"features": type(extractor).__name__.lower(), **dataclasses.asdict(extractor), **others}
