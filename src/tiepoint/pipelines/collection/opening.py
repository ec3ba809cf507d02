"""Our tables, and opening a database only if it is new or ours to continue."""

import json
import sqlite3
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from tiepoint.errors import InputError
from tiepoint.pipelines.collection import colmap_tables
from tiepoint.pipelines.collection.connection import Connection
from tiepoint.pipelines.collection.settings import CHANGEABLE, Recorded, Settings

VERSION = 1

# docs/formats.md describes them. Blobs have tables to themselves, so that the others are quick to scan.
_TABLES = (
    "tiepoint_settings (name TEXT PRIMARY KEY, value NOT NULL)",
    "tiepoint_images (image_id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, bytes INTEGER,"
    " modified INTEGER, sha256 TEXT, height INTEGER, width INTEGER, shrunk_height INTEGER,"
    " shrunk_width INTEGER, features INTEGER, camera TEXT)",
    "tiepoint_features (image_id INTEGER PRIMARY KEY, points BLOB, descriptors BLOB)",
    "tiepoint_signatures (image_id INTEGER PRIMARY KEY, signature BLOB)",
    "tiepoint_vocabulary (words BLOB, axes BLOB)",
    "tiepoint_pairs (a INTEGER, b INTEGER, matches INTEGER, inliers INTEGER, planar INTEGER,"
    " PRIMARY KEY (a, b)) WITHOUT ROWID",
    "tiepoint_matches (a INTEGER, b INTEGER, rows BLOB, ratios BLOB, PRIMARY KEY (a, b))",
)
# The first release's databases get these only when they are given work that needs them.
LATER_TABLES = {
    "inliers": "(a INTEGER, b INTEGER, rows BLOB, PRIMARY KEY (a, b))",
    "refined": "(image_id INTEGER PRIMARY KEY, anchors TEXT, xy BLOB)",
    "refinement": "(state TEXT)",
    "lenses": "(camera TEXT PRIMARY KEY, lens TEXT, rough INTEGER)",
    "masks": "(image_id INTEGER PRIMARY KEY, sha256 TEXT)",
    "added": "(a INTEGER, b INTEGER, PRIMARY KEY (a, b)) WITHOUT ROWID",
    "retries": "(a INTEGER, b INTEGER, matches INTEGER, inliers INTEGER, PRIMARY KEY (a, b)) WITHOUT ROWID",
}
_REMEDY = "name another file, or start afresh with --overwrite (overwrite=True)"


def open_database(path: Path, settings: Settings, overwrite: bool) -> Connection:
    """A connection that keeps all others out until it is closed."""
    if path.is_dir():
        raise InputError(f"the database must be a file, but {path} is a folder")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        objection = _objection(path, settings)  # in any case, since it fails if another run has the file
    except sqlite3.Error as error:
        if not (overwrite and damage(path, error)):
            raise
    if overwrite:
        _delete(path)
    elif objection:
        raise InputError(f"{path} {objection}; {_REMEDY}")
    with ExitStack() as unless_ready:
        connection = unless_ready.enter_context(closing(Connection(path)))
        # We nearly only append, which this journal need not record. A write-ahead log would write it twice.
        connection.sql("PRAGMA journal_mode = DELETE")
        with connection.transaction():
            if "tiepoint_settings" not in _tables(connection):  # an earlier version's stays as it is
                _start(connection, settings)
        unless_ready.pop_all()
    return connection


def _start(connection: Connection, settings: Settings) -> None:
    if settings.colmap:
        colmap_tables.make_tables(connection)
    for table in _TABLES:
        connection.sql(f"CREATE TABLE IF NOT EXISTS {table}")
    recorded = {"version": str(VERSION), **settings.recorded()}
    connection.insert("INSERT INTO tiepoint_settings", list(recorded.items()))


def recorded_settings(connection: Connection) -> Recorded:
    """The settings in one of our databases."""
    return {name: json.loads(value) for name, value in connection.sql("SELECT * FROM tiepoint_settings")}


def stored_settings(path: Path) -> Recorded:
    """Those of a database that can be continued. `open_database` reports one that cannot."""
    with suppress(OSError, sqlite3.Error):
        if path.is_file():
            with closing(Connection(path)) as connection:
                if (recorded := recorded_settings(connection)).get("version") == VERSION:
                    return recorded
    return {}


def stored_names(path: Path, names: Iterable[str]) -> list[str]:
    """Those of the names that a database has images of. `open_database` reports one that cannot be read."""
    query = "SELECT name FROM tiepoint_images WHERE name = ?"
    with suppress(OSError, sqlite3.Error):
        if path.is_file():
            with closing(Connection(path)) as connection:
                return [name for name in names if connection.sql(query, (name,))]
    return []


def damage(path: Path, error: Exception) -> InputError | None:
    """The error to raise, if this one means that the file is beyond repair."""
    # The low byte is the primary code.
    if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
        return InputError(f"{path} is damaged, or not a database; {_REMEDY}")
    return None


def _delete(path: Path) -> None:
    """Delete a database. Its log goes first: one that outlived it would be applied to the next."""
    for suffix in ("-wal", "-shm", "-journal", ""):
        path.with_name(path.name + suffix).unlink(missing_ok=True)


def _tables(connection: Connection) -> list[str]:
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    return [name.replace('"', '""') for (name,) in connection.sql(query)]


def _objection(path: Path, settings: Settings) -> str | None:
    """Why the results of these settings may not be added to the file."""
    with closing(Connection(path)) as connection:
        tables = _tables(connection)
        if "tiepoint_settings" not in tables:
            used = any(connection.sql(f'SELECT 1 FROM "{name}" LIMIT 1') for name in tables)
            return "holds results that tiepoint did not write" if used else None
        recorded = recorded_settings(connection)
    if recorded.get("version") != VERSION:
        return f"has version {recorded.get('version')} of tiepoint's tables, and this one reads {VERSION}"
    changes = settings.changes(recorded)
    if changes.keys() - CHANGEABLE:
        return f"was made with other settings ({'; '.join(changes.values())})"
    return None
