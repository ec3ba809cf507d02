import cv2
import numpy as np
import pytest
from scipy import ndimage

import tiepoint as tp
from support import texture

MATRIX = np.array([[0.9, -0.3, 21.3], [0.25, 1.1, -14.6], [6e-4, -9e-4, 1]])
GREY = texture(67, 93)
COLOUR = np.dstack([texture(67, 93, seed) for seed in range(3)])


def by_scipy(image, matrix, shape, fill=0, order=1):
    if image.ndim == 3:
        return np.dstack([by_scipy(plane, matrix, shape, fill, order) for plane in image.transpose(2, 0, 1)])
    rows, columns = np.indices(shape)
    x, y, w = np.tensordot(np.linalg.inv(matrix), [columns, rows, np.ones(shape)], 1)
    x, y = x / w, y / w
    inside = (x >= -0.5) & (x < image.shape[1] - 0.5) & (y >= -0.5) & (y < image.shape[0] - 0.5)
    return np.where(inside, ndimage.map_coordinates(image / 1.0, [y, x], order=order, mode="nearest"), fill)


@pytest.mark.parametrize("image", [GREY, COLOUR, COLOUR[::-1, ::2, :1]], ids=["grey", "colour", "strided"])
@pytest.mark.parametrize("dtype", ["u1", "u2", ">u2", "i2", "i8", "f4", "f8"])
def test_it_is_scipys_bilinear_interpolation(device, image, dtype):
    image = image.astype(dtype, copy=False)
    image = image - 200 if image.dtype.kind == "i" else image
    warped = tp.warp(image, MATRIX, (75, 101), fill=7, device=device)
    assert warped.dtype == image.dtype
    tolerance = 0.005 if image.dtype.kind == "f" else 0.505
    np.testing.assert_allclose(warped, by_scipy(image, MATRIX, (75, 101), 7), atol=tolerance, rtol=0)


def test_nearest_is_scipys(device):
    warped = tp.warp(COLOUR, MATRIX, (75, 101), interpolation="nearest", device=device)
    assert (warped != by_scipy(COLOUR, MATRIX, (75, 101), order=0)).mean() < 0.001  # ties, in float32


def test_lanczos_is_opencvs(device):
    matrix = np.array([[1, 0, 5 / 32], [0, 1, -13 / 32], [0, 0, 1]])  # OpenCV rounds to 32nds of a pixel
    image = COLOUR.astype(np.float32)
    flags = {"flags": cv2.INTER_LANCZOS4, "borderMode": cv2.BORDER_REPLICATE}
    expected = cv2.warpPerspective(image, matrix, (93, 67), **flags)
    warped = tp.warp(image, matrix, image.shape, interpolation="lanczos", device=device)
    np.testing.assert_allclose(warped[:-1, 1:], expected[:-1, 1:], atol=0.001)


def test_cubic_reproduces_a_quadratic(device):
    def surface(x, y):
        return 0.3 * (x - 40) ** 2 - 0.2 * (x - 40) * (y - 30) + y

    rows, columns = np.indices(GREY.shape)
    x, y, w = np.tensordot(np.linalg.inv(MATRIX), [columns, rows, np.ones(GREY.shape)], 1)
    x, y = x / w, y / w
    inner = (x > 1) & (x < 91) & (y > 1) & (y < 65)
    warped = tp.warp(surface(columns, rows), MATRIX, GREY.shape, interpolation="cubic", device=device)
    assert np.abs(warped - surface(x, y))[inner].mean() < 0.01  # linear is off by 0.05


@pytest.mark.parametrize("interpolation", ["cubic", "lanczos"])
@pytest.mark.parametrize("dtype", ["u1", "u2", "i2"])
def test_overshoot_does_not_wrap_round(device, dtype, interpolation):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    image = np.where(COLOUR > 128, high, low).astype(dtype)
    whole, real = (
        tp.warp(one, MATRIX, (75, 101), interpolation=interpolation, device=device)
        for one in (image, np.float32(image))
    )
    assert real.min() < low - 1
    assert real.max() > high + 1
    np.testing.assert_allclose(whole, real.clip(low, high), atol=0.51, rtol=0)


