"""The rows of COLMAP's tables. A matrix is stored as its rows, its columns and a row-major blob.

pycolmap does not write them: it has its own SQLite, whose transactions cannot be shared with ours, and it
aborts the process when a write fails. The tests compare our rows with its own.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.pipelines.collection.colmap_tables import CAMERA_MODELS
from tiepoint.pipelines.collection.connection import Connection
from tiepoint.pipelines.collection.photos import Photo
from tiepoint.pipelines.collection.verified import Pair, inlier_rows

PAIR_BASE = 2**31 - 1  # the id of a pair is PAIR_BASE × its lower image id + the higher
SIFT_KINDS = ("sift", "rootsift")  # COLMAP has no type for binary descriptors

# Values of COLMAP's enumerations: of sensors, descriptors, two-view geometries and coordinate systems.
_CAMERA = 0
_SIFT = 0
_CALIBRATED, _UNCALIBRATED, _PLANAR_OR_PANORAMIC = 2, 3, 6
_WGS84 = 0


class CameraRow(NamedTuple):
    """A camera as COLMAP has it. `prior` says that its focal length is known."""

    model: str
    shape: tuple[int, int]
    parameters: list[float]
    prior: bool


def add_cameras(connection: Connection, cameras: Mapping[int, CameraRow]) -> None:
    """Add cameras by their ids, each in a rig of its own with the same id."""
    connection.insert(
        "INSERT INTO cameras (camera_id, model, width, height, params, prior_focal_length)",
        [
            (camera, list(CAMERA_MODELS).index(model), width, height, np.array(parameters, np.float64), prior)
            for camera, (model, (height, width), parameters, prior) in cameras.items()
        ],
    )
    connection.insert(
        "INSERT OR IGNORE INTO rigs (rig_id, ref_sensor_id, ref_sensor_type)",
        [(camera, camera, _CAMERA) for camera in cameras],
    )


def add_images(connection: Connection, photos: Mapping[int, Photo], cameras: Mapping[int, int]) -> None:
    """Add photos with their features, each in a frame of its own. Both mappings are by image id."""
    insert = connection.insert
    insert(
        "INSERT INTO images (image_id, camera_id, name)",
        [(image, cameras[image], photo.name) for image, photo in photos.items()],
    )
    insert("INSERT INTO frames (frame_id, rig_id)", list(cameras.items()))
    insert(
        "INSERT INTO frame_data (frame_id, data_id, sensor_id, sensor_type)",
        [(image, image, camera, _CAMERA) for image, camera in cameras.items()],
    )
    insert(
        "INSERT INTO keypoints (image_id, rows, cols, data)",
        [(image, *photo.keypoints.shape, photo.keypoints) for image, photo in photos.items()],
    )


def add_priors(connection: Connection, photos: Mapping[int, Photo], cameras: Mapping[int, int]) -> None:
    """Add the places of the photos that have all three coordinates. NaN is COLMAP's word for unknown."""
    covariance, gravity = np.full(9, np.nan), np.full(3, np.nan)
    connection.insert(
        "INSERT INTO pose_priors (corr_data_id, corr_sensor_id, corr_sensor_type, position,"
        " position_covariance, gravity, coordinate_system)",
        [
            (image, cameras[image], _CAMERA, np.array(photo.place), covariance, gravity, _WGS84)
            for image, photo in photos.items()
            if photo.place and np.isfinite(photo.place.altitude)
        ],
    )


def add_sift_descriptors(connection: Connection, photos: Mapping[int, Photo]) -> None:
    """Add the descriptors of photos, by image id."""
    for image, photo in photos.items():  # one by one, since SQLite copies all of a statement's values first
        row = image, _SIFT, *photo.descriptors.shape, photo.descriptors
        connection.insert("INSERT INTO descriptors (image_id, type, rows, cols, data)", [row])


