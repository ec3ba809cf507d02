import cv2 as real
import numpy as np
import pytest

from benchmarks.homographies import mapped
from geometry.scenes import MAPS, distance_from_truth, errors, matches
from tiepoint.compat import cv2

pytestmark = pytest.mark.usefixtures("on_cpu")

FUNCTIONS = {
    "homography": "findHomography",
    "fundamental": "findFundamentalMat",
    "affine": "estimateAffine2D",
    "similarity": "estimateAffinePartial2D",
}


def fit(cv, model, *arguments, **named):
    return getattr(cv, FUNCTIONS[model])(*arguments, **named)


def square(matrix):
    return np.vstack([matrix, [0, 0, 1]])[:3]


@pytest.mark.parametrize("model", FUNCTIONS)
@pytest.mark.parametrize("method", [cv2.RANSAC, cv2.LMEDS])
def test_robust_fits_have_opencvs_form_and_inliers_and_are_as_accurate(model, method):
    a, b = (np.float32(xy).reshape(-1, 1, 2) for xy in matches(model, 300, 190))
    (matrix, mask), (expected, expected_mask) = (fit(cv, model, a, b, method=method) for cv in (cv2, real))
    assert (matrix.dtype, matrix.shape) == (expected.dtype, expected.shape)
    assert (mask.dtype, mask.shape, square(matrix)[2, 2]) == (np.uint8, (300, 1), 1)
    assert np.mean(mask == expected_mask) > 0.98
    assert distance_from_truth(model, square(matrix)) < distance_from_truth(model, square(expected)) + 0.02


@pytest.mark.parametrize("model", FUNCTIONS)
@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_least_median_needs_no_threshold(model, unit):
    a, b = matches(model, 200, 130)
    matrix, _ = fit(cv2, model, a * unit, b * unit, method=cv2.LMEDS)
    assert errors(model, square(matrix), a * unit, b * unit)[:130].mean() < 0.5 * unit


@pytest.mark.parametrize("method", [cv2.USAC_DEFAULT, cv2.USAC_MAGSAC, cv2.USAC_ACCURATE])
@pytest.mark.parametrize("model", ["homography", "fundamental"])
def test_usac_thresholds_are_transfer_errors_and_sampson_distances(model, method):
    a, b = matches(model, 300, 190, noise=0.6)
    matrix, mask = fit(cv2, model, a, b, method, 1.0)
    np.testing.assert_array_equal(mask.ravel(), errors(model, matrix, a, b) <= 1)
    assert mask.mean() == pytest.approx(fit(real, model, a, b, method, 1.0)[1].mean(), rel=0.1)


def test_the_ransac_threshold_of_a_fundamental_matrix_is_the_distance_to_both_lines():
    a, b = matches("fundamental", 300, 250, noise=1)
    matrix, mask = cv2.findFundamentalMat(a, b, cv2.FM_RANSAC, 1.0, 0.999, None)
    lines = real.computeCorrespondEpilines(a, 1, matrix), real.computeCorrespondEpilines(b, 2, matrix)
    gaps = [
        np.abs((line[:, 0, :2] * xy).sum(1) + line[:, 0, 2]) for line, xy in zip(lines, (b, a), strict=True)
    ]
    np.testing.assert_array_equal(mask.ravel(), np.maximum(*gaps) <= 1)


@pytest.mark.parametrize("method", [cv2.RHO, cv2.USAC_PROSAC])
def test_ordered_methods_try_the_first_matches_first(method):
    a, b = matches("homography", 2000, 30)
    assert cv2.findHomography(a, b, method)[1][:30].all()
    assert not cv2.findHomography(a, b, cv2.RANSAC)[1][:30].all()


@pytest.mark.parametrize("count", [4, 5, 100])
def test_the_default_homography_is_least_squares(count):
    a, b = matches("homography", count, count, noise=2)
    (matrix, mask), (expected, _) = cv2.findHomography(a, b), real.findHomography(a, b)
    np.testing.assert_allclose(mapped(matrix, a), mapped(expected, a), atol=2e-3)
    np.testing.assert_array_equal(mask.ravel(), errors("homography", matrix, a, b) <= 3)


def test_affine_least_squares_heeds_every_match():
    a, b = matches("affine", 50, 40)
    matrix, mask = cv2.estimateAffine2D(a, b, method=0)
    np.testing.assert_allclose(matrix.T, np.linalg.lstsq(np.c_[a, np.ones(50)], b)[0])
    assert mask.all()


