"""Users keep files like these, so every later version must read them. Never write one again: add another."""

import json
import lzma
import pickle
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tiepoint as tp
from album import contents, save
from results import assert_same, vtu_arrays
from tiepoint.cli import main

HERE = Path(__file__).parent
FEATURES = tp.Features(
    [[1.5, 2], [30, 40.25], [5, 6]],
    size=[2, 4, 8],
    angle=[0, 90, 359.5],
    response=[3, 2, 1],
    level=[0, 1, 2],
    descriptors=np.arange(12, dtype=np.uint8).reshape(3, 4),
    kind="sift",
    metric="l2",
    image_shape=(48, 64),
)
XY = FEATURES.xy[:2]
MATCHES = tp.Matches(np.array([[0, 1], [1, 0]]), np.float32([3, 4]), np.float32([0.5, 0.25]), XY, XY[::-1])
FIT = tp.Fit("affine", np.diag([2.0, 3, 1]), np.array([True, False]), 0.5, 512, 3.0)
RECORDS = [
    FEATURES,
    MATCHES,
    FIT,
    tp.Registration(FEATURES, FEATURES[1:], MATCHES, FIT),
    tp.Tracks(XY.astype(float), np.eye(2), np.ones((2, 2, 2), np.float32), XY[0] / 2, np.uint8([0, 4])),
    tp.Strain(*np.arange(10.0).reshape(5, 2)),
    tp.Trajectory(np.array([[1.0, 2, 3, 0, 0.6, 0, 0.8]]), np.array([1403715524907143168])),
    tp.Collection(
        *(Path("scene.db"), Path("photos"), ("a.jpg", "é.jpg"), np.array([30, 40]), np.array([[0, 1]])),
        *(np.array([20]), np.array([True]), np.array([0, 0]), {"c.jpg": "damaged"}, ("d.jpg",), 2, 1, "cpu"),
    ),
    tp.Status.LOW_SCORE,
]
# The second photo shows what the first has 3 pixels further right and 2 further down.
PHOTOS = [str(HERE / "photos" / name) for name in ("0.png", "1.png")]
COMMANDS = {
    "match": [*PHOTOS, "--max-features", "30"],
    "track": [*PHOTOS, "--step", "40", "--region", "10", "10", "90", "75", "--window", "3", "--maps", "none"],
}
COLLECTING = {"features": tp.SIFT(max_features=40), "pairs": "retrieval", "device": "cpu"}
MOVING = "tiepoint_images", "tiepoint_refined", "tiepoint_refinement"  # whose rows a later run may change


def test_features():
    assert_same(tp.Features.load(HERE / "features_1.npz"), FEATURES)


def test_pickled_results():
    for found, expected in zip(pickle.loads((HERE / "results_1.pickle").read_bytes()), RECORDS, strict=True):
        assert_same(found, expected)


def test_pickled_extractors():
    found = pickle.loads((HERE / "extractors_1.pickle").read_bytes())
    assert found == [tp.SIFT(upsample=True), tp.ORB(spread=(2, 3)), tp.AKAZE(upright=True), tp.FAST(border=9)]
    assert found[-1].extract(np.diag(np.uint8([200, 0, 0, 0] * 6)), device="cpu").xy.tolist() == [[12, 12]]


def test_a_pickled_tracker_goes_on():
    corners, tracker, points = pickle.loads((HERE / "tracker_1.pickle").read_bytes())
    assert corners == tp.Corners(block=5)
    later = tracker.step(tp.read_image(PHOTOS[1])[:40, :48])
    assert later.ids.tolist() == points.ids.tolist() == [0, 1, 2]
    assert_allclose(later.xy - points.xy, [(-3, -2)] * 3, atol=0.1)


def test_a_pickled_pose_index():
    index = pickle.loads((HERE / "pose_index_1.pickle").read_bytes())
    assert (index.metric, index.weight, str(index.device)) == ("pseudo", 2, "cpu")
    index.add([1, 0, 0, 1, 0, 0, 0])  # it takes qw first
    assert_allclose(index.distances(np.eye(4)), [25, 4 + 2, 1])