def add_pairs(
    connection: Connection, pairs: Sequence[Pair], scales: Mapping[int, NDArray[np.float64]]
) -> None:
    """Add verified pairs, over any that COLMAP matched. `scales` has each image's `enlargement`."""
    matches, geometries = [], []
    kept = inlier_rows([pair.geometry for pair in pairs if pair.geometry])
    for (a, b, count, geometry), inliers, matrices in zip(pairs, kept, _matrices(pairs, scales), strict=True):
        assert geometry
        pair_id, rows = min(a, b) * PAIR_BASE + max(a, b), geometry.rows
        if a > b:
            rows, inliers = rows.take([1, 0], axis=1), inliers.take([1, 0], axis=1)
        config, essential, (fundamental, homography) = _UNCALIBRATED, None, matrices
        if (pose := geometry.pose) and pose.translation.any():
            config, essential = _CALIBRATED, (pose.essential if a < b else pose.essential.T).tobytes()
        if homography:
            config = _PLANAR_OR_PANORAMIC
            if pose and any(one.model == "equirectangular" for one in pose.cameras):  # COLMAP takes rays then
                homography = (pose.rotation if a < b else pose.rotation.T).tobytes()
        matches.append((pair_id, count, 2, rows))
        geometries.append((pair_id, len(inliers), 2, inliers, config, fundamental, essential, homography))
    connection.insert("REPLACE INTO matches (pair_id, rows, cols, data)", matches)
    connection.insert(
        "REPLACE INTO two_view_geometries (pair_id, rows, cols, data, config, F, E, H)", geometries
    )


def _matrices(
    pairs: Sequence[Pair], scales: Mapping[int, NDArray[np.float64]]
) -> list[tuple[bytes | None, bytes | None]]:
    """Each pair's F and H, in COLMAP's pixels and from the image with the lower id."""
    geometries = [pair.geometry for pair in pairs if pair.geometry]
    planar = [at for at, one in enumerate(geometries) if one.homography is not None]
    swapped = np.array([pair.a > pair.b for pair in pairs], bool)
    # From COLMAP's coordinates to ours in the shrunk image.
    from_a, from_b = to_ours = np.tile([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]], (2, len(pairs), 1, 1))
    factors = np.reshape([(scales[pair.a], scales[pair.b]) for pair in pairs], (-1, 2, 2))
    to_ours[..., [0, 1], [0, 1]] = 1 / factors.swapaxes(0, 1)

    fundamentals = from_b.mT @ np.reshape([one.fundamental for one in geometries], (-1, 3, 3)) @ from_a
    fundamentals[swapped] = fundamentals[swapped].mT
    homographies = np.reshape(
        [one.homography for one in geometries if one.homography is not None], (-1, 3, 3)
    )
    homographies = np.linalg.solve(from_b[planar], homographies @ from_a[planar])
    homographies[swapped[planar]] = np.linalg.inv(homographies[swapped[planar]])
    of_planes = {at: matrix.tobytes() for at, matrix in zip(planar, homographies, strict=True)}
    return [
        (matrix.tobytes() if matrix.any() else None, of_planes.get(at))
        for at, matrix in enumerate(fundamentals)
    ]


def remove_our_pairs(connection: Connection) -> None:
    """Remove the pairs that we verified, and leave any that COLMAP has added."""
    ours = f"SELECT min(a, b) * {PAIR_BASE} + max(a, b) FROM tiepoint_pairs WHERE inliers"
    for table in ("matches", "two_view_geometries"):
        connection.sql(f"DELETE FROM {table} WHERE pair_id IN ({ours})")


def remove_images(connection: Connection) -> None:
    """Remove the images listed in the table `removed`, and all that only they used."""
    for statement in (
        f"DELETE FROM matches WHERE pair_id / {PAIR_BASE} IN removed OR pair_id % {PAIR_BASE} IN removed",
        "DELETE FROM two_view_geometries"
        f" WHERE pair_id / {PAIR_BASE} IN removed OR pair_id % {PAIR_BASE} IN removed",
        "DELETE FROM images WHERE image_id IN removed",  # keypoints and descriptors follow
        f"DELETE FROM frame_data WHERE data_id IN removed AND sensor_type = {_CAMERA}",
        "DELETE FROM frames WHERE frame_id NOT IN (SELECT frame_id FROM frame_data)",
        "DELETE FROM rigs WHERE rig_id NOT IN (SELECT rig_id FROM frames)",
        "DELETE FROM cameras WHERE camera_id NOT IN (SELECT camera_id FROM images)",
    ):
        connection.sql(statement)


def remove_stray_priors(connection: Connection) -> None:
    """Remove the pose priors of images that have gone, which would pass to the next to get their ids."""
    connection.sql(
        f"DELETE FROM pose_priors WHERE corr_sensor_type = {_CAMERA}"
        " AND corr_data_id NOT IN (SELECT image_id FROM images)"
    )
