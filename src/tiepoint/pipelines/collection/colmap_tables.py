"""The tables and camera models of COLMAP 4.2. Later versions update such a database as they open it.

The tests compare all of this with what pycolmap makes.
"""

from tiepoint.pipelines.collection.connection import Connection

_VERSION = 4_02_01_00
_NUMBERED, _KEY = "INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL", "INTEGER PRIMARY KEY NOT NULL"
_INTEGER = "INTEGER NOT NULL"
_MATRIX = f"rows {_INTEGER}, cols {_INTEGER}, data BLOB"
_OF_RIG, _OF_FRAME, _OF_IMAGE = (
    f"FOREIGN KEY({one}_id) REFERENCES {one}s({one}_id) ON DELETE CASCADE"
    for one in ("rig", "frame", "image")
)
_TABLES = {
    "rigs": f"rig_id {_NUMBERED}, ref_sensor_id {_INTEGER}, ref_sensor_type {_INTEGER}",
    "rig_sensors": f"rig_id {_INTEGER}, sensor_id {_INTEGER}, sensor_type {_INTEGER}, sensor_from_rig BLOB,"
    f" {_OF_RIG}",
    "cameras": f"camera_id {_NUMBERED}, model {_INTEGER}, width {_INTEGER}, height {_INTEGER}, params BLOB,"
    f" prior_focal_length {_INTEGER}",
    "frames": f"frame_id {_NUMBERED}, rig_id {_INTEGER}, {_OF_RIG}",
    "frame_data": f"frame_id {_INTEGER}, data_id {_INTEGER}, sensor_id {_INTEGER}, sensor_type {_INTEGER},"
    f" {_OF_FRAME}",
    "images": f"image_id {_NUMBERED}, name TEXT NOT NULL UNIQUE, camera_id {_INTEGER},"
    " CONSTRAINT image_id_check CHECK(image_id >= 0 and image_id < 2147483647),"
    " FOREIGN KEY(camera_id) REFERENCES cameras(camera_id)",
    "pose_priors": f"pose_prior_id {_KEY}, corr_data_id {_INTEGER}, corr_sensor_id {_INTEGER},"
    f" corr_sensor_type {_INTEGER}, position BLOB, position_covariance BLOB, gravity BLOB,"
    f" coordinate_system {_INTEGER}",
    "keypoints": f"image_id {_KEY}, {_MATRIX}, {_OF_IMAGE}",
    "descriptors": f"image_id {_KEY}, type {_INTEGER}, {_MATRIX}, {_OF_IMAGE}",
    "matches": f"pair_id {_KEY}, {_MATRIX}",
    "two_view_geometries": f"pair_id {_KEY}, {_MATRIX}, config {_INTEGER}, F BLOB, E BLOB, H BLOB, qvec BLOB,"
    " tvec BLOB, camera1 BLOB, camera2 BLOB",
}
_INDEXES = (
    "rig_ref_sensor_assignment ON rigs(ref_sensor_id, ref_sensor_type)",
    "rig_sensor_assignment ON rig_sensors(sensor_id, sensor_type)",
    "frame_sensor_assignment ON frame_data(data_id, sensor_type)",
    "index_name ON images(name)",
    "pose_prior_data_assignment ON pose_priors(corr_data_id, corr_sensor_id, corr_sensor_type)",
)

# In the order of their ids: how many focal lengths each has, and the distortion with which it starts.
CAMERA_MODELS: dict[str, tuple[int, list[float]]] = {
    "SIMPLE_PINHOLE": (1, []),
    "PINHOLE": (2, []),
    "SIMPLE_RADIAL": (1, [0]),
    "RADIAL": (1, [0] * 2),
    "OPENCV": (2, [0] * 4),
    "OPENCV_FISHEYE": (2, [0] * 4),
    "FULL_OPENCV": (2, [0] * 8),
    "FOV": (2, [0.01]),
    "SIMPLE_RADIAL_FISHEYE": (1, [0]),
    "RADIAL_FISHEYE": (1, [0] * 2),
    "THIN_PRISM_FISHEYE": (2, [0] * 8),
    "RAD_TAN_THIN_PRISM_FISHEYE": (2, [0] * 12),
    "SIMPLE_DIVISION": (1, [0]),
    "DIVISION": (2, [0]),
    "SIMPLE_FISHEYE": (1, []),
    "FISHEYE": (2, []),
    "EUCM": (2, [0, 1]),
    "EQUIRECTANGULAR": (0, []),
}


def make_tables(connection: Connection) -> None:
    """Make the tables, in the place of any empty ones that another version of COLMAP has left."""
    for name in reversed(_TABLES):
        connection.sql(f"DROP TABLE IF EXISTS {name}")
    for name, columns in _TABLES.items():
        connection.sql(f"CREATE TABLE {name} ({columns})")
    for index in _INDEXES:
        connection.sql(f"CREATE UNIQUE INDEX {index}")
    connection.sql(f"PRAGMA user_version = {_VERSION}")


def first_parameters(name: str, focal: float, width: int, height: int) -> list[float]:
    """Those with which a model starts. One without a focal length has the image's size instead."""
    focals, distortion = CAMERA_MODELS[name]
    return [*[focal] * focals, width / 2, height / 2, *distortion] if focals else [width, height]
