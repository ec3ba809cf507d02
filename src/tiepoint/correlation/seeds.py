"""Motions to start lost regions from, found from features with no guess."""

import numpy as np
from numpy.typing import NDArray

from tiepoint.correlation.boxes import Flags
from tiepoint.correlation.picture import Picture
from tiepoint.correlation.points import Doubles
from tiepoint.correlation.subsets import Places, Rows
from tiepoint.correlation.warps import Shape, Warps
from tiepoint.devices.call import contiguous, to_host
from tiepoint.devices.device import Array, Device
from tiepoint.features.orb.options import ORB
from tiepoint.features.record import Features
from tiepoint.features.sift.options import SIFT
from tiepoint.matching.search import match

Seeds = tuple[Rows, Warps]
"""Some lost points, and a guess for each."""

_MOST_SEEDS = 48
# Features are taken at least this far around a lost point, and need this many more pixels around them.
_LEAST_REACH, _RIM = 32, 80
_RATIO = 0.85
# A match needs so many of its nearest others to move with it, within so many pixels and this much strain.
_NEAREST, _LEAST_SUPPORT, _SLACK, _STRAIN = 12, 2, 2.0, 0.25
# Masks are painted in blocks of this many pixels.
_BLOCK = 8


def spread_out(xy: NDArray[np.generic], count: int) -> Rows:
    """Up to so many rows, the first among them, each as far as can be from those before it."""
    x, y = xy.T.astype(np.float32)
    rows: list[int] = []
    distances = np.full(len(xy), np.inf, np.float32)
    while len(rows) < count and len(xy) and distances[row := int(distances.argmax())] > 0:
        rows.append(row)
        np.minimum(distances, (x - x[row]) ** 2 + (y - y[row]) ** 2, out=distances)
    return np.array(rows, np.intp)


def from_features(
    pictures: tuple[Picture, Picture],
    places: Places,
    lost: Rows,
    trusted: Flags,
    warps: Warps,
    half: int,
    thorough: bool,
    device: Device,
) -> Seeds:
    """Features around the lost points are sought where no trusted point lies, and lend them their motion."""
    from scipy.spatial import KDTree

    if not len(lost):
        return lost, warps[:0]
    (reference, _), (frame, _), xy = *pictures, places[:, :2].astype(np.float64)
    mask = _painted(xy[lost], max(2 * half, _LEAST_REACH), reference.shape)
    mask &= ~_painted(xy[trusted], half, reference.shape)
    low, high = (xy[lost].min(0) - 2 * half - _RIM).clip(0), xy[lost].max(0) + 2 * half + _RIM
    box = slice(int(low[1]), int(high[1])), slice(int(low[0]), int(high[0]))
    if len(a := _features(reference[box], mask[box], thorough, device)) <= _LEAST_SUPPORT:
        return lost[:0], warps[:0]
    free = ~_painted(xy[trusted] + warps[trusted, 0], half / 2, frame.shape)
    origins, motions = _matched_motions(a, _features(frame, free, thorough, device), device)
    if not len(origins):
        return lost[:0], warps[:0]
    # Each match serves the lost point that is nearest to it.
    distances, nearest = KDTree(origins + low).query(xy[lost])
    order = np.argsort(distances, kind="stable")
    order = order[np.sort(np.unique(nearest[order], return_index=True)[1])]
    order = order[spread_out(xy[lost[order]], _MOST_SEEDS)]
    rows, nearest, guesses = lost[order], nearest[order], np.zeros_like(warps[: len(order)])
    guesses[:, :3] = motions[nearest]
    guesses[:, 0] += np.einsum("ni,nij->nj", xy[rows] - low - origins[nearest], guesses[:, 1:3]) - low
    return rows, guesses


def _painted(xy: Doubles, reach: float, shape: Shape) -> Flags:
    """The pixels within about `reach` of some points, in x and in y."""
    from scipy import ndimage

    blocks = np.zeros((shape[0] // _BLOCK + 1, shape[1] // _BLOCK + 1), np.bool_)
    columns, rows = (xy // _BLOCK).astype(np.intp).clip(0, np.array(blocks.shape[::-1]) - 1).T
    blocks[rows, columns] = True
    blocks = ndimage.maximum_filter(blocks, 2 * int(reach / _BLOCK) + 1)
    return np.ascontiguousarray(blocks.repeat(_BLOCK, 1)[:, : shape[1]].repeat(_BLOCK, 0)[: shape[0]])


def _features(pixels: Array, mask: Flags, thorough: bool, device: Device) -> Features:
    """ORB is the quicker. SIFT bears more stretch and blur, and on floats a dim picture too."""
    if thorough:
        return SIFT(max_features=4000).extract(contiguous(pixels, np.float32), mask=mask, device=device)
    return ORB(max_features=3000).extract(pixels, mask=mask, device=device)


def _matched_motions(a: Features, b: Features, device: Device) -> tuple[Doubles, Warps]:
    """Places in a, and the (M, 3, 2) motion about each, from the matches that bear each other out."""
    matches = match(a, b, ratio=_RATIO, device=device)
    rows_a, rows_b = to_host(matches.pairs).T
    turn = np.exp(1j * np.radians(to_host(b.angle)[rows_b] - to_host(a.angle)[rows_a]))
    start, end = (to_host(xy).astype(np.float64) for xy in (matches.xy_a, matches.xy_b))
    return _local_motions(start, end, turn * to_host(b.size)[rows_b] / to_host(a.size)[rows_a])


def _local_motions(start: Doubles, end: Doubles, turn: NDArray[np.complex128]) -> tuple[Doubles, Warps]:
    """`turn` is each match's own turn and scaling. Its supporters give the rest of its gradient."""
    from scipy.spatial import KDTree

    if len(start) <= _LEAST_SUPPORT:
        return start[:0], np.zeros((0, 3, 2), np.float32)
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
