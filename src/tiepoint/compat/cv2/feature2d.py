"""`Feature2D`: OpenCV's methods of a detector, around one of tiepoint's extractors."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import astuple, replace
from functools import partial, wraps
from itertools import compress
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from tiepoint.compat.cv2 import installed
from tiepoint.compat.cv2.arguments import grey, optional_array, required_image, truth, written_to
from tiepoint.compat.cv2.constants import CV_8U, CV_32F, NORM_HAMMING, NORM_HAMMING2, NORM_L2
from tiepoint.compat.cv2.errors import NotOfferedError, raising_cv2_error
from tiepoint.compat.cv2.handover import hand_over, like_opencv
from tiepoint.compat.cv2.objects import KeyPoints, read_keypoints
from tiepoint.devices.call import Call
from tiepoint.errors import InputError
from tiepoint.features.extractor import Extractor
from tiepoint.features.record import Features
from tiepoint.images.frame import Frame, ValueRange, take_frame

Descriptors = NDArray[Any] | None


def accessors(option: str) -> tuple[Callable[[Any], Any], Callable[[Any, Any], None]]:
    """The getter and the setter of an option. A value that is refused leaves the detector as it was."""

    def getter(self: Any) -> Any:
        return getattr(self, option)

    def setter(self: Any, value: Any, /) -> None:
        object.__setattr__(self, "__dict__", vars(replace(self, **{option: value})))

    return getter, setter


def _offered_only(method: Callable[..., Any]) -> Callable[..., Any]:
    """A method that OpenCV's own detector answers if tiepoint lacks one of the options."""
    ours = like_opencv(method)

    @wraps(method)
    def call(self: "Feature2D", *arguments: Any, **named: Any) -> Any:
        if "_extractor" in vars(self):
            return ours(self, *arguments, **named)
        return getattr(self._opencvs_own(), method.__name__)(*arguments, **named)

    return call


