import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import tiepoint as tp
from definitions import correlation_scores
from support import texture
from tiepoint.correlation.cpu import products
from tiepoint.correlation.gpu import fourier
from tiepoint.devices.call import Call

IMAGE = texture(150, 171)
# The last is by FFT on a GPU too.
SHAPES = [(1, 4), (3, 3), (8, 13), (60, 51)]


def match_template(*arguments, **options):
    return pytest.importorskip("skimage.feature").match_template(*arguments, **options)


def cut(shape, image=IMAGE):
    return image[20 : 20 + shape[0], 30 : 30 + shape[1]]


@pytest.mark.parametrize("shape", [*SHAPES, (130, 141)])
def test_it_is_the_definition_and_agrees_with_scikit_image(device, shape):
    scores = tp.normxcorr(cut(shape), IMAGE, device=device)
    assert_allclose(scores, correlation_scores(cut(shape), IMAGE), atol=1e-4)
    assert_allclose(scores, match_template(IMAGE, cut(shape)), atol=1e-4)


def test_values_may_span_all_of_float64(device):
    image = (IMAGE / 127.5 - 1) * 1.7e308
    scores = tp.normxcorr(cut((8, 13), image), image, device=device)
    assert_allclose(scores, correlation_scores(cut((8, 13)), IMAGE), atol=1e-4)


@pytest.mark.parametrize("shape", [(5, 7), (25, 30)])
def test_tiles_and_threads_leave_no_seams(monkeypatch, shape):
    image, results = texture(300, 530), []
    for threads in "13":
        monkeypatch.setenv("TIEPOINT_THREADS", threads)
        results.append(tp.normxcorr(cut(shape), np.asfortranarray(image), device="cpu"))
    assert_allclose(results[0], correlation_scores(cut(shape), image), atol=1e-4)
    assert_array_equal(*results)


@pytest.mark.parametrize("tile", [(8, 8), (16, 24), (48, 32), (72, 64), (128, 144), (96, 8)])
def test_tiles_of_every_kind_of_length_give_the_products(monkeypatch, tile):
    random = np.random.default_rng(0)
    planes, templates = random.integers(0, 256, (2, 101, 75), np.uint8), random.normal(size=(2, 4, 6))
    tiling = products.Tiling(*tile, tile[0] - 3, tile[1] - 5)
    monkeypatch.setattr(products, "_best_tiling", lambda *_: tiling)
    expected = np.einsum("cyxij,cij->yx", sliding_window_view(planes - 9.0, (4, 6), (1, 2)), templates)
    assert_allclose(products.window_products(templates, planes, 9.0), expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16, np.float16, np.int64])
@pytest.mark.parametrize("shape", [(40, 40), (50, 50)])  # a GPU sums the first directly
def test_one_grey_level_in_a_bright_flat_window_is_scored(device, dtype, shape):
    image = IMAGE.astype(dtype)
    image[60:, 70:], image[110, 120] = 255, 254
    scores = tp.normxcorr(cut(shape), image, device=device)
    assert_allclose(scores, correlation_scores(cut(shape), image), atol=1e-5)


@pytest.mark.parametrize("noise", [1e-4, 0.015, 0.1])
def test_faint_texture_beside_a_step_is_scored_against_a_smooth_template(device, noise):
    """The step's products are far larger than the texture's, and an FFT rounds them all alike."""
    template = np.add.outer(np.arange(50), np.arange(50) * 3)
    image = np.random.default_rng(0).normal(np.arange(171) >= 85, noise, (150, 171)).astype(np.float32)
    assert_allclose(
        tp.normxcorr(template, image, device=device), correlation_scores(template, image), atol=1e-4
    )


