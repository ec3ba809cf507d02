"""Masks."""

import numpy as np
import pytest

import tiepoint as tp
from album import contents, oriented, render, save, save_strip, stored_points
from tiepoint.cli import main


def left_of(column, shape=(96, 128)):
    return np.broadcast_to(np.arange(shape[1]) < column, shape).astype(np.uint8) * 255


def test_each_photo_has_its_own_mask_and_follows_its_changes(tmp_path, collect):
    photos = save_strip(tmp_path / "photos", 3)
    save((masks := photos / "masks") / "0.png.png", left_of(90))
    save(masks / "2.PNG", left_of(60) > 0)
    with pytest.warns(UserWarning, match=r"1 of the photos have no mask.*1\.png\.png"):
        first = collect(masks=masks, features=tp.SIFT())
    assert first.names == ("0.png", "1.png", "2.png")
    for name, points, limit in zip(first.names, stored_points(first.database), (90, 128, 60), strict=True):
        expected = tp.SIFT().extract(tp.read_image(photos / name), left_of(limit))
        np.testing.assert_array_equal(points[:, :2], expected.xy)
    save(masks / "1.png", left_of(100))
    save(masks / "2.PNG", left_of(0))
    changed = collect(masks=masks)
    assert changed.extracted == 2 and changed.features[2] == 0 < changed.features[1] < first.features[1]
    before = contents(changed.database)
    assert main(["collect", str(photos), "--database", str(changed.database), "--masks", str(masks)]) == 0
    with pytest.raises(tp.InputError, match="made with masks"):
        collect()
    assert contents(changed.database) == before


@pytest.mark.parametrize("mask_turns", [0, 1], ids=["as shown", "as stored"])
def test_a_mask_is_shrunk_and_turned_with_its_photo(tmp_path, collect, mask_turns):
    save(tmp_path / "photos/sub/a.jpg", np.rot90(render(0)), exif=oriented(6))
    save(tmp_path / "masks/sub/a.png", np.rot90(left_of(100, (300, 400)), mask_turns))
    (points,) = stored_points(collect(masks=tmp_path / "masks", max_size=200).database)
    assert 149 < points[:, 1].min() < 155


def test_masks_that_do_not_fit(tmp_path, collect):
    photos = save_strip(tmp_path / "photos", 2)
    save((masks := tmp_path / "masks") / "other.png", left_of(90))
    for folder, message in {masks: "no mask for any", photos: "of their own", masks / "x": "no file"}.items():
        with pytest.raises(tp.InputError, match=message):
            collect(masks=folder)
    save(masks / "0.png", left_of(90))
    save(masks / "1.png", left_of(9, (20, 30)))
    assert "size of its photo, 128 × 96" in collect(masks=masks).skipped["1.png"]
