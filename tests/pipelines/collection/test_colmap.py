"""The database, as pycolmap reads it."""

import sqlite3
import sys
from contextlib import closing

import numpy as np
import pytest
from PIL import Image
from PIL.TiffImagePlugin import IFDRational
from scipy.spatial import cKDTree

import tiepoint as tp
from album import INTRINSICS, VIEWS, camera, contents, render, save, save_strip, save_views, seen_points
from benchmarks.reconstruction import reconstruct
from support import texture
from tiepoint.pipelines.collection import sensors
from tiepoint.pipelines.collection.colmap_tables import CAMERA_MODELS, first_parameters

pycolmap = pytest.importorskip("pycolmap")
KINDS = pycolmap.TwoViewGeometryConfiguration


def verified(database, name_a, name_b):
    """A pair's geometry, and its inliers in each image as (N, 3)."""
    with pycolmap.Database.open(database) as opened:
        ids = [opened.read_image_with_name(name).image_id for name in (name_a, name_b)]
        geometry = opened.read_two_view_geometry(*ids)
        rows = geometry.inlier_matches
        assert set(map(tuple, rows)) <= set(map(tuple, opened.read_matches(*ids)))
        points = [opened.read_keypoints(one)[row, :2] for one, row in zip(ids, rows.T, strict=True)]
    return geometry, *(np.column_stack([xy, np.ones(len(xy))]) for xy in points)


def cameras_by_name(database):
    with pycolmap.Database.open(database) as opened:
        return {image.name: opened.read_camera(image.camera_id) for image in opened.read_all_images()}


def exif(tags, make="Acme", model="One"):
    data = Image.Exif()
    data.update({271: make, 272: model})
    data.get_ifd(34665).update(tags)
    return data


def test_the_mapper_reconstructs_a_rendered_room(tmp_path, device):
    photos = save_views(tmp_path / "photos")
    tp.collect(
        photos,
        tmp_path / "scene.db",
        features=tp.SIFT(max_features=800, ranking="contrast"),
        cameras="shared",
        device=device,
    )
    centres = {f"{view}.png": camera(view)[0] for view in range(VIEWS)}
    quality = reconstruct(tmp_path / "scene.db", photos, centres)
    assert quality.images == VIEWS and quality.points > 550
    assert quality.reprojection < 0.4 and quality.position < 0.006


@pytest.mark.parametrize("extractor", [tp.SIFT(), tp.ORB(), tp.AKAZE()], ids=lambda one: one.kind)
@pytest.mark.parametrize("max_size", [None, 301])
def test_inliers_and_their_matrix_agree_with_the_true_geometry(tmp_path, extractor, max_size):
    # The first by name is added last, so COLMAP holds the pair in the other direction.
    for view in (1, 0):
        photos = save_views(tmp_path / "photos", [view])
        tp.collect(photos, tmp_path / "scene.db", features=extractor, max_size=max_size)
    geometry, a, b = verified(tmp_path / "scene.db", "0.png", "1.png")
    assert geometry.config == KINDS.UNCALIBRATED and len(a) > 400
    centre, rotation = camera(1)
    truth = (seen_points(0, a[:, :2])[0] - centre) @ rotation @ INTRINSICS.T
    truth /= truth[:, 2:]
    assert np.median(np.linalg.norm(truth - b, axis=1)) < 1.2
    lines = a @ geometry.F.T
    assert np.median(abs(np.sum(lines * truth, axis=1)) / np.hypot(*lines.T[:2])) < 0.12
    tables = contents(tmp_path / "scene.db")
    assert len(tables["descriptors"]) == (2 if extractor.metric == "l2" else 0)


@pytest.mark.parametrize("max_size", [None, 250])
def test_a_plane_is_marked_and_its_homography_is_in_colmaps_pixels(tmp_path, max_size):
    save(tmp_path / "photos/b.png", render(0)[::-1, ::-1][:280, :360])
    tp.collect(tmp_path / "photos", tmp_path / "scene.db", max_size=max_size)  # b.png gets the lowest id
    save(tmp_path / "photos/a.png", render(0))
    save(tmp_path / "photos/copy.png", render(0))
    assert (
        tp.collect(tmp_path / "photos", tmp_path / "scene.db", max_size=max_size).planar.tolist()
        == [True] * 3
    )
    geometry, a, b = verified(tmp_path / "scene.db", "a.png", "b.png")
    assert geometry.config == KINDS.PLANAR_OR_PANORAMIC
    # A half turn doubles any error in the origin.
    np.testing.assert_allclose(np.median(a + b, axis=0)[:2], (400, 300), atol=0.05)
    mapped = geometry.H @ (100, 100, 1)
    np.testing.assert_allclose(mapped[:2] / mapped[2], (300, 200), atol=0.1)
    # A half turn is its own inverse, and a shift is not.
    save(tmp_path / "photos/a shift.png", render(0)[20:, 30:])
    tp.collect(tmp_path / "photos", tmp_path / "scene.db", max_size=max_size)
    mapped = verified(tmp_path / "scene.db", "copy.png", "a shift.png")[0].H @ (100, 100, 1)
    np.testing.assert_allclose(mapped[:2] / mapped[2], (70, 80), atol=0.1)


