import numpy as np
import pytest
from scipy import ndimage

import tiepoint as tp
from support import texture

MATRIX = np.array([[0.9, -0.3, 21.3], [0.25, 1.1, -14.6], [6e-4, -9e-4, 1]])
GREY = texture(67, 93)
COLOUR = np.dstack([texture(67, 93, seed) for seed in range(3)])


def by_scipy(image, matrix, shape, fill=0):
    if image.ndim == 3:
        return np.dstack([by_scipy(plane, matrix, shape, fill) for plane in image.transpose(2, 0, 1)])
    rows, columns = np.indices(shape)
    x, y, w = np.tensordot(np.linalg.inv(matrix), [columns, rows, np.ones(shape)], 1)
    x, y = x / w, y / w
    inside = (x >= -0.5) & (x < image.shape[1] - 0.5) & (y >= -0.5) & (y < image.shape[0] - 0.5)
    return np.where(inside, ndimage.map_coordinates(image / 1.0, [y, x], order=1, mode="nearest"), fill)


@pytest.mark.parametrize("image", [GREY, COLOUR, COLOUR[::-1, ::2, :1]], ids=["grey", "colour", "strided"])
@pytest.mark.parametrize("dtype", ["u1", "u2", ">u2", "i2", "i8", "f4", "f8"])
def test_it_is_scipys_bilinear_interpolation(device, image, dtype):
    image = image.astype(dtype, copy=False)
    image = image - 200 if image.dtype.kind == "i" else image
    warped = tp.warp(image, MATRIX, (75, 101), fill=7, device=device)
    assert warped.dtype == image.dtype
    tolerance = 0.005 if image.dtype.kind == "f" else 0.505
    np.testing.assert_allclose(warped, by_scipy(image, MATRIX, (75, 101), 7), atol=tolerance, rtol=0)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_gpus_give_the_cpus_bits(gpu_device, dtype):
    on_cpu, on_gpu = (
        tp.warp(COLOUR.astype(dtype), MATRIX, (333, 217), device=d) for d in ("cpu", gpu_device)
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
        ({"fill": 256}, "uint8"),
        ({"fill": np.nan}, "uint8"),
    ],
)
def test_bad_input(change, reason):
    with pytest.raises(tp.InputError, match=reason):
        tp.warp(**{"image": GREY, "matrix": MATRIX, "shape": (5, 5), **change})
