"""Matching a block of pairs, and keeping those whose matches fit two views of one scene."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.device import DeviceLike
from tiepoint.features.record import Features
from tiepoint.geometry.fit import Fit
from tiepoint.geometry.many import fit_many
from tiepoint.geometry.models.fundamental import FUNDAMENTAL
from tiepoint.pipelines.collection.settings import Settings
from tiepoint.pipelines.registration import MIN_INLIERS
from tiepoint.two_view.many import match_and_fit_many
from tiepoint.two_view.pair import fit_options

Block = list[tuple[int, int]]
"""Pairs of image ids, among few enough images that their features are in memory together."""

# COLMAP's rule: a pair is planar if a homography explains more than this share of its inliers.
_PLANAR_SHARE = 0.8
# With such a share, the chance that none of these samples lies on the plane is 5e-8.
_PLANAR_SAMPLES = 32
# A transfer error has two dimensions and both images' noise, and so is about twice a Sampson distance.
_TRANSFER_FACTOR = 2


class Geometry(NamedTuple):
    """(M, 2) matched rows, their ratios, the inliers' places, and the matrices between the shrunk images."""

    rows: NDArray[np.uint32]
    ratios: NDArray[np.float16]
    inliers: NDArray[np.intp]
    fundamental: NDArray[np.float64]
    homography: NDArray[np.float64] | None  # only for a planar pair


class Pair(NamedTuple):
    """Two image ids, their number of matches, and their geometry unless they were rejected."""

    a: int
    b: int
    matches: int
    geometry: Geometry | None


def images_of(block: Block) -> list[int]:
    """The ids in a block, in order."""
    return sorted({image for pair in block for image in pair})


def match_block(block: Block, features: list[Features], settings: Settings, device: DeviceLike) -> list[Pair]:
    """Each pair's result, which does not depend on the others. `features` follow `images_of(block)`."""
    places = np.searchsorted(images_of(block), block).tolist()
    options = fit_options(FUNDAMENTAL, settings.threshold, settings.seed)
    results = list(
        match_and_fit_many(features, places, settings.ratio, FUNDAMENTAL, options, MIN_INLIERS, device)
    )
    accepted: list[tuple[tuple[int, int], Any, Fit, NDArray[np.intp]]] = [
        (pair, one, fit, inliers)
        for pair, (one, fit) in zip(block, results, strict=True)
        if fit and len(inliers := fit.inliers.nonzero()[0]) >= MIN_INLIERS
    ]
    planes = fit_many(
        ((one.xy_a.take(rows, axis=0), one.xy_b.take(rows, axis=0)) for _, one, _, rows in accepted),
        model="homography",
        threshold=_TRANSFER_FACTOR * settings.threshold,
        max_iterations=_PLANAR_SAMPLES,
        check_chance=False,
        seed=settings.seed,
        device=device,
    )
    geometries = {}
    for (pair, one, fit, inliers), plane in zip(accepted, planes, strict=True):
        planar = plane and np.count_nonzero(plane.inliers) / len(inliers) > _PLANAR_SHARE
        homography = plane.matrix if plane and planar else None
        rows, ratios = one.pairs.astype(np.uint32, order="C"), one.ratio.astype(np.float16)
        geometries[pair] = Geometry(rows, ratios, inliers, fit.matrix, homography)
    return [
        Pair(*pair, len(one), geometries.get(pair)) for pair, (one, _) in zip(block, results, strict=True)
    ]
