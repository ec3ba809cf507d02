"""Working through Dask. Its scheduler places the tasks; we only bound how many are under way."""

import os
import signal
import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

from tiepoint.devices.device import DeviceLike
from tiepoint.devices.registry import available_devices, choose_device
from tiepoint.devices.threads import thread_count
from tiepoint.errors import InputError, TiepointError
from tiepoint.pipelines.collection.overlays import Matcher, without_overlays
from tiepoint.pipelines.collection.photos import Photo, Skipped, decode_photo, extract_photos
from tiepoint.pipelines.collection.settings import Settings, require
from tiepoint.pipelines.collection.threads import Load, block_side, latest
from tiepoint.pipelines.collection.verified import Block, Pair, images_of, match_block
from tiepoint.read_ahead import ahead

_TASKS_PER_THREAD = 2
_SETS_PER_WORKER = 1024  # the features kept on the cluster: about 1.3 GB a worker
_SMALLEST_SIDE = 16  # of a block, whose features may have to travel for it
_ATTEMPTS = 4
_WAIT_SECONDS = 60


@contextmanager
def local_client(workers: int) -> Iterator[Any]:
    """A client of new processes on this machine, which share its cores and listen on loopback only."""
    distributed = require("distributed", "dask")
    cluster = distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=2,  # one decodes while the other computes
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs="ERROR",
        env={"TIEPOINT_THREADS": str(max(1, thread_count() // workers))},
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        client.run(_ignore_interrupts)
        yield client


def _ignore_interrupts() -> None:
    """Ctrl-C reaches the workers too, and each would print a traceback. Closing the cluster ends them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def remote_client(address: str) -> Any:
    """A client of a running scheduler."""
    try:
        return require("distributed", "dask").Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    except MemoryError as error:  # Dask takes the first bytes of any answer for its length
        raise InputError(f"what answers at {address} is no Dask scheduler; check the port") from error


class Cluster:
    """The workers of a Dask client. Each reads photos from the path at which the writer sees them."""

    device: DeviceLike = "auto"  # the writer's own, which need not be of the workers' kind

    def __init__(self, client: Any, settings: Settings, device: DeviceLike, folder: Path) -> None:
        if not isinstance(client, require("distributed", "dask").Client):
            raise InputError(f"client must be a distributed.Client, not {type(client).__name__}")
        self._client, self._shared = client, (settings, str(device))
        self._sets: OrderedDict[int, Any] = OrderedDict()
        self._await_worker()
        kinds = list(client.run(_checked_kind, str(device), folder, _version()).values())
        self.description = f"{len(kinds)} Dask workers ({', '.join(sorted(set(kinds)))})"
        self.side = max(_SMALLEST_SIDE, min(map(block_side, kinds)))

    def extract(
        self, files: dict[str, Path], masks: dict[str, Path]
    ) -> Generator[Photo | Skipped, None, None]:
        """Each file's result, in order."""
        return self._map(lambda file: self._submit(_extract_photo, *file, masks.get(file[0])), files.items())

    def match(
        self, blocks: Iterable[Block], load: Load, matcher: Matcher | None = None
    ) -> Generator[list[Pair], None, None]:
        """Each block's results, in order."""
        work = matcher or partial(without_overlays, match_block)
        return self._map(lambda block: self._submit(work, block, self._sent(block, load)), blocks)

    def each(self, work: Callable[..., Any], jobs: Iterable[object]) -> Generator[Any, None, None]:
        """``work(job, settings, device)`` for each job in order. Jobs are too large to go in the tasks."""
        return self._map(lambda job: self._submit(work, *self._client.scatter([job], hash=False)), jobs)

    def _submit(self, work: Callable[..., Any], *job: Any) -> Any:
        return self._client.submit(_on_worker, work, *job, *self._shared, pure=False)

    def _sent(self, block: Block, load: Load) -> list[Any]:
        """Futures of the block's features. A set leaves the writer again only if it was evicted or lost."""
        images, sets = images_of(block), self._sets
        if absent := [image for image in images if image not in sets or sets[image].status != "finished"]:
            futures = self._client.scatter(load(absent), hash=False)
            sets.update(zip(absent, futures, strict=True))
        return latest(sets, images, self._capacity)

    def _map(self, start: Callable[[Any], Any], jobs: Iterable[Any]) -> Generator[Any, None, None]:
        """Dask repeats the tasks of a lost worker, but cancels those whose input was lost with it."""
        from distributed import KilledWorker

        def attempt(job: Any) -> Any:
            try:
                return start(job)
            except (CancelledError, OSError):
                return None

        def result(job: Any, future: Any) -> Any:
            for _ in range(_ATTEMPTS):
                try:
                    if future is not None:
                        return future.result()
                except CancelledError:
                    pass
                except KilledWorker:
                    break
                self._await_worker()
                future = attempt(job)
            raise TiepointError("the cluster keeps losing workers; see their logs, and run again to resume")

        try:
            for job, future in ahead(((job, attempt(job)) for job in jobs), self._window):
                yield result(job, future)
        finally:
            self._sets.clear()

    def _await_worker(self) -> None:
        try:
            self._client.wait_for_workers(1, timeout=_WAIT_SECONDS)
        except TimeoutError as error:
            raise TiepointError("the cluster has no workers; start some, and run again") from error
        threads = self._client.nthreads()
        self._window = _TASKS_PER_THREAD * sum(threads.values())
        self._capacity = _SETS_PER_WORKER * len(threads)


def _on_worker(work: Callable[..., Any], *arguments: Any) -> Any:
    """Run `work` on the device that the last argument names. Numbered workers take the GPUs in turn."""
    from distributed import get_worker

    *others, name = arguments
    device, number = choose_device(name), get_worker().name
    if device.kind != "cpu" and ":" not in name and isinstance(number, int):
        alike = [one for one in available_devices() if (one.kind, one.name) == (device.kind, device.name)]
        device = alike[number % len(alike)]
    return work(*others, device)


def _extract_photo(
    name: str, path: Path, mask: Path | None, settings: Settings, device: DeviceLike
) -> Photo | Skipped:
    decoded = decode_photo(name, path, settings.max_size, mask)
    # Files are decoded side by side, but one extraction fills the device, and a second doubles its buffers.
    with _device_turn(os.getpid()):
        (photo,) = extract_photos([decoded], settings, device)
    return photo


@cache
def _device_turn(process: int) -> threading.Lock:
    """A lock for each process, since a forked one may inherit its parent's while that is held."""
    return threading.Lock()


def _version() -> str:
    return str(sys.modules["tiepoint"].__version__)  # the package imports this module, not the reverse


def _checked_kind(device: str, folder: Path, version: str) -> str:
    """The kind of a worker's device, once it is clear that its results will be the writer's."""
    if version != _version():
        raise TiepointError(f"a worker has tiepoint {_version()}, not {version}; install the same on all")
    if not folder.exists():
        raise InputError(f"a worker cannot see {folder}; mount the photos at the same path on all")
    return choose_device(device).kind
