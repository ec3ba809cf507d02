"""`optical_flow`: the motion of points between two frames."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tiepoint.correlation.record import Status, Tracks
from tiepoint.devices.call import Call, array_module, contiguous, to_host
from tiepoint.devices.device import Array, DeviceLike
from tiepoint.devices.plans import Workspace, checkout
from tiepoint.errors import InputError
from tiepoint.flow.frames import FRAME_NAMES, take_frames, unusable_frame
from tiepoint.flow.gpu import follow as gpu
from tiepoint.flow.settings import MAX_POINTS, Settings, checked_settings, layout_of
from tiepoint.images.frame import Frame, ValueRange
from tiepoint.primitives.points import as_points


def optical_flow(
    a: Array,
    b: Array,
    points: Array,
    *,
    window: int = 21,
    levels: int = 4,
    guess: Array | None = None,
    check: float | None = 1.0,
    min_score: float = 0.5,
    value_range: ValueRange | None = None,
    device: DeviceLike = "auto",
) -> Tracks:
    """Find where points of one frame lie in the next, by pyramidal Lucas-Kanade.

    Brightness and contrast may differ between the frames. A point that is NaN or outside the frame, or that
    leaves it, is lost as `Status.EDGE`, and one that fails the check as `Status.NOT_CONVERGED`.

    Args:
        a: (H, W) or (H, W, 3|4), of any real dtype.
        b: The next frame, of the same size.
        points: (N, 2) as (x, y) in `a`, such as those of `Corners`.
        window: The side of the patch around a point, in pixels; odd, from 3 to 81.
        levels: How many sizes of the frames to use, each half the last, if they fit. 1 is the frames alone.
            Each level doubles the motion that can be found.
        guess: The displacements to start from: (N, 2), or one (2,) for all. NaN starts from no motion.
        check: A point is lost if following it back misses by more pixels than this. None skips that, and
            halves the work.
        min_score: A point whose patches correlate less is lost.
        value_range: As in `SIFT.extract`. It only decides how faint a texture is none, and giving it saves a
            look at frames that are not uint8.
        device: Where to compute. All give the same result.

    Example:
        >>> image = np.random.default_rng(0).random((20, 20)).repeat(4, 0).repeat(4, 1)
        >>> optical_flow(image, 0.5 * np.roll(image, (2, 3), (0, 1)), [[40, 40]]).displacement.round(1)
        array([[3., 2.]])
    """
    settings = checked_settings(window, levels, check, min_score)
    call = Call(device, a, b, points)
    frames = take_frames(call, a, b, value_range)
    xy = as_points("points", call.take("points", points))
    if len(xy) > MAX_POINTS:
        raise InputError(
            f"there are {len(xy):,} points, over the limit of {MAX_POINTS:,}; follow them in parts"
        )
    xy = xy if xy.dtype == np.float32 and xy.flags.c_contiguous else contiguous(xy, np.float64)
    guess = None if guess is None else _take_guess(call, guess, len(xy))
    if not (len(xy) and frames[0].pixels.size):
        lost = (
            np.full(xy.shape, np.nan),
            np.zeros(len(xy), np.float32),
            np.full(len(xy), Status.EDGE, np.uint8),
        )
        columns = _columns(to_host(xy), *lost)
    elif call.gpu is None:
        columns = _on_cpu(settings, frames, xy, guess)
    else:
        columns = gpu.flow(call, settings, frames, xy, guess)
    return Tracks(*map(call.give, columns))


def _take_guess(call: Call, guess: Any, count: int) -> Array:
    given = call.take("guess", guess)
    given = (
        array_module(given).broadcast_to(given, (count, 2))
        if given.shape == (2,)
        else as_points("guess", given)
    )
    if len(given) != count:
        raise InputError(f"guess must have a displacement for each of the {count} points, not {len(given)}")
    return contiguous(given, np.float32)


def _on_cpu(settings: Settings, frames: Sequence[Frame], xy: Array, guess: Array | None) -> Sequence[Array]:
    from tiepoint.flow.cpu.follow import follow
    from tiepoint.flow.cpu.pyramid import build_pyramid

    layout, pyramids = layout_of(frames[0].shape, settings.levels), []
    with checkout("flow", Workspace) as first, checkout("flow", Workspace) as second:
        for name, frame, workspace in zip(FRAME_NAMES, frames, (first, second), strict=True):
            try:
                pyramids.append(build_pyramid(frame, layout, workspace))
            except InputError as error:
                raise unusable_frame(name, error) from error
        found = follow((pyramids[0], pyramids[1]), layout, settings, contiguous(xy, np.float32), guess)
    return _columns(xy, *found)


def _columns(xy: Array, motion: Array, score: Array, status: Array) -> Sequence[Array]:
    gradient = (motion * 0).astype(np.float32).repeat(2, axis=1).reshape(-1, 2, 2)  # 0, or NaN if lost
    return xy.astype(np.float64), motion.astype(np.float64), np.abs(gradient), score, status
