import pickle
from itertools import pairwise

import cv2
import numpy as np
import pytest
from PIL import Image

import tiepoint as tp
from benchmarks.homographies import corners, distances, mapped
from benchmarks.oxford import SCENES
from support import data_path, texture
from tiepoint.geometry.find import FINDERS, MODELS
from tiepoint.pipelines.registration import convincing
from tiepoint.two_view.pair import fit_of, fit_options


def fit_matches(matches, model, threshold, seed, device):
    options = fit_options(MODELS[model], threshold, seed)
    return convincing(matches, fit_of(matches, MODELS[model], options, device))


TRUTH = np.array([[0.9, -0.25, 50], [0.2, 0.95, -20], [2e-4, -1e-4, 1]])
A = texture(240, 320)
B = cv2.warpPerspective(A, TRUTH, (300, 260))


def corner_error(matrix, truth, shape):
    return distances(matrix, truth, corners(shape)).mean()


def test_a_known_homography_is_found(device):
    result = tp.register(A, B, device=device)
    assert corner_error(result.fit.matrix, TRUTH, A.shape) < 0.05
    assert (result.features_a.image_shape, result.features_b.image_shape) == (A.shape, B.shape)
    np.testing.assert_array_equal(result.matches.xy_b, result.features_b.xy[result.matches.pairs[:, 1]])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).fit.matrix, result.fit.matrix)


@pytest.mark.parametrize("model", ["affine", "similarity"])
def test_a_simpler_model_is_found(model):
    truth = np.array([[0.9, -0.25, 50], [0.25, 0.9, -20], [0, 0, 1]])
    fit = tp.register(A, cv2.warpPerspective(A, truth, (300, 260)), model=model).fit
    assert (fit.model, fit.threshold) == (model, 3) and corner_error(fit.matrix, truth, A.shape) < 0.05


def test_a_scene_with_depth_needs_a_fundamental_matrix():
    views = [data_path(f"sfm/fountain-P11/000{view}.jpg") for view in (4, 5)]
    fit = tp.register(*views, model="fundamental").fit
    assert fit.threshold == 1 and fit.inliers.mean() > 0.9 > tp.register(*views).fit.inliers.mean()


def test_paths_give_what_arrays_give(tmp_path):
    Image.fromarray(A).save(tmp_path / "a.png")
    Image.fromarray(B).save(tmp_path / "b.tif")
    from_files = tp.register(tmp_path / "a.png", str(tmp_path / "b.tif"))
    np.testing.assert_array_equal(from_files.fit.matrix, tp.register(A, B).fit.matrix)


def test_options_reach_their_stages():
    result = tp.register(A, B, features=tp.SIFT(max_features=200), ratio=0.5, threshold=0.2)
    matches, fit = result.matches, result.fit
    assert len(result.features_a) == 200 and matches.ratio.max() < 0.5
    errors = np.linalg.norm(mapped(fit.matrix, matches.xy_a) - matches.xy_b, axis=1)
    np.testing.assert_array_equal(fit.inliers, errors <= 0.2)


@pytest.mark.parametrize(
    "other", [texture(240, 320, 1), np.zeros((50, 50), np.uint8)], ids=["other", "blank"]
)
def test_unrelated_images_have_no_fit(device, other):
    with pytest.raises(tp.NoFitError):
        tp.register(A, other, features=tp.SIFT(max_features=500), device=device)


def test_fifteen_inliers_are_needed():
    xy = np.random.default_rng(0).uniform(0, 500, (15, 2))
    points = tp.Features(xy, descriptors=np.eye(15, dtype=np.uint8), metric="l2")
    options = {"model": "homography", "threshold": 3.0, "seed": 0, "device": "cpu"}
    assert fit_matches(tp.match(points, points), **options).inliers.all()
    with pytest.raises(tp.NoFitError, match=r"14.* 15 must"):
        fit_matches(tp.match(points[1:], points), **options)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"features": "sift"}, "extractor"),
        ({"features": tp.SIFT}, "extractor"),
        ({"model": "x"}, "'homography'"),
    ],
)
def test_bad_options(options, reason):
    with pytest.raises(tp.InputError, match=reason):
        tp.register(A, B, **options)


def test_an_unusable_image_is_named(tmp_path):
    Image.fromarray(np.full((9, 9), np.nan, np.float32)).save(tmp_path / "holes.tif")
    with pytest.raises(tp.InputError, match=r"holes\.tif: the pixel at x=0, y=0"):
        tp.register(tmp_path / "holes.tif", B, device="cpu")
    with pytest.raises(tp.InputError, match="image_b: image must have the shape"):
        tp.register(A, B[0], device="cpu")


def test_gpu_arrays_stay_there(cupy):
    result = tp.register(cupy.asarray(A), cupy.asarray(B))
    assert isinstance(result.matches.pairs, cupy.ndarray)
    assert corner_error(cupy.asnumpy(result.fit.matrix), TRUTH, A.shape) < 0.05


def test_oxford_corner_errors(device):
    # graf 5 and 6 are beyond SIFT's range of viewpoints, and the published matrix of boat 6 is 11 px off.
    errors = {}
    for scene, last in {"graf": 4, "boat": 5, "leuven": 6, "bikes": 6}.items():
        folder = data_path(f"oxford/{scene}")
        for view in range(2, last + 1):
            result = tp.register(folder / "img1.png", folder / f"img{view}.png", device=device)
            truth = np.loadtxt(folder / f"H1to{view}.txt")
            errors[scene, view] = corner_error(result.fit.matrix, truth, result.features_a.image_shape)
    assert len(errors) == 17 and max(errors.values()) <= 5, errors


def test_unrelated_photos_have_no_fit(device):
    photos = [tp.read_image(data_path(f"oxford/{scene}/img1.png")) for scene in SCENES]
    features = [tp.SIFT().extract(photo, device=device) for photo in photos]
    for a, b in pairwise([*features, features[0]]):
        matches = tp.match(a, b, device=device)
        for model, find in FINDERS.items():
            with pytest.raises(tp.NoFitError):
                fit_matches(matches, model=model, threshold=None, seed=0, device=device)
            with pytest.raises(tp.NoFitError, match="chance"):
                find(matches.xy_a, matches.xy_b, device=device)
