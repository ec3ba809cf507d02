"""Refinement in `collect`, against the true geometry of rendered views."""

import sqlite3
import tempfile
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

import tiepoint as tp
from album import INTRINSICS, camera, contents, render, save, save_views, seen_points
from tiepoint.cli import main
from tiepoint.pipelines.collection import (
    anchors,
    neighbours,
    patch_kernels,
    patches,
    pyramid,
    refinement,
    scratch,
)
from tiepoint.pipelines.collection.colmap import PAIR_BASE

FEW = {"features": tp.SIFT(max_features=300), "retry": False}  # what is retried depends on the other photos


def keypoints(database):
    rows = contents(database)["keypoints"]
    return {image: np.frombuffer(data, np.float32).reshape(-1, 6) for image, *_, data in rows}


def error(database, zoom=1):
    """The median distance of the inliers in a second view from where those of its first truly lie."""
    points, distances = keypoints(database), []
    for pair, _, _, data, *_ in contents(database)["two_view_geometries"]:
        (a, b), rows = divmod(pair, PAIR_BASE), np.frombuffer(data, np.uint32).reshape(-1, 2)
        centre, rotation = camera(b - 1)
        seen = (seen_points(a - 1, points[a][rows[:, 0], :2] / zoom)[0] - centre) @ rotation @ INTRINSICS.T
        distances.extend(np.hypot(*(seen[:, :2] / seen[:, 2:] - points[b][rows[:, 1], :2] / zoom).T))
    return np.median(distances)


def work(collect, *arguments, **options):
    """The steps of refinement that a run takes."""
    totals = {}
    collect(*arguments, progress=lambda stage, _, total: totals.update({stage: total}), **options)
    return totals.get("Refining", 0)


def test_tie_points_move_to_the_truth_and_nothing_else_changes(tmp_path, collect, device, monkeypatch):
    monkeypatch.setattr(patches, "_PATCHES_AT_ONCE", 70)
    monkeypatch.setattr(anchors, "_LINKS_AT_ONCE", 100)
    save_views(tmp_path / "photos", range(3))
    plain = collect("plain", refine=False, device=device, **FEW).database
    refined = collect(device=device, **FEW).database
    assert error(refined) < 0.06 and error(plain) > 0.2
    before, after = contents(plain), contents(refined)
    assert {name for name in before if before[name] != after[name]} == {"keypoints", "tiepoint_settings"}
    for image, rows in keypoints(refined).items():
        np.testing.assert_array_equal(rows[:, 2:], keypoints(plain)[image][:, 2:])


def test_arrays_on_the_disk_give_the_rows_of_those_in_memory(tmp_path, collect, monkeypatch):
    save_views(tmp_path / "photos", range(3))
    expected, made, make = contents(collect("small", **FEW).database), [], tempfile.TemporaryFile
    monkeypatch.setattr(scratch, "_BYTES_IN_MEMORY", 3000)
    monkeypatch.setattr(scratch, "_RELEASE_SECONDS", 0)
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda dir: made.append(dir) or make(dir=dir))
    assert contents(collect(**FEW).database) == expected and made == 6 * [tmp_path]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["photos", "scene.db", "small.db"]


def test_each_level_of_a_photo_lies_where_its_positions_say():
    y, x = np.indices((83, 131))
    picture = pyramid.stacked(3.0 * x + 500 * y)
    for level in range(pyramid.LEVELS):
        for xy in (np.zeros(2, int), (np.array([131, 83]) >> level) - 1):
            column, row = xy + pyramid.corner(level, 83, 131)
            np.testing.assert_allclose(picture[row, column], pyramid.from_level(xy, level) @ [3, 500])
            np.testing.assert_allclose(pyramid.in_level(pyramid.from_level(xy, level), level), xy)
            assert pyramid.is_inside(xy[0], 0, level, 131) and not pyramid.is_inside(xy[0], 0.5, level, 131)


def test_bytes_are_halved_as_pillow_does():
    photo = render(0)[:83, :131]
    halved = Image.fromarray(photo[:82, :130]).reduce(2)
    np.testing.assert_array_equal(pyramid.stacked(photo)[83:, :65], halved)


def test_a_match_of_a_keypoint_that_is_not_there_is_refused(tmp_path, collect):
    save_views(tmp_path / "photos", range(2))
    with closing(sqlite3.connect(collect(refine=False, **FEW).database)) as database, database:
        database.execute("UPDATE two_view_geometries SET data = ?", [np.uint32([0, 300])])
    with pytest.raises(tp.InputError, match="changed the matches"):
        collect(refine=True, **FEW)


