"""Matching a block of pairs, and keeping those whose matches fit two views of one scene."""

from collections.abc import Sequence
from itertools import accumulate, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.call import Call
from tiepoint.devices.device import DeviceLike
from tiepoint.features.record import Features
from tiepoint.geometry.models.fundamental import FUNDAMENTAL
from tiepoint.geometry.models.homography import HOMOGRAPHY
from tiepoint.geometry.options import Options
from tiepoint.geometry.pose.fit import PoseFit
from tiepoint.matching.many import match_many
from tiepoint.matching.record import Matches
from tiepoint.pipelines.collection.joining import joined, spans
from tiepoint.pipelines.collection.poses import Matched, confirming_poses, poses_on_rays
from tiepoint.pipelines.collection.settings import Settings
from tiepoint.pipelines.collection.views import bends_lines, optics_of
from tiepoint.pipelines.registration import MIN_INLIERS
from tiepoint.two_view.many import FittedBatch, fit_joined, match_and_fit_many
from tiepoint.two_view.pair import fit_options

_NO_FLAGS = np.zeros(0, np.bool_)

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
    fundamental: NDArray[np.float64]  # zeros for fisheyes and spheres
    homography: NDArray[np.float64] | None  # only for a planar pair
    pose: PoseFit | None = None


class Pair(NamedTuple):
    """Two image ids, their number of matches, and their geometry unless they were rejected."""

    a: int
    b: int
    matches: int
    geometry: Geometry | None


def inlier_rows(geometries: Sequence[Geometry]) -> list[NDArray[np.uint32]]:
    """The (M, 2) matched rows of each geometry's inliers."""
    rows, inliers = [one.rows for one in geometries], [one.inliers for one in geometries]
    starts, counts = spans(inliers)
    places = joined(inliers, np.intp) + spans(rows)[0].repeat(counts)
    found = joined(rows, (np.uint32, 2)).take(places, axis=0)
    return [
        found[start:stop] for start, stop in zip(starts.tolist(), (starts + counts).tolist(), strict=True)
    ]


def images_of(block: Block) -> list[int]:
    """The ids in a block, in order."""
    return sorted({image for pair in block for image in pair})


def match_block(block: Block, features: list[Features], settings: Settings, device: DeviceLike) -> list[Pair]:
    """Each pair's result, which does not depend on the others. `features` follow `images_of(block)`."""
    places, lenses = np.searchsorted(images_of(block), block).tolist(), list(map(optics_of, features))
    optics = [(one, other) if (one := lenses[a]) and (other := lenses[b]) else None for a, b in places]
    on_rays = [bends_lines(features[a], features[b]) for a, b in places]
    options = fit_options(FUNDAMENTAL, settings.threshold, settings.seed)
    found: dict[int, tuple[int, Geometry | None]] = {}
    if plain := [at for at in range(len(block)) if not on_rays[at]]:
        pairs, waiting = [places[at] for at in plain], iter(plain)
        for batch in match_and_fit_many(features, pairs, settings.ratio, FUNDAMENTAL, options, device):
            part = list(islice(waiting, len(batch.ends)))
            results = _confirmed(batch, [optics[at] for at in part], settings, device)
            found.update(zip(part, results, strict=True))
    if bent := {at: both for at, both in enumerate(optics) if both and on_rays[at]}:
        matched = list(match_many(features, [places[at] for at in bent], ratio=settings.ratio, device=device))
        sets = [
            Matched(m.xy_a, m.xy_b, m.ratio, both) for m, both in zip(matched, bent.values(), strict=True)
        ]
        together = Matches(*map(np.concatenate, zip(*(vars(one).values() for one in matched), strict=True)))
        batch = FittedBatch(
            together, list(accumulate(map(len, matched))), poses_on_rays(sets, settings, device)
        )
        found.update(zip(bent, _geometries(batch, settings, device), strict=True))
    return [Pair(*pair, *found[at]) for at, pair in enumerate(block)]


