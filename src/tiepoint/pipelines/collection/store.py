"""The database while a run has it. Each change is one transaction, so it is valid whenever the run ends."""

import errno
import json
import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.errors import InputError, TiepointError
from tiepoint.features.extractor import Extractor
from tiepoint.pipelines.collection import colmap
from tiepoint.pipelines.collection.connection import Connection, listed
from tiepoint.pipelines.collection.functions import Form
from tiepoint.pipelines.collection.opening import LATER_TABLES, damage, open_database, recorded_settings
from tiepoint.pipelines.collection.optics import Calibrated, Cameras
from tiepoint.pipelines.collection.photos import Photo, Stamp, enlargement
from tiepoint.pipelines.collection.settings import Settings
from tiepoint.pipelines.collection.verified import Block, Pair, inlier_rows
from tiepoint.pipelines.collection.views import View, stored_view

_MATCH_BYTES = 18  # a match's rows in all tables
_SPARE_BYTES = 1 << 22
_OF_PAIRS = "pairs", "matches", "added", "retries", "inliers"


class Image(NamedTuple):
    """What the database knows of a photo, but for its features."""

    id: int
    stamp: Stamp
    shape: tuple[int, int]
    shrunk: tuple[int, int]
    features: int


@contextmanager
def opened_store(
    path: Path, settings: Settings, overwrite: bool, calibrated: Calibrated
) -> Iterator["Store"]:
    """The store, for a block in which any failure of the database or its disk gets a plain message."""
    try:
        try:
            connection = open_database(path, settings, overwrite)
        except (OSError, sqlite3.Error) as error:
            raise damage(path, error) or InputError(f"cannot write {path}: {_reason(error)}") from error
        with closing(connection):
            yield Store(path, connection, settings, Cameras(connection, settings, calibrated))
    except sqlite3.Error as error:
        raise damage(path, error) or write_error(path, error) from error


def write_error(path: Path, error: Exception) -> TiepointError:
    """The error for a write that failed in mid-run."""
    return TiepointError(
        f"cannot write {path}: {_reason(error)}. The work so far is kept; make room and run again"
    )


def _reason(error: Exception) -> str:
    reason = getattr(error, "strerror", None) or str(error)
    plainer = {
        "database is locked": "another program is using it",
        "disk I/O error": "a quota or a limit on file size is reached, or the disk has failed",
    }
    return plainer.get(reason, reason)


