"""Stages that are joined on a GPU give what the separate calls give, without the trips between them."""

import numpy as np
import pytest

import tiepoint as tp
from results import assert_same
from support import counted_transfers, texture
from tiepoint.devices.call import to_host
from tiepoint.features.sift.gpu import SiftPlan
from tiepoint.geometry.find import FINDERS, MODELS
from tiepoint.two_view.many import match_and_fit_many
from tiepoint.two_view.pair import fit_options

SCENE = texture(260, 340)
A, B = SCENE[:240, :320], SCENE[13:, 9:]


def in_separate_calls(a, b, extractor, model, device):
    """The CPU's features and matches, and the device's own fit, whose last digits may differ."""
    features = extractor.extract(a, device="cpu"), extractor.extract(b, device="cpu")
    matches = tp.match(*features, device="cpu")
    return (
        *features,
        matches,
        FINDERS[model](matches.xy_a, matches.xy_b, quality=-matches.ratio, device=device),
    )


def assert_as_separate_calls(found, *arguments):
    *records, steps = vars(found).values()
    assert steps == ("plain",)
    for ours, expected in zip(records, in_separate_calls(*arguments), strict=True):
        assert_same(ours, expected)


@pytest.mark.parametrize(
    ("extractor", "model"),
    [
        (tp.SIFT(), "homography"),
        (tp.SIFT(max_features=300), "fundamental"),
        (tp.ORB(max_features=500), "affine"),
        (tp.AKAZE(), "similarity"),
        (tp.SIFT(max_features=None), "homography"),
    ],
)
def test_register_is_the_separate_calls_and_keeps_its_results(gpu_device, extractor, model):
    pairs = [(A, B), (A[::-1], B[::-1]), (A[:, ::-1], B[:, ::-1])]
    results = [tp.register(*pair, features=extractor, model=model, device=gpu_device) for pair in pairs]
    for found, pair in zip(results, pairs, strict=True):
        assert_as_separate_calls(found, *pair, extractor, model, gpu_device)


def test_register_makes_room_for_more_candidates(gpu_device, monkeypatch):
    tp.release_memory()
    monkeypatch.setattr(SiftPlan, "usual_candidates", lambda _: 64)
    assert_as_separate_calls(tp.register(A, B, device=gpu_device), A, B, tp.SIFT(), "homography", gpu_device)
    tp.release_memory()


@pytest.mark.parametrize("blank", [0, 1])
def test_a_blank_image_after_a_rich_one_has_no_matches(gpu_device, blank):
    tp.register(A, B, device=gpu_device)
    with pytest.raises(tp.NoFitError, match="there are 0 matches"):
        tp.register(*(image * (side != blank) for side, image in enumerate((A, B))), device=gpu_device)


def test_an_unusable_image_is_named(gpu_device):
    with pytest.raises(tp.InputError, match=r"image_b.*NaN"):
        tp.register(A, np.where(B > 200, np.nan, B), device=gpu_device)


def test_arrays_on_the_card_are_answered_there(cupy):
    results = [tp.register(cupy.asarray(a), cupy.asarray(b)) for a, b in [(A, B), (A[::-1], B[::-1])] * 2]
    for found in results[::2]:
        arrays = found.features_a.xy, found.features_b.descriptors, found.matches.pairs, found.fit.matrix
        assert all(isinstance(array, cupy.ndarray) for array in arrays)
        a, b, matches, fit = in_separate_calls(A, B, tp.SIFT(), "homography", "cuda")
        for ours, expected in zip(arrays, (a.xy, b.descriptors, matches.pairs, fit.matrix), strict=True):
            np.testing.assert_array_equal(to_host(ours), expected)


def test_a_warm_register_uploads_each_image_then_downloads_and_waits_once(gpu_device, monkeypatch):
    counts = counted_transfers(monkeypatch, gpu_device)
    for _ in range(3):
        counts.clear()
        found = tp.register(A, B, device=gpu_device)
    tp.release_memory()
    assert found.fit.inliers.sum() > 100
    assert counts == {"uploads": 2, "downloads": 1, "waits": 1}


def test_many_pairs_are_matched_and_fitted_as_one_by_one(device, monkeypatch):
    monkeypatch.setattr("tiepoint.matching.gpu.many.BATCH_PAIRS", 3)
    images = A, B, texture(120, 160, 5), np.zeros((50, 50), np.uint8), SCENE[30:, 40:]
    features = [tp.SIFT(max_features=400).extract(image, device="cpu") for image in images]
    pairs, model = [(i, j) for i in range(5) for j in range(i)], MODELS["fundamental"]
    found = [
        (tp.Matches(*(column[part] for column in vars(batch.matches).values())), fit)
        for batch in match_and_fit_many(features, pairs, 0.8, model, fit_options(model), device)
        for part, fit in zip(batch.parts(), batch.fits, strict=True)
    ]
    assert [pair for pair, (_, fit) in zip(pairs, found, strict=True) if fit] == [(1, 0), (4, 0), (4, 1)]
    for (i, j), (matches, fit) in zip(pairs, found, strict=True):
        assert_same(matches, tp.match(features[i], features[j], device="cpu"))
        if fit:
            assert_same(
                fit, tp.find_fundamental(matches.xy_a, matches.xy_b, quality=-matches.ratio, device=device)
            )
