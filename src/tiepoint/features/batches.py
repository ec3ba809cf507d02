"""Extraction from a stream of frames on a GPU.

Consecutive frames of one shape make a batch, which has a queue of its own and a plan for each frame. The
plans are parallel branches of one recording, since one small image leaves most of a card idle. While some
batches run, the host empties the oldest and fills it again.
"""

from collections import deque
from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain, groupby, islice

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.device import Array
from tiepoint.devices.gpu.interface import Gpu, Queue, Recording
from tiepoint.devices.plans import Plan, checkout
from tiepoint.features.algorithm import Algorithm, Recipe
from tiepoint.features.gpu import ExtractionPlan, form_of, new_plan
from tiepoint.features.job import Done, Job, attempt

_BATCH_FRAMES, _BATCH_PIXELS = 4, 1 << 21
# Two batches keep a device busy if each is long. A third covers the gaps between short ones.
_LONG_PIXELS = 1 << 23
_MEMORY_SHARE = 8  # no batch is started beside others that hold one part in this many of the device's memory
# A table is downloaded before its count is known. A larger one is mostly empty, and would stay pinned.
_LARGEST_DOWNLOADED = 8 << 20


class Batch(Plan):
    """Frames that run together: `load` each, `start` them all, and later `finish`."""

    def __init__(self, gpu: Gpu, recipe: Recipe) -> None:
        self._recipe, self._queue = recipe, gpu.side_queue()
        self._plans: list[ExtractionPlan] = []
        self._recordings: dict[tuple[Recording, ...], Recording] = {}
        self._jobs: list[tuple[Job, ExtractionPlan | Exception]] = []
        self._loaded: list[ExtractionPlan] = []
        self._downloads: dict[ExtractionPlan, NDArray[np.uint8]] = {}

    def load(self, job: Job) -> None:
        """Add a frame. Its pixels are not needed after this."""
        self._jobs.append((job, attempt(self._load, job)))

    def _load(self, job: Job) -> ExtractionPlan:
        (kind, settings), (_, call, frame) = self._recipe, job
        # Arrays that are on the device already are ordered on the caller's stream.
        with call.queue() if call.resident else self._queue as queue:
            if len(self._loaded) == len(self._plans):
                self._plans.append(new_plan(queue, kind, settings, frame))
            plan = self._plans[len(self._loaded)]
            # Frames are alike, so the room that one has needed is made for all.
            capacity = max([other.capacity for other in self._plans]) or plan.usual_candidates()
            if plan.capacity < capacity:
                plan.make_room(queue, capacity)
            plan.load(queue, frame)
        self._loaded.append(plan)
        return plan

    def start(self) -> None:
        """Queue the work and the downloads for the loaded frames."""
        self._count_bytes()
        if not self._loaded:
            return
        recording = self._recordings.setdefault(tuple([plan.recording for plan in self._loaded]), Recording())
        with self._queue as queue:
            queue.replay(recording, self._enqueue)
            for job, plan in self._jobs:
                if isinstance(plan, Exception) or job.call.resident:
                    continue
                if plan.table.nbytes <= _LARGEST_DOWNLOADED:
                    self._downloads[plan] = pinned = queue.gpu.pinned(plan.table.nbytes)
                    queue.download(pinned, plan.features)

    def _enqueue(self, queue: Queue) -> None:
        branches = [queue.fork() for _ in self._loaded[1:]]
        for plan, branch in zip(self._loaded, [queue, *branches], strict=True):
            plan.enqueue_all(branch)
        for branch in branches:
            queue.join(branch)

    def finish(self) -> list[Done]:
        """Wait for the results. The batch is then free."""
        self._queue.wait()
        return [
            (job, plan if isinstance(plan, Exception) else attempt(self._columns, job, plan))
            for job, plan in self._jobs
        ]

    def _columns(self, job: Job, plan: ExtractionPlan) -> Sequence[Array]:
        pinned = self._downloads.get(plan)
        if pinned is not None and (count := plan.count_in(pinned)) is not None:
            return plan.rows.in_download(self._queue, pinned, count)
        with job.call.queue() as queue:
            return plan.columns(queue)

    def clear(self) -> None:
        """Wait for whatever is running, and forget the frames."""
        self._queue.wait()
        self._jobs, self._loaded, self._downloads = [], [], {}
        self._count_bytes()

    def _count_bytes(self) -> None:
        self.nbytes = sum([plan.nbytes for plan in self._plans])


def in_batches(extractor: Algorithm, jobs: Iterable[Job]) -> Generator[Done, None, None]:
    """The results of jobs that are all for one GPU, in order."""
    running: deque[tuple[Batch, ExitStack]] = deque()

    def finish_oldest() -> list[Done]:
        batch, loan = running.popleft()
        with loan:
            return batch.finish()

    def plan_of(job: Job) -> tuple[Gpu, Recipe, tuple[int, int], bool, int]:
        assert job.call.gpu is not None
        return job.call.gpu, extractor._recipe(job.frame), *form_of(job.frame)

    try:
        for key, alike in groupby(jobs, plan_of):
            gpu, recipe, (height, width), *_ = key
            size = min(max(_BATCH_PIXELS // (height * width), 1), _BATCH_FRAMES)
            most, most_bytes = 2 if height * width > _LONG_PIXELS else 3, gpu.memory // _MEMORY_SHARE
            for first in alike:
                done = []
                while len(running) >= most or sum([one.nbytes for one, _ in running]) > most_bytes:
                    done.append(finish_oldest())
                loan = ExitStack()
                batch = loan.enter_context(checkout((Batch, *key), partial(Batch, gpu, recipe)))
                loan.callback(batch.clear)
                running.append((batch, loan))
                for job in chain([first], islice(alike, size - 1)):
                    batch.load(job)
                batch.start()
                yield from chain(*done)  # only now, so that the device is busy while the caller is
        while running:
            yield from finish_oldest()
    finally:
        for _, loan in running:
            loan.close()
