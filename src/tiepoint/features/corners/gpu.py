"""Corners on a GPU."""

from functools import cache

from tiepoint.devices.gpu.interface import Buffer, Queue
from tiepoint.devices.gpu.program import Program, constants_of
from tiepoint.devices.plans import Plan
from tiepoint.devices.sizes import ceil_div
from tiepoint.features.corners import constants
from tiepoint.features.corners.settings import MAX_BLOCK, Search, Settings, most_peaks
from tiepoint.features.gpu import TABLE_CONSTANTS, TABLE_HEADER, ExtractionPlan
from tiepoint.features.selection.gpu import Selector
from tiepoint.primitives.ordering.gpu import KeySorter

_ITEMS, _TILE, _PIXELS_PER_ITEM = 256, 30, 4
_TALLY_BYTES = 16

SPACING_HEADER, SPACING_CONSTANTS = "features/corners/spacing.h", constants_of(constants)


@cache
def _program(block: int) -> Program:
    sizes = {"BLOCK": block, "ITEMS": _ITEMS, "TILE": _TILE, "PIXELS_PER_ITEM": _PIXELS_PER_ITEM}
    files = [TABLE_HEADER, SPACING_HEADER, "features/corners/response.cl", "features/corners/spacing.cl"]
    return Program(files, {**TABLE_CONSTANTS, **SPACING_CONSTANTS, **sizes})


PROGRAMS = [_program(3), _program(MAX_BLOCK)]


class CornerSearch:
    """The buffers and launches of a plan that find corners. Until the spacing, others may take pixels.

    Attributes:
        responses: The plane of responses, without gaps between rows.
        tally: The counts and the taken pixels: see spacing.h.
    """

    def __init__(self, plan: Plan, queue: Queue, search: Search, shape: tuple[int, int]) -> None:
        self.program, self._search, self._shape = _program(search.block), search, shape
        self._tally_bytes = _TALLY_BYTES + 4 * shape[0] * ceil_div(shape[1], 32)
        self.responses = plan.reserve(queue.gpu, 4 * shape[0] * shape[1])
        self.tally = plan.reserve(queue.gpu, self._tally_bytes)
        self._has_room = min(shape) > search.block + 3

    def enqueue_start(self, queue: Queue) -> None:
        """Clear the tally."""
        queue.zero(self.tally, self._tally_bytes)

    def enqueue_responses(self, queue: Queue, intensity: Buffer, mask: Buffer | None) -> None:
        """Find the peaks."""
        if self._has_room:
            tiles = ceil_div(self._shape[0], _TILE) * ceil_div(self._shape[1], _TILE)
            image = intensity, *self._shape, intensity if mask is None else mask, int(mask is not None)
            queue.launch(self.program, "measure_corners", tiles, _ITEMS, *image, self.responses, self.tally)

    def enqueue_spacing(self, queue: Queue, sorter: KeySorter, wanted: int, kept: Buffer) -> None:
        """Put the keys of the spaced corners in `kept`, strongest first, and their count in the tally."""
        if not self._has_room:
            return
        search, plane = self._search, (self.responses, *self._shape)
        groups = ceil_div(self._shape[0] * self._shape[1], _ITEMS * _PIXELS_PER_ITEM)
        candidates = search.quality, self.tally, sorter.keys, sorter.capacity
        queue.launch(self.program, "find_candidates", groups, _ITEMS, *plane, *candidates)
        keys = sorter.enqueue(queue, self.tally, sorter.capacity), sorter.capacity
        spacing = search.min_distance, int(search.subpixel), wanted
        queue.launch(self.program, "keep_apart", 1, _ITEMS, *keys, *plane, *spacing, self.tally, kept)


class CornersPlan(ExtractionPlan):
    """Corners for one image shape."""

    descriptor_size = 0

    def __init__(self, queue: Queue, settings: Settings, shape: tuple[int, int], masked: bool) -> None:
        super().__init__(queue, shape, masked, settings.limit)
        self._settings, self._search = settings, CornerSearch(self, queue, settings.search, shape)

    def usual_candidates(self) -> int:
        return max(most_peaks(self.shape) // 4, 4096)

    def reserve_candidates(self, queue: Queue, capacity: int) -> None:
        self._sorter, self._selector = KeySorter(self, queue.gpu, capacity), None
        if self._settings.spread:
            self._selector = Selector(self, queue, capacity, self._settings.budget(self.shape))
        self._kept = self._selector.keys if self._selector else self.reserve(queue.gpu, 8 * self.table.rows)

    def enqueue(self, queue: Queue) -> None:
        search, limit = self._search, min(self.limit, self._sorter.capacity)
        search.enqueue_start(queue)
        search.enqueue_responses(queue, self.intensity, self.mask if self.masked else None)
        search.enqueue_spacing(queue, self._sorter, self._settings.wanted, self._kept)
        keys = self._selector.enqueue(queue, search.tally) if self._selector else self._kept
        plane = search.responses, self.shape[1], int(self._settings.search.subpixel)
        arguments = keys, limit, search.tally, *plane, self.features, self.table.rows
        queue.launch(search.program, "list_corners", ceil_div(limit, _ITEMS), _ITEMS, *arguments)