@pytest.mark.parametrize("shape", [(96, 75), (81, 125), (64, 200)])
def test_our_transforms_of_every_radix_give_the_definition(gpu_device, shape):
    image, template = texture(*shape), np.random.default_rng(0).normal(size=(5, 7))
    template = (template - template.mean()) / (template.std() * 35**0.5)
    with Call(gpu_device).queue() as queue:
        scores = fourier.correlate(queue, np.float32(template), np.float32(image) - 128)
    assert_allclose(scores, correlation_scores(template, image), atol=1e-4)


def test_a_gpu_without_room_for_the_transforms_sums_directly(gpu_device, monkeypatch):
    monkeypatch.setattr(Call(gpu_device).gpu, "largest_buffer", 5 * IMAGE.size)
    monkeypatch.delattr(fourier, "correlate")
    scores = tp.normxcorr(cut(SHAPES[-1]), IMAGE, device=gpu_device)
    assert_allclose(scores, correlation_scores(cut(SHAPES[-1]), IMAGE), atol=1e-4)


@pytest.mark.parametrize("shape", SHAPES[1:3])
def test_the_modes_pad_with_zeros(device, shape):
    image = IMAGE + 1000.0
    same, full = (tp.normxcorr(cut(shape), image, mode, device=device) for mode in ("same", "full"))
    padded = np.pad(image, [(side - 1,) * 2 for side in shape])
    assert_allclose(full, correlation_scores(cut(shape), padded), atol=1e-4)
    assert_allclose(same, match_template(image, cut(shape), pad_input=True), atol=1e-4)


@pytest.mark.parametrize("shape", SHAPES[2:])
def test_an_offset_or_a_hot_pixel_costs_no_precision(device, shape):
    hot = IMAGE.astype(np.uint16)
    hot[100, 100] = 65535
    for image in (IMAGE.astype(np.float32) / 255 + 1000, hot):
        scores = tp.normxcorr(cut(shape, image), image, device=device)
        assert_allclose(scores, correlation_scores(cut(shape, image), image), atol=1e-4)
        assert np.unravel_index(scores.argmax(), scores.shape) == (20, 30) and np.abs(scores).max() <= 1


@pytest.mark.parametrize("shape", SHAPES[2:])
@pytest.mark.parametrize("values", [(1e7, 0.5), (-3.4e38, 1e6), (1e5, 1e11)])
def test_huge_pixels_disturb_no_other_window(device, shape, values):
    image = np.float32(IMAGE / 255)
    image[5, 5], image[120:, 150:] = values
    scores = tp.normxcorr(cut(shape), image, device=device)
    assert_allclose(scores, correlation_scores(cut(shape), image), atol=1e-4)


@pytest.mark.parametrize("shape", SHAPES)
def test_flat_templates_and_windows_score_zero(device, shape):
    image = IMAGE / 7
    image[80:, 90:] = 0.3
    assert not tp.normxcorr(np.full(shape, 0.1), image, device=device).any()
    assert not tp.normxcorr(cut(shape), image, device=device)[80:, 90:].any()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_missing_pixel_spoils_only_its_windows(device, shape, value):
    image, expected = IMAGE.astype(float), tp.normxcorr(cut(shape), IMAGE, device=device)
    image[70, 80] = value
    expected[71 - shape[0] : 71, 81 - shape[1] : 81] = np.nan
    assert_allclose(tp.normxcorr(cut(shape), image, device=device), expected, atol=1e-5)


@pytest.mark.parametrize(("template", "message"), [(np.eye(151, 3), "larger"), ([[1, np.nan]], "x=1, y=0")])
def test_a_template_that_is_too_large_or_not_finite_is_refused(device, template, message):
    with pytest.raises(tp.InputError, match=message):
        tp.normxcorr(template, IMAGE, device=device)


@pytest.mark.parametrize("shape", SHAPES[2:])
def test_cupy_arrays_come_back_as_cupy(cupy, shape):
    scores = tp.normxcorr(cupy.asarray(cut(shape)), cupy.asarray(IMAGE))
    assert_array_equal(scores.get(), tp.normxcorr(cut(shape), IMAGE, device="cuda"))
