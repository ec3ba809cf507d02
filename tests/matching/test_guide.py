"""Guided matching against its definition, and on photographs."""

from contextlib import suppress
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tiepoint as tp
from benchmarks.oxford import SCENES, count_right
from brute_force import related_sets, rows, true_distances, true_pairs
from geometry import scenes
from support import data_path

MATRICES = {
    "homography": [[0.9, 0.1, 5], [-0.1, 1.1, -3], [1e-3, -5e-4, 1]],
    "affine": [[0.9, 0.2, 5], [-0.1, 1.1, -3], [0, 0, 1]],
    "rigid": [[0.96, -0.28, 9], [0.28, 0.96, 2], [0, 0, 1]],
    "translation": [[1, 0, 9], [0, 1, 2], [0, 0, 1]],
    "similarity": [[0.8, -0.1, 9], [0.1, 0.8, 2], [0, 0, 1]],
    "fundamental": [[0, -1e-5, 2e-3], [2e-5, 0, -9e-3], [-3e-3, 8e-3, 0.1]],
}


def guide(model="homography", matrix=MATRICES["homography"], threshold=3):
    return SimpleNamespace(model=model, matrix=matrix, threshold=threshold)


def errors(model, matrix, xy_a, xy_b):
    """(N, M) transfer errors or Sampson distances."""
    every_pair = xy_a.repeat(len(xy_b), axis=0), np.tile(xy_b, (len(xy_a), 1))
    return scenes.errors(model, matrix, *every_pair).reshape(len(xy_a), -1)


@pytest.mark.parametrize("model", MATRICES)
@pytest.mark.parametrize(("metric", "dtype"), [("l2", "uint8"), ("hamming", "uint8"), ("l1", "float32")])
@pytest.mark.parametrize("origin", [0, 5_000_000])
def test_only_pairs_that_agree_are_considered(device, model, metric, dtype, origin):
    random, shift = np.random.default_rng(0), np.array([[1, 0, origin], [0, 1, origin], [0, 0, 1]])
    a, b = (
        tp.Features(
            origin + 100 * random.random((len(each), 2)),
            descriptors=each[:, :32].astype(dtype),
            metric=metric,
        )
        for each in related_sets(300, 270)
    )
    matrix, back = np.array(MATRICES[model]), np.linalg.inv(shift)
    fit = guide(model, (back.T if model == "fundamental" else shift) @ matrix @ back, 3.1)
    agree = errors(model, matrix, a.xy - origin, b.xy - origin) <= fit.threshold
    for allowed in (None, rows(300, 270) < 200):
        distances = true_distances(
            a.descriptors, b.descriptors, metric, agree if allowed is None else agree & allowed
        )
        truth = true_pairs(distances, 0.95, lone_ratio=0)
        assert len(truth) > 20
        assert_array_equal(tp.match(a, b, ratio=0.95, guide=fit, allowed=allowed, device=device).pairs, truth)


def test_a_lone_candidate_passes_and_a_point_at_infinity_has_none(device):
    a = tp.Features([[0, 0], [-1, 0], [1, 90]], descriptors=rows(3, 32), metric="l2")
    fit = guide(matrix=[[1, 0, 0], [0, 1, 0], [1, 0, 1]], threshold=0.5)
    matches = tp.match(a, a, guide=fit, device=device)
    assert (matches.pairs.tolist(), matches.ratio.tolist()) == ([[0, 0]], [0])
    assert not len(tp.match(a, a[:1], guide=fit, device=device))
    assert not len(tp.match(a, a[:0], guide=fit, device=device))


@cache
def views(folder):
    sift = tp.SIFT(max_features=2048)
    return [sift.extract(tp.read_image(folder / f"img{view}.png"), device="cpu") for view in range(1, 7)]


def test_a_guide_finds_more_right_matches_at_a_higher_precision(device):
    right, total = np.zeros((2, 2))
    for scene in SCENES:
        folder = data_path(f"oxford/{scene}")
        a, *others = views(folder)
        for view, b in enumerate(others, 2):
            plain = guided = tp.match(a, b, device=device)
            with suppress(tp.NoFitError):
                guided = tp.match(
                    a, b, guide=tp.find_homography(plain.xy_a, plain.xy_b, device="cpu"), device=device
                )
            for which, matches in enumerate([plain, guided]):
                right[which] += count_right(matches, folder, view)
                total[which] += len(matches)
    assert right[1] > 1.1 * right[0]
    assert right[1] / total[1] > right[0] / total[0] + 0.04


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (np.eye(3), "must be a Fit"),
        (guide(model="essential"), "guide.model must be"),
        (guide(threshold=-1), "guide.threshold must be"),
        (guide(matrix=np.eye(2)), "guide.matrix must be"),
        (guide(matrix=np.full((3, 3), np.nan)), "guide.matrix must be"),
        (guide(), "needs positions"),
    ],
)
def test_bad_guides_are_refused(fit, message):
    with pytest.raises(tp.InputError, match=message):
        tp.match(rows(3), rows(3), metric="l2", guide=fit, device="cpu")
