"""Matching a block of pairs, and keeping those whose matches fit two views of one scene."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.call import Call
from tiepoint.devices.device import DeviceLike
from tiepoint.features.record import Features
from tiepoint.geometry.models.fundamental import FUNDAMENTAL
from tiepoint.geometry.models.homography import HOMOGRAPHY
from tiepoint.geometry.options import Options
from tiepoint.pipelines.collection.settings import Settings
from tiepoint.pipelines.registration import MIN_INLIERS
from tiepoint.two_view.many import FittedBatch, fit_joined, match_and_fit_many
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
    found = [
        one
        for batch in match_and_fit_many(features, places, settings.ratio, FUNDAMENTAL, options, device)
        for one in _geometries(batch, settings, device)
    ]
    return [Pair(*pair, *one) for pair, one in zip(block, found, strict=True)]


def _geometries(
    batch: FittedBatch, settings: Settings, device: DeviceLike
) -> list[tuple[int, Geometry | None]]:
    """Each pair's number of matches, and its geometry unless it is rejected."""
    matches: Any = batch.matches
    parts, supporting = batch.parts(), np.zeros(len(matches), np.bool_)
    accepted = {
        at: fit for at, fit in enumerate(batch.fits) if fit and np.count_nonzero(fit.inliers) >= MIN_INLIERS
    }
    for at, fit in accepted.items():
        supporting[parts[at]] = fit.inliers
    inliers = supporting.nonzero()[0]
    ends = inliers.searchsorted([parts[at].stop for at in accepted]).tolist()
    options = Options(_TRANSFER_FACTOR * settings.threshold, 0.9999, _PLANAR_SAMPLES, settings.seed, False)
    xy_a, xy_b = matches.xy_a.take(inliers, axis=0), matches.xy_b.take(inliers, axis=0)
    planes = fit_joined(Call(device), HOMOGRAPHY, options, xy_a, xy_b, ends) if accepted else []

    rows, ratios, geometries = matches.pairs.astype(np.uint32), matches.ratio.astype(np.float16), {}
    for (at, fit), plane, (start, stop) in zip(accepted.items(), planes, pairwise([0, *ends]), strict=True):
        planar = plane and np.count_nonzero(plane.inliers) / (stop - start) > _PLANAR_SHARE
        homography, part = plane.matrix if plane and planar else None, parts[at]
        geometries[at] = Geometry(
            rows[part], ratios[part], inliers[start:stop] - part.start, fit.matrix, homography
        )
    return [(part.stop - part.start, geometries.get(at)) for at, part in enumerate(parts)]
