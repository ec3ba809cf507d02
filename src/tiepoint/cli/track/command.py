"""``tiepoint track``, from top to bottom."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import tiepoint as tp
from tiepoint.cli.options import DeviceOption, OutputOption, usable_device, with_groups
from tiepoint.cli.terminal import say
from tiepoint.cli.track.options import Cameras, How, Outputs, Test, Where
from tiepoint.errors import NoFitError

# Without --radius, scattered points take their strain from this many subsets around.
_RADIUS_IN_SUBSETS = 2


@with_groups(where=Where, how=How, cameras=Cameras, test=Test, outputs=Outputs)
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
    device: DeviceOption = "auto",
    *,
    where: Where,
    how: How,
    cameras: Cameras,
    test: Test,
    outputs: Outputs,
) -> None:
    """Measure displacement and strain through frames: writes a table for each, tracks.npz and maps."""
    from tiepoint.cli.signals import Signals
    from tiepoint.cli.track.checks import check_options
    from tiepoint.cli.track.folder import ARCHIVE, Folder
    from tiepoint.cli.track.gauges import Gauges
    from tiepoint.cli.track.history import History
    from tiepoint.cli.track.inputs import Series
    from tiepoint.cli.track.loads import read_loads
    from tiepoint.cli.track.pictures import Pictures
    from tiepoint.cli.track.places import choose_points
    from tiepoint.cli.track.reports import Reports
    from tiepoint.cli.track.results import Results
    from tiepoint.cli.track.run import track_rest
    from tiepoint.cli.track.setups import Undistorted, View, scale_of, setup_of
    from tiepoint.correlation.points import grid_steps
    from tiepoint.correlation.settings import subset_sides
    from tiepoint.correlation.strain import StrainFitter

    check_options(where, how, cameras, test, outputs)
    options = vars(how) | {"device": usable_device(device)}
    series = Series(reference, frames or [], where.mask, channel)
    loads = read_loads(test, series)
    xy, specimen = choose_points(series.reference, where, how.subset)
    radius, side = outputs.radius, max(subset_sides(how.subset))
    if radius is None and grid_steps(xy) is None:
        radius = _RADIUS_IN_SUBSETS * side
    fitter = StrainFitter(xy, outputs.window, radius, outputs.measure, outputs.order, specimen)
    setup = setup_of(View(series, xy, specimen), cameras, options)
    if isinstance(setup, Undistorted):
        fitter.move_points(setup.positions)
    scale, gauges = (
        scale_of(cameras, setup),
        Gauges(setup, test.extensometer or [], test.gauge or [], side),
    )

    settings = options | {"device": str(options["device"]), "scale": scale, "radius": radius}
    settings |= {name: vars(outputs)[name] for name in ("window", "order", "measure")}
    settings |= {"extensometers": test.extensometer, "gauges": test.gauge, "channel": channel}
    settings |= {"reference": series.reference_name, "tiepoint": tp.__version__, **setup.settings}
    fingerprint = b"".join(
        view.series.fingerprint(settings | {"maps": outputs.maps}, view.xy, view.mask) for view in setup.views
    )
    inputs: list[Any] = [file for view in setup.views for file in view.series.files]
    inputs += filter(None, (where.mask, where.points, test.load, test.frame_times))
    history, pictures = (
        History(test, outputs, loads, gauges.spans, setup.length(scale)),
        Pictures(setup, scale, outputs),
    )
    folder = Folder(output)
    with Signals() as signals:
        reports = Reports(
            setup, gauges, history, pictures, json.dumps(settings), scale, outputs, signals.interruptible
        )
        with Results(folder, fingerprint, fitter, reports, how) as results:
            folder.check(inputs, reports.extras(1))
            say(f"The reference is {' with '.join(view.series.reference_name for view in setup.views)}")
            rate = track_rest(setup.views, results, signals, options)
    if rate:
        say(f"Tracked {rate:.2f} frames a second on {options['device']}")
    written = [ARCHIVE, *reports.extras(0)] + ["maps"] * (outputs.maps != "none")
    say(f"Wrote {', '.join(written)} and a table for each frame to {output}")
    if not results.solved:
        raise NoFitError(f"no point was solved; {setup.remedy}")
