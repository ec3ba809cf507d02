"""The errors that tiepoint raises. Each message names the cause and the remedy."""

from collections.abc import Iterator
from contextlib import contextmanager


class TiepointError(Exception):
    """The base of every error that tiepoint raises on purpose."""


class InputError(TiepointError, ValueError):
    """An argument or a file cannot be used as it is."""


class DeviceError(TiepointError):
    """A device is missing, unusable or out of memory."""


class DeviceMemoryError(DeviceError):
    """A device has too little memory for the work."""


class NoFitError(TiepointError):
    """The points support no model."""


def with_input_name(name: object, error: Exception) -> Exception:
    """The error, naming the file or image that it is about if that was the cause."""
    return InputError(f"cannot use {name}: {error}") if isinstance(error, InputError) else error


@contextmanager
def naming_input(name: object) -> Iterator[None]:
    """`with_input_name` for what a block raises."""
    try:
        yield
    except InputError as error:
        raise with_input_name(name, error) from error


def out_of_memory(device: str, nbytes: int | None, limit: str = "") -> DeviceMemoryError:
    """The error for work that needs `nbytes`, if that is known, on a device that cannot give them.

    `limit` ends the sentence if the device could not give them even when empty.
    """
    needs = "" if nbytes is None else f": this needs {nbytes / 1e6:,.0f} MB{limit}"
    if device == "cpu":
        remedy = ", or free memory with tiepoint.release_memory()"
    else:  # a GPU was asked again after release_memory()
        remedy = " or another device" + ("" if limit else ", or free what else is on this one")
    return DeviceMemoryError(f"{device} is out of memory{needs}. Use a smaller input{remedy}")
