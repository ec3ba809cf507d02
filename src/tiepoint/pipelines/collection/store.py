"""The database while a run has it. Each change is one transaction, so it is valid whenever the run ends."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.errors import InputError, TiepointError
from tiepoint.features.record import Features
from tiepoint.pipelines.collection import colmap
from tiepoint.pipelines.collection.cameras import camera_key
from tiepoint.pipelines.collection.opening import damage, delete, open_database
from tiepoint.pipelines.collection.photos import Photo, Stamp, enlargement
from tiepoint.pipelines.collection.settings import Settings
from tiepoint.pipelines.collection.verified import Pair

# A keypoint's row in COLMAP's table, and a match's in its two.
_KEYPOINT_BYTES, _MATCH_BYTES = 24, 16


class Image(NamedTuple):
    """What the database knows of a photo, but for its features."""

    id: int
    stamp: Stamp
    shape: tuple[int, int]
    shrunk: tuple[int, int]
    features: int


@contextmanager
def opened_store(path: Path, settings: Settings, overwrite: bool) -> Iterator["Store"]:
    """The store, for a block in which any failure of the database or its disk gets a plain message."""
    try:
        try:
            connection = open_database(path, settings, overwrite)
        except (OSError, sqlite3.Error) as error:
            reason = getattr(error, "strerror", None) or str(error)
            reason = "another program is using it" if "locked" in reason else reason
            raise damage(path, error) or InputError(f"cannot write {path}: {reason}") from error
        with closing(connection):
            yield Store(path, connection, settings)
    except sqlite3.Error as error:
        raise damage(path, error) or write_error(path, error) from error


def write_error(path: Path, error: Exception) -> TiepointError:
    """The error for a write that failed in mid-run."""
    reason = getattr(error, "strerror", None) or error
    return TiepointError(f"cannot write {path}: {reason}. The work so far is kept; make room and run again")


class Store:
    """Photos and pairs. What COLMAP's tables hold, if there are any, is not held again in ours."""

    def __init__(self, path: Path, connection: sqlite3.Connection, settings: Settings) -> None:
        self.path, self.settings, self._connection, self.sql = path, settings, connection, connection.execute
        self._staging = path.with_name(f"{path.name}-staging")
        self._colmap_descriptors = settings.colmap and settings.features.kind in colmap.SIFT_KINDS
        self._read_images()

    def _read_images(self) -> None:
        self.images = {
            name: Image(image_id, Stamp(*rest[:3]), tuple(rest[3:5]), tuple(rest[5:7]), rest[7])
            for image_id, name, *rest in self.sql("SELECT * FROM tiepoint_images")
        }
        self._scales = {one.id: enlargement(one.shape, one.shrunk) for one in self.images.values()}
        self._last_id = max(self._scales, default=0)
        if self.settings.colmap:
            joined = "SELECT camera, camera_id FROM tiepoint_images JOIN images USING (image_id)"
            self._cameras = dict(self.sql(joined))
            # COLMAP may have added images, and a camera may outlive the image whose id it took.
            highest = "SELECT max(image_id) FROM images UNION SELECT max(camera_id) FROM cameras"
            self._last_id = max(self._last_id, *(value or 0 for (value,) in self.sql(highest)))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of the block's changes, or none."""
        with self._connection:
            self.sql("BEGIN")
            yield

    @contextmanager
    def _staged(self, size: int) -> Iterator[Any]:
        delete(self._staging)
        try:
            with colmap.staging(self._staging, size) as database:
                yield database
        except OSError as error:
            raise write_error(self.path, error) from error

    @contextmanager
    def _transaction_with_staged(self) -> Iterator[None]:
        if not self.settings.colmap:
            with self.transaction():
                yield
            return
        try:
            self.sql("ATTACH ? AS staged", (str(self._staging),))
            with self.transaction():
                colmap.copy_staged(self._connection)
                yield
            self.sql("DETACH staged")
        finally:
            delete(self._staging)

    def add_photos(self, photos: Sequence[Photo], files: dict[str, Path]) -> None:
        """Add photos under the next ids."""
        numbered = list(enumerate(photos, self._last_id + 1))
        if self.settings.colmap:
            row_bytes = _KEYPOINT_BYTES + self.settings.features.descriptor_size
            with self._staged(row_bytes * sum(len(photo.features) for photo in photos)) as database:
                for image_id, photo in numbered:
                    colmap.write_photo(
                        database, image_id, photo, files[photo.name], self.settings, self._cameras
                    )
        with self._transaction_with_staged():
            for image_id, photo in numbered:
                self._insert_photo(image_id, photo)
        self._last_id += len(photos)

    def _insert_photo(self, image_id: int, photo: Photo) -> None:
        name, stamp, shape, lens, features = photo
        assert features.image_shape
        key = camera_key(self.settings.cameras, name, shape, lens)
        row = image_id, name, *stamp, *shape, *features.image_shape, len(features), key
        self.sql("INSERT INTO tiepoint_images VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        points = np.column_stack([features.xy, features.size, features.angle, features.response])
        descriptors = None if self._colmap_descriptors else np.asarray(features.descriptors).tobytes()
        self.sql("INSERT INTO tiepoint_features VALUES (?, ?, ?)", (image_id, points.tobytes(), descriptors))
        self.images[name] = Image(image_id, stamp, shape, features.image_shape, len(features))
        self._scales[image_id] = enlargement(shape, features.image_shape)

    def add_pairs(self, pairs: Sequence[Pair]) -> None:
        """Add pairs, both verified and rejected."""
        if self.settings.colmap:
            verified = [pair for pair in pairs if pair.geometry]
            with self._staged(_MATCH_BYTES * sum(pair.matches for pair in verified)) as database:
                for pair in verified:
                    colmap.write_pair(database, pair, self._scales)
        with self._transaction_with_staged():
            for a, b, matches, geometry in pairs:
                inliers, planar = 0, False
                if geometry:
                    inliers, planar = int(geometry.inliers.sum()), geometry.homography is not None
                    rows = None if self.settings.colmap else geometry.rows.tobytes()
                    ratios = geometry.ratios.tobytes()
                    self.sql("INSERT INTO tiepoint_matches VALUES (?, ?, ?, ?)", (a, b, rows, ratios))
                self.sql(
                    "INSERT INTO tiepoint_pairs VALUES (?, ?, ?, ?, ?)", (a, b, matches, inliers, planar)
                )

    def update(self, touched: dict[str, Stamp], removed: Iterable[str]) -> None:
        """Record the new times of unchanged files, and remove images with their pairs."""
        with self.transaction():
            for name, stamp in touched.items():
                self.sql("UPDATE tiepoint_images SET modified = ? WHERE name = ?", (stamp.modified, name))
            if ids := [(self.images[name].id,) for name in removed]:
                self.sql("CREATE TEMP TABLE removed (image_id INTEGER PRIMARY KEY)")
                self._connection.executemany("INSERT INTO removed VALUES (?)", ids)
                for table in ("images", "features", "signatures"):
                    self.sql(f"DELETE FROM tiepoint_{table} WHERE image_id IN removed")
                for table in ("pairs", "matches"):
                    self.sql(f"DELETE FROM tiepoint_{table} WHERE a IN removed OR b IN removed")
                if self.settings.colmap:
                    colmap.remove_images(self._connection)
                self.sql("DROP TABLE removed")
        self._read_images()

    def features(self, image_id: int) -> Features:
        """An image's features, in the pixels of the shrunk image."""
        query = "SELECT points, descriptors FROM tiepoint_features WHERE image_id = ?"
        points, descriptors = self.sql(query, (image_id,)).fetchone()
        if self._colmap_descriptors:
            query = "SELECT data FROM descriptors WHERE image_id = ?"
            (descriptors,) = self.sql(query, (image_id,)).fetchone() or (None,)
        columns, extractor = np.frombuffer(points, np.float32).reshape(-1, 5), self.settings.features
        if len(descriptors or b"") != len(columns) * extractor.descriptor_size:
            raise InputError(f"another program has changed the features in {self.path}; use --overwrite")
        return Features(
            columns[:, :2],
            size=columns[:, 2],
            angle=columns[:, 3],
            response=columns[:, 4],
            descriptors=np.frombuffer(descriptors or b"", np.uint8).reshape(-1, extractor.descriptor_size),
            kind=extractor.kind,
            metric=extractor.metric,
        )

    def tried(self, a: int) -> list[int]:
        """The images that `a` has been matched to, with or without success."""
        return [b for (b,) in self.sql("SELECT b FROM tiepoint_pairs WHERE a = ?", (a,))]

    def verified(self) -> NDArray[np.int64]:
        """A row for each verified pair: a, b, its inliers, and 1 if it is planar."""
        rows = self.sql("SELECT a, b, inliers, planar FROM tiepoint_pairs WHERE inliers")
        return np.fromiter(rows, np.dtype((np.int64, 4)))

    def matches(self) -> Iterator[tuple[int, int, NDArray[np.uint32], NDArray[np.float16]]]:
        """The ids of each verified pair, with its (M, 2) matched rows and their ratios."""
        query = "SELECT a, b, rows, ratios FROM tiepoint_matches ORDER BY a, b"
        if self.settings.colmap:
            query = (
                "SELECT a, b, data, ratios FROM tiepoint_matches JOIN matches"
                f" ON pair_id = min(a, b) * {colmap.PAIR_BASE} + max(a, b) ORDER BY a, b"
            )
        for a, b, data, ratios in self.sql(query):
            rows = np.frombuffer(data, np.uint32).reshape(-1, 2)
            swapped = self.settings.colmap and a > b
            yield a, b, rows[:, ::-1] if swapped else rows, np.frombuffer(ratios, np.float16)
