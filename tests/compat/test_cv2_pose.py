import cv2 as real
import numpy as np
import pytest

from tiepoint.compat import cv2

pytestmark = [pytest.mark.usefixtures("on_cpu"), pytest.mark.filterwarnings("error")]

RANDOM = np.random.default_rng(0)
K = np.array([[700.0, 0, 320], [0, 700, 240], [0, 0, 1]])
RVEC, T = np.array([[0.05], [-0.2], [0.1]]), np.array([[0.8], [0], [0.6]])
R = real.Rodrigues(RVEC)[0]
XYZ = RANDOM.uniform([-2, -2, 4], [2, 2, 9], (200, 3))


def seen(rvec, tvec, matrix=K, distortion=None):
    noise = np.random.default_rng(int(tvec.any())).normal(0, 0.2, (len(XYZ), 2))
    return real.projectPoints(XYZ, rvec, tvec, matrix, distortion)[0][:, 0] + noise


A, B = seen(0 * RVEC, 0 * T), seen(RVEC, T)
B[150:] = RANDOM.uniform(0, 500, (50, 2))


@pytest.mark.parametrize("shape", [np.transpose, lambda xy: np.float32(xy[:, None]), lambda xy: xy[:1].T])
def test_triangulate_points_is_opencvs_but_for_the_sign(shape):
    arguments = K @ np.eye(3, 4), K @ np.c_[R, T], shape(A), shape(B)
    expected = real.triangulatePoints(*arguments)
    np.testing.assert_allclose(
        cv2.triangulatePoints(*arguments), expected * np.sign(expected[3]), atol=1e-6, strict=True
    )
    with pytest.raises(cv2.error, match="transposed"):
        cv2.triangulatePoints(*arguments[:2], A, B)


K2, D1, D2 = (
    np.array([[800.0, 0, 300], [0, 790, 250], [0, 0, 1]]),
    np.array([-0.2, 0, 0, 0]),
    np.full(5, 0.01),
)
BENT = seen(0 * RVEC, 0 * T, K, D1), np.vstack([seen(RVEC, T, K2, D2)[:150], B[150:]])
E = np.cross(T.T, R, axisb=0, axisc=0) / 2**0.5
FLAT = (A - K[:2, 2]) / 700, (B - K[:2, 2]) / 700


def assert_alike(found, expected):
    """In their types and shapes."""
    for ours, theirs in zip(found, expected, strict=True):
        assert type(ours) is type(theirs)
        assert (np.shape(ours), np.result_type(ours)) == (np.shape(theirs), np.result_type(theirs))


@pytest.mark.parametrize(
    "script",
    [
        lambda cv: cv.findEssentialMat(A, B, K),
        lambda cv: cv.findEssentialMat(
            np.float32(A[:, None]), np.float32(B[:, None]), K, cv.USAC_MAGSAC, 0.99, 1
        ),
        lambda cv: cv.findEssentialMat(A, B, focal=700, pp=(320, 240), method=cv.RANSAC, threshold=1),
        lambda cv: cv.findEssentialMat(*FLAT, 1, (0, 0), cv.RANSAC, 0.999, 1 / 700),
        lambda cv: cv.findEssentialMat(*BENT, K, D1, K2, D2),
        lambda cv: cv.findEssentialMat(*BENT, K, K2, D1, D2, cv.UsacParams()),
    ],
)
def test_each_overload_finds_the_essential_matrix(script):
    assert_alike(found := script(cv2), script(real))
    np.testing.assert_allclose(found[0] * np.sign(np.sum(found[0] * E)), E, atol=3e-3)
    assert found[1][:150].sum() >= 149 and found[1][150:].sum() <= 1


@pytest.mark.parametrize(
    "script",
    [
        lambda cv: cv.recoverPose(E, A, B, K),
        lambda cv: cv.recoverPose(-3 * E, A, B, K, mask=np.uint8(np.arange(200) % 3 > 0)[:, None]),
        lambda cv: cv.recoverPose(E, *FLAT),
        lambda cv: cv.recoverPose(E.T, B, A, focal=700, pp=(320, 240)),
        lambda cv: cv.recoverPose(E, A, B, cameraMatrix=K, distanceThresh=7),
    ],
)
def test_the_recovered_pose_is_opencvs(script):
    found, expected = script(cv2), script(real)
    assert_alike(found, expected)
    for ours, theirs in zip(found[:4], expected, strict=False):
        np.testing.assert_allclose(ours, theirs, atol=1e-9)
    for ours, theirs in zip(found[4:], expected[4:], strict=True):
        np.testing.assert_allclose(ours[:3] / ours[3], theirs[:3] / theirs[3], rtol=1e-5)


def test_a_pose_straight_from_two_lenses():
    assert_alike(found := cv2.recoverPose(*BENT, K, D1, K2, D2), real.recoverPose(*BENT, K, D1, K2, D2))
    np.testing.assert_allclose(np.c_[found[2], found[3]], np.c_[R, T], atol=3e-3)


def test_a_camera_that_stands_still_has_a_matrix_as_in_opencv():
    essential, mask = cv2.findEssentialMat(A, A, K)
    assert mask.all() and np.linalg.norm(essential) == pytest.approx(1)
    assert cv2.findEssentialMat(A[:4], B[:4], K) == real.findEssentialMat(A[:4], B[:4], K)


@pytest.mark.parametrize(
    "script",
    [
        lambda cv: cv.solvePnPRansac(XYZ, B, K, None),
        lambda cv: cv.solvePnPRansac(
            np.float32(XYZ[:, None]), np.float32(BENT[1]), K2, D2, flags=cv.SOLVEPNP_P3P
        ),
        lambda cv: cv.solvePnPRansac(
            XYZ, B, K, np.zeros(4), np.zeros((3, 1)), np.zeros((3, 1)), True, 200, 2
        ),
        lambda cv: cv.solvePnPRansac(XYZ, B, K, None, params=cv.UsacParams()),
    ],
)
def test_each_overload_finds_the_absolute_pose(script):
    assert_alike(found := script(cv2), script(real))
    np.testing.assert_allclose(found[-3:-1], [RVEC, T], atol=2e-3)
    assert found[0] and found[-1].ravel().tolist() == list(range(150))


def test_no_absolute_pose_and_missing_points():
    found, *_, inliers = cv2.solvePnPRansac(XYZ[150:170], B[150:170], K, None, reprojectionError=0.5)
    assert found is False and inliers is None
    holed = np.vstack([[np.nan] * 3, XYZ[1:]])
    assert cv2.solvePnPRansac(holed, B, K, None)[3].ravel().tolist() == list(range(1, 150))
    with pytest.raises(cv2.error, match="at least 4"):
        cv2.solvePnPRansac(XYZ[:3], B[:3], K, None)
    with pytest.raises(cv2.error, match="singular"):
        cv2.solvePnPRansac(XYZ, B, 0 * K, None)
