"""OpenCV's features, matching, fits and flow, computed by tiepoint: ``from tiepoint.compat import cv2``.

The names listed here keep OpenCV's signatures and results, and work without it. Every other name passes
through to the installed OpenCV. So does a call with an option that tiepoint lacks, with one warning.

Example:
    >>> from tiepoint.compat import cv2
    >>> image = np.random.default_rng(0).integers(0, 256, (120, 160), np.uint8)
    >>> keypoints, descriptors = cv2.ORB_create(100).detectAndCompute(image, None)
    >>> len(cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(descriptors, descriptors))
    100
"""

from typing import Any

from tiepoint.compat.cv2 import constants, installed, xfeatures2d
from tiepoint.compat.cv2.constants import *  # noqa: F403
from tiepoint.compat.cv2.detectors import AKAZE, ORB, SIFT, FastFeatureDetector
from tiepoint.compat.cv2.errors import error
from tiepoint.compat.cv2.essential import findEssentialMat
from tiepoint.compat.cv2.feature2d import Feature2D
from tiepoint.compat.cv2.fits import (
    estimateAffine2D,
    estimateAffinePartial2D,
    findFundamentalMat,
    findHomography,
)
from tiepoint.compat.cv2.matchers import BFMatcher, DescriptorMatcher
from tiepoint.compat.cv2.objects import DMatch, KeyPoint
from tiepoint.compat.cv2.optical_flow import calcOpticalFlowPyrLK, goodFeaturesToTrack
from tiepoint.compat.cv2.pnp import solvePnPRansac
from tiepoint.compat.cv2.projective import triangulatePoints
from tiepoint.compat.cv2.recovery import recoverPose
from tiepoint.compat.cv2.templates import matchTemplate

AKAZE_create = AKAZE.create
BFMatcher_create = BFMatcher.create
DescriptorMatcher_create = DescriptorMatcher.create
FastFeatureDetector_create = FastFeatureDetector.create
ORB_create = ORB.create
SIFT_create = SIFT.create

__all__ = [
    "AKAZE",
    "ORB",
    "SIFT",
    "AKAZE_create",
    "BFMatcher",
    "BFMatcher_create",
    "DMatch",
    "DescriptorMatcher",
    "DescriptorMatcher_create",
    "FastFeatureDetector",
    "FastFeatureDetector_create",
    "Feature2D",
    "KeyPoint",
    "ORB_create",
    "SIFT_create",
    "calcOpticalFlowPyrLK",
    "error",
    "estimateAffine2D",
    "estimateAffinePartial2D",
    "findEssentialMat",
    "findFundamentalMat",
    "findHomography",
    "goodFeaturesToTrack",
    "matchTemplate",
    "recoverPose",
    "solvePnPRansac",
    "triangulatePoints",
    "xfeatures2d",
]
__all__ += [name for name in vars(constants) if name[0].isupper()]
installed.alias_modules(__name__)


def __getattr__(name: str) -> Any:
    return installed.look_up(name)


def __dir__() -> list[str]:
    return sorted({*__all__, *getattr(installed.opencv, "__dict__", ())})
