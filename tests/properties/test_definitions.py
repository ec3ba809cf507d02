"""Small inputs of any shape, dtype and layout give what the definition does."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tiepoint as tp
from benchmarks.homographies import mapped
from brute_force import assert_knn, true_distances, true_pairs
from definitions import correlation_scores, grid_points, pose_distances
from properties.calls import POINTS, A, B
from properties.strategies import REAL_DTYPES, examples, laid_out, noise
from results import assert_same

NUMERIC = st.sampled_from(REAL_DTYPES[1:])
COUNTS = st.integers(0, 70)


def sides(least, most):
    return st.tuples(st.integers(least, most), st.integers(least, most))


@st.composite
def two_sets(draw, metrics, dtypes):
    metric, width = draw(st.sampled_from(metrics)), draw(st.integers(1, 128))
    dtype = "u1" if metric.startswith("hamming") else draw(st.sampled_from(dtypes))
    return metric, *(draw(noise((draw(COUNTS), width), [dtype])) for _ in "ab")


@examples(20)
@given(two_sets(["l2", "l1", "cosine", "hamming", "hamming2"], ["u1", "f2", "f4", "f8"]), st.integers(1, 9))
def test_knn(device, sets, k):
    metric, query, train = sets
    assert_knn(query, train, k, metric, device)


@examples(15)
@given(two_sets(["l1", "hamming"], ["u1", "f8"]), st.integers(0, 300), st.booleans())
def test_radius_search_and_match(device, sets, radius, mutual):
    metric, a, b = sets
    distances = true_distances(a, b, metric)
    offsets, indices, found = tp.radius_search(a, b, radius, metric=metric, device=device)
    rows, columns = np.nonzero(distances <= radius)
    order = np.lexsort((distances[rows, columns], rows))
    assert_array_equal(offsets, rows.searchsorted(range(len(a) + 1)))
    assert_array_equal([indices, found], [columns[order], distances[rows, columns][order]])
    for ratio in (None, 0.8):  # noise seldom passes a ratio test
        matches = tp.match(a, b, ratio=ratio, metric=metric, mutual=mutual, device=device)
        assert_array_equal(matches.pairs, true_pairs(distances, ratio, mutual))


@examples(15)
@given(st.data(), st.integers(1, 70), st.integers(1, 9), st.floats(0, 100))
def test_pose_distances_and_neighbours(device, data, count, k, weight):
    poses, queries = (data.draw(noise((rows, 7))).copy() for rows in (count, 3))
    poses[:, 6] = queries[:, 6] = 1
    index = tp.PoseIndex(poses, weight=weight, device=device)
    expected = pose_distances(poses, queries, weight=weight)
    tolerance = {"rtol": 1e-6, "atol": 1e-6 * (1 + weight)}
    assert_allclose(index.distances(queries), expected, **tolerance)
    assert_allclose(index.knn(queries, k)[1][:, :count], np.sort(expected)[:, :k], **tolerance)


@examples(15)
@given(st.data(), sides(0, 20), st.sampled_from([(), (1,), (3,)]), sides(0, 20), sides(-9, 9))
def test_a_warp_by_whole_pixels_copies_them(device, data, size, channels, shape, shift):
    image, (x, y) = data.draw(noise(size + channels)), shift
    padded = np.pad(image, [(9, 40), (9, 40), *[(0, 0)] * len(channels)], constant_values=1)
    warped = tp.warp(image, [[1, 0, x], [0, 1, y], [0, 0, 1]], shape, fill=1, device=device)
    assert_array_equal(warped, padded[9 - y :, 9 - x :][: shape[0], : shape[1]])
    assert warped.dtype.name == image.dtype.name


@examples(15)
@given(st.data(), sides(1, 8), sides(0, 12))
def test_normxcorr(device, data, size, margin):
    template, image = data.draw(noise(size)), data.draw(noise(np.add(size, margin)))
    assert_allclose(
        tp.normxcorr(template, image, device=device), correlation_scores(template, image), atol=1e-4
    )


@examples(15)
@given(st.data(), sides(0, 20), st.integers(1, 9), st.integers(1, 4))
def test_grid(data, shape, step, half):
    mask = np.ones(shape) if data.draw(st.booleans()) else data.draw(noise(shape))
    assert tp.grid(shape, step, 2 * half + 1, mask).tolist() == grid_points(mask, step, 2 * half + 1)


@examples(8)
@given(st.data(), st.sampled_from([tp.SIFT, tp.ORB, tp.AKAZE, tp.FAST]), sides(0, 88), NUMERIC)
def test_features_are_those_of_the_plain_image_on_the_cpu(device, data, extractor, size, dtype):
    plain = A[size[0] // 4 :, size[1] :] // 2
    image = data.draw(laid_out(plain.astype(dtype)))
    found = extractor().extract(image, value_range=(0, 255), device=device)
    assert_same(found, extractor().extract(plain, device="cpu"))


@examples(6)
@given(st.data(), NUMERIC, NUMERIC, st.integers(6, 14), st.integers(4, 8))
def test_tracking_finds_a_shift(device, data, image_dtype, point_dtype, half, search):
    images = (data.draw(laid_out((image // 2).astype(image_dtype))) for image in (A, B))
    points = data.draw(laid_out(POINTS.astype(point_dtype)))
    tracks = tp.track(*images, points, subset=2 * half + 1, search=search, device=device)
    assert_allclose(tracks.displacement, np.full((9, 2), (-3, -2)), atol=0.01)


@examples(15)
@given(st.data(), st.sampled_from([tp.find_homography, tp.find_affine, tp.find_similarity]), COUNTS)
def test_a_fit_has_exactly_its_inliers(device, data, find, count):
    xy_a, xy_b = data.draw(noise((count, 2))), data.draw(noise((count, 2)))
    xy_b = np.where(np.arange(count)[:, None] % 3, xy_a, xy_b)
    try:
        fit = find(xy_a, xy_b, threshold=2.5, max_iterations=100, check_chance=False, device=device)
    except tp.NoFitError:
        assert len(np.unique(xy_a.astype(float), axis=0)) < 20
        return
    with np.errstate(all="ignore"):
        errors = np.linalg.norm(mapped(fit.matrix, xy_a) - xy_b, axis=1)
    clear = ~np.isclose(errors, 2.5)
    assert_array_equal(fit.inliers[clear], errors[clear] <= 2.5)
