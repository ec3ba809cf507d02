"""The options of ``tiepoint track``, and its run from top to bottom."""

import sys
import time
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import tiepoint as tp
from tiepoint.cli.options import DeviceOption, OutputOption, usable_device
from tiepoint.cli.terminal import note, progress, say
from tiepoint.errors import InputError, NoFitError

if TYPE_CHECKING:
    from tiepoint.cli.signals import Signals
    from tiepoint.cli.track.inputs import Series
    from tiepoint.cli.track.results import Results

# Without --radius, scattered points take their strain from this many subsets around.
_RADIUS_IN_SUBSETS = 2


def _where(text: str, **options: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="Points", **options)


def _how(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Correlation")


def _result(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Results")


def track(
    reference: Annotated[
        Path, typer.Argument(help="The first image; or a folder, stack or video of the whole series.")
    ],
    output: OutputOption,
    frames: Annotated[
        list[Path] | None,
        typer.Argument(help="Files, folders, stacks or videos; taken in the order of their names."),
    ] = None,
    channel: Annotated[int | None, typer.Option(help="Read only this channel, counted from 0.")] = None,
    step: Annotated[int, _where("The grid's spacing, in pixels.")] = 10,
    mask: Annotated[
        Path | None, _where("An image that is white on the specimen and black elsewhere.")
    ] = None,
    region: Annotated[
        tuple[int, int, int, int] | None, _where("The grid's rectangle.", metavar="X Y WIDTH HEIGHT")
    ] = None,
    points: Annotated[Path | None, _where("A table of x and y in pixels, in place of the grid.")] = None,
    coverage: Annotated[
        float, _where("The least share of a grid point's subset that lies in the mask.")
    ] = 0.3,
    subset: Annotated[int, _how("The side of a point's patch, in pixels; odd.")] = 31,
    search: Annotated[int, _how("The most pixels that a point moves from one frame to the next.")] = 10,
    refine: Annotated[str, _how("peak, translation, affine or quadratic.")] = "affine",
    smooth: Annotated[float, _how("The sigma of the Gaussian prefilter, in pixels.")] = 0.7,
    min_score: Annotated[float, _how("A point whose correlation is lower is lost.")] = 0.8,
    guess: Annotated[str | None, _how("'features' finds a large motion to the first frame.")] = None,
    update: Annotated[
        float | None, _how("Update the reference when a tenth of the scores are lower.")
    ] = None,
    scale: Annotated[float | None, _result("Millimetres a pixel, for the tables and maps.")] = None,
    window: Annotated[int, _result("The side of strain's neighbourhood, in grid points; odd.")] = 5,
    radius: Annotated[float | None, _result("Its radius in pixels, in place of --window.")] = None,
    order: Annotated[int, _result("1 fits a plane for strain, and 2 a quadratic.")] = 1,
    measure: Annotated[str, _result("green, engineering or hencky strain.")] = "green",
    maps: Annotated[str, _result("The frames to draw: last, all or none.")] = "last",
    device: DeviceOption = "auto",
) -> None:
    """Measure displacement and strain through frames: writes a table for each, tracks.npz and maps."""
    from tiepoint import checks
    from tiepoint.cli.signals import Signals
    from tiepoint.cli.track.folder import ARCHIVE, Folder
    from tiepoint.cli.track.inputs import Series
    from tiepoint.cli.track.places import grid_points, on_pattern, read_mask, read_points
    from tiepoint.cli.track.results import Results
    from tiepoint.correlation.points import grid_steps
    from tiepoint.correlation.settings import Settings
    from tiepoint.correlation.strain import StrainFitter

    checks.choice("--maps", maps, ("last", "all", "none"))
    if scale is not None:
        checks.number("--scale", scale, 1e-12, 1e12)
    Settings(subset, search, refine, smooth, min_score)  # checks them before any folder is made
    if points and region:
        raise InputError("--region places the grid, and --points replaces it; give only one of them")
    chosen, series = usable_device(device), Series(reference, frames or [], mask, channel)
    image = series.reference
    specimen = read_mask(mask, image.shape) if mask else None
    if specimen is not None and specimen.all():
        note(f"The mask {mask} leaves nothing out. Paint the background black: transparency is not read")
    xy = read_points(points) if points else grid_points(image.shape, step, subset, specimen, region, coverage)
    if not (points or mask) and 0 < (kept := on_pattern(image, xy, subset)).sum() < len(xy):
        say(f"{(~kept).sum():,} grid points on blank background are left out; a --mask chooses for itself")
        xy = xy[kept]
    options: dict[str, Any] = {"subset": subset, "search": search, "refine": refine, "smooth": smooth}
    options |= {"min_score": min_score, "guess": guess, "update": update}
    if radius is None and grid_steps(xy) is None:
        radius = _RADIUS_IN_SUBSETS * subset
    fitter = StrainFitter(xy, window, radius, measure, order, specimen)
    settings = options | {"scale": scale, "window": window, "radius": radius, "measure": measure}
    settings |= {"order": order, "channel": channel, "reference": series.reference_name}
    settings |= {"device": str(chosen), "tiepoint": tp.__version__}
    fingerprint, folder = series.fingerprint(settings | {"maps": maps}, xy, specimen), Folder(output)
    with Signals() as signals, Results(folder, fingerprint, image, xy, fitter, settings, maps) as results:
        folder.check([*series.files, *filter(None, (mask, points))])
        say(f"The reference is {series.reference_name}")
        rate = _track_rest(series, results, signals, options | {"mask": specimen, "device": chosen})
    if rate:
        say(f"Tracked {rate:.2f} frames a second on {chosen}")
    say(f"Wrote {ARCHIVE} and a table for each frame to {output}")
    if not results.solved:
        raise NoFitError(
            "no point was solved; check the points, or try a larger --search or --guess features"
        )


def _track_rest(series: "Series", results: "Results", signals: "Signals", options: dict[str, Any]) -> float:
    """Track the frames that the results lack. Returns how many it did a second."""
    last = results.recover(signals.interruptible(series.names()))
    kept = skipped = len(results.names)
    if kept:
        say(f"Resuming after {results.names[-1]}")
        # The next frame must start from the very state of an unbroken run. Tracks hold no second derivatives,
        # no updated reference, and no guess for a point that was never found.
        if options["refine"] == "quadratic" or options["update"] or (options["guess"] and not last.ok.all()):
            say(f"With these options, the {kept:,} frames up to there are solved again, but not written")
            skipped = 0
        else:
            options = options | {"guess": last}
    names: deque[str] = deque()
    found = tp.track_series(series.read(skipped, names), last.xy, **options)
    total = series.count() if sys.stderr.isatty() else None  # only the bar needs it
    started = time.perf_counter()
    with progress(total and total - skipped) as advance:
        for number, tracks in enumerate(signals.interruptible(found), skipped):
            advance(name := names.popleft())
            if number >= kept:
                results.add(name, tracks)
        results.wait()
    return (len(results.names) - skipped) / (time.perf_counter() - started)