def test_features_are_like_colmaps_own_in_a_photo_that_exif_turns(tmp_path):
    turned = Image.Exif()
    turned[274] = 6
    save(tmp_path / "photos/a.jpg", render(0), exif=turned, quality=95)
    tp.collect(tmp_path / "photos", tmp_path / "ours.db", features=tp.SIFT(upsample=True))
    pycolmap.extract_features(tmp_path / "theirs.db", tmp_path / "photos")
    found = []
    for name in ("ours.db", "theirs.db"):
        with pycolmap.Database.open(tmp_path / name) as opened:
            found.append((opened.read_keypoints(1), opened.read_descriptors(1).data, opened.read_camera(1)))
    (ours, our_rows, our_camera), (theirs, their_rows, their_camera) = found
    assert repr(our_camera) == repr(their_camera)
    distances, nearest = cKDTree(ours).query(theirs)  # in position, scale and angle at once
    same = distances < 0.5
    assert same.mean() > 0.75
    assert abs(np.median(ours[nearest[same]] - theirs[same], axis=0)).max() < 0.02
    assert np.median(np.linalg.norm(our_rows[nearest[same]] - their_rows[same].astype(float), axis=1)) < 65


def test_focal_lengths_come_from_exif(tmp_path):
    sensor = {37386: IFDRational(10), 41486: IFDRational(500), 41488: 3}
    photos = {
        "equivalent.jpg": exif({41989: 50}),
        "sensor.jpg": exif(sensor),
        "listed.jpg": exif({37386: IFDRational(71, 10)}, "Canon", "Canon PowerShot S40"),
        "unknown.jpg": exif({37386: IFDRational(71, 10)}),
        "zero.jpg": exif({41989: 0}),
        "resized.jpg": exif({**sensor, 40962: 640, 40963: 480}, model="Two"),
    }
    for name, tags in photos.items():
        save(tmp_path / "photos" / name, texture(120, 160), exif=tags)
    tp.collect(tmp_path / "photos", tmp_path / "scene.db")
    ours = cameras_by_name(tmp_path / "scene.db")
    assert ours.pop("resized.jpg").focal_length == pytest.approx(125)  # which COLMAP takes for 500
    assert [name for name, one in ours.items() if not one.has_prior_focal_length] == [
        "unknown.jpg",
        "zero.jpg",
    ]
    for name, one in ours.items():
        theirs = pycolmap.infer_camera_from_image(tmp_path / "photos" / name)
        np.testing.assert_allclose(one.params, theirs.params, rtol=1e-3)


def resized(millimetres, sensor_mm, original, now=160):
    """The tags of a photo that had `original` columns, after an editor has recorded that it has `now`."""
    return {37386: IFDRational(millimetres), 40962: now, 41486: IFDRational(original, sensor_mm), 41488: 4}


def test_an_implausible_focal_length_is_no_prior(tmp_path):
    full_frame = "Canon", "Canon EOS 5D Mark III"  # COLMAP lists its 36 mm
    photos = {
        "as taken": (exif(resized(54, 36, 160)), 240),
        "as taken, listed": (exif(resized(54, 36, 160), *full_frame), 240),
        "long lens": (exif(resized(288, 36, 160)), 1280),
        "long zoom": (exif({41989: 1000}), 4622.5),
        "a fortieth": (exif(resized(54, 36, 6400)), None),
        "a quarter": (exif(resized(54, 36, 640)), None),
        "a twentieth, wide": (exif(resized(6, 36, 3200)), None),
        "enlarged": (exif(resized(54, 36, 16)), None),
        "a fortieth, listed": (exif(resized(54, 36, 6400), *full_frame), 240),
        "halved or cropped, listed": (exif(resized(54, 36, 320), *full_frame), None),
        "filler": (exif({41989: 65535}), None),
        "filler, with a sensor": (exif({41989: 65535, **resized(54, 36, 160)}), 240),
        "manual lens, listed": (exif({37386: IFDRational(1)}, *full_frame), None),
    }
    for name, (tags, _) in photos.items():
        save(tmp_path / f"photos/{name}.jpg", np.zeros((120, 160), np.uint8), exif=tags)
    tp.collect(tmp_path / "photos", tmp_path / "scene.db", cameras="each")
    for name, one in cameras_by_name(tmp_path / "scene.db").items():
        focal = photos[name.removesuffix(".jpg")][1]
        assert one.has_prior_focal_length == bool(focal), name
        assert one.focal_length == pytest.approx(focal or 1.2 * 160, rel=1e-3), name


