"""What the pictures show, as plain arrays, whichever library then draws them."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint import checks
from tiepoint.devices.call import as_array, to_host
from tiepoint.devices.device import Array, DeviceLike
from tiepoint.errors import InputError
from tiepoint.flow.record import TrackedPoints
from tiepoint.geometry.fit import Fit
from tiepoint.geometry.pose.fit import PoseFit
from tiepoint.geometry.relation import Relation, relation_of
from tiepoint.images.warp import warp
from tiepoint.matching.record import Matches

# Told apart with any kind of colour vision, and from grey.
INLIER_COLOUR = "#00e5a0"
OUTLIER_COLOUR = "#ff6a2b"
# With more lines than this, none can be followed.
MAX_LINES = 100
# Epipolar lines are few, so they are drawn this many times as thick.
EPIPOLAR_LINES, EPIPOLAR_WEIGHT = 12, 2
# Neighbouring epipolar lines differ in colour, so that each can be found in the other image.
_EPIPOLAR_COLOURS = (INLIER_COLOUR, OUTLIER_COLOUR, "#38b6ff", "#ffe135", "#ff5fd2")
_CURVE_STEPS = 1440
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_SHOWN_PERCENTILES = (0.1, 99.9)
# Beyond this lie only the marks that files have for missing values.
LARGEST = np.float32(1e36)


class Links(NamedTuple):
    """Matches of one colour: the (N, 2, 2) ends of them all, and of the lines that are drawn."""

    colour: str
    ends: NDArray[np.float64]
    lines: NDArray[np.float64]


def shown_grey(image: Array) -> NDArray[np.uint8]:
    """Any image as (H, W) uint8. Other dtypes are stretched, and what is not finite is black."""
    pixels = to_host(as_array("image", image))
    if not pixels.size or pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InputError(f"image must be (H, W) or (H, W, 3|4), and not empty; its shape is {pixels.shape}")
    grey: NDArray[Any] = pixels
    if pixels.ndim == 3:
        with np.errstate(invalid="ignore", over="ignore"):
            grey = pixels[..., 0] if pixels.shape[2] == 1 else pixels[..., :3] @ _LUMA
    if pixels.dtype != np.uint8:
        finite = abs(grey) < LARGEST
        values = grey[finite].astype(np.float64) if finite.any() else np.zeros(1)
        low, high = np.percentile(values, _SHOWN_PERCENTILES)
        low, high = (low, high) if low < high else (values.min(), values.max())
        grey = (np.where(finite, grey, low).clip(low, high) - low) / ((high - low) or 1) * 255
    return grey if grey.dtype == np.uint8 else grey.round().astype(np.uint8)


def side_by_side(grey_a: NDArray[np.uint8], grey_b: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], int]:
    """Both images on white, their tops level, and the column at which b starts."""
    (height_a, width_a), (height_b, width_b) = grey_a.shape, grey_b.shape
    start_b = width_a + max(1, (width_a + width_b) // 100)
    canvas = np.full((max(height_a, height_b), start_b + width_b), 255, np.uint8)
    canvas[:height_a, :width_a] = grey_a
    canvas[:height_b, start_b:] = grey_b
    return canvas, start_b


def links(matches: Matches, inliers: Array | None, start_b: int, max_lines: int) -> list[Links]:
    """The outliers and then the inliers, as they lie side by side. Lines go to an even sample of each."""
    if not isinstance(matches, Matches) or matches.xy_a is None or matches.xy_b is None:
        raise InputError("matches must come from matching two Features, so that they have positions")
    ends = np.stack([to_host(matches.xy_a), to_host(matches.xy_b)], axis=1).astype(np.float64)
    ends[:, 1, 0] += start_b
    good = np.ones(len(ends), bool) if inliers is None else to_host(as_array("inliers", inliers))
    if good.dtype != bool or good.shape != (len(ends),):
        raise InputError(f"inliers must be True or False for each of the {len(ends)} matches, as in a Fit")
    lined = np.zeros(len(ends), bool)
    count = min(checks.integer("max_lines", max_lines, 0), len(ends))
    lined[np.linspace(0, len(ends) - 1, count).round().astype(int)] = True
    return [
        Links(colour, ends[chosen], ends[chosen & lined])
        for colour, chosen in ((OUTLIER_COLOUR, ~good), (INLIER_COLOUR, good))
    ]


def trail_links(steps: Any) -> list[Links]:
    """The new points of the last of a tracker's results, and then the older ones with their ways there."""
    steps = list(steps) if checks.is_iterable(steps) else []
    if not steps or not all(isinstance(step, TrackedPoints) for step in steps):
        raise InputError("steps must be a list of one or more results of PointTracker.step")
    ids, dots = to_host(steps[-1].ids), to_host(steps[-1].xy)[:, None].repeat(2, axis=1).astype(np.float64)
    lines = np.concatenate(
        [
            np.stack([to_host(step.previous_xy), to_host(step.xy)], axis=1)[np.isin(to_host(step.ids), ids)]
            for step in steps
        ]
    )
    new, lines = to_host(steps[-1].age) == 0, lines[np.isfinite(lines[:, 0, 0])].astype(np.float64)
    return [Links(OUTLIER_COLOUR, dots[new], lines[:0]), Links(INLIER_COLOUR, dots[~new], lines)]


