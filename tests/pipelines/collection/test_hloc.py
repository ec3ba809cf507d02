"""hloc's files, read as hloc reads them."""

import numpy as np
import pytest

import tiepoint as tp
from album import render, save

h5py = pytest.importorskip("h5py")


@pytest.mark.parametrize("extractor", [tp.SIFT(), tp.ORB()], ids=lambda one: one.kind)
@pytest.mark.parametrize("database", [None, "scene.db"])
def test_the_files_hold_the_features_and_their_matches(tmp_path, extractor, database, device):
    if database:
        pytest.importorskip("pycolmap")
    folder = tmp_path / "hloc"
    for view, name in ((1, "sub/b.png"), (0, "a.png")):  # ids against the order of the names
        save(tmp_path / "photos" / name, render(view))
        output = database and tmp_path / database
        tp.collect(tmp_path / "photos", output, hloc=folder, features=extractor, refine=False, device=device)
    a, b = (extractor.extract(render(view), device="cpu") for view in (0, 1))
    assert (folder / "pairs-tiepoint.txt").read_text() == "a.png sub/b.png\n"
    with h5py.File(folder / "matches-tiepoint.h5") as file:
        partners, scores = (file["a.png/sub-b.png"][name][()] for name in ("matches0", "matching_scores0"))
    rows = np.flatnonzero(partners != -1)
    np.testing.assert_array_equal(np.column_stack([rows, partners[rows]]), tp.match(a, b, device="cpu").pairs)
    assert len(partners) == len(a) and np.array_equal(scores > 0, partners != -1)
    with h5py.File(folder / "feats-tiepoint.h5") as file:
        np.testing.assert_allclose(file["sub/b.png/keypoints"], b.xy, atol=1e-4)
        assert file["a.png/image_size"][()].tolist() == [400, 300]
        first, second = (np.float32(file[name]["descriptors"]) for name in ("a.png", "sub/b.png"))
    np.testing.assert_allclose(np.linalg.norm(first, axis=0), 1, atol=0.02)
    assert np.mean((first[:, rows].T @ second).argmax(axis=1) == partners[rows]) > 0.99


def test_keypoints_are_scaled_back(tmp_path):
    y, x = np.mgrid[:300, :400]
    save(tmp_path / "a.png", np.uint8(250 * np.exp(-((x - 310) ** 2 + (y - 220) ** 2) / 200)))
    tp.collect(tmp_path / "a.png", hloc=tmp_path, max_size=130, features=tp.SIFT(max_features=1))
    with h5py.File(tmp_path / "feats-tiepoint.h5") as file:
        np.testing.assert_allclose(file["a.png/keypoints"], [[310, 220]], atol=0.2)


def test_names_that_hloc_confuses_are_refused(tmp_path):
    for name in ("a/b.png", "a-b.png"):
        save(tmp_path / name, render(0))
    with pytest.raises(tp.InputError, match="cannot tell"):
        tp.collect(tmp_path, hloc=tmp_path / "hloc")
