"""The files that ``tiepoint match`` writes."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint import __version__
from tiepoint.devices.device import Device
from tiepoint.files import written_atomically
from tiepoint.geometry.fit import Fit
from tiepoint.geometry.pose.fit import PoseFit
from tiepoint.geometry.relation import relation_of
from tiepoint.matching.record import Matches
from tiepoint.plot.files import save_epipolar, save_matches, save_overlay

_FORMAT, _VERSION = "tiepoint.match", 1
_RESULT, _TABLE, _PICTURE = "result.json", "matches.csv", "matches.png"
_OVERLAY, _EPIPOLAR = "overlay.png", "epipolar.png"
OUTPUTS = _RESULT, _TABLE, _PICTURE, _OVERLAY, _EPIPOLAR


def write_results(
    folder: Path,
    images: list[NDArray[Any]],
    matches: Matches,
    fit: Fit | PoseFit | None,
    device: Device,
    facts: dict[str, Any],
) -> list[str]:
    """Replace an earlier run's files, and list the new ones. `facts` are further entries of result.json."""
    a, b = images
    inliers = fit.inliers if fit else np.zeros(len(matches), bool)
    # result.json goes first and comes last, so whatever lies beside it is from the same run.
    for name in OUTPUTS:
        (folder / name).unlink(missing_ok=True)
    _write_table(folder / _TABLE, matches, inliers)
    save_matches(folder / _PICTURE, a, b, matches, inliers)
    if fit and (relation := relation_of("fit", fit)).warp is not None:
        save_overlay(folder / _OVERLAY, a, b, relation.warp, device)
    elif fit and not relation.maps_points:
        save_epipolar(folder / _EPIPOLAR, a, b, matches, fit)
    result = {
        **(fit._report()[0] if fit else {"matrix": None}),
        "matches": len(matches),
        "inliers": int(inliers.sum()),
        "rms": fit.rms if fit else None,
        **facts,
        "tiepoint": __version__,
        "format": _FORMAT,
        "version": _VERSION,
    }
    with written_atomically(folder / _RESULT) as file:
        file.write(f"{json.dumps(result, indent=2)}\n".encode())
    return [name for name in OUTPUTS if (folder / name).exists()]


def _write_table(path: Path, matches: Matches, inliers: NDArray[np.bool_]) -> None:
    columns: list[Any] = [matches.xy_a, matches.xy_b, matches.distance, matches.ratio, inliers]
    header = "x_a,y_a,x_b,y_b,distance,ratio,inlier"
    with written_atomically(path) as file:
        # Nine digits identify a float32.
        np.savetxt(file, np.column_stack(columns), fmt="%.9g", delimiter=",", header=header, comments="")