def epipolar_links(
    matches: Matches, fit: Fit | PoseFit, shapes: Sequence[tuple[int, ...]], start_b: int, max_lines: int
) -> list[Links]:
    """Inliers from across the scene, each with its two epipolar lines, as the images lie side by side."""
    relation = relation_of("fit", fit) if isinstance(fit, Fit | PoseFit) else None
    if relation is None or relation.maps_points:
        raise InputError(
            "epipolar lines need the Fit of a fundamental matrix, or the relative pose of a camera that "
            "moved; for other models, use overlay"
        )
    ends, matrix = links(matches, fit.inliers, 0, max_lines)[1].ends, relation.matrix
    in_a, in_b = relation.lifted(1, ends[:, 1]).T @ matrix, relation.lifted(0, ends[:, 0]).T @ matrix.T
    # Lines are chosen at even steps of their distance from the middle of b, and planes of their angle.
    if relation.cameras:
        turns = np.square(in_b @ np.linalg.svd(matrix)[0][:, :2] @ (1, 1j))  # a normal's sign means nothing
        offsets = np.angle(turns * turns.sum().conjugate())
    else:
        offsets = in_b @ (shapes[1][1] / 2, shapes[1][0] / 2, 1) / np.hypot(*in_b.T[:2])
    count = min(int(max_lines), len(offsets))
    wanted = np.linspace(offsets.min(), offsets.max(), count + 2)[1:-1] if count else ()
    rows = dict.fromkeys(np.abs(offsets - offset).argmin() for offset in wanted)
    shifts = np.array([[0, 0], [start_b, 0]])
    groups = []
    for row, colour in zip(rows, itertools.cycle(_EPIPOLAR_COLOURS)):
        sides = enumerate(zip((in_a[row], in_b[row]), shapes, shifts, strict=True))
        lines = [_segments(relation, image, line, shape) + shift for image, (line, shape, shift) in sides]
        groups.append(Links(colour, ends[None, row] + shifts, np.concatenate(lines)))
    return groups


def _segments(relation: Relation, image: int, line: NDArray[np.float64], shape: tuple[int, ...]) -> Any:
    """(N, 2, 2): an epipolar line within its image. Through a lens it is a curve."""
    if not relation.cameras:
        return _across_image(line, shape)[None]
    turns = np.linspace(0, 2 * np.pi, _CURVE_STEPS + 1)
    xy = relation.pixels(image, np.linalg.svd(line[None])[2][1:].T @ (np.cos(turns), np.sin(turns))).T
    segments = np.stack([xy[:-1], xy[1:]], axis=1)
    inside = ((segments >= -0.5) & (segments <= np.subtract(shape[::-1], 0.5))).all((1, 2))
    return segments[inside & (abs(np.diff(xy[:, 0])) < shape[1] / 2)]  # but not across a panorama's seam


def _across_image(line: NDArray[np.float64], shape: tuple[int, ...]) -> NDArray[np.float64]:
    """The two points at which a line leaves an image."""
    normal = line[:2]
    start, direction = -line[2] * normal / (normal @ normal), np.array([-normal[1], normal[0]])
    borders = np.array([[0, 0], shape[::-1]]) - 0.5
    moving = direction != 0
    steps = np.sort((borders - start)[:, moving] / direction[moving], axis=0)
    return np.asarray(start + np.outer([steps[0].max(), steps[1].min()], direction))


def blend(image_a: Array, image_b: Array, matrix: Array, device: DeviceLike) -> NDArray[np.uint8]:
    """(H, W, 3) in b's frame: a in magenta and b in green, which add up to grey where they agree."""
    grey_a, grey_b = shown_grey(image_a), shown_grey(image_b)
    warped = warp(grey_a, matrix, grey_b.shape, device=device)
    overlap = warp(np.ones_like(grey_a), matrix, grey_b.shape, device=device).view(bool)
    warped[overlap] = _exposed_like(warped[overlap], grey_b[overlap])
    return np.dstack([warped, grey_b, warped])


def _exposed_like(values: NDArray[np.uint8], model: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The values with the histogram of as many others, so that a change of exposure shows as no colour."""
    own, wanted = (np.bincount(one, minlength=256) for one in (values, model))
    table: NDArray[np.uint8] = np.searchsorted(wanted.cumsum(), own.cumsum() - own / 2).astype(np.uint8)
    return table[values]
