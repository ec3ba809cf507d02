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
