import cv2
import numpy as np
import pytest

import tiepoint as tp
from support import data_path, texture

RING = [(0, -3), (1, -3), (2, -2), (3, -1), (3, 0), (3, 1), (2, 2), (1, 3)]
RING += [(-x, -y) for x, y in RING]
NOISE = np.random.default_rng(0).integers(0, 256, (97, 150), np.uint8)


def rows_of(features):
    return [
        (x, y, score) for (x, y), score in zip(features.xy.tolist(), features.response.tolist(), strict=True)
    ]


def by_definition(image, threshold=20, arc_length=9, nonmax=True, score="threshold"):
    """Rows of (x, y, score), strongest first, then by row and column."""
    image = image.astype(float)
    ring = np.array([np.roll(image, (-y, -x), (0, 1)) - image for x, y in RING])[:, 3:-3, 3:-3]
    arcs = [np.roll(side, start, 0)[:arc_length].min(0) for side in (ring, -ring) for start in range(16)]
    least = np.max(arcs, 0)
    sums = np.max([np.maximum(side - threshold, 0).sum(0) for side in (ring, -ring)], 0)
    strength = np.pad((least > threshold) * (sums if score == "sad" else least), 3)
    around = [np.roll(strength, (y, x), (0, 1)) for y in (-1, 0, 1) for x in (-1, 0, 1) if x or y]
    y, x = np.nonzero(strength > (np.max(around, 0) if nonmax else 0))
    scores = strength[y, x] if score == "sad" else np.ceil(strength[y, x]) - 1
    return [(x[i], y[i], scores[i]) for i in np.argsort(-strength[y, x], kind="stable")]


def assert_is_opencvs(image, threshold, nonmax, device):
    ours = tp.FAST(threshold=threshold, nonmax=nonmax).extract(image, device=device)
    theirs = cv2.FastFeatureDetector_create(threshold, nonmax).detect(image)
    assert len(theirs) > 0
    by_rows = np.lexsort(ours.xy.T)
    np.testing.assert_array_equal(ours.xy[by_rows], cv2.KeyPoint_convert(theirs))
    if nonmax:  # OpenCV scores only when it suppresses
        np.testing.assert_array_equal(ours.response[by_rows], [point.response for point in theirs])


@pytest.mark.parametrize("nonmax", [True, False])
@pytest.mark.parametrize("threshold", [0, 1, 20, 90])
def test_it_finds_opencvs_points_and_scores(device, threshold, nonmax):
    assert_is_opencvs(NOISE, threshold, nonmax, device)
    assert_is_opencvs(texture(203, 261) // 16, threshold // 45, nonmax, device)


@pytest.mark.parametrize("nonmax", [True, False])
def test_it_finds_opencvs_points_and_scores_in_a_photo(device, nonmax):
    assert_is_opencvs(tp.read_image(data_path("frames/a_1080p.png")), 20, nonmax, device)


def test_every_width_around_a_vector_and_a_tile_gives_opencvs_points(device):
    for width in [*range(7, 11), *range(20, 25), *range(36, 41), *range(61, 73), *range(124, 136)]:
        assert_is_opencvs(np.ascontiguousarray(NOISE[:, :width]), 20, True, device)


@pytest.mark.parametrize("threads", ["1", "3"])
@pytest.mark.parametrize("shape", [(7, 40_000), (3000, 9), (300, 1344), (135, 2049)])
def test_long_rows_and_many_bands_give_opencvs_points(device, monkeypatch, shape, threads):
    monkeypatch.setenv("TIEPOINT_THREADS", threads)
    random = np.random.default_rng(0)
    noise = random.integers(0, 256, shape, np.uint8)
    assert_is_opencvs(noise, 5, False, device)
    assert_is_opencvs(noise * (random.random(shape) < 0.03), 20, True, device)


@pytest.mark.parametrize("arc_length", range(9, 17))
def test_every_arc_length_follows_the_definition(device, arc_length):
    for nonmax in (True, False):
        corners = tp.FAST(arc_length=arc_length, nonmax=nonmax).extract(NOISE, device=device)
        assert rows_of(corners) == by_definition(NOISE, arc_length=arc_length, nonmax=nonmax) != []


@pytest.mark.parametrize("score", ["threshold", "sad"])
@pytest.mark.parametrize("arc_length", [9, 12])
def test_both_scores_follow_the_definition_on_fine_values_beyond_the_range(device, arc_length, score):
    image = np.random.default_rng(1).integers(-20_000, 90_000, (80, 131)) / 256
    options = {"threshold": 30.5, "arc_length": arc_length, "score": score}
    corners = tp.FAST(**options).extract(image, value_range=(0, 255), device=device)
    assert rows_of(corners) == by_definition(image, **options) != []


@pytest.mark.parametrize("options", [{"score": "sad"}, {"threshold": 20.75}, {"threshold": 255}])
def test_uint8_follows_the_definition(device, options):
    assert rows_of(tp.FAST(**options).extract(NOISE, device=device)) == by_definition(NOISE, **options)


@pytest.mark.parametrize("border", [4, 17, 48, 49, 1000])
def test_a_border_only_drops_points(device, border):
    inside = [row for row in by_definition(NOISE) if min(row[0], row[1], 149 - row[0], 96 - row[1]) >= border]
    assert rows_of(tp.FAST(border=border).extract(NOISE, device=device)) == inside


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float64, bool])
def test_two_bright_squares_have_eight_corners(device, dtype):
    image = np.zeros((60, 90), dtype)
    image[10:25, 10:25] = image[30:50, 50:70] = 200
    found = tp.FAST(nonmax=False).extract(image, device=device).xy
    ends = [((10, 24), (10, 24)), ((50, 69), (30, 49))]
    corners = np.array([(x, y) for xs, ys in ends for x in xs for y in ys])
    distances = np.linalg.norm(found[:, None] - corners, axis=2)
    assert (distances.min(axis=0) == 0).all()
    assert (distances.min(axis=1) <= 2).all()


def test_it_has_no_descriptors():
    corners = tp.FAST().extract(NOISE, device="cpu")
    assert (corners.kind, corners.metric, corners.descriptors) == ("fast", None, None)
    with pytest.raises(tp.InputError, match="no descriptors"):
        tp.FAST().describe(NOISE, corners, device="cpu")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("threshold", -1),
        ("arc_length", 8),
        ("arc_length", 17),
        ("nonmax", 1),
        ("score", "sum"),
        ("border", 2),
    ],
)
def test_a_bad_option_is_named(name, value):
    with pytest.raises(tp.InputError, match=name):
        tp.FAST(**{name: value})


def test_a_frame_with_few_corners_may_follow_one_that_reached_the_limit(gpu_device):
    busy, plain = texture(64, 64), np.zeros((64, 64), np.uint8)
    plain[20, 30] = 255
    fast = tp.FAST(threshold=5, max_features=10)
    found = [fast.extract(image, device=gpu_device).xy.tolist() for image in (busy, busy, plain, busy)]
    assert len(found[0]) == 10
    assert found == [found[0], found[0], [[30, 20]], found[0]]
