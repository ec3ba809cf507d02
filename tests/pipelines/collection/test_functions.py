"""The user's own function in the place of an extractor."""

import numpy as np
import pytest

import tiepoint as tp
from album import contents, save, save_strip, stored_points


def patches(image, side=9):
    """Corners, each described by its pixels."""
    xy = tp.FAST(max_features=300, border=8).extract(image).xy
    x, y = np.rint(xy).astype(int).T - side // 2
    rows = np.lib.stride_tricks.sliding_window_view(image, (side, side))[y, x].reshape(len(xy), side**2) / 255
    return tp.Features(xy, descriptors=rows - rows.mean(axis=1, keepdims=True))


def test_float_descriptors_are_matched_retrieved_resumed_and_exported(tmp_path, collect):
    h5py = pytest.importorskip("h5py")
    photos = save_strip(tmp_path / "photos", 6)
    (last := photos / "5.png").rename(tmp_path / "5.png")
    save(photos / "blank.png", np.zeros((40, 40), np.uint8))
    options = {"features": patches, "pairs": "retrieval", "neighbours": 2, "hloc": tmp_path}
    collect(**options)
    (tmp_path / "5.png").rename(last)
    collection = collect(**options)
    assert collection.extracted == 1 and collection.groups.tolist() == [0] * 6 + [1]
    assert np.diff(collection.pairs).max() <= 3
    with (
        h5py.File(tmp_path / "feats-tiepoint.h5") as file,
        h5py.File(tmp_path / "matches-tiepoint.h5") as pairs,
    ):
        rows = patches(tp.read_image(last)).descriptors
        np.testing.assert_allclose(
            file["5.png/descriptors"], rows.T / np.linalg.norm(rows, axis=1), atol=1e-3
        )
        a, b, partners = (
            file["4.png/keypoints"][:],
            file["5.png/keypoints"][:],
            pairs["4.png/5.png/matches0"][:],
        )
    np.testing.assert_allclose(np.median((a - b[partners])[partners >= 0], axis=0), (32, 0), atol=0.01)
    with pytest.raises(tp.InputError, match=r'features\.name = "patches", not ".*lambda'):
        collect(features=lambda image: patches(image, 7))


def test_a_mask_applies_to_a_function(tmp_path, collect):
    save_strip(tmp_path / "photos", 1)
    save(tmp_path / "masks/0.png", np.tri(96, 128, dtype=np.uint8))
    (points,) = stored_points(collect(features=patches, masks=tmp_path / "masks").database)
    xy = patches(tp.read_image(tmp_path / "photos/0.png")).xy
    np.testing.assert_array_equal(points[:, :2], xy[np.rint(xy[:, 0]) <= np.rint(xy[:, 1])])


def returning(*results):
    remaining = iter(results)
    return lambda image: next(remaining)


def one(descriptors, xy=(1, 1)):
    return tp.Features([xy], descriptors=np.array([descriptors]))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (tp.SIFT, r"such as tiepoint\.SIFT\(\)"),
        (np.shape, "must return tiepoint.Features"),
        (tp.FAST().extract, "must return tiepoint.Features"),
        (returning(one([np.nan])), "NaN"),
        (returning(one(np.uint8([1]))), "name their metric"),
        (returning(one([1.0], (5, 120))), "x before y"),
        (returning(one([1.0]), one([1.0, 2])), "1.png has custom descriptors of 2 float32"),
    ],
)
def test_a_result_that_cannot_be_used_is_explained(tmp_path, collect, function, message):
    save_strip(tmp_path / "photos", 2)
    with pytest.raises(tp.InputError, match=message):
        collect(features=function)


def test_a_function_and_masks_go_to_dask_workers(tmp_path, collect):
    distributed = pytest.importorskip("distributed")
    save_strip(tmp_path / "photos", 3)
    for number in range(3):
        save(tmp_path / f"masks/{number}.png", np.tri(96, 128, 100, dtype=np.uint8))
    options = {"features": patches, "masks": tmp_path / "masks", "device": "cpu"}
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "processes": False}
    with (
        distributed.LocalCluster(n_workers=1, scheduler_kwargs=quiet, **local) as cluster,
        distributed.Client(cluster) as client,
    ):
        assert contents(collect(client=client, **options).database) == contents(
            collect("b", **options).database
        )
