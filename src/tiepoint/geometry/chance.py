"""Whether a model's support means anything.

The test is a contrario, after Moisan and Stival (2004). Were n matches random, the expected number of
models through s of them whose k-th smallest error is at most e would be

    solutions * (n - s) * C(n, k) * C(k, s) * chance(e) ** (k - s).

A model is accepted if that is below `MAX_CHANCE_MODELS` for some k. Matches that share a point are not
independent, so only one of them counts. Everything here is in normalised units.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.sizes import ceil_div
from tiepoint.errors import NoFitError
from tiepoint.geometry.model import Doubles, Model

MAX_CHANCE_MODELS = 0.01

# Points are the same if they share a cell as wide as the threshold, or as this if that is less.
_WIDEST_CELL = 0.01
_CELL_NUMBERS = np.kron(np.eye(2), (1, 1 << 26))
# Support that would pass even if b's points were crowded into this area needs no closer look.
_TINY_AREA = 0.002
# Crowding is measured between this many inliers and this many matches, within this many cells.
_CROWD_INLIERS, _CROWD_MATCHES, _CROWD_CELLS = 64, 512, 5
# Inliers lie on a line if their spread across it is within so many rms errors and this share of its length.
_LINE_WIDTH, _LINE_ASPECT = 2.0, 0.05


def _cells(points: Doubles, threshold: float) -> Doubles:
    """(2, N): a number for the cell of each match's point in a, and in b."""
    cells: Doubles = _CELL_NUMBERS.dot(np.rint(points[:4] * (1 / min(threshold, _WIDEST_CELL))))
    return cells


def distinct(points: Doubles, threshold: float) -> NDArray[np.intp]:
    """The indices of matches that share no point. Of those that do, the first is kept."""
    kept = np.arange(points.shape[1])
    for cells in _cells(points, threshold):
        kept = kept[np.sort(np.unique(cells[kept], return_index=True)[1])]
    return kept


def count_distinct(points: Doubles, threshold: float) -> int:
    """At most ``len(distinct(points, threshold))``, and much quicker."""
    cells = _cells(points, threshold)
    cells.sort()
    return int(points.shape[1] - np.count_nonzero(cells[:, 1:] == cells[:, :-1]))


def require_spread(model: Model, inliers: Doubles, rms: float, threshold: float) -> None:
    """Raise NoFitError if the inliers lie on a line, as far as their noise lets one tell."""
    if model.fixed_by_line:
        return
    if model.maps_points:
        collinear = _is_line(inliers[2:], _LINE_WIDTH * rms)
    else:  # epipolar lines can follow a line of points so closely that the errors hide its noise
        collinear = _is_line(inliers[2:], threshold) or _is_line(inliers[[0, 1, 4]], threshold)
    if collinear:
        raise NoFitError(
            f"the matches that agree are collinear, which fixes no {model.noun}; add points off that line"
        )


def _is_line(points: Doubles, width: float) -> bool:
    (xx, xy, x), (_, yy, y), (_, _, count) = points.dot(points.T).tolist()
    xx, xy, yy = xx - x * x / count, xy - x * y / count, yy - y * y / count
    mean, gap = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy)
    return bool(mean - gap <= min(count * width**2, _LINE_ASPECT**2 * (mean + gap)))


def is_overwhelming(model: Model, count: int, support: int, threshold: float) -> bool:
    """Whether `support` distinct inliers among `count` matches pass, whatever their errors and layout."""
    return support > model.sample_size and _passes(model, count, support, model.chance(threshold, _TINY_AREA))


def require_significance(model: Model, points: Doubles, errors: Doubles, threshold: float) -> None:
    """Raise NoFitError unless the inliers are too many or too exact to be chance."""
    count = points.shape[1]
    inliers = np.flatnonzero(errors <= threshold)
    inliers = inliers[np.argsort(errors[inliers], kind="stable")]
    support = inliers[distinct(points[:, inliers], threshold)]
    if len(inliers) == count and len(support) == model.sample_size:
        return  # minimal input, with repeats
    images = [points[2:4]] if model.maps_points else [points[:2], points[2:4]]
    chances = model.chance(errors[support], min([_area(xy, support, threshold) for xy in images])).tolist()
    sizes = range(len(support), model.sample_size, -1)
    if not any(_passes(model, count, size, chances[size - 1]) for size in sizes):
        raise NoFitError(
            f"the best {model.noun} has {len(support)} distinct inliers among {count} matches, which is no "
            "better than chance; check that the images overlap, or give more or better matches"
        )


def _passes(model: Model, count: int, support: int, chance: float) -> bool:
    size, extra = model.sample_size, support - model.sample_size
    choices = math.lgamma(count + 1) - sum([math.lgamma(n + 1) for n in (count - support, size, extra)])
    tests = math.log(model.solutions * (count - size)) + choices
    return tests + extra * math.log(max(chance, 1e-300)) < math.log(MAX_CHANCE_MODELS)


def _area(xy: Doubles, support: NDArray[np.intp], threshold: float) -> float:
    """The area that one image's points cover, or less if they crowd round the inliers."""
    targets: Any = xy[0] + 1j * xy[1]
    ranked = np.sort(xy)
    trimmed = len(targets) // 8
    box = float(np.prod(ranked[:, -1 - trimmed] - ranked[:, trimmed])) / 0.75**2
    cell = min(threshold, _WIDEST_CELL)
    inliers = targets[support[:_CROWD_INLIERS], None]
    gaps = np.abs(inliers - targets[:: ceil_div(len(targets), _CROWD_MATCHES)])
    # A close pair or two among a few points is no crowd.
    neighbours = np.count_nonzero((gaps > cell) & (gaps < _CROWD_CELLS * cell)) - 2
    ring = math.pi * (_CROWD_CELLS**2 - 1) * cell**2
    crowded = ring * gaps.size / neighbours if neighbours > 0 else math.inf
    return float(min(max(box, _TINY_AREA), crowded))