class Feature2D(ABC):
    """The base of the detectors. A subclass is a frozen dataclass of OpenCV's options, in their order."""

    # The value of white in each type of image that OpenCV's detector takes.
    _WHITES: ClassVar[dict[str, int]] = {"uint8": 255}
    _extractor: Extractor

    @abstractmethod
    def _make_extractor(self) -> Extractor:
        """The extractor that the options stand for."""

    @abstractmethod
    def _keypoints(self, features: Features) -> KeyPoints:
        """Features as OpenCV reports them."""

    def _describable(
        self, points: NDArray[Any], shape: tuple[int, ...]
    ) -> tuple[NDArray[np.bool_], Features]:
        """Which of the points from `read_keypoints` get a descriptor, and those as features."""
        return np.ones(points.shape[1], bool), Features(points[:2].T, size=points[2], angle=points[3])

    @raising_cv2_error
    def __post_init__(self) -> None:
        try:
            vars(self)["_extractor"] = self._make_extractor()
        except InputError as reason:
            if not all(isinstance(option, Real | np.bool_) for option in vars(self).values()):
                raise
            hand_over(type(self).__name__, reason, self._opencvs_own)

    def _opencvs_own(self) -> Any:
        """OpenCV's detector with the same options."""
        name = f"{type(self).__name__}_create"
        for module in (installed.opencv, getattr(installed.opencv, "xfeatures2d", None)):
            if hasattr(module, name):
                return getattr(module, name)(*self._opencv_options())
        raise InputError(f"this needs OpenCV's own {name}; pip install opencv-contrib-python-headless")

    def _opencv_options(self) -> tuple[Any, ...]:
        return astuple(self)  # type: ignore[call-overload, no-any-return]

    @classmethod
    def create(cls, *options: Any, **named: Any) -> Self:
        """A detector with the given options."""
        return cls(*options, **named)

    @_offered_only
    def detect(self, image: Any = None, mask: Any = None, *, images: Any = None, masks: Any = None) -> Any:
        """The keypoints of an image, where the mask is not zero. For a list of images, those of each."""
        if images is not None or isinstance(image, list | tuple):
            batch = _paired("masks", image if images is None else images, mask if masks is None else masks)
            return tuple(self.detect(*pair) for pair in batch)
        if optional_array("image", image) is None:
            return ()
        return self._keypoints(self._extractor._keypoints_of(*self._frame(image, mask)))

    @_offered_only
    def compute(
        self, image: Any = None, keypoints: Any = None, descriptors: Any = None, *, images: Any = None
    ) -> tuple[Any, Any]:
        """The keypoints that can be described, and their descriptors. For a list of images, those of each."""
        if images is not None or isinstance(image, list | tuple):
            batch = _paired("keypoints", image if images is None else images, keypoints)
            results = [self.compute(*pair) for pair in batch]
            return tuple(points for points, _ in results), tuple(rows for _, rows in results)
        self._require_descriptors()
        pixels, value_range = self._grey(image)
        keypoints, points = read_keypoints(keypoints)
        kept, features = self._describable(points, pixels.shape)
        features = self._extractor.describe(pixels, features, None, value_range)
        return tuple(compress(keypoints, kept.tolist())), self._descriptors(features, descriptors)

    @_offered_only
    def detectAndCompute(
        self, image: Any, mask: Any = None, descriptors: Any = None, useProvidedKeypoints: bool = False
    ) -> tuple[KeyPoints, Descriptors]:
        """The keypoints of an image, and their descriptors: a row for each, or None if there are none."""
        if truth("useProvidedKeypoints", useProvidedKeypoints):
            raise NotOfferedError("useProvidedKeypoints has no keypoints; call compute(image, keypoints)")
        self._require_descriptors()
        features = self._extractor._features_of(*self._frame(image, mask))
        return self._keypoints(features), self._descriptors(features, descriptors)

    @_offered_only
    def descriptorSize(self) -> int:
        """The columns of the descriptors."""
        return self._extractor.descriptor_size

    @_offered_only
    def descriptorType(self) -> int:
        """The type of the descriptors: CV_8U or CV_32F."""
        return CV_32F if self.defaultNorm() == NORM_L2 else CV_8U

    @_offered_only
    def defaultNorm(self) -> int:
        """The normType under which to match the descriptors."""
        return {"hamming": NORM_HAMMING, "hamming2": NORM_HAMMING2}.get(self._extractor.metric or "", NORM_L2)

    def getDefaultName(self) -> str:
        """Such as "Feature2D.SIFT"."""
        return f"Feature2D.{type(self).__name__}"

    def __getattr__(self, name: str) -> Any:
        if name not in ("clear", "empty", "read", "save", "write"):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return partial(self._by_opencv, name)

    @raising_cv2_error
    def _by_opencv(self, name: str, *arguments: Any, **named: Any) -> Any:
        """One of the methods that store and load options in OpenCV's files."""
        twin = hand_over(name, NotOfferedError(f"tiepoint's detectors have no {name}"), self._opencvs_own)
        result = getattr(twin, name)(*arguments, **named)
        for setter in dir(self) if name == "read" else ():
            if setter.startswith("set"):
                getattr(self, setter)(getattr(twin, f"g{setter[1:]}")())
        return result

    def _require_descriptors(self) -> None:
        if not self._extractor.descriptor_size:
            raise InputError(
                f"{type(self).__name__} makes no descriptors; give its keypoints to ORB's compute"
            )

    def _grey(self, image: Any) -> tuple[NDArray[Any], ValueRange]:
        pixels = required_image("image", image)
        if pixels.dtype.name not in self._WHITES:
            raise InputError(
                f"image must be {' or '.join(self._WHITES)}, not {pixels.dtype}; "
                "convert it, or use tiepoint's own extractors, which take any type"
            )
        return grey(pixels), (0, self._WHITES[pixels.dtype.name])

    def _frame(self, image: Any, mask: Any) -> tuple[Call, Frame]:
        pixels, value_range = self._grey(image)
        mask = optional_array("mask", mask)
        mask = mask[..., 0] if mask is not None and mask.shape[2:] == (1,) else mask
        call = Call("auto", pixels)
        return call, take_frame(call, pixels, mask, value_range)

    def _descriptors(self, features: Features, output: Any) -> Descriptors:
        if features.descriptors is None or not len(features):
            return None
        dtype = np.float32 if self.descriptorType() == CV_32F else np.uint8
        return written_to(output, features.descriptors.astype(dtype, copy=False))


def _paired(name: str, images: Any, others: Any) -> "zip[tuple[Any, Any]]":
    if others is None or not len(others):
        others = [None] * len(images)
    if len(others) != len(images):
        raise InputError(f"{name} must have an entry for each of the {len(images)} images, not {len(others)}")
    return zip(images, others, strict=True)
