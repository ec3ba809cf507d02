import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import tiepoint as tp
from geometry.pose_scenes import LENSES, PINHOLE, error_of, views
from geometry.scenes import MOVE, TURN, errors

POSES = ["relative_pose", "absolute_pose"]


def points_for(model, seen):
    return (seen.a, seen.b) if model == "relative_pose" else (seen.b, seen.xyz)


def find(model, seen, camera=PINHOLE, **options):
    return getattr(tp, f"find_{model}")(*points_for(model, seen), camera, **options)


@pytest.mark.parametrize("model", POSES)
def test_random_minimal_problems_are_solved(device, model):
    """The one sample that is drawn must give the truth. Two more points choose among its solutions."""
    random, count, size = np.random.default_rng(0), 10_000, 7 if model == "relative_pose" else 5
    a = random.uniform(-0.6, 0.6, (count, size, 2))
    xyz = np.dstack([a, np.ones((count, size))]) * random.uniform(4, 12, (count, size, 1))
    turns = Rotation.from_rotvec(random.uniform(-1, 1, (count, 3)) * (0.3, 0.3, 1.5)).as_matrix()
    directions = Rotation.random(count, random).as_matrix()[:, 0]
    moves = directions * random.uniform(0.2, 2, (count, 1))
    seen = xyz @ turns.mT + moves[:, None]
    a, b = 800 * a, 800 * seen[..., :2] / seen[..., 2:]
    pairs, moves = (zip(a, b, strict=True), directions) if size == 7 else (zip(b, xyz, strict=True), moves)
    options = {"max_iterations": 1, "threshold": 0.1, "check_chance": False, "max_uncertainty": None}
    fits = tp.fit_many(pairs, model=model, camera_a=np.diag([800, 800, 1]), device=device, **options)
    found = np.array([np.c_[fit.rotation, fit.translation] if fit else np.zeros((3, 4)) for fit in fits])
    assert np.mean(abs(found - np.dstack([turns, moves])).max((1, 2)) < 1e-6) > 0.99


@pytest.mark.parametrize("model", POSES)
def test_devices_agree(gpu_device, model):
    seen = views(333, 140)
    ours, theirs = (find(model, seen, quality=-seen.a[:, 0], device=one) for one in ("cpu", gpu_device))
    np.testing.assert_allclose(ours.matrix, theirs.matrix, atol=1e-5)
    np.testing.assert_array_equal(ours.inliers, theirs.inliers)
    assert ours.iterations == theirs.iterations


@pytest.mark.parametrize("model", POSES)
@pytest.mark.parametrize("lens", LENSES)
def test_every_lens_gives_the_pose(model, lens):
    camera = LENSES[lens]
    fit = find(model, views(600, 400, lenses=(camera, camera)), camera)
    assert error_of(fit) < min(fit.uncertainty * (1 if fit.parallax else 6), 0.25)
    assert fit.inliers[:400].mean() > 0.99
    assert fit.inliers[400:].mean() < 0.03


def test_relative_inliers_are_within_the_sampson_distance_of_two_cameras():
    lenses = PINHOLE, LENSES["skewed"]
    a, b, _ = views(400, 400, noise=1, lenses=lenses)
    fit = tp.find_relative_pose(a, b, *lenses)
    fundamental = np.linalg.inv(lenses[1].matrix).T @ fit.essential @ np.linalg.inv(lenses[0].matrix)
    distances = errors("fundamental", fundamental, a, b)
    np.testing.assert_array_equal(fit.inliers, distances <= 1)
    assert fit.rms == pytest.approx(np.sqrt(np.mean(distances[fit.inliers] ** 2)))
    assert np.linalg.norm(fit.translation) == pytest.approx(1)
    cosines = np.sum(lenses[0].rays(a) @ fit.rotation.T * lenses[1].rays(b), 1)
    assert fit.parallax == pytest.approx(np.degrees(np.arccos(np.median(cosines[fit.inliers]))), rel=0.01)


