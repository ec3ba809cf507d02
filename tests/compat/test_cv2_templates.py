import cv2 as real
import numpy as np
import pytest

from support import texture
from tiepoint.compat import cv2

pytestmark = pytest.mark.usefixtures("on_cpu")

GREY = texture(60, 80)
COLOUR = np.dstack([GREY, texture(60, 80, 1) // 4, np.full_like(GREY, 200)])


@pytest.mark.parametrize("image", [GREY, np.float32(GREY) / 255, COLOUR], ids=["grey", "float", "colour"])
def test_scores_are_opencvs_in_either_order(image, on_device):
    template = image[20:32, 30:45]
    expected = real.matchTemplate(image, template, real.TM_CCOEFF_NORMED)
    for pair in ((image, template), (template, image)):
        np.testing.assert_allclose(
            cv2.matchTemplate(*pair, cv2.TM_CCOEFF_NORMED), expected, atol=1e-3, strict=True
        )


@pytest.mark.parametrize("method", range(6))
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("channels", [1, 3])
def test_every_method_is_opencvs(method, dtype, channels):
    image = np.dstack([texture(150, 80, seed) for seed in range(channels)]).astype(dtype)
    image[100:130, :40] = 0
    template = image[20:32, 30:45]
    found, expected = (cv.matchTemplate(image, template, method) for cv in (cv2, real))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * abs(expected).max(), strict=True)
    assert method > cv2.TM_SQDIFF_NORMED or found[20, 30] < 1e-6 * found.max()


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_floats_whose_products_leave_float32_are_still_normalised(scale):
    image = np.float32(GREY * scale)
    found, expected = (cv2.matchTemplate(one, one[:5, :7], cv2.TM_CCORR_NORMED) for one in (image, GREY))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_missing_pixel_spoils_only_its_own_windows():
    image = np.float32(GREY)
    image[30, 40] = np.nan
    found, whole = (cv2.matchTemplate(one, GREY[:5, :7], cv2.TM_SQDIFF_NORMED) for one in (image, GREY))
    whole[26:31, 34:41] = np.nan
    np.testing.assert_allclose(found, whole, atol=1e-6)


@pytest.mark.parametrize("image", [GREY, COLOUR], ids=["grey", "colour"])
def test_a_flat_template_or_window_scores_zero(image):
    flat, output = np.full_like(image, 7), np.ones((52, 72), np.float32)
    assert not cv2.matchTemplate(image, flat[:9, :9], cv2.TM_CCOEFF_NORMED).any()
    cv2.matchTemplate(image=flat, templ=image[:9, :9], method=cv2.TM_CCOEFF_NORMED, result=output)
    assert not output.any()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((GREY, GREY, None), "method"),
        ((COLOUR, GREY, cv2.TM_CCOEFF_NORMED), "channels"),
        ((GREY[:, :1], GREY[:5, :5], cv2.TM_CCORR), "larger than the image"),
        ((GREY, None, cv2.TM_CCOEFF_NORMED), "templ is empty"),
    ],
)
def test_bad_input(arguments, cause):
    with pytest.raises(cv2.error, match=cause):
        cv2.matchTemplate(*arguments)
