"""Working on one machine: threads decode and compute ahead, while the caller writes."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from tiepoint.devices.device import DeviceLike
from tiepoint.devices.registry import choose_device
from tiepoint.devices.threads import thread_count
from tiepoint.features.record import Features
from tiepoint.pipelines.collection.photos import Photo, Skipped, extract_photo
from tiepoint.pipelines.collection.settings import Settings
from tiepoint.pipelines.collection.verified import Block, Pair, images_of, match_block
from tiepoint.read_ahead import map_ahead

T = TypeVar("T")

_MOST_DECODERS = 8  # each holds a whole decoded photo


def block_side(kind: str) -> int:
    """The images along each side of a block, enough to keep a GPU busy, but on a CPU soon done."""
    return 4 if kind == "cpu" else 32


class Threads:
    """The workers of a run without a cluster."""

    def __init__(self, settings: Settings, device: DeviceLike) -> None:
        self._settings, self._decoders = settings, min(thread_count() + 1, _MOST_DECODERS)
        self.device: DeviceLike = (chosen := choose_device(device))
        self.description, self.side = str(chosen), block_side(chosen.kind)

    def extract(self, files: dict[str, Path]) -> Iterator[Photo | Skipped]:
        """Each file's result, in order."""
        return self._map(extract_photo, files.items(), self._decoders)

    def match(self, blocks: Iterable[Block], load: Callable[[int], Features]) -> Iterator[list[Pair]]:
        """Each block's results, in order. One block's fits overlap the next one's matching."""
        load = lru_cache(3 * self.side)(load)
        jobs = ((block, list(map(load, images_of(block)))) for block in blocks)
        return self._map(match_block, jobs, 2)

    def _map(self, work: Callable[..., T], jobs: Iterable[tuple[Any, Any]], threads: int) -> Iterator[T]:
        return map_ahead(work, ((*job, self._settings, self.device) for job in jobs), threads)
