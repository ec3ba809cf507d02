"""ORB on a GPU: its buffers and the order of its launches."""

from functools import cache

from tiepoint.devices.gpu.interface import Buffer, Queue
from tiepoint.devices.gpu.program import Program, constants_of
from tiepoint.devices.sizes import ceil_div
from tiepoint.features.fast.gpu import HEADERS, CornerFinder, tile_count
from tiepoint.features.gpu import TABLE_CONSTANTS, ExtractionPlan, FeatureTable
from tiepoint.features.orb import tables
from tiepoint.features.orb.tables import Pyramid, Settings
from tiepoint.features.selection.gpu import Selector
from tiepoint.primitives import elementary
from tiepoint.primitives.resize.gpu import Resizer

_BLUR_ITEMS = 256
_TILE_WIDTH, _TILE_HEIGHT = 128 - 2 * tables.BLUR_RADIUS, 32
_HARRIS_ITEMS = 64
_EARLY_LEVELS = 2
_PATCH_ITEMS = tables.DESCRIPTOR_SIZE


@cache
def _program(eight_bit: bool, wta_k: int) -> Program:
    return Program(
        [*HEADERS, elementary.HEADER, "features/orb/blur.cl", "features/orb/patches.cl"],
        {
            **elementary.CONSTANTS,
            **TABLE_CONSTANTS,
            **constants_of(tables),
            "PIXEL_BYTES": 1 if eight_bit else 4,
            "WTA_K": wta_k,
            "BLUR_ITEMS": _BLUR_ITEMS,
            "TILE_WIDTH": _TILE_WIDTH,
            "TILE_HEIGHT": _TILE_HEIGHT,
            "HARRIS_ITEMS": _HARRIS_ITEMS,
            "PATCH_ITEMS": _PATCH_ITEMS,
        },
    )


PROGRAMS = [_program(True, 2), _program(True, 3), _program(False, 4)]


class OrbPlan(ExtractionPlan):
    """ORB for one image shape and type of pixel. The pyramid lies in `intensity`, from the image on."""

    descriptor_size = tables.DESCRIPTOR_SIZE

    def __init__(
        self, queue: Queue, variant: tuple[Settings, bool], shape: tuple[int, int], masked: bool
    ) -> None:
        settings, eight_bit = variant
        self._settings, self._program = settings, _program(eight_bit, settings.wta_k)
        self._pyramid = pyramid = Pyramid(settings, shape, padded=False)
        super().__init__(queue, shape, masked, settings.limit, eight_bit=eight_bit, pixels=pyramid.size)
        nbytes = pyramid.size * (1 if eight_bit else 4)
        self._sampled = self.reserve(queue.gpu, nbytes) if settings.blur else self.intensity
        self._resizer = Resizer(self, queue, pyramid.chain, eight_bit)
        self._finder = CornerFinder(self, queue, settings.search, pyramid.planes)
        self._levels = (self._finder.planes, len(pyramid.planes))
        self._disc, scales = self.constant(queue, tables.DISC), self.constant(queue, pyramid.scales)
        self._sampling = (
            self._sampled,
            *self._levels,
            scales,
            self.constant(queue, tables.pattern(settings.wta_k)),
        )

    def usual_candidates(self) -> int:
        # No more than the shortlist, which then needs no selection until a frame overflows it.
        return max(min(self._pyramid.size // 256, self._pyramid.shortlist.limit), 4096)

    def reserve_candidates(self, queue: Queue, capacity: int) -> None:
        budget, shortlist = self._pyramid.budget, self._pyramid.shortlist
        self._shortlist = None
        if self._settings.harris and capacity > shortlist.limit:
            self._shortlist, capacity = Selector(self, queue, capacity, shortlist), shortlist.limit
        self._selector = Selector(self, queue, capacity, budget)

    def _blur(self, queue: Queue) -> None:
        if self._settings.blur:
            tiles = tile_count(self._pyramid.planes, _TILE_WIDTH, _TILE_HEIGHT)
            arguments = (self.intensity, self._finder.planes, self._sampled)
            queue.launch(self._program, "blur_levels", tiles, _BLUR_ITEMS, *arguments)

    def _choose(self, queue: Queue) -> Buffer:
        """The keys of the features, from those of the corners."""
        selector, features = self._selector, self.features
        if self._settings.harris:
            keys = self._shortlist.enqueue(queue, features) if self._shortlist else selector.keys
            arguments = (self.intensity, *self._levels, keys, selector.keys, selector.capacity, features)
            groups = ceil_div(selector.capacity, _HARRIS_ITEMS)
            queue.launch(self._program, "rank_by_harris", groups, _HARRIS_ITEMS, *arguments)
        return selector.enqueue(queue, features)

    def enqueue(self, queue: Queue) -> None:
        count, selector = len(self._pyramid.planes), self._shortlist or self._selector
        early = range(min(_EARLY_LEVELS, count) if queue.gpu.graphs else count)
        late = range(early.stop, count)
        # Resizing and selection are chains of small launches that leave the card idle. So the largest levels
        # are searched during the one, and all are blurred during the other.
        self._resizer.enqueue(queue, self.intensity, early[1:])
        beside = queue.fork(background=True)
        self._finder.enqueue(beside, selector, self.features, early)
        self._resizer.enqueue(queue, self.intensity, late)
        self._finder.enqueue(queue, selector, self.features, late)
        queue.join(beside)
        beside = queue.fork(background=True)
        self._blur(beside)
        chosen = (self._disc, self._choose(queue), int(self._settings.harris))
        queue.join(beside)
        arguments = (self.intensity, *self._sampling, self.features, self.table.rows, *chosen)
        kept = min(self.limit, self._selector.capacity)
        queue.launch(self._program, "make_features", kept, _PATCH_ITEMS, *arguments)

    def enqueue_descriptors(self, queue: Queue, features: Buffer, table: FeatureTable) -> None:
        self._resizer.enqueue(queue, self.intensity, range(1, len(self._pyramid.planes)))
        self._blur(queue)
        queue.launch(
            self._program, "describe", table.rows, _PATCH_ITEMS, *self._sampling, features, table.rows
        )
