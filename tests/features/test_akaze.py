import dataclasses

import cv2
import numpy as np
import pytest
from scipy.spatial import KDTree

import tiepoint as tp
from benchmarks.extraction import by_opencv, differing_bits
from definitions import turn_between
from results import assert_same
from support import data_path, texture
from tiepoint.features.akaze import evolution

AS_OPENCV = tp.AKAZE(threshold=0.001, max_features=None)
DIFFUSIVITIES = {"g1": 0, "g2": 1, "weickert": 2, "charbonnier": 3}
UPRIGHT_MLDB = 4


def opencv_features(image, **options):
    if not hasattr(cv2, "xfeatures2d"):
        pytest.skip("needs OpenCV's contrib modules")
    return by_opencv(cv2.xfeatures2d.AKAZE_create(**options), image, AS_OPENCV)


@pytest.fixture(params=["odd-sized texture", "photo"])
def image(request):
    if request.param == "photo":
        return tp.read_image(data_path("oxford/graf/img1.png"))
    return texture(331, 407)


def test_with_opencvs_threshold_we_find_opencvs_points(image, device):
    ours, theirs = AS_OPENCV.extract(image, device=device), opencv_features(image)
    distance, rows = KDTree(np.c_[ours.xy, 10 * ours.size]).query(np.c_[theirs.xy, 10 * theirs.size])
    # Where a halved length is odd, OpenCV's positions drift by up to a pixel of the level.
    same = distance < 0.3 * theirs.size
    assert same.mean() > 0.97
    assert len(ours) == pytest.approx(len(theirs), rel=0.03)
    assert np.median(distance) < 1e-4
    assert np.median(turn_between(ours.angle[rows], theirs.angle)) < 0.01
    assert np.quantile(abs(ours.response[rows] / theirs.response - 1)[same], 0.9) < 0.001


@pytest.mark.parametrize("upright", [False, True])
def test_opencvs_keypoints_get_opencvs_descriptors(image, device, upright):
    theirs = opencv_features(image, **{"descriptor_type": UPRIGHT_MLDB} if upright else {})
    bits = differing_bits(tp.AKAZE(upright=upright).describe(image, theirs, device=device), theirs)
    assert bits.mean() < 0.015
    assert bits.max() < 8


@pytest.mark.parametrize("conductivity", DIFFUSIVITIES)
def test_each_conductivity_is_opencvs(device, conductivity):
    image, akaze = texture(331, 407), tp.AKAZE(conductivity=conductivity)
    for name, diffusivity in DIFFUSIVITIES.items():
        theirs = opencv_features(image, diffusivity=diffusivity)
        theirs = theirs[theirs.size > 9]
        bits = differing_bits(akaze.describe(image, theirs, device=device), theirs)
        assert (bits.mean() < 0.5) == (name == conductivity)


@pytest.mark.parametrize("conductivity", DIFFUSIVITIES)
def test_all_octaves_of_a_half_black_image_agree_across_devices(gpu_device, conductivity):
    image = texture(477, 531).copy()
    image[:, 200:] = 0
    akaze = tp.AKAZE(conductivity=conductivity, threshold=0, upright=conductivity == "g1")
    assert_same(akaze.extract(image, device=gpu_device), akaze.extract(image, device="cpu"))
    x, y, size = np.random.default_rng(0).uniform([-50, -50, 4], [580, 530, 70], (500, 3)).T
    points = tp.Features(np.c_[x, y], size=size, angle=x)
    assert_same(akaze.describe(image, points, device=gpu_device), akaze.describe(image, points, device="cpu"))


@pytest.mark.parametrize(("x", "y", "sigma"), [(160.3, 150.8, 2.5), (170.5, 161.5, 4), (231, 97.25, 8)])
def test_a_blob_is_found_at_its_place_in_an_image_of_odd_size(device, x, y, sigma):
    rows, columns = np.mgrid[:303, :367]
    blob = np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * sigma**2))
    for image in (blob, -blob):
        features = tp.AKAZE(max_features=1).extract(image, device=device)
        np.testing.assert_allclose(features.xy[0], [x, y], atol=0.1)
        assert sigma < features.size[0] < 4 * sigma


