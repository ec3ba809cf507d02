import cv2
import numpy as np
import pytest

import tiepoint as tp
from benchmarks import fountain
from geometry.scenes import distance_from_truth, errors, matches
from support import data_path


def distance(matrix, **scene):
    return distance_from_truth("fundamental", matrix, **scene)


@pytest.mark.parametrize("gap", [1, 2, 3])
def test_real_views_are_fitted_at_least_as_well_as_by_magsac(device, gap):
    folder = data_path("sfm/fountain-P11")
    ours = fountain.mean_distance(folder, gap, lambda a, b: tp.find_fundamental(a, b, device=device).matrix)
    assert ours <= fountain.mean_distance(folder, gap, fountain.magsac) < 0.5


def test_it_is_about_as_accurate_as_least_squares_on_the_right_matches(device):
    sets = [matches("fundamental", 400, 300, seed=seed) for seed in range(30)]
    ours = np.mean([distance(tp.find_fundamental(a, b, device=device).matrix) for a, b in sets])
    best = np.mean([distance(cv2.findFundamentalMat(a[:300], b[:300], cv2.FM_8POINT)[0]) for a, b in sets])
    assert ours < 1.1 * best


@pytest.mark.parametrize("move", [(1, 0, 0), (0, 1, 0), (0, 0, 1), (0.05, 0, -1)])
@pytest.mark.parametrize("noise", [0, 0.3])
def test_a_camera_may_move_any_way_without_turning(device, move, noise):
    scene = {"move": move, "turn": np.eye(3)}
    fit = tp.find_fundamental(*matches("fundamental", 300, 200, noise, **scene), device=device)
    assert fit.inliers[:200].mean() > 0.99 and distance(fit.matrix, **scene) < 0.1


def test_images_may_differ_in_scale_and_be_mirrored(device):
    a, b = matches("fundamental", 300, 200)
    matrix = tp.find_fundamental(a * (-10, 10), b, device=device).matrix
    assert distance(matrix * (-10, 10, 1)) < 0.1


@pytest.mark.parametrize(("count", "right", "planar"), [(1000, 600, 580), (300, 200, 185), (100, 100, 90)])
@pytest.mark.parametrize("ordered", [False, True])
def test_a_dominant_plane_does_not_hide_the_few_points_off_it(device, count, right, planar, ordered):
    for seed in range(10):
        a, b = matches("fundamental", count, right, seed=seed, planar=planar)
        fit = tp.find_fundamental(a, b, quality=-np.arange(count) if ordered else None, device=device)
        assert fit.inliers[planar:right].mean() >= 0.9 and distance(fit.matrix) < 1


@pytest.mark.parametrize("scene", [{"planar": 150}, {"move": 0}, {"move": 0, "turn": np.eye(3)}])
@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("count", [150, 250])
def test_without_parallax_a_matrix_still_fits_every_right_match(device, scene, noise, count):
    for seed in range(3):
        a, b = matches("fundamental", count, 150, noise, seed, **scene)
        fit = tp.find_fundamental(a, b, quality=a[:, 0], device=device)
        assert errors("fundamental", fit.matrix, a, b)[:150].max() <= 1 and fit.inliers[150:].sum() < 10
