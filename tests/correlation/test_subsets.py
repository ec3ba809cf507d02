import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import tiepoint as tp
from benchmarks.speckle import as_bytes, speckle
from tiepoint.correlation.picture import Picture, level_and_scale, take_picture
from tiepoint.correlation.settings import STENCIL, Settings
from tiepoint.correlation.subsets import Subsets

IMAGE = as_bytes(speckle((60, 70)))


def test_a_stencil_is_the_centres_piece_of_the_mask_without_its_outline():
    mask = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=IMAGE.shape), 3) > -0.06
    xy = tp.grid(IMAGE.shape, 2, 15)
    subsets = Subsets(xy, Settings(15, 1, "affine", 0, 0.8), Picture(IMAGE, None), mask)
    for (x, y), status, number in zip(
        xy.astype(int), subsets.status, subsets.places[:, STENCIL], strict=True
    ):
        pieces = ndimage.label(np.pad(mask, 8, "edge")[y : y + 17, x : x + 17])[0]
        own = ndimage.binary_erosion((pieces == pieces[8, 8]) & mask[y, x], np.ones((3, 3)))[1:-1, 1:-1]
        assert status == (tp.Status.OK if own.mean() >= 0.2 else tp.Status.MASKED)
        if status == tp.Status.OK:
            assert_array_equal(subsets.stencils[number : number + 2], [own, np.pad(own[2:-2, 2:-2], 2)])
    assert 0.3 < (subsets.status == tp.Status.OK).mean() < 0.9


@pytest.mark.parametrize("coverage", [0, 0.4, 1])
def test_a_grid_keeps_the_masks_points_whose_subsets_it_covers_enough(coverage):
    mask = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=IMAGE.shape), 3) > -0.03
    shares = ndimage.convolve(mask.astype(int), np.ones((9, 9), int)) / 81
    expected = [
        [x, y] for x, y in tp.grid(mask.shape, 2, 9).astype(int) if mask[y, x] and shares[y, x] >= coverage
    ]
    assert expected and tp.grid(mask.shape, 2, 9, mask, coverage=coverage).tolist() == expected


def test_every_device_rounds_a_point_to_the_same_pixel(device):
    near = np.array([0, 1e-7, -1e-7, 6e-7, -6e-7, 1e-5, -1e-5])
    x = np.concatenate([14.5 + near, 54.5 + 4 * near, [1e300, -1e300, 3.5e38, 1e-320, 0, -20]])
    tracks = tp.track(IMAGE, IMAGE, np.column_stack([x, 0 * x + 30]), device=device)
    with np.errstate(over="ignore"):
        centres = np.rint(x.astype(np.float32))
    assert_array_equal(tracks.status, ((centres < 15) | (centres > 54)) * tp.Status.EDGE)
    assert_array_equal(tracks.xy[:, 0], x)


@pytest.mark.parametrize("search", [2, 5, 7, 10, 13, 18])
@pytest.mark.parametrize(("width", "height"), [(9, 7), (7, 17), (19, 13)])
def test_the_cpu_scores_each_row_of_offsets_as_the_definition_does(search, width, height):
    """Rows are taken in groups and in blocks of three heights, which all must join up."""
    random, options = np.random.default_rng(0), {"refine": "peak", "validate": False, "device": "cpu"}
    reference = random.normal(size=(70, 70))
    own = np.s_[35 - height // 2 : 36 + height // 2, 35 - width // 2 : 36 + width // 2]
    frame = reference + random.normal(0, 0.3, reference.shape)
    expected = np.corrcoef(reference[own].ravel(), frame[own].ravel())[0, 1]
    for shift in range(-search, search + 1):
        shifted = np.roll(frame, (shift, -shift), (0, 1))
        tracks = tp.track(reference, shifted, [[35, 35]], subset=(width, height), search=search, **options)
        assert_allclose(tracks.score, expected, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, ">f8", np.float16, np.int32, np.longdouble])
def test_a_picture_is_centred_on_a_sample_of_its_usable_pixels(dtype):
    random = np.random.default_rng(0)
    image, mask = random.normal(500, 100, (150, 201)).astype(dtype), random.random((150, 201)) > 0.3
    mask[:40], mask[60:70] = True, False
    if dtype is not np.int32:
        image[50, ::7] = np.inf
    usable = mask & np.isfinite(image)
    level, scale = level_and_scale(image[usable])
    picture = take_picture(image, mask)
    assert_allclose(picture.pixels, np.where(usable, image.astype(float) - level, 0) / scale, atol=1e-6)
    assert picture.missing is None if dtype is np.int32 else (picture.missing == np.isinf(image)).all()
