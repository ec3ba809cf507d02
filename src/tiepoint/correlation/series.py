"""`track_series`: the motion of points through a stream of frames."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint import checks
from tiepoint.correlation.picture import Flags, Picture, take_grey, take_mask, take_picture
from tiepoint.correlation.record import Status, Tracks
from tiepoint.correlation.settings import Settings
from tiepoint.correlation.solver import LoadedImage, Planes, Solution, Solver, borrow_planes, load_image
from tiepoint.correlation.subsets import take_points
from tiepoint.correlation.tracking import Guess, give_tracks, matrix_from_features, take_guess
from tiepoint.correlation.warps import Warps, chained
from tiepoint.devices.call import Call, as_array
from tiepoint.devices.device import Array, DeviceLike
from tiepoint.errors import InputError
from tiepoint.files import FilePath
from tiepoint.images.series import Frames, StoredFrame
from tiepoint.read_ahead import ahead

# Frames that are being read and uploaded while one is tracked. Decoding one takes longer than a GPU's work.
_AHEAD = 3
# The reference is updated when this share of the solved points scores too low.
_DEGRADED_SHARE = 0.1


def track_series(
    frames: FilePath | Iterable[Array | FilePath],
    points: Array,
    *,
    subset: int = 31,
    search: int = 10,
    guess: Guess = None,
    refine: str = "affine",
    smooth: float = 0.7,
    mask: Array | None = None,
    min_score: float = 0.8,
    update: float | None = None,
    channel: int | None = None,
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
    settings = Settings(subset, search, refine, smooth, min_score)
    update = None if update is None else checks.number("update", update, 0, 1)
    frames = [frames] if isinstance(frames, str | os.PathLike) else frames
    if not checks.is_iterable(frames):
        raise InputError(f"frames must be a path, or a list or iterator of images or paths, not {frames!r}")
    xy, sources = take_points("points", points), _sources(frames, channel)
    if (source := next(sources, None)) is None:
        raise InputError("frames is empty; it must start with the reference")
    call = Call(device, source, points)
    grey = _grey(call, source, "the first frame")
    flags = take_mask(mask, grey.shape)
    first = take_picture(grey.copy(), flags)

    def results() -> Iterator[Tracks]:
        with ExitStack() as stack:
            planes = [
                stack.enter_context(borrow_planes(call, grey.shape, settings)) for _ in range(_AHEAD + 2)
            ]
            loader = _Loader(call, settings, planes[1:], stack.enter_context(ThreadPoolExecutor(_AHEAD)))
            follower = _Follower(call, settings, load_image(call, planes[0], first, settings), xy, flags)
            for number, (picture, frame) in enumerate(loader.frames(sources)):
                if number == 0:
                    start = guess
                    if isinstance(guess, str):
                        start = matrix_from_features(call, guess, first, picture, flags)
                    follower.guess = take_guess(start, xy, settings.terms)
                found = follower.solve(frame)
                yield give_tracks(call, xy.copy(), found)
                scores = found.score[found.status == Status.OK]
                if update and len(scores) and np.quantile(scores, _DEGRADED_SHARE) <= update:
                    follower.rebase(load_image(call, planes[0], picture, settings), found)

    return results()


def _sources(frames: Iterable[Any], channel: int | None) -> Iterator[Any]:
    """Each array as it is, and each frame of each path as a `StoredFrame`, which any thread may read."""
    for source in frames:
        if isinstance(source, str | os.PathLike):
            yield from Frames(source, channel=channel).stored()
        elif channel is None:
            yield source
        else:
            raise InputError("channel chooses within files; of an array, pass that channel alone")


def _grey(call: Call, source: Any, name: str) -> Array:
    return take_grey(call, name, source.read() if isinstance(source, StoredFrame) else source)


class _Loader:
    """Reads frames and puts them on the device, on other threads, in a ring of planes."""

    def __init__(self, call: Call, settings: Settings, ring: list[Planes], pool: ThreadPoolExecutor) -> None:
        self._call, self._settings, self._ring, self._pool = call, settings, ring, pool

    def frames(self, sources: Iterator[Any]) -> Iterator[tuple[Picture, LoadedImage]]:
        """The frames in order. Each is valid until the next is asked for."""
        return (future.result() for future in ahead(self._started(sources), len(self._ring) - 1))

    def _started(self, sources: Iterator[Any]) -> Iterator[Future[tuple[Picture, LoadedImage]]]:
        for number, (source, planes) in enumerate(zip(sources, cycle(self._ring)), 1):
            if isinstance(source, StoredFrame):
                yield self._pool.submit(self._load, source, str(source.name), planes)
                continue
            # A camera may reuse its buffer.
            name = f"frame {number}"
            pixels = as_array(name, source).copy()
            if isinstance(pixels, np.ndarray):
                yield self._pool.submit(self._load, pixels, name, planes)
            else:  # it is ordered on this thread's stream
                ready: Future[tuple[Picture, LoadedImage]] = Future()
                ready.set_result(self._load(pixels, name, planes))
                yield ready

    def _load(self, source: Any, name: str, planes: Planes) -> tuple[Picture, LoadedImage]:
        grey = _grey(self._call, source, name)
        if grey.shape != planes.shape:
            sizes = [f"{width} × {height}" for height, width in (grey.shape, planes.shape)]
            raise InputError(f"{name} has {sizes[0]} pixels, and must have the reference's {sizes[1]}")
        picture = take_picture(grey)
        return picture, load_image(self._call, planes, picture, self._settings)


class _Follower:
    """The points' state from frame to frame: their present reference, and the motion up to it and since."""

    guess: Warps

    def __init__(
        self,
        call: Call,
        settings: Settings,
        reference: LoadedImage,
        xy: NDArray[np.float64],
        mask: Flags | None,
    ) -> None:
        self._call, self._settings, self._xy, self._mask = call, settings, xy, mask
        self._solver = Solver(call, settings, reference, xy, mask)
        self._base: Warps | None = None

    def solve(self, frame: LoadedImage) -> Solution:
        """The motion from the first frame to this one."""
        found = self._solver.solve(frame, self.guess)
        self.guess = np.where(found.status == int(Status.OK), found.warps, self.guess)
        return found if self._base is None else found._replace(warps=chained(self._base, found.warps))

    def rebase(self, reference: LoadedImage, found: Solution) -> None:
        """Make the frame of which `found` is the solution the reference."""
        solved = found.status == Status.OK
        self._base, self.guess = np.where(solved, found.warps[:3], 0), np.zeros_like(self.guess)
        xy = self._xy + self._base[0].T
        mask = None if self._mask is None else _carried(self._mask, xy[solved], self._base[..., solved])
        self._solver = Solver(self._call, self._settings, reference, xy, mask)
        self._solver.subsets.status[~solved] = found.status[~solved]


def _carried(mask: Flags, xy: NDArray[np.float64], warps: Warps) -> Flags:
    """The mask in a later frame, where the points are at `xy`: each pixel moves with the nearest of them."""
    from scipy import ndimage

    owners = np.full(mask.shape, -1, np.int32)
    owners[tuple(np.rint(xy).astype(int).T[::-1])] = np.arange(len(xy))
    owners = owners[tuple(ndimage.distance_transform_edt(owners < 0, None, False, True))]
    inverse = np.linalg.inv(np.eye(2) + warps[1:].T)
    shift = xy - warps[0].T - np.einsum("nij,nj->ni", inverse, xy)
    y, x = np.ogrid[: mask.shape[0], : mask.shape[1]]
    before = [inverse[owners, i, 0] * x + inverse[owners, i, 1] * y + shift[owners, i] for i in (1, 0)]
    return np.asarray(ndimage.map_coordinates(mask, before, order=0, mode="nearest"))
