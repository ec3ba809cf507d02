"""SIFT on a GPU: its buffers and the order of its launches."""

from collections.abc import Callable, Sequence
from functools import cache, partial

from tiepoint.devices.gpu.interface import Buffer, Queue
from tiepoint.devices.gpu.program import Program, constants_of
from tiepoint.devices.sizes import ceil_div
from tiepoint.errors import DeviceMemoryError
from tiepoint.features.gpu import TABLE_CONSTANTS, TABLE_HEADER, ExtractionPlan, FeatureTable
from tiepoint.features.selection.gpu import Selector
from tiepoint.features.sift import tables
from tiepoint.features.sift.tables import Pyramid, Settings, with_advice
from tiepoint.primitives import elementary, parts
from tiepoint.primitives.blur import BlurJob
from tiepoint.primitives.blur.gpu import Blur, blur_chain

# An octave of no more pixels takes less time to blur than to launch its blurs one by one.
_SMALL_OCTAVE = 1 << 18
_UPSAMPLE_ITEMS = 256
_EXTREMA_ITEMS = 128
_EXTREMA_ROWS = 2
_TILE_WIDTH, _TILE_HEIGHT = 4 * 32, _EXTREMA_ROWS * _EXTREMA_ITEMS // 32
_PATCH_ITEMS = 32
_EXPAND_ITEMS = 256
# A keypoint between orientation and expansion: x, y, size, response, level, its count and its angles.
_KEYPOINT_BYTES = 4 * (6 + tables.MAX_ORIENTATIONS)
# The parameters' numbers are arguments, so that trying thresholds compiles nothing.
_COMPILED = ("layers", "by_scale", "root")

Launch = Callable[[Queue], None]


@cache
def _program(layers: int, by_scale: bool, root: bool, split: bool) -> Program:
    stages = [
        f"features/sift/{name}"
        for name in ("pyramid.cl", "extrema.cl", "patch.h", "orient.cl", "describe.cl")
    ]
    return Program(
        ["primitives/plane.h", parts.HEADER, elementary.HEADER, TABLE_HEADER, *stages],
        {
            **elementary.CONSTANTS,
            **parts.constants(split),
            **TABLE_CONSTANTS,
            **constants_of(tables),
            "LAYERS": layers,
            "BY_SCALE": by_scale,
            "ROOT": root,
            "UPSAMPLE_ITEMS": _UPSAMPLE_ITEMS,
            "EXTREMA_ITEMS": _EXTREMA_ITEMS,
            "EXTREMA_ROWS": _EXTREMA_ROWS,
            "TILE_WIDTH": _TILE_WIDTH,
            "TILE_HEIGHT": _TILE_HEIGHT,
            "PATCH_ITEMS": _PATCH_ITEMS,
            "EXPAND_ITEMS": _EXPAND_ITEMS,
        },
    )


PROGRAMS = [_program(4, True, True, False), _program(5, False, False, True)]


