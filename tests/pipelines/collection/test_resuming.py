"""Runs that are repeated, interrupted or given other files."""

import multiprocessing
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial

import numpy as np
import pytest

import tiepoint as tp
from album import contents, render, save, save_strip, save_views
from support import texture

pycolmap = pytest.importorskip("pycolmap")

# Many small transactions, so that an interruption is likely to fall within one.
RUN = """
import sys, tiepoint as tp
from tiepoint.pipelines.collection import run
run._BATCH_PHOTOS = run._BATCH_PAIRS = 2
tp.collect(sys.argv[1], sys.argv[2], device="cpu", progress=lambda *state: print(*state, flush=True))
"""


def by_name(collection):
    return collection.names, collection.pairs.tolist(), collection.inliers.tolist()


def test_only_new_and_changed_photos_cost_anything(tmp_path, collect):
    photos = save_views(tmp_path / "photos", [1, 2, 3])
    before = contents(collect().database)
    again = collect()
    assert (again.extracted, again.matched) == (0, 0) and contents(again.database) == before
    os.utime(photos / "2.png", (1, 1))
    save_views(photos, [0])
    added = collect()
    assert (added.extracted, added.matched) == (1, 3)
    save(photos / "1.png", render(4)[:280])
    changed = collect()
    assert (changed.extracted, changed.matched) == (1, 3)
    fresh = collect("fresh")
    assert by_name(changed) == by_name(fresh)
    counts = [{name: len(rows) for name, rows in contents(one.database).items()} for one in (changed, fresh)]
    assert counts[0] == counts[1]


def test_a_photo_that_has_gone_stays_until_it_is_pruned(tmp_path, collect):
    photos = save_views(tmp_path / "photos", range(3))
    collect(cameras="shared")
    (photos / "0.png").unlink()
    kept = collect(cameras="shared")
    assert kept.missing == ("0.png",) and len(kept.pairs) == 3
    pruned = collect(cameras="shared", prune=True)
    assert pruned.names == ("1.png", "2.png") and not pruned.missing
    with pycolmap.Database.open(pruned.database) as opened:
        assert (opened.num_images(), opened.num_frames(), opened.num_verified_image_pairs()) == (2, 2, 1)


def test_another_folder_with_the_same_names_is_refused(tmp_path, collect):
    save_strip(tmp_path / "photos", 2)
    before = contents(collect().database)
    with pytest.raises(tp.InputError, match="other photos under the same names"):
        collect(images=save_views(tmp_path / "next day", range(2)))
    assert contents(tmp_path / "scene.db") == before


def test_other_settings_are_refused_unless_overwriting(tmp_path, collect):
    save_strip(tmp_path / "photos", 2)
    before = contents(collect().database)
    with pytest.raises(tp.InputError, match=r"ratio = 0.8, not 0.7; features.max_features = 13000, not 99"):
        collect(ratio=0.7, features=tp.SIFT(max_features=99, ranking="contrast"))
    with pytest.raises(tp.InputError, match=r'features = "sift", not "orb"\).*--overwrite'):
        collect(features=tp.ORB())
    assert contents(tmp_path / "scene.db") == before
    assert collect(
        features=tp.SIFT(max_features=99, ranking="contrast"), overwrite=True
    ).features.tolist() == [99, 99]


def test_other_peoples_files_are_refused_unless_empty(tmp_path, collect):
    save_strip(tmp_path / "photos", 2)
    pycolmap.Database.open(tmp_path / "empty.db").close()
    assert collect("empty").extracted == 2
    with pycolmap.Database.open(tmp_path / "theirs.db") as theirs:
        theirs.write_matches(1, 2, np.zeros((1, 2), np.uint32))
    (tmp_path / "notes.db").write_text("not a database " * 20)
    with closing(sqlite3.connect(collect("newer").database)) as newer, newer:
        newer.execute("UPDATE tiepoint_settings SET value = '2' WHERE name = 'version'")
    for name, reason in {"theirs": "did not write", "notes": "not a database", "newer": "version 2"}.items():
        before = (tmp_path / f"{name}.db").read_bytes()
        with pytest.raises(tp.InputError, match=reason):
            collect(name)
        assert (tmp_path / f"{name}.db").read_bytes() == before
        assert collect(name, overwrite=True).extracted == 2


def test_equal_numbers_of_another_type_are_the_same_settings(tmp_path, collect):
    save_strip(tmp_path / "photos", 2)
    collect(features=tp.SIFT(edge_threshold=10), threshold=np.int8(100))
    assert collect(features=tp.SIFT(edge_threshold=10.0), threshold=100.0).extracted == 0


@pytest.mark.parametrize("table", ["tiepoint_settings", "tiepoint_pairs"])
def test_a_damaged_database_is_named_and_can_be_overwritten(tmp_path, collect, table):
    save_strip(tmp_path / "photos", 2)
    database = collect().database
    with closing(sqlite3.connect(database)) as connection:
        (page,) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (table,)).fetchone()
        (size,) = connection.execute("PRAGMA page_size").fetchone()
    with database.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(bytes(size))
    with pytest.raises(tp.InputError, match=r"is damaged.*--overwrite"):
        collect()
    assert collect(overwrite=True).extracted == 2


def test_a_second_run_cannot_take_the_database_from_the_first(tmp_path, collect):
    save_strip(tmp_path / "photos", 2)

    def intrude(stage, done, total):
        if stage == "Matching" and not done:
            with pytest.raises(tp.InputError, match="another program is using it"):
                collect(overwrite=True)

    assert len(collect(progress=intrude).pairs) == 1


