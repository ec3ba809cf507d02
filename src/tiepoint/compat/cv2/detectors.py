"""SIFT, ORB, AKAZE and FAST, with OpenCV's options and its conventions for the fields of a keypoint."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

import tiepoint as tp
from tiepoint import checks
from tiepoint.compat.cv2 import constants as cv
from tiepoint.compat.cv2.arguments import offered, truth
from tiepoint.compat.cv2.errors import NotOfferedError
from tiepoint.compat.cv2.feature2d import Feature2D, accessors
from tiepoint.compat.cv2.objects import KeyPoints, make_keypoints
from tiepoint.errors import InputError
from tiepoint.features.akaze.tables import LAYERS
from tiepoint.features.orb.tables import PATCH_RADIUS, PATCH_SIZE

_ORB_RANKINGS = {cv.ORB_HARRIS_SCORE: "harris", cv.ORB_FAST_SCORE: "fast"}
_IS_UPRIGHT = {cv.AKAZE_DESCRIPTOR_MLDB: False, cv.AKAZE_DESCRIPTOR_MLDB_UPRIGHT: True}
_CONDUCTIVITIES = {
    cv.KAZE_DIFF_PM_G1: "g1",
    cv.KAZE_DIFF_PM_G2: "g2",
    cv.KAZE_DIFF_WEICKERT: "weickert",
    cv.KAZE_DIFF_CHARBONNIER: "charbonnier",
}


def _limit(name: str, count: int) -> int | None:
    """A count of features, where none or fewer means all."""
    return count if checks.integer(name, count) > 0 else None


def _require_defaults(detector: Feature2D, *options: str) -> None:
    for name in options:
        default = getattr(type(detector), name)
        offered(name, getattr(detector, name), {default: None}, f"only {default}")


@dataclass(frozen=True, eq=False)
class SIFT(Feature2D):
    """`tiepoint.SIFT` in OpenCV's set-up. Its upscaling is always the precise one."""

    nfeatures: int = 0
    nOctaveLayers: int = 3
    contrastThreshold: float = 0.04
    edgeThreshold: float = 10.0
    sigma: float = 1.6
    enable_precise_upscale: bool = False
    descriptor_type: int = cv.CV_32F

    getNFeatures, setNFeatures = accessors("nfeatures")
    getNOctaveLayers, setNOctaveLayers = accessors("nOctaveLayers")
    getContrastThreshold, setContrastThreshold = accessors("contrastThreshold")
    getEdgeThreshold, setEdgeThreshold = accessors("edgeThreshold")
    getSigma, setSigma = accessors("sigma")

    @classmethod
    def create(cls, *options: Any, descriptorType: int = cv.CV_32F, **named: Any) -> Self:
        """A detector. As in OpenCV, a sixth option is descriptorType if enable_precise_upscale follows."""
        if len(options) + ("enable_precise_upscale" in named) == 7:
            options, descriptorType = options[:5] + options[6:], options[5]
        return super().create(*options, descriptor_type=descriptorType, **named)

    def descriptorType(self) -> int:
        return self.descriptor_type

    def _opencv_options(self) -> tuple[Any, ...]:
        *numbers, precise, descriptor_type = super()._opencv_options()
        usual = descriptor_type == cv.CV_32F and not precise  # then any version of OpenCV will do
        return tuple(numbers) if usual else (*numbers, descriptor_type, bool(precise))

    def _make_extractor(self) -> tp.SIFT:
        offered(
            "descriptorType", self.descriptor_type, dict.fromkeys((cv.CV_32F, cv.CV_8U)), "CV_32F or CV_8U"
        )
        return tp.SIFT(
            max_features=_limit("nfeatures", self.nfeatures),
            upsample=True,
            contrast_threshold=self.contrastThreshold,
            edge_threshold=self.edgeThreshold,
            root=False,
            ranking="contrast",
            layers=checks.integer("nOctaveLayers", self.nOctaveLayers, 2, 5),
            sigma=checks.number("sigma", self.sigma),
        )

    def _keypoints(self, features: tp.Features) -> KeyPoints:
        # size = 2σ · 2^(octave + (layer + offset) / layers), with octaves from -1 and layers from 1.
        layers = self.nOctaveLayers
        steps = layers * np.log2(features.size / self.sigma)
        nearest = np.rint(steps).clip(1).astype(np.int32)
        octave, layer = np.divmod(nearest - 1, layers)
        offset = np.rint((steps - nearest + 0.5).clip(0) * 255).astype(np.int32)
        packed = (octave - 1) & 255 | (layer + 1) << 8 | offset << 16
        return make_keypoints(features.xy, features.size, features.angle, features.response, packed)


