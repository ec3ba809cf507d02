import cv2 as real
import numpy as np
import pytest
from scipy.spatial import KDTree

from support import texture
from tiepoint.compat import cv2

pytestmark = pytest.mark.usefixtures("on_cpu")

IMAGE = texture(240, 320)
DESCRIBERS = ["SIFT", "ORB", "AKAZE"]


def theirs(name, *options, **named):
    """OpenCV 5 has AKAZE only among its contrib modules."""
    create = getattr(real, f"{name}_create", None)
    create = create or getattr(getattr(real, "xfeatures2d", None), f"{name}_create", None)
    return create(*options, **named) if create else pytest.skip(f"this OpenCV has no {name}")


def ours(name, *options, **named):
    return getattr(cv2, f"{name}_create")(*options, **named)


def table(keypoints):
    return np.array([(*k.pt, k.size, k.angle, k.response, k.octave, k.class_id) for k in keypoints])


def partners(found, expected):
    """The rows of two tables of keypoints that are the same in place, size and angle."""
    scale = [1, 1, 1, 0.1]
    distances, rows = KDTree(found[:, :4] * scale).query(expected[:, :4] * scale)
    return rows[distances < 2], np.flatnonzero(distances < 2)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SIFT", ()),
        ("SIFT", (300, 4, 0.06, 8, 1.4)),
        ("ORB", ()),
        ("ORB", (300, 1.3, 4, 20, 0, 3, cv2.ORB_FAST_SCORE, 31, 25)),
        ("AKAZE", ()),
        ("AKAZE", (cv2.AKAZE_DESCRIPTOR_MLDB, 0, 3, 0.002, 4, 4, cv2.KAZE_DIFF_CHARBONNIER)),
    ],
)
def test_features_are_opencvs_and_match_them(name, options):
    detector, peer = ours(name, *options), theirs(name, *options)
    (keypoints, rows), (expected, expected_rows) = (d.detectAndCompute(IMAGE, None) for d in (detector, peer))
    assert type(keypoints) is tuple and type(keypoints[0]) is real.KeyPoint
    assert (rows.dtype, rows.shape) == (expected_rows.dtype, (len(keypoints), expected_rows.shape[1]))
    assert len(keypoints) == pytest.approx(len(expected), rel=0.2)

    here, there = partners(table(keypoints), table(expected))
    assert len(here) > 0.65 * len(expected)
    a, b = table(keypoints)[here], table(expected)[there]
    assert np.median(a[:, 4] / b[:, 4]) == pytest.approx(1, abs=0.02)
    assert np.mean(a[:, 5].astype(int) & 0xFFFF == b[:, 5].astype(int) & 0xFFFF) > 0.9
    assert np.median(np.abs(a[:, 5] // 65536 - b[:, 5] // 65536)) < 8  # SIFT's offset within the layer
    assert np.mean(a[:, 6] == b[:, 6]) > 0.95
    nearest = real.BFMatcher(peer.defaultNorm()).match(expected_rows[there], rows)
    assert np.mean([match.trainIdx for match in nearest] == here) > 0.95


@pytest.mark.parametrize("name", DESCRIBERS)
@pytest.mark.parametrize("finder", [ours, theirs])
def test_both_libraries_describe_the_keypoints_of_either_alike(name, finder):
    given = sorted(finder(name).detect(IMAGE), key=lambda point: point.octave)
    (keypoints, rows), (expected, expected_rows) = (
        make(name).compute(IMAGE, given) for make in (ours, theirs)
    )
    np.testing.assert_array_equal(table(keypoints), table(expected))
    nearest = real.BFMatcher(theirs(name).defaultNorm()).match(rows, expected_rows)
    assert np.mean([match.trainIdx == match.queryIdx for match in nearest]) > 0.98


@pytest.mark.parametrize("name", DESCRIBERS)
def test_detect_then_compute_is_detect_and_compute(name, on_device):
    detector = ours(name)
    keypoints, rows = detector.compute(image=IMAGE, keypoints=detector.detect(image=IMAGE, mask=None))
    expected, expected_rows = detector.detectAndCompute(image=IMAGE, mask=None)
    np.testing.assert_array_equal(table(keypoints), table(expected))
    np.testing.assert_array_equal(rows, expected_rows)


def test_orb_describes_other_keypoints_at_their_octave_and_drops_those_at_the_border():
    given = [real.KeyPoint(*k.pt, 90, 20) for k in theirs("FastFeatureDetector", 20).detect(IMAGE)]
    (keypoints, rows), (expected, expected_rows) = (m("ORB").compute(IMAGE, given) for m in (ours, theirs))
    assert 0 < len(keypoints) < len(given)
    np.testing.assert_array_equal(table(keypoints), table(expected))
    assert np.unpackbits(rows ^ expected_rows, axis=1).sum(axis=1).mean() < 0.02
    with pytest.raises(cv2.error, match="octave"):
        ours("ORB").compute(IMAGE, theirs("SIFT").detect(IMAGE))


@pytest.mark.parametrize("options", [(), (25, False), (5, 1, cv2.FAST_FEATURE_DETECTOR_TYPE_9_16)])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_fast_is_exactly_opencvs_in_grey_bgr_and_bgra(options, channels, on_device):
    image = np.dstack([texture(240, 320, seed) for seed in range(channels)])
    mask = (texture(240, 320, 9) > 128).astype(np.uint8)
    found, expected = (make("FastFeatureDetector", *options).detect(image, mask) for make in (ours, theirs))
    assert len(found) > 10
    np.testing.assert_array_equal(table(found), table(expected))


@pytest.mark.parametrize("name", DESCRIBERS)
def test_masks_and_lists_of_images(name):
    detector, mask = ours(name), np.zeros((240, 320, 1), np.uint8)
    mask[:, 160:] = 255
    right, nothing = detector.detect([IMAGE, IMAGE * 0], [mask, None])
    assert table(right)[:, 0].min() >= 159.5 and nothing == ()
    keypoints, (rows, no_rows) = detector.compute(images=[IMAGE, IMAGE], keypoints=[right, nothing])
    assert keypoints == (right, ()) and no_rows is None
    np.testing.assert_array_equal(rows, detector.detectAndCompute(IMAGE, mask)[1])
    assert detector.detectAndCompute(IMAGE * 0, None) == ((), None)
    assert detector.detect(None) == ()


def test_counts_are_unlimited_unless_given():
    noise = np.random.default_rng(0).integers(0, 256, (190, 190), np.uint8).repeat(3, 0).repeat(3, 1)
    assert len(ours("SIFT", contrastThreshold=0.01, sigma=1.2).detect(noise)) > 8192
    assert (
        len(ours("SIFT", nfeatures=50).detect(IMAGE)) == len(ours("AKAZE", max_points=50).detect(IMAGE)) == 50
    )


def test_sift_gives_bytes_if_asked_and_fills_an_output_array():
    floats = ours("SIFT", 50).detectAndCompute(IMAGE, None)[1]
    output = np.empty((50, 128), np.uint8)
    for detector in (
        ours("SIFT", 50, 3, 0.04, 10, 1.6, cv2.CV_8U, True),
        ours("SIFT", 50, 3, 0.04, 10, 1.6, cv2.CV_8U, enable_precise_upscale=True),
        ours("SIFT", 50, descriptorType=cv2.CV_8U),
    ):
        assert detector.detectAndCompute(IMAGE, None, output)[1] is output
        np.testing.assert_array_equal(output, floats)


def test_akaze_takes_opencvs_ranges_of_deeper_images():
    expected = table(ours("AKAZE").detect(IMAGE))
    for image in (IMAGE.astype(np.uint16) * 257, IMAGE / np.float32(255)):
        np.testing.assert_allclose(table(ours("AKAZE").detect(image)), expected)


@pytest.mark.parametrize("name", [*DESCRIBERS, "FastFeatureDetector"])
def test_every_getter_gives_opencvs_default_and_has_its_setter(name):
    detector, peer = getattr(cv2, name).create(), theirs(name)
    for method in dir(peer):
        if method.startswith(("get", "descriptor", "default")):
            assert getattr(detector, method)() == pytest.approx(getattr(peer, method)())
        elif method.startswith("set"):
            getattr(detector, method)(getattr(peer, f"g{method[1:]}")())


def test_a_setter_takes_effect_unless_it_is_refused():
    orb = ours("ORB")
    orb.setMaxFeatures(20)
    with pytest.raises(cv2.error, match="patchSize"):
        orb.setPatchSize(None)
    assert (len(orb.detect(IMAGE)), orb.getMaxFeatures(), orb.getPatchSize()) == (20, 20, 31)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ours("SIFT").detectAndCompute(None, None), "imread"),
        (lambda: ours("SIFT").detect(IMAGE / 255), "must be uint8"),
        (lambda: ours("SIFT").detect(np.dstack([IMAGE, IMAGE])), "2 channels"),
        (lambda: ours("SIFT").detect(IMAGE, IMAGE[1:]), "mask"),
        (lambda: ours("SIFT").detect([IMAGE, IMAGE], [IMAGE]), "each of the 2 images"),
        (lambda: ours("SIFT").compute(IMAGE, [(1, 2)]), "KeyPoint"),
        (lambda: ours("FastFeatureDetector").detectAndCompute(IMAGE, None), "no descriptors"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(cv2.error, match=cause):
        call()
