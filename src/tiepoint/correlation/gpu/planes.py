"""An image's planes on a GPU."""

from itertools import pairwise

from tiepoint.correlation.gpu import programs
from tiepoint.correlation.settings import Settings, plane_of
from tiepoint.correlation.warps import Shape
from tiepoint.devices.device import Array
from tiepoint.devices.gpu.interface import Buffer, Input, Queue
from tiepoint.devices.plans import Plan
from tiepoint.devices.sizes import ceil_div
from tiepoint.primitives.blur import BlurJob
from tiepoint.primitives.blur.gpu import Blur


class Planes:
    """One image's grey values and, if the settings refine, its spline coefficients."""

    def __init__(self, plan: Plan, queue: Queue, shape: Shape, settings: Settings) -> None:
        self.shape, self.plane, taps = shape, plane_of(shape), settings.taps
        self.grey = plan.reserve(queue.gpu, 4 * self.plane.end)
        self.spline = plan.reserve(queue.gpu, 4 * self.plane.end if taps else 0)
        self._filter = Blur(plan, queue, [BlurJob(self.plane, self.plane)], taps) if taps else None
        background, passes = settings.background_filter
        self._background = (
            Blur(plan, queue, [BlurJob(self.plane, self.plane)], background) if passes else None
        )
        blurred = [plan.reserve(queue.gpu, 4 * self.plane.end) for _ in range(min(passes, 2))]
        self._passes = [blurred[turn % 2] for turn in range(passes)]
        self._across = ceil_div(self.plane.width, programs.FILL_ITEMS)
        self._groups = self._across * ceil_div(self.plane.height, programs.FILL_STRIP)
        self._arguments = (*shape, settings.spike, self.grey, self.plane.pitch)
        self._pixels: dict[int, Buffer] = {}

    def input_for(self, plan: Plan, queue: Queue, pixels: Array) -> Input:
        """The copy that must come before `fill`, which then depends on `pixel_bytes`."""
        self.pixel_bytes = pixels.itemsize
        if pixels.itemsize not in self._pixels:
            self._pixels[pixels.itemsize] = plan.reserve(queue.gpu, pixels.nbytes)
        return self._pixels[pixels.itemsize], pixels, 0

    def fill(self, queue: Queue) -> None:
        """Make the grey values."""
        program, source = programs.for_planes(self.pixel_bytes), self._pixels[self.pixel_bytes]
        queue.launch(program, "fill_plane", self._groups, programs.FILL_ITEMS, source, *self._arguments)
        if self._background:
            for before, after in pairwise([self.grey, *self._passes]):
                self._background.enqueue(queue, before, after)
            groups, planes = self._across * self.plane.height, (self.grey, self._passes[-1])
            layout = (self.plane.width, self.plane.pitch)
            queue.launch(program, "subtract_background", groups, programs.FILL_ITEMS, *planes, *layout)

    def filter(self, queue: Queue) -> None:
        """Make the spline from the grey values."""
        if self._filter:
            self._filter.enqueue(queue, self.grey, self.spline)
