"""What the tests of `collect` share: rendered views of a room, and a database's contents."""

import sqlite3
from contextlib import closing
from functools import cache

import numpy as np
from PIL import Image
from scipy import ndimage

from support import texture

WIDTH, HEIGHT, FOCAL, VIEWS = 400, 300, 480.0, 6
# In COLMAP's convention, where the first pixel's centre is (0.5, 0.5).
INTRINSICS = np.array([[FOCAL, 0, WIDTH / 2], [0, FOCAL, HEIGHT / 2], [0, 0, 1]])


def camera(view):
    """The centre and the camera-to-world rotation of a view of the corner at the origin."""
    bearing = np.radians(25 + 8 * view)
    centre = np.array([5 * np.cos(bearing), 5 * np.sin(bearing), 2.5 + 0.4 * (view % 2)])
    forward = np.array([0.3 * (view % 3), 0.3, 0.6]) - centre
    right = np.cross(forward, [0, 0, 1])
    axes = np.column_stack([right, np.cross(forward, right), forward])
    return centre, axes / np.linalg.norm(axes, axis=0)


def seen_points(view, xy):
    """Where the rays through (N, 2) points of a view meet a wall or the floor, and which they meet."""
    centre, rotation = camera(view)
    rays = np.column_stack([xy, np.ones(len(xy))]) @ (rotation @ np.linalg.inv(INTRINSICS)).T
    depths = np.where(rays < 0, centre, np.inf) / np.abs(rays).clip(1e-9)
    return centre + rays * depths.min(axis=1, keepdims=True), depths.argmin(axis=1)


@cache
def render(view):
    points, walls = seen_points(view, np.mgrid[:HEIGHT, :WIDTH][::-1].reshape(2, -1).T + 0.5)
    grey = np.zeros(len(points), np.uint8)
    for wall in range(3):
        places = 60 * np.delete(points[walls == wall], wall, axis=1).T
        grey[walls == wall] = ndimage.map_coordinates(texture(320, 320, wall), places, order=1, mode="mirror")
    return grey.reshape(HEIGHT, WIDTH)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)


def save_views(folder, views=range(VIEWS)):
    for view in views:
        save(folder / f"{view}.png", render(view))
    return folder


def save_strip(folder, count, seed=9):
    """Small crops along a wall, each overlapping the next three."""
    wall = texture(96, 32 * count + 96, seed)
    for at in range(count):
        save(folder / f"{at}.png", wall[:, 32 * at : 32 * at + 128])
    return folder


def contents(database):
    """Every row of every table, from a file that SQLite finds sound."""
    with closing(sqlite3.connect(database)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert not connection.execute("PRAGMA foreign_key_check").fetchall()
        tables = [
            name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        ]
        return {name: sorted(connection.execute(f"SELECT * FROM {name}"), key=repr) for name in tables}


def tried_pairs(database):
    """The names of the pairs that were matched, with or without success."""
    tables = contents(database)
    names = {row[0]: row[1] for row in tables["tiepoint_images"]}
    return {(names[a], names[b]) for a, b, *_ in tables["tiepoint_pairs"]}


def stored_points(database):
    """Each image's x, y, size, angle and response, in the order of their ids."""
    rows = sorted(contents(database)["tiepoint_features"])
    return [np.frombuffer(blob, np.float32).reshape(-1, 5) for _, blob, _ in rows]


def oriented(orientation):
    tags = Image.Exif()
    tags[274] = orientation
    return tags
