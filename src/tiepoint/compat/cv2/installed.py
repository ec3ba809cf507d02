"""The installed OpenCV, if there is one. It lends its record types, and computes what tiepoint does not."""

import importlib
import re
import sys
import warnings
from functools import reduce
from types import ModuleType
from typing import Any

opencv: Any
try:
    opencv = importlib.import_module("cv2")
except ImportError as failure:
    opencv, _why_not = None, str(failure)

INSTALL = "pip install opencv-python-headless"
# OpenCV's functions and classes that take a detector or a matcher, and the modules that have some.
_RECEIVERS = re.compile(
    "AffineFeature|BOWImgDescriptorExtractor|computeImageFeatures|findCirclesGrid|VisualOdometry"
    "|^(detail|slam)$"
)
_warned: set[str] = set()


def look_up(*path: str) -> Any:
    """What OpenCV has at a path of attributes."""
    if opencv is None:
        raise AttributeError(
            f"tiepoint has no cv2.{'.'.join(path)} of its own, and OpenCV cannot be imported ({_why_not}); "
            + INSTALL
        )
    found = reduce(getattr, path, opencv)
    if not _RECEIVERS.search(path[-1]):
        return found
    return _ReceivingModule(path[-1]) if isinstance(found, ModuleType) else _Receiver(found, ".".join(path))


def alias_modules(package: str) -> None:
    """Let ``import package.aruco`` find OpenCV's module, unless the package has one of that name."""
    for name, module in list(sys.modules.items()) if opencv else ():
        if name.startswith("cv2."):
            short = name.removeprefix("cv2.")
            sys.modules.setdefault(
                f"{package}.{short}", look_up(short) if _RECEIVERS.match(short) else module
            )


def warn_once(name: str, reason: str) -> None:
    """Say that OpenCV does the work, at the first line outside tiepoint. A loop would say it too often."""
    if (message := f"OpenCV computes {name}: {reason}") not in _warned:
        frame: Any = sys._getframe()
        level = 1
        while frame.f_back and frame.f_globals.get("__name__", "").startswith(("tiepoint.", "dataclasses")):
            frame, level = frame.f_back, level + 1
        warnings.warn(message, stacklevel=level)
        _warned.add(message)


def is_umat(value: Any) -> bool:
    """Whether it is OpenCV's array for OpenCL."""
    return opencv is not None and type(value) is opencv.UMat


class _Receiver:
    """One of OpenCV's functions or classes, which gets OpenCV's own detectors and matchers for ours."""

    def __init__(self, target: Any, name: str) -> None:
        self.__wrapped__, self._name, self.__doc__ = target, name, target.__doc__

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.__wrapped__(*map(self._own, arguments), **{key: self._own(named[key]) for key in named})

    def __getattr__(self, name: str) -> Any:
        found = getattr(object.__getattribute__(self, "__wrapped__"), name)
        return _Receiver(found, self._name) if name == "create" else found

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, self.__wrapped__)

    def _own(self, value: Any) -> Any:
        if not hasattr(value, "_opencvs_own"):
            return value
        warn_once(f"{type(value).__name__} for {self._name}", "it cannot call tiepoint's")
        return value._opencvs_own()


class _ReceivingModule(ModuleType):
    """One of OpenCV's modules, with its receivers wrapped."""

    def __getattr__(self, name: str) -> Any:
        return look_up(self.__name__, name)

    def __dir__(self) -> list[str]:
        return dir(getattr(opencv, self.__name__))
