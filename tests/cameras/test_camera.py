import pickle
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import tiepoint as tp

K = np.array([[520.0, 0, 330.5], [0, 515, 236.25], [0, 0, 1]])
TERMS = np.array([-0.28, 0.09, 1e-3, -2e-3, -0.01, 0.02, -0.01, 3e-3, 2e-3, -1e-3, 1e-3, 5e-4, 0.03, -0.02])
FISHEYE = np.array([-0.02, 0.01, -4e-3, 3e-4])
ZERO = np.zeros(3)


def directions(widest, count=300):
    angle, around = np.random.default_rng(0).random((2, count)) * [[np.radians(widest)], [2 * np.pi]]
    angle[0] = 0
    return np.c_[np.sin(angle) * np.cos(around), np.sin(angle) * np.sin(around), np.cos(angle)]


def pose(seed):
    return np.c_[Rotation.random(random_state=seed).as_matrix(), np.random.default_rng(seed).normal(size=3)]


@pytest.mark.parametrize("count", [0, 4, 5, 8, 12, 14])
def test_a_pinhole_is_opencvs(count):
    rays, camera = directions(45), tp.Camera(K, TERMS[None, :count])
    expected = cv2.projectPoints(rays, ZERO, ZERO, K, TERMS[:count] if count else None)[0][:, 0]
    np.testing.assert_allclose(camera.project(rays * 3), expected, rtol=0, atol=1e-9)
    np.testing.assert_allclose(camera.rays(expected), rays, rtol=0, atol=1e-10)


def test_a_fisheye_is_opencvs_and_sees_behind_itself():
    skewed = K + np.array([[0, 2.6, 0], [0, 0, 0], [0, 0, 0]])
    rays, camera = directions(89), tp.Camera(skewed, FISHEYE, "fisheye")
    expected = cv2.fisheye.projectPoints(rays[None], ZERO, ZERO, K, FISHEYE, alpha=2.6 / 520)[0][0]
    np.testing.assert_allclose(camera.project(rays), expected, rtol=0, atol=1e-9)
    np.testing.assert_allclose(camera.rays(camera.project(directions(110))), directions(110), atol=1e-10)


def test_skew_moves_x_by_y():
    camera = tp.Camera([[500, 7, 300], [0, 400, 200], [0, 0, 1]])
    np.testing.assert_allclose(camera.project([[1, 2, 10]]), [[351.4, 280]])
    np.testing.assert_allclose(camera.rays([[351.4, 280]]), [np.array([1, 2, 10]) / 105**0.5])


def test_a_panorama_looks_forward_in_its_middle():
    camera = tp.Camera(None, model="equirectangular", shape=(100, 200))
    pixels = [[99.5, 49.5], [149.5, 49.5], [199.5, 49.5], [99.5, -0.5]]
    np.testing.assert_allclose(
        camera.rays(pixels), [[0, 0, 1], [1, 0, 0], [0, 0, -1], [0, -1, 0]], atol=1e-15
    )
    np.testing.assert_allclose(camera.rays(camera.project(directions(180))), directions(180), atol=1e-14)
    assert camera.focal_length == pytest.approx(100 / np.pi)


def test_a_lens_ends_where_its_polynomial_turns_back():
    """r - 0.3 r³ is largest at r = 1.054, where it is 0.703."""
    camera = tp.Camera(np.eye(3), [-0.3, 0, 0, 0])
    seen = np.isfinite(camera.project([[1.04, 0, 1], [1.07, 0, 1], [0, 0, -1], [0, 0, 0]]))
    assert seen.all(1).tolist() == seen.any(1).tolist() == [True, False, False, False]
    rays = camera.rays([[0.70, 0], [0.71, 0], [5, 5]])
    np.testing.assert_allclose(rays[0], [0.5**0.5, 0, 0.5**0.5], atol=1e-9)
    assert np.isnan(rays[1:]).all()
    assert np.isnan(tp.Camera(np.eye(3), model="fisheye").rays([[3.2, 0]])).all()


@pytest.mark.parametrize(
    "terms", [[0.5, -0.4, 0, 0], [-0.4, 0.2, 0, 0, -0.04], [0.6, -2.9, 0, 0, 1.7, 0.5, -2.7, 1.6]], ids=str
)
def test_strong_distortion_is_undone(terms):
    camera, rays = tp.Camera(K, terms), directions(38, 2000)
    np.testing.assert_allclose(camera.rays(camera.project(rays)), rays, rtol=0, atol=1e-9)


def test_resizing_keeps_the_images_edges():
    camera = tp.Camera(K, TERMS, shape=(480, 640))
    corners = camera.resized((120, 320)).rays([[-0.5, -0.5], [319.5, 119.5]])
    np.testing.assert_allclose(corners, camera.rays([[-0.5, -0.5], [639.5, 479.5]]))


def test_cameras_and_rigs_are_pickled_without_what_they_derive():
    camera = tp.Camera(K, FISHEYE, "fisheye", shape=(480, 640))
    expected = camera.rays([[3, 4]])
    stored = pickle.dumps(tp.Rig([camera], pose(0), names=["left"]))
    rig = pickle.loads(stored)
    assert b"Lens" not in stored and rig.names == ("left",) and rig.cameras[0].shape == (480, 640)
    np.testing.assert_array_equal(rig.cameras[0].rays([[3, 4]]), expected)


def test_poses_come_in_several_forms():
    a, b = pose(1), pose(2)
    fitted = SimpleNamespace(rotation=b[:, :3], translation=b[:, 3])
    rig = tp.Rig([K, K], [np.vstack([a, [0, 0, 0, 1]]).tolist(), fitted])
    point = np.array([1, 2, 3, 1])
    np.testing.assert_allclose(rig.relative_pose() @ [*a @ point, 1], b @ point)
    np.testing.assert_allclose(tp.invert_poses(rig.poses)[1] @ [*b @ point, 1], point[:3])
    np.testing.assert_allclose(tp.invert_poses(tp.invert_poses(a.tolist())), a)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: tp.Camera(np.diag([500, 0, 1])), "singular"),
        (lambda: tp.Camera(K.T), "transposed"),
        (lambda: tp.Camera(K * [[-1], [1], [1]]), "above 0"),
        (lambda: tp.Camera(K * np.nan), "NaN"),
        (lambda: tp.Camera(K, TERMS[:3]), "4, 5, 8, 12 or 14"),
        (lambda: tp.Camera(K, TERMS[:5], "fisheye"), "4 numbers"),
        (lambda: tp.Camera(None, model="equirectangular"), "needs shape"),
        (lambda: tp.Camera(K).rays([[1, 2], [np.nan, 2]]), "not finite in row 1"),
        (lambda: tp.Camera(K).project([[1, 2]]), r"\(N, 3\)"),
        (lambda: tp.Camera(K, shape=(480, 640)).check_shape((960, 1280, 3)), "1280 × 960.*640 × 480"),
        (lambda: tp.Camera(K).check_shape((200, 300)), "another image size"),
        (lambda: tp.Rig([K], [K @ pose(0)]), "projection matrix"),
        (lambda: tp.Rig([K, K], [pose(0)]), "2 cameras, 1 poses"),
    ],
)
def test_mistakes_are_named(mistake, cause):
    with pytest.raises(tp.InputError, match=cause):
        mistake()
