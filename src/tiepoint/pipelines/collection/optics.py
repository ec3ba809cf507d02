"""What a database knows of each camera: COLMAP's row for it, and the lens that pairs are verified with."""

import json
import math
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from tiepoint.cameras.camera import Camera
from tiepoint.cameras.formats.colmap import parameters_of
from tiepoint.errors import naming_input
from tiepoint.pipelines.collection import colmap
from tiepoint.pipelines.collection.cameras import camera_key, focal_length
from tiepoint.pipelines.collection.colmap_tables import first_parameters
from tiepoint.pipelines.collection.connection import Connection
from tiepoint.pipelines.collection.opening import LATER_TABLES
from tiepoint.pipelines.collection.photos import Photo
from tiepoint.pipelines.collection.settings import Settings
from tiepoint.pipelines.collection.views import Optics

Calibrated = Mapping[str, tuple[int, Camera]]
"""By a photo's name, the camera that the user gave for it, with a number that equal cameras share."""

_DEFAULT_FOCAL = 1.2  # COLMAP's guess, in units of the longer side


class Cameras:
    """The cameras of a store's photos."""

    def __init__(self, connection: Connection, settings: Settings, calibrated: Calibrated) -> None:
        self._connection, self._settings, self._calibrated = connection, settings, calibrated
        self._ids: dict[str, int] = {}
        self._listed = False

    def read(self) -> None:
        """Take in the database's cameras, now that images may have gone."""
        sql, query = self._connection.sql, "SELECT camera, 0 FROM tiepoint_images"
        if self._settings.colmap:
            query = "SELECT camera, camera_id FROM tiepoint_images JOIN images USING (image_id)"
        self._ids, self._listed = dict(sql(query)), bool(sql("PRAGMA table_info(tiepoint_lenses)"))

    def key(self, photo: Photo) -> str:
        """Photos with the same key share a camera."""
        number, camera = self._calibrated.get(photo.name, (None, None))
        if camera:
            camera.check_shape(photo.shape, photo.name)
        return camera_key(self._settings.cameras, photo.name, photo.shape, photo.lens, number)

    def id_of(self, key: str, image_id: int, photo: Photo) -> int:
        """The id of a photo's camera. A new one is added, and takes that of its first image."""
        if key not in self._ids:
            self._ids[key], settings = image_id, self._settings
            add = self._add_calibrated if photo.name in self._calibrated else self._add_from_exif
            if (optics := add(image_id, photo)) and settings.use_lenses:
                camera, self._listed = optics.camera, True
                lens = json.dumps([camera.model, camera.matrix.tolist(), camera.distortion.tolist()])
                self._connection.sql(f"CREATE TABLE IF NOT EXISTS tiepoint_lenses {LATER_TABLES['lenses']}")
                self._connection.sql(
                    "INSERT INTO tiepoint_lenses VALUES (?, ?, ?)", (key, lens, optics.rough)
                )
        return self._ids[key]

    def _add_calibrated(self, camera_id: int, photo: Photo) -> Optics:
        camera = self._calibrated[photo.name][1]
        if self._settings.colmap:
            with naming_input(f"the calibration of {photo.name}"):
                model, parameters = parameters_of(camera, photo.shape, self._settings.camera_model)
            colmap.add_camera(self._connection, camera_id, model, photo.shape, parameters, prior=True)
        return Optics(camera, rough=False)

    def _add_from_exif(self, camera_id: int, photo: Photo) -> Optics | None:
        settings, (height, width) = self._settings, photo.shape
        model, fisheye = settings.camera_model, settings.use_lenses and "FISHEYE" in settings.camera_model
        focal = focal_length(photo.lens, photo.shape) if settings.colmap or fisheye else 0
        # Most fisheyes see about 180° from corner to corner.
        guess = focal or (
            math.hypot(width, height) / math.pi if fisheye else _DEFAULT_FOCAL * max(photo.shape)
        )
        if settings.colmap:
            parameters = first_parameters(model, guess, width, height)
            colmap.add_camera(self._connection, camera_id, model, photo.shape, parameters, prior=bool(focal))
        if model == "EQUIRECTANGULAR":
            return Optics(Camera(None, model="equirectangular", shape=photo.shape), rough=False)
        if not (focal or fisheye):
            return None
        matrix = np.array([[guess, 0, (width - 1) / 2], [0, guess, (height - 1) / 2], [0, 0, 1]])
        return Optics(Camera(matrix, model="fisheye" if fisheye else "pinhole"), rough=True)

    def remove_unused(self) -> None:
        """Remove the lenses of cameras whose images have all gone."""
        if self._listed:
            unused = "camera NOT IN (SELECT camera FROM tiepoint_images)"
            self._connection.sql(f"DELETE FROM tiepoint_lenses WHERE {unused}")

    def optics(self, image_id: int) -> Optics | None:
        """Those of an image, for its shrunk pixels."""
        query = (
            "SELECT lens, rough, height, width, shrunk_height, shrunk_width"
            " FROM tiepoint_images JOIN tiepoint_lenses USING (camera) WHERE image_id = ?"
        )
        rows = self._connection.sql(query, (image_id,)) if self._listed else []
        return _shrunk(*rows[0]) if rows else None


@lru_cache(64)
def _shrunk(lens: str, rough: int, *sides: int) -> Optics:
    model, matrix, distortion = json.loads(lens)
    return Optics(
        Camera(matrix, distortion, model, shape=(sides[0], sides[1])).resized(sides[2:]), bool(rough)
    )
