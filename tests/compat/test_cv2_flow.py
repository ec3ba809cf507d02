import cv2 as real
import numpy as np
import pytest
from scipy import ndimage

from support import texture
from tiepoint.compat import cv2

pytestmark = [pytest.mark.usefixtures("on_cpu"), pytest.mark.filterwarnings("error")]

A = texture(150, 200)
B = ndimage.shift(A, (-2.3, 6.6), mode="mirror") // 8 * 8
MASK = np.pad(np.ones((110, 160), np.uint8), 20)
POINTS = real.goodFeaturesToTrack(A, 60, 0.01, 7, mask=MASK)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ((50, 0.01, 7), {"mask": MASK}),
        ((), {"mask": MASK, "maxCorners": 0, "qualityLevel": 0.3, "minDistance": 7, "blockSize": 7}),
        ((50, 0.01, 0), {"mask": MASK, "blockSize": 5, "gradientSize": 3}),
    ],
)
@pytest.mark.parametrize("image", [A, np.float32(A) / 255], ids=["bytes", "floats"])
def test_corners_are_opencvs(image, arguments, named):
    found, expected = (cv.goodFeaturesToTrack(image, *arguments, **named) for cv in (cv2, real))
    np.testing.assert_array_equal(found, expected, strict=True)
    assert cv2.goodFeaturesToTrack(0 * image, *arguments, **named) is None


@pytest.mark.parametrize("points", [POINTS, POINTS.reshape(-1, 2)], ids=["(N, 1, 2)", "(N, 2)"])
@pytest.mark.parametrize("options", [{}, {"winSize": (15, 15), "maxLevel": 2, "criteria": (3, 10, 0.03)}])
def test_flow_is_close_to_opencvs(points, options):
    found, expected = (cv.calcOpticalFlowPyrLK(A, B, points, None, **options) for cv in (cv2, real))
    np.testing.assert_allclose(found[0], expected[0], atol=0.25, strict=True)
    assert abs(found[0] - points - (6.6, -2.3)).mean() < 0.04
    np.testing.assert_array_equal(found[1], expected[1], strict=True)
    np.testing.assert_allclose(found[2], expected[2], rtol=0.15, strict=True)


def test_a_guess_finds_what_one_level_cannot_and_is_overwritten():
    guess, colour = POINTS + np.float32([19, 0]), np.dstack([A] * 3)
    options = {"maxLevel": 0, "flags": cv2.OPTFLOW_USE_INITIAL_FLOW}
    found, status, _ = cv2.calcOpticalFlowPyrLK(colour, np.roll(colour, 18, 1), POINTS, guess, **options)
    assert found is guess and status.all()
    np.testing.assert_allclose(found, np.add(POINTS, (18, 0)), atol=0.05)


def test_lost_points_are_finite_and_fail_a_scripts_own_backward_check():
    points = np.float32([[197, 70], [-30, 70], [100, 148]])
    found, status, errors = cv2.calcOpticalFlowPyrLK(A, B, points, None)
    assert status.ravel().tolist() == [0, 0, 1] and np.isfinite(found).all() and np.isfinite(errors).all()
    assert abs(cv2.calcOpticalFlowPyrLK(B, A, found, None)[0] - points)[0].max() > 1
    assert cv2.calcOpticalFlowPyrLK(A, B, points[:0], None) == real.calcOpticalFlowPyrLK(
        A, B, points[:0], None
    )
