"""Working on one machine: some threads decode, others feed the device, and the caller writes."""

from collections import OrderedDict
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import TypeVar

from tiepoint.devices.device import DeviceLike
from tiepoint.devices.registry import choose_device
from tiepoint.devices.threads import thread_count
from tiepoint.features.record import Features
from tiepoint.pipelines.collection.overlays import Matcher, without_overlays
from tiepoint.pipelines.collection.photos import Photo, Skipped, decode_photo, extract_photos
from tiepoint.pipelines.collection.settings import Settings
from tiepoint.pipelines.collection.verified import Block, Pair, images_of, match_block
from tiepoint.read_ahead import ahead, map_ahead

T = TypeVar("T")
Load = Callable[[list[int]], Sequence[Features]]
"""Reads the features of images, by their ids."""

_MOST_DECODERS = 12  # each holds a whole decoded photo
_PHOTOS_AHEAD = 32  # as many as one transaction takes, so that the device works on through it


def block_side(kind: str) -> int:
    """The images along each side of a block, enough to keep a GPU busy, but on a CPU soon done."""
    return 4 if kind == "cpu" else 32


def latest(held: OrderedDict[int, T], images: list[int], capacity: int) -> list[T]:
    """What is held for these images. Beyond its capacity, `held` then loses what was used longest ago."""
    for image in images:
        held.move_to_end(image)
    wanted = [held[image] for image in images]
    while len(held) > capacity:
        held.popitem(last=False)
    return wanted


class Threads:
    """The workers of a run without a cluster."""

    def __init__(self, settings: Settings, device: DeviceLike) -> None:
        self._settings, self._decoders = settings, min(thread_count() + 1, _MOST_DECODERS)
        self.device: DeviceLike = (chosen := choose_device(device))
        self.description, self.side = str(chosen), block_side(chosen.kind)

    def extract(
        self, files: dict[str, Path], masks: dict[str, Path]
    ) -> Generator[Photo | Skipped, None, None]:
        """Each file's result, in order."""
        jobs = ((name, path, self._settings.max_size, masks.get(name)) for name, path in files.items())
        with closing(map_ahead(decode_photo, jobs, self._decoders)) as decoded:
            yield from _on_a_thread(extract_photos(decoded, self._settings, self.device), _PHOTOS_AHEAD)

    def match(
        self, blocks: Iterable[Block], load: Load, matcher: Matcher | None = None
    ) -> Generator[list[Pair], None, None]:
        """Each block's results, in order. One block's fits overlap the next one's matching."""
        held: OrderedDict[int, Features] = OrderedDict()

        def features_of(block: Block) -> list[Features]:
            images = images_of(block)
            if absent := [image for image in images if image not in held]:
                held.update(zip(absent, load(absent), strict=True))
            return latest(held, images, 4 * self.side)

        jobs = ((block, features_of(block), self._settings, self.device) for block in blocks)
        return map_ahead(matcher or partial(without_overlays, match_block), jobs, 2)

    def each(self, work: Callable[..., T], jobs: Iterable[object]) -> Generator[T, None, None]:
        """``work(job, settings, device)`` for each job in order, on as many threads as may decode a photo."""
        return map_ahead(work, ((job, self._settings, self.device) for job in jobs), self._decoders)


def _on_a_thread(items: Generator[T, None, None], count: int) -> Generator[T, None, None]:
    """The items, none of which is None, while another thread makes up to `count` more."""
    pool = ThreadPoolExecutor(1, "tiepoint")
    try:
        for future in ahead((pool.submit(next, items, None) for _ in repeat(None)), count):
            if (item := future.result()) is None:
                return
            yield item
    finally:
        pool.shutdown(cancel_futures=True)
        items.close()