@dataclass(frozen=True, eq=False)
class ORB(Feature2D):
    """`tiepoint.ORB` in OpenCV's set-up."""

    nfeatures: int = 500
    scaleFactor: float = 1.2
    nlevels: int = 8
    edgeThreshold: int = 31
    firstLevel: int = 0
    WTA_K: int = 2
    scoreType: int = cv.ORB_HARRIS_SCORE
    patchSize: int = 31
    fastThreshold: int = 20

    getMaxFeatures, setMaxFeatures = accessors("nfeatures")
    getScaleFactor, setScaleFactor = accessors("scaleFactor")
    getNLevels, setNLevels = accessors("nlevels")
    getEdgeThreshold, setEdgeThreshold = accessors("edgeThreshold")
    getFirstLevel, setFirstLevel = accessors("firstLevel")
    getWTA_K, setWTA_K = accessors("WTA_K")
    getScoreType, setScoreType = accessors("scoreType")
    getPatchSize, setPatchSize = accessors("patchSize")
    getFastThreshold, setFastThreshold = accessors("fastThreshold")

    def _make_extractor(self) -> tp.ORB:
        _require_defaults(self, "firstLevel", "patchSize")
        return tp.ORB(
            max_features=checks.integer("nfeatures", self.nfeatures, 1),
            threshold=self.fastThreshold,
            levels=self.nlevels,
            scale_factor=ORB.scaleFactor if self.nlevels == 1 else self.scaleFactor,  # then 1 is allowed
            wta_k=self.WTA_K,
            ranking=offered("scoreType", self.scoreType, _ORB_RANKINGS, "ORB_HARRIS_SCORE or ORB_FAST_SCORE"),
            border=checks.integer("edgeThreshold", self.edgeThreshold, PATCH_RADIUS),
        )

    def _keypoints(self, features: tp.Features) -> KeyPoints:
        return make_keypoints(features.xy, features.size, features.angle, features.response, features.level)

    def _describable(
        self, points: NDArray[Any], shape: tuple[int, ...]
    ) -> tuple[NDArray[np.bool_], tp.Features]:
        """As in OpenCV, points near the border are dropped, and the octave sets the scale, not the size."""
        pixels = np.rint(points[:2].T)
        kept = ((pixels >= self.edgeThreshold) & (pixels + self.edgeThreshold < shape[::-1])).all(axis=1)
        points = points[:, kept]
        if (beyond := (points[4] < 0) | (points[4] >= self.nlevels)).any():
            # For the packed octave of a SIFT keypoint, OpenCV would build a pyramid of millions of levels.
            raise (NotOfferedError if 0 <= points[4].min() <= points[4].max() < 32 else InputError)(
                f"a keypoint has octave {points[4, beyond.argmax()]:.0f}, but nlevels is {self.nlevels}; "
                "raise nlevels, or set the octaves of another detector's keypoints to 0"
            )
        return kept, tp.Features(
            points[:2].T, size=PATCH_SIZE * self.scaleFactor ** points[4], angle=points[3]
        )


@dataclass(frozen=True, eq=False)
class AKAZE(Feature2D):
    """`tiepoint.AKAZE` in OpenCV's set-up."""

    _WHITES: ClassVar[dict[str, int]] = {"uint8": 255, "uint16": 65535, "float32": 1}

    descriptor_type: int = cv.AKAZE_DESCRIPTOR_MLDB
    descriptor_size: int = 0
    descriptor_channels: int = 3
    threshold: float = 0.001
    nOctaves: int = 4
    nOctaveLayers: int = LAYERS
    diffusivity: int = cv.KAZE_DIFF_PM_G2
    max_points: int = -1

    getDescriptorType, setDescriptorType = accessors("descriptor_type")
    getDescriptorSize, setDescriptorSize = accessors("descriptor_size")
    getDescriptorChannels, setDescriptorChannels = accessors("descriptor_channels")
    getThreshold, setThreshold = accessors("threshold")
    getNOctaves, setNOctaves = accessors("nOctaves")
    getNOctaveLayers, setNOctaveLayers = accessors("nOctaveLayers")
    getDiffusivity, setDiffusivity = accessors("diffusivity")
    getMaxPoints, setMaxPoints = accessors("max_points")

    def _make_extractor(self) -> tp.AKAZE:
        _require_defaults(self, "descriptor_size", "descriptor_channels", "nOctaves", "nOctaveLayers")
        types = "AKAZE_DESCRIPTOR_MLDB or AKAZE_DESCRIPTOR_MLDB_UPRIGHT"
        return tp.AKAZE(
            max_features=_limit("max_points", self.max_points),
            threshold=self.threshold,
            conductivity=offered("diffusivity", self.diffusivity, _CONDUCTIVITIES, "a KAZE_DIFF_ constant"),
            upright=offered("descriptor_type", self.descriptor_type, _IS_UPRIGHT, types),
        )

    def _keypoints(self, features: tp.Features) -> KeyPoints:
        octave, class_id = features.level // LAYERS, features.level
        return make_keypoints(features.xy, features.size, features.angle, features.response, octave, class_id)


@dataclass(frozen=True, eq=False)
class FastFeatureDetector(Feature2D):
    """`tiepoint.FAST`, which gives exactly OpenCV's keypoints, in its order."""

    threshold: int = 10
    nonmaxSuppression: bool = True
    type: int = cv.FAST_FEATURE_DETECTOR_TYPE_9_16

    getThreshold, setThreshold = accessors("threshold")
    getNonmaxSuppression, setNonmaxSuppression = accessors("nonmaxSuppression")
    getType, setType = accessors("type")

    def _make_extractor(self) -> tp.FAST:
        _require_defaults(self, "type")
        return tp.FAST(threshold=self.threshold, nonmax=truth("nonmaxSuppression", self.nonmaxSuppression))

    def _keypoints(self, features: tp.Features) -> KeyPoints:
        x, y = features.xy.astype(np.int64).T
        by_rows = np.argsort(y << 32 | x)
        # Without suppression OpenCV leaves the response at its default.
        scored = (np.full(len(x), -1.0), features.response[by_rows]) if self.nonmaxSuppression else ()
        return make_keypoints(features.xy[by_rows], features.size, *scored)
