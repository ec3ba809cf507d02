"""Two images on a GPU: an upload for each, one graph from their pixels to the fit, and one download."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.call import Call
from tiepoint.devices.gpu.interface import Buffer, Queue, Recording
from tiepoint.devices.gpu.rows import DeviceRows
from tiepoint.devices.plans import Plan, checkout
from tiepoint.devices.sizes import round_up
from tiepoint.errors import NoFitError, naming_input
from tiepoint.features.algorithm import Algorithm
from tiepoint.features.gpu import COUNTER_BYTES, ExtractionPlan, plan_for
from tiepoint.features.record import Features
from tiepoint.geometry.fit import Fit
from tiepoint.geometry.model import Model
from tiepoint.geometry.on_device import StartedFits, finish_fits, start_fits
from tiepoint.geometry.options import Options
from tiepoint.geometry.pose.fit import PoseFit
from tiepoint.images.frame import Frame
from tiepoint.matching.gpu.matches import match_features
from tiepoint.matching.measures import Measure, choose_measure
from tiepoint.matching.record import Filters, Matches, as_matches

# Whole tables are downloaded, so they must be small. With more features the kernels take far longer anyway.
_MOST_FEATURES = 1 << 15
# The most that any extractor needs. Both images have their memory at once, which may be half of the device's.
_BYTES_PER_PIXEL = 140
_ALIGNMENT = 256


class Side(NamedTuple):
    """One of the two images."""

    name: object
    call: Call
    frame: Frame


class _Results(NamedTuple):
    """One buffer with all that the stages found. What the host always needs lies from `matches_at` on."""

    buffer: Buffer
    nbytes: int
    features: list[DeviceRows]
    matches: DeviceRows
    matches_at: int
    fit: StartedFits
    fit_at: int
    counters_at: list[int]


class _PairPlan(Plan):
    """The graph that joins two extraction plans, and its scratch memory."""

    def __init__(self) -> None:
        self.recording = Recording()


def suits(extractor: Algorithm, a: Side, b: Side) -> bool:
    """Whether `relate` can take these images, which must both be answered in one way."""
    pixels = [side.frame.shape[0] * side.frame.shape[1] for side in (a, b)]
    if a.call.gpu is None or not a.call.is_like(b.call) or not all(pixels):
        return False
    few = extractor.max_features is not None and extractor.max_features <= _MOST_FEATURES
    return few and _BYTES_PER_PIXEL * sum(pixels) <= a.call.gpu.memory // 2


def relate(
    extractor: Algorithm, sides: Sequence[Side], filters: Filters, model: Model, options: Options
) -> tuple[Features, Features, Matches, Fit | PoseFit | NoFitError]:
    """The features of both images, their matches, and the fit or why there is none."""
    from tiepoint.geometry.fitting import given_back  # which loads LLVM

    call, measure = sides[0].call, choose_measure(extractor.metric or "", of_bytes=True)
    with call.queue() as queue:
        first, second = (plan_for(queue, *extractor._recipe(frame), frame) for _, _, frame in sides)
        with first as plan_a, second as plan_b:
            for plan, side in zip((plan_a, plan_b), sides, strict=True):
                with naming_input(side.name):
                    plan.load(queue, side.frame)
            results, host, counts = _run(queue, (plan_a, plan_b), measure, filters, model, options)
        count = results.matches.ends.view(host).item()
        *features, matches = (
            rows.export(queue, length) if call.resident else rows.in_download(queue, host, length)
            for rows, length in zip((*results.features, results.matches), (*counts, count), strict=True)
        )
    _, _, ratio, xy_a, xy_b = results.matches.views(host, count) if call.resident else matches
    started = StartedFits(model, options, *results.fit[2:])  # the recording may have had other options
    (fit,) = finish_fits(call, started, host[results.fit_at :], [(xy_a, xy_b, ratio)])
    a, b = (extractor._features(call, side.frame, found) for side, found in zip(sides, features, strict=True))
    return (
        a,
        b,
        as_matches(call, matches, True, True),
        fit if isinstance(fit, NoFitError) else given_back(call, fit),
    )


def _run(
    queue: Queue,
    plans: Sequence[ExtractionPlan],
    measure: Measure,
    filters: Filters,
    model: Model,
    options: Options,
) -> tuple[_Results, NDArray[np.uint8], list[int]]:
    """The results for the loaded frames, their download, and the two counts of features."""
    for plan in plans:
        plan.ensure_room(queue)
    # A plan has a new recording whenever it has new buffers.
    key = _PairPlan, plans[0].recording, plans[1].recording, filters, model, options.for_device()
    with checkout(key, _PairPlan) as joint:
        results = joint.replay(
            queue, joint.recording, partial(_enqueue, plans, measure, filters, model, options)
        )
        host, start = queue.gpu.pinned(results.nbytes), results.matches_at if queue.resident else 0
        queue.download(host[start:], results.buffer, start)
        if queue.resident:
            queue.copy(own := queue.allocate(results.fit_at), results.buffer, results.fit_at)
            features = [rows._replace(buffer=own) for rows in results.features]
            results = results._replace(features=features, matches=results.matches._replace(buffer=own))
        queue.wait()
    counts = []
    for plan, at in zip(plans, results.counters_at, strict=True):
        if (count := plan.count_in(host[at:])) is None:
            plan.grow(queue, host[at:])
        else:
            counts.append(count)
    if len(counts) < len(plans):
        return _run(queue, plans, measure, filters, model, options)
    return results, host if queue.resident else queue.gpu.host.as_result(host), counts


def _enqueue(
    plans: Sequence[ExtractionPlan],
    measure: Measure,
    filters: Filters,
    model: Model,
    options: Options,
    queue: Queue,
) -> _Results:
    beside = queue.fork()
    a, b = plans[0].enqueue_all(queue), plans[1].enqueue_all(beside)
    queue.join(beside)
    matches = match_features(queue, a, b, measure, filters)
    fit = start_fits(queue, model, options, matches)

    parts = [(one.buffer, one.nbytes) for one in (a, b, matches, fit)]
    parts += [(rows.buffer, COUNTER_BYTES) for rows in (a, b)]
    *places, nbytes = accumulate((round_up(size, _ALIGNMENT) for _, size in parts), initial=0)
    buffer = queue.allocate(nbytes)
    for (source, size), place in zip(parts, places, strict=True):
        if size:
            queue.copy(buffer, source, size, place)
    *features, moved = (
        rows.moved(buffer, place) for rows, place in zip((a, b, matches), places, strict=False)
    )
    return _Results(buffer, nbytes, features, moved, places[2], fit, places[3], places[4:])
