"""Matches that do not fix a pose are refused, or the result says so."""

import numpy as np
import pytest

import tiepoint as tp
from benchmarks import camera_poses
from benchmarks.camera_poses import pose_error, turn_error
from geometry.pose_scenes import LENSES, PINHOLE, error_of, views
from geometry.scenes import MOVE, TURN
from support import data_path

STILL, FORWARD = np.zeros(3), np.array([0.5, 0.2, 1.5])


def fits_of(*sizes, scenes=20, absolute=False, camera=PINHOLE, max_uncertainty=10, **scene):
    sets = [views(*sizes, seed=seed, lenses=(camera, camera), **scene) for seed in range(scenes)]
    pairs = [(one.b, one.xyz) if absolute else (one.a, one.b) for one in sets]
    model = "absolute_pose" if absolute else "relative_pose"
    options = {"max_uncertainty": max_uncertainty, "max_iterations": 2000, "device": "cpu"}
    return list(tp.fit_many(pairs, model=model, camera_a=camera, **options))


@pytest.mark.parametrize(
    ("count", "right", "noise"), [(12, 12, 0.3), (30, 30, 0), (300, 150, 0), (300, 200, 0.7)]
)
@pytest.mark.parametrize("lens", ["pinhole", "sphere"])
def test_a_camera_that_only_turned_has_no_translation(lens, count, right, noise):
    for fit in fits_of(count, right, noise=noise, move=STILL, camera=LENSES[lens]):
        assert not fit.translation.any() and fit.parallax == 0
        assert turn_error((fit.rotation,), (TURN,)) < min(fit.uncertainty, 0.15)
        assert fit.inliers[:right].mean() > 0.6 and fit.inliers[right:].sum() <= 1


def test_the_same_points_twice_are_no_motion(device):
    a = views(50, 50).a
    fit = tp.find_relative_pose(a, a, PINHOLE, device=device)
    np.testing.assert_allclose(fit.matrix, np.eye(3, 4), atol=1e-12)
    assert fit.inliers.all()


def test_a_few_near_points_before_a_distant_scene_show_the_move():
    a, b, xyz = views(300, 270)
    b[:250] = PINHOLE.project(xyz[:250] @ TURN.T) + np.random.default_rng(1).normal(0, 0.3, (250, 2))
    fit = tp.find_relative_pose(a, b, PINHOLE)
    assert error_of(fit) < 0.5 and fit.inliers[:270].all()


@pytest.mark.parametrize(("count", "right", "noise"), [(20, 20, 0), (300, 200, 0), (300, 200, 0.4)])
def test_a_plane_with_two_poses_is_refused_or_gives_both(count, right, noise):
    scene = {"noise": noise, "planar": right, "move": FORWARD}
    assert not any(fits_of(count, right, **scene))
    for fit in fits_of(count, right, **scene, max_uncertainty=None):
        other = pose_error((fit.alternative[:, :3], fit.alternative[:, 3]), (TURN, FORWARD))
        assert min(error_of(fit, FORWARD), other) < 2 and fit.uncertainty > 10
    with pytest.raises(tp.NoFitError, match=r"ambiguous: two poses \d+° apart.* max_uncertainty"):
        tp.find_relative_pose(*views(count, right, **scene)[:2], PINHOLE)


@pytest.mark.parametrize(("planar", "move"), [(200, MOVE), (180, FORWARD)])
def test_a_plane_gives_a_pose_if_its_twin_has_points_behind_it_or_misses_some(planar, move):
    assert max(error_of(fit, move) for fit in fits_of(300, 200, planar=planar, move=move)) < 1


@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize("count", [6, 12, 200])
def test_noise_gives_no_pose(absolute, count):
    assert not any(fits_of(count, 0, absolute=absolute, max_uncertainty=None))


@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize("planar", [0, 40])
def test_many_inliers_in_a_small_patch_give_no_wrong_pose(absolute, planar):
    scene = {"absolute": absolute, "planar": planar, "patch": 0.05, "noise": 0.5}
    assert all(turn_error((fit.rotation,), (TURN,)) < 5 for fit in fits_of(60, 40, **scene) if fit)
    if not absolute:
        with pytest.raises(tp.NoFitError, match=r"uncertain by|ambiguous"):
            tp.find_relative_pose(*views(60, 40, planar=planar, patch=0.05)[:2], PINHOLE)


def test_a_pattern_that_repeats_is_ambiguous():
    one, other = views(45, 40), views(45, 38, seed=1, move=MOVE * (-1, 1, 1))
    a, b, _ = map(np.vstack, zip(one, other, strict=True))
    with pytest.raises(tp.NoFitError, match="ambiguous"):
        tp.find_relative_pose(a, b, PINHOLE)


def test_the_uncertainty_bounds_the_error_without_being_idle():
    fits = fits_of(60, 30, noise=0.5, scenes=100)
    shares = np.array([error_of(fit) / fit.uncertainty for fit in fits])
    assert np.mean(shares < 1) >= 0.9 and np.median(shares) > 0.2


def test_a_minimal_set_gives_a_pose_and_says_that_it_has_others():
    fits = fits_of(5, 5, noise=0) + fits_of(3, 3, noise=0, absolute=True)
    assert all(fit.inliers.all() for fit in fits)
    assert all(fit.alternative is not None for fit in fits if error_of(fit) > 3)


def test_the_fountain():
    folder = data_path("sfm/fountain-P11")
    camera = camera_poses.fountain_camera(folder)
    errors = np.array(
        [
            pose_error(camera_poses.ours(tp.find_relative_pose, a, b, camera, "cpu"), truth)
            for a, b, truth in camera_poses.all_pairs(folder)
        ]
    )
    assert np.median(errors) < 0.08 and np.sum(errors < 1) >= 52 and errors[np.isfinite(errors)].max() < 2
