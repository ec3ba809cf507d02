"""`extract_many`: a stream of images is read ahead, and handed to the CPU's threads or to a GPU's batches.

An error travels down the stream in the place of its image, so that it comes out in its turn.
"""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import closing
from itertools import groupby, starmap
from typing import Any

from tiepoint import checks
from tiepoint.devices.call import Call, as_array, contiguous
from tiepoint.devices.device import Array, Device, DeviceLike
from tiepoint.devices.registry import choose_device
from tiepoint.devices.sizes import ceil_div
from tiepoint.devices.threads import limited, thread_count
from tiepoint.errors import InputError, with_input_name
from tiepoint.features.algorithm import Algorithm
from tiepoint.features.batches import in_batches
from tiepoint.features.columns import empty_columns
from tiepoint.features.job import Done, Job, attempt
from tiepoint.features.record import Features
from tiepoint.images.frame import CHANNELS, ValueRange, checked_range, take_frame
from tiepoint.images.read import read_image
from tiepoint.images.series import Frames, StoredFrame
from tiepoint.read_ahead import ahead

# Each holds a whole image.
_MOST_DECODERS = 16
# What the CPU takes on side by side. Those images share out the threads.
_MOST_IMAGES, _MOST_PIXELS = 16, 1 << 24

_Runner = Callable[[Algorithm, Iterable[Any], Executor], Generator[Done, None, None]]


def extract_many(
    extractor: Algorithm, images: Any, mask: Any, value_range: ValueRange | None, device: DeviceLike
) -> Iterator[Features]:
    """Check at once what can be, and start nothing until a result is asked for."""
    shape = getattr(images, "shape", None)
    one_image = shape is not None and (len(shape) == 2 or shape[2:] in CHANNELS)
    if one_image or isinstance(images, str | bytes | os.PathLike) or not checks.is_iterable(images):
        raise InputError(
            "images must be a list or iterator of arrays or files; for one image, use extract, "
            "and for a folder, stack or video, pass read_frames(path)"
        )
    choose_device(device)
    mask = None if mask is None else contiguous(as_array("mask", mask), bool).copy()
    value_range = None if value_range is None else checked_range(value_range)

    def results() -> Iterator[Features]:
        with closing(outcomes(extractor, _frames(images), mask, value_range, device)) as stream:
            for outcome in stream:
                if isinstance(outcome, Exception):
                    raise outcome
                yield outcome

    return results()


def _frames(images: Iterable[Any]) -> Iterator[Any]:
    """The images, with all the frames of a stack or video in the place of its path."""
    for image in images:
        yield from Frames(image).stored() if isinstance(image, str | os.PathLike) else [image]


def outcomes(
    extractor: Algorithm,
    images: Iterable[Any],
    mask: Array | None = None,
    value_range: ValueRange | None = None,
    device: DeviceLike = "auto",
) -> Generator[Features | Exception, None, None]:
    """For each image its features, or the error that it met. Only an error of `images` itself is the last."""

    def take(name: str, image: Any) -> Job | Exception:
        if isinstance(image, Exception):
            return image
        try:
            call = Call(device, image)
            return Job(name, call, take_frame(call, image, mask, value_range))
        except Exception as error:
            return with_input_name(name, error)

    def give(job: Job | Exception, columns: Sequence[Array] | Exception) -> Features | Exception:
        if isinstance(job, Exception):
            return job
        if isinstance(columns, Exception):
            return with_input_name(job.name, columns)
        return extractor._features(job.call, job.frame, columns)

    decoders = min(thread_count(), _MOST_DECODERS)
    pool = ThreadPoolExecutor(decoders + _MOST_IMAGES, "tiepoint-extract")
    try:
        for (runner, _), jobs in groupby(starmap(take, _decoded(images, pool, decoders)), _route):
            with closing(runner(extractor, jobs, pool)) as results:
                yield from starmap(give, results)
    finally:
        pool.shutdown(cancel_futures=True)


def _decoded(images: Iterable[Any], pool: Executor, count: int) -> Iterator[tuple[str, Any]]:
    """Each image's name, and its pixels or an error. Nothing is taken ahead of an array, which may change."""

    def start(number: int, image: Any) -> tuple[str, Any]:
        if isinstance(image, StoredFrame):
            return str(image.name), pool.submit(image.read)
        if isinstance(image, str | os.PathLike):
            return str(image), pool.submit(read_image, image)
        return f"image {number}", image

    started = starmap(start, enumerate(images))
    try:
        for name, image in ahead(started, count, lambda named: isinstance(named[1], Future)):
            yield name, image.exception() or image.result() if isinstance(image, Future) else image
    except Exception as error:
        yield "images", error


def _route(job: Job | Exception) -> tuple[_Runner, Device | None]:
    """What runs a job, and where. Consecutive jobs with the same answer overlap."""
    if isinstance(job, Exception) or not job.frame.pixels.size:
        return _without_work, None
    return _on_threads if job.call.gpu is None else _in_batches, job.call.device


def _without_work(extractor: Algorithm, jobs: Iterable[Job], _: Executor) -> Generator[Done, None, None]:
    return ((job, empty_columns(0, extractor.descriptor_size)) for job in jobs)


def _extracted(extractor: Algorithm, job: Job) -> Done:
    return job, attempt(extractor._extract, job.call, job.frame)


def _in_batches(extractor: Algorithm, jobs: Iterable[Job], _: Executor) -> Generator[Done, None, None]:
    return in_batches(extractor, jobs)


def _on_threads(extractor: Algorithm, jobs: Iterable[Job], pool: Executor) -> Generator[Done, None, None]:
    most = min(thread_count(), _MOST_IMAGES)
    running: deque[Future[Done]] = deque()
    sizes: deque[int] = deque()
    for job in jobs:
        frame, done = job.frame._replace(pixels=job.frame.pixels.copy()), []
        sizes.append(frame.shape[0] * frame.shape[1])
        while running and (len(running) == most or sum(sizes) > _MOST_PIXELS):
            done.append(running.popleft().result())
            sizes.popleft()
        share = ceil_div(thread_count(), len(running) + 1)
        running.append(pool.submit(limited, share, _extracted, extractor, job._replace(frame=frame)))
        yield from done
    while running:
        yield running.popleft().result()
