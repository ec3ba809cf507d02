"""Which observation of each track the others are aligned to.

An *observation* is a keypoint, numbered through all images in the order of their ids. Inliers link them into
a *track*, and its *anchor* is the one with the most links, which tends to lie in the middle of the views.
"""

from collections.abc import Container, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.sizes import ceil_div
from tiepoint.errors import InputError
from tiepoint.pipelines.collection.patches import LEVEL, POINT_COLUMNS, Points, patch_levels
from tiepoint.pipelines.collection.refined import inliers
from tiepoint.pipelines.collection.scratch import Scratch
from tiepoint.pipelines.collection.store import Image, Store

# An anchor is at most so many links away. Further along a video, or past a false match, it looks unlike.
_MOST_LINKS = 3
# An observation's rank is its count of links above its number, so that the greatest rank names the anchor.
_NUMBER_BITS = 40
_NUMBER = (1 << _NUMBER_BITS) - 1
_LINKS_AT_ONCE = 1 << 18


class Anchors:
    """The anchors of a store's tracks, among the `usable` images. Memory does not grow with the tracks.

    Attributes:
        points: The `Points` of all observations, as they were extracted.
    """

    def __init__(self, store: Store, usable: Container[int], scratch: Scratch) -> None:
        self._scratch, images = scratch, sorted(store.images.values())
        ends = np.cumsum([image.features for image in images]).tolist()
        self.spans = {one.id: slice(end - one.features, end) for one, end in zip(images, ends, strict=True)}
        self.points = scratch.joined((_points(store, one) for one in images), (np.float32, POINT_COLUMNS))
        links, ranks = scratch.joined(self._links(store), (np.int64, 2)), self.zeros()
        parts = np.array_split(links, max(ceil_div(len(links), _LINKS_AT_ONCE), 1))
        for part in scratch.in_steps(parts):
            np.add.at(ranks, part.ravel(), 1 << _NUMBER_BITS)
        for image_id, span in scratch.in_steps(self.spans.items()):
            ranks[span] *= (self.points[span, LEVEL] >= 0) & (image_id in usable)
            ranks[span] += np.arange(span.start, span.stop)
        self._best, before = ranks, self.zeros()
        for _ in range(_MOST_LINKS):
            for span in scratch.in_steps(self.spans.values()):
                before[span] = self._best[span]
            for part in scratch.in_steps(parts):
                for own, other in (part.T, part.T[::-1]):
                    np.maximum.at(self._best, own, before[other])

    def _links(self, store: Store) -> Iterator[NDArray[np.int64]]:
        for a, b, rows in inliers(store):
            spans = self.spans[a], self.spans[b]
            links = rows + np.array([span.start for span in spans])
            if any(column.max(initial=-1) >= span.stop for column, span in zip(links.T, spans, strict=True)):
                raise InputError(f"another program has changed the matches in {store.path}; use --overwrite")
            yield links

    def zeros(self) -> NDArray[Any]:
        """An integer for each observation."""
        parts = (np.zeros(span.stop - span.start, np.int64) for span in self.spans.values())
        return self._scratch.joined(parts, np.int64)

    def of(self, image_id: int) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
        """The rows of an image's keypoints whose anchors are in other images, and those anchors."""
        span = self.spans[image_id]
        best = self._best[span]
        anchors = best & _NUMBER
        rows = np.flatnonzero((best > _NUMBER) & ((anchors < span.start) | (anchors >= span.stop)))
        return rows, anchors[rows]


def _points(store: Store, image: Image) -> Points:
    found = store.points(image.id)[:, :4]
    levels = patch_levels(found, image.shrunk, store.settings).astype(np.float32)
    return np.column_stack([found, levels, np.full(len(found), image.id, np.float32)])
