"""COLMAP's tables. pycolmap makes them and encodes every row, and the store copies the rows in.

pycolmap cannot write to the database itself: it has its own SQLite, whose locks and transactions cannot be
shared with ours, and it aborts the process when a write fails. So it writes each batch to a small staging
file, and one transaction of ours then adds those rows together with our record of them.
"""

import errno
import os
import shutil
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.pipelines.collection.cameras import camera_key
from tiepoint.pipelines.collection.photos import Photo, enlargement
from tiepoint.pipelines.collection.settings import Settings, require
from tiepoint.pipelines.collection.verified import Pair

PAIR_BASE = 2**31 - 1  # the id of a pair is PAIR_BASE × its lower image id + the higher
SIFT_KINDS = ("sift", "rootsift")  # COLMAP has no type for binary descriptors

# In the order of their references. A camera may have been calibrated since, and a pair matched by COLMAP.
_COPIES = {
    "cameras": "INSERT OR IGNORE",
    "rigs": "INSERT OR IGNORE",
    **dict.fromkeys(("images", "frames", "frame_data", "keypoints", "descriptors"), "INSERT"),
    **dict.fromkeys(("matches", "two_view_geometries"), "REPLACE"),
}
_DEFAULT_FOCAL = 1.2  # COLMAP's guess, in units of the longer side
_SPARE_BYTES = 1 << 22


def make_tables(path: Path) -> None:
    """Give a database COLMAP's tables, or bring them up to date. We must not have it open."""
    _check_space(path, 0)
    require("pycolmap", "colmap").Database.open(path).close()


@contextmanager
def staging(path: Path, size: int) -> Iterator[Any]:
    """A new pycolmap database for about `size` bytes."""
    import pycolmap

    _check_space(path, size)
    with pycolmap.Database.open(path) as database, pycolmap.DatabaseTransaction(database):
        yield database


def _check_space(path: Path, size: int) -> None:
    # A row is written to the log and then to the file.
    if shutil.disk_usage(path.parent).free < 3 * size + _SPARE_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def copy_staged(connection: sqlite3.Connection) -> None:
    """Add the rows of the database that is attached as `staged`."""
    for table, verb in _COPIES.items():
        columns = ", ".join(row[1] for row in connection.execute(f"PRAGMA staged.table_info({table})"))
        connection.execute(f"{verb} INTO main.{table} ({columns}) SELECT {columns} FROM staged.{table}")


def remove_images(connection: sqlite3.Connection) -> None:
    """Remove the images listed in the table `removed`, and all that only they used."""
    for statement in (
        f"DELETE FROM matches WHERE pair_id / {PAIR_BASE} IN removed OR pair_id % {PAIR_BASE} IN removed",
        "DELETE FROM two_view_geometries"
        f" WHERE pair_id / {PAIR_BASE} IN removed OR pair_id % {PAIR_BASE} IN removed",
        "DELETE FROM images WHERE image_id IN removed",  # keypoints and descriptors follow
        "DELETE FROM frame_data WHERE data_id IN removed",
        "DELETE FROM frames WHERE frame_id NOT IN (SELECT frame_id FROM frame_data)",
        "DELETE FROM rigs WHERE rig_id NOT IN (SELECT rig_id FROM frames)",
        "DELETE FROM cameras WHERE camera_id NOT IN (SELECT camera_id FROM images)",
    ):
        connection.execute(statement)


def write_photo(
    database: Any, image_id: int, photo: Photo, path: Path, settings: Settings, cameras: dict[str, int]
) -> None:
    """Write an image, in a frame of its own. `cameras` has the id for each key, and gains a new one."""
    import pycolmap

    key = camera_key(settings.cameras, photo.name, photo.shape, photo.lens)
    new = key not in cameras
    camera_id = cameras.setdefault(key, image_id)  # a camera and its rig take the id of their first image
    if not database.exists_camera(camera_id):
        height, width = photo.shape
        focal = _focal_length(photo, path) if new else 0
        camera = pycolmap.Camera.create_from_model_name(
            camera_id, settings.camera_model, focal or _DEFAULT_FOCAL * max(photo.shape), width, height
        )
        camera.has_prior_focal_length = bool(focal)
        database.write_camera(camera, use_camera_id=True)
        rig = pycolmap.Rig(rig_id=camera_id)
        rig.add_ref_sensor(camera.sensor_id)
        database.write_rig(rig, use_rig_id=True)
    image = pycolmap.Image(name=photo.name, camera_id=camera_id, image_id=image_id)
    database.write_image(image, use_image_id=True)
    frame = pycolmap.Frame(frame_id=image_id, rig_id=camera_id)
    frame.add_data_id(image.data_id)
    database.write_frame(frame, use_frame_id=True)
    database.write_keypoints(image_id, _keypoints(photo))
    if photo.features.kind in SIFT_KINDS:
        sift = pycolmap.FeatureExtractorType.SIFT
        database.write_descriptors(image_id, pycolmap.FeatureDescriptors(sift, photo.features.descriptors))


def _focal_length(photo: Photo, path: Path) -> float:
    """In pixels, or 0. Where EXIF has only millimetres, COLMAP's list of sensors may supply the rest."""
    import pycolmap

    if photo.lens.focal or not photo.lens.label:
        return photo.lens.focal
    try:
        camera = pycolmap.infer_camera_from_image(path)
    except ValueError:  # a format that COLMAP does not read
        return 0
    return float(camera.mean_focal_length()) if camera.has_prior_focal_length else 0


def _keypoints(photo: Photo) -> NDArray[np.float32]:
    """x, y and the 2 × 2 matrix of each point's scale (half our size) and angle, in the file's pixels."""
    features = photo.features
    x_scale, y_scale = scales = enlargement(photo.shape, features.image_shape)
    angle = np.radians(features.angle, dtype=np.float64)
    cos, sin = features.size / 2 * np.cos(angle), features.size / 2 * np.sin(angle)
    columns = (features.xy + 0.5) * scales, x_scale * cos, -x_scale * sin, y_scale * sin, y_scale * cos
    return np.column_stack(columns).astype(np.float32)


def write_pair(database: Any, pair: Pair, scales: Mapping[int, NDArray[np.float64]]) -> None:
    """Write a verified pair. `scales` has each image's `enlargement`."""
    import pycolmap

    assert pair.geometry
    rows, _, inliers, fundamental, homography = pair.geometry
    # From COLMAP's coordinates to ours in the shrunk image.
    from_a, from_b = (
        np.array([[1 / x_scale, 0, -0.5], [0, 1 / y_scale, -0.5], [0, 0, 1]])
        for x_scale, y_scale in (scales[pair.a], scales[pair.b])
    )
    geometry, kinds = pycolmap.TwoViewGeometry(), pycolmap.TwoViewGeometryConfiguration
    geometry.config = kinds.UNCALIBRATED if homography is None else kinds.PLANAR_OR_PANORAMIC
    geometry.inlier_matches = rows[inliers]
    geometry.F = from_b.T @ fundamental @ from_a
    if homography is not None:
        geometry.H = np.linalg.solve(from_b, homography @ from_a)
    database.write_matches(pair.a, pair.b, rows)
    database.write_two_view_geometry(pair.a, pair.b, geometry)
