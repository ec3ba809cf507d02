"""The matches and the fit of each of many pairs among a collection of features."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.device import DeviceLike
from tiepoint.devices.gpu.interface import Queue
from tiepoint.devices.gpu.rows import DeviceRows
from tiepoint.errors import NoFitError
from tiepoint.features.record import Features
from tiepoint.geometry.fit import Fit
from tiepoint.geometry.many import fit_many
from tiepoint.geometry.model import Model
from tiepoint.geometry.on_device import StartedFits, finish_fits, start_fits
from tiepoint.geometry.options import Options
from tiepoint.matching.descriptors import Descriptors, DescriptorSets
from tiepoint.matching.gpu.many import match_batches
from tiepoint.matching.many import match_many
from tiepoint.matching.record import Matches, checked_filters


def match_and_fit_many(
    features: Sequence[Features],
    pairs: Iterable[tuple[int, int]],
    ratio: float,
    model: Model,
    options: Options,
    least_matches: int,
    device: DeviceLike,
) -> Iterator[tuple[Matches, Fit | None]]:
    """For NumPy features, what `match_many` gives, and what `fit_many` gives for the least ambiguous first.

    A pair with fewer than `least_matches` gets no fit.
    """
    sets = DescriptorSets(device, None, {"features[0]": features[0]})
    if sets.call.gpu is None:
        matched = list(match_many(features, pairs, ratio=ratio, device=device))
        points = ((one.xy_a, one.xy_b, -one.ratio) for one in matched if len(one) >= least_matches)
        fits = fit_many(points, model=model.name, **asdict(options), device=device)
        yield from ((one, next(fits) if len(one) >= least_matches else None) for one in matched)
        return

    def load(number: int) -> Descriptors:
        return sets.take(f"features[{number}]", features[number])

    def start(queue: Queue, matches: DeviceRows) -> tuple[StartedFits, NDArray[np.uint8]]:
        started = start_fits(queue, model, options, matches)
        queue.download(searches := queue.gpu.pinned(started.nbytes), started.buffer)
        return started, searches

    filters = checked_filters(ratio, None, True)
    for matched, searched, following in match_batches(sets, load, len(features), pairs, filters, start):
        found = {}
        if following:
            columns: list[Any] = [
                (one.xy_a, one.xy_b, one.ratio) for one in map(matched.__getitem__, searched)
            ]
            found = dict(zip(searched, finish_fits(sets.call, *following, columns), strict=True))
        for at, one in enumerate(matched):
            fit = found.get(at)
            yield one, None if isinstance(fit, NoFitError) or len(one) < least_matches else fit