@pytest.mark.parametrize("interpolation", ["nearest", "cubic", "lanczos"])
def test_whole_shifts_copy_pixels_and_spread_no_nan(device, interpolation):
    image = np.where(GREY > 200, np.nan, GREY).astype(np.float32)
    shift = [[1, 0, -2], [0, 1, -1], [0, 0, 1]]
    warped = tp.warp(image, shift, (66, 91), interpolation=interpolation, device=device)
    np.testing.assert_array_equal(warped, image[1:, 2:])


@pytest.mark.parametrize("interpolation", ["nearest", "linear", "cubic", "lanczos"])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_gpus_give_the_cpus_bits(gpu_device, dtype, interpolation):
    on_cpu, on_gpu = (
        tp.warp(COLOUR.astype(dtype), MATRIX, (333, 217), interpolation=interpolation, device=d)
        for d in ("cpu", gpu_device)
    )
    np.testing.assert_array_equal(on_gpu, on_cpu)


@pytest.mark.parametrize("scale", [1, -3, 1e-60, 1e60])
def test_a_quarter_turn_is_exact_at_any_scale_of_the_matrix(device, scale):
    turn = scale * np.array([[0, 1, 0], [-1, 0, 92], [0, 0, 1]])
    np.testing.assert_array_equal(tp.warp(COLOUR, turn, (93, 67, 3), device=device), np.rot90(COLOUR))


def test_masks_and_the_ends_of_integer_ranges_survive(device):
    for image in (GREY > 128, np.array([[-(2**31), 2**31 - 1]], np.int32), np.float16([[1.5, 65504]])):
        np.testing.assert_array_equal(
            tp.warp(image, np.eye(3), image.shape, device=device), image, strict=True
        )


def test_nan_spreads_only_where_it_has_weight(device):
    image = np.float32([[1, np.nan, 3, 4]])
    for shift, expected in [(1, [np.nan, 1, np.nan, 3]), (0.5, [1, np.nan, np.nan, 3.5])]:
        warped = tp.warp(image, [[1, 0, shift], [0, 1, 0], [0, 0, 1]], (1, 4), fill=np.nan, device=device)
        np.testing.assert_array_equal(warped, [expected])


def test_a_horizon_inside_the_result(device):
    matrix = np.linalg.inv([[1, 0, 0.1], [0, 1, 0.1], [-1 / 32, 0, 1]])
    warped = tp.warp(GREY, matrix, (40, 64), device=device)
    np.testing.assert_allclose(warped, by_scipy(GREY, matrix + 1e-13, (40, 64)), atol=0.51)


def test_empty_images_and_results(device):
    assert tp.warp(COLOUR, MATRIX, (0, 5), device=device).shape == (0, 5, 3)
    assert tp.warp(GREY[:0], np.eye(3), (1, 2), fill=9, device=device).tolist() == [[9, 9]]


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float64, bool])
def test_gpu_arrays_stay_there(cupy, dtype):
    image = COLOUR.astype(dtype)
    warped = tp.warp(cupy.asarray(image)[:, 1:], cupy.asarray(MATRIX), (75, 101))
    assert isinstance(warped, cupy.ndarray)
    np.testing.assert_array_equal(warped.get(), tp.warp(image[:, 1:], MATRIX, (75, 101), device="cpu"))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"image": GREY[0]}, "image must be"),
        ({"image": COLOUR.transpose(2, 0, 1)}, "four channels"),
        ({"matrix": MATRIX[:2]}, r"\(3, 3\)"),
        ({"matrix": MATRIX * np.nan}, "finite"),
        ({"matrix": np.zeros((3, 3))}, "invertible"),
        ({"matrix": np.arange(1, 10).reshape(3, 3) / 10}, "invertible"),
        ({"shape": 5}, "height, width"),
        ({"shape": (5, -1)}, "whole number"),
        ({"shape": (5, 2.5)}, "whole number"),
        ({"shape": (100_000, 100_000)}, "limit"),
        ({"interpolation": "area"}, "lanczos"),
        ({"fill": 256}, "uint8"),
        ({"fill": np.nan}, "uint8"),
    ],
)
def test_bad_input(change, reason):
    with pytest.raises(tp.InputError, match=reason):
        tp.warp(**{"image": GREY, "matrix": MATRIX, "shape": (5, 5), **change})
