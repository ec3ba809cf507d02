"""SIFT on a GPU: its buffers and the order of its launches."""

from functools import cache

from tiepoint.devices.gpu import Buffer, Queue, ceil_div
from tiepoint.devices.program import Program
from tiepoint.features.gpu import TABLE_CONSTANTS, TABLE_HEADER, ExtractionPlan, FeatureTable
from tiepoint.features.selection.gpu import Selector
from tiepoint.features.sift import tables
from tiepoint.features.sift.tables import Pyramid, Settings
from tiepoint.primitives import elementary
from tiepoint.primitives.blur.gpu import Blur

_UPSAMPLE_ITEMS = 256
_EXTREMA_ITEMS = 128
_EXTREMA_ROWS = 4
_TILE_WIDTH, _TILE_HEIGHT = 4 * 32, _EXTREMA_ROWS * _EXTREMA_ITEMS // 32
_PATCH_ITEMS = 32
_EXPAND_ITEMS = 256
# A keypoint between orientation and expansion: x, y, size, response, level, its count and its angles.
_KEYPOINT_BYTES = 4 * (6 + tables.MAX_ORIENTATIONS)
# The parameters' numbers are arguments, so that trying thresholds compiles nothing.
_COMPILED = ("layers", "by_scale", "root")


@cache
def _program(layers: int, by_scale: bool, root: bool) -> Program:
    stages = [
        f"features/sift/{name}"
        for name in ("pyramid.cl", "extrema.cl", "patch.h", "orient.cl", "describe.cl")
    ]
    return Program(
        ["primitives/plane.h", elementary.HEADER, TABLE_HEADER, *stages],
        {
            **elementary.CONSTANTS,
            **TABLE_CONSTANTS,
            **{name: value for name, value in vars(tables).items() if name.isupper() and name[0] != "_"},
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


PROGRAMS = [_program(4, True, True), _program(5, False, False)]


class SiftPlan(ExtractionPlan):
    """SIFT for one image shape."""

    descriptor_size = tables.DESCRIPTOR_SIZE

    def __init__(self, queue: Queue, settings: Settings, shape: tuple[int, int], masked: bool) -> None:
        super().__init__(queue, shape, masked, settings.limit)
        self._upsample, self._orientations, layers = settings.upsample, settings.orientations, settings.layers
        self._pyramid = pyramid = Pyramid(settings, shape)
        given = tables.parameters(settings)
        self._program = _program(*given[: len(_COMPILED)])
        self._images = self.reserve(queue.gpu, 4 * pyramid.size)
        self._octaves = self.constant(queue, pyramid.table())
        self._weights = self.constant(queue, tables.ORIENTATION_WEIGHTS)
        # What SCALE_SPACE in pyramid.cl declares.
        self._space = (
            self._images,
            pyramid.stride,
            self._octaves,
            len(pyramid.octaves),
            *given[len(_COMPILED) :],
        )
        self._tiles = [
            ceil_div(plane.width, _TILE_WIDTH) * ceil_div(plane.height, _TILE_HEIGHT)
            for plane in pyramid.octaves
        ]

        def blurs(octaves: range, indices: range) -> list[Blur]:
            jobs = ([pyramid.job(octave, index) for octave in octaves] for index in indices)
            return [
                Blur(self, queue, planes, pyramid.taps[index])
                for planes, index in zip(jobs, indices, strict=True)
            ]

        # An octave waits only for image `layers` of the one before. The small octaves' last two images,
        # which only the search reads, share launches.
        first, small, last_two = range(1), range(1, len(pyramid.octaves)), range(layers + 1, layers + 3)
        self._first_octave, self._first_last_two = blurs(first, range(layers + 1)), blurs(first, last_two)
        self._small_octaves = [blur for n in small for blur in blurs(range(n, n + 1), range(1, layers + 1))]
        self._small_last_two = blurs(small, last_two) if small else []

    def usual_candidates(self) -> int:
        return max(self._pyramid.stride // 48, 4096)

    def reserve_candidates(self, queue: Queue, capacity: int) -> None:
        self._selector = Selector(self, queue, capacity, self._pyramid.budget)
        self._keypoints = self.reserve(queue.gpu, _KEYPOINT_BYTES * self.table.rows)
        self._totals = self.reserve(queue.gpu, 4 * ceil_div(self.table.rows, _EXPAND_ITEMS))

    def _blur(self, queue: Queue, blurs: list[Blur]) -> None:
        for blur in blurs:
            blur.enqueue(queue, self._images, self._images)

    def _enqueue_first_octave(self, queue: Queue) -> None:
        if self._upsample:
            groups = ceil_div(self.shape[0] * self.shape[1], _UPSAMPLE_ITEMS)
            target = (self._images, self._pyramid.input.offset, self._pyramid.input.pitch)
            queue.launch(
                self._program, "double_image", groups, _UPSAMPLE_ITEMS, self.intensity, *self.shape, *target
            )
        self._first_octave[0].enqueue(queue, self._images if self._upsample else self.intensity, self._images)
        self._blur(queue, self._first_octave[1:])

    def _find_extrema(self, queue: Queue, first_octave: int, tiles: int) -> None:
        mask = (self.mask, self.shape[1] if self.masked else 0)
        candidates = (self._selector.keys, self._selector.capacity, self.features)
        if tiles:
            queue.launch(
                self._program,
                "find_extrema",
                tiles,
                _EXTREMA_ITEMS,
                *self._space,
                first_octave,
                *mask,
                *candidates,
            )

    def enqueue(self, queue: Queue) -> None:
        program, features, rows, selector = self._program, self.features, self.table.rows, self._selector
        kept, chunks = min(self.limit, selector.capacity), ceil_div(rows, _EXPAND_ITEMS)
        self._enqueue_first_octave(queue)
        # The small octaves' long chain of launches leaves the card idle, so search the first meanwhile.
        beside = queue.fork()
        beside.zero(self._totals, 4 * chunks)
        self._blur(beside, self._first_last_two)
        self._find_extrema(beside, 0, self._tiles[0])
        self._blur(queue, self._small_octaves + self._small_last_two)
        self._find_extrema(queue, 1, sum(self._tiles[1:]))
        queue.join(beside)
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
        self._enqueue_first_octave(queue)
        self._blur(queue, self._small_octaves)
        queue.launch(self._program, "describe", table.rows, _PATCH_ITEMS, *self._space, features, table.rows)
