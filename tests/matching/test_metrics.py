"""Every metric, type of descriptor and search against float64 brute force."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tiepoint as tp
from brute_force import (
    assert_knn,
    assert_nearest,
    is_integer,
    nearest,
    related_sets,
    rows,
    tolerance,
    true_distances,
    true_pairs,
)
from tiepoint.devices.call import to_host
from tiepoint.matching.gpu import lists as gpu_lists
from tiepoint.matching.gpu import nearest_two
from tiepoint.primitives import lists

SUMS = ("l2", "l1", "cosine")
KINDS = [(metric, dtype) for metric in SUMS for dtype in ("uint8", "float16", "float32")]
KINDS += [("hamming", "uint8"), ("hamming2", "uint8")]
every_kind = pytest.mark.parametrize(("metric", "dtype"), KINDS)


@st.composite
def problems(draw, dtype):
    """Two sets and perhaps a mask. Counts straddle the tiles; widths are few, since GPUs compile for them."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    counts = [random.choice([1, 2, 7, 9, 63, 65, 129, 257]), random.choice([1, 2, 7, 9, 65, 127, 257, 1100])]
    shape = sum(counts), random.choice([1, 3, 17, 32, 33, 61])
    style = draw(st.sampled_from(["spread", "ties", "copies"]))
    values = random.integers(0, 2 if style == "ties" else 256, shape)
    if dtype != "uint8" and style != "ties":
        values = random.normal(size=shape) * random.choice([1e-3, 1, 100])
    if style == "copies":
        values[0] = 0
        values = values[random.integers(1 + len(values) // 4, size=len(values))]
    density = draw(st.sampled_from([None, None, 0.02, 0.7]))
    allowed = None if density is None else random.random(counts) < density
    return *np.split(values.astype(dtype), counts[:1]), allowed


@every_kind
@given(data=st.data(), k=st.sampled_from([1, 2, 3, 16, 257, 1024]))
def test_knn(device, metric, dtype, data, k):
    query, train, allowed = data.draw(problems(dtype))
    assert_knn(query, train, k, metric, device, allowed)


@every_kind
@given(data=st.data(), share=st.sampled_from([0, 0.01, 0.3, 1]))
def test_radius_search(device, metric, dtype, data, share):
    query, train, allowed = data.draw(problems(dtype))
    radius = np.float32(np.quantile(true_distances(query, train, metric), share, method="lower").clip(0))
    offsets, *found = tp.radius_search(query, train, radius, metric=metric, allowed=allowed, device=device)
    counts, distances = np.diff(offsets), true_distances(query, train, metric, allowed)
    assert (offsets.dtype, offsets[0], offsets[-1]) == (np.int64, 0, len(found[0]))
    if is_integer(query, metric):
        assert_array_equal(counts, (distances.astype(np.float32) <= radius).sum(1))
    close = np.isclose(distances, radius, **tolerance(query, metric))
    assert (((distances <= radius) & ~close).sum(1) <= counts).all()
    assert (counts <= ((distances <= radius) | close).sum(1)).all()
    assert (found[1] <= radius).all()
    for row in np.flatnonzero(counts)[::7]:
        ours = [column[None, offsets[row] : offsets[row + 1]] for column in found]
        assert_nearest(ours, distances[[row]], query, metric)


@every_kind
@given(data=st.data(), ratio=st.sampled_from([None, 0.9]), mutual=st.booleans())
def test_match(device, metric, dtype, data, ratio, mutual):
    a, b, allowed = data.draw(problems(dtype))
    distances = true_distances(a, b, metric, allowed)
    if not is_integer(a, metric):
        # Rounding decides near ties, so take the device's own distances, once they are found to be right.
        offsets, indices, ours = tp.radius_search(a, b, 1e30, metric=metric, allowed=allowed, device=device)
        pairs = np.repeat(np.arange(len(a)), np.diff(offsets)), indices
        assert_allclose(ours, distances[pairs], **tolerance(a, metric))
        distances[pairs] = ours
    matches = tp.match(a, b, ratio=ratio, mutual=mutual, metric=metric, allowed=allowed, device=device)
    lone_ratio = 1 if allowed is None or len(b) == 1 else 0
    assert_array_equal(matches.pairs, true_pairs(distances, ratio, mutual, lone_ratio))
    assert_array_equal(matches.distance, distances[tuple(matches.pairs.T)].astype(np.float32))


@pytest.mark.parametrize(
    ("metric", "dtype"), [("l2", "uint8"), *((metric, "float32") for metric in SUMS), *KINDS[-2:]]
)
@pytest.mark.parametrize("width", [128, 333, 4096])
def test_wide_rows_with_the_largest_distances(device, metric, dtype, width):
    query, train = rows(9, width).astype(dtype), rows(150, width).astype(dtype)
    query[:2], train[3:7] = [[0], [255]], [[255], [0], [255], [0]]
    for k in (2, 150):
        assert_knn(query, train, k, metric, device)
    assert_knn(query[:2], train[3:4], 2, metric, device)
    matches = tp.match(query[2:], train[7:], ratio=None, metric=metric, device=device)
    assert_array_equal(matches.pairs, true_pairs(true_distances(query[2:], train[7:], metric), None))


@every_kind
@pytest.mark.parametrize("k", [2, 5])
def test_duplicates_go_to_the_lower_index(device, metric, dtype, k):
    train = np.tile(rows(37, 61), (30, 1)).astype(dtype)
    indices, distances = tp.knn(train[:37], train, k, metric=metric, device=device)
    assert_array_equal(indices, np.arange(37)[:, None] + 37 * np.arange(k))
    assert not distances.any()


@pytest.mark.parametrize(("metric", "dtype"), [("l2", "float32"), ("hamming", "uint8")])
def test_300_000_train_rows(device, metric, dtype):
    train = rows(300_000, 17).astype(dtype)
    for k in (2, 1024):
        assert_knn(train[[0, 65_536, -1]], train, k, metric, device)


@pytest.mark.parametrize("metric", ["l2", "l1"])
@pytest.mark.parametrize("k", [2, 5])
def test_rows_near_1000_that_differ_by_a_thousandth(device, metric, k):
    random = np.random.default_rng(0)
    query, train = (np.float32(1000 + 0.001 * random.normal(size=(count, 128))) for count in (70, 1500))
    indices, _ = tp.knn(query, train, k, metric=metric, device=device)
    assert_array_equal(indices, nearest(true_distances(query, train, metric), k)[0])


@pytest.mark.parametrize("metric", ["l2", "cosine"])
@pytest.mark.parametrize("scale", [1e-12, 1e-7, 1e-4, 1, 3e4, 1e15])
def test_neighbours_that_float16_cannot_tell_apart(device, metric, scale):
    """Clusters finer than its rounding, at scales where it underflows and overflows."""
    random = np.random.default_rng(0)
    centres = random.normal(size=(20, 128))
    values = centres[random.integers(20, size=9200)] + 2e-4 * random.normal(size=(9200, 128))
    query, train = np.split(np.float32(values * scale), [40])
    indices, _ = tp.knn(query, train, metric=metric, device=device)
    assert_array_equal(indices, nearest(true_distances(query, train, metric), 2)[0])


def test_float16_rounding_at_its_worst_hides_no_neighbour(device):
    """The nearest row is rounded down in every column, as the query is, and the others are rounded up."""
    query = np.full((1, 128), 1 + 0.499 / 1024, np.float32)
    train = np.full((300, 128), 1 + 0.501 / 1024, np.float32)
    train[[170, 290]] = query
    assert tp.knn(query, train, metric="l2", device=device)[0].tolist() == [[170, 290]]


@pytest.mark.parametrize("k", [2, 4])
def test_cosine_ignores_length_and_puts_zeros_at_right_angles(device, k):
    train = np.float32([[-1, 0], [0, 0], [1e-30, 0], [1e15, 1e15]])
    indices, distances = tp.knn(np.float32([[3, 0], [0, 0]]), train, k, metric="cosine", device=device)
    assert_array_equal(indices, np.array([[2, 3, 1, 0], [0, 1, 2, 3]])[:, :k])
    assert_allclose(distances, np.array([[0, 1 - 0.5**0.5, 1, 2], [1, 1, 1, 1]])[:, :k], atol=1e-6)


def test_float64_and_mixed_floats_are_converted(device):
    query, train = rows(9, 33).astype(np.float64), np.asfortranarray(rows(90, 33), np.float16)
    assert_knn(query, train, 3, "l2", device)


@pytest.mark.parametrize("metric", SUMS)
@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e20, 1e300])
def test_unusable_floats_are_refused(device, metric, value):
    good = rows(300, 33).astype(float)
    bad = good.copy()
    bad[271, 32] = value
    with pytest.raises(tp.InputError, match="row 271 of train has a value that is NaN"):
        tp.knn(good, bad, metric=metric, device=device)
    with pytest.raises(tp.InputError, match="row 271 of query"):
        tp.radius_search(bad, good, 1, metric=metric, device=device)
    with pytest.raises(tp.InputError, match="row 271 of a"):
        tp.match(bad, good, metric=metric, device=device)
    with pytest.raises(tp.InputError, match=r"row 271 of features\[1\]"):
        list(tp.match_many([good, bad], [(0, 1)], metric=metric, device=device))


