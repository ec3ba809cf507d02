"""`track_series`: the motion of points through a stream of frames."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint import checks
from tiepoint.correlation.boxes import Flags
from tiepoint.correlation.guesses import Guess, take_guess
from tiepoint.correlation.picture import Picture, take_grey, take_mask, take_picture
from tiepoint.correlation.plans import borrow_plan
from tiepoint.correlation.record import Status, Tracks
from tiepoint.correlation.settings import DEGRADED, SOLVED, Settings, Subset
from tiepoint.correlation.solver import Reference, Tally, masked_reference
from tiepoint.correlation.subsets import Subsets
from tiepoint.correlation.tracking import matrix_from_features
from tiepoint.correlation.warps import Shape, Warps
from tiepoint.devices.call import Call, as_array, to_host
from tiepoint.devices.device import Array, DeviceLike
from tiepoint.devices.gpu.interface import LARGEST_PINNED
from tiepoint.errors import InputError
from tiepoint.files import FilePath
from tiepoint.images.series import Frames, StoredFrame
from tiepoint.primitives.points import as_points
from tiepoint.read_ahead import ahead

# Frames that are being read while one is tracked. Decoding one takes longer than a GPU's work.
_AHEAD = 3
# The reference is updated when this share of the solved points scores too low.
_DEGRADED_SHARE = 0.1


def track_series(
    frames: FilePath | Iterable[Array | FilePath],
    points: Array,
    *,
    subset: Subset = 31,
    search: int = 10,
    guess: Guess = None,
    refine: str = "affine",
    smooth: float = 0.7,
    mask: Array | None = None,
    min_score: float = 0.8,
    update: float | None = None,
    channel: int | None = None,
    validate: bool = True,
    highpass: float | None = None,
    device: DeviceLike = "auto",
) -> Iterator[Tracks]:
    """Follow points through frames, in memory that does not grow with their number.

    Each frame starts from where the points were last found. The options are those of `track`, and:

    Args:
        frames: A video, stack or folder; or a list or iterator of those, of image files and of arrays. All
            have one size, and the first is the reference. A few are taken ahead of the results.
        points: (N, 2) as (x, y) in the first frame.
        guess: The motion to the second frame.
        update: A frame becomes the reference for those after it when a tenth of its solved points score
            below this: 0.9, say, or 1 for every frame. Points that are lost in it stay lost.
        channel: The channel to read from files, as in `read_frames`.

    Yields:
        `Tracks` for each frame after the first, always relative to the first. A frame that cannot be read
        raises InputError in its turn.

    Example:
        >>> image = np.random.default_rng(0).random((80, 120))
        >>> frames = (np.roll(image, 8 * step, axis=1) for step in range(4))
        >>> [round(tracks.displacement[0, 0]) for tracks in track_series(frames, [[40, 40]])]
        [8, 16, 24]
    """
    update = 0 if update is None else update
    settings = Settings(
        subset, search, refine, smooth, min_score, update, validate=validate, highpass=highpass
    )
    xy = np.array(to_host(as_points("points", points)), np.float64, order="C")
    sources = frame_sources("frames", frames, channel)
    if (source := next(sources, None)) is None:
        raise InputError("frames is empty; it must start with the reference")
    call = Call(device, source, points)
    grey = grey_frame(call, source, "the first frame")
    flags = take_mask(mask, grey.shape)
    first = take_picture(grey.copy(), flags)

    def results() -> Iterator[Tracks]:
        plan_in_use = borrow_plan(call, settings, grey.shape, grey.shape, len(xy))
        with plan_in_use as plan, ThreadPoolExecutor(_AHEAD) as pool:
            for number, future in enumerate(ahead(_started(call, sources, grey.shape, pool), _AHEAD)):
                picture = future.result()
                if number == 0:
                    start = guess
                    if isinstance(guess, str):
                        start = matrix_from_features(call, guess, first, picture, flags)
                    warps = take_guess(start, xy, settings.terms)
                    solver = plan.solver(call, masked_reference(settings, first, xy, flags, warps))
                tracks, tally = solver.solve(picture)
                # Before the caller has the tracks, and may change them.
                if _has_degraded(tracks, tally, settings.update):
                    solver = plan.solver(call, _updated_reference(settings, picture, xy, flags, tracks))
                yield tracks

    return results()


def frame_sources(name: str, frames: Any, channel: int | None) -> Iterator[Any]:
    """Each array as it is, and each frame of each path as a `StoredFrame`, which any thread may read."""
    frames = [frames] if isinstance(frames, str | os.PathLike) else frames
    if not checks.is_iterable(frames):
        raise InputError(f"{name} must be a path, or a list or iterator of images or paths, not {frames!r}")
    for source in frames:
        if isinstance(source, str | os.PathLike):
            yield from Frames(source, channel=channel).stored()
        elif channel is None:
            yield source
        else:
            raise InputError("channel chooses within files; of an array, pass that channel alone")


def grey_frame(call: Call, source: Any, name: str) -> Array:
    """One of `frame_sources` as (H, W)."""
    return take_grey(call, name, source.read() if isinstance(source, StoredFrame) else source)


def _started(
    call: Call, sources: Iterator[Any], shape: Shape, pool: ThreadPoolExecutor
) -> Iterator[Future[Picture]]:
    """The later frames in order, each as it starts to be read on another thread."""
    for number, source in enumerate(sources, 1):
        if isinstance(source, StoredFrame):
            yield pool.submit(_picture, call, source, str(source.name), shape)
            continue
        # A camera may reuse its buffer.
        name = f"frame {number}"
        pixels = as_array(name, source).copy()
        if isinstance(pixels, np.ndarray):
            yield pool.submit(_picture, call, pixels, name, shape)
        else:  # it is ordered on this thread's stream
            ready: Future[Picture] = Future()
            ready.set_result(_picture(call, pixels, name, shape))
            yield ready


def _picture(call: Call, source: Any, name: str, shape: Shape) -> Picture:
    grey = grey_frame(call, source, name)
    if grey.shape != shape:
        sizes = [f"{width} × {height}" for height, width in (grey.shape, shape)]
        raise InputError(f"{name} has {sizes[0]} pixels, and must have the reference's {sizes[1]}")
    pixels, missing = take_picture(grey)
    if call.gpu and isinstance(pixels, np.ndarray) and pixels.nbytes <= LARGEST_PINNED:
        # The calling thread then need not stage it.
        pinned = call.gpu.pinned(pixels.nbytes).view(pixels.dtype).reshape(shape)
        pinned[:] = pixels
        return Picture(pinned, missing)
    return Picture(pixels, missing)


def _has_degraded(tracks: Tracks, tally: Tally, update: float) -> bool:
    """Whether so many solved points score too low. The tally can rule that out without a download."""
    if not update or tally[DEGRADED] < max(_DEGRADED_SHARE * (tally[SOLVED] - 1) - 1, 1):
        return False
    return bool(np.quantile(to_host(tracks.score)[to_host(tracks.ok)], _DEGRADED_SHARE) <= update)


def _updated_reference(
    settings: Settings, picture: Picture, xy: NDArray[np.float64], mask: Flags | None, tracks: Tracks
) -> Reference:
    """The frame of some tracks as the reference. `xy` and `mask` are those of the first frame."""
    status, base = to_host(tracks.status), take_guess(tracks, xy, 3)
    assert base is not None
    moved, solved = xy + base[:, 0], status == Status.OK
    subsets = Subsets(
        moved, settings, picture, None if mask is None else carried_mask(mask, moved[solved], base[solved])
    )
    np.copyto(subsets.status, status, where=~solved)
    return Reference(picture, xy, subsets, base=base)


def carried_mask(mask: Flags, xy: NDArray[np.float64], warps: Warps) -> Flags:
    """The mask in a later frame, where the points are at `xy`: each pixel moves with the nearest of them."""
    from scipy import ndimage

    owners = np.full(mask.shape, -1, np.int32)
    owners[tuple(np.rint(xy).astype(int).T[::-1])] = np.arange(len(xy))
    owners = owners[tuple(ndimage.distance_transform_edt(owners < 0, None, False, True))]
    inverse = np.linalg.inv(np.eye(2) + warps[:, 1:].transpose(0, 2, 1))
    shift = xy - warps[:, 0] - np.einsum("nij,nj->ni", inverse, xy)
    y, x = np.ogrid[: mask.shape[0], : mask.shape[1]]
    before = [inverse[owners, i, 0] * x + inverse[owners, i, 1] * y + shift[owners, i] for i in (1, 0)]
    return np.asarray(ndimage.map_coordinates(mask, before, order=0, mode="nearest"))
