"""Whether a model's support means anything.

The test is a contrario, after Moisan and Stival (2004). Were n matches random, the expected number of
models through s of them whose k-th smallest error is at most e would be

    solutions * (n - s) * C(n, k) * C(k, s) * chance(e) ** (k - s).

A model is accepted if that is below `MAX_CHANCE_MODELS` for some k. Matches that share a point are not
independent, so only one of them counts. Everything here is in normalised units, and runs in a CPU kernel.
"""

import math
from typing import Any

from tiepoint.devices.cpu.jit import helper, i64
from tiepoint.geometry.constants import TRIMMED
from tiepoint.geometry.ranking import trimmed_range
from tiepoint.geometry.repeats import cell_width
from tiepoint.geometry.sets import A_SIZE, B_SIZE, THRESHOLD, normalised

MAX_CHANCE_MODELS = 0.01

# Support that would pass even if b's points were crowded into this area needs no closer look.
_TINY_AREA = 0.002
# Crowding is measured between this many inliers and this many matches, within this many cells.
_CROWD_INLIERS, _CROWD_MATCHES, _CROWD_CELLS = 64, 512, 5
# Inliers lie on a line if their spread across it is within so many rms errors and this share of its length.
_LINE_WIDTH, _LINE_ASPECT = 2.0, 0.05
# From here on, three terms of Stirling's series are within 1e-11.
_STIRLING = 16


@helper
def is_collinear(rules: Any, points: Any, frame: Any, inliers: Any, rms: float) -> bool:
    """Whether the inliers lie on a line, as far as their noise lets one tell."""
    # Epipolar lines can follow a line of points so closely that the errors hide its noise.
    width, count = _LINE_WIDTH * rms if rules.maps_points else frame[THRESHOLD], len(inliers)
    for image in range(i64(rules.maps_points), 2):
        sum_x = sum_y = xx = xy = yy = 0.0
        for match in inliers:
            x, y = normalised(points, frame, image, match)
            sum_x, sum_y, xx, xy, yy = sum_x + x, sum_y + y, xx + x * x, xy + x * y, yy + y * y
        xx, xy, yy = xx - sum_x * sum_x / count, xy - sum_x * sum_y / count, yy - sum_y * sum_y / count
        mean, gap = (xx + yy) / 2, math.sqrt((xx - yy) * (xx - yy) / 4 + xy * xy)
        if (
            mean - gap <= min(count * width * width, _LINE_ASPECT * _LINE_ASPECT * (mean + gap))
            and gap < math.inf
        ):
            return True
    return False


@helper
def is_overwhelming(rules: Any, frame: Any, count: int, support: int) -> bool:
    """Whether `support` distinct inliers among `count` matches pass, whatever their errors and layout."""
    return support > rules.sample_size and _passes(rules, count, support, frame[THRESHOLD], _TINY_AREA)


@helper
def is_significant(
    rules: Any, points: Any, frame: Any, span: Any, support: Any, errors: Any, spare: Any
) -> bool:
    """Whether distinct inliers, sorted by error, are too many or too exact to be chance."""
    area = math.inf
    for image in range(i64(rules.maps_points), 2):
        area = min(area, _area(points, frame, image, span, support, spare))
    for size in range(len(support), rules.sample_size, -1):
        if _passes(rules, span[1] - span[0], size, errors[support[size - 1]] / frame[B_SIZE], area):
            return True
    return False


@helper
def _log_factorial(n: int) -> float:
    if n < _STIRLING:
        product = 1.0
        for factor in range(2, n + 1):
            product *= factor
        return math.log(product)
    return (n + 0.5) * math.log(n) - n + math.log(2 * math.pi) / 2 + (1 - 1 / (30.0 * n * n)) / (12 * n)


@helper
def _passes(rules: Any, count: int, support: int, error: float, area: float) -> bool:
    size, extra = rules.sample_size, support - rules.sample_size
    chance = rules.chance_factor * (error * error / area if rules.maps_points else error / math.sqrt(area))
    tests = math.log(rules.solutions * (count - size)) + _log_factorial(count)
    for part in (count - support, size, extra):
        tests -= _log_factorial(part)
    return bool(tests + extra * math.log(max(chance, 1e-300)) < math.log(MAX_CHANCE_MODELS))


@helper
def _area(points: Any, frame: Any, image: int, span: Any, support: Any, spare: Any) -> float:
    """The area that one image's points cover, or less if they crowd round the inliers."""
    (start, stop), box, cell = span, 1.0, cell_width(frame)
    for axis in range(2 * image, 2 * image + 2):
        low, high = trimmed_range(points[axis, start:stop], i64(1), spare)
        box *= (high - low) / frame[3 * image + A_SIZE] / (1 - 2 / TRIMMED)
    inliers, others = support[:_CROWD_INLIERS], range(start, stop, (stop - start - 1) // _CROWD_MATCHES + 1)
    near, far = cell * cell, _CROWD_CELLS * _CROWD_CELLS * cell * cell
    neighbours = -2  # a close pair or two among a few points is no crowd
    for inlier in inliers:
        x, y = normalised(points, frame, image, inlier)
        for other in others:
            u, v = normalised(points, frame, image, other)
            gap = (u - x) * (u - x) + (v - y) * (v - y)
            neighbours += (gap > near) & (gap < far)
    crowded = math.pi * (far - near) * len(inliers) * len(others) / neighbours if neighbours > 0 else math.inf
    return float(min(max(box, _TINY_AREA), crowded))
