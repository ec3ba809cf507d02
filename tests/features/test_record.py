import dataclasses
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

import tiepoint as tp
from results import assert_same

STORED = Path(__file__).parents[1] / "stored/features_1.npz"
COLUMNS = ("xy", "size", "angle", "response", "level", "descriptors")


@pytest.fixture
def features():
    """Three points of the sizes 2, 4 and 8, with every field set. stored/test_formats.py spells them out."""
    return tp.Features.load(STORED)


def test_points_from_elsewhere_are_copied_and_completed():
    xy = np.float32([[1, 2], [3, 4]])
    features = tp.Features(xy, size=5)
    xy[:] = 0
    assert features.xy.tolist() == [[1, 2], [3, 4]]
    assert (features.size.tolist(), features.angle.tolist(), features.descriptors) == ([5, 5], [0, 0], None)
    with pytest.raises(dataclasses.FrozenInstanceError):
        features.kind = "orb"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"xy": [1, 2, 3]}, r"\(N, 2\)"),
        ({"xy": [[0, 0], [1, np.nan], [0, 0]]}, "xy is not finite in row 1"),
        ({"xy": [["a", "b"]]}, "real numbers"),
        ({"size": [1, 2]}, "each of the 3 points"),
        ({"angle": 1e300}, "angle is not finite"),
        ({"level": [0, np.nan, 0]}, "level .* row 1"),
        ({"level": [0, 0, 1.5]}, "level .* row 2"),
        ({"descriptors": np.zeros((2, 4))}, "a row for each"),
        ({"metric": "euclid"}, "'l2'"),
        ({"image_shape": (4,)}, "height, width"),
    ],
)
def test_bad_fields(features, change, reason):
    with pytest.raises(tp.InputError, match=reason):
        dataclasses.replace(features, **change)


@pytest.mark.parametrize(
    ("rows", "indices"),
    [([2, 0, 2], [2, 0, 2]), (slice(1, None), [1, 2]), ([True, False, True], [0, 2]), (-1, [2]), ([], [])],
)
def test_subsets(features, rows, indices):
    columns = {name: getattr(features, name)[indices] for name in COLUMNS}
    assert_same(features[rows], dataclasses.replace(features, **columns))
    assert not np.shares_memory(features[rows].xy, features.xy)


@pytest.mark.parametrize("rows", [3, [True, False], [0.5], "a", [[0, 1]], None, [[0], [1, 2]]])
def test_rows_that_are_not_there(features, rows):
    with pytest.raises(tp.InputError, match="rows"):
        features[rows]


def test_iteration_ends(features):
    assert [len(one) for one in features] == [1, 1, 1]


def test_saving_and_pickling_keep_everything(features, tmp_path):
    for original in (features, features[:0], tp.Features([[1, 2]]), tp.Features([])):
        original.save(path := tmp_path / "été 1.features")
        assert_same(tp.Features.load(path), original)
        assert_same(pickle.loads(pickle.dumps(original)), original)
    assert list(tmp_path.iterdir()) == [path]


def test_a_failed_save_leaves_the_earlier_file(features, tmp_path, monkeypatch):
    def fill_the_disk(file, **arrays):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    features.save(path := tmp_path / "f.npz")
    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(tp.InputError, match=r"f\.npz: No space"):
        features[:1].save(path)
    assert_same(tp.Features.load(path), features)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"format": "other"}, "not written by"),
        ({"version": 2}, "newer tiepoint"),
        ({"size": np.zeros(7)}, "each of the 3"),
        ({"descriptors": np.array([print] * 3)}, "allow_pickle"),
    ],
)
def test_archives_with_other_contents(tmp_path, change, reason):
    with np.load(STORED) as stored:
        np.savez(tmp_path / "bad.npz", **{**stored, **change})
    with pytest.raises(tp.InputError, match=f"bad.npz.*{reason}"):
        tp.Features.load(tmp_path / "bad.npz")


def test_a_small_file_that_claims_a_huge_size(tmp_path):
    for shape in (b"(99999999999,2)}", b"(99999999999,0)}"):
        with zipfile.ZipFile(STORED) as good, zipfile.ZipFile(tmp_path / "bad.npz", "w") as bad:
            for name in good.namelist():
                bad.writestr(name, good.read(name).replace(b"(3, 2), }".ljust(len(shape)), shape))
        with pytest.raises(tp.InputError, match=r"bad\.npz.*too short to hold"):
            tp.Features.load(tmp_path / "bad.npz")
    with np.load(STORED) as stored:
        np.savez_compressed(tmp_path / "packed.npz", **stored)
        np.savez_compressed(tmp_path / "bad.npz", **stored, more=np.zeros(10**7, np.uint8))
    assert len(tp.Features.load(tmp_path / "packed.npz")) == 3
    with pytest.raises(tp.InputError, match="too short to hold"):
        tp.Features.load(tmp_path / "bad.npz")


def test_missing_and_truncated_files(tmp_path):
    path, whole = tmp_path / "bad.npz", STORED.read_bytes()
    with pytest.raises(tp.InputError, match=r"bad\.npz: No such file"):
        tp.Features.load(path)
    for length in range(0, len(whole), 97):
        path.write_bytes(whole[:length])
        with pytest.raises(tp.InputError, match=r"bad\.npz"):
            tp.Features.load(path)


def test_a_damaged_byte_is_reported_or_harmless(features, tmp_path):
    path, whole = tmp_path / "bad.npz", STORED.read_bytes()
    for at in range(0, len(whole), 5):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :])
        try:
            loaded = tp.Features.load(path)
        except tp.InputError as error:
            assert "bad.npz" in str(error)
        else:
            assert_same(loaded, features)


def test_gpu_arrays_stay_there_and_can_be_saved(cupy, features, tmp_path):
    on_gpu = dataclasses.replace(features, xy=cupy.asarray(features.xy))
    subset = on_gpu[on_gpu.size > 2]
    assert all(isinstance(getattr(subset, name), cupy.ndarray) for name in COLUMNS)
    subset.save(tmp_path / "f.npz")
    assert_same(tp.Features.load(tmp_path / "f.npz"), features[1:])