def test_photos_that_are_deep_shrunk_and_turned(tmp_path, collect):
    tags = Image.Exif()
    tags[274] = 6
    for view in range(2):
        deep = render(view).repeat(2, 0).repeat(2, 1).astype(np.uint16) * 200
        save(tmp_path / f"photos/{view}.png", deep, exif=tags)
    assert error(collect(max_size=400, **FEW).database, zoom=2) < 0.06


def test_photos_added_or_removed_later_give_the_rows_of_one_run(tmp_path, collect):
    photos = save_views(tmp_path / "photos", range(2))
    two = contents(collect(**FEW).database)
    assert work(collect, **FEW) == 0
    save_views(photos, [2, 3])
    assert contents(collect(**FEW).database) == contents(collect("whole", **FEW).database)
    save(photos / "4.png", render(0)[::-1])  # it matches nothing, so no other is aligned again
    assert work(collect, **FEW) == 1
    pruned = contents(collect(images=[photos / "0.png", photos / "1.png"], prune=True, **FEW).database)
    assert all(pruned[name] == two[name] for name in two.keys() - {"sqlite_sequence"})


@pytest.mark.parametrize("steps", [1, 5])
def test_an_interrupted_run_ends_with_the_same_rows(tmp_path, collect, monkeypatch, steps):
    def interrupt(stage, done, total):
        if (stage, done) == ("Refining", steps):
            raise KeyboardInterrupt

    monkeypatch.setattr(refinement, "_BATCH_PHOTOS", 1)
    save_views(tmp_path / "photos", range(3))
    with pytest.raises(KeyboardInterrupt):
        collect(progress=interrupt, **FEW)
    assert len(contents(tmp_path / "scene.db")["tiepoint_refined"]) == max(steps - 3, 0)
    assert contents(collect(**FEW).database) == contents(collect("whole", **FEW).database)


def test_a_photo_that_cannot_be_read_stays_as_it_is_until_it_can(tmp_path, collect):
    photos = save_views(tmp_path / "photos", range(3))

    def hide(stage, done, total):
        if stage == "Refining" and (photos / "1.png").exists():
            (photos / "1.png").rename(tmp_path / "1.png")

    found = keypoints(collect(progress=hide, **FEW).database)
    (tmp_path / "1.png").rename(photos / "1.png")
    plain = keypoints(collect("plain", refine=False, **FEW).database)
    assert np.array_equal(found[2], plain[2]) and not np.array_equal(found[1], plain[1])
    assert contents(collect(**FEW).database) == contents(collect("whole", **FEW).database)


def test_it_can_be_turned_off_and_on_in_a_database_which_remembers(tmp_path, capsys):
    photos = save_views(tmp_path / "photos", range(2))

    def run(name, *flags):
        command = ["collect", str(photos), "--database", str(tmp_path / name), "--max-features", "300"]
        assert main([*command, *flags]) == 0
        return contents(tmp_path / name)

    refined, plain = run("a.db"), run("b.db", "--no-refine")
    assert run("a.db", "--no-refine") == plain != refined
    assert tp.collect(photos, tmp_path / "a.db").matched == 0 and contents(tmp_path / "a.db") == plain
    assert run("b.db", "--refine") == refined
    assert capsys.readouterr().out.count("Extracted 0 images and tried 0 pairs") == 2


def test_hloc_alone_gets_the_same_points_as_colmap(tmp_path, collect):
    h5py = pytest.importorskip("h5py")
    for refine in (False, True):
        tp.collect(save_views(tmp_path / "photos", range(3)), hloc=tmp_path / "hloc", refine=refine, **FEW)
    with h5py.File(tmp_path / "hloc/feats-tiepoint.h5") as file:
        for image, rows in keypoints(collect(**FEW).database).items():
            np.testing.assert_allclose(file[f"{image - 1}.png/keypoints"][:] + 0.5, rows[:, :2], atol=1e-4)


def test_a_failed_patch_borrows_the_median_shape_of_its_nearest_settled_neighbours():
    random = np.random.default_rng(0)
    points, own = random.uniform(0, 500, (2, 300, 6)).astype(np.float32)
    own[:, patch_kernels.PHOTO] = random.choice([1, 2, 3], 300, p=[0.6, 0.39, 0.01])
    settled, before = random.random(300) < 0.7, random.normal(size=(300, 2, 2))
    expected = before.copy()
    for row in np.flatnonzero(~settled):
        others = np.flatnonzero(settled & (own[:, patch_kernels.PHOTO] == own[row, patch_kernels.PHOTO]))
        nearest = others[np.hypot(*(points[others, :2] - points[row, :2]).T).argsort()[:5]]
        expected[row] = np.median(before[nearest], axis=0) if len(nearest) == 5 else before[row]
    assert (expected == before)[~settled].any()
    neighbours.borrow_gradients(points, own, settled, before)
    np.testing.assert_array_equal(before, expected)
