"""`track_stereo`: the motion of points in space, through the frames of two cameras."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, zip_longest
from typing import Any, TypeVar

import numpy as np

from tiepoint.cameras.rig import Rig
from tiepoint.correlation.picture import take_mask
from tiepoint.correlation.record import Tracks
from tiepoint.correlation.series import frame_sources, grey_frame, track_series
from tiepoint.correlation.settings import Settings, Subset
from tiepoint.correlation.stereo.record import StereoTracks
from tiepoint.correlation.stereo.shape import Shape
from tiepoint.devices.call import Call, to_host
from tiepoint.devices.device import Array, DeviceLike
from tiepoint.devices.threads import limited, thread_count
from tiepoint.errors import InputError
from tiepoint.files import FilePath
from tiepoint.primitives.points import as_points
from tiepoint.read_ahead import map_ahead

T = TypeVar("T")

# One thread takes longer to triangulate a frame than a GPU to track it in both cameras.
_MOST_TRIANGULATING_THREADS = 6


def track_stereo(
    left: FilePath | Iterable[Array | FilePath],
    right: FilePath | Iterable[Array | FilePath],
    points: Array,
    rig: Rig,
    *,
    subset: Subset = 31,
    search: int = 10,
    refine: str = "affine",
    smooth: float = 0.7,
    mask: Array | None = None,
    min_score: float = 0.8,
    update: float | None = None,
    channel: int | None = None,
    validate: bool = True,
    highpass: float | None = None,
    max_epipolar_error: float = 1.0,
    device: DeviceLike = "auto",
) -> Iterator[StereoTracks]:
    """Measure the shape of a surface, and follow its points in space, with two calibrated cameras.

    The points are found in the right reference along their epipolar lines. Each camera's series is then
    tracked as by `track_series`, whose options these are, and each frame is triangulated. It warns if the
    references do not fit the calibration.

    Args:
        left: The left camera's frames, as `track_series` takes them, the reference first.
        right: The right camera's, taken at the same times.
        points: (N, 2) as (x, y) in the left reference.
        rig: The two cameras, the left first.
        mask: (H, W), for the left reference. It is carried over to the right.
        max_epipolar_error: A point is lost if its two views miss each other by more pixels than this.

    Yields:
        `StereoTracks` for each frame after the first, always relative to the first.

    Example:
        >>> wall = np.random.default_rng(0).random((80, 160))
        >>> camera = tp.Camera([[500, 0, 80], [0, 500, 40], [0, 0, 1]])
        >>> rig = tp.Rig([camera, camera], [np.eye(4), np.c_[np.eye(3), [-4, 0, 0]]])
        >>> left, right = ([np.roll(wall, shift + step, 1) for step in (0, 5)] for shift in (0, -20))
        >>> (tracks,) = track_stereo(left, right, [[90, 40]], rig)
        >>> round(tracks.xyz[0, 2]), round(tracks.displacement[0, 0])
        (100, 1)
    """
    # This checks them before any frame is read.
    Settings(
        subset,
        search,
        refine,
        smooth,
        min_score,
        0 if update is None else update,
        validate=validate,
        highpass=highpass,
    )
    xy = np.array(to_host(as_points("points", points)), np.float64, order="C")
    sources = [frame_sources(name, frames, channel) for name, frames in (("left", left), ("right", right))]
    firsts = [next(source, None) for source in sources]
    if any(first is None for first in firsts):
        raise InputError("left and right must each start with a reference, but one of them is empty")
    call = Call(device, *firsts, points)
    greys = [grey_frame(call, first, "a reference") for first in firsts]
    options: dict[str, Any] = {"subset": subset, "search": search, "refine": refine, "smooth": smooth}
    options |= {"min_score": min_score, "mask": take_mask(mask, greys[0].shape), "device": call.device}
    options |= {"validate": validate, "highpass": highpass}
    shape = Shape((to_host(greys[0]), to_host(greys[1])), xy, rig, max_epipolar_error, options)
    views = zip(greys, sources, (xy, shape.xy_right), (options["mask"], shape.mask_right), strict=True)
    series = []
    for grey, rest, seen, flags in views:
        options["mask"] = flags
        series.append(track_series(chain([grey], rest), seen, update=update, **options))
    jobs = ((1, shape.moved, *map(_on_host, pair)) for pair in in_step(*series))
    found = map_ahead(limited, jobs, min(thread_count(), _MOST_TRIANGULATING_THREADS))
    return (StereoTracks(*map(call.give, vars(tracks).values())) for tracks in found)


def _on_host(tracks: Tracks) -> Tracks:
    """Arrays on a card are ordered on this thread's stream, so no other may fetch them."""
    return replace(
        tracks, **{name: to_host(vars(tracks)[name]) for name in ("displacement", "score", "status")}
    )


def in_step(*series: Iterator[T], first: int = 0) -> Iterator[tuple[T, ...]]:
    """An item of each camera's series at a time. If one ends before the other, that is an error."""
    for number, items in enumerate(zip_longest(*series), first):
        if any(item is None for item in items):
            short = "left" if items[0] is None else "right"
            raise InputError(f"the {short} camera's frames end at frame {number}, and the other's go on")
        yield items
