"""Each format is written by its own program where that is at hand, and must put points where that does."""

from contextlib import suppress

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import tiepoint as tp
from support import data_path
from tiepoint.cameras.formats.colmap import MODELS

K1 = np.array([[520.0, 0, 330.5], [0, 515, 236.25], [0, 0, 1]])
K2 = np.array([[540.0, 0, 310], [0, 541, 250], [0, 0, 1]])
D1, D2 = np.array([-0.2, 0.05, 1e-5, -2e-3, 0.01]), np.array([-0.1, 0.02, 0, 0, 0.03])
ANGLES = [10, -20, 30]
R, T = Rotation.from_euler("xyz", ANGLES, degrees=True).as_matrix(), np.array([-0.5, 0.02, 0.04])
XYZ = np.random.default_rng(0).uniform([-1, -1, 4], [1, 1, 6], (20, 3))
STEREO = {"M1": K1, "D1": D1, "M2": K2, "D2": D2}


def written(path, text):
    path.write_text(text)
    return path


def stored(path, **entries):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for name, value in entries.items():
        storage.write(name, value)
    storage.release()
    return path


def words(*arrays, between=" "):
    return between.join(str(number) for array in arrays for number in np.ravel(array))


def pixels(rig, view, xyz=XYZ):
    return rig.cameras[view].project(xyz @ rig.poses[view, :, :3].T + rig.poses[view, :, 3])


def assert_is_the_pair(rig, xyz=XYZ, first=D1):
    views = (np.zeros(3), np.zeros(3), K1, first), (cv2.Rodrigues(R)[0], T, K2, D2)
    for view, arguments in enumerate(views):
        assert_allclose(pixels(rig, view, xyz), cv2.projectPoints(XYZ, *arguments)[0][:, 0], atol=1e-6)


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_opencv(tmp_path, suffix):
    one = {"camera_matrix": K1, "distortion_coefficients": D1, "image_width": 640, "image_height": 480}
    (camera,) = tp.read_calibration(stored(tmp_path / f"one.{suffix}", **one)).cameras
    assert camera.shape == (480, 640) and (camera.matrix == K1).all() and (camera.distortion == D1).all()
    fisheye = stored(tmp_path / f"wide.{suffix}", K=K1, D=D1[:4], fisheye_model=1, imageSize=(640, 480))
    (camera,) = tp.read_calibration(fisheye).cameras
    assert (camera.model, camera.shape) == ("fisheye", (480, 640))
    assert_is_the_pair(tp.read_calibration(stored(tmp_path / f"pair.{suffix}", **STEREO, R=R, T=T)))
    halves = [stored(tmp_path / f"in.{suffix}", **STEREO), stored(tmp_path / f"ex.{suffix}", R=R, T=T)]
    assert_is_the_pair(tp.read_calibration(halves))
    with pytest.raises(tp.InputError, match="no R and T"):
        tp.read_calibration(halves[0])


def test_the_first_line_of_older_opencv(tmp_path):
    text = stored(tmp_path / "new.yml", cameraMatrix=K1).read_text().partition("---\n")[2]
    assert (
        tp.read_calibration(written(tmp_path / "old", f"%YAML:1.0\n{text}")).cameras[0].matrix == K1
    ).all()


def test_json_on_one_line(tmp_path):
    text = f'{{"image_width":640,"image_height":480,"camera_matrix":{K1.tolist()}}}'.replace(" ", "")
    (camera,) = tp.read_calibration(written(tmp_path / "camera.json", text)).cameras
    assert camera.shape == (480, 640) and (camera.matrix == K1).all()


def test_ros_raw_and_rectified(tmp_path):
    r1, r2, p1, p2, *_ = cv2.stereoRectify(K1, D1, K2, D2, (640, 480), R, T[:, None])
    files = []
    for name, *matrices in (("left", K1, D1, r1, p1), ("right", K2, D2, r2, p2)):
        text = f"image_width: 640\nimage_height: 480\ncamera_name: {name}\ndistortion_model: plumb_bob\n"
        keys = "camera_matrix", "distortion_coefficients", "rectification_matrix", "projection_matrix"
        for key, matrix in zip(keys, map(np.atleast_2d, matrices), strict=True):
            text += f"{key}:\n  rows: {len(matrix)}\n  cols: {matrix.shape[1]}\n"
            text += f"  data: [{words(matrix, between=', ')}]\n"
        files.append(written(tmp_path / f"{name}.yaml", text))
    rig = tp.read_calibration(files)
    assert rig.names == ("left", "right") and rig.cameras[1].shape == (480, 640)
    assert_is_the_pair(rig, XYZ @ r1.T)
    ideal = np.c_[XYZ, np.ones(20)] @ p2.T
    assert_allclose(pixels(tp.read_calibration(files, rectified=True), 1), ideal[:, :2] / ideal[:, 2:])


