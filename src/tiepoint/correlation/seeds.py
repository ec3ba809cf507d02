"""Motions to start lost regions from, found from features with no guess."""

import numpy as np
from numpy.typing import NDArray

from tiepoint.correlation.boxes import Flags
from tiepoint.correlation.picture import Picture
from tiepoint.correlation.points import Doubles
from tiepoint.correlation.warps import Shape, Warps
from tiepoint.devices.call import to_host
from tiepoint.devices.device import Device
from tiepoint.features.extractor import Extractor
from tiepoint.features.orb.options import ORB
from tiepoint.features.sift.options import SIFT
from tiepoint.matching.search import match

Rows = NDArray[np.intp]

# ORB is the quicker, and SIFT bears more stretch and blur.
QUICK, THOROUGH = ORB(max_features=3000), SIFT(max_features=4000)
_RATIO = 0.85
# A match needs so many of its nearest others to move with it, within so many pixels and this much strain.
_NEAREST, _LEAST_SUPPORT, _SLACK, _STRAIN = 12, 2, 2.0, 0.25
# Masks are painted in blocks of this many pixels.
_BLOCK = 8
_NO_MOTIONS = np.zeros((0, 2)), np.zeros((0, 3, 2), np.float32)


def spread_out(xy: NDArray[np.generic], count: int) -> Rows:
    """Up to so many rows, the first among them, each as far as can be from those before it."""
    x, y = xy.T.astype(np.float32)
    rows: list[int] = []
    distances = np.full(len(xy), np.inf, np.float32)
    while len(rows) < count and len(xy) and distances[row := int(distances.argmax())] > 0:
        rows.append(row)
        np.minimum(distances, (x - x[row]) ** 2 + (y - y[row]) ** 2, out=distances)
    return np.array(rows, np.intp)


def painted(xy: Doubles, reach: float, shape: Shape) -> Flags:
    """The pixels within about `reach` of some points, in x and in y."""
    from scipy import ndimage

    blocks = np.zeros((shape[0] // _BLOCK + 1, shape[1] // _BLOCK + 1), np.bool_)
    columns, rows = (xy // _BLOCK).astype(np.intp).clip(0, np.array(blocks.shape[::-1]) - 1).T
    blocks[rows, columns] = True
    blocks = ndimage.maximum_filter(blocks, 2 * round(reach / _BLOCK) + 1)
    return np.ascontiguousarray(blocks.repeat(_BLOCK, 1)[:, : shape[1]].repeat(_BLOCK, 0)[: shape[0]])


def feature_motions(
    extractor: Extractor, pictures: tuple[Picture, Picture], masks: tuple[Flags, Flags], device: Device
) -> tuple[Doubles, Warps]:
    """Places in the reference, and the (M, 3, 2) motion about each, from matches that bear each other out."""
    if len(a := extractor.extract(pictures[0].pixels, mask=masks[0], device=device)) <= _LEAST_SUPPORT:
        return _NO_MOTIONS
    b = extractor.extract(pictures[1].pixels, mask=masks[1], device=device)
    matches = match(a, b, ratio=_RATIO, device=device)
    rows_a, rows_b = to_host(matches.pairs).T
    turn = np.exp(1j * np.radians(to_host(b.angle)[rows_b] - to_host(a.angle)[rows_a]))
    start, end = (to_host(xy).astype(np.float64) for xy in (matches.xy_a, matches.xy_b))
    return _local_motions(start, end, turn * to_host(b.size)[rows_b] / to_host(a.size)[rows_a])


def _local_motions(start: Doubles, end: Doubles, turn: NDArray[np.complex128]) -> tuple[Doubles, Warps]:
    """`turn` is each match's own turn and scaling. Its supporters give the rest of its gradient."""
    from scipy.spatial import KDTree

    if len(start) <= _LEAST_SUPPORT:
        return _NO_MOTIONS
    others = KDTree(start).query(start, min(_NEAREST + 1, len(start)))[1]
    before, after = start[others] - start[:, None], end[others] - end[:, None]
    length = np.hypot(*np.moveaxis(before, 2, 0))
    miss = np.abs(after @ [1, 1j] - turn[:, None] * (before @ [1, 1j]))
    supports = (miss <= _SLACK + _STRAIN * length) & (length > 2 * _SLACK)
    kept = supports.sum(1) >= _LEAST_SUPPORT
    # Least squares, drawn to the match's own turn as if by two supporters 10 pixels off.
    own = np.stack([turn.real, turn.imag, -turn.imag, turn.real], 1).reshape(-1, 2, 2)
    weighted = (before * supports[..., None]).mT
    gradient = np.linalg.solve(weighted @ before + 100 * np.eye(2), weighted @ after + 100 * own) - np.eye(2)
    warps = np.concatenate([(end - start)[:, None], gradient], 1).astype(np.float32)
    return start[kept], warps[kept]