def _confirmed(
    batch: FittedBatch, optics: list[Any], settings: Settings, device: DeviceLike
) -> list[tuple[int, Geometry | None]]:
    """`_geometries` of fundamental matrices, each with its pose if the focal lengths are known and right."""
    results, parts, matches = _geometries(batch, settings, device), batch.parts(), batch.matches
    known = {at: geometry for at, (_, geometry) in enumerate(results) if geometry and optics[at]}
    columns: Any = matches.xy_a, matches.xy_b, matches.ratio
    sets = [
        Matched._make((*(column[parts[at]][geometry.inliers] for column in columns), optics[at]))
        for at, geometry in known.items()
    ]
    for (at, geometry), pose in zip(known.items(), confirming_poses(sets, settings, device), strict=True):
        results[at] = results[at][0], geometry._replace(pose=pose)
    return results


def _geometries(
    batch: FittedBatch, settings: Settings, device: DeviceLike
) -> list[tuple[int, Geometry | None]]:
    """Each pair's number of matches, and its geometry unless it is rejected."""
    matches: Any = batch.matches
    parts = batch.parts()
    accepted = {at: batch.fits[at] for at in np.flatnonzero(_supports(batch.fits) >= MIN_INLIERS).tolist()}
    supporting = [
        accepted[at].inliers if at in accepted else np.zeros(part.stop - part.start, np.bool_)
        for at, part in enumerate(parts)
    ]
    inliers = joined(supporting, np.bool_).nonzero()[0]
    ends = inliers.searchsorted([parts[at].stop for at in accepted]).tolist()
    counts = np.diff([0, *ends])
    options = Options(_TRANSFER_FACTOR * settings.threshold, 0.9999, _PLANAR_SAMPLES, settings.seed, False)
    xy_a, xy_b = matches.xy_a.take(inliers, axis=0), matches.xy_b.take(inliers, axis=0)
    planes = fit_joined(Call(device), HOMOGRAPHY, options, xy_a, xy_b, ends) if accepted else []

    rows, ratios, geometries = matches.pairs.astype(np.uint32), matches.ratio.astype(np.float16), {}
    own = inliers - np.array([parts[at].start for at in accepted], np.intp).repeat(counts)
    planar = (_supports(planes) / counts > _PLANAR_SHARE).tolist()
    for number, ((at, fit), (start, stop)) in enumerate(
        zip(accepted.items(), pairwise([0, *ends]), strict=True)
    ):
        homography, part = planes[number].matrix if planar[number] else None, parts[at]
        models = _of_pose(fit, homography) if isinstance(fit, PoseFit) else (fit.matrix, homography, None)
        geometries[at] = Geometry(rows[part], ratios[part], own[start:stop], *models)
    return [(part.stop - part.start, geometries.get(at)) for at, part in enumerate(parts)]


def _supports(fits: list[Any]) -> NDArray[np.int64]:
    """How many inliers each fit has, or 0 for None."""
    masks = [fit.inliers if fit else _NO_FLAGS for fit in fits]
    (starts, lengths), inliers = spans(masks), joined(masks, np.bool_).nonzero()[0]
    return np.asarray(inliers.searchsorted(starts + lengths) - inliers.searchsorted(starts))


def _of_pose(pose: PoseFit, homography: Any) -> tuple[NDArray[np.float64], Any, PoseFit]:
    """F, H and the pose. As in COLMAP, those that follow from a pose leave out what the lenses bend."""
    from_a, from_b = (np.linalg.inv(camera.matrix) for camera in pose.cameras)
    wide = any(camera.model != "pinhole" for camera in pose.cameras)
    if not pose.translation.any():
        homography = pose.cameras[1].matrix @ pose.rotation @ from_a
    elif wide:
        homography = None
    return np.zeros((3, 3)) if wide else from_b.T @ pose.essential @ from_a, homography, pose
