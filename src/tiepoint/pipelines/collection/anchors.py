"""Which observation of each track the others are aligned to.

An *observation* is a keypoint, numbered through all images in the order of their ids. Inliers link them into
a *track*, and its *anchor* is the one with the most links, which tends to lie in the middle of the views.
"""

from array import array
from collections.abc import Container, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu.jit import i64, kernel, u32
from tiepoint.devices.cpu.signatures import In1, In2, Out1
from tiepoint.devices.sizes import ceil_div
from tiepoint.errors import InputError
from tiepoint.pipelines.collection.patch_kernels import LEVEL, POINT_COLUMNS
from tiepoint.pipelines.collection.patches import Points, patch_levels
from tiepoint.pipelines.collection.refined import inliers
from tiepoint.pipelines.collection.scratch import Scratch
from tiepoint.pipelines.collection.store import Image, Store

# An anchor is at most so many links away. Further along a video, or past a false match, it looks unlike.
_MOST_LINKS = 3
# An observation's rank is its count of links above its number, so that the greatest rank names the anchor.
_NUMBER_BITS = 40
_NUMBER = (1 << _NUMBER_BITS) - 1
_LINKS_AT_ONCE = 1 << 20
# A pair's row has where its links start and stop, and then the same for the observations of each image.
_PAIR_COLUMNS = 6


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
        pairs = array("q")
        links, ranks = scratch.joined(self._links(store, pairs), (np.uint32, 2)), self.zeros()
        table, beyond = np.array(pairs, np.int64).reshape(-1, _PAIR_COLUMNS), np.zeros(1, np.bool_)
        parts = np.array_split(table, max(ceil_div(len(links), _LINKS_AT_ONCE), 1))
        for part in scratch.in_steps(parts):
            _count_links(part, links, ranks, beyond)
        if beyond[0]:
            raise InputError(f"another program has changed the matches in {store.path}; use --overwrite")
        for image_id, span in scratch.in_steps(self.spans.items()):
            ranks[span] *= (self.points[span, LEVEL] >= 0) & (image_id in usable)
            ranks[span] += np.arange(span.start, span.stop)
        self._best, before = ranks, self.zeros()
        for _ in range(_MOST_LINKS):
            for span in scratch.in_steps(self.spans.values()):
                before[span] = self._best[span]
            for part in scratch.in_steps(parts):
                _pass_ranks(part, links, before, self._best)

    def _links(self, store: Store, pairs: "array[int]") -> Iterator[NDArray[np.uint32]]:
        """Each pair's inliers, once its row is added to `pairs`."""
        count = 0
        for a, b, rows in inliers(store):
            one, other = self.spans[a], self.spans[b]
            pairs.extend((count, count := count + len(rows), one.start, one.stop, other.start, other.stop))
            yield rows

    def zeros(self) -> NDArray[Any]:
        """An integer for each observation."""
        parts = (np.zeros(span.stop - span.start, np.int64) for span in self.spans.values())
        return self._scratch.joined(parts, np.int64)

    def of(self, image_id: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The rows of an image's keypoints whose anchors are in other images, and those anchors."""
        span = self.spans[image_id]
        (rows, anchors), count = np.empty((2, span.stop - span.start), np.int64), np.empty(1, np.int64)
        _list_followers(self._best[span], span.start, rows, anchors, count)
        return rows[: count[0]], anchors[: count[0]]


@kernel
def _count_links(pairs: In2[i64], links: In2[u32], ranks: Out1[i64], beyond: Out1[np.bool_]) -> None:
    """`beyond` is set if a link names a keypoint that its image lacks."""
    for pair in pairs:
        for side in range(2):
            own = ranks[pair[2 + 2 * side] : pair[3 + 2 * side]]
            for link in range(pair[0], pair[1]):
                if links[link, side] < len(own):
                    own[links[link, side]] += 1 << _NUMBER_BITS
                else:
                    beyond[0] = True


@kernel
def _pass_ranks(pairs: In2[i64], links: In2[u32], before: In1[i64], best: Out1[i64]) -> None:
    """Each end of a link takes the rank that the other had, if that is greater."""
    for pair in pairs:
        for link in range(pair[0], pair[1]):
            a, b = pair[2] + links[link, 0], pair[4] + links[link, 1]
            best[a], best[b] = max(best[a], before[b]), max(best[b], before[a])


@kernel
def _list_followers(
    best: In1[i64], first: int, rows: Out1[i64], anchors: Out1[i64], count: Out1[i64]
) -> None:
    found = 0
    for row in range(len(best)):
        anchor = best[row] & _NUMBER
        if best[row] > _NUMBER and not first <= anchor < first + len(best):
            rows[found], anchors[found] = row, anchor
            found += 1
    count[0] = found


def _points(store: Store, image: Image) -> Points:
    found = store.points(image.id)[:, :4]
    levels = patch_levels(found, image.shrunk, store.settings).astype(np.float32)
    return np.column_stack([found, levels, np.full(len(found), image.id, np.float32)])
