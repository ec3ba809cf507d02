"""`Corners` against its definition and OpenCV. test_extractors.py has what holds for every extractor."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist
from scipy.special import erf

import tiepoint as tp
from results import assert_same
from support import texture

PHOTO = texture(203, 261)


def responses(image, block):
    x, y = (ndimage.sobel(image.astype(float), axis) / 8 for axis in (1, 0))
    tensor = np.array([[ndimage.uniform_filter(a * b, block) for a in (x, y)] for b in (x, y)])
    return np.linalg.eigvalsh(tensor.transpose(2, 3, 0, 1))[..., 0]


@pytest.mark.parametrize("block", [3, 7, 15])
def test_the_corners_are_the_peaks_of_the_smaller_eigenvalue(block):
    found = tp.Corners(max_features=None, min_distance=0, quality=0.1, block=block, subpixel=False).extract(
        PHOTO, device="cpu"
    )
    expected, border = responses(PHOTO, block), block // 2 + 2
    peaks = np.pad((expected == ndimage.maximum_filter(expected, 3))[border:-border, border:-border], border)
    peaks &= expected > 0.1 * expected[peaks].max()
    x, y = np.rint(found.xy).astype(int).T
    assert sorted(zip(y, x, strict=True)) == list(zip(*peaks.nonzero(), strict=True))
    np.testing.assert_allclose(found.response, expected[y, x], rtol=1e-5)


def test_a_larger_block_gives_the_same_bits(gpu_device):
    assert_same(*(tp.Corners(block=7).extract(PHOTO, device=device) for device in (gpu_device, "cpu")))


@pytest.mark.parametrize("distance", [2, 5, 7.5, 40, 2000])
def test_spacing_is_greedy_from_the_strongest(device, distance):
    options = {"max_features": None, "subpixel": False}
    kept = np.empty((0, 2), np.float32)
    for xy in tp.Corners(min_distance=0, **options).extract(PHOTO, device="cpu").xy:
        if (np.linalg.norm(kept - xy, axis=1) >= distance).all():
            kept = np.vstack([kept, xy])
    assert_same(tp.Corners(min_distance=distance, **options).extract(PHOTO, device=device).xy, kept)
    between = tp.Corners(min_distance=distance, max_features=None).extract(PHOTO, device=device)
    assert pdist(between.xy).min(initial=np.inf) >= distance
    # Each corner that was left out is near a kept one, by the distance to its pixel's square.
    everything = tp.Corners(min_distance=0, max_features=None).extract(PHOTO, device="cpu")
    assert KDTree(between.xy).query(everything.xy)[0].max() < distance + 2**0.5


def test_whole_pixels_are_opencvs_away_from_the_border():
    cv2 = pytest.importorskip("cv2")
    inner = np.pad(np.ones((197, 255), np.uint8), 3)
    expected = cv2.goodFeaturesToTrack(PHOTO, 300, 0.01, 8, mask=inner)
    assert_same(tp.Corners(max_features=300, subpixel=False).extract(PHOTO).xy, expected[:, 0])


@pytest.mark.parametrize(("kind", "tolerance"), [("crossing", 0.05), ("wedge", 0.35)])
def test_a_corner_is_placed_where_its_edges_meet(kind, tolerance):
    random, (y, x) = np.random.default_rng(0), np.indices((41, 41))
    for _ in range(20):
        corner, turn = 20 + random.random(2), np.exp(3j * random.random())
        turned = (x - corner[0] + 1j * (y - corner[1])) * turn
        u, v = erf(turned.real), erf(turned.imag)
        image = 128 + 100 * u * v if kind == "crossing" else 30 + 50 * (u + 1) * (v + 1)
        found = tp.Corners(max_features=1).extract(np.rint(image).astype(np.uint8), device="cpu")
        assert np.linalg.norm(found.xy[0] - corner) < tolerance


def test_a_straight_edge_and_a_ramp_have_no_corner(device):
    ramp = np.add.outer(np.arange(203.0), np.arange(261.0))
    for image in (ramp / 2, ramp > 200, np.indices(ramp.shape)[1] > 100):
        assert len(tp.Corners().extract(image, value_range=(0, 255), device=device)) == 0


@pytest.mark.parametrize("option", [{"block": 4}, {"block": 17}, {"quality": 2}, {"min_distance": -1}])
def test_a_bad_option_is_named(option):
    with pytest.raises(tp.InputError, match=next(iter(option))):
        tp.Corners(**option)
