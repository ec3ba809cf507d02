import cv2
import numpy as np
import pytest
from scipy.spatial import KDTree

import tiepoint as tp
from benchmarks.extraction import by_opencv, differing_bits
from benchmarks.homographies import distances
from definitions import turn_between
from results import assert_same
from support import texture

PHOTO = texture(303, 411)


@pytest.mark.parametrize(
    ("wta_k", "scale_factor", "shape"),
    [(2, 1.2, (303, 411)), (3, 1.2, (255, 333)), (4, 1.2, (219, 279)), (2, 2.0, (301, 415))],
)
def test_opencvs_keypoints_get_opencvs_descriptors(device, wta_k, scale_factor, shape):
    image, orb = texture(*shape), tp.ORB(wta_k=wta_k, scale_factor=scale_factor)
    theirs = by_opencv(cv2.ORB_create(2000, scale_factor, WTA_K=wta_k), image, orb)
    assert theirs.level.max() >= 2
    assert differing_bits(orb.describe(image, theirs, device=device), theirs).mean() < 0.005


@pytest.mark.parametrize(
    ("ranking", "score"), [("harris", cv2.ORB_HARRIS_SCORE), ("fast", cv2.ORB_FAST_SCORE)]
)
def test_without_a_limit_it_finds_opencvs_features(device, ranking, score):
    orb = tp.ORB(max_features=None, ranking=ranking)
    ours = orb.extract(PHOTO, device=device)
    theirs = by_opencv(cv2.ORB_create(10**6, scoreType=score), PHOTO, orb)
    scale = 1.2 ** theirs.level[:, None]
    level_sides = np.rint(np.round([411, 303] / scale - 1e-4, 5))
    unbiased = (theirs.xy / scale + 0.5) * [411, 303] / level_sides - 0.5
    distance, rows = KDTree(np.c_[ours.xy, ours.level]).query(np.c_[unbiased, theirs.level])
    assert len(ours) == len(theirs)
    assert distance.max() < 1e-3
    np.testing.assert_allclose(ours.size[rows], theirs.size, rtol=1e-6)
    np.testing.assert_allclose(ours.response[rows], np.maximum(theirs.response, 0), rtol=1e-4, atol=1e-8)
    assert turn_between(ours.angle[rows], theirs.angle).max() < 0.02
    assert differing_bits(ours[rows], theirs).mean() < 0.06


def test_without_blur_it_samples_the_image_itself(device):
    pattern = pytest.importorskip("skimage.feature._orb_descriptor_positions").POS
    points = tp.Features([[100, 80], [2, 300], [-7, 500]])
    described = tp.ORB(blur=False).describe(PHOTO, points, device=device)
    mirrored = np.pad(PHOTO, 250, "reflect")
    for (x, y), descriptor in zip(points.xy.astype(int) + 250, described.descriptors, strict=True):
        first, second = mirrored[y + pattern[:, 1::2].astype(int), x + pattern[:, ::2].astype(int)].T
        np.testing.assert_array_equal(descriptor, np.packbits(first < second, bitorder="little"))


def test_the_blur_mirrors_the_image(device):
    xy = np.array([[0, 0], [410, 5], [200, 302]])
    near_edges = tp.ORB().describe(PHOTO, tp.Features(xy, angle=33), device=device)
    inside = tp.ORB().describe(np.pad(PHOTO, 30, "reflect"), tp.Features(xy + 30, angle=33), device=device)
    np.testing.assert_array_equal(near_edges.descriptors, inside.descriptors)


def test_each_level_keeps_its_strongest_in_proportion_to_its_width(device):
    everything = tp.ORB(max_features=None, levels=4, ranking="fast").extract(PHOTO, device=device)
    kept = tp.ORB(max_features=300, levels=4, ranking="fast").extract(PHOTO, device=device)
    shares = 1.2 ** -np.arange(4)
    assert len(kept) == 300
    for level, budget in enumerate(300 * shares / shares.sum()):
        own = kept.xy[kept.level == level]
        assert abs(len(own) - budget) <= 1
        np.testing.assert_array_equal(own, everything.xy[everything.level == level][: len(own)])


def test_harris_chooses_among_twice_as_many_of_fasts_strongest(device):
    shortlist = tp.ORB(max_features=100, levels=1, ranking="fast").extract(PHOTO, device=device)
    everything = tp.ORB(max_features=None, levels=1).extract(PHOTO, device=device)
    expected = everything[KDTree(shortlist.xy).query(everything.xy)[0] == 0][:50]
    kept = tp.ORB(max_features=50, levels=1).extract(PHOTO, device=device)
    np.testing.assert_array_equal(kept.xy, expected.xy)


def test_values_beyond_the_range_are_not_clipped(device):
    plain = tp.ORB(ranking="fast").extract(PHOTO, device=device)
    raised = tp.ORB(ranking="fast").extract(PHOTO + 200.0, value_range=(0, 255), device=device)
    np.testing.assert_array_equal(raised.xy, plain.xy)
    assert differing_bits(raised, plain).mean() < 0.02


@pytest.mark.parametrize(
    "options",
    [{"wta_k": 3, "blur": False, "border": 15}, {"levels": 40, "scale_factor": 1.05}, {"scale_factor": 3.7}],
)
def test_options_and_fine_values_give_the_same_bits_everywhere(gpu_device, options):
    image = PHOTO + np.random.default_rng(0).random(PHOTO.shape)
    ours, expected = (
        tp.ORB(max_features=999, **options).extract(image, device=d) for d in (gpu_device, "cpu")
    )
    assert len(expected) == 999
    assert_same(ours, expected)


@pytest.mark.parametrize("wta_k", [2, 3, 4])
def test_it_registers_a_turned_and_zoomed_image(wta_k):
    truth = np.vstack([cv2.getRotationMatrix2D((205, 151), 50, 0.7), [0, 0, 1]])
    turned = cv2.warpPerspective(PHOTO, truth, PHOTO.shape[::-1])
    fit = tp.register(PHOTO, turned, features=tp.ORB(wta_k=wta_k), device="cpu").fit
    assert distances(fit.matrix, truth, np.array([[120, 80], [300, 90], [200, 230]])).max() < 0.2


def test_a_pyramid_too_large_to_index_says_what_to_change(device):
    with pytest.raises(tp.InputError, match="fewer levels"):
        tp.ORB(levels=1000, scale_factor=1.001).extract(np.zeros((3000, 3000), np.uint8), device=device)


@pytest.mark.parametrize(
    ("name", "value"),
    [("levels", 0), ("scale_factor", 1), ("wta_k", 5), ("blur", "no"), ("ranking", "size"), ("border", 14)],
)
def test_a_bad_option_is_named(name, value):
    with pytest.raises(tp.InputError, match=name):
        tp.ORB(**{name: value})
