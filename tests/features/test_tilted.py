"""Simulated views against SciPy's resampling, and pooled features against where things really are."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import tiepoint as tp
from results import assert_same
from support import texture
from tiepoint.features.sift.gpu import SiftPlan
from tiepoint.features.tilted.options import Squeezed
from tiepoint.features.tilted.tables import Squeeze

IMAGE = texture(121, 163)
SIFT = tp.SIFT(max_features=60)


def test_the_first_view_is_the_image_and_the_others_share_the_limit():
    pooled, plain = (
        tp.Tilted(SIFT, tilts=(2, 3)).extract(IMAGE, device="cpu"),
        SIFT.extract(IMAGE, device="cpu"),
    )
    assert (len(pooled), pooled.kind, pooled.image_shape) == (
        60 + 5 * 30 + 8 * 20,
        "tilted rootsift",
        (121, 163),
    )
    for column in ("xy", "size", "response", "descriptors"):
        assert_array_equal(getattr(pooled, column)[:60], getattr(plain, column))
    assert_allclose(pooled.angle[:60], plain.angle, atol=0.01)


@pytest.mark.parametrize("zoom", [0.4, 1, 1.5])
def test_every_view_finds_a_blob_where_it_is(zoom):
    y, x = np.mgrid[:200, :240]
    blob = np.exp(-((x - 131.3) ** 2 + (y - 92.6) ** 2) / 50)
    found = tp.Tilted(tp.SIFT(max_features=1), tilts=(1.5, 2), zoom=zoom).extract(blob, device="cpu")
    assert len(found) == 10 and np.median(np.abs(found.xy - (131.3, 92.6)), axis=0).max() < 0.15
    assert_allclose(found.size, 10, rtol=0.25)


def test_a_view_undoes_a_stretch_and_gives_the_original_points():
    turn = np.array([[0.8, -0.6], [0.6, 0.8]])
    stretch, shift = turn @ np.diag([3, 1]) @ turn.T, np.array([5, 5])
    stretched = ndimage.affine_transform(IMAGE, np.linalg.inv(stretch)[::-1, ::-1], -shift, (400, 520))
    view = Squeezed(tp.SIFT(), Squeeze(3, np.degrees(np.arctan2(0.6, 0.8)), 1))
    a, b = tp.SIFT().extract(IMAGE, device="cpu"), view.extract(stretched, device="cpu")
    rows_a, rows_b = tp.match(a, b, device="cpu").pairs.T
    a, b = a[rows_a], b[rows_b]
    assert len(a) > 100 and np.median(np.abs((a.xy + shift) @ stretch.T - b.xy)) < 0.3
    assert np.median(b.size / a.size) == pytest.approx(3**0.5, rel=0.05)
    x, y = stretch @ [np.cos(np.radians(a.angle)), np.sin(np.radians(a.angle))]
    assert np.median(np.abs((np.degrees(np.arctan2(y, x)) - b.angle + 180) % 360 - 180)) < 2


@pytest.mark.parametrize(
    ("extractor", "zoom"), [(SIFT, 0.7), (tp.ORB(max_features=40), 2), (tp.AKAZE(max_features=None), 1)]
)
def test_devices_agree_and_keep_to_the_mask(device, extractor, zoom):
    mask = np.arange(163) < np.arange(121)[:, None] + 40
    image, tilted = np.where(mask, IMAGE, np.nan), tp.Tilted(extractor, tilts=(1.5,), zoom=zoom)
    expected = tilted.extract(image, mask, device="cpu")
    x, y = expected.xy.T
    assert len(expected) > 50 and (x < y + 43).all() and x.min() > 0 and y.max() < 120
    for _ in range(3):  # a GPU records its second run
        assert_same(tilted.extract(image, mask, device=device), expected)


def test_devices_agree_on_a_filter_longer_than_a_groups_line(gpu_device):
    image = texture(90, 110).repeat(12, 0).repeat(12, 1)
    tilted = tp.Tilted(SIFT, tilts=(2,), zoom=0.08)
    expected = tilted.extract(image, device="cpu")
    assert len(expected) > 50
    assert_same(tilted.extract(image, device=gpu_device), expected)


def test_a_view_that_lacks_room_gets_it(gpu_device, monkeypatch):
    monkeypatch.setattr(SiftPlan, "usual_candidates", lambda plan: 8)
    tilted = tp.Tilted(tp.SIFT(max_features=61), tilts=(2,))
    for found in tilted.extract_many([IMAGE, IMAGE], device=gpu_device):
        assert_same(found, tilted.extract(IMAGE, device="cpu"))


@pytest.mark.parametrize("shape", [(0, 9), (1, 1), (2, 70)])
def test_a_tiny_image_has_no_features(device, shape):
    found = tp.Tilted(SIFT, tilts=(2,)).extract(np.zeros(shape, np.uint8), device=device)
    assert found.descriptors.shape == (0, 128)


def test_it_and_its_features_can_be_stored(tmp_path):
    tilted = tp.Tilted(SIFT, tilts=[2], zoom=0.5)
    assert pickle.loads(pickle.dumps(tilted)) == tilted and hash(tilted)
    tilted.extract(IMAGE, device="cpu").save(tmp_path / "pooled.npz")
    assert tp.Features.load(tmp_path / "pooled.npz").kind == "tilted rootsift"


@pytest.mark.parametrize(
    ("extractor", "options", "reason"),
    [
        (tp.FAST(), {}, "descriptors"),
        (tp.SIFT, {}, "must be an extractor"),
        (tp.Tilted(SIFT), {}, "tilted already"),
        (SIFT, {"tilts": 2}, r"such as \(2, 4\)"),
        (SIFT, {"tilts": (1, 2)}, "above 1"),
        (SIFT, {"zoom": 0}, "zoom"),
    ],
)
def test_bad_options(extractor, options, reason):
    with pytest.raises(tp.InputError, match=reason):
        tp.Tilted(extractor, **options)


def test_collect_refuses_it(tmp_path):
    with pytest.raises(tp.InputError, match="Tilted gives several"):
        tp.collect(tmp_path, tmp_path / "scene.db", features=tp.Tilted(SIFT))


def test_a_view_past_the_limit_is_refused(device):
    with pytest.raises(tp.InputError, match="lower zoom"):
        tp.Tilted(SIFT).extract(np.zeros((1, 100_000), np.uint8), device=device)
