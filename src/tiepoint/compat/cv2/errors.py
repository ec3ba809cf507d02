"""Errors that ``except cv2.error`` catches, and that are tiepoint's own as well."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from tiepoint.compat.cv2.installed import opencv
from tiepoint.errors import DeviceError, InputError, TiepointError

P = ParamSpec("P")
T = TypeVar("T")

# OpenCV's own class, so that the errors of the names that pass through are caught too.
error: type[Exception] = opencv.error if opencv else TiepointError


class NotOfferedError(InputError):
    """An option that tiepoint lacks, and that OpenCV may have."""


class _Error(error):  # type: ignore[misc, valid-type]
    """Hides the attributes of OpenCV's last error, which it keeps on its class."""

    file, func, line = "", "", 0
    msg = err = property(str)


class BadArgumentError(_Error, InputError):
    """An `InputError`, as a ``cv2.error``."""

    code = -5


class DeviceCallError(_Error, DeviceError):
    """A `DeviceError`, as a ``cv2.error``."""

    code = -217


def raising_cv2_error(function: Callable[P, T]) -> Callable[P, T]:
    """The function, with tiepoint's errors turned into those above."""

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            return function(*arguments, **keywords)
        except InputError as cause:
            raise BadArgumentError(str(cause)) from None
        except DeviceError as cause:
            raise DeviceCallError(str(cause)) from cause

    return call
