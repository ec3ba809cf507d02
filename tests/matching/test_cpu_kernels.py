"""The CPU's kernels for particular instruction sets, called directly so that every CPU tests them."""

import numpy as np
import pytest

import tiepoint as tp
from brute_force import assert_nearest, true_distances
from tiepoint.matching.cpu import bit_planes, coarse_l2

RANDOM = np.random.default_rng(0)


def assert_exact(found, query, train, metric):
    indices, scores = (ranks.T.astype(np.int64, order="C") for ranks in found)
    distances = np.float32(np.where(indices < 0, np.inf, scores))
    distances = np.sqrt(distances) if metric == "l2" else distances
    assert_nearest((indices, distances), true_distances(query, train, metric), query, metric)


def with_extremes(query, train):
    query[0] = train[len(train) // 2] = 0
    query[1] = train[0] = 255
    query[2] = train[-1] = train[len(train) // 3]
    return query, train


@pytest.mark.parametrize(
    ("queries", "trains", "width"), [(1100, 300, 32), (5, 1, 1), (513, 999, 61), (40, 77, 127)]
)
def test_hamming_in_bit_planes(queries, trains, width):
    query, train = with_extremes(*(RANDOM.integers(0, 256, (n, width), np.uint8) for n in (queries, trains)))
    assert_exact(bit_planes.nearest_two(query, train), query, train, "hamming")


@pytest.mark.parametrize(
    ("queries", "trains", "width", "mean"), [(300, 2000, 128, 32), (5, 1, 3, 32), (129, 999, 71, 40)]
)
def test_l2_after_a_coarse_pass(queries, trains, width, mean):
    sets = (np.uint8(RANDOM.exponential(mean, (n, width)).clip(0, 255)) for n in (queries, trains))
    query, train = with_extremes(*sets)
    assert_exact(coarse_l2.nearest_two(query, train), query, train, "l2")


def test_the_coarse_pass_allows_for_the_worst_rounding():
    query = np.full((1, 128), 102, np.uint8)  # rounds to 104, away from every train row
    train = np.full((40, 128), 90, np.uint8) + np.tri(40, 128, dtype=np.uint8)
    assert_exact(coarse_l2.nearest_two(query, train), query, train, "l2")


@pytest.mark.parametrize("top", [3, 256])
def test_rows_too_close_or_too_far_for_the_coarse_pass_are_still_exact(top):
    query, train = (RANDOM.integers(0, top, (n, 128), np.uint8) for n in (200, 1100))
    assert coarse_l2.nearest_two(query, train) is None
    assert_nearest(
        tp.knn(query, train, metric="l2", device="cpu"), true_distances(query, train, "l2"), query, "l2"
    )
