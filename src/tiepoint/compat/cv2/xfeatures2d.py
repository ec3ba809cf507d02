"""Where OpenCV 3 keeps SIFT, and OpenCV 5 AKAZE. Other names pass through to OpenCV's contrib modules."""

from typing import Any

from tiepoint.compat.cv2 import installed
from tiepoint.compat.cv2.constants import (
    AKAZE_DESCRIPTOR_MLDB,
    AKAZE_DESCRIPTOR_MLDB_UPRIGHT,
    KAZE_DIFF_CHARBONNIER,
    KAZE_DIFF_PM_G1,
    KAZE_DIFF_PM_G2,
    KAZE_DIFF_WEICKERT,
)
from tiepoint.compat.cv2.detectors import AKAZE, SIFT

AKAZE_create = AKAZE.create
SIFT_create = SIFT.create

__all__ = [
    "AKAZE",
    "AKAZE_DESCRIPTOR_MLDB",
    "AKAZE_DESCRIPTOR_MLDB_UPRIGHT",
    "KAZE_DIFF_CHARBONNIER",
    "KAZE_DIFF_PM_G1",
    "KAZE_DIFF_PM_G2",
    "KAZE_DIFF_WEICKERT",
    "AKAZE_create",
    "SIFT_create",
]


def __getattr__(name: str) -> Any:
    if name.startswith("__"):  # with OpenCV's __path__ or __file__, this module would pose as that one
        raise AttributeError(name)
    return installed.look_up("xfeatures2d", name)