@pytest.mark.parametrize("metric", ["hamming", "hamming2"])
def test_binary_metrics_agree_with_opencv(device, metric):
    a, b = (descriptors[:, :32].copy() for descriptors in related_sets())
    theirs = cv2.BFMatcher(getattr(cv2, f"NORM_{metric.upper()}")).knnMatch(a, b, 2)
    indices, distances = tp.knn(a, b, metric=metric, device=device)
    assert indices.tolist() == [[match.trainIdx for match in two] for two in theirs]
    assert distances.tolist() == [[match.distance for match in two] for two in theirs]


@pytest.mark.parametrize("metric", ["l2", "hamming"])
def test_a_radius_search_has_no_cap(device, metric):
    query, train = rows(3, 3), rows(9000, 3)
    offsets, *found = tp.radius_search(query, train, 1e300, metric=metric, device=device)
    assert offsets.tolist() == [0, 9000, 18_000, 27_000]
    assert_nearest(
        [column.reshape(3, -1) for column in found], true_distances(query, train, metric), query, metric
    )


def test_a_radius_search_refuses_a_result_that_is_too_large(device, monkeypatch):
    monkeypatch.setattr(lists, "MAX_NEIGHBOURS", 99)
    assert len(tp.radius_search(rows(9, 3), rows(11, 3), 999, metric="l2", device=device)[1]) == 99
    with pytest.raises(tp.InputError, match=r"100 distances.*smaller radius"):
        tp.radius_search(rows(10, 3), rows(10, 3), 999, metric="l2", device=device)


