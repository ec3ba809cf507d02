"""What the database holds of the refinement. The keypoints as they were extracted stay in their own table."""

import json
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from tiepoint.errors import InputError
from tiepoint.pipelines.collection.colmap import PAIR_BASE
from tiepoint.pipelines.collection.photos import enlargement
from tiepoint.pipelines.collection.store import Image, Store


def inliers(store: Store) -> Iterator[tuple[int, int, NDArray[np.uint32]]]:
    """The ids of each verified pair, with the (M, 2) rows of its inliers."""
    query = "SELECT a, b, rows FROM tiepoint_inliers WHERE a = ?"
    if store.settings.colmap:
        query = (
            "SELECT min(a, b), max(a, b), data FROM tiepoint_pairs JOIN two_view_geometries"
            f" ON pair_id = min(a, b) * {PAIR_BASE} + max(a, b) WHERE a = ? AND inliers"
        )
    elif not store.present("inliers"):
        return
    for image in store.images.values():
        for a, b, data in store.sql(query, (image.id,)):
            yield a, b, np.frombuffer(data or b"", np.uint32).reshape(-1, 2)


def is_complete(store: Store, state: str) -> bool:
    """Whether every image was refined, with the photos and pairs of which `state` is the digest."""
    marked = store.sql("SELECT state FROM tiepoint_refinement") == [(state,)]
    return marked and store.sql("SELECT count(*) FROM tiepoint_refined") == [(len(store.images),)]


def set_complete(store: Store, state: str | None) -> None:
    """Record that, or with None that the work is under way."""
    with store.transaction():
        store.sql("DELETE FROM tiepoint_refinement")
        if state:
            store.sql("INSERT INTO tiepoint_refinement VALUES (?)", (state,))


def digests(store: Store) -> dict[int, str]:
    """For the id of each refined image, the digest of what it was aligned to."""
    return dict(store.sql("SELECT image_id, anchors FROM tiepoint_refined"))


def add(store: Store, results: Sequence[tuple[Image, str, NDArray[np.float32]]]) -> None:
    """Record images' digests and their (N, 2) positions in the shrunk photos, and move COLMAP's keypoints."""
    with store.transaction():
        for image, digest, xy in results:
            store.sql("REPLACE INTO tiepoint_refined VALUES (?, ?, ?)", (image.id, digest, xy))
            if store.settings.colmap:
                _move_keypoints(store, image, xy)


def follow_setting(store: Store) -> None:
    """Record that refinement is turned on or off. Off, the keypoints go back to where they were extracted."""
    was_on = store.sql("SELECT value FROM tiepoint_settings WHERE name = 'refine'") == [("true",)]
    if was_on == store.settings.refine:
        return
    with store.transaction():
        store.sql("REPLACE INTO tiepoint_settings VALUES ('refine', ?)", (json.dumps(not was_on),))
        if was_on:
            for image in store.images.values() if store.settings.colmap else ():
                _move_keypoints(store, image, store.points(image.id)[:, :2])
            for table in store.present("refined", "refinement", "inliers"):
                store.sql(f"DROP TABLE tiepoint_{table}")


def _move_keypoints(store: Store, image: Image, xy: NDArray[np.float32]) -> None:
    if not len(xy):
        return
    found = store.sql("SELECT data FROM keypoints WHERE image_id = ? AND rows = ?", (image.id, len(xy)))
    if not found:
        raise InputError(f"another program has changed the features in {store.path}; use --overwrite")
    keypoints = np.frombuffer(found[0][0], np.float32).reshape(len(xy), -1).copy()
    keypoints[:, :2] = (xy + 0.5) * enlargement(image.shape, image.shrunk)
    store.sql("UPDATE keypoints SET data = ? WHERE image_id = ?", (keypoints, image.id))


def positions(store: Store, image_id: int) -> NDArray[np.float32]:
    """An image's keypoints in the shrunk photo, refined if they have been."""
    query = "SELECT xy FROM tiepoint_refined WHERE image_id = ?"
    found = store.sql(query, (image_id,)) if store.settings.refine else []
    return np.frombuffer(found[0][0], np.float32).reshape(-1, 2) if found else store.points(image_id)[:, :2]
