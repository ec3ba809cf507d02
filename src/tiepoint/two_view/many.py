"""The matches and the fit of each of many pairs among a collection of features.

Results come in batches with their columns end to end, since Python is too slow to handle each pair's arrays.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.call import Call
from tiepoint.devices.device import DeviceLike
from tiepoint.devices.gpu.interface import Queue
from tiepoint.devices.gpu.rows import DeviceRows
from tiepoint.devices.plans import checkout
from tiepoint.errors import NoFitError
from tiepoint.features.record import Features
from tiepoint.geometry.arena import Arena
from tiepoint.geometry.model import Model
from tiepoint.geometry.on_device import StartedFits, start_fits
from tiepoint.geometry.options import Options
from tiepoint.matching.descriptors import Descriptors, DescriptorSets
from tiepoint.matching.gpu.many import Fetched, match_batches
from tiepoint.matching.many import match_many
from tiepoint.matching.record import Matches, checked_filters

if TYPE_CHECKING:  # it loads LLVM
    from tiepoint.cameras.camera import Camera


class FittedBatch(NamedTuple):
    """The matches of some pairs end to end, the row at which each pair's end, and each pair's fit or None."""

    matches: Matches
    ends: list[int]
    fits: list[Any]

    def parts(self) -> list[slice]:
        """Each pair's rows."""
        return [slice(start, stop) for start, stop in pairwise([0, *self.ends])]


def match_and_fit_many(
    features: Sequence[Features],
    pairs: Iterable[tuple[int, int]],
    ratio: float,
    model: Model,
    options: Options,
    device: DeviceLike,
    cameras: Sequence["Camera"] = (),
) -> Iterator[FittedBatch]:
    """For NumPy features, what `match_many` gives, and then `fit_many` with the least ambiguous first.

    A pose needs `cameras`, one for each of `features`.
    """
    pairs = list(pairs) if model.is_pose else pairs
    both = iter([(cameras[a], cameras[b]) for a, b in pairs] if model.is_pose else ())
    sets = DescriptorSets(device, None, {"features[0]": features[0]})

    def fitted(matches: Matches, ends: list[int]) -> FittedBatch:
        points, own = (matches.xy_a, matches.xy_b), list(islice(both, len(ends)))
        fits = fit_joined(sets.call, model, options, *points, ends, -matches.ratio, cameras=own)
        return FittedBatch(matches, ends, fits)

    if sets.call.gpu is None:
        matched = list(match_many(features, pairs, ratio=ratio, device=device))
        matches = Matches(*map(np.concatenate, zip(*(vars(one).values() for one in matched), strict=True)))
        ends = list(accumulate(map(len, matched)))
        yield fitted(matches, ends)
        return

    def load(number: int) -> Descriptors:
        return sets.take(f"features[{number}]", features[number])

    def start(queue: Queue, matches: DeviceRows) -> tuple[StartedFits, NDArray[np.uint8]]:
        started = start_fits(queue, model, options, matches)
        queue.download(searches := queue.gpu.pinned(started.nbytes), started.buffer)
        return started, searches

    filters = checked_filters(ratio, None, True)
    if model.is_pose:  # the host finds the rays
        plain: Fetched[None]
        for plain in match_batches(sets, load, len(features), pairs, filters):
            yield fitted(Matches(*plain.columns), plain.ends)
        return
    for batch in match_batches(sets, load, len(features), pairs, filters, start):
        matches, found = Matches(*batch.columns), {}
        if batch.following:
            (started, searches), ends = batch.following, [batch.ends[at] for at in batch.searched]
            fits = fit_joined(
                sets.call,
                model,
                options,
                matches.xy_a,
                matches.xy_b,
                ends,
                -matches.ratio,
                started.begun(searches),
            )
            found = dict(zip(batch.searched, fits, strict=True))
        yield FittedBatch(matches, batch.ends, [found.get(at) for at in range(len(batch.ends))])


def fit_joined(
    call: Call,
    model: Model,
    options: Options,
    xy_a: Any,
    xy_b: Any,
    ends: list[int],
    quality: Any = None,
    begun: Any = None,
    cameras: Sequence[Sequence["Camera"]] = (),
) -> list[Any]:
    """The fit, or None, of each of several sets of NumPy matches that lie end to end.

    A pose needs `cameras`: those of a and b for each set.
    """
    from tiepoint.geometry import fitting, points  # which load LLVM

    with checkout(Arena, Arena) as arena:
        arena.clear()
        if model.is_pose:
            matched = []
            for (start, stop), own in zip(pairwise([0, *ends]), cameras, strict=True):
                arrays = [None if one is None else one[start:stop] for one in (xy_a, xy_b, quality)]
                matched.append(fitting.taken(call, model, arrays, own, arena.empty))
        else:
            matched = [points.checked_matches(call, xy_a, xy_b, quality, arena.empty)._replace(ends=ends)]
        fits = fitting.fit_sets(call, model, matched, options, begun, arena.empty)
    return [None if isinstance(fit, NoFitError) else fit for fit in fits]