def test_without_pycolmap_only_its_list_of_sensors_is_missed(tmp_path, monkeypatch):
    save(tmp_path / "photos/a.jpg", render(0), exif=exif({37386: IFDRational(50)}, "Canon", "Canon EOS 6D"))
    save(tmp_path / "photos/b.jpg", render(1), exif=exif(resized(54, 36, 400, 400)))
    sensors.listed_width.cache_clear()
    monkeypatch.setitem(sys.modules, "pycolmap", None)
    with pytest.warns(UserWarning, match=r"EOS 6D get no focal length.*'\.\[colmap\]'") as caught:
        assert len(tp.collect(tmp_path / "photos", tmp_path / "scene.db").pairs) == 1
    assert len(caught) == 1
    assert [one.focal_length for one in cameras_by_name(tmp_path / "scene.db").values()] == [480, 600]


def test_the_camera_models_are_colmaps():
    assert {*CAMERA_MODELS, "INVALID"} <= pycolmap.CameraModelId.__members__.keys()
    for name in CAMERA_MODELS:
        theirs = pycolmap.Camera.create_from_model_name(1, name, 77, 101, 51)
        model, parameters = list(CAMERA_MODELS).index(name), first_parameters(name, 77, 101, 51)
        assert (model, parameters) == (int(theirs.model), theirs.params.tolist())


def layout(database):
    with closing(sqlite3.connect(database)) as connection:
        query = "SELECT name, sql FROM sqlite_master WHERE tbl_name NOT LIKE 'tiepoint%' AND sql NOT NULL"
        return {name: "".join(statement.split()) for name, statement in connection.execute(query)}


def test_the_tables_and_rows_are_those_that_pycolmap_writes(tmp_path):
    for view in (1, 0):  # so that pairs run both ways
        save(tmp_path / f"photos/{view} crop.png", render(view)[20:, 30:])
        ours = tp.collect(save_views(tmp_path / "photos", [view]), tmp_path / "ours.db").database
    written, read = layout(ours), pycolmap.Database.open(ours)
    with read, pycolmap.Database.open(tmp_path / "theirs.db") as theirs:
        for one in read.read_all_cameras():
            theirs.write_camera(one, use_camera_id=True)
            rig = pycolmap.Rig(rig_id=one.camera_id)
            rig.add_ref_sensor(one.sensor_id)
            theirs.write_rig(rig, use_rig_id=True)
        for image in read.read_all_images():
            theirs.write_image(pycolmap.Image(name=image.name, camera_id=image.camera_id))
            frame = pycolmap.Frame(rig_id=image.camera_id)
            frame.add_data_id(image.data_id)
            theirs.write_frame(frame)
            theirs.write_keypoints(image.image_id, read.read_keypoints(image.image_id))
            rows = read.read_descriptors(image.image_id).data
            sift = pycolmap.FeatureDescriptors(pycolmap.FeatureExtractorType.SIFT, rows)
            theirs.write_descriptors(image.image_id, sift)
        for pair_id, geometry in zip(*read.read_two_view_geometries(), strict=True):
            theirs.write_matches(*(ids := pycolmap.pair_id_to_image_pair(pair_id)), read.read_matches(*ids))
            theirs.write_two_view_geometry(*ids, geometry)
    assert written == layout(tmp_path / "theirs.db")
    expected = contents(tmp_path / "theirs.db")
    assert len(expected["matches"]) == 6
    assert {name: rows for name, rows in contents(ours).items() if name in expected} == expected


def test_a_pose_prior_goes_with_its_photo(tmp_path):
    photos, database = save_strip(tmp_path / "photos", 3), tmp_path / "scene.db"
    tp.collect(photos, database)
    with pycolmap.Database.open(database) as opened:
        for image in opened.read_all_images():
            opened.write_pose_prior(pycolmap.PosePrior(corr_data_id=image.data_id, position=[1, 2, 3]))
    (photos / "2.png").rename(photos / "new.png")
    save(photos / "1.png", render(0))
    tp.collect(photos, database, prune=True)
    with pycolmap.Database.open(database) as opened:
        owners = [opened.read_image(prior.corr_data_id.id) for prior in opened.read_all_pose_priors()]
    assert [image.name for image in owners] == ["0.png"]


@pytest.mark.parametrize(
    ("sharing", "expected"),
    [
        ("auto", [1, 2, 3, 1, 5]),
        ("shared", [1, 1, 3, 1, 1]),
        ("folder", [1, 1, 3, 4, 4]),
        ("each", [1, 2, 3, 4, 5]),
    ],
)
def test_sharing_cameras(tmp_path, sharing, expected):
    names = ["a/1.jpg", "a/2.jpg", "a/3.jpg", "b/1.jpg", "b/2.jpg"]
    for name, zoom, width in zip(names, [50, 28, 50, 50, 0], [64, 64, 80, 64, 64], strict=True):
        save(tmp_path / "photos" / name, texture(48, width), exif=exif({41989: zoom}))
    tp.collect(tmp_path / "photos", tmp_path / "scene.db", cameras=sharing, camera_model="OPENCV")
    cameras = cameras_by_name(tmp_path / "scene.db")
    assert [cameras[name].camera_id for name in names] == expected
    assert {one.model.name for one in cameras.values()} == {"OPENCV"}