@pytest.mark.parametrize(("queries", "trains"), [(0, 5), (5, 0), (5, 5)])
def test_a_radius_search_may_find_nothing(device, queries, trains):
    found = tp.radius_search(rows(queries, 3), rows(trains, 3, seed=1), 0, metric="l2", device=device)
    assert [array.tolist() for array in found] == [[0] * (queries + 1), [], []]


def test_queries_go_in_blocks(gpu_device, monkeypatch):
    for module in (gpu_lists, nearest_two):
        monkeypatch.setattr(module, "block_length", lambda queue, nbytes, multiple: multiple)
    query, train = np.float32(rows(600, 33)), np.float32(rows(200, 33))
    assert_knn(query, train, 2, "l2", gpu_device)
    assert_knn(query, train, 3, "l2", gpu_device, allowed=rows(600, 200) < 99)
    found = (
        tp.radius_search(query, train, 550, metric="l2", device=device) for device in (gpu_device, "cpu")
    )
    for ours, theirs in zip(*found, strict=True):
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize("dtype", ["uint8", "float16"])
def test_masks_and_floats_stay_on_the_gpu(cupy, dtype):
    query, train, allowed = rows(70, 33).astype(dtype), rows(301, 33).astype(dtype), rows(70, 301) < 99
    sets, options = (
        (cupy.asarray(query), cupy.asarray(train)),
        {"metric": "l2", "allowed": cupy.asarray(allowed)},
    )
    found = tp.knn(*sets, 5, **options)
    assert_nearest(found, true_distances(query, train, "l2", allowed), query, "l2")
    within = tp.radius_search(*sets, 550, **options)
    assert all(isinstance(array, cupy.ndarray) for array in (*found, *within))
    on_host = tp.radius_search(query, train, 550, metric="l2", allowed=allowed)
    for ours, theirs in zip(within, on_host, strict=True):
        assert_array_equal(to_host(ours), theirs)
