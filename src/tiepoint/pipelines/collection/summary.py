"""`Collection`: what a database holds after a run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.images.folders import natural
from tiepoint.pipelines.collection.store import Store


@dataclass(frozen=True, eq=False, repr=False)
class Collection:
    """The N images and M verified pairs in a database, and what the last run added.

    Attributes:
        database: The file.
        folder: The folder that the names start from, which COLMAP calls the image path.
        names: The images, in natural order.
        features: (N,) int64 counts of their features.
        pairs: (M, 2) int64 indices into `names`, the lower first, sorted.
        inliers: (M,) int64 counts of the matches that agree with each pair's geometry.
        planar: (M,) bool: the pair sees one plane, or was taken from one place.
        groups: (N,) int64 labels. Images that a chain of pairs connects share one, and 0 is the largest.
        skipped: For each file that could not be used, its name and the reason.
        missing: The images that are in the database, but no longer among the files.
        extracted: How many images this run added.
        matched: How many pairs this run tried.
        device: Where it computed.
    """

    database: Path
    folder: Path
    names: tuple[str, ...]
    features: NDArray[np.int64]
    pairs: NDArray[np.int64]
    inliers: NDArray[np.int64]
    planar: NDArray[np.bool_]
    groups: NDArray[np.int64]
    skipped: dict[str, str]
    missing: tuple[str, ...]
    extracted: int
    matched: int
    device: str

    @property
    def unmatched(self) -> tuple[str, ...]:
        """The images that are in no verified pair."""
        return tuple(self.names[at] for at in np.setdiff1d(np.arange(len(self.names)), self.pairs))

    def __repr__(self) -> str:
        return f"<Collection: {len(self.names)} images, {len(self.pairs)} verified pairs>"


def summarise(store: Store, **run: Any) -> Collection:
    """The store's contents, with the fields that describe the run."""
    names = tuple(sorted(store.images, key=natural))
    ids, features = np.array([(store.images[name].id, store.images[name].features) for name in names]).T
    place = np.zeros(ids.max() + 1, np.int64)
    place[ids] = np.arange(len(names))
    rows = store.verified()
    rows[:, :2] = place[rows[:, :2]]
    rows = rows[np.lexsort((rows[:, 1], rows[:, 0]))]
    pairs = rows[:, :2]
    return Collection(
        database=store.path,
        names=names,
        features=features,
        pairs=pairs,
        inliers=rows[:, 2],
        planar=rows[:, 3] == 1,
        groups=_groups(len(names), pairs),
        **run,
    )


def _groups(count: int, pairs: NDArray[np.int64]) -> NDArray[np.int64]:
    from scipy.sparse import csgraph, csr_array

    graph = csr_array((np.ones(len(pairs), bool), pairs.T), (count, count))
    labels = csgraph.connected_components(graph, directed=False)[1]
    return np.asarray(np.argsort(-np.bincount(labels), kind="stable").argsort()[labels])
