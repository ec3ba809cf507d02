"""`refine_matches`, against known motions."""

import dataclasses
from functools import cache, partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import tiepoint as tp
from benchmarks.rows.tie_points import on_fountain, on_oxford
from benchmarks.speckle import as_bytes, displacement, motion, moved, speckle
from support import data_path

SHAPE = (200, 220)
XY = tp.grid((91, 91), 15, subset=3) + np.array([64.3, 54.6])
ROWS = np.arange(len(XY))


@cache
def scene(stretch=(1.2, 1.2), degrees=130):
    """The arguments for keypoints that are off by up to a pixel, 5° and 5%; their truth; and the motion."""
    matrix, random = motion(SHAPE, (2.3, -1.4), stretch, degrees), np.random.default_rng(0)
    truth, angle = XY + displacement(matrix, XY), random.uniform(0, 360, len(XY))
    off = random.uniform(-1, 1, (len(XY), 4))
    a = tp.Features(XY, size=4, angle=angle)
    size = 4 * stretch[0] * (1 + 0.05 * off[:, 2])
    b = tp.Features(truth + 0.7 * off[:, :2], size=size, angle=angle + degrees + 5 * off[:, 3])[::-1]
    matches = tp.Matches(np.column_stack([ROWS, ROWS[::-1]]), np.float32(ROWS), np.float32(ROWS / 100))
    return (as_bytes(speckle(SHAPE)), as_bytes(0.6 * moved(SHAPE, matrix) + 30), a, b, matches), truth, matrix


def test_points_move_to_the_truth_and_all_else_stays(device):
    arguments, truth, _ = scene()
    refined = tp.refine_matches(*arguments, device=device)
    assert_allclose(refined.xy_b, truth, atol=0.03)
    assert_array_equal(refined.xy_a, arguments[2].xy)
    assert refined.xy_b.dtype == np.float32
    for name in ("pairs", "distance", "ratio"):
        assert_array_equal(getattr(refined, name), getattr(arguments[-1], name), strict=True)


def test_wrong_matches_are_dropped_and_not_moved_to_another_keypoint(device):
    (*sides, matches), truth, _ = scene()
    pairs = matches.pairs.copy()
    pairs[::5, 1] = np.roll(pairs[::5, 1], 1)
    refined = tp.refine_matches(*sides, dataclasses.replace(matches, pairs=pairs), device=device)
    assert_array_equal(refined.pairs, pairs[ROWS % 5 > 0])
    assert_array_equal(refined.distance, ROWS[ROWS % 5 > 0])
    assert_allclose(refined.xy_b, truth[ROWS % 5 > 0], atol=0.03)


def test_patches_at_a_border_on_missing_pixels_or_without_texture_are_dropped(device):
    image = speckle(SHAPE)
    image[70:130, 70:130] = 7
    other = image.copy()
    other[150:153, 50:53] = np.nan
    points = tp.Features([[3, 100], [100, 100], [50, 150], [160, 50], [900, 50]])
    matches = tp.Matches(np.arange(5).repeat(2).reshape(5, 2), np.ones(5), np.ones(5))
    assert tp.refine_matches(image, other, points, points, matches, device=device).xy_a.tolist() == [
        [160, 50]
    ]


def test_a_guide_gives_the_shape_that_keypoints_lack(device):
    (image_a, image_b, a, b, matches), truth, matrix = scene((1.3, 0.7), 70)
    refine = partial(tp.refine_matches, image_a, image_b, tp.Features(a.xy), tp.Features(b.xy), matches)
    guide = tp.Fit("affine", matrix, ROWS >= 0, 0, 1, 3)
    assert_allclose(refine(guide=guide, device=device).xy_b, truth, atol=0.05)
    for useless in (None, dataclasses.replace(guide, model="fundamental")):
        assert not refine(guide=useless, device=device)


def test_large_keypoints_are_aligned_in_halved_images(device):
    """Fine detail that differs between the images hides the blobs that they share."""
    random = np.random.default_rng(0)
    blobs = ndimage.gaussian_filter(random.normal(size=(300, 300)), 6)
    a, b = (blobs[cut:, 2 * cut :] / blobs.std() for cut in (0, 3))
    a, b = (image + random.normal(0, 3, image.shape) for image in (a, b))
    xy, matches = XY + 40, tp.Matches(np.column_stack([ROWS, ROWS]), ROWS, ROWS)
    small, large = (
        tp.refine_matches(
            a, b, tp.Features(xy, size=size), tp.Features(xy - 4, size=size), matches, device=device
        )
        for size in (3, 20)
    )
    assert len(small) < 5 and len(large) > 30
    assert_allclose((large.xy_a - large.xy_b).mean(0), (6, 3), atol=0.4)


def test_no_matches_give_none(device):
    (*sides, _), *_ = scene()
    none = tp.Matches(np.empty((0, 2), np.int64), np.empty(0), np.empty(0))
    assert tp.refine_matches(*sides, none, device=device).xy_b.shape == (0, 2)


def test_features_or_matches_of_something_else_are_refused():
    (image_a, image_b, a, b, matches), *_ = scene()
    with pytest.raises(tp.InputError, match=r"row 35 of features_b, which has 9"):
        tp.refine_matches(image_a, image_b, a, b[:9], matches)
    with pytest.raises(tp.InputError, match=r"features_a are of an image of shape \(99, 99\)"):
        tp.refine_matches(image_a, image_b, tp.Features(XY, image_shape=(99, 99)), b, matches)
    with pytest.raises(tp.InputError, match="matches must be Matches"):
        tp.refine_matches(image_a, image_b, a, b, matches.pairs)


def test_the_oxford_pairs():
    data_path("oxford")
    right, share = on_oxford(partial(tp.refine_matches, device="cpu"), "cpu")
    assert right >= 20_500 and share >= 0.97


def test_the_fountain_two_views_apart():
    data_path("sfm/fountain-P11")
    count, median = on_fountain(partial(tp.refine_matches, device="cpu"), "cpu")
    assert count >= 15_500 and median <= 0.1
