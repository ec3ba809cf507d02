"""``tiepoint collect``."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import tiepoint as tp
from tiepoint.cli.options import DeviceOption, ExtractorOptions, with_extractor_options
from tiepoint.cli.terminal import note, say
from tiepoint.errors import InputError

_OVERLAP, _NEIGHBOURS = 10, 20
_MOST_SIZES = 10
_FEW_FEATURES = 200


def _option(panel: str, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **more)


@with_extractor_options
def collect(
    images: Annotated[list[Path], typer.Argument(help="A folder of photos, a video, or several of either.")],
    extraction: ExtractorOptions,
    database: Annotated[Path | None, _option("Results", "The COLMAP database to write or continue.")] = None,
    hloc: Annotated[Path | None, _option("Results", "A folder for hloc's features and matches.")] = None,
    overwrite: Annotated[bool, _option("Results", "Delete the database first.", "--overwrite")] = False,
    prune: Annotated[
        bool, _option("Results", "Remove the images that are not among these photos.", "--prune")
    ] = False,
    cameras: Annotated[
        str, _option("Results", "Which photos share a camera: auto (by EXIF), shared, folder or each.")
    ] = "auto",
    camera_model: Annotated[str, _option("Results", "One of COLMAP's.")] = "SIMPLE_RADIAL",
    calibration: Annotated[
        list[Path] | None, _option("Results", "The cameras' intrinsics; may be repeated.", metavar="FILE")
    ] = None,
    refine: Annotated[
        bool | None,
        _option(
            "Results",
            "Move each track's keypoints to where one patch fits best.",
            "--refine/--no-refine",
            show_default="as the database has it, or on",
        ),
    ] = None,
    step: Annotated[int, _option("Video", "Use every so many frames of a video or a stack.")] = 1,
    frames: Annotated[
        Path | None, _option("Video", "A folder to save them in.", show_default="beside the database")
    ] = None,
    pairs: Annotated[
        list[str] | None,
        _option(
            "Pairs",
            "exhaustive, sequential, retrieval or gps; may be repeated.",
            show_default="exhaustive; for video, sequential and retrieval",
        ),
    ] = None,
    overlap: Annotated[int, _option("Pairs", "Following photos, for sequential.")] = _OVERLAP,
    neighbours: Annotated[
        int, _option("Pairs", "Nearest photos, for retrieval, gps and priors.")
    ] = _NEIGHBOURS,
    pairs_file: Annotated[Path | None, _option("Pairs", "A text file with two names a row.")] = None,
    priors: Annotated[Path | None, _option("Pairs", "A table of names with positions or poses.")] = None,
    rotation_weight: Annotated[
        float, _option("Pairs", "The distance between priors that equals a turn of one radian.")
    ] = 1.0,
    expand: Annotated[
        int | None,
        _option(
            "Pairs",
            "More for each photo, through shared neighbours.",
            show_default="5 after retrieval or gps",
        ),
    ] = None,
    retry: Annotated[
        bool | None,
        _option(
            "Pairs",
            "Try harder for photos that matched little.",
            show_default="as the database has it, or on",
        ),
    ] = None,
    ratio: Annotated[float, _option("Pairs", "The ratio test's limit: lower is stricter.")] = 0.8,
    threshold: Annotated[
        float, _option("Pairs", "An inlier's largest error, in pixels of the shrunk photos.")
    ] = 2.0,
    seed: Annotated[int, _option("Pairs", "Chooses RANSAC's samples.")] = 0,
    max_size: Annotated[
        int, _option("Features", "Shrink photos to this longer side first; 0 never shrinks.")
    ] = 3200,
    masks: Annotated[
        Path | None, _option("Features", "Has a.jpg.png for a.jpg, black where it is ignored.", metavar="DIR")
    ] = None,
    scheduler: Annotated[str | None, _option("Cluster", "A Dask scheduler.", metavar="ADDRESS")] = None,
    workers: Annotated[int | None, _option("Cluster", "Start this many local Dask workers.", min=1)] = None,
    device: DeviceOption = "auto",
) -> None:
    """Extract and match photos or video into a COLMAP database. Run it again to resume, or to add photos."""
    from tiepoint.cli.signals import Signals
    from tiepoint.pipelines.collection.photos import PICTURE_SUFFIX
    from tiepoint.pipelines.collection.run import settings_to_continue
    from tiepoint.pipelines.collection.settings import default_features
    from tiepoint.plot.figures import save_connections

    extractor = extraction.extractor(default_features(settings_to_continue(database, hloc, overwrite)))
    # Left without effect, either would leave all pairs to be matched, which can take days.
    if not (pairs or pairs_file or priors):
        if overlap != _OVERLAP:
            raise InputError("--overlap needs --pairs sequential")
        if neighbours != _NEIGHBOURS:
            raise InputError("--neighbours needs --pairs retrieval, --pairs gps or --priors")
    try:
        with _client(scheduler, workers) as client, _bars() as progress, Signals() as signals:
            run = partial(
                tp.collect,
                database=database,
                hloc=hloc,
                frames=frames,
                step=step,
                masks=masks,
                features=extractor,
                max_size=max_size or None,
                cameras=cameras,
                camera_model=camera_model,
                calibration=calibration or None,
                pairs=pairs,
                overlap=overlap,
                neighbours=neighbours,
                pairs_file=pairs_file,
                priors=priors,
                rotation_weight=rotation_weight,
                expand=expand,
                retry=retry,
                ratio=ratio,
                threshold=threshold,
                seed=seed,
                refine=refine,
                overwrite=overwrite,
                prune=prune,
                client=client,
                progress=progress,
                device=device,
            )
            (collection,) = signals.interruptible(map(run, [images]))  # a transaction may be cut anywhere
    except (KeyboardInterrupt, typer.Exit):
        note(f"Interrupted. The same command{', without --overwrite,' if overwrite else ''} resumes.")
        raise
    _report(collection, all_tried="exhaustive" in pairs if pairs else not (pairs_file or priors))
    picture = collection.database.with_suffix(PICTURE_SUFFIX)
    save_connections(picture, collection)
    say(f"Wrote {', '.join(str(path) for path in (database, hloc) if path)} and {picture}")
    say(f"The names start from {collection.folder}")


def _client(scheduler: str | None, workers: int | None) -> AbstractContextManager[Any]:
    from tiepoint.pipelines.collection import cluster

    if scheduler and workers:
        raise InputError("give --scheduler for a running cluster or --workers for a new one, not both")
    if workers:
        return cluster.local_client(workers)
    return cluster.remote_client(scheduler) if scheduler else nullcontext()


@contextmanager
def _bars() -> Iterator[Callable[[str, int, int], None]]:
    """A bar for each stage, with the time left. A log gets a line as each stage starts."""
    if not sys.stderr.isatty():
        yield lambda stage, done, total: None if done else note(f"{stage}: {total:,} to do")
        return
    from rich import progress as bars
    from rich.console import Console

    columns = "{task.description}", bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeElapsedColumn()
    left = "left:", bars.TimeRemainingColumn()
    with bars.Progress(*columns, *left, console=Console(stderr=True), speed_estimate_period=120) as display:

        def show(stage: str, done: int, total: int) -> None:
            if not done:
                display.add_task(stage, total=total)
            display.update(display.task_ids[-1], completed=done)

        yield show


def _report(collection: "tp.Collection", all_tried: bool) -> None:
    say(
        f"Extracted {collection.extracted:,} images and tried {collection.matched:,} pairs "
        f"on {collection.device}"
    )
    say(
        f"{len(collection.names):,} images with {collection.features.sum():,} features; "
        f"{len(collection.pairs):,} verified pairs ({collection.planar.sum():,} planar) "
        f"with {collection.inliers.sum():,} inliers"
    )
    sizes = [f"{size:,}" for _, size in sorted(Counter(collection.groups).items()) if size > 1]
    if sizes:
        more = ["…"] if len(sizes) > _MOST_SIZES else []
        say(f"Sizes of the connected groups: {', '.join(sizes[:_MOST_SIZES] + more)}")
    _list("Matched nothing", collection.unmatched)
    for advice in _advice(collection, all_tried):
        say(advice)
    _list("Skipped", list(collection.skipped.values()))
    _list("In the database, but no longer among the files; --prune removes them", collection.missing)


def _advice(collection: "tp.Collection", all_tried: bool) -> Iterator[str]:
    """What to try for the photos that matched nothing."""
    counts, unmatched = dict(zip(collection.names, collection.features, strict=True)), collection.unmatched
    if bare := [name for name in unmatched if counts[name] < _FEW_FEATURES]:
        yield (
            f"Few features in {len(bare):,} of them, such as {bare[0]} with {counts[bare[0]]}. Look for "
            "blur, darkness or a mask that hides all. For small or faint photos, start afresh with "
            "--overwrite and SIFT's --upsample or a lower --feature-threshold."
        )
    if len(bare) < len(unmatched):
        if not all_tried:
            yield "Not all pairs were chosen. Try --pairs exhaustive, or retrieval with more --neighbours."
        yield (
            "If they show the same scene, add photos taken between them and the rest. Or run again with a "
            "higher --ratio for repeated patterns, or a higher --threshold for a lens that distorts. "
            "For a fisheye, start afresh with --calibration or --camera-model."
        )


def _list(title: str, lines: Sequence[str]) -> None:
    if lines:
        say("\n  ".join([f"{title} ({len(lines):,}):", *lines]))