def test_tracks_are_still_written_as_they_were(tmp_path):
    assert main(["track", *COMMANDS["track"], "-o", str(tmp_path), "--device", "cpu"]) == 0
    with np.load(HERE / "tracks_1.npz") as stored, np.load(tmp_path / "tracks.npz") as written:
        assert_allclose(stored["displacement"], np.full((1, 4, 2), (-3, -2)), atol=0.01)
        assert json.loads(str(stored["settings"])).keys() <= json.loads(str(written["settings"])).keys()
        for name in stored.keys() - {"settings"}:
            assert (written[name].dtype, written[name].shape) == (stored[name].dtype, stored[name].shape)
            if stored[name].dtype.kind == "f":
                assert_allclose(written[name], stored[name], atol=0.01)
            else:
                assert_array_equal(written[name], stored[name])


def test_the_first_releases_tracks_are_read():
    (tracks,) = tp.read_tracks(HERE / "tracks_1.npz")
    assert tracks.ok.all() and tracks.sigma is None and tracks.gradient.shape == (4, 2, 2)
    assert_allclose(tracks.xy + tracks.displacement, [[22, 23], [62, 23], [22, 63], [62, 63]], atol=0.01)


def test_stereo_tracks_are_read():
    """Of a wall at a depth of 100, which moves by 1 along x."""
    (tracks,) = tp.read_tracks(HERE / "stereo_tracks_1.npz")
    assert_same(pickle.loads((HERE / "stereo_tracks_1.pickle").read_bytes()), tracks)
    assert_allclose(
        np.c_[tracks.xyz[:, 2], tracks.displacement] - (100, 1, 0, 0), np.zeros((4, 4)), atol=0.01
    )
    assert_allclose(tp.strain(tracks, window=3).von_mises, 0, atol=1e-4)


def test_tracks_without_distortion_are_read():
    """Of the photos, through a lens with f = 200, its centre at (42, 43), and k1 = -0.5."""
    (tracks,) = tp.read_tracks(HERE / "undistorted_tracks_1.npz")
    camera = tp.Camera([[200, 0, 42], [0, 200, 43], [0, 0, 1]], [-0.5, 0, 0, 0])
    seen = camera.project(np.insert(tracks.xy + tracks.displacement - (42, 43), 2, 200, axis=1))
    assert_allclose(seen, [[22, 23], [62, 23], [22, 63], [62, 63]], atol=0.01)
    assert (tracks.sigma < 0.1).all()


def test_paraviews_series_is_still_written_as_it_was(tmp_path):
    def arrays(series):
        (frame,) = ElementTree.parse(series).iter("DataSet")
        assert frame.get("timestep") == "1.0"
        return vtu_arrays(series.parent / frame.get("file"))

    assert main(["track", *COMMANDS["track"], "--paraview", "-o", str(tmp_path), "--device", "cpu"]) == 0
    stored, written = arrays(HERE / "paraview_1" / "tracks.pvd"), arrays(tmp_path / "tracks.pvd")
    assert_allclose(stored["displacement"], [(-3, -2, 0)] * 4, atol=0.01)
    for name in stored.keys() - {"angle"}:  # which is arbitrary without strain
        assert_allclose(written[name], stored[name], atol=0.01, strict=True)


def test_a_tensile_test_is_still_written_as_it_was(tmp_path):
    (load := tmp_path / "load.csv").write_text("frame,load (N)\n0,0\n1,10\n")
    gauges = ["--gauge", "0", "0", "90", "90", "--extensometer", "25", "25", "65", "65", "--fps", "2"]
    options = ["--load", str(load), "--area", "2", *gauges, "-o", str(tmp_path), "--device", "cpu"]
    assert main(["track", *COMMANDS["track"], *options]) == 0
    stored, written = (
        json.loads(one.read_bytes()) for one in (HERE / "tensile_1.json", tmp_path / "tensile.json")
    )
    assert stored.keys() <= written.keys() and all(
        written[key] == stored[key] for key in ("format", "version")
    )
    stored, written = (
        np.genfromtxt(one, delimiter=",", names=True)
        for one in (HERE / "history_1.csv", tmp_path / "history.csv")
    )
    for name in stored.dtype.names:
        assert_allclose(written[name], stored[name], atol=0.01)


def test_the_result_of_match_is_still_written_as_it_was(tmp_path):
    assert main(["match", *COMMANDS["match"], "-o", str(tmp_path), "--device", "cpu"]) == 0
    stored, written = (
        json.loads(path.read_bytes()) for path in (HERE / "match_1.json", tmp_path / "result.json")
    )
    assert all(type(written[name]) is type(value) for name, value in stored.items())
    assert (written["format"], written["version"]) == (stored["format"], stored["version"])
    assert written["settings"].items() >= stored["settings"].items()


