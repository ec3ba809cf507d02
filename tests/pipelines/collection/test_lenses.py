"""Known intrinsics, essential matrices, and lenses that no pinhole describes."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation

import tiepoint as tp
from album import FOCAL, HEIGHT, WIDTH, contents, save, save_strip, save_views
from support import texture
from tiepoint.cli import main

pycolmap = pytest.importorskip("pycolmap")
KINDS = pycolmap.TwoViewGeometryConfiguration

K = np.array([[FOCAL, 0, WIDTH / 2 - 0.5], [0, FOCAL, HEIGHT / 2 - 0.5], [0, 0, 1]])
WIDE = np.array([[170, 0, 159.5], [0, 170, 119.5], [0, 0, 1]])
LENSES = {
    "fisheye": tp.Camera(WIDE, [-0.03, 0, 0, 0], "fisheye", shape=(240, 320)),
    "barrel": tp.Camera(WIDE * [[1.5, 1, 1], [1, 1.5, 1], [1, 1, 1]], [-0.3, 0.1, 0, 0], shape=(240, 320)),
    "sphere": tp.Camera(None, model="equirectangular", shape=(200, 400)),
}
TURN, STEP = Rotation.from_euler("yx", [20, 5], degrees=True).as_matrix(), np.array([0.5, 0.1, 0.3])
AWAY = Rotation.from_euler("yx", [35, 25], degrees=True).as_matrix()  # from a wall, towards a corner


def in_a_cube(lens, rotation, centre):
    """What a camera sees from inside, for its camera-to-world pose."""
    rays = lens.rays(np.indices(lens.shape)[::-1].reshape(2, -1).T) @ rotation.T
    reach = (np.copysign(2, rays) - centre) / rays
    points, grey = centre + rays * reach.min(axis=1, keepdims=True), np.zeros(len(rays), np.uint8)
    for wall in range(6):
        on = (reach.argmin(axis=1) == wall // 2) & ((rays[:, wall // 2] > 0) == wall % 2)
        places = 32 * (np.delete(points[on], wall // 2, axis=1).T + 2)
        grey[on] = ndimage.map_coordinates(texture(130, 130, wall), places, order=1)
    return grey.reshape(lens.shape)


def geometry_of(database, names=("0.png", "1.png")):
    with pycolmap.Database.open(database) as opened:
        images = list(map(opened.read_image_with_name, names))
        geometry = opened.read_two_view_geometry(*(image.image_id for image in images))
        sides = [
            (opened.read_camera(one.camera_id), opened.read_keypoints(one.image_id)[:, :2]) for one in images
        ]
        return geometry, sides, len(opened.read_matches(*(image.image_id for image in images)))


def assert_colmap_finds(geometry, sides, rotation, translation, degrees):
    assert pycolmap.estimate_two_view_geometry_pose(*sides[0], *sides[1], geometry)
    pose = geometry.cam2_from_cam1
    assert np.degrees(Rotation.from_matrix(pose.rotation.matrix() @ rotation.T).magnitude()) < degrees
    assert np.linalg.norm(pose.translation - translation) < 4 * np.radians(degrees)


@pytest.mark.parametrize(
    ("lens", "options", "degrees"),
    [
        ("fisheye", {"calibration": LENSES["fisheye"], "max_size": 280}, 0.2),
        ("barrel", {"calibration": LENSES["barrel"]}, 0.4),
        ("sphere", {"camera_model": "EQUIRECTANGULAR"}, 0.2),
        ("fisheye", {"camera_model": "OPENCV_FISHEYE", "cameras": "shared"}, 2),
    ],
    ids=["fisheye", "barrel", "sphere", "fisheye of unknown focal length"],
)
def test_wide_lenses_are_verified_on_rays(tmp_path, collect, lens, options, degrees):
    # The first by name is added last, so COLMAP holds the pair in the other direction.
    for view, pose in ((1, (TURN, STEP)), (0, (np.eye(3), 0 * STEP))):
        save(tmp_path / f"photos/{view}.png", in_a_cube(LENSES[lens], *pose))
        database = collect(**options).database
    geometry, sides, matches = geometry_of(database)
    assert geometry.config == KINDS.CALIBRATED and len(geometry.inlier_matches) > 0.8 * matches > 50
    assert (geometry.F is not None) == (lens == "barrel")  # COLMAP's view_graph_calibrator needs a pinhole's
    assert_colmap_finds(geometry, sides, TURN.T, -TURN.T @ STEP / np.linalg.norm(STEP), degrees)


@pytest.mark.parametrize("lens", ["fisheye", "sphere"])
def test_a_wide_lens_that_only_turned(tmp_path, collect, lens):
    for view, rotation in enumerate([np.eye(3), TURN]):
        save(tmp_path / f"photos/{view}.png", in_a_cube(LENSES[lens], rotation, STEP))
    collection = collect(calibration=LENSES[lens])
    assert collection.planar.all()
    assert_colmap_finds(*geometry_of(collection.database)[:2], TURN.T, 0, 0.1)


@pytest.mark.parametrize(("equivalent", "kind"), [(18, KINDS.CALIBRATED), (50, KINDS.UNCALIBRATED)])
def test_exif_gives_an_essential_matrix_only_if_it_is_right(tmp_path, collect, equivalent, kind):
    tags, lens = Image.Exif(), tp.Camera(WIDE, shape=(240, 320))
    tags[34665] = {41989: equivalent}
    for view, pose in enumerate([(np.eye(3), 0 * STEP), (TURN, STEP)]):
        save(tmp_path / f"photos/{view}.png", in_a_cube(lens, *(AWAY @ part for part in pose)), exif=tags)
    geometry, sides, _ = geometry_of(collect(threshold=1).database)
    assert geometry.config == kind and geometry.F is not None
    if kind == KINDS.CALIBRATED:
        assert_colmap_finds(geometry, sides, TURN.T, -TURN.T @ STEP / np.linalg.norm(STEP), 1)


def test_the_command_takes_a_file_and_the_database_keeps_to_it(tmp_path, collect):
    photos, file = save_views(tmp_path / "photos", [0, 1]), tmp_path / "K.txt"
    np.savetxt(file, K)
    assert (
        main(["collect", str(photos), "--database", str(tmp_path / "scene.db"), "--calibration", str(file)])
        == 0
    )
    geometry, ((first, _), (second, _)), _ = geometry_of(tmp_path / "scene.db")
    assert geometry.config == KINDS.CALIBRATED and first.camera_id == second.camera_id
    assert first.has_prior_focal_length and first.params.tolist() == [FOCAL, WIDTH / 2, HEIGHT / 2, 0]
    before = contents(tmp_path / "scene.db")
    assert contents(collect(calibration=tp.Camera(K)).database) == before
    with pytest.raises(tp.InputError, match="calibration = "):
        collect()
    assert (
        len(
            tp.collect(photos, hloc=tmp_path / "hloc", calibration=LENSES["barrel"].resized((300, 400))).names
        )
        == 2
    )


@pytest.mark.parametrize(("names", "order"), [(("right", "left"), [1, 0]), ((), [0, 1])])
def test_a_rigs_cameras_go_to_folders_by_name_or_in_order(tmp_path, collect, names, order):
    for folder in ("left", "right"):
        save_strip(tmp_path / "photos" / folder, 1)
    matrix = [[90, 0, 60], [0, 91, 50], [0, 0, 1]]
    rig = tp.Rig([tp.Camera(matrix), tp.Camera(matrix, [0.1, 0, 0, 0, 0.01])], [np.eye(4)] * 2, names=names)
    _, sides, _ = geometry_of(collect(calibration=rig).database, ("left/0.png", "right/0.png"))
    assert [sides[at][0].model_name for at in order] == ["PINHOLE", "FULL_OPENCV"]
    with pytest.raises(tp.InputError, match="cannot tell which"):
        collect("other", tmp_path / "photos/left", calibration=rig)


def test_a_calibration_that_does_not_fit_is_named(tmp_path, collect):
    save_views(tmp_path / "photos", [0])
    with pytest.raises(tp.InputError, match=r"0\.png is 400 × 300.*another image size"):
        collect(calibration=LENSES["fisheye"])
    assert not (tmp_path / "scene.db").exists()
    with pytest.raises(tp.InputError, match="COLMAP has no skew"):
        collect(calibration=K + np.eye(3, k=1) * [0, 9, 0])
