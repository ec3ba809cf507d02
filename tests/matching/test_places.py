"""Matching by place: among pooled views, and near where points are expected."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tiepoint as tp
from brute_force import related_sets, true_distances, true_pairs
from results import assert_same

RANDOM = np.random.default_rng(0)
PLACES = 30.0 * np.argwhere(np.ones((8, 8)))
ROWS = RANDOM.integers(20, 236, (64, 32))


def seen_thrice(kind, seed):
    """Each place has three rows, one from each view, which are nearly equal and lie nearly together."""
    random = np.random.default_rng(seed)
    rows = np.tile(ROWS, (3, 1)) + random.integers(-9, 10, (192, 32))
    xy = np.tile(PLACES, (3, 1)) + random.uniform(-0.9, 0.9, (192, 2))
    return tp.Features(xy, descriptors=rows.astype(np.uint8), kind=kind, metric="l2")


A, B = seen_thrice("tilted sift", 1), seen_thrice("tilted sift", 2)


def test_a_point_is_not_its_own_rival_and_is_matched_once(device):
    assert len(tp.match(seen_thrice("sift", 1), seen_thrice("sift", 2), device=device)) < 30
    matches = tp.match(A, B, device=device)
    rows_a, rows_b = matches.pairs.T
    assert sorted(rows_a % 64) == list(range(64)) and (np.diff(rows_a) > 0).all()
    assert_array_equal(rows_a % 64, rows_b % 64)
    assert_array_equal(matches.xy_b, B.xy[rows_b])
    distances = true_distances(A.descriptors, B.descriptors, "l2")[rows_a]
    rivals = np.where(np.arange(192) % 64 == rows_b[:, None] % 64, np.inf, distances).min(axis=1)
    assert_allclose(matches.distance, distances.min(axis=1), rtol=1e-6)
    assert_allclose(matches.ratio, matches.distance / rivals, rtol=0.1)
    assert_same(next(tp.match_many([A, B], [(0, 1)], device=device)), matches)


def test_the_same_look_at_another_place_is_a_rival(device):
    xy = np.where(np.arange(192)[:, None] == 64, 500, B.xy)
    rows = B.descriptors[np.where(np.isin(np.arange(192), (64, 128)), 0, np.arange(192))]
    b = tp.Features(xy, descriptors=rows, kind="sift", metric="l2")
    assert sorted(tp.match(A, b, device=device).pairs[:, 0] % 64) == list(range(1, 64))


def test_pooled_rows_obey_constraints_and_may_be_few(device):
    near = np.where(A.xy[:, :1] < 100, A.xy, np.nan)
    assert sorted(tp.match(A, B, near=near, radius=5, device=device).pairs[:, 1] % 64) == list(range(32))
    assert len(tp.match(A, B[:2], device=device)) == 2 and not len(tp.match(A, B[:1], device=device))
    with pytest.raises(tp.InputError, match="extract both alike"):
        list(tp.match_many([A, seen_thrice("sift", 2)], [(0, 1)], device=device))


def test_near_is_the_mask_of_a_radius(device):
    rows_a, rows_b = (np.ascontiguousarray(rows[:, :32]) for rows in related_sets(300, 270))
    near, xy = RANDOM.uniform(0, 100, (300, 2)), RANDOM.uniform(0, 100, (270, 2))
    near[7] = np.nan
    b = tp.Features(xy, descriptors=rows_b, metric="l2")
    within = np.linalg.norm(near[:, None] - b.xy, axis=2) <= 9
    truth = true_pairs(true_distances(rows_a, rows_b, "l2", within), 0.95, lone_ratio=0)
    assert len(truth) > 20
    assert_array_equal(tp.match(rows_a, b, ratio=0.95, near=near, radius=9, device=device).pairs, truth)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"near": A.xy}, "go together"),
        ({"radius": 3}, "go together"),
        ({"near": A.xy[1:], "radius": 3}, "each of the 192"),
        ({"near": A.xy, "radius": -1}, "radius must be"),
        ({"near": A.xy, "radius": 3, "b": B.descriptors}, "positions of b"),
        ({"near": A.xy, "radius": 3, "guide": tp.Fit("affine", np.eye(3), None, 0, 0, 3)}, "only one"),
    ],
)
def test_bad_expectations_are_refused(options, reason):
    with pytest.raises(tp.InputError, match=reason):
        tp.match(**{"a": A, "b": B, **options}, device="cpu")


@pytest.mark.parametrize("rows", [[5, 2], slice(1, 9, 3), np.arange(64) % 3 == 0, []])
def test_matches_are_indexed_like_their_columns(rows):
    matches = tp.match(A.descriptors[:64], B[:64], device="cpu")
    some = matches[rows]
    assert some.xy_a is None
    for column in ("pairs", "distance", "ratio", "xy_b"):
        assert_array_equal(getattr(some, column), getattr(matches, column)[rows])
    with pytest.raises(tp.InputError, match="rows of 64 matches"):
        matches[[64]]