@pytest.mark.parametrize("name", ["colmap_1.db", "hloc_1.db"])
def test_a_collection_is_continued(tmp_path, name):
    h5py, _ = pytest.importorskip("h5py"), pytest.importorskip("pycolmap")
    photos, path = shutil.copytree(HERE / "photos", tmp_path / "photos"), tmp_path / "tiepoint.db"
    before = contents(shutil.copy(HERE / name, path))
    options = {"database": path if name.startswith("colmap") else None, "hloc": tmp_path, **COLLECTING}
    same = tp.collect(photos, **options)
    assert (same.names, same.extracted, same.matched) == (("0.png", "1.png"), 0, 0)
    assert (same.features.tolist(), same.pairs.tolist(), same.planar.all()) == ([40, 40], [[0, 1]], True)
    with (
        h5py.File(tmp_path / "feats-tiepoint.h5") as features,
        h5py.File(tmp_path / "matches-tiepoint.h5") as pairs,
    ):
        a, b = (features[photo]["keypoints"][:] for photo in same.names)
        partners = pairs["0.png/1.png/matches0"][:]
    assert (partners >= 0).sum() >= same.inliers[0] >= 15
    assert_allclose(np.median((b[partners] - a)[partners >= 0], axis=0), [-3, -2], atol=0.1)

    # A new photo is found through the stored vocabulary, and matches the stored descriptors.
    save(photos / "2.png", tp.read_image(PHOTOS[0])[4:, 4:])
    assert tp.collect(photos, **options).pairs.tolist() == [[0, 1], [0, 2], [1, 2]]
    after = contents(path)
    for table in before.keys() - {"tiepoint_images", "sqlite_sequence"}:  # these hold times and counters
        assert set(before[table]) <= set(after[table]), table


def own_features(image):
    found = tp.SIFT(max_features=40).extract(image, device="cpu")
    return tp.Features(found.xy, size=found.size, descriptors=found.descriptors.astype(np.float32))


def collected(name, folder):
    """As the stored databases were made. 2.jpg is part of 0.png, with an orientation, a lens and a place."""
    options = {"pairs": "sequential", "overlap": 1, "expand": 1, "masks": folder / "masks", "device": "cpu"}
    if name == "function":
        return tp.collect(folder / "photos", hloc=folder, features=own_features, **options)
    return tp.collect(folder / "photos", folder / "tiepoint.db", features=COLLECTING["features"], **options)


@pytest.mark.filterwarnings("ignore:.*have no mask")
@pytest.mark.parametrize(("name", "table"), [("refined", "pose_priors"), ("function", "tiepoint_inliers")])
def test_a_collection_with_the_later_tables_is_continued(tmp_path, name, table):
    pytest.importorskip("h5py")
    stored, path = HERE / "collection_1", tmp_path / "tiepoint.db"
    photos = shutil.copytree(HERE / "photos", tmp_path / "photos")
    shutil.copytree(stored / "masks", tmp_path / "masks")
    shutil.copy(stored / "2.jpg", photos)
    path.write_bytes(lzma.decompress((stored / f"{name}.db.xz").read_bytes()))
    before = contents(path)
    later = "masks", "added", "retries", "refined", "refinement"
    assert before[table] and all(before[f"tiepoint_{one}"] for one in later)
    same = collected(name, tmp_path)
    assert (same.extracted, same.matched, len(same.pairs)) == (0, 0, 3)
    after = contents(path)
    assert {one for one in before if after[one] != before[one]} <= {"tiepoint_images"}  # the files' times

    # A new photo matches the stored descriptors, and is aligned to the stored tracks.
    save(photos / "3.png", tp.read_image(PHOTOS[0])[1:, 2:])
    assert [2, 3] in collected(name, tmp_path).pairs.tolist()
    after = contents(path)
    for one in before.keys() - {"sqlite_sequence", "keypoints", *MOVING}:
        assert set(before[one]) <= set(after[one]), one
    first, *_, last = (np.frombuffer(xy, "f4").reshape(-1, 2) for *_, xy in after["tiepoint_refined"])
    assert (abs(first[:, None] - last - (2, 1)).max(axis=2) < 0.05).sum() >= 10
