"""One image's place in a stream of extractions."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from tiepoint.devices.call import Call
from tiepoint.devices.device import Array
from tiepoint.images.frame import Frame

T = TypeVar("T")


class Job(NamedTuple):
    """An image, and what an error calls it. Its pixels may change once the next job is asked for."""

    name: str
    call: Call
    frame: Frame


Done = tuple[Job, Sequence[Array] | Exception]
"""A job with the columns of its features, or with the error that it met."""


def attempt(work: Callable[..., T], *args: Any) -> T | Exception:
    """The result of some work, or its error."""
    try:
        return work(*args)
    except Exception as error:
        return error