def test_other_processes_stay_locked_out_after_pages_were_flushed(tmp_path, collect):
    save_strip(tmp_path / "photos", 2)
    read, errors = "import sqlite3; sqlite3.connect('scene.db', 0).execute('SELECT * FROM images')", []

    def intrude(stage, done, total):
        if stage == "Matching" and not done:
            errors.append(subprocess.run([sys.executable, "-c", read], cwd=tmp_path, capture_output=True))

    collect(progress=intrude)
    assert b"database is locked" in errors[0].stderr


@pytest.mark.parametrize("seed", [0, 1])
def test_killed_runs_add_up_to_an_undisturbed_one(tmp_path, collect, seed):
    photos, moments = save_strip(tmp_path / "photos", 40), random.Random(seed)
    save(photos / "20 blank.png", np.zeros((9, 9), np.uint8))
    expected = contents(collect("undisturbed", device="cpu").database)
    for stage in ("Extracting", "Matching"):
        command = [sys.executable, "-c", RUN, photos, tmp_path / "scene.db"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            lines = (line for line in process.stdout if line.startswith(stage))
            for _ in range(moments.randint(4, 7)):
                next(lines)
            time.sleep(moments.uniform(0, 0.02))
            process.kill()
        # A copy, so that the next run meets the files as the kill left them.
        for path in tmp_path.glob("scene.db*"):
            shutil.copy(path, tmp_path / path.name.replace("scene", stage))
        left = contents(tmp_path / f"{stage}.db")
        assert len(left["keypoints"]) == len(left["images"]) == len(left["tiepoint_images"]) > 0
        assert len(left["two_view_geometries"]) == len(left["tiepoint_matches"])
    resumed = collect(device="cpu")
    assert resumed.extracted == 0 and resumed.matched < len(expected["tiepoint_pairs"])
    assert contents(resumed.database) == expected
    assert [path.name for path in tmp_path.glob("scene.db*")] == ["scene.db"]


def test_a_write_that_fails_leaves_a_database_to_resume(tmp_path, collect):
    resource = pytest.importorskip("resource")
    save_strip(tmp_path / "photos", 40)
    undisturbed = collect("undisturbed", device="cpu").database
    size, limits = undisturbed.stat().st_size, resource.getrlimit(resource.RLIMIT_FSIZE)
    for limit in (1000, size // 10, size // 2, size - 1):  # from the first table to the last pair
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limits[1]))
        try:
            with pytest.raises(tp.TiepointError, match=r"cannot write .*scene.db: a quota or a limit"):
                collect(device="cpu")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert collect(device="cpu").extracted == 0
    assert contents(tmp_path / "scene.db") == contents(undisturbed)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_children_forked_during_a_run_can_collect(tmp_path, collect):
    save_strip(tmp_path / "photos", 30)
    few = save_strip(tmp_path / "few", 2)
    expected, children = contents(collect("undisturbed", device="cpu").database), []
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(collect, device="cpu")
        while len(children) < 8 and not (children and wait([running], 0.03).done):
            job = partial(collect, f"child {len(children)}", few, device="cpu")
            children.append(multiprocessing.get_context("fork").Process(target=job))
            children[-1].start()
    for child in children:
        child.join(60)
        child.kill()
    assert {child.exitcode for child in children} == {0}
    assert contents(running.result().database) == expected


def test_a_full_disk_is_noticed_before_it_is_filled(tmp_path, collect, monkeypatch):
    save_strip(tmp_path / "photos", 3)
    full = shutil.disk_usage(tmp_path)._replace(free=1000)

    def fill(stage, done, total):
        if stage == "Matching":
            monkeypatch.setattr(shutil, "disk_usage", lambda path: full)

    with pytest.raises(tp.TiepointError, match="No space left"):
        collect(progress=fill)
    monkeypatch.undo()
    resumed = collect()
    assert (resumed.extracted, resumed.matched) == (0, 3)


def test_awkward_names_and_unusable_files(tmp_path, collect):
    names = ["a b.JPG", 'it\'s "so".png', "sub/2.tif", "sub/10.png", "sub/déjà vu/é.jpeg"]
    photos = tmp_path / "mes photos d'été"
    for view, name in enumerate(names):
        save(photos / name, render(view))
    save(photos / "sub/2.tif", render(2).astype(np.uint16) * 16)
    save(photos / ".hidden/a.png", render(0))
    save(photos / "unrelated.png", texture(120, 160, 7))
    save(photos / "x blank.png", np.zeros((1, 900), np.uint8))
    save(photos / "nan.tif", np.full((40, 40), np.nan, np.float32))
    (photos / "text.png").write_text("hello")
    (photos / "cut.jpg").write_bytes((photos / names[0]).read_bytes()[:3000])
    collection = collect("scène 'un'?", photos, max_size=350)
    assert collection.names == (*names, "unrelated.png", "x blank.png")
    assert collection.groups.tolist() == [0, 0, 0, 0, 0, 1, 2]
    assert collection.unmatched == ("unrelated.png", "x blank.png")
    assert list(collection.skipped) == ["cut.jpg", "nan.tif", "text.png"]
    assert all(name in reason for name, reason in collection.skipped.items())
    with pycolmap.Database.open(collection.database) as opened:
        assert tuple(image.name for image in opened.read_all_images()) == collection.names


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": tp.FAST()}, "with descriptors"),
        ({"cameras": "one"}, "cameras must be"),
        ({"camera_model": "pinhole"}, "'PINHOLE'"),
        ({"pairs": "all"}, "'exhaustive'"),
        ({"max_size": 0}, "max_size"),
        ({"images": []}, "images must be"),
        ({"images": "nowhere"}, "no file or folder"),
        ({"priors": "nowhere.csv"}, "cannot read nowhere.csv"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(tmp_path, collect, options, message):
    save_strip(tmp_path / "photos", 1)
    with pytest.raises(tp.InputError, match=message):
        collect(**options)
    assert not (tmp_path / "scene.db").exists()
