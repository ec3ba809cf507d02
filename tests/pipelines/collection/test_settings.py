"""A database keeps its settings when the defaults change, and its features when those of matching do."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import tiepoint as tp
from album import contents, oriented, render, save, save_strip, stored_points
from tiepoint.cli import main
from tiepoint.pipelines.collection import settings

STORED = Path(__file__).parents[2] / "stored"


def test_a_database_of_the_first_release_goes_on_as_it_was(tmp_path, collect):
    photos = shutil.copytree(STORED / "photos", tmp_path / "photos")
    before = contents(database := shutil.copy(STORED / "colmap_1.db", tmp_path / "scene.db"))
    command = ["collect", str(photos), "--database", str(database), "--max-features", "40"]
    assert main([*command, "--ranking", "scale", "--pairs", "retrieval"]) == 0
    after = contents(database)
    for tables in (before, after):  # copying has changed the files' times
        tables["tiepoint_images"] = [row[:3] + row[4:] for row in tables["tiepoint_images"]]
    assert after == before
    # That release did not turn photos.
    save(photos / "2.png", tp.read_image(photos / "0.png"), exif=oriented(6))
    assert collect().extracted == 1
    np.testing.assert_array_equal(
        stored_points(database)[2][:, :2],
        tp.SIFT(max_features=40).extract(tp.read_image(photos / "0.png")).xy,
    )
    assert contents(database)["tiepoint_settings"] == before["tiepoint_settings"]


def test_new_defaults_are_for_new_databases(tmp_path, collect, monkeypatch):
    photos = save_strip(tmp_path / "photos", 2)
    command = ["collect", str(photos), "--database", str(tmp_path / "scene.db"), "--spread", "2"]
    assert main(command) == 0
    before = contents(tmp_path / "scene.db")
    monkeypatch.setattr(settings, "DEFAULT_FEATURES", tp.SIFT(max_features=30))
    assert main(command) == 0
    assert contents(collect().database) == before
    assert collect(overwrite=True).features.tolist() == [30, 30]


def test_an_option_that_a_database_lacks_had_its_old_value():
    given = {"max_size": None, "ratio": 1, "threshold": 1, "seed": 0, "cameras": "each", "camera_model": ""}
    old = {**given, "features": "sift", "colmap": False}
    new = settings.Settings(
        features=tp.SIFT(upsample=True), colmap=False, **given, **settings.later_settings({})
    )
    assert new.changes(old).keys() == {"features.upsample", *settings.LATER}


@pytest.mark.parametrize("change", [{"ratio": 0.5}, {"threshold": 0.1}, {"seed": 1}], ids=str)
def test_another_setting_of_matching_keeps_the_features(tmp_path, collect, change):
    save_strip(tmp_path / "photos", 4)
    before = contents(collect(pairs="retrieval").database)
    changed = collect(pairs="retrieval", **change)
    assert (changed.extracted, changed.matched) == (0, 6)
    assert (
        before
        != contents(changed.database)
        == contents(collect("fresh", pairs="retrieval", **change).database)
    )
    assert collect(pairs="retrieval", **change).matched == 0


@pytest.mark.parametrize(("orientation", "turns"), [(6, 1), (3, 2), (8, 3)])
def test_photos_are_upright_for_extraction(tmp_path, collect, orientation, turns):
    upright = render(0)[:120, :160]
    save(tmp_path / "photos/a.png", upright)
    save(tmp_path / "photos/b.png", np.rot90(upright, turns), exif=oriented(orientation))
    collection = collect(features=tp.AKAZE(upright=True))  # whose descriptors do not survive a turn
    assert collection.inliers[0] == collection.features[0] > 30
    a, b = stored_points(collection.database)
    places = np.rot90(np.mgrid[:120, :160][::-1].transpose(1, 2, 0), turns)
    x, y = np.rint(b[:, :2]).astype(int).T
    np.testing.assert_allclose(places[y, x], a[:, :2], atol=0.501)
    np.testing.assert_allclose(b[:, 3], (a[:, 3] - 90 * turns) % 360)
