"""The installed OpenCV, if there is one. It lends its record types and the names that tiepoint lacks."""

import importlib
from functools import reduce
from types import ModuleType
from typing import Any

opencv: ModuleType | None
try:
    opencv = importlib.import_module("cv2")
except ImportError as failure:
    opencv, _why_not = None, str(failure)


def look_up(*path: str) -> Any:
    """What OpenCV has at a path of attributes."""
    if opencv is None:
        raise AttributeError(
            f"tiepoint has no cv2.{'.'.join(path)} of its own, and OpenCV cannot be imported ({_why_not}); "
            "pip install opencv-python-headless"
        )
    return reduce(getattr, path, opencv)
