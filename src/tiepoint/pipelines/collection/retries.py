"""Second attempts: pairs through shared neighbours, and guided matching for photos that matched little.

Both choose by the results of the first attempt alone, which the store keeps. So a resumed run chooses what an
undisturbed one does, and a repeated one has nothing to do.
"""

from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from tiepoint.devices.device import DeviceLike
from tiepoint.features.record import Features
from tiepoint.matching.search import match
from tiepoint.pipelines.collection.overlays import Matcher, without_overlays
from tiepoint.pipelines.collection.pairs import matchable
from tiepoint.pipelines.collection.settings import Settings
from tiepoint.pipelines.collection.store import Store
from tiepoint.pipelines.collection.verified import Block, Geometry, Pair, images_of, match_block
from tiepoint.pipelines.collection.views import bends_lines

# A photo with fewer inliers than this in all has its best few pairs retried, if they have any promise.
_FEW_INLIERS, _RETRIED_PAIRS, _LEAST_MATCHES = 200, 3, 10
# A guided match may be as unlike as this share of the inliers that were found without a guide.
_LIKENESS_PERCENT = 90
_STRIP_ROWS = 1024

_FIRST_ATTEMPTS = (
    "SELECT a, b, coalesce(retry.matches, pair.matches) AS matches,"
    " coalesce(retry.inliers, pair.inliers) AS inliers"
    " FROM tiepoint_pairs AS pair LEFT JOIN tiepoint_retries AS retry USING (a, b)"
)


class Attempt(NamedTuple):
    """A stage's name, its pairs, what matches them unless that is as usual, and what stores the results."""

    name: str
    pairs: Block
    matcher: Matcher | None
    add: Callable[[list[Pair]], None]


def try_again(store: Store, expand: int, run: Callable[[Attempt], None]) -> int:
    """Add up to `expand` pairs for each photo, and retry weak photos. Returns the number of added pairs."""
    added = []
    if expand or store.settings.retry:
        with store.transaction():
            store.make("added", "retries")
    if expand:
        store.note_added(added := _through_neighbours(store, expand))
        run(Attempt("Matching through neighbours", added, None, store.add_pairs))
    if store.settings.retry:
        run(Attempt("Retrying", _weak_pairs(store), _retry_block, store.add_retries))
    return len(added)


def _through_neighbours(store: Store, count: int) -> Block:
    """For each image, the `count` later ones that are best joined to it by way of a third.

    Pairs that were chosen in another way are passed over, and those that have been tried are then left out.
    """
    from scipy.sparse import csr_array

    ids = [store.images[name].id for name in matchable(store)]
    chosen = (
        f"SELECT a, b, inliers FROM ({_FIRST_ATTEMPTS}) LEFT JOIN tiepoint_added AS added USING (a, b)"
        " WHERE added.a IS NULL"
    )
    a, b, inliers = store.integers(f"{chosen} AND inliers", 3).T
    place = np.zeros(max(ids, default=0) + 1, np.int64)
    place[ids] = np.arange(len(ids))
    # Whole numbers, so that no order of summing changes a choice.
    graph = csr_array((np.sqrt(inliers).astype(np.int64), (place[a], place[b])), (len(ids),) * 2)
    graph, found = graph + graph.T, []
    for start in range(0, len(ids), _STRIP_ROWS):
        paths = graph[start : start + _STRIP_ROWS] @ graph
        rows = zip(*(np.split(one, paths.indptr[1:-1]) for one in (paths.indices, paths.data)), strict=True)
        for at, (others, weights) in enumerate(rows, start):
            ranked = others[np.lexsort((others, -weights))]
            passed = {other for _, other, _ in store.sql(f"{chosen} AND a = ?", (ids[at],))}
            best = [ids[other] for other in ranked[ranked > at].tolist() if ids[other] not in passed][:count]
            tried = set(store.tried(ids[at]))
            found += [(ids[at], other) for other in best if other not in tried]
    return found


def _weak_pairs(store: Store) -> Block:
    """The best pairs of the photos that matched little, unless they have been retried."""
    ends = " UNION ALL ".join(f"SELECT {end} AS image, * FROM ({_FIRST_ATTEMPTS})" for end in "ab")
    weak = (
        f"SELECT image_id FROM tiepoint_images EXCEPT SELECT image FROM ({ends}) WHERE inliers"
        f" GROUP BY image HAVING sum(inliers) >= {_FEW_INLIERS}"
    )
    ranked = (
        "SELECT a, b, row_number() OVER (PARTITION BY image ORDER BY inliers DESC, matches DESC, a, b)"
        f" AS place FROM ({ends}) WHERE image IN ({weak}) AND matches >= {_LEAST_MATCHES}"
    )
    return store.sql(
        f"SELECT a, b FROM ({ranked}) WHERE place <= {_RETRIED_PAIRS}"
        " EXCEPT SELECT a, b FROM tiepoint_retries ORDER BY a, b"
    )


def _retry_block(
    block: Block, features: list[Features], settings: Settings, device: DeviceLike
) -> list[Pair]:
    """As `match_block`, with a looser ratio test, and then with each fit as a guide.

    Guided matches agree with any fit, so they have no say in whether a pair is verified.
    """
    looser = replace(settings, ratio=(1 + settings.ratio) / 2)
    of_image = dict(zip(images_of(block), features, strict=True))
    pairs = without_overlays(match_block, block, features, looser, device)
    for at, (a, b, _, geometry) in enumerate(pairs):
        if geometry and not bends_lines(of_image[a], of_image[b]):
            geometry = _guided(of_image[a], of_image[b], geometry, settings, device)
            pairs[at] = Pair(a, b, len(geometry.rows), geometry)
    return pairs


def _guided(a: Features, b: Features, first: Geometry, settings: Settings, device: DeviceLike) -> Geometry:
    guide = SimpleNamespace(model="fundamental", matrix=first.fundamental, threshold=settings.threshold)
    if first.homography is not None:  # a plane leaves the epipolar lines open
        guide.model, guide.matrix = "homography", first.homography
    found = match(a, b, ratio=settings.ratio, guide=guide, device=device)
    known = np.isin(found.pairs[:, 0], first.rows[first.inliers, 0])
    if not known.any():
        return first
    kept = known | (found.distance <= np.percentile(found.distance[known], _LIKENESS_PERCENT))
    if kept.sum() <= len(first.inliers):
        return first
    rows, ratios = found.pairs[kept].astype(np.uint32, order="C"), found.ratio[kept].astype(np.float16)
    return first._replace(rows=rows, ratios=ratios, inliers=np.arange(len(rows)))