def test_a_printed_ros_message(tmp_path):
    text = "header:\n  frame_id: cam\nheight: 480\nwidth: 640\ndistortion_model: equidistant\n"
    for key, matrix in {"d": D1[:4], "k": K1, "r": np.zeros(9), "p": np.zeros(12)}.items():
        text += f"{key}:\n- " + words(matrix, between="\n- ") + "\n"
    (camera,) = tp.read_calibration(written(tmp_path / "echo.txt", f"{text}---\n")).cameras
    assert (camera.model, camera.shape) == ("fisheye", (480, 640)) and (camera.distortion == D1[:4]).all()


def test_kalibr_chains_its_poses(tmp_path):
    step = np.vstack([np.c_[R, T], [0, 0, 0, 1]])
    entries = "  camera_model: pinhole\n  intrinsics: [520, 515, 330.5, 236.25]\n  resolution: [640, 480]\n"
    entries += (
        f"  distortion_model: radtan\n  distortion_coeffs: [0.1, 0, 0, 0]\n  T_cn_cnm1: {step.tolist()}\n"
    )
    rig = tp.read_calibration(
        written(tmp_path / "chain.yaml", "".join(f"cam{n}:\n{entries}" for n in range(3)))
    )
    assert_allclose(rig.poses, [np.eye(3, 4), step[:3], (step @ step)[:3]])
    assert (rig.cameras[2].matrix == K1).all() and rig.cameras[2].shape == (480, 640)


def test_kitti(tmp_path):
    p0, p1 = K1 @ np.eye(3, 4), K1 @ np.c_[np.eye(3), T]
    raw = "calib_time: 09-Jan-2012 13:57:47\n"
    for n, (k, d, r, t, p) in enumerate([(K1, D1, np.eye(3), 0 * T, p0), (K2, D2, R, T, p1)]):
        lines = {"S": [640, 480], "K": k, "D": d, "R": r, "T": t, "S_rect": [600, 400], "P_rect": p}
        raw += "".join(f"{name}_0{n}: {words(value)}\n" for name, value in lines.items())
    odometry = f"P0: {words(p0)}\nP1: {words(p1)}\nTr: {words(np.c_[R, T])}\n"
    for text in (odometry, f"{words(p0)}\n{words(p1)}", raw):
        rig = tp.read_calibration(written(tmp_path / "calib.txt", text))
        assert_allclose(rig.cameras[1].matrix @ rig.poses, [p0, p1])
    assert rig.cameras[0].shape == (400, 600)
    assert_is_the_pair(tp.read_calibration(tmp_path / "calib.txt", rectified=False))


@pytest.mark.parametrize("form", ["text", "binary"])
def test_colmap(tmp_path, form):
    pycolmap = pytest.importorskip("pycolmap")
    model = pycolmap.Reconstruction()
    for number, name in enumerate(MODELS, 1):
        camera = pycolmap.Camera.create_from_model_name(number, name, 500.0, 640, 480)
        if name != "EQUIRECTANGULAR":
            camera.params = camera.params + np.random.default_rng(number).uniform(0, 0.1, len(camera.params))
        model.add_camera_with_trivial_rig(camera)
        keypoints = np.ones((number % 3, 2))
        image = pycolmap.Image(f"{99 - number}", keypoints, camera_id=number, image_id=number)
        model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(np.c_[R, T * number / 9]))
    getattr(model, f"write_{form}")(tmp_path)
    rig = tp.read_calibration(tmp_path)
    assert rig.names == tuple(sorted(image.name for image in model.images.values()))
    for view, name in enumerate(rig.names):
        expected = [model.find_image_with_name(name).project_point(point) - 0.5 for point in XYZ]
        assert_allclose(pixels(rig, view), expected, atol=1e-8)
    lenses = tp.read_calibration(next(tmp_path.glob("cameras.*")))
    assert len(lenses) == len(MODELS) and lenses.cameras[0].shape == (480, 640)
    if form == "binary":
        (tmp_path / "images.bin").write_bytes((tmp_path / "images.bin").read_bytes()[:-30])
        with pytest.raises(tp.InputError, match="cut short"):
            tp.read_calibration(tmp_path)


