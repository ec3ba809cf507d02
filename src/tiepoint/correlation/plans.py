"""Borrowing a device's memory for tracking."""

from tiepoint.correlation.settings import Settings
from tiepoint.correlation.solver import TrackingPlan
from tiepoint.correlation.warps import Shape
from tiepoint.devices.call import Call
from tiepoint.devices.plans import checkout
from tiepoint.devices.sizes import size_class
from tiepoint.errors import InputError


def borrow_plan(
    call: Call, settings: Settings, reference: Shape, frame: Shape, count: int
) -> checkout[TrackingPlan]:
    """Room on the call's device for images of two shapes and so many points, for a ``with`` block."""
    if settings.sides[0] > reference[1] or settings.sides[1] > reference[0]:
        size = f"{reference[1]} × {reference[0]}"
        raise InputError(f"subset={settings.subset} is larger than the {size} image; make it smaller")
    capacity = size_class(count)

    def make() -> TrackingPlan:
        if call.gpu is None:
            from tiepoint.correlation.cpu.solver import CpuPlan

            return CpuPlan(settings, reference, frame, capacity)
        from tiepoint.correlation.gpu.solver import GpuPlan

        return GpuPlan(call, settings, reference, frame, capacity)

    return checkout(("tracking", capacity, reference, frame, call.device, settings), make)
