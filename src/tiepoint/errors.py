"""The errors that tiepoint raises. Each message names the cause and the remedy."""


class TiepointError(Exception):
    """The base of every error that tiepoint raises on purpose."""


class InputError(TiepointError, ValueError):
    """An argument or a file cannot be used as it is."""


class DeviceError(TiepointError):
    """A device is missing, unusable or out of memory."""


class NoFitError(TiepointError):
    """The points support no model."""


def with_input_name(name: object, error: Exception) -> Exception:
    """The error, naming the file or image that it is about if that was the cause."""
    return InputError(f"cannot use {name}: {error}") if isinstance(error, InputError) else error


def out_of_memory(device: str, nbytes: int) -> DeviceError:
    """The error for work that needs `nbytes` on a device that cannot give them."""
    return DeviceError(
        f"{device} is out of memory: this needs {nbytes / 1e6:,.0f} MB. Use a smaller input (for SIFT, "
        "upsample=False takes a quarter), free memory with tiepoint.release_memory(), or use another device"
    )
