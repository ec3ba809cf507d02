"""`match_many`: the matches of many pairs among a collection of sets."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

from tiepoint import checks
from tiepoint.devices.device import Array, DeviceLike
from tiepoint.errors import InputError
from tiepoint.features.record import Features
from tiepoint.matching.constraint import UNCONSTRAINED
from tiepoint.matching.descriptors import Descriptors, DescriptorSets, is_pooled
from tiepoint.matching.gpu import many as gpu_many
from tiepoint.matching.record import Matches, checked_filters
from tiepoint.matching.search import match_pair


def match_many(
    features: Sequence[Features | Array],
    pairs: Iterable[Sequence[int]],
    *,
    ratio: float | None = 0.8,
    mutual: bool = True,
    max_distance: float | None = None,
    metric: str | None = None,
    device: DeviceLike = "auto",
) -> Iterator[Matches]:
    """``match(features[i], features[j])`` for each (i, j) of `pairs` in turn, in bounded memory.

    On a GPU the sets stay packed on the device, and pairs share launches. A set or a pair is checked when
    it is first needed, which can be up to 2,048 pairs before its result is due.

    Args:
        features: Features or (N, D) descriptors, all of one kind. Only ``len`` and ``[number]`` are used, so
            it may load them on demand. The first decides the kind of array that results are.
        pairs: Pairs of numbers of sets, from any iterable. If the sets outgrow an eighth of a GPU's
            memory, list pairs block by block, so that each block of sets is uploaded once.
        ratio: As for `match`, like the other options.

    Example:
        >>> sets = [np.uint8([[0], [50]]), np.uint8([[51], [1]]), np.uint8([[49], [200]])]
        >>> [m.pairs.tolist() for m in match_many(sets, [(0, 1), (1, 2)], metric="l2")]
        [[[0, 1], [1, 0]], [[0, 0]]]
    """
    filters = checked_filters(ratio, max_distance, mutual)
    listed = (
        isinstance(features, Sized) and hasattr(features, "__getitem__") and getattr(features, "ndim", 1) > 0
    )
    if not listed or isinstance(features, Features | Mapping):
        raise InputError(f"features must be a list of sets of descriptors, not {type(features).__name__}")
    if not checks.is_iterable(pairs):
        raise InputError(f"pairs must be an iterable of (i, j), not {type(pairs).__name__}")
    numbers = _checked_pairs(pairs, len(features))
    if not len(features):
        next(numbers, None)  # refuses any pair
        return iter(())
    sets = DescriptorSets(device, metric, {"features[0]": (first := features[0])})
    by_place = is_pooled(first)

    def load(number: int) -> Descriptors:
        if is_pooled(given := features[number]) != by_place:
            raise InputError(f"only one of features[0] and features[{number}] is tilted; extract both alike")
        return sets.take(f"features[{number}]", given)

    if sets.call.gpu is not None and not by_place:
        batches: Iterator[gpu_many.Fetched[None]] = gpu_many.match_batches(
            sets, load, len(features), numbers, filters
        )
        return (matches for batch in batches for matches in batch.each(sets.call))
    loaded = ((load(i), load(j)) for i, j in numbers)
    return (match_pair(sets.call, sets.measure, a, b, filters, UNCONSTRAINED, by_place) for a, b in loaded)


def _checked_pairs(pairs: Iterable[Any], count: int) -> Iterator[tuple[int, int]]:
    for pair in pairs:
        try:
            i, j = pair
            if not (type(i) is type(j) is int and 0 <= i < count and 0 <= j < count):
                i, j = checks.integer("i", i, 0, count - 1), checks.integer("j", j, 0, count - 1)
        except (TypeError, ValueError):
            raise InputError(
                f"a pair must be two whole numbers below {count:,}, the number of sets, not {pair!r}"
            ) from None
        yield i, j
