"""The database, as pycolmap reads it."""

import numpy as np
import pytest
from PIL import Image
from PIL.TiffImagePlugin import IFDRational
from scipy.spatial import cKDTree

import tiepoint as tp
from album import INTRINSICS, VIEWS, camera, contents, render, save, save_views, seen_points
from benchmarks.reconstruction import reconstruct
from support import texture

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
    assert quality.images == VIEWS and quality.points > 300
    assert quality.reprojection < 0.4 and quality.position < 0.015


@pytest.mark.parametrize("extractor", [tp.SIFT(), tp.ORB(), tp.AKAZE()], ids=lambda one: one.kind)
@pytest.mark.parametrize("max_size", [None, 301])
def test_inliers_and_their_matrix_agree_with_the_true_geometry(tmp_path, extractor, max_size):
    # The first by name is added last, so COLMAP holds the pair in the other direction.
    for view in (1, 0):
        photos = save_views(tmp_path / "photos", [view])
        tp.collect(photos, tmp_path / "scene.db", features=extractor, max_size=max_size)
    geometry, a, b = verified(tmp_path / "scene.db", "0.png", "1.png")
    assert geometry.config == KINDS.UNCALIBRATED and len(a) > 50
    centre, rotation = camera(1)
    truth = (seen_points(0, a[:, :2])[0] - centre) @ rotation @ INTRINSICS.T
    truth /= truth[:, 2:]
    assert np.median(np.linalg.norm(truth - b, axis=1)) < 1.2
    lines = a @ geometry.F.T
    assert np.median(abs(np.sum(lines * truth, axis=1)) / np.hypot(*lines.T[:2])) < 0.25
    tables = contents(tmp_path / "scene.db")
    assert len(tables["descriptors"]) == (2 if extractor.metric == "l2" else 0)


@pytest.mark.parametrize("max_size", [None, 250])
def test_a_plane_is_marked_and_its_homography_is_in_colmaps_pixels(tmp_path, max_size):
    save(tmp_path / "photos/a.png", render(0))
    save(tmp_path / "photos/b.png", render(0)[::-1, ::-1][:280, :360])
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
    assert same.mean() > 0.4
    assert abs(np.median(ours[nearest[same]] - theirs[same], axis=0)).max() < 0.02
    assert np.median(np.linalg.norm(our_rows[nearest[same]] - their_rows[same].astype(float), axis=1)) < 100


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