@pytest.mark.parametrize(("lens", "tolerance"), [("skewed", 1e-9), ("distorted", 1e-3), ("fisheye", 1e-3)])
def test_absolute_inliers_are_within_the_reprojection_error(lens, tolerance):
    camera = LENSES[lens]
    _, xy, xyz = views(400, 300, noise=2, lenses=(PINHOLE, camera))
    fit = tp.find_absolute_pose(xy, xyz, camera)
    distances = np.linalg.norm(camera.project(xyz @ fit.rotation.T + fit.translation) - xy, axis=1)
    assert (abs(distances[fit.inliers != (distances <= 4)] - 4) < 4 * tolerance).all()
    assert fit.rms == pytest.approx(np.sqrt(np.mean(distances[fit.inliers] ** 2)), rel=tolerance)


def test_points_behind_a_camera_are_no_inliers(device):
    a, b, xyz = views(200, 200)
    behind = -xyz[:40] @ TURN.T + MOVE
    b[:40] = PINHOLE.project(-behind)  # on their epipolar lines
    relative = tp.find_relative_pose(a, b, PINHOLE, device=device)
    absolute = tp.find_absolute_pose(b, np.r_[-xyz[:40], xyz[40:]], PINHOLE, device=device)
    for fit in (relative, absolute):
        assert fit.inliers.tolist() == [False] * 40 + [True] * 160


@pytest.mark.parametrize(("unit", "origin"), [(1, 5e6), (1e-9, 0), (1e9, 0)])
def test_the_world_may_have_any_units_and_origin(unit, origin):
    _, xy, xyz = views(100, 60, noise=0)
    fit = tp.find_absolute_pose(xy, xyz * unit + origin, PINHOLE)
    np.testing.assert_allclose((tp.invert_poses(fit)[:, 3] - origin) / unit, -TURN.T @ MOVE, atol=1e-7)


@pytest.mark.parametrize("model", POSES)
def test_many_are_as_single_calls_with_cameras_of_their_own(device, model):
    sizes = [(300, 250), (0, 0), (77, 0), (200, 70), (2, 2), (33, 30)]
    cameras = [*LENSES.values(), PINHOLE]
    sets = [views(*size, lenses=(one, one)) for size, one in zip(sizes, cameras, strict=True)]
    pairs = [(*points_for(model, seen), one, -seen.a[:, 0]) for seen, one in zip(sets, cameras, strict=True)]
    pairs[-1] = (*pairs[-1][:2], pairs[-1][3])
    options = {"max_iterations": 2000, "device": device}
    fits = list(tp.fit_many(pairs, model=model, camera_a=PINHOLE, **options))
    assert [fit is None for fit in fits] == [False, True, True, False, True, False]
    for fit, seen, camera in zip(fits, sets, cameras, strict=True):
        if fit:
            single = find(model, seen, camera, quality=-seen.a[:, 0], **options)
            np.testing.assert_equal(vars(fit), vars(single))


def test_bad_input_is_named():
    a, b, xyz = views(20, 20)
    holed = np.where(np.arange(20)[:, None] == 7, np.nan, xyz)
    for call, message in [
        (lambda: tp.find_relative_pose(a, holed[:, :2], PINHOLE), "xy_b is not finite in row 7"),
        (lambda: tp.find_absolute_pose(holed[:, :2], xyz, PINHOLE), r"xy\b.* not finite"),
        (lambda: tp.find_absolute_pose(b, holed, PINHOLE), "xyz.* not finite"),
        (lambda: tp.find_absolute_pose(b, xyz[1:], PINHOLE), "xy has 20 points and xyz has 19"),
        (lambda: tp.find_absolute_pose(xyz, b, PINHOLE), r"xy must .*\(N, 2\)"),
        (lambda: tp.find_relative_pose(a, b, np.diag([0, 500, 1])), "camera_a.* singular"),
        (lambda: list(tp.fit_many([(a, b)], model="relative_pose")), "pair 0 has no camera"),
        (lambda: tp.fit_many([], camera_a=PINHOLE), "takes no cameras"),
    ]:
        with pytest.raises(tp.InputError, match=message):
            call()
