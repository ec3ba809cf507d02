"""``tiepoint flow``."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from tiepoint.cli.options import DeviceOption, OutputOption, usable_device
from tiepoint.cli.signals import Signals
from tiepoint.cli.terminal import note, progress, say
from tiepoint.errors import InputError, naming_input


def flow(
    video: Annotated[
        list[Path],
        typer.Argument(help="A video, a stack, a folder, or files; taken in the order of their names."),
    ],
    output: OutputOption,
    max_points: Annotated[int, typer.Option(help="The most points in a frame.")] = 1000,
    min_distance: Annotated[float, typer.Option(help="The pixels between a new point and any other.")] = 8,
    quality: Annotated[float, typer.Option(help="The weakest corner, as a share of the strongest.")] = 0.01,
    window: Annotated[int, typer.Option(help="The side of a point's patch, in pixels; odd.")] = 21,
    levels: Annotated[int, typer.Option(help="Pyramid levels. Each more doubles the fastest motion.")] = 5,
    check: Annotated[
        float, typer.Option(help="Drop a point that misses by more pixels when followed back; 0 skips that.")
    ] = 1.0,
    mask: Annotated[Path | None, typer.Option(help="An image that is white where points may be.")] = None,
    start: Annotated[int, typer.Option(help="The first frame, counted from 0.")] = 0,
    stop: Annotated[int | None, typer.Option(help="The frame before which to stop.")] = None,
    step: Annotated[int, typer.Option(help="Use every so many frames.")] = 1,
    channel: Annotated[int | None, typer.Option(help="Read only this channel, counted from 0.")] = None,
    device: DeviceOption = "auto",
) -> None:
    """Follow corners through a video: writes points.csv and a picture of their trails."""
    from tiepoint.cli.flow_results import kept_results
    from tiepoint.cli.track.places import read_mask
    from tiepoint.flow.tracker import PointTracker
    from tiepoint.images.folders import image_files
    from tiepoint.images.series import Frames

    tracker = PointTracker(
        max_points=max_points,
        min_distance=min_distance,
        quality=quality,
        window=window,
        levels=levels,
        check=check or None,
        device=(chosen := usable_device(device)),
    )
    masks = image_files([mask] if mask else [])
    # The mask may lie in the folder of frames.
    files = [path for path in image_files(video) if not any(path.resolve() == one.resolve() for one in masks)]
    series, allowed, shape = Frames(files, channel=channel), None, None
    frames = series.read(start, stop, step)
    total = series.count() if sys.stderr.isatty() else None  # only the bar needs it
    with (
        Signals() as signals,
        closing(frames),
        kept_results(output, [*files, *masks]) as results,
        progress(total and len(range(total)[start:stop:step])) as advance,
    ):
        for name, image in signals.interruptible(frames):
            advance(name.within(name.path.name))
            if image.shape != shape:
                if shape:
                    note(f"{name} has another size, so its points are all new")
                shape, allowed = image.shape, read_mask(mask, image.shape) if mask else None
            with naming_input(name):
                points = tracker.step(image, allowed)
            results.add(name.number, image, points)
        if not results.frames:
            raise InputError(
                "there is no frame to follow points through; check the files, --start and --stop"
            )
    if not results.followed:
        note("No point was followed from one frame to the next: that takes two frames with texture in common")
    say(f"Followed {results.points:,} points through {results.frames:,} frames on {chosen}")
    if results.followed:
        each, life = results.rows / results.frames, results.rows / results.points
        say(f"On average a frame has {each:,.0f} points, and a point lasts {life:,.1f} frames")
    say(f"Wrote points.csv, and trails.png of frame {results.pictured}, to {output}")
