import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

import tiepoint as tp

K = np.array([[520.0, 2, 330], [0, 480, 236], [0, 0, 1]])
CAMERAS = [
    tp.Camera(K, [-0.2, 0.05, 1e-3, 0]),
    tp.Camera(K * [[3], [3], [1]]),
    tp.Camera(K, [0.02, 0, 0, 0], "fisheye"),
    tp.Camera(None, model="equirectangular", shape=(1000, 2000)),
]
CENTRES = np.array([[0, 0, 0], [1, 0.1, 0], [-1, 0.5, 2], [0.3, 0.2, 12]])
TURNS = Rotation.from_rotvec([[0, 0.1, 0], [0.1, 0.2, 0.3], [0, -0.9, 0], [0, 0, 0]]).as_matrix()
POSES = tp.invert_poses(np.dstack([TURNS, CENTRES]))
XYZ = np.random.default_rng(0).uniform([-2, -2, 5], [2, 2, 9], (600, 3))
SIDE_BY_SIDE = [np.eye(4), np.c_[np.eye(3), [-1, 0, 0]]]


def seen(xyz, views=slice(None)):
    pairs = zip(CAMERAS[views], POSES[views], strict=True)
    return np.array([camera.project(xyz @ pose[:, :3].T + pose[:, 3]) for camera, pose in pairs])


def test_exact_pixels_of_any_lenses_give_the_points():
    xy = seen(XYZ)
    xy[:2, :100] = xy[1:, 100] = xy[:, 101] = np.nan
    found = tp.triangulate(xy, tp.Rig(CAMERAS, POSES))
    lost = np.isin(np.arange(600), [100, 101])
    np.testing.assert_allclose(found.xyz[~lost], XYZ[~lost], rtol=0, atol=1e-8)
    assert (found.ok == ~lost).all() and found.error[~lost].max() < 1e-6 and np.isnan(found.xyz[lost]).all()
    towards = XYZ[102:, None] - CENTRES
    towards /= np.linalg.norm(towards, axis=2, keepdims=True)
    widest = np.degrees(np.arccos((towards @ towards.swapaxes(1, 2)).min((1, 2))))
    np.testing.assert_allclose(found.angle[102:], widest, atol=1e-5)


def test_noisy_pixels_give_the_least_squares_point():
    xy = seen(XYZ[:20], slice(3)) + np.random.default_rng(1).normal(size=(3, 20, 2))
    found = tp.triangulate(list(xy), CAMERAS[:3], POSES[:3])
    best = least_squares(lambda flat: (seen(flat.reshape(-1, 3), slice(3)) - xy).ravel(), XYZ[:20].ravel())
    np.testing.assert_allclose(found.xyz, best.x.reshape(-1, 3), rtol=0, atol=2e-4)
    errors = np.linalg.norm(seen(found.xyz, slice(3)) - xy, axis=2)
    np.testing.assert_allclose(found.error, errors.max(0))


def test_map_coordinates_lose_nothing():
    far = np.array([5e6, 4e6, 100])
    found = tp.triangulate(seen(XYZ), CAMERAS, tp.invert_poses(np.dstack([TURNS, CENTRES + far])))
    np.testing.assert_allclose(found.xyz - far, XYZ, rtol=0, atol=1e-7)


def test_points_without_support_are_not_ok():
    """Sound, behind both cameras, at infinity, too far for the baseline, and off the epipolar line."""
    right = [[230, 236], [430, 236], [330, 236], [329, 236], [230, 256]]
    found = tp.triangulate([[[330, 236]] * 5, right], K, SIDE_BY_SIDE)
    assert found.ok.tolist() == [True, False, False, False, False]
    np.testing.assert_allclose(found.xyz[:4, 2], [5.2, -5.2, np.nan, 520])
    np.testing.assert_allclose(found.error, [0, np.inf, np.inf, 0, 10], atol=0.02)
    assert not tp.triangulate([[[330, 236]], [[230, 236]]], K.tolist(), [np.eye(4)] * 2).ok.any()
    assert tp.triangulate([[], []], K, SIDE_BY_SIDE).xyz.shape == (0, 3)


def test_an_error_across_a_panoramas_seam_is_small():
    xy = seen(np.array([[0.3001, 0.2, 6]]))
    assert xy[3, 0, 0] > 1999
    xy[3, 0, 0] = -0.4
    assert tp.triangulate(xy, CAMERAS, POSES).error < 0.2


@pytest.mark.parametrize(
    ("xy", "cause"),
    [
        ([[[1, 2]]], "two or more views"),
        ([[[1, 2]], [[1, 2], [3, 4]]], "have 1, 2 points"),
        ([[[1, 2]], [[np.nan, 2]]], "row 0 of view 1"),
        ([[[np.inf, np.inf]], [[1, 2]]], "not finite"),
        (np.ones((3, 1, 2)), "3 views, but there are 3 cameras and 2 poses"),
    ],
)
def test_mistakes_are_named(xy, cause):
    with pytest.raises(tp.InputError, match=cause):
        tp.triangulate(xy, K, SIDE_BY_SIDE)
