import dataclasses

import cv2
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree

import tiepoint as tp
from benchmarks.extraction import by_opencv
from definitions import turn_between
from results import assert_same
from support import data_path, texture

AS_OPENCV = tp.SIFT(upsample=True, root=False, ranking="contrast", contrast_threshold=0.04, max_features=None)


@pytest.fixture(params=["texture", "photo"])
def image(request):
    return (
        texture(300, 380) if request.param == "texture" else tp.read_image(data_path("oxford/graf/img1.png"))
    )


def test_with_opencvs_settings_our_features_match_opencvs(image, device):
    ours, theirs = AS_OPENCV.extract(image, device=device), by_opencv(cv2.SIFT_create(), image, AS_OPENCV)
    matches = tp.match(theirs, ours, device=device)
    their_rows, our_rows = matches.pairs.T
    assert (np.linalg.norm(matches.xy_a - matches.xy_b, axis=1) < 1).sum() > 0.8 * len(theirs)
    assert np.median(matches.distance) < 0.12 * 512
    assert np.median(turn_between(ours.angle[our_rows], theirs.angle[their_rows])) < 1.5
    assert np.median(ours.size[our_rows] / theirs.size[their_rows]) == pytest.approx(1, abs=0.02)
    assert np.median(ours.response[our_rows] / theirs.response[their_rows]) == pytest.approx(1, abs=0.05)


def test_opencvs_keypoints_get_opencvs_descriptors(image, device):
    theirs = by_opencv(cv2.SIFT_create(), image, AS_OPENCV)
    # OpenCV's positions are a quarter of a pixel too large, and it ignores what lies beyond the border.
    theirs = dataclasses.replace(theirs, xy=theirs.xy - 0.25)
    theirs = theirs[np.minimum(theirs.xy, image.shape[::-1] - theirs.xy).min(axis=1) > 5 * theirs.size]
    ours = AS_OPENCV.describe(image, theirs, device=device)
    assert np.median(np.linalg.norm(ours.descriptors.astype(float) - theirs.descriptors, axis=1)) < 0.1 * 512
    assert (tp.knn(ours, theirs, k=1, device=device)[0][:, 0] == np.arange(len(ours))).mean() > 0.98


@pytest.mark.parametrize("upsample", [False, True])
@pytest.mark.parametrize(("x", "y", "sigma"), [(60.3, 50.8, 2.5), (70.5, 61.5, 4), (64, 57.25, 9)])
def test_a_blob_is_found_at_its_place_and_scale(device, upsample, x, y, sigma):
    rows, columns = np.mgrid[:120, :140]
    blob = np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * sigma**2))
    for image in (blob, -blob):
        features = tp.SIFT(upsample=upsample, ranking="contrast").extract(image, device=device)
        np.testing.assert_allclose(features.xy[0], [x, y], atol=0.05 + 0.02 * sigma)
        # A difference of Gaussians is named after the finer of the two, half a layer below the blob's scale.
        assert features.size[0] == pytest.approx(2 * sigma * 2 ** (-1 / (6 if upsample else 8)), rel=0.08)


@pytest.mark.parametrize("degrees", [0, 17, 90, 133, 251, 358])
def test_the_angle_points_uphill_clockwise_from_x(device, degrees):
    y, x = np.mgrid[-50:51, -50:51]
    slope = x * np.cos(np.radians(degrees)) + y * np.sin(np.radians(degrees))
    image = np.exp(-(x**2 + y**2) / 32) + 0.15 * slope
    features = tp.SIFT().extract(image, value_range=(0, 1), device=device)
    distance, nearest = KDTree(features.xy).query([50, 50])
    assert distance < 0.01
    assert turn_between(features.angle[nearest], degrees) < 0.6


def test_a_point_with_several_directions_gives_a_feature_for_each_in_order(device):
    y, x = np.mgrid[-45:45, -45:45]
    features = tp.SIFT(max_features=2, edge_threshold=50).extract(
        np.exp(-(x**2) / 72 - y**2 / 8), device=device
    )
    np.testing.assert_allclose(features.xy, [[45, 45]] * 2, atol=0.3)
    np.testing.assert_allclose(features.angle, [90, 270], atol=2)


