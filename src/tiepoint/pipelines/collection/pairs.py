"""Choosing pairs, and grouping them into blocks that share their images.

A pair is matched from the image whose name comes first, so its result does not depend on which of the two
was added first.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint import checks
from tiepoint.devices.device import DeviceLike
from tiepoint.errors import InputError
from tiepoint.files import FilePath
from tiepoint.images.folders import natural
from tiepoint.pipelines.collection.gps import gps_poses
from tiepoint.pipelines.collection.lists import read_pairs, read_priors
from tiepoint.pipelines.collection.retrieval import similar_images
from tiepoint.pipelines.collection.store import Store
from tiepoint.pipelines.collection.verified import Block
from tiepoint.poses.index import PoseIndex

METHODS = ("exhaustive", "sequential", "retrieval", "gps")
_FOR_FRAMES = ("sequential", "retrieval")  # a minute of video has a million pairs
_GUESSES, _EXPAND = {"retrieval", "gps"}, 5  # these overlook pairs, so each photo gets so many more
_MOST_SECONDS = 3  # a block's second images, for each of its first

Stage = Callable[[str, int], Callable[[int], None]]
"""Starts a stage with a name and a total, and gives the function that advances it."""


class Choice:
    """The options that choose pairs, checked, and their files, read. Their choices add up."""

    def __init__(
        self,
        names: Mapping[str, Path],
        only_frames: bool,
        methods: str | Sequence[str] | None,
        overlap: int,
        neighbours: int,
        pairs_file: FilePath | None,
        priors: FilePath | None,
        rotation_weight: float,
        expand: int | None,
    ) -> None:
        listed: Sequence[Any] = methods if isinstance(methods, list | tuple) else [methods]
        if methods is None or not listed:
            listed = () if pairs_file or priors else _FOR_FRAMES if only_frames else ("exhaustive",)
        self.methods = {checks.choice("pairs", method, METHODS) for method in listed}
        self.overlap = checks.integer("overlap", overlap, 1)
        self.neighbours = checks.integer("neighbours", neighbours, 1, 1000)
        self.rotation_weight = checks.number("rotation_weight", rotation_weight, 0, 1e12)
        self._expand = None if expand is None else checks.integer("expand", expand, 0, 1000)
        self.places = gps_poses(names) if "gps" in self.methods else {}
        self.unplaced = names.keys() - self.places.keys() if self.places else set()
        self.listed = read_pairs(pairs_file, names) if pairs_file else []
        self.priors = read_priors(priors, names) if priors else {}
        if priors and not self.methods and not pairs_file:
            for name in (name for name in names if name not in self.priors):
                raise InputError(
                    f"{priors} has no pose for {name}; add one, or also choose --pairs retrieval"
                )

    def expansion(self, retry: bool) -> int:
        """How many pairs to add for each photo through shared neighbours."""
        usual = _EXPAND if retry and self.methods & _GUESSES else 0
        return 0 if "exhaustive" in self.methods else usual if self._expand is None else self._expand


class Plan:
    """The chosen pairs that the store does not have yet. Images are numbered in the order of their names."""

    def __init__(self, choice: Choice, store: Store, device: DeviceLike, stage: Stage) -> None:
        names = matchable(store)
        self._store, self._ids = store, np.array([store.images[name].id for name in names], np.int64)
        # Each image is paired with this many that follow it, and with those in its row of the graph.
        self._reach = choice.overlap if "sequential" in choice.methods else 0
        self._graph, self._order = None, np.arange(len(names))
        if "exhaustive" in choice.methods:
            self._reach = len(names)
        elif len(names) > 1 and len(links := self._links(choice, names, device, stage)):
            from scipy.sparse import csgraph, csr_array

            graph = csr_array((np.ones(len(links), bool), np.sort(links).T), (len(names),) * 2)
            self._graph = np.split(graph.indices, graph.indptr[1:-1])
            # In this order linked images lie near each other, so a block needs few of them.
            self._order = csgraph.reverse_cuthill_mckee(graph)

    def _links(self, choice: Choice, names: list[str], device: DeviceLike, stage: Stage) -> NDArray[np.int64]:
        place = {name: at for at, name in enumerate(names)}
        listed = [(place[a], place[b]) for a, b in choice.listed if a in place and b in place]
        links = [np.array(listed, np.int64).reshape(-1, 2)]
        for known in (choice.priors, choice.places):
            if posed := [name for name in names if name in known]:
                poses = np.array([known[name] for name in posed])
                index = PoseIndex(poses, weight=choice.rotation_weight)
                nearest = index.knn(poses, min(choice.neighbours + 1, len(posed)))[0]
                links.append(np.array([place[name] for name in posed])[_linked(nearest)])
        sought = np.array(["retrieval" in choice.methods or name in choice.unplaced for name in names])
        if sought.any():
            count, advance = min(choice.neighbours + 1, len(names)), stage("Retrieving", 2 * len(names))
            similar = _linked(similar_images(self._store, self._ids.tolist(), count, device, advance))
            links.append(similar[sought[similar[:, 0]]])
        return np.vstack(links)

    def _partners(self, place: int) -> NDArray[np.int64]:
        """The ids of the later images that this one is still to be matched to."""
        later = np.arange(place + 1, min(place + 1 + self._reach, len(self._ids)))
        if self._graph is not None:
            later = np.union1d(later, self._graph[place][self._graph[place] > place])
        return np.setdiff1d(self._ids[later], self._store.tried(int(self._ids[place])), assume_unique=True)

    def count(self) -> int:
        """How many pairs are left."""
        return sum(len(self._partners(place)) for place in range(len(self._ids)))

    def blocks(self, side: int) -> Iterator[Block]:
        """Blocks of up to `side` first images and `side`² pairs, made as they are needed.

        Where few of a block's possible pairs are chosen, it has more second images, so that it is still
        a large batch.
        """
        for start in range(0, len(self._order), side):
            strip = self._order[start : start + side]
            partners = [self._partners(place) for place in strip]
            a, b = np.repeat(self._ids[strip], list(map(len, partners))), np.concatenate(partners)
            pairs = np.column_stack([a, b])[b.argsort(kind="stable")]
            # Where the pairs of each second image start, and where the last end.
            bounds = np.append(np.unique(pairs[:, 1], return_index=True)[1], len(pairs))
            while len(bounds) > 1:
                seconds = min(bounds.searchsorted(bounds[0] + side**2, "right") - 1, _MOST_SECONDS * side)
                yield [(a, b) for a, b in pairs[bounds[0] : bounds[seconds]].tolist()]
                bounds = bounds[seconds:]


def matchable(store: Store) -> list[str]:
    """The names of the images that have features, in order."""
    return sorted((name for name, image in store.images.items() if image.features), key=natural)


def _linked(nearest: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each row's number with each of its entries, as (N × k, 2)."""
    return np.column_stack([np.arange(len(nearest)).repeat(nearest.shape[1]), nearest.ravel()])