LENSES = [330.5, 236.25, 520, 515, 0, 0.1, 0.2, 0.3], [310, 250, 540, 541, 0, -0.1, 0.02, 0.03]
RADIAL = np.array([0.1, 0.2, 0, 0, 0.3])
VIC3D = f"""<?xml version="1.0" encoding="ISO-8859-1"?>\n<!DOCTYPE vpml>\n<project><calibration lri="c">
<camera id="0">{words(LENSES[0])}<orientation>0 0 0 0 0 0</orientation></camera>
<camera id="1">{words(LENSES[1])}<orientation>{words(ANGLES, T)}</orientation></camera>
</calibration><polygonmask width="640" height="480" lri="p">"""


def dice_xml(relative, *poses):
    def parameters(names, values):
        pairs = zip(names.split(), values, strict=True)
        return "".join(f'<Parameter name="{name}" value="{value}"/>' for name, value in pairs)

    text = parameters("extrinsics_relative_camera_to_camera", [relative])
    for n, (lens, pose) in enumerate(zip(LENSES, poses, strict=True)):
        text += f'<ParameterList name="CAMERA {n}">' + parameters("CX CY FX FY FS K1 K2 K3", lens)
        text += parameters("LENS_DISTORTION_MODEL IMAGE_HEIGHT_WIDTH", ["OPENCV_DIS", "{ 480, 640 }"])
        text += parameters("ALPHA BETA GAMMA TX TY TZ", pose) + "</ParameterList>"
    return f"<ParameterList>{text}</ParameterList>"


@pytest.mark.parametrize(
    ("text", "shift"),
    [
        (VIC3D, 0),
        (words(*LENSES, ANGLES, T, 480, 640, between=" # a remark\n"), 0),
        (words(*LENSES, R, T, 480, 640, between="\n"), 0),
        (dice_xml("false", [0] * 6, [*ANGLES, *T]), 0),
        (dice_xml("true", [0, 0, 0, 1, 1, 1], [*ANGLES, *T]), 1),
    ],
    ids=["vic3d", "dice angles", "dice matrix", "dice xml", "dice relative xml"],
)
def test_vic3d_and_dice(tmp_path, text, shift):
    rig = tp.read_calibration(written(tmp_path / "cal", text))
    assert_is_the_pair(rig, XYZ - shift, RADIAL)
    assert rig.cameras[1].shape == (480, 640)
    for end in range(0, len(text), 7):
        with suppress(tp.InputError):
            tp.read_calibration(written(tmp_path / "cut", text[:end]))


def test_real_files_of_vic3d_and_dice():
    """The first figure is that of DICe's own test. The two files after it hold one calibration."""
    data = data_path("calibration").parent
    rig = tp.read_calibration(data / "calibration/vic_b.xml")
    found = tp.triangulate([[[190, 187]], [[193.8777, 186.0944]]], rig)
    assert_allclose(found.xyz, [[46.1199, -25.5283, -6543.5]], atol=0.05)
    text, xml = (tp.read_calibration(data / f"calibration/dice_a.{suffix}") for suffix in ("txt", "xml"))
    assert_allclose(text.relative_pose(), xml.relative_pose(), rtol=1e-4, atol=1e-5)
    rows = np.loadtxt(data / "dic/stereo/dice_result.csv", delimiter=",", skiprows=1)
    found = tp.triangulate([rows[:, :2], rows[:, 2:4]], tp.read_calibration(data / "dic/stereo/cal.xml"))
    assert np.median(found.error) < 0.063  # 0.065 without the distortion


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no calibration of OpenCV"),
        ("Dear reader,\nthis is a letter.\n", "no calibration of OpenCV"),
        ("<html></html>", "no calibration of OpenCV"),
        ("\x89PNG\0\0", "no calibration of OpenCV"),
        ("colours: [1, 2]", "no camera_matrix"),
        ("K: [1, 2", "not valid YAML"),
        ("K: [0, 0, 0, 0, 0, 0, 0, 0, 1]", "singular"),
        ("K: [.nan, 0, 0, 0, 1, 0, 0, 0, 1]", "finite numbers"),
        (f"K: {K1.tolist()}\ndistortions: [1, 0, 0, 0]", "cannot tell what distortions is"),
        (f"K: {K1.tolist()}\ndistortion_model: fov", "fov"),
        ("1 FOV 640 480 500 500 320 240 0.1", "FOV"),
        (words(np.eye(3, 4)), "is it a pose"),
        ("1\n2\n3\n", "has 3 numbers"),
        (dice_xml("false", *[[0] * 6] * 2).replace("OPENCV_DIS", "K1R2_K2R4_K3R6"), "no equal"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_what_cannot_be_read_is_named(tmp_path, text, cause):
    with pytest.raises(tp.InputError, match=f"cal.txt.*{cause}"):
        tp.read_calibration(written(tmp_path / "cal.txt", text))