def test_edges_are_rejected(device):
    y, x = np.mgrid[-50:51, -50:51]
    ridge = np.exp(-(x**2) / 8 - y**2 / 800)
    at_centre = [
        (
            np.linalg.norm(tp.SIFT(edge_threshold=ratio).extract(ridge, device=device).xy - 50, axis=1) < 1
        ).any()
        for ratio in (10, 1000)
    ]
    assert at_centre == [False, True]


def test_root_and_ranking_follow_from_the_plain_features(device):
    plain = tp.SIFT(root=False, ranking="contrast", contrast_threshold=0.03).extract(
        texture(150, 170), device=device
    )
    default = tp.SIFT(contrast_threshold=0.03).extract(texture(150, 170), device=device)
    plain, default = (f[np.lexsort((f.angle, *f.xy.T))] for f in (plain, default))
    assert (plain.kind, default.kind, default.metric) == ("sift", "rootsift", "l2")
    assert plain.response.min() == pytest.approx(0.03 / 4, rel=0.1)
    np.testing.assert_allclose(default.response, plain.response * plain.size**2, rtol=1e-5)
    shares = plain.descriptors / plain.descriptors.sum(axis=1, keepdims=True)
    np.testing.assert_allclose((default.descriptors / 512) ** 2, shares, atol=1e-3)


def test_describe_mirrors_the_image_beyond_its_border(device):
    image = texture(65, 81)
    points = tp.Features([[0, 0], [79.5, 3], [40, 64], [-6, 30]], size=[3, 5, 6, 4], angle=[0, 30, 200, 77])
    moved = tp.Features(points.xy + 64, size=points.size, angle=points.angle)
    inside = tp.SIFT().describe(np.pad(image, 64, "reflect"), moved, device=device)
    at_border = tp.SIFT().describe(image, points, device=device)
    np.testing.assert_allclose(at_border.descriptors.astype(int), inside.descriptors, atol=1)


def test_features_survive_a_turn_and_a_zoom(device):
    image = texture(300, 300)
    angle = np.radians(35)
    inverse = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) / 1.4
    offset = 150 - inverse @ [150, 150]
    turned = ndimage.affine_transform(image, inverse, offset)
    matches = tp.match(*(tp.SIFT().extract(view, device=device) for view in (image, turned)), device=device)
    errors = np.linalg.norm(matches.xy_b[:, ::-1] @ inverse.T + offset - matches.xy_a[:, ::-1], axis=1)
    assert (errors < 1).sum() > max(1600, 0.95 * len(errors))


@pytest.mark.parametrize("options", [{"layers": 2, "sigma": 2.5}, {"layers": 5, "sigma": 0.6}])
@pytest.mark.parametrize("shape", [(90, 110), (45, 1301)])
def test_the_extremes_of_the_options_agree_across_devices(gpu_device, options, shape):
    """The CPU sweeps a wide image in strips, whose seams a GPU does not have."""
    cpu, gpu = (tp.SIFT(**options).extract(texture(*shape), device=device) for device in ("cpu", gpu_device))
    assert len(cpu) > 0
    assert_same(gpu, cpu)


def test_more_extrema_than_the_cpu_expects_are_all_found(monkeypatch):
    expected = tp.SIFT().extract(texture(90, 110), device="cpu")
    monkeypatch.setattr("tiepoint.features.sift.cpu._PIXELS_PER_EXTREMUM", 1000)
    assert len(expected) > 100
    assert_same(tp.SIFT().extract(texture(90, 110), device="cpu"), expected)


@pytest.mark.parametrize(
    "options",
    [
        {"max_features": 0},
        {"max_features": 1.5},
        {"upsample": "yes"},
        {"contrast_threshold": -1},
        {"edge_threshold": 1},
        {"ranking": "size"},
        {"layers": 9},
        {"sigma": 1.0, "upsample": True},
    ],
)
def test_options_are_checked_when_given(options):
    with pytest.raises(tp.InputError, match=next(iter(options))):
        tp.SIFT(**options)
