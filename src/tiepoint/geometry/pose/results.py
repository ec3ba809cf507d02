"""From the candidates of a pose's search to a `PoseFit`, or the reason for none."""

import math

import numpy as np

from tiepoint.devices.cpu.team import in_parallel
from tiepoint.errors import NoFitError
from tiepoint.geometry.consensus import Consensus, float64_of, judged
from tiepoint.geometry.model import Doubles, Model
from tiepoint.geometry.options import Options
from tiepoint.geometry.pose.fit import PoseFit
from tiepoint.geometry.pose.rays import Seen
from tiepoint.geometry.pose.rivals import FINDINGS, PARALLAX, POSE, RIVAL, RIVAL_ANGLE, SPREAD
from tiepoint.geometry.search import NO_CANDIDATES, Searches
from tiepoint.geometry.sets import Sets

# A thread is worth waking for so many sets.
_GRAIN = 2


def consensus_of(sets: Sets, searches: Searches, options: Options) -> list[Consensus]:
    """That of each search's best pose. Its `matrix` is a row of findings: see `rivals`."""
    count, errors = len(sets.spans), searches.empty(sets.points.shape[1:], np.float64)
    findings, rounds = np.zeros((count, FINDINGS)), searches.candidates or [NO_CANDIDATES]
    candidates = rounds[0] if len(rounds) == 1 else np.concatenate(rounds, 1)
    work = sets, candidates, options.threshold, findings, errors, searches.table.view(np.float32)
    in_parallel(float64_of(searches.model).settle, count, work, grain=_GRAIN)
    return judged(searches.model, sets, findings, errors, options, 0.0, searches.empty)


def pose_fit(
    model: Model, seen: Seen, found: Consensus, iterations: int, options: Options
) -> PoseFit | NoFitError:
    """The result for an accepted consensus, unless it leaves the pose in doubt."""
    findings = found.matrix
    spread, rival, parallax = (math.degrees(findings[at]) for at in (SPREAD, RIVAL_ANGLE, PARALLAX))
    spread = spread if spread < 180 else 180.0  # or it is NaN
    uncertainty, allowed = min(spread + rival, 180.0), options.max_uncertainty
    if allowed is not None and uncertainty > allowed and len(found.inliers) > model.sample_size:
        return NoFitError(_doubt(model, found.support, spread, rival, allowed))
    return PoseFit(
        model.name,
        *_restored(findings[POSE:], seen),
        found.inliers,
        found.rms,
        iterations,
        options.threshold,
        uncertainty,
        parallax if seen.origin is None else None,
        np.column_stack(_restored(findings[RIVAL:], seen)) if rival else None,
        seen.cameras,
    )


def _restored(numbers: Doubles, seen: Seen) -> tuple[Doubles, Doubles]:
    rotation, shift = numbers[:9].reshape(3, 3).copy(), numbers[9:12].copy()
    return rotation, shift if seen.origin is None else seen.origin[3] * shift - rotation @ seen.origin[:3]


def _doubt(model: Model, support: int, spread: float, rival: float, allowed: float) -> str:
    remedy = f"or raise max_uncertainty from {allowed:g} to take the best one anyway"
    if rival > spread:
        return (
            f"the {model.noun} is ambiguous: two poses {rival:.0f}° apart fit about as well, as for a "
            f"plane, a repeated pattern or few matches; add matches at other depths, {remedy}"
        )
    return (
        f"the {support} matches that agree leave the {model.noun} uncertain by {spread + rival:.3g}°; give "
        f"more matches, across the image and at several depths, {remedy}"
    )
