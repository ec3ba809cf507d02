"""The part of the CPU's general search that no metric changes: which pairs count, and which are kept.

A panel of queries, one in each lane, meets the train rows in turn. Each query has a list, a max-heap of
keys (score << 32 | train row), and a bound that a score must be under to enter it. One comparison tests a
panel against its bounds, and few rows get further.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import Kernel, f32, helper, i32, i64, parallel_kernel
from tiepoint.devices.cpu.signatures import In1, In2, In3, Out1
from tiepoint.devices.cpu.simd import Vector
from tiepoint.devices.plans import aligned_empty
from tiepoint.devices.sizes import round_up
from tiepoint.matching.constraint import NEAR_POINT, UNGUIDED, Constraint
from tiepoint.matching.cpu.nearest_two import PANEL

Keys = NDArray[np.int64]
Scanner = tuple[Kernel, tuple[Any, ...]]
"""A kernel that offers every train row to the lists of some queries, and its arguments after the lists."""


class Lists(NamedTuple):
    """Query q's list is keys[offsets[q] : offsets[q + 1]]. With no keys, offsets[q + 1] only counts."""

    keys: Out1[i64]
    offsets: Out1[i64]
    bounds: Out1[i32]
    allowed: In1[np.bool_]
    query_step: int
    train_step: int
    guide: int
    query_points: In3[f32]
    train_points: In2[f32]


def padded_rows(rows: NDArray[np.uint8], multiple: int) -> NDArray[np.uint8]:
    """Rows that can be read as words, filled with zeros to a multiple of so many bytes."""
    if rows.shape[1] % multiple == 0 and rows.ctypes.data % 4 == 0:
        return rows
    padded = np.zeros((len(rows), round_up(rows.shape[1], multiple)), np.uint8)
    padded[:, : rows.shape[1]] = rows
    return padded


def as_panels(rows: NDArray[Any]) -> NDArray[Any]:
    """(N, D) rows as (panels, D, PANEL), the last panel filled with zeros."""
    (full, rest), width = divmod(len(rows), PANEL), rows.shape[1]
    panels = aligned_empty((full + (rest > 0), width, PANEL), rows.dtype)
    by_row = panels.transpose(0, 2, 1)
    by_row[:full] = rows[: full * PANEL].reshape(full, PANEL, width)
    by_row[full:, :rest], by_row[full:, rest:] = rows[full * PANEL :], 0
    return panels


def empty_lists(offsets: Keys, limit: int, constraint: Constraint) -> Lists:
    """Lists for scores up to `limit`. A place that is not taken has the train row -1."""
    bounds = np.zeros(round_up(len(offsets) - 1, PANEL), np.int32)
    bounds[: len(offsets) - 1] = limit + 1
    keys = np.full(offsets[-1], (limit + 1) << 32 | 0xFFFFFFFF, np.int64)
    allowed = np.empty(0, bool) if constraint.allowed is None else constraint.allowed.reshape(-1)
    points = as_panels(constraint.query_points), constraint.train_points
    return Lists(keys, offsets, bounds, allowed, *constraint.steps, constraint.guide, *points)


@helper
def agreeing(lists: Lists, first_query: int, row: int) -> int:
    """A bit for each query of a panel that agrees with a train row under the guide."""
    if lists.guide == UNGUIDED:
        return -1
    ours, at, theirs = lists.query_points, 4 * first_query, simd.load(lists.train_points, 4 * row, 4)
    x, y = simd.load(ours, at, PANEL), simd.load(ours, at + PANEL, PANEL)
    if lists.guide == NEAR_POINT:
        x, y = x - theirs[0], y - theirs[1]
        square = simd.fma(x, x, y * y)
    else:
        error = simd.fma(
            x, theirs[0], simd.fma(y, theirs[1], simd.load(ours, at + 2 * PANEL, PANEL) * theirs[2])
        )
        square = error * error
    return int(simd.mask_bits(square <= simd.load(ours, at + 3 * PANEL, PANEL) + theirs[3]))


@helper
def replace_worst(keys: Keys, first: int, length: int, key: int) -> None:
    """Put a key in place of a heap's root, and let it sink."""
    at = i64(0)
    while 2 * at + 1 < length:
        child = 2 * at + 1
        child += simd.load_one(keys, first + min(child + 1, length - 1)) > simd.load_one(keys, first + child)
        larger = simd.load_one(keys, first + child)
        if larger <= key:
            break
        simd.store_one(keys, first + at, larger)
        at = child
    simd.store_one(keys, first + at, key)


@helper
def offer(lists: Lists, first_query: int, row: int, lanes: int, scores: Vector) -> None:
    """Enter a train row in the lists of those of the `lanes` for which it is good enough and allowed."""
    lanes &= simd.mask_bits(scores < simd.load(lists.bounds, first_query, PANEL))
    while lanes:
        lane = simd.trailing_zeros(lanes)
        lanes &= lanes - 1
        query = first_query + lane
        pair = query * lists.query_step + row * lists.train_step
        if len(lists.allowed) and not lists.allowed[pair]:
            continue
        first, stop = simd.load_one(lists.offsets, query), simd.load_one(lists.offsets, query + 1)
        if len(lists.keys):
            replace_worst(lists.keys, first, stop - first, i64(scores[lane]) << 32 | row)
            simd.store_one(lists.bounds, query, simd.load_one(lists.keys, first) >> 32)
        else:
            simd.store_one(lists.offsets, query + 1, stop + 1)


@parallel_kernel
def sort_lists(start: int, stop: int, keys: Out1[i64], offsets: In1[i64]) -> None:
    for query in range(start, stop):
        first = offsets[query]
        for last in range(offsets[query + 1] - 1, first, -1):
            key, keys[last] = keys[last], keys[first]
            replace_worst(keys, first, last - first, key)