def test_suppression_does_not_depend_on_the_direction_of_the_scan(device):
    image, akaze = texture(256, 320), tp.AKAZE(max_features=None)
    features, turned = (akaze.extract(view, device=device) for view in (image, image[::-1, ::-1]))
    np.testing.assert_allclose(turned.response, features.response, rtol=1e-4)
    np.testing.assert_allclose([319, 255] - turned.xy, features.xy, atol=1e-3)


def test_no_two_points_of_adjacent_levels_lie_within_a_spacing(device):
    features = tp.AKAZE(max_features=None).extract(texture(256, 320), device=device)
    a, b = KDTree(features.xy).query_pairs(1.0, output_type="ndarray").T
    assert len(a) > 0
    assert (abs(features.level[a] - features.level[b]) > 1).all()


def test_a_quarter_turn_changes_the_angles_but_not_the_descriptors(device):
    image = texture(256, 320)
    a, b = (tp.AKAZE().extract(view, device=device) for view in (image, np.rot90(image, -1)))
    matches = tp.match(a, b, device=device)
    assert len(matches) > 0.9 * len(a)
    # A quarter turn is ten and a half of the 42 slices.
    assert np.median(turn_between(a.angle[matches.pairs[:, 0]] + 90, b.angle[matches.pairs[:, 1]])) < 3


def test_upright_features_are_of_their_own_kind_and_ignore_angles(device):
    image, upright = texture(203, 261), tp.AKAZE(upright=True)
    features = upright.extract(image, device=device)
    assert (features.kind, features.metric, features.descriptors.shape[1]) == ("akaze-upright", "hamming", 61)
    assert not features.angle.any()
    described = upright.describe(image, dataclasses.replace(features, angle=40), device=device)
    np.testing.assert_array_equal(described.descriptors, features.descriptors)
    with pytest.raises(tp.InputError, match="akaze-upright"):
        tp.match(features, tp.AKAZE().extract(image, device=device))


def test_describe_mirrors_the_image_beyond_its_borders(device):
    image, xy = texture(203, 261), np.array([[2, 3], [258.2, 100], [-7, 207]])
    at_border = tp.AKAZE().describe(image, tp.Features(xy, angle=25), device=device)
    inside = tp.AKAZE().describe(np.pad(image, 50, "reflect"), tp.Features(xy + 50, angle=25), device=device)
    np.testing.assert_array_equal(at_border.descriptors, inside.descriptors)


@pytest.mark.parametrize("time", [0.53, 6.0, 68.0])
def test_a_cycle_of_steps_lasts_its_time_and_is_stable_in_float32(time):
    steps = np.array(evolution.step_sizes(time))
    growth = 1 - steps[:, None] * np.linspace(0, 8, 1000)  # over the eigenvalues of the Laplacian
    assert steps.sum() == pytest.approx(time)
    assert abs(growth.prod(axis=0)).max() <= 1
    # Neither the image nor a rounding error made on the way grows much.
    assert abs(growth.cumprod(axis=0)).max() * abs(growth[::-1].cumprod(axis=0)).max() < 1e4


@pytest.mark.parametrize(
    "options",
    [{"max_features": 0}, {"threshold": -1}, {"conductivity": "g3"}, {"upright": 1}, {"spread": 0}],
)
def test_options_are_checked_when_given(options):
    with pytest.raises(tp.InputError, match=next(iter(options))):
        tp.AKAZE(**options)


def test_while_keeping_no_stage_overwrites_what_a_lagging_one_reads():
    space, awaited = evolution.Evolution((500, 520), keeping=True), np.zeros(10**7, bool)
    for stage in space.stages:
        size = space.levels[stage.level].pitch * space.levels[stage.level].height
        if stage.kind == evolution.DIFFERENTIATE:
            awaited[stage.source :][:size] = awaited[stage.smooth :][:size] = True
        elif stage.target:
            assert not awaited[stage.target :][:size].any() and stage.target + size <= space.scratch_size
    assert awaited.sum() > 1.5 * space.places