class Store:
    """Photos and pairs. What COLMAP's tables hold, if there are any, is not held again in ours."""

    def __init__(self, path: Path, connection: Connection, settings: Settings, cameras: Cameras) -> None:
        self.path, self.settings, self._connection, self._cameras = path, settings, connection, cameras
        self.sql, self.integers, self.transaction = (
            connection.sql,
            connection.integers,
            connection.transaction,
        )
        self._colmap_descriptors, self._form = False, None
        if isinstance(ours := settings.features, Extractor):
            self._colmap_descriptors = settings.colmap and ours.kind in colmap.SIFT_KINDS
            self._form = Form(ours.kind, str(ours.metric), ours.descriptor_size, "uint8")
        elif form := recorded_settings(connection).get("descriptors"):
            self._form = Form(*form)
        self._read_images()

    def _read_images(self) -> None:
        self.images = {
            name: Image(image_id, Stamp(*rest[:3]), tuple(rest[3:5]), tuple(rest[5:7]), rest[7])
            for image_id, name, *rest in self.sql("SELECT * FROM tiepoint_images")
        }
        self._scales = {one.id: enlargement(one.shape, one.shrunk) for one in self.images.values()}
        self._shrunk = {one.id: one.shrunk for one in self.images.values()}
        self._last_id = max(self._scales, default=0)
        self._cameras.read()
        if self.settings.colmap:
            # COLMAP may have added images, and a camera may outlive the image whose id it took.
            highest = "SELECT max(image_id) FROM images UNION SELECT max(camera_id) FROM cameras"
            self._last_id = max(self._last_id, *(value or 0 for (value,) in self.sql(highest)))

    def make(self, *tables: str) -> None:
        """Make these of the later tables, unless the database has them."""
        for table in tables:
            self.sql(f"CREATE TABLE IF NOT EXISTS tiepoint_{table} {LATER_TABLES[table]}")

    def present(self, *tables: str) -> list[str]:
        """Those of our tables that the database has."""
        return [table for table in tables if self.sql(f"PRAGMA table_info(tiepoint_{table})")]

    def masks(self) -> dict[int, str]:
        """The digest of the mask of each image that had one."""
        return dict(self.sql("SELECT * FROM tiepoint_masks")) if self.present("masks") else {}

    @contextmanager
    def _adding(self, size: int) -> Iterator[None]:
        """A transaction of about so many bytes, unless they would fill the disk."""
        try:
            if shutil.disk_usage(self.path.parent).free < size + _SPARE_BYTES:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            with self.transaction(), self._connection.flushing():
                yield
        except OSError as error:
            raise write_error(self.path, error) from error

    def add_photos(self, photos: Sequence[Photo]) -> None:
        """Add photos under the next ids."""
        numbered = dict(enumerate(photos, self._last_id + 1))
        keys, rows, blobs = {}, [], []
        for image, (name, stamp, shape, shrunk, _, points, _, descriptors, *_) in numbered.items():
            keys[image] = self._cameras.key(numbered[image])
            rows.append((image, name, *stamp, *shape, *shrunk, len(points), keys[image]))
            blobs.append((image, points, None if self._colmap_descriptors else descriptors))
            self.images[name] = Image(image, stamp, shape, shrunk, len(points))
            self._scales[image], self._shrunk[image] = enlargement(shape, shrunk), shrunk
        with self._adding(sum(2 * photo.keypoints.nbytes + photo.descriptors.nbytes for photo in photos)):
            for photo in photos:
                self._check_form(photo)
            if masks := [(image, photo.mask) for image, photo in numbered.items() if photo.mask]:
                self.make("masks")
                self._connection.insert("INSERT INTO tiepoint_masks", masks)
            self._connection.insert("INSERT INTO tiepoint_images", rows)
            self._connection.insert("INSERT INTO tiepoint_features", blobs)
            cameras = self._cameras.ids_of(numbered, keys)
            if self.settings.colmap:
                colmap.add_images(self._connection, numbered, cameras)
                if self.settings.write_priors:
                    colmap.add_priors(self._connection, numbered, cameras)
            if self._colmap_descriptors:
                colmap.add_sift_descriptors(self._connection, numbered)
        self._last_id += len(photos)

    def _check_form(self, photo: Photo) -> None:
        """A function's first result decides what descriptors the database has."""
        if self._form is None:
            self._form = photo.form
            self.sql("INSERT INTO tiepoint_settings VALUES ('descriptors', ?)", (json.dumps(photo.form),))
        if photo.form != self._form:
            raise InputError(f"{photo.name} has {photo.form}, but the photos before it have {self._form}")

    def note_added(self, pairs: Block) -> None:
        """Record that these pairs were chosen through shared neighbours."""
        with self.transaction():
            self._connection.insert("INSERT OR IGNORE INTO tiepoint_added", pairs)

    def add_retries(self, pairs: Sequence[Pair]) -> None:
        """Record the first results of these pairs, and replace those that had fewer inliers."""
        query = "SELECT a, b, matches, inliers FROM tiepoint_pairs WHERE a = ? AND b = ?"
        firsts = [self.sql(query, pair[:2])[0] for pair in pairs]
        better = [
            pair
            for pair, (*_, inliers) in zip(pairs, firsts, strict=True)
            if pair.geometry and len(pair.geometry.inliers) > inliers
        ]
        self.add_pairs(better, firsts)

    def add_pairs(self, pairs: Sequence[Pair], retried: Sequence[tuple[int, ...]] = ()) -> None:
        """Add pairs, both verified and rejected, with any rows for the table of retries."""
        tried, blobs = [], []
        for a, b, matches, geometry in pairs:
            inliers, planar = 0, False
            if geometry:
                inliers, planar = len(geometry.inliers), geometry.homography is not None
                blobs.append((a, b, None if self.settings.colmap else geometry.rows, geometry.ratios))
            tried.append((a, b, matches, inliers, int(planar)))
        verified = [pair for pair in pairs if pair.geometry]
        with self._adding(_MATCH_BYTES * sum(pair.matches for pair in verified)):
            self._connection.insert("INSERT INTO tiepoint_retries", retried)
            self._connection.insert("REPLACE INTO tiepoint_pairs", tried)
            self._connection.insert("REPLACE INTO tiepoint_matches", blobs)
            if self.settings.colmap:
                colmap.add_pairs(self._connection, verified, self._scales)
            elif self.settings.refine:
                self.make("inliers")
                kept = inlier_rows([pair.geometry for pair in verified if pair.geometry])
                rows = [(*pair[:2], own) for pair, own in zip(verified, kept, strict=True)]
                self._connection.insert("REPLACE INTO tiepoint_inliers", rows)

    def update(self, touched: dict[str, Stamp], removed: Iterable[str]) -> None:
        """Record the new times of unchanged files, and remove images with their pairs."""
        with self.transaction():
            for name, stamp in touched.items():
                self.sql("UPDATE tiepoint_images SET modified = ? WHERE name = ?", (stamp.modified, name))
            if ids := [(self.images[name].id,) for name in removed]:
                self.sql("CREATE TEMP TABLE removed (image_id INTEGER PRIMARY KEY)")
                self._connection.insert("INSERT INTO removed", ids)
                for table in self.present("images", "features", "signatures", "masks", "refined"):
                    self.sql(f"DELETE FROM tiepoint_{table} WHERE image_id IN removed")
                for table in self.present(*_OF_PAIRS):
                    self.sql(f"DELETE FROM tiepoint_{table} WHERE a IN removed OR b IN removed")
                if self.settings.colmap:
                    colmap.remove_images(self._connection)
                self._cameras.remove_unused()
                self.sql("DROP TABLE removed")
            if self.settings.colmap:
                colmap.remove_stray_priors(self._connection)
        self._read_images()

    def changes(self) -> dict[str, str]:
        """The settings of matching that are not those of the stored pairs, in words."""
        changes = self.settings.changes(recorded_settings(self._connection))
        # Without COLMAP's tables, a pair's inliers are kept only for as long as refinement is on.
        if self.settings.colmap or not self.settings.refine:
            changes.pop("refine", None)
        return changes

    def forget_pairs(self) -> None:
        """Remove all that depends on the settings of matching, and record the new ones."""
        changed, values = self.changes(), self.settings.recorded()
        with self.transaction():
            if self.settings.colmap:
                colmap.remove_our_pairs(self._connection)
            of_retrieval = ("vocabulary", "signatures") if "seed" in changed else ()
            for table in self.present(*_OF_PAIRS, *of_retrieval):
                self.sql(f"DELETE FROM tiepoint_{table}")
            self._connection.insert("REPLACE INTO tiepoint_settings", [(one, values[one]) for one in changed])

    def features(self, image_ids: Sequence[int]) -> list[View]:
        """The features of some images, in their shrunk pixels. Each query has to queue for the GIL."""
        column = "data" if self._colmap_descriptors else "descriptors"
        theirs = "LEFT JOIN descriptors USING (image_id)" if self._colmap_descriptors else ""
        query = f"SELECT image_id, points, {column} FROM tiepoint_features {theirs} WHERE image_id IN "
        views, optics, form = {}, self._cameras.optics(image_ids), self._form
        for image, points, descriptors in self.sql(query + listed(image_ids)):
            columns = np.frombuffer(points, np.float32).reshape(-1, 5)
            size = form and len(columns) * form.width * np.dtype(form.dtype).itemsize
            if not form or len(descriptors or b"") != size or not np.isfinite(columns).all():
                raise InputError(f"another program has changed the features in {self.path}; use --overwrite")
            rows = np.frombuffer(descriptors or b"", form.dtype).reshape(-1, form.width)
            views[image] = stored_view(columns, rows, form, self._shrunk[image], optics.get(image))
        return [views[image] for image in image_ids]

    def points(self, image_id: int) -> NDArray[np.float32]:
        """x, y, size, angle and response of an image's features, without reading their descriptors."""
        ((points,),) = self.sql("SELECT points FROM tiepoint_features WHERE image_id = ?", (image_id,))
        return np.frombuffer(points, np.float32).reshape(-1, 5)

    def tried(self, a: int) -> list[int]:
        """The images that `a` has been matched to, with or without success."""
        return [b for (b,) in self.sql("SELECT b FROM tiepoint_pairs WHERE a = ?", (a,))]

    def verified(self) -> NDArray[np.int64]:
        """A row for each verified pair: a, b, its inliers, and 1 if it is planar."""
        return self._connection.integers("SELECT a, b, inliers, planar FROM tiepoint_pairs WHERE inliers", 4)

    def matches(self) -> Iterator[tuple[int, int, NDArray[np.uint32], NDArray[np.float16]]]:
        """The ids of each verified pair, with its (M, 2) matched rows and their ratios."""
        query = "SELECT a, b, rows, ratios FROM tiepoint_matches"
        if self.settings.colmap:
            query = (
                "SELECT a, b, data, ratios FROM tiepoint_matches JOIN matches"
                f" ON pair_id = min(a, b) * {colmap.PAIR_BASE} + max(a, b)"
            )
        for first in sorted(self._scales):
            for a, b, data, ratios in self.sql(f"{query} WHERE a = ? ORDER BY b", (first,)):
                rows = np.frombuffer(data, np.uint32).reshape(-1, 2)
                swapped = self.settings.colmap and a > b
                yield a, b, rows[:, ::-1] if swapped else rows, np.frombuffer(ratios, np.float16)
