import pickle

import cv2
import numpy as np
import pytest

import tiepoint as tp
from benchmarks.homographies import distances, mapped
from geometry import scenes
from support import data_path

TRUTH = scenes.MAPS["homography"]
CORNERS = np.array([[0, 0], [800, 0], [800, 600], [0, 600]], float)


def matches(count, right, noise=0.5, seed=0):
    return scenes.matches("homography", count, right, noise, seed)


def error(matrix, truth=TRUTH, at=CORNERS):
    return distances(matrix, truth, at).mean()


def sift_matches(first, second):
    sift = cv2.SIFT_create(2000)
    (points_a, rows_a), (points_b, rows_b) = (
        sift.detectAndCompute(cv2.imread(str(data_path(f"oxford/{name}.png")), 0), None)
        for name in (first, second)
    )
    kept = [m for m, n in cv2.BFMatcher().knnMatch(rows_a, rows_b, 2) if m.distance < 0.8 * n.distance]
    return [points_a[m.queryIdx].pt for m in kept], [points_b[m.trainIdx].pt for m in kept]


@pytest.mark.parametrize("noise", [0.2, 1.0])
def test_it_is_as_accurate_as_least_squares_on_the_right_matches(device, noise):
    sets = [matches(400, 160, noise, seed) for seed in range(30)]
    ours = np.mean([error(tp.find_homography(a, b, device=device).matrix) for a, b in sets])
    assert ours < 1.03 * np.mean([error(cv2.findHomography(a[:160], b[:160])[0]) for a, b in sets])


def test_a_second_surface_nearby_does_not_pull_the_fit(device):
    a, b = matches(600, 500)
    b[:170, 0] += 6
    assert error(tp.find_homography(a, b, device=device).matrix) < 0.3


@pytest.mark.parametrize("size", [1, 1e-3, 1e5])
@pytest.mark.parametrize("repeats", [1, 3])
def test_four_good_points_give_the_exact_homography(device, size, repeats):
    truth = np.diag([size, size, 1]) @ TRUTH @ np.diag([1 / size, 1 / size, 1])
    a = np.repeat(CORNERS * size, repeats, axis=0)
    fit = tp.find_homography(a, mapped(truth, a), max_iterations=1 if repeats == 1 else 100, device=device)
    np.testing.assert_allclose(fit.matrix, truth, rtol=1e-9)
    assert fit.inliers.all()


def test_a_mirror_image_is_found(device):
    a, b = matches(100, 60)
    assert error(tp.find_homography(a, b * (-1, 1), device=device).matrix, TRUTH * [[-1], [1], [1]]) < 1


def test_a_small_patch_far_from_the_other_points_is_fitted_well(device):
    a, b = matches(200, 0)
    a, b = a * 10, b * 10
    a[:70] /= 100
    b[:70] = mapped(TRUTH, a[:70]) + np.random.default_rng(1).normal(0, 0.3, (70, 2))
    best = cv2.findHomography(a[:70], b[:70])[0]
    assert error(tp.find_homography(a, b, device=device).matrix, best, a[:70]) < 0.03


LINE = np.linspace((10, 20), (700, 500), 40)
JITTER = np.random.default_rng(0).normal(0, 0.3, (2, 40, 2))


@pytest.mark.parametrize(
    ("a", "b", "reason"),
    [
        ([], [], "too few"),
        (CORNERS[:3], CORNERS[:3], "too few"),
        (LINE, LINE + 5, "collinear"),
        (LINE + JITTER[0], LINE + JITTER[1], "collinear"),
        (matches(40, 0)[0], LINE, "collinear"),
        ([[0, 0], [1, 1], [2, 2], [0, 5]], CORNERS, "collinear"),
        (np.ones((40, 2)), LINE, "xy_a are equal"),
        (LINE, np.ones((40, 2)), "xy_b are equal"),
    ],
)
@pytest.mark.parametrize("check_chance", [True, False])
def test_degenerate_points_give_the_reason(device, a, b, reason, check_chance):
    with pytest.raises(tp.NoFitError, match=reason):
        tp.find_homography(a, b, check_chance=check_chance, device=device)


def test_four_right_matches_beside_three_that_share_a_target_give_no_fit(device):
    for seed in range(10):
        a, b = matches(7, 4, seed=seed)
        b[5:] = b[4]
        with pytest.raises(tp.NoFitError, match=r"chance|degenerate"):
            tp.find_homography(a, b, device=device)


def test_the_chance_test_can_be_skipped(device):
    with pytest.raises(tp.NoFitError, match="no better than chance"):
        tp.find_homography(*matches(100, 0), device=device)
    assert 4 <= tp.find_homography(*matches(100, 0), check_chance=False, device=device).inliers.sum() < 8


@pytest.mark.parametrize(("count", "right"), [(100, 20), (6, 6), (12, 8)])
def test_modest_support_is_found(device, count, right):
    for seed in range(10):
        fit = tp.find_homography(*matches(count, right, 1.0, seed), device=device)
        assert fit.inliers[:right].sum() >= 0.85 * right


def test_quality_finds_what_uniform_samples_miss_and_cannot_hide_it(device):
    a, b = (xy[::-1] for xy in matches(2000, 30))
    with pytest.raises(tp.NoFitError):
        tp.find_homography(a, b, max_iterations=500, device=device)
    fit = tp.find_homography(a, b, quality=np.arange(2000), max_iterations=500, device=device)
    assert fit.inliers[-30:].all()
    assert error(tp.find_homography(*matches(2000, 600), quality=np.arange(2000), device=device).matrix) < 0.3


def test_it_stops_once_it_is_confident(device):
    a, b = matches(400, 100)
    needed = np.log(1e-4) / np.log(1 - 0.25**4)
    assert needed <= tp.find_homography(a, b, device=device).iterations <= needed + 1024
    assert tp.find_homography(a, b, confidence=1, max_iterations=70_001, device=device).iterations == 70_001


@pytest.mark.parametrize(("scene", "view"), [("graf", 3), ("boat", 4), ("leuven", 6), ("bikes", 5)])
def test_real_matches_give_the_true_homography(device, scene, view):
    fit = tp.find_homography(*sift_matches(f"{scene}/img1", f"{scene}/img{view}"), device=device)
    assert error(fit.matrix, np.loadtxt(data_path(f"oxford/{scene}/H1to{view}.txt"))) < 5


def test_opencv_shaped_integer_points_give_a_fit_that_pickles():
    a, b = (xy.round().astype(np.int32)[:, None] for xy in matches(100, 50))
    fit = pickle.loads(pickle.dumps(tp.find_homography(a, b, device="cpu")))
    assert error(fit.matrix) < 1
    assert "50 of 100 matches" in repr(fit)
