"""`register` trying harder, and its masks, features and least number of inliers."""

import cv2
import numpy as np
import pytest
from scipy import ndimage

import tiepoint as tp
from benchmarks.homographies import corners, distances
from benchmarks.oxford import SCENES
from results import assert_same
from support import data_path, texture

SHEET = texture(300, 300)
SIFT = tp.SIFT(max_features=500)


def seen(tilt, degrees):
    """The sheet, squeezed along a direction, and the matrix that does it."""
    turn = np.vstack([cv2.getRotationMatrix2D((149.5, 149.5), degrees, 1), (0, 0, 1)])
    turned = ndimage.gaussian_filter1d(cv2.warpPerspective(SHEET, turn, (300, 300)), tilt / 2)
    return turned[:, ::tilt].copy(), np.diag([1 / tilt, 1, 1]) @ turn


(A, TO_A), (B, TO_B) = seen(3, 10), seen(2, 95)
TRUTH = TO_B @ np.linalg.inv(TO_A)


def error(found):
    return distances(found.fit.matrix, TRUTH, corners(A.shape) / 2 + (25, 75)).mean()


def test_a_steep_pair_takes_simulated_views(device):
    with pytest.raises(tp.NoFitError):
        tp.register(A, B, features=SIFT, effort="fast", device=device)
    found = tp.register(A, B, features=SIFT, device=device)
    assert found.steps == ("plain", "tilts to 4", "rectified") and error(found) < 0.5
    np.testing.assert_array_equal(found.matches.xy_b, found.features_b.xy[found.matches.pairs[:, 1]])


def test_an_easy_pair_takes_one_pass_unless_thorough():
    options = {"image_a": SHEET[:70, :80], "image_b": SHEET[7:77, 5:75], "device": "cpu"}
    fast, thorough = (tp.register(**options, effort=effort) for effort in ("fast", "thorough"))
    assert_same(tp.register(**options), fast)
    assert (fast.steps, thorough.steps) == (("plain",), ("plain", "tilts to 8", "rectified"))
    assert thorough.fit.inliers.sum() > fast.fit.inliers.sum()
    assert (
        distances(thorough.fit.matrix, np.eye(3) - np.outer((5, 7, 0), (0, 0, 1)), corners((70, 70))).max()
        < 0.3
    )


def test_features_stand_for_either_image_and_tilted_for_the_extractor():
    tilted = tp.Tilted(SIFT)
    expected = tp.register(A, B, features=tilted, device="cpu")
    assert expected.steps == ("plain",) and error(expected) < 1
    assert_same(tp.register(expected.features_a, expected.features_b, device="cpu"), expected)
    assert_same(tp.register(A, expected.features_b, features=tilted, device="cpu"), expected)


def test_refining_tightens_the_fit(device):
    truth = np.array([[0.9, -0.25, 40], [0.2, 0.95, -10], [2e-4, -1e-4, 1]])
    a, b = SHEET[:150, :150], cv2.warpPerspective(SHEET, truth, (150, 150), flags=cv2.INTER_CUBIC)
    plain, refined = (tp.register(a, b, features=SIFT, refine=flag, device=device) for flag in (False, True))
    assert refined.steps == ("plain", "refined") and refined.fit.rms < plain.fit.rms / 4
    assert distances(refined.fit.matrix, truth, corners(a.shape)).max() < 0.05
    with pytest.raises(tp.InputError, match="refine needs both images"):
        tp.register(plain.features_a, b, refine=True)


def test_a_fit_stands_if_its_patches_cannot_be_aligned():
    strip = SHEET[:22]  # narrower than a patch
    found = tp.register(strip, strip[:, 9:], model="similarity", refine=True, device="cpu")
    assert found.steps == ("plain",) and found.fit.matrix[0, 2] == pytest.approx(-9, abs=0.2)


def test_masks_hold_in_every_pass():
    mask_a, mask_b = np.zeros(A.shape, bool), np.zeros(B.shape, bool)
    mask_a[:200], mask_b[:, 30:] = True, True
    found = tp.register(A, B, features=SIFT, mask_a=mask_a, mask_b=mask_b, device="cpu")
    assert len(found.steps) > 1 and error(found) < 1
    assert found.features_a.xy[:, 1].max() < 203 and found.features_b.xy[:, 0].min() > 27
    with pytest.raises(tp.InputError, match="mask_b needs an image"):
        tp.register(A, found.features_b, mask_b=mask_b)


@pytest.mark.parametrize(("model", "least"), [("similarity", 9), ("affine", 12), ("homography", 15)])
def test_the_least_number_of_inliers_suits_the_model_and_can_be_set(model, least):
    xy = np.random.default_rng(0).uniform(0, 500, (least, 2))
    points = tp.Features(xy, descriptors=np.eye(least, dtype=np.uint8), metric="l2")
    assert tp.register(points, points, model=model).fit.inliers.all()
    assert tp.register(points[1:], points, model=model, min_inliers=least - 1).fit.inliers.all()
    with pytest.raises(tp.NoFitError, match=f"{least} must"):
        tp.register(points[1:], points, model=model)


@pytest.mark.parametrize("options", [{"effort": "hard"}, {"min_inliers": 3}, {"mask_a": B}])
def test_bad_options_are_named(options):
    with pytest.raises(tp.InputError, match=next(iter(options)).removesuffix("_a")):
        tp.register(A, B, **options, device="cpu")


def test_the_steepest_graffiti_is_registered():
    graf = data_path("oxford/graf")
    found = tp.register(graf / "img1.png", graf / "img6.png", features=SIFT, device="cpu")
    assert distances(found.fit.matrix, np.loadtxt(graf / "H1to6.txt"), corners((640, 800))).mean() < 5


@pytest.mark.parametrize(("first", "model"), list(enumerate(["homography", "similarity", "fundamental"])))
def test_trying_harder_finds_nothing_in_unrelated_photos(first, model):
    photos = [tp.read_image(data_path(f"oxford/{scene}/img1.png"))[::3, ::3] for scene in SCENES]
    with pytest.raises(tp.NoFitError, match="simulated views did no better"):
        tp.register(*photos[first : first + 2], features=SIFT, model=model, device="cpu")
