"""Corners on a GPU."""

from functools import cache
from typing import NamedTuple

from tiepoint.devices.gpu.interface import Buffer, Queue
from tiepoint.devices.gpu.program import Program, constants_of
from tiepoint.devices.plans import Plan
from tiepoint.devices.sizes import ceil_div
from tiepoint.features.corners import constants
from tiepoint.features.corners.settings import MAX_BLOCK, Settings, most_peaks
from tiepoint.features.gpu import TABLE_CONSTANTS, TABLE_HEADER, ExtractionPlan
from tiepoint.features.selection.gpu import Selector
from tiepoint.primitives.ordering.gpu import KeySorter

_ITEMS, _TILE, _PIXELS_PER_ITEM, _PLACING_ITEMS = 256, 30, 4, 32
_PLACING_GROUPS_PER_UNIT = 8
_TALLY_BYTES = 16

SPACING_HEADER = "features/corners/spacing.h"


@cache
def _program(block: int) -> Program:
    files = [f"features/corners/{name}.cl" for name in ("response", "places", "spacing")]
    sizes = {
        "ITEMS": _ITEMS,
        "TILE": _TILE,
        "PIXELS_PER_ITEM": _PIXELS_PER_ITEM,
        "PLACING_ITEMS": _PLACING_ITEMS,
    }
    macros = {**TABLE_CONSTANTS, **constants_of(constants), **sizes, "BLOCK": block}
    return Program([TABLE_HEADER, SPACING_HEADER, *files], macros)


PROGRAMS = [_program(3), _program(MAX_BLOCK)]


class Image(NamedTuple):
    """A frame's intensity, without gaps between rows, and its mask if it is `masked`."""

    intensity: Buffer
    mask: Buffer
    masked: bool


class CornerSearch:
    """The buffers and launches of a plan that find corners. Until the spacing, others may take pixels.

    Attributes:
        tally: The counts and the taken pixels: see spacing.h.
        keys: Those of the spaced corners, strongest first. The tally has their count.
        xy: Their positions.
    """

    def __init__(
        self, plan: Plan, queue: Queue, settings: Settings, shape: tuple[int, int], capacity: int
    ) -> None:
        self.program, self._search, self._shape = _program(settings.search.block), settings.search, shape
        self._wanted, self._has_room = settings.wanted, min(shape) > 2 * settings.search.border
        self._tally_bytes = _TALLY_BYTES + 4 * shape[0] * ceil_div(shape[1], 32)
        self._responses = plan.reserve(queue.gpu, 4 * shape[0] * shape[1])
        self._sorter, self._places = (
            KeySorter(plan, queue.gpu, capacity),
            plan.reserve(queue.gpu, 8 * capacity),
        )
        self.tally = plan.reserve(queue.gpu, self._tally_bytes)
        self.keys, self.xy = (plan.reserve(queue.gpu, 8 * min(capacity, self._wanted)) for _ in range(2))

    def enqueue_start(self, queue: Queue) -> None:
        """Clear the tally."""
        queue.zero(self.tally, self._tally_bytes)

    def enqueue_responses(self, queue: Queue, image: Image) -> None:
        """Find the peaks."""
        if self._has_room:
            tiles = ceil_div(self._shape[0], _TILE) * ceil_div(self._shape[1], _TILE)
            arguments = image.intensity, *self._shape, image.mask, int(image.masked), self._search.border
            queue.launch(
                self.program, "measure_corners", tiles, _ITEMS, *arguments, self._responses, self.tally
            )

    def enqueue_places(self, queue: Queue, image: Image, keys: Buffer, most: int, xy: Buffer) -> None:
        """Find the positions of as many keys as the tally counts, or the first `most`."""
        groups = min(ceil_div(most, _PLACING_ITEMS), _PLACING_GROUPS_PER_UNIT * queue.gpu.compute_units)
        pixels = image.intensity, self._shape[1], image.mask, int(image.masked), int(self._search.subpixel)
        queue.launch(
            self.program, "place_corners", groups, _PLACING_ITEMS, keys, most, self.tally, *pixels, xy
        )

    def enqueue_spacing(self, queue: Queue, image: Image) -> None:
        """Choose among the peaks."""
        if not self._has_room:
            return
        search, capacity, shape = self._search, self._sorter.capacity, self._shape
        groups = ceil_div(shape[0] * shape[1], _ITEMS * _PIXELS_PER_ITEM)
        candidates = search.quality, self.tally, self._sorter.keys, capacity
        queue.launch(self.program, "find_candidates", groups, _ITEMS, self._responses, *shape, *candidates)
        keys = self._sorter.enqueue(queue, self.tally, capacity)
        self.enqueue_places(queue, image, keys, capacity, self._places)
        spacing = search.min_distance, int(search.subpixel), self._wanted, self.tally, self.keys, self.xy
        queue.launch(self.program, "keep_apart", 1, _ITEMS, keys, capacity, self._places, *shape, *spacing)


class CornersPlan(ExtractionPlan):
    """Corners for one image shape."""

    descriptor_size = 0

    def __init__(self, queue: Queue, settings: Settings, shape: tuple[int, int], masked: bool) -> None:
        super().__init__(queue, shape, masked, settings.limit)
        self._settings = settings

    def usual_candidates(self) -> int:
        return max(most_peaks(self.shape) // 4, 4096)

    def reserve_candidates(self, queue: Queue, capacity: int) -> None:
        self._search = CornerSearch(self, queue, self._settings, self.shape, capacity)
        self._kept, self._selector = min(self.limit, capacity), None
        if self._settings.spread:
            self._selector = Selector(self, queue, capacity, self._settings.budget(self.shape))
            self._search.keys = self._selector.keys

    def enqueue(self, queue: Queue) -> None:
        search, image, kept = self._search, Image(self.intensity, self.mask, self.masked), self._kept
        search.enqueue_start(queue)
        search.enqueue_responses(queue, image)
        search.enqueue_spacing(queue, image)
        keys = search.keys
        if self._selector:
            keys = self._selector.enqueue(queue, search.tally)
            search.enqueue_places(queue, image, keys, kept, search.xy)
        arguments = keys, kept, search.tally, search.xy, self.features, self.table.rows
        queue.launch(search.program, "list_corners", ceil_div(kept, _ITEMS), _ITEMS, *arguments)
