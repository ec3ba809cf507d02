"""Captions, logos and watermarks, which match in photos that share nothing else.

An overlay keeps its place in the frame and covers little of it. A scene that keeps its place, before a fixed
camera, fills the frame. A pair with an overlay among its inliers is verified again by its other matches.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.device import DeviceLike
from tiepoint.features.record import Features
from tiepoint.pipelines.collection.joining import joined, spans
from tiepoint.pipelines.collection.settings import Settings
from tiepoint.pipelines.collection.verified import Block, Geometry, Pair, images_of, match_block

Matcher = Callable[[Block, list[Features], Settings, DeviceLike], list[Pair]]
"""`match_block`, or a function like it."""

_STILL_PIXELS = 2
# A pair is looked at closely if so many of a sample of its inliers keep their place.
_SAMPLE, _LEAST_STILL = 16, 4
# An overlay lies in less than this share of the cells that have features.
_CELLS, _MOST_COVERED = 16, 1 / 3


def without_overlays(
    matcher: Matcher, block: Block, features: list[Features], settings: Settings, device: DeviceLike
) -> list[Pair]:
    """What `matcher` gives, but with no pair that rests on an overlay."""
    pairs = matcher(block, features, settings, device)
    if not settings.ignore_overlays:
        return pairs
    of_image, rests = dict(zip(images_of(block), features, strict=True)), {}
    for at, geometry in _suspects(pairs, of_image):
        a, b = of_image[pairs[at].a], of_image[pairs[at].b]
        if (kept := _beside_overlay(a, b, geometry.rows)) is not None:
            pairs[at] = pairs[at]._replace(matches=len(kept), geometry=None)
            rests[at] = a, b, geometry.rows[kept], geometry.ratios[kept]
    if rests:
        # Among only these features, each is still the nearest to its partner.
        subsets = [side for a, b, rows, _ in rests.values() for side in (a[rows[:, 0]], b[rows[:, 1]])]
        again = match_block([(at, at + 1) for at in range(0, len(subsets), 2)], subsets, settings, device)
        for (at, (_, _, rows, ratios)), (*_, count, found) in zip(rests.items(), again, strict=True):
            if found:
                found = found._replace(rows=rows[found.rows, [0, 1]], ratios=ratios[found.rows[:, 0]])
                pairs[at] = pairs[at]._replace(matches=count, geometry=found)
    return pairs


def _suspects(pairs: list[Pair], of_image: dict[int, Features]) -> list[tuple[int, Geometry]]:
    """The pairs in which many inliers keep their place. All are sampled at once, as there are thousands."""
    verified = [(at, pair.a, pair.b, *pair.geometry[:3]) for at, pair in enumerate(pairs) if pair.geometry]
    if not verified:
        return []
    places, ids_a, ids_b, rows, _, inliers = zip(*verified, strict=True)
    starts, counts = (column[:, None] for column in spans(inliers))
    sample = joined(inliers, np.intp)[starts + counts * np.arange(_SAMPLE) // _SAMPLE]
    matched = joined(rows, (np.uint32, 2))[spans(rows)[0][:, None] + sample]
    images = np.searchsorted(list(of_image), [ids_a, ids_b]).T
    points = [one.xy for one in of_image.values()]
    xy = joined(points, (np.float32, 2))[spans(points)[0][images][:, None] + matched]
    sizes = np.array([_size(one) for one in of_image.values()])[images][:, None]
    suspects = np.array(places)[_still(xy, sizes).sum(axis=1) >= _LEAST_STILL].tolist()
    return [(at, geometry) for at in suspects if (geometry := pairs[at].geometry)]


def _size(features: Features) -> tuple[int, int]:
    assert features.image_shape
    return features.image_shape[::-1]


def _still(xy: NDArray[Any], sizes: NDArray[Any]) -> NDArray[np.bool_]:
    """Which matches keep their distance from an edge or the centre, or their share of the way across.

    Both arguments end in the axes (photo, x or y).
    """
    moved, grown = xy[..., 1, :] - xy[..., 0, :], sizes[..., 1, :] - sizes[..., 0, :]
    anchors = 0, 0.5, 1, xy[..., 0, :] / sizes[..., 0, :]
    off = np.min([abs(moved - anchor * grown) for anchor in anchors], axis=0)
    return np.asarray((off < _STILL_PIXELS).all(axis=-1))


def _beside_overlay(a: Features, b: Features, rows: NDArray[np.uint32]) -> NDArray[np.intp] | None:
    """The places of the matches that have neither end in an overlay's cells, or None if there is none."""
    sizes = np.array([_size(a), _size(b)])
    still = _still(np.stack([a.xy[rows[:, 0]], b.xy[rows[:, 1]]], axis=1), sizes)
    inside, shares = np.zeros(len(rows), bool), []
    for features, size, matched in zip((a, b), sizes, rows.T, strict=True):
        cells = ((features.xy + 0.5) * _CELLS // size).clip(0, _CELLS - 1) @ [1, _CELLS]
        covered = np.unique(cells[matched[still]])
        inside |= np.isin(cells[matched], covered)
        if size.prod() == sizes.prod(axis=1).min():  # a crop covers little of its original
            shares.append(len(covered) / len(np.unique(cells)))
    return np.flatnonzero(~inside) if min(shares) < _MOST_COVERED else None
