"""Captions and watermarks."""

import numpy as np
import pytest

import tiepoint as tp
from album import contents, render, save, stored_points
from support import texture
from tiepoint.pipelines.collection import settings

LOGO = texture(50, 200, 77)
FEATURES = tp.SIFT(max_features=1500)


def stamped(image, corner=np.s_[-50:, -200:]):
    image = image.copy()
    image[corner] = LOGO
    return image


@pytest.mark.parametrize("corner", [np.s_[-50:, -200:], np.s_[110:160, 40:240]], ids=["corner", "within"])
def test_unrelated_photos_with_one_logo_make_no_pair(tmp_path, collect, monkeypatch, corner):
    for seed, shape in enumerate([(240, 320), (240, 320), (320, 260)]):
        save(tmp_path / f"photos/{seed}.png", stamped(texture(*shape, seed), corner))
    assert not len(collect(features=FEATURES).pairs)
    monkeypatch.setitem(settings.LATER, "ignore_overlays", settings.Later(False, False))
    assert len(collect("as before", features=FEATURES).pairs) == 3


def test_a_scene_is_found_beside_a_logo_that_has_more_matches(tmp_path, collect):
    scene = texture(110, 110, 5)
    for seed, (top, left) in enumerate([(10, 20), (40, 170)]):
        image = stamped(texture(240, 320, seed))
        image[top : top + 80, left : left + 80] = np.rot90(scene[:80, :80], seed)
        save(tmp_path / f"photos/{seed}.png", image)
    collection = collect(features=FEATURES)
    ((_, _, _, blob, *_),) = contents(collection.database)["two_view_geometries"]
    rows = np.frombuffer(blob, np.uint32).reshape(-1, 2).T
    a, b = (points[row, :2] for points, row in zip(stored_points(collection.database), rows, strict=True))
    errors = np.hypot(b[:, 0] - 170 - (a[:, 1] - 10), b[:, 1] - 40 - (99 - a[:, 0]))
    assert (errors < 2).mean() > 0.9


def test_a_fixed_camera_and_a_crop_are_no_overlays(tmp_path, collect):
    for name, image in {"a": render(0), "b": render(0) // 2, "c": render(0)[:130, :150]}.items():
        save(tmp_path / f"photos/{name}.png", image)
    assert len(collect(features=FEATURES).pairs) == 3
