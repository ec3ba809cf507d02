"""``tiepoint track``."""

import time
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

import tiepoint as tp
from tiepoint.cli.options import DeviceOption, OutputOption, usable_device
from tiepoint.cli.terminal import note, progress, say
from tiepoint.errors import InputError, NoFitError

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
        Path, typer.Argument(help="The first image; or a folder or TIFF of the whole series.")
    ],
    output: OutputOption,
    frames: Annotated[
        list[Path] | None,
        typer.Argument(help="Files, folders or multi-page TIFFs; taken in the order of their names."),
    ] = None,
    step: Annotated[int, _where("The grid's spacing, in pixels.")] = 10,
    mask: Annotated[
        Path | None, _where("An image that is white on the specimen and black elsewhere.")
    ] = None,
    region: Annotated[
        tuple[int, int, int, int] | None, _where("The grid's rectangle.", metavar="X Y WIDTH HEIGHT")
    ] = None,
    points: Annotated[Path | None, _where("A table of x and y in pixels, in place of the grid.")] = None,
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
    measure: Annotated[str, _result("green, engineering or hencky strain.")] = "green",
    maps: Annotated[str, _result("The frames to draw: last, all or none.")] = "last",
    device: DeviceOption = "auto",
) -> None:
    """Measure displacement and strain through frames: writes a table for each, tracks.npz and maps."""
    from tiepoint import checks
    from tiepoint.cli.track_inputs import Series, grid_points, on_pattern, read_mask, read_points
    from tiepoint.cli.track_results import ARCHIVE, Results, earlier_results, summary
    from tiepoint.correlation.strain import Gauge, grid_steps

    checks.choice("--maps", maps, ("last", "all", "none"))
    if scale is not None:
        checks.number("--scale", scale, 1e-12, 1e12)
    if points and region:
        raise InputError("--region places the grid, and --points replaces it; give only one of them")
    chosen, series = usable_device(device), Series(reference, frames or [], mask)
    image = tp.read_image(series.files[0])
    specimen = read_mask(mask, image.shape) if mask else None
    if specimen is not None and specimen.all():
        note(f"The mask {mask} leaves nothing out. Paint the background black: transparency is not read")
    xy = read_points(points) if points else grid_points(image.shape, step, subset, specimen, region)
    if not (points or mask) and 0 < (kept := on_pattern(image, xy, subset)).sum() < len(xy):
        say(f"{(~kept).sum():,} grid points on blank background are left out; a --mask chooses for itself")
        xy = xy[kept]
    options: dict[str, Any] = {"subset": subset, "search": search, "refine": refine, "smooth": smooth}
    options |= {"min_score": min_score, "guess": guess, "update": update}
    found = tp.track_series(series, xy, mask=specimen, device=chosen, **options)
    if radius is None and grid_steps(xy) is None:
        radius = _RADIUS_IN_SUBSETS * subset
    gauge = Gauge(xy, window, radius, measure)
    settings = options | {"scale": scale, "window": window, "radius": radius, "measure": measure}
    settings |= {"reference": series.names[0], "device": str(chosen), "tiepoint": tp.__version__}
    stale = earlier_results(output, [*series.files, *filter(None, (mask, points))])

    say(f"The reference is {series.names[0]}")
    started, solved = time.perf_counter(), 0
    with ExitStack() as stack:
        results = Results(output, image, settings, stack)
        advance = stack.enter_context(progress(len(series.names) - 1))
        try:
            for name, tracks in zip(series.names[1:], found, strict=True):
                advance(name)
                while stale:  # only once there is something to replace them with
                    stale.pop().unlink()
                results.add(name, tracks, gauge.strain(tracks))
                say(f"{name}: {summary(tracks)}")
                solved += tracks.ok.sum()
                if maps == "all":
                    results.save_maps()
        finally:
            rate = len(results.names) / (time.perf_counter() - started)
            if results.names:
                results.save_archive()
                if maps == "last":
                    results.save_maps()
                if maps != "none":
                    results.save_history()
            if 0 < len(results.names) < len(series.names) - 1:
                note(f"The results up to {results.names[-1]} are in {output}")
    say(f"Tracked {rate:.2f} frames a second on {chosen}")
    say(f"Wrote {ARCHIVE} and a table for each frame to {output}")
    if not solved:
        raise NoFitError(
            "no point was solved; check the points, or try a larger --search or --guess features"
        )