class SiftPlan(ExtractionPlan):
    """SIFT for one image shape."""

    descriptor_size = tables.DESCRIPTOR_SIZE

    def __init__(self, queue: Queue, settings: Settings, shape: tuple[int, int], masked: bool) -> None:
        super().__init__(queue, shape, masked, settings.limit)
        self._upsample, self._orientations, layers = settings.upsample, settings.orientations, settings.layers
        self._pyramid = pyramid = Pyramid(settings, shape)
        given = tables.parameters(settings)
        try:
            self._images = parts.Parts(
                self, queue.gpu, range(0, (layers + 3) * pyramid.stride, pyramid.stride), pyramid.size
            )
        except DeviceMemoryError as error:
            raise with_advice(error, settings) from error.__cause__
        self._program = _program(*given[: len(_COMPILED)], self._images.split)
        self._octaves = self.constant(queue, pyramid.table())
        self._weights = self.constant(queue, tables.ORIENTATION_WEIGHTS)
        # What SCALE_SPACE in pyramid.cl declares.
        self._space = (
            *self._images.arguments,
            pyramid.stride,
            self._octaves,
            len(pyramid.octaves),
            *given[len(_COMPILED) :],
        )
        self._tiles = [
            ceil_div(plane.width, _TILE_WIDTH) * ceil_div(plane.height, _TILE_HEIGHT)
            for plane in pyramid.octaves
        ]

        def blurs(octaves: Sequence[int], indices: Sequence[int]) -> list[Launch]:
            return [self._blur_launch(queue, octaves, index) for index in indices if octaves]

        # A chain of blurs needs its images in one buffer.
        small = 0 if self._images.split else _SMALL_OCTAVE
        count = 1 + sum(plane.height * plane.width > small for plane in pyramid.octaves[1:])
        middle = range(max(count - 2, 0), count)
        self._large, self._small = (range(middle.start), middle), range(count, len(pyramid.octaves))
        self._first_blurs = {
            octaves: [blur for octave in octaves for blur in blurs([octave], range(bool(octave), layers + 1))]
            for octaves in self._large
        }
        # An octave waits only for image `layers` of the one before. The last two images, which only the
        # search reads, share launches among octaves.
        self._last_two = {
            octaves: blurs(octaves, (layers + 1, layers + 2)) for octaves in (*self._large, self._small)
        }

    def _blur_launch(self, queue: Queue, octaves: Sequence[int], index: int) -> Launch:
        """The blur that makes one image of some octaves. Images of one index share a buffer."""
        images, jobs = self._images, [self._pyramid.job(octave, index) for octave in octaves]
        placed = [
            BlurJob(images.plane(source), images.plane(target), halved and images.plane(halved))
            for source, target, halved in jobs
        ]
        sources = images.buffer(jobs[0].source.offset) if index or self._upsample else self.intensity
        buffers = {
            "sources": sources,
            "targets": images.buffer(jobs[0].target.offset),
            "halves": images.buffer(0),
        }
        return partial(Blur(self, queue, placed, self._pyramid.taps[index]).enqueue, **buffers)

    def usual_candidates(self) -> int:
        return max(self._pyramid.stride // 48, 4096)

    def reserve_candidates(self, queue: Queue, capacity: int) -> None:
        self._selector = Selector(self, queue, capacity, self._pyramid.budget)
        self._keypoints = self.reserve(queue.gpu, _KEYPOINT_BYTES * self.table.rows)
        self._totals = self.reserve(queue.gpu, 4 * ceil_div(self.table.rows, _EXPAND_ITEMS))

    def _enqueue_large_octaves(self, queue: Queue, octaves: range) -> None:
        if self._upsample and 0 in octaves:
            groups = ceil_div(self.shape[0] * self.shape[1], _UPSAMPLE_ITEMS)
            offset, pitch, *_ = self._pyramid.input
            target = (self._images.buffer(offset), self._images.offset(offset), pitch)
            queue.launch(
                self._program, "double_image", groups, _UPSAMPLE_ITEMS, self.intensity, *self.shape, *target
            )
        for blur in self._first_blurs[octaves]:
            blur(queue)

    def _enqueue_small_octaves(self, queue: Queue) -> None:
        pyramid = self._pyramid
        filters = pyramid.taps[1 : pyramid.layers + 1]
        for octave in self._small:
            plane, halved = pyramid.octaves[octave], pyramid.job(octave, pyramid.layers).halved
            blur_chain(queue, self._images.buffer(0), plane, pyramid.stride, filters, halved)

    def _find_extrema(self, queue: Queue, octaves: range) -> None:
        for blur in self._last_two[octaves]:
            blur(queue)
        mask = (self.mask, self.shape[1] if self.masked else 0)
        candidates = (self._selector.keys, self._selector.capacity, self.features)
        if tiles := sum(self._tiles[octave] for octave in octaves):
            arguments = (*self._space, octaves.start, *mask, *candidates)
            queue.launch(self._program, "find_extrema", tiles, _EXTREMA_ITEMS, *arguments)

    def enqueue(self, queue: Queue) -> None:
        program, features, rows, selector = self._program, self.features, self.table.rows, self._selector
        kept, chunks = min(self.limit, selector.capacity), ceil_div(rows, _EXPAND_ITEMS)
        # Each octave leaves more of the card idle than the last, so search the earlier ones meanwhile.
        searches = []
        for octaves in self._large:
            self._enqueue_large_octaves(queue, octaves)
            searches.append(queue.fork(background=True))
            self._find_extrema(searches[-1], octaves)
        searches[-1].zero(self._totals, 4 * chunks)
        self._enqueue_small_octaves(queue)
        self._find_extrema(queue, self._small)
        for search in searches:
            queue.join(search)
        keys = selector.enqueue(queue, features)
        oriented = (features, kept, self._keypoints, self._totals)
        queue.launch(
            program,
            "orient",
            kept,
            _PATCH_ITEMS,
            *self._space,
            keys,
            self._weights,
            self._orientations,
            *oriented,
        )
        queue.launch(program, "expand", chunks, _EXPAND_ITEMS, *oriented, rows, self.limit)
        queue.launch(program, "describe", kept, _PATCH_ITEMS, *self._space, features, rows)

    def enqueue_descriptors(self, queue: Queue, features: Buffer, table: FeatureTable) -> None:
        for octaves in self._large:
            self._enqueue_large_octaves(queue, octaves)
        self._enqueue_small_octaves(queue)
        queue.launch(self._program, "describe", table.rows, _PATCH_ITEMS, *self._space, features, table.rows)
