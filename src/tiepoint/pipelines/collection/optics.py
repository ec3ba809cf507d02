"""What a database knows of each camera: COLMAP's row for it, and the lens that pairs are verified with."""

import json
import math
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from tiepoint.cameras.camera import Camera
from tiepoint.cameras.formats.colmap import parameters_of
from tiepoint.errors import naming_input
from tiepoint.pipelines.collection import colmap
from tiepoint.pipelines.collection.cameras import camera_key, focal_length
from tiepoint.pipelines.collection.colmap_tables import first_parameters
from tiepoint.pipelines.collection.connection import Connection, listed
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

    def ids_of(self, photos: Mapping[int, Photo], keys: Mapping[int, str]) -> dict[int, int]:
        """The id of each photo's camera, by image id. A new one is added, with that of its first image."""
        rows, lenses = {}, []
        for image_id, photo in photos.items():
            if (key := keys[image_id]) in self._ids:
                continue
            self._ids[key] = image_id
            row, optics = self._given(photo) if photo.name in self._calibrated else self._from_exif(photo)
            if row:
                rows[image_id] = row
            if optics and self._settings.use_lenses:
                camera = optics.camera
                lens = json.dumps([camera.model, camera.matrix.tolist(), camera.distortion.tolist()])
                lenses.append((key, lens, optics.rough))
        colmap.add_cameras(self._connection, rows)
        if lenses:
            self._listed = True
            self._connection.sql(f"CREATE TABLE IF NOT EXISTS tiepoint_lenses {LATER_TABLES['lenses']}")
            self._connection.insert("INSERT INTO tiepoint_lenses", lenses)
        return {image_id: self._ids[key] for image_id, key in keys.items()}

    def _given(self, photo: Photo) -> tuple[colmap.CameraRow | None, Optics]:
        camera, row = self._calibrated[photo.name][1], None
        if self._settings.colmap:
            with naming_input(f"the calibration of {photo.name}"):
                model, parameters = parameters_of(camera, photo.shape, self._settings.camera_model)
            row = colmap.CameraRow(model, photo.shape, parameters, prior=True)
        return row, Optics(camera, rough=False)

    def _from_exif(self, photo: Photo) -> tuple[colmap.CameraRow | None, Optics | None]:
        settings, (height, width), row = self._settings, photo.shape, None
        model, fisheye = settings.camera_model, settings.use_lenses and "FISHEYE" in settings.camera_model
        focal = focal_length(photo.lens, photo.shape) if settings.colmap or fisheye else 0
        # Most fisheyes see about 180° from corner to corner.
        guess = focal or (
            math.hypot(width, height) / math.pi if fisheye else _DEFAULT_FOCAL * max(photo.shape)
        )
        if settings.colmap:
            parameters = first_parameters(model, guess, width, height)
            row = colmap.CameraRow(model, photo.shape, parameters, prior=bool(focal))
        if model == "EQUIRECTANGULAR":
            return row, Optics(Camera(None, model="equirectangular", shape=photo.shape), rough=False)
        if not (focal or fisheye):
            return row, None
        matrix = np.array([[guess, 0, (width - 1) / 2], [0, guess, (height - 1) / 2], [0, 0, 1]])
        return row, Optics(Camera(matrix, model="fisheye" if fisheye else "pinhole"), rough=True)

    def remove_unused(self) -> None:
        """Remove the lenses of cameras whose images have all gone."""
        if self._listed:
            unused = "camera NOT IN (SELECT camera FROM tiepoint_images)"
            self._connection.sql(f"DELETE FROM tiepoint_lenses WHERE {unused}")

    def optics(self, image_ids: Sequence[int]) -> dict[int, Optics]:
        """Those of the images whose lenses are known, for their shrunk pixels."""
        query = (
            "SELECT image_id, lens, rough, height, width, shrunk_height, shrunk_width"
            f" FROM tiepoint_images JOIN tiepoint_lenses USING (camera) WHERE image_id IN {listed(image_ids)}"
        )
        rows = self._connection.sql(query) if self._listed else []
        return {image_id: _shrunk(*rest) for image_id, *rest in rows}


@lru_cache(64)
def _shrunk(lens: str, rough: int, *sides: int) -> Optics:
    model, matrix, distortion = json.loads(lens)
    return Optics(
        Camera(matrix, distortion, model, shape=(sides[0], sides[1])).resized(sides[2:]), bool(rough)
    )