def test_eight_points_and_more():
    for count in (8, 60):
        a, b = map(np.float32, matches("fundamental", count, count))
        (matrix, mask), (expected, _) = (cv.findFundamentalMat(a, b, cv.FM_8POINT) for cv in (cv2, real))
        np.testing.assert_allclose(matrix, expected, rtol=1e-4)
        assert mask.tolist() == [[1]] * count


def test_seven_points_give_every_solution():
    shapes = set()
    for seed in range(12):
        a, b = map(np.float32, matches("fundamental", 7, 7, seed=seed))
        found, expected = (cv.findFundamentalMat(a, b, cv.FM_7POINT)[0] for cv in (cv2, real))
        shapes.add(found.shape)
        np.testing.assert_allclose(*(sorted(m.reshape(-1, 9).tolist()) for m in (found, expected)), rtol=1e-4)
    assert shapes == {(3, 3), (9, 3)}


@pytest.mark.parametrize("model", FUNCTIONS)
def test_forms_of_points(model):
    a, b = (np.rint(xy) for xy in matches(model, 40, 32))
    expected = fit(cv2, model, a, b, method=cv2.RANSAC)
    for form in (np.int32, np.ndarray.tolist, lambda xy: xy[None], lambda xy: np.c_[2 * xy, np.full(40, 2)]):
        np.testing.assert_equal(fit(cv2, model, form(a), form(b), method=cv2.RANSAC), expected)
    lost = fit(cv2, model, np.r_[[[np.nan, 0]], a], np.r_[[[0, 0]], b], method=cv2.RANSAC)
    np.testing.assert_equal(lost, (expected[0], np.r_[[[0]], expected[1]]))


def test_positional_options_and_output_masks():
    a, b = matches("similarity", 40, 30)
    for call in (
        lambda mask: cv2.findHomography(a, b, cv2.RANSAC, 2.0, mask, 500, 0.99),
        lambda mask: cv2.findFundamentalMat(a, b, cv2.FM_RANSAC, 2.0, 0.99, mask),
        lambda mask: cv2.findFundamentalMat(a, b, cv2.FM_RANSAC, 2.0, 0.99, 500, mask),
        lambda mask: cv2.estimateAffinePartial2D(a, b, mask, cv2.RANSAC, 2.0, 500, 0.99, 5),
    ):
        output = np.zeros((40, 1), np.uint8)
        assert call(output)[1] is output and output[:30].all()


@pytest.mark.parametrize("model", FUNCTIONS)
@pytest.mark.parametrize("method", [0, cv2.RANSAC, cv2.LMEDS])
def test_degenerate_points_give_none(model, method):
    line = np.arange(20.0)[:, None] * (3, 1)
    matrix, mask = fit(cv2, model, line * (model != "similarity"), line + 5, method=method)
    assert matrix is None and mask.tolist() == [[0]] * 20


def test_too_few_points():
    a, b = matches("affine", 6, 6)
    assert cv2.findFundamentalMat(a, b) == real.findFundamentalMat(a, b) == (None, None)
    np.testing.assert_equal(cv2.estimateAffine2D(a[:2], b[:2]), real.estimateAffine2D(a[:2], b[:2]))
    np.testing.assert_allclose(
        cv2.estimateAffine2D(a[:3], mapped(MAPS["affine"], a[:3]))[0], MAPS["affine"][:2]
    )
    for cv in (cv2, real):
        with pytest.raises(cv2.error, match="at least 4"):
            cv.findHomography(a[:3], b[:3], cv.RANSAC)


def test_random_matches_still_give_a_matrix_as_in_opencv():
    matrix, mask = cv2.findHomography(*matches("homography", 50, 0), cv2.RANSAC)
    assert matrix is not None and 4 <= mask.sum() < 10


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda a: cv2.findHomography(a, a[1:]), "both of each match"),
        (lambda a: cv2.findHomography(a.T, a.T), "shape"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(cv2.error, match=cause):
        call(matches("affine", 20, 20)[0])


def test_the_points_of_a_flat_target_may_have_a_height_of_zero():
    a, b = matches("homography", 20, 20)
    target = np.column_stack([a, np.zeros(20)])
    np.testing.assert_equal(cv2.findHomography(target, b), cv2.findHomography(a, b))


def test_an_infinite_threshold_is_least_squares():
    a, b = map(np.float32, matches("similarity", 20, 15))
    found, expected = (cv.estimateAffinePartial2D(a, b, ransacReprojThreshold=np.inf) for cv in (cv2, real))
    np.testing.assert_allclose(found[0], expected[0], atol=1e-2)
    assert found[1].all()
