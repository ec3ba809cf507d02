"""What every extractor does around its own algorithm: checks, devices, and arrays in and out."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import partial
from typing import Any, cast

import numpy as np

from tiepoint.devices.call import Call, contiguous
from tiepoint.devices.device import Array, DeviceLike
from tiepoint.errors import InputError
from tiepoint.features.algorithm import Algorithm
from tiepoint.features.columns import Points, empty_columns
from tiepoint.features.record import Features
from tiepoint.files import FilePath
from tiepoint.images.frame import ValueRange, take_frame


class Extractor(Algorithm):
    """The base of the detectors. Each is a frozen dataclass of its options."""

    def __post_init__(self) -> None:
        _ = self._settings  # checks the options

    def __reduce__(self) -> tuple[Any, ...]:
        # Only the options are pickled, so that a later version makes its own settings from them.
        return partial(type(self), **asdict(cast(Any, self))), ()

    def extract(
        self,
        image: Array,
        mask: Array | None = None,
        value_range: ValueRange | None = None,
        *,
        device: DeviceLike = "auto",
    ) -> Features:
        """Find and describe the keypoints of an image, strongest first.

        Args:
            image: (H, W) grey, or (H, W, 3 or 4) RGB or RGBA, of any real dtype.
            mask: (H, W); keypoints lie where it is not zero. Pixels outside it may be NaN.
            value_range: The values of black and white. By default (0, 255) for uint8, and otherwise the
                0.01 and 99.99 percentiles of the unmasked pixels. Give it for video, so that frames agree.
            device: "auto", "cpu", "cuda[:n]" or "opencl[:n]". All give the same result.
        """
        call = Call(device, image)
        return self._features_of(call, take_frame(call, image, mask, value_range))

    def extract_many(
        self,
        images: Iterable[Array | FilePath],
        mask: Array | None = None,
        value_range: ValueRange | None = None,
        *,
        device: DeviceLike = "auto",
    ) -> Iterator[Features]:
        """What `extract` gives for each image in turn, but sooner: decoding, copies and kernels overlap.

        Args:
            images: Arrays or files, of any shapes and from any iterable. A stack or video stands for all its
                frames, as in `read_frames`. At most 40 images are taken ahead of the results. An array may be
                overwritten once the next is asked for.
            mask: As in `extract`; one for all images.
            value_range: The same.
            device: The same.

        Raises:
            InputError: An option is bad or, after the results before it, an image cannot be used.

        Example:
            >>> image = np.random.default_rng(0).integers(0, 256, (120, 160), np.uint8)
            >>> frames = (np.roll(image, shift, axis=1) for shift in range(3))
            >>> [len(features) for features in tp.ORB(max_features=50).extract_many(frames)]
            [50, 50, 50]
        """
        from tiepoint.features.many import extract_many  # slow to import, with its readers and threads

        return extract_many(self, images, mask, value_range, device)

    def describe(
        self,
        image: Array,
        features: Features,
        mask: Array | None = None,
        value_range: ValueRange | None = None,
        *,
        device: DeviceLike = "auto",
    ) -> Features:
        """Describe given points at their own position, size and angle: a row for each, in their order.

        The image is mirrored beyond its borders. `mask` drops no point: as in `extract`, it says which
        pixels set the value range and must be finite.
        """
        if not isinstance(features, Features):
            raise InputError(
                f"features must be Features, not {type(features).__name__}; wrap points as Features(xy)"
            )
        call = Call(device, image)
        frame = take_frame(call, image, mask, value_range)
        if len(features) and min(frame.shape) < 2:
            raise InputError(
                f"an image of shape {frame.shape} has nothing to describe; it needs 2 x 2 pixels"
            )
        given = (features.xy, features.size, features.angle, features.response, features.level)
        columns = [call.take("features", column).copy() for column in given]
        if len(features):
            descriptors = self._describe(
                call, frame, Points(*(contiguous(column, np.float32) for column in columns[:3]))
            )
        else:
            descriptors = empty_columns(0, self.descriptor_size)[-1]
        return self._features(call, frame, [*columns, descriptors])
