"""The frames that ``tiepoint track`` reads."""

import hashlib
import json
import os
from collections import deque
from collections.abc import Iterator
from functools import partial
from glob import glob
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.errors import InputError
from tiepoint.images.folders import absolute, has_image_suffix, image_files, natural
from tiepoint.images.series import FrameName, Frames, StoredFrame


class Series:
    """The reference and then the frames, each a file, a page of a stack or a frame of a video.

    Attributes:
        reference: The first image.
        reference_name: Its name.
    """

    def __init__(
        self, reference: Path, frames: list[Path], mask: Path | None = None, channel: int | None = None
    ) -> None:
        # A folder, or a pattern such as *.tif, often takes in the mask and the reference too.
        first, later = (
            [path for path in image_files(paths) if not mask or path.resolve() != mask.resolve()]
            for paths in ([reference], frames)
        )
        if not first:
            raise InputError(
                f"{reference} is the mask; name the reference first, and the mask only with --mask"
            )
        taken = {path.resolve() for path in first}
        self.files = first + ([path for path in later if path.resolve() not in taken] or later)
        self._frames, self.channel = Frames(self.files, channel=channel), channel
        self._names_differ = len({path.name for path in self.files}) == len(self.files)
        stored = self._frames.stored(stop=2)
        self._first = next(stored)
        self.reference, self.reference_name = self._first.read(), self._label(self._first.name)
        if next(stored, None) is None:
            raise InputError(f"{reference} is only one image; name the frames after it")

    def count(self) -> int | None:
        """The frames after the reference, if the files say. This opens each of them."""
        total = self._frames.count()
        return total and total - 1

    def names(self) -> Iterator[str]:
        """Those of the frames after the reference."""
        return (self._label(frame.name) for frame in self._frames.stored(1))

    def read(self, skipped: int, names: deque[str]) -> Iterator[StoredFrame]:
        """The reference, and the frames after the skipped ones, decoded ahead. Their names join `names`."""
        yield self._first._replace(decode=partial(np.asarray, self.reference))
        for name, image in self._frames.read(1 + skipped):
            names.append(self._label(name))
            yield StoredFrame(name, partial(np.asarray, image))

    def fingerprint(self, settings: dict[str, Any], *arrays: NDArray[Any] | None) -> bytes:
        """What two runs share only if they have the same files, unchanged, and these settings and arrays."""
        stamps = [(str(absolute(path)), (now := path.stat()).st_size, now.st_mtime_ns) for path in self.files]
        digest = hashlib.sha256(json.dumps([settings, stamps]).encode())
        for array in (self.reference, *arrays):
            digest.update(b"" if array is None else array.tobytes())
        return digest.digest()

    def _label(self, name: FrameName) -> str:
        return name.within(name.path.name if self._names_differ else name.path.as_posix())


def right_series(given: list[Path], left: Series) -> Series:
    """The frames of --right. A name that no file has may be a pattern, as an option takes only one word."""
    paths = [
        one
        for path in given
        for one in sorted(map(Path, [] if os.path.lexists(path) else glob(str(path))), key=natural) or [path]  # noqa: PTH207
    ]
    image_files(paths)  # checks that they are there
    remedy = "give --right a folder, a stack, a video, or a pattern in quotes such as '*_1.tif'"
    if len(paths) == 1 < len(left.files) and has_image_suffix(paths[0].name) and Frames(paths).count() == 1:
        raise InputError(f"--right {paths[0]} is only one image; {remedy}")
    right = Series(paths[0], paths[1:], channel=left.channel)
    for path in {path.resolve() for path in left.files} & {path.resolve() for path in right.files}:
        raise InputError(f"{path.name} is among the frames of both cameras; name each camera's alone")
    if 1 < len(left.files) != len(right.files) > 1 and left.count() != right.count():
        raise InputError(
            f"the left camera has {len(left.files):,} files and the right {len(right.files):,}; {remedy}"
        )
    return right
