import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image, ImageColor

import tiepoint as tp
from support import texture
from tiepoint import plot
from tiepoint.plot import files, scene

A, B = texture(60, 80), texture(90, 70, 1)
INLIERS = np.array([True, False, True])


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture
def matches():
    descriptors = np.eye(3, dtype=np.uint8)
    a = tp.Features([[10, 5], [20, 30], [70, 50]], descriptors=descriptors, metric="l2")
    return tp.match(a, tp.Features(a.xy / 2 + [1, 2], descriptors=descriptors, metric="l2"))


def test_trails_lead_to_the_points_of_the_last_step():
    xy, nowhere = np.array([[[5.0, 5], [20, 9]], [[7, 6], [30, 30]], [[9, 8], [12, 20]]]), [np.nan, np.nan]
    steps = [
        tp.TrackedPoints(np.array([0, 1]), xy[0], np.array([nowhere, [19, 9]]), np.array([0, 1])),
        tp.TrackedPoints(np.array([0, 2]), xy[1], np.array([xy[0, 0], nowhere]), np.array([1, 0])),
        tp.TrackedPoints(np.array([0, 3]), xy[2], np.array([xy[1, 0], nowhere]), np.array([2, 0])),
    ]
    ax = plot.trails(np.zeros((40, 50)), steps)
    assert np.array(ax.collections[1].get_segments()).tolist() == [[[5, 5], [7, 6]], [[7, 6], [9, 8]]]
    assert [line.get_xydata()[0].tolist() for line in ax.lines] == [[12, 20], [9, 8]]


def test_keypoints_show_size_and_clockwise_angle(ax):
    assert plot.keypoints(A, tp.Features([[20, 30]], size=12, angle=90), ax=ax) is ax
    (stroke,) = ax.collections[0].get_segments()
    np.testing.assert_allclose(stroke[:2], [[20, 30], [20, 36]], atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(stroke[1:] - [20, 30], axis=1), 6, atol=1e-5)
    assert ax.axis() == (-0.5, 79.5, 59.5, -0.5)


def test_lines_join_the_matched_pixels(ax, matches):
    plot.matches(A, B, matches, INLIERS, ax=ax)
    canvas = ax.images[0].get_array()
    start_b = canvas.shape[1] - B.shape[1]
    np.testing.assert_array_equal(canvas[:60, :80], A)
    np.testing.assert_array_equal(canvas[:, start_b:], B)
    outliers, inliers = (np.array(lines.get_segments()).tolist() for lines in ax.collections)
    assert outliers == [[[20, 30], [start_b + 11, 17]]]
    assert inliers == [[[10, 5], [start_b + 6, 4.5]], [[70, 50], [start_b + 36, 27]]]


def test_max_lines_limits_the_lines_but_not_the_dots(ax, matches):
    plot.matches(A, B, matches, max_lines=2, ax=ax)
    assert sum(len(lines.get_segments()) for lines in ax.collections) == 2
    assert sum(len(dots.get_xdata()) for dots in ax.lines) == 6


@pytest.mark.parametrize("slope", [0, 0.5, -3])
def test_epipolar_lines_cross_each_image_through_their_points(ax, matches, slope):
    # The lines in a are y = slope * x + c, and b is a halved and shifted.
    matrix = np.array([[0, 0, -2 * slope], [0, 0, 2], [slope, -1, 2 * slope - 4]])
    plot.epipolar(A, B, matches, tp.Fit("fundamental", matrix, INLIERS, 0.0, 1, 1.0), ax=ax)
    assert len(ax.collections) == 2
    for lines, dots in zip(ax.collections, ax.lines, strict=True):
        boxes = [[0, 0], [80, 60]], [[81, 0], [151, 90]]
        for ends, dot, box in zip(lines.get_segments(), dots.get_xydata(), boxes, strict=True):
            np.testing.assert_allclose((ends - dot) @ (slope, -1), 0, atol=1e-9)
            margins = np.hstack([ends + 0.5 - box[0], box[1] - ends - 0.5])
            np.testing.assert_allclose(margins.min(axis=1), 0, atol=1e-9)


def test_an_overlay_is_grey_where_the_images_agree(ax, device):
    plot.overlay(A[:, 10:], A, [[1, 0, 10], [0, 1, 0], [0, 0, 1]], ax=ax, device=device)
    pixels = np.asarray(ax.images[0].get_array())
    np.testing.assert_array_equal(pixels[:, 10:], np.dstack([A[:, 10:]] * 3))
    np.testing.assert_array_equal(pixels[:, :10], A[:, :10, None] * [0, 1, 0])


def test_an_overlay_ignores_exposure_but_not_position():
    dark = A // 2
    assert np.ptp(scene.blend(A, dark, np.eye(3), "cpu"), axis=2).max() == 0
    assert np.ptp(scene.blend(A, dark, [[1, 0, 2], [0, 1, 0], [0, 0, 1]], "cpu"), axis=2).mean() > 5


def test_deep_images_are_stretched_past_hot_and_missing_pixels():
    deep = A * np.float32(16)
    deep[0, :2] = 65_535, np.nan
    shown = scene.shown_grey(deep)
    assert shown[0, :2].tolist() == [255, 0]
    assert np.corrcoef(shown[1:].ravel(), A[1:].ravel())[0, 1] > 0.999 and shown.std() >= A.std()
    assert not scene.shown_grey(np.full((4, 4, 3), np.nan)).any()


def test_new_axes_are_made_and_nothing_to_show_is_no_error():
    matplotlib.use("agg")
    none = tp.Features([], descriptors=np.zeros((0, 4), np.uint8), metric="l2")
    for ax in (plot.keypoints(np.dstack([A] * 4), none), plot.matches(A, B, tp.match(none, none))):
        ax.figure.canvas.draw()
        assert len(ax.images) == 1


def test_bad_input(ax, matches):
    rows = np.eye(3, dtype=np.uint8)
    with pytest.raises(tp.InputError, match="positions"):
        plot.matches(A, B, tp.match(rows, rows, metric="l2"), ax=ax)
    with pytest.raises(tp.InputError, match="each of the 3 matches"):
        plot.matches(A, B, matches, [0, 2], ax=ax)
    with pytest.raises(tp.InputError, match="fundamental"):
        plot.epipolar(A, B, matches, tp.Fit("affine", np.eye(3), INLIERS, 0.0, 1, 3.0), ax=ax)
    with pytest.raises(tp.InputError, match="image must be"):
        plot.matches(A[0], B, matches, ax=ax)


@pytest.mark.parametrize("zoom", [1, 2])
def test_the_saved_picture_has_its_dots_in_place(tmp_path, matches, zoom):
    # With b, the canvas is `zoom` times the longest side that is saved.
    a, b = np.zeros((60, 80), np.uint8), np.zeros((2400 * zoom, 320), np.uint8)
    files.save_matches(tmp_path / "m.png", a, b, matches, INLIERS)
    with Image.open(tmp_path / "m.png") as picture:
        assert picture.height == 2400
        assert picture.getpixel((20 // zoom, 30 // zoom)) == ImageColor.getrgb(scene.OUTLIER_COLOUR)
        assert picture.getpixel((70 // zoom, 50 // zoom)) == ImageColor.getrgb(scene.INLIER_COLOUR)


def test_matches_need_positions_on_both_sides():
    rows = np.eye(2, dtype=np.uint8)
    found = tp.match(tp.Features([[1, 2], [3, 4]], descriptors=rows), rows, metric="l2", device="cpu")
    with pytest.raises(tp.InputError, match="two Features"):
        plot.matches(np.eye(9), np.eye(9), found)
