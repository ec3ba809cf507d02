"""Sub-pixel tie points: each observation moves to where the patch of its track's anchor fits best.

The result depends only on the photos, the keypoints as they were extracted, and the inliers. So a run that
was interrupted, or that got its photos in instalments, ends as an undisturbed one does. With each image's new
positions goes a digest of what it was aligned to, and it is aligned again only if that changes.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.pipelines.collection import refined
from tiepoint.pipelines.collection.anchors import Anchors
from tiepoint.pipelines.collection.cluster import Cluster
from tiepoint.pipelines.collection.pairs import Stage
from tiepoint.pipelines.collection.patch_kernels import SIDE
from tiepoint.pipelines.collection.patches import Aligning, Cutting, Patches, align_photo, cut_patches
from tiepoint.pipelines.collection.scratch import Scratch
from tiepoint.pipelines.collection.store import Image, Store, write_error
from tiepoint.pipelines.collection.threads import Threads

_BATCH_PHOTOS = 16
_PATCH = np.uint8, (SIDE, SIDE)


class _UnreadableError(Exception):
    """A photo that was extracted cannot be read now. Its `Image` is the argument."""


def refine_tracks(store: Store, workers: Threads | Cluster, files: dict[str, Path], stage: Stage) -> None:
    """Bring the keypoints up to date with the pairs. Photos that cannot be read stay as they are."""
    if not store.settings.refine:
        return
    with store.transaction():
        store.make("refined", "refinement")
    images = sorted((image.id, image.stamp.digest) for image in store.images.values())
    state = _digest(repr((images, store.settings.recorded())).encode(), store.verified())
    if refined.is_complete(store, state):
        return
    refined.set_complete(store, None)
    photos = dict(sorted((image, files[name]) for name, image in store.images.items() if name in files))
    while True:
        try:
            _Round(store, workers, photos).run(stage)
            break
        except _UnreadableError as error:
            del photos[error.args[0]]
        except OSError as error:
            raise write_error(store.path, error) from error
    if len(photos) == len(images):
        refined.set_complete(store, state)


def _digest(*parts: Any) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()


class _Round:
    """The refinement of the photos that are not up to date, with anchors among all of `photos`."""

    def __init__(self, store: Store, workers: Threads | Cluster, photos: dict[Image, Path]) -> None:
        self._store, self._workers, self._photos = store, workers, photos
        self._scratch = Scratch(store.path.parent)
        self._anchors = anchors = Anchors(store, {image.id for image in photos}, self._scratch)
        # First 1 for each anchor whose patch is needed, and then the place of that patch.
        self._slots = anchors.zeros()
        self._due: dict[Image, str] = {}
        known = refined.digests(store)
        for image in self._scratch.in_steps(photos):
            rows, own = anchors.of(image.id)
            if (digest := _digest(rows, anchors.points.take(own, axis=0))) != known.get(image.id):
                self._due[image] = digest
                self._slots[own] = 1

    def run(self, stage: Stage) -> None:
        """Cut the patches from the photos that have anchors, and then align them in each photo."""
        in_steps, spans = self._scratch.in_steps, self._anchors.spans
        sources = [image for image in in_steps(self._photos) if self._slots[spans[image.id]].any()]
        advance = stage("Refining", len(sources) + len(self._due))
        with closing(self._workers.each(cut_patches, self._cuttings(sources))) as results:
            parts = self._numbered(zip(sources, results, strict=True), advance)
            patches = self._scratch.joined(parts, _PATCH)
        jobs = (self._aligning(image, patches) for image in in_steps(self._due))
        with closing(self._workers.each(align_photo, jobs)) as results:
            batch: list[tuple[Image, str, NDArray[np.float32]]] = []
            for (image, digest), found in zip(self._due.items(), results, strict=True):
                if found is None:
                    raise _UnreadableError(image)
                xy = self._anchors.points[spans[image.id], :2].copy()
                xy[self._anchors.of(image.id)[0]] = found
                batch.append((image, digest, xy))
                if len(batch) == _BATCH_PHOTOS:
                    refined.add(self._store, batch)
                    batch.clear()
                advance(1)
            refined.add(self._store, batch)

    def _cuttings(self, sources: list[Image]) -> Iterator[Cutting]:
        """Writing to fresh memory is slow, so that is left to the workers."""
        room = self._scratch.room(_PATCH)
        for image in self._scratch.in_steps(sources):
            span = self._anchors.spans[image.id]
            points = self._anchors.points[span].compress(self._slots[span], axis=0)
            into, room = room[: len(points)], room[len(points) :]
            fits = len(into) == len(points)
            yield Cutting(self._photos[image], image.shrunk, points, into if fits else None)

    def _numbered(
        self, results: Iterator[tuple[Image, Patches | None]], advance: Callable[[int], None]
    ) -> Iterator[Patches]:
        """Each photo's patches, once their places among all are noted."""
        count = 0
        for image, patches in results:
            if patches is None:
                raise _UnreadableError(image)
            slots = self._slots[self._anchors.spans[image.id]]
            slots[slots > 0] = np.arange(count, count := count + len(patches))
            advance(1)
            yield patches

    def _aligning(self, image: Image, patches: Patches) -> Aligning:
        points, (rows, own) = self._anchors.points, self._anchors.of(image.id)
        starts, anchors = points[self._anchors.spans[image.id]].take(rows, axis=0), points.take(own, axis=0)
        return Aligning(self._photos[image], image.shrunk, starts, anchors, self._slots[own], patches)
