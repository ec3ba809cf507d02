"""The fundamental matrix's challenge: if most inliers lie on one plane, search again by plane and parallax.

A matrix through five points of a plane can fit all of that plane whatever its other two matches are, and so
have great support and a wrong epipole. Here five exact matches of the plane are pinned in every sample, and
only the other two are drawn, from the matches off it.
"""

import math
from typing import Any

import numpy as np

from tiepoint.devices.call import Call
from tiepoint.devices.cpu.jit import f32, f64, helper, i32, i64, parallel_kernel
from tiepoint.devices.cpu.signatures import In2, Out1, Out2
from tiepoint.devices.cpu.simd import convert, load, load_one, reinterpret, store_one
from tiepoint.geometry.columns import (
    DRAWN,
    MATRIX,
    NARROW,
    ORDERED,
    POINTS_AT,
    SAMPLED,
    SCORE,
    SEED,
    STRIDE,
    SUPPORT,
)
from tiepoint.geometry.constants import LEAST_PARALLAX, PLANE_MATCHES, PLANE_SAMPLES, PLANE_WIDTH
from tiepoint.geometry.model import Ints
from tiepoint.geometry.models import epipolar_float64, transfer_float64
from tiepoint.geometry.models.homography import HOMOGRAPHY
from tiepoint.geometry.search import Searches, begin, merit
from tiepoint.geometry.sets import THRESHOLD, Sets, for_each_set

# A plane is dominant if it holds this share of the inliers.
_DOMINANT = 2 / 3
_PLANE_SAMPLE_SIZE = HOMOGRAPHY.sample_size
_PENTAGON = tuple((math.cos(0.4 * math.pi * i), math.sin(0.4 * math.pi * i)) for i in range(5))

_Searches = tuple[Out2[i32], Out1[f32]]


def look_off_the_plane(call: Call, sets: Sets, searches: Searches, begun: Ints | None) -> None:
    """Give each search the matrix from plane and parallax, if it has a dominant plane and that is better."""
    count, table, main = len(searches.table), searches.table, (searches.table, searches.inputs)
    planes = Searches(
        HOMOGRAPHY, count, count * PLANE_MATCHES, (1.0, PLANE_SAMPLES, PLANE_SAMPLES), searches.empty
    )
    if begun is not None:
        planes.table[:] = begun
    for_each_set(_begin_planes, sets, main, (planes.table, planes.inputs))
    planes.run(call)
    rivals = Searches(searches.model, count, sets.points.shape[1], searches.stopping, searches.empty)
    for_each_set(_begin_parallax, sets, main, planes.table, (rivals.table, rivals.inputs))
    rivals.run(call)
    if np.count_nonzero(scores := rivals.table[:, SCORE]):
        better = merit(scores, rivals.table[:, NARROW]) > merit(table[:, SCORE], table[:, NARROW])
        table[better, MATRIX:] = rivals.table[better, MATRIX:]


@helper
def _matrix_of(search: Any) -> Any:
    return convert(reinterpret(load(search, MATRIX, 9), f32), f64)


@helper
def _mark(error: Any, matrix: Any, search: Any, inputs: Any, threshold: float, marks: Any) -> int:
    """Mark the matches of a search that are within a threshold, and count them."""
    at, stride, count = i64(search[POINTS_AT]), i64(search[STRIDE]), 0
    for i in range(len(marks)):
        xa, ya = f64(load_one(inputs, at + i)), f64(load_one(inputs, at + stride + i))
        xb, yb = f64(load_one(inputs, at + 2 * stride + i)), f64(load_one(inputs, at + 3 * stride + i))
        within = error(matrix, xa, ya, xb, yb) <= threshold
        store_one(marks, i, within)
        count += within
    return count


@helper
def _list_marked_last(marks: Any, marked: int, order: Any) -> None:
    before, after = 0, len(marks) - marked
    for i, mark in enumerate(marks):
        store_one(order, after if mark else before, i)
        before, after = before + 1 - mark, after + mark


@helper
def _copy_matches(search: Any, inputs: Any, matches: Any, target: Any, place: Any) -> None:
    for axis in range(4):
        source, at = search[POINTS_AT] + axis * search[STRIDE], place[0] + axis * place[1]
        for i, match in enumerate(matches):
            store_one(target, at + i, load_one(inputs, source + match))


@parallel_kernel
def _begin_planes(first: int, stop: int, sets: Sets, main: _Searches, planes: _Searches) -> None:
    """Begin a search for a homography among some of each matrix's inliers."""
    for row in range(first, stop):
        search, threshold = main[0][row], sets.frames[row, THRESHOLD]
        count = search[SAMPLED]
        if not search[SCORE] or count < search[DRAWN] + LEAST_PARALLAX:
            continue
        marks, order = np.empty(count, np.bool_), np.empty(count, i64)
        inliers = _mark(epipolar_float64.error, _matrix_of(search), search, main[1], threshold, marks)
        if inliers < search[DRAWN]:
            continue
        _list_marked_last(marks, inliers, order)
        some = order[count - inliers :: (inliers - 1) // PLANE_MATCHES + 1]
        draw = len(some), _PLANE_SAMPLE_SIZE, 0, 0, search[SEED]
        place = begin(
            planes[0], planes[1], row, row * PLANE_MATCHES, len(some), draw, PLANE_WIDTH * threshold, 4
        )
        _copy_matches(search, main[1], some, planes[1], place)


@helper
def _mean_and_deviation(values: Any) -> Any:
    total = squares = 0.0
    for value in values:
        total += value
    mean = total / len(values)
    for value in values:
        squares += (value - mean) * (value - mean)
    return mean, math.sqrt(squares / len(values))


@parallel_kernel
def _begin_parallax(
    first: int, stop: int, sets: Sets, main: _Searches, planes: In2[i32], rivals: _Searches
) -> None:
    """Where a plane is dominant, begin a search with the matches off it first, and five of its own pinned."""
    table, inputs = rivals
    for row in range(first, stop):
        search, plane, threshold = main[0][row], planes[row], sets.frames[row, THRESHOLD]
        if not plane[SCORE] or plane[SUPPORT] < _DOMINANT * plane[SAMPLED]:
            continue
        count, homography = i64(search[SAMPLED]), _matrix_of(plane)
        marks, order = np.empty(count, np.bool_), np.empty(count, i64)
        off = count - _mark(
            transfer_float64.error, homography, search, main[1], PLANE_WIDTH * threshold, marks
        )
        if off < LEAST_PARALLAX:
            continue
        _list_marked_last(marks, count - off, order)
        draw = off, search[DRAWN] - len(_PENTAGON), search[ORDERED], LEAST_PARALLAX, search[SEED]
        at, stride = place = begin(table, inputs, row, sets.spans[row, 0], count, draw, threshold, 4)
        _copy_matches(search, main[1], order, inputs, place)
        centre_x, spread_x = _mean_and_deviation(inputs[at + off : at + count])
        centre_y, spread_y = _mean_and_deviation(inputs[at + stride + off : at + stride + count])
        for i, (cosine, sine) in enumerate(_PENTAGON):
            x, y = centre_x + spread_x * cosine, centre_y + spread_y * sine
            u, v = transfer_float64.mapped(homography, x, y)
            for axis, value in enumerate((x, y, u, v)):
                inputs[at + 4 * (stride + i) + axis] = value
