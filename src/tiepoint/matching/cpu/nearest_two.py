"""Keeping the two nearest rows of a panel of queries in registers, for integer scores on the CPU.

Train rows are met in runs of 2^bits. Within a run, a *key* is score << bits | place in the run, so that a
minimum and a maximum carry the row along and ties go to the first.
"""

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import helper, i32
from tiepoint.devices.cpu.simd import Vector
from tiepoint.devices.sizes import round_up

Ints = NDArray[np.int32]
Nearest = tuple[Vector, Vector, Vector, Vector]
"""The indices of the best and the second, then their scores."""

# Queries, one in each lane, and the train rows that meet them at once. With AVX-512 the sums of four fill
# half of the registers.
PANEL, TRAIN_ROWS = (64, 4) if simd.HAS_VNNI and simd.REGISTER_BYTES == 64 else (8 * simd.FLOAT_LANES, 1)
_BYTES_PER_PART = 1 << 22


def query_grain(train_bytes: int) -> int:
    """The fewest queries that are worth a thread, if each meets so many bytes of train rows."""
    return round_up(1 + _BYTES_PER_PART // train_bytes, PANEL)


@helper
def keep_two(best: Vector, second: Vector, key: Vector) -> tuple[Vector, Vector]:
    return simd.minimum(best, key), simd.minimum(second, simd.maximum(best, key))


@helper
def none_yet(score: int | np.int32) -> Nearest:
    """No rows, with the score that the key of no row has."""
    index, scores = simd.splat(i32(-1), PANEL), simd.splat(i32(score), PANEL)
    return index, index, scores, scores


@helper
def with_run(nearest: Nearest, keys: tuple[Vector, Vector], first: int, bits: int) -> Nearest:
    """Take in the two least keys of the run that starts at the row `first`."""
    index0, index1, score0, score1 = nearest
    for narrow in keys:
        key = simd.convert(narrow, i32)
        score, index = key >> bits, (key & (1 << bits) - 1) + first
        index1 = simd.select(score < score0, index0, simd.select(score < score1, index, index1))
        index0 = simd.select(score < score0, index, index0)
        score0, score1 = keep_two(score0, score1, score)
    return index0, index1, score0, score1


@helper
def store_nearest(found: Ints, first_query: int, nearest: Nearest) -> None:
    """`found` is (2, 2, N): the indices, then the scores."""
    for row in range(4):
        simd.store(found, row * found.shape[2] + first_query, nearest[row])
