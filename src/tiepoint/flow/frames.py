"""The two frames of `optical_flow`, which has no mask."""

from typing import Any

from tiepoint.devices.call import Call
from tiepoint.errors import InputError, with_input_name
from tiepoint.images.frame import Frame, ValueRange, take_frame

FRAME_NAMES = "a", "b"


def take_frames(call: Call, a: Any, b: Any, value_range: ValueRange | None) -> tuple[Frame, Frame]:
    """A caller's frames, checked."""
    first, second = take_frame(call, a, None, value_range, "a"), take_frame(call, b, None, value_range, "b")
    if first.shape != second.shape:
        raise InputError(
            f"a and b must have one size, not {first.shape} and {second.shape}; crop or resize one"
        )
    return first, second


def unusable_frame(name: str, error: InputError) -> Exception:
    """An error about a frame's pixels, naming the frame and without the advice to mask them."""
    return with_input_name(
        f"frame {name}", InputError(str(error).removesuffix(", or leave them out with mask="))
    )
