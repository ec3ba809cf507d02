"""Fits from start to end, for all the sets of a call together: search them, and verify the winners."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tiepoint.devices.call import Call
from tiepoint.errors import NoFitError
from tiepoint.geometry import consensus, cpu
from tiepoint.geometry.arena import Empty
from tiepoint.geometry.columns import FIRST, SCORE
from tiepoint.geometry.consensus import Consensus, consensus_of
from tiepoint.geometry.fit import Fit
from tiepoint.geometry.gpu import Begun
from tiepoint.geometry.model import Matched, Model
from tiepoint.geometry.options import Options
from tiepoint.geometry.points import checked_matches
from tiepoint.geometry.search import Searches, search_sets
from tiepoint.geometry.sets import A_SIZE, B_SIZE, Sets, normalised_sets, some_of

_AFit = TypeVar("_AFit", bound=Any)


class _Winner(NamedTuple):
    """A search's best model, unless every sample was degenerate, and how many samples led to it."""

    found: Consensus | None
    iterations: int


def declare_kernels(model: Model) -> None:
    """Import the modules with a model's own CPU kernels, as this one does those that all models share."""
    consensus.float64_of(model)
    cpu.kernel_of(model)


def fit_sets(
    call: Call,
    model: Model,
    matched: Sequence[Matched],
    options: Options,
    begun: Begun | None = None,
    empty: Empty = np.empty,
) -> list[Any]:
    """The fit of each set, with NumPy arrays, or why it has none. `begun` is as for `search_sets`."""
    if not matched:
        return []
    sets = normalised_sets(model, matched, options.threshold, empty)
    winners = _winners(sets, search_sets(call, model, sets, options, empty, begun), options)
    # Sending many matches to one shared point can outscore the truth, so look again without repeats.
    if rows := [row for row, (found, _) in enumerate(winners) if found and 2 * found.repeats > found.support]:
        some = some_of(sets, rows)
        rivals = _winners(some, search_sets(call, model, some, options, empty, without_repeats=True), options)
        for row, rival in zip(rows, rivals, strict=True):
            winners[row] = max(winners[row], rival, key=lambda one: one.found.distinct if one.found else 0)
    fits: list[Any] = []
    for row, (found, iterations) in enumerate(winners):
        if not found or found.verdict != consensus.ACCEPTED:
            fits.append(NoFitError(_reason(model, sets, row, found, iterations)))
        elif model.is_pose:
            fits.append(_poses().pose_fit(model, matched[row].seen, found, iterations, options))
        else:
            fits.append(
                Fit(model.name, found.matrix, found.inliers, found.rms, iterations, options.threshold)
            )
    return fits


def taken(
    call: Call, model: Model, arrays: Sequence[Any], cameras: Sequence[Any], empty: Empty = np.empty
) -> Matched:
    """A caller's two arrays of points and their quality or None, as a model's matches, or InputError."""
    first, second, quality = arrays
    if model.is_pose:
        from tiepoint.geometry.pose.rays import checked_rays

        return checked_rays(call, first, second, quality, cameras, empty)
    return checked_matches(call, first, second, quality, empty)


def given_back(call: Call, fit: _AFit) -> _AFit:
    """A new fit, with its arrays replaced by the caller's kind."""
    if call.answers_with_numpy:
        return fit
    arrays = {name: value for name, value in vars(fit).items() if isinstance(value, np.ndarray)}
    inliers = arrays.pop("inliers")  # the smallest elements go last
    vars(fit).update(zip([*arrays, "inliers"], call.give_together(*arrays.values(), inliers), strict=True))
    return fit


@cache
def _poses() -> Any:
    """The last steps of poses, whose kernels the other models have no need to load."""
    from tiepoint.geometry.pose import results

    return results


def _winners(sets: Sets, searches: Searches, options: Options) -> list[_Winner]:
    if searches.model.is_pose:
        found = _poses().consensus_of(sets, searches, options)
    else:
        found = consensus_of(searches.model, sets, searches.matrices, options, searches.empty)
    rows = zip(found, searches.table.tolist(), strict=True)
    return [_Winner(one if search[SCORE] else None, search[FIRST]) for one, search in rows]


def _reason(model: Model, sets: Sets, row: int, found: Consensus | None, iterations: int) -> str:
    noun, size, count = model.noun, model.sample_size, int(sets.spans[row, 1] - sets.spans[row, 0])
    if count < size:
        return f"too few matches: the {noun} needs at least {size}, not {count}"
    names = ("xy", "xy") if model.family.cameras == 1 else ("xy_a", "xy_b")
    for name, column in zip(names, (A_SIZE, B_SIZE), strict=True):
        if not sets.frames[row, column]:
            return f"all the points of {name} are equal; a fit needs points that are spread out"
    if found is None:
        return (
            f"all {iterations} samples were degenerate ({model.degeneracy}); "
            f"the {noun} needs {size} right matches that are spread out"
        )
    if found.verdict == consensus.TOO_FEW_INLIERS:
        return f"no {noun} fits {size} matches within the threshold; raise it"
    if found.verdict == consensus.COLLINEAR:
        return f"the matches that agree are collinear, which fixes no {noun}; add points off that line"
    if found.verdict == consensus.CHANCE:
        return (
            f"the best {noun} has {found.counted} distinct inliers among {count} matches, which is no "
            "better than chance; check that the images overlap, or give more or better matches"
        )
    return (
        f"the matches that agree are degenerate: they share points, and the {noun} needs {size} that do not"
    )
