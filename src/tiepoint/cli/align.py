"""``tiepoint align``."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tiepoint.cli.options import (
    DeviceOption,
    ExtractorOptions,
    OutputOption,
    usable_device,
    with_extractor_options,
)
from tiepoint.cli.terminal import note, progress, say
from tiepoint.errors import NoFitError


@with_extractor_options
def align(
    reference: Annotated[
        Path, typer.Argument(help="The image to align to; or a folder, stack or video of the whole series.")
    ],
    output: OutputOption,
    extraction: ExtractorOptions,
    frames: Annotated[
        list[Path] | None,
        typer.Argument(help="Files, folders, stacks or videos; taken in the order of their names."),
    ] = None,
    model: Annotated[
        str, typer.Option(help="translation, rigid, similarity, affine or homography.")
    ] = "rigid",
    mask: Annotated[
        Path | None, typer.Option(help="An image that is white on the part of the reference to follow.")
    ] = None,
    refine: Annotated[bool, typer.Option(help="Finish with a fit to the intensities.")] = True,
    min_inliers: Annotated[
        int | None,
        typer.Option(help="The fewest matched features that convince.", show_default="6 to 15, by the model"),
    ] = None,
    interpolation: Annotated[str, typer.Option(help="nearest, linear, cubic or lanczos.")] = "cubic",
    channel: Annotated[int | None, typer.Option(help="Read only this channel, counted from 0.")] = None,
    keep_frames: Annotated[
        bool, typer.Option(help="Write each aligned frame, and not only the mean.")
    ] = True,
    device: DeviceOption = "auto",
) -> None:
    """Align frames to a reference: writes transforms.csv, the aligned frames, their mean and the drift."""
    from tiepoint import checks
    from tiepoint.cli.align_results import staged_results
    from tiepoint.cli.track.inputs import Series
    from tiepoint.cli.track.places import read_mask
    from tiepoint.geometry.find import MODELS
    from tiepoint.images.series import Frames
    from tiepoint.images.warp.weights import INTERPOLATIONS
    from tiepoint.pipelines.registration import least_inliers
    from tiepoint.pipelines.stacks.adjust import GENERATORS
    from tiepoint.pipelines.stacks.series import Options, Stack, default_extractor

    least = least_inliers(MODELS[checks.choice("--model", model, GENERATORS)], min_inliers, "--min-inliers")
    options = Options(model, refine, extraction.extractor(default_extractor(refine)), least)
    checks.choice("--interpolation", interpolation, INTERPOLATIONS)
    chosen, series = usable_device(device), Series(reference, frames or [], mask, channel)
    subject = read_mask(mask, series.reference.shape) if mask else None
    stack = Stack(series.reference, options, subject, None, chosen)
    color = channel is None and _has_colour(series.files[0])
    inputs = [*series.files, *filter(None, [mask])]
    say(f"The reference is {series.reference_name}")
    total = series.count() if sys.stderr.isatty() else None  # only the bar needs it
    with (
        staged_results(output, inputs, interpolation, keep_frames, chosen) as results,
        progress(total and total + 1) as advance,
    ):
        for name, image in Frames(series.files, channel=channel, color=color).read():
            advance(name.within(name.path.name))
            if not name.number:
                results.add_reference(name, image)
            elif found := stack.register(name, image):
                results.add(name, image, found)
            else:
                note(f"Nothing fits {name}, which is left out")
                results.add_unfitted()
        if not results.aligned:
            raise NoFitError(
                "no frame fits the reference; check that they show the same scene, or try another --model"
            )
    say(f"Aligned {results.aligned:,} of {name.number:,} frames on {chosen}")
    if refine and results.unrefined:
        note(f"{results.unrefined:,} of them fit only roughly; a freer --model or a --mask may help")
    say(f"The largest drift is {results.largest_drift:.2f} px")
    say(f"Wrote {', '.join(results.names)} to {output}")


def _has_colour(path: Path) -> bool:
    from tiepoint.images.series import Frames

    image = next(Frames(path, color=True).stored(stop=1)).read()
    return bool((image[..., :1] < image).any() or (image[..., :1] > image).any())
