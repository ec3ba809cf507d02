"""Tracking the frames of a run that its results lack."""

import sys
import time
from collections import deque
from collections.abc import Sequence
from typing import Any

import tiepoint as tp
from tiepoint.cli.signals import Signals
from tiepoint.cli.terminal import progress, say
from tiepoint.cli.track.results import Results
from tiepoint.cli.track.setups import View
from tiepoint.correlation.stereo.series import in_step


def track_rest(views: Sequence[View], results: Results, signals: Signals, options: dict[str, Any]) -> float:
    """The options are those of `track_series`. Returns how many frames it did a second."""
    lasts = results.recover(signals.interruptible(views[0].series.names()))
    kept = skipped = len(results.names)
    if kept:
        say(f"Resuming after {results.names[-1]}")
        # The next frame must start from the very state of an unbroken run. Tracks hold no second derivatives,
        # no updated reference, and no guess for a point that was never found.
        unguessed = options["guess"] and not all(last.ok.all() for last in lasts)
        if options["refine"] == "quadratic" or options["update"] or unguessed:
            say(f"With these options, the {kept:,} frames up to there are solved again, but not written")
            skipped = 0
    names: list[deque[str]] = [deque() for _ in views]
    series = []
    for view, last, own_names in zip(views, lasts, names, strict=True):
        own: dict[str, Any] = {"mask": view.mask, "guess": last if skipped else options["guess"]}
        series.append(tp.track_series(view.series.read(skipped, own_names), view.xy, **options | own))
    total = views[0].series.count() if sys.stderr.isatty() else None  # only the bar needs it
    started = time.perf_counter()
    with progress(total and total - skipped) as advance:
        for number, found in enumerate(signals.interruptible(in_step(*series, first=skipped)), skipped):
            name, *_ = (own_names.popleft() for own_names in names)
            advance(name)
            if number >= kept:
                results.add(name, found)
        results.wait()
    return (len(results.names) - skipped) / (time.perf_counter() - started)
