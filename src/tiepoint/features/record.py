"""`Features`: keypoints with their descriptors, and their file format."""

import math
import operator
import os
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from tiepoint import checks
from tiepoint.devices.call import Call, array_module, as_array, contiguous, to_host
from tiepoint.devices.device import Array
from tiepoint.errors import InputError
from tiepoint.files import FilePath, as_path, written_atomically
from tiepoint.images.frame import MAX_PIXELS
from tiepoint.primitives.points import as_points, require_finite

METRICS = ("l2", "l1", "cosine", "hamming", "hamming2")
POOLED = "tilted "
"""How the `kind` of features starts if they hold one point several times, from several views."""

_FORMAT = "tiepoint.features"
_VERSION = 1
_COLUMNS = {"size": np.float32, "angle": np.float32, "response": np.float32, "level": np.int32}
_ARRAYS = ("xy", *_COLUMNS, "descriptors")
_LABELS = ("kind", "metric", "image_shape")
# `save` does not compress, and a user who does gains far less than this factor.
_MOST_EXPANSION = 100


@dataclass(frozen=True, eq=False, repr=False)
class Features:
    """Keypoints of one image, a row each, as NumPy arrays or as the kind of array that the image was.

    Extractors make them; ``Features(xy, ...)`` wraps points from elsewhere, and columns left out are 0.
    ``features[rows]`` takes a subset by indices, a slice or a boolean mask.

    Attributes:
        xy: (N, 2) float32 positions in pixels, (0, 0) at the centre of the first pixel.
        size: (N,) float32 diameters in pixels; 0 means the finest scale of whatever describes them.
        angle: (N,) float32 degrees clockwise from +x.
        response: (N,) float32 scores by which the points were selected.
        level: (N,) int32 pyramid levels, 0 being the finest.
        descriptors: (N, D), or None.
        kind: What made the descriptors, such as "sift". Only features of one kind can be matched.
        metric: The descriptors' distance, such as "l2", or None.
        image_shape: The image's (height, width), or None.

    Example:
        >>> len(Features([[10, 20], [30.5, 40]], size=8)[1:])
        1
    """

    xy: Array
    _: KW_ONLY
    size: Array = 0
    angle: Array = 0
    response: Array = 0
    level: Array = 0
    descriptors: Array | None = None
    kind: str = "custom"
    metric: str | None = None
    image_shape: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        xy = as_points("xy", self.xy)
        arrays = {"xy": contiguous(xy, np.float32)}
        for name, dtype in _COLUMNS.items():
            column = as_array(name, getattr(self, name))
            if column.shape not in ((), (len(xy),)):
                raise InputError(f"{name} must be one number or one for each of the {len(xy)} points")
            column = array_module(column).broadcast_to(column, (len(xy),))
            with np.errstate(invalid="ignore"):
                arrays[name] = contiguous(column, dtype)
            if dtype is np.int32 and (changed := arrays[name] != column).any():
                raise InputError(f"{name} is not a whole number of 32 bits in row {int(changed.argmax())}")
        for name, array in arrays.items():
            require_finite(name, array)
        if self.descriptors is not None:
            arrays["descriptors"] = as_array("descriptors", self.descriptors)
            if arrays["descriptors"].ndim != 2 or len(arrays["descriptors"]) != len(xy):
                shape = arrays["descriptors"].shape
                raise InputError(f"descriptors must have a row for each of the {len(xy)} points, not {shape}")
        call = Call("cpu", self.xy, self.descriptors)
        vars(self).update({name: call.give(array.copy()) for name, array in arrays.items()})
        self._check_labels()

    def _check_labels(self) -> None:
        if not isinstance(self.kind, str):
            raise InputError(f"kind must be a name, not {self.kind!r}")
        if self.metric is not None:
            checks.choice("metric", self.metric, METRICS)
        if self.image_shape is not None:
            vars(self)["image_shape"] = checks.shape("image_shape", self.image_shape, MAX_PIXELS)

    def __len__(self) -> int:
        return len(self.xy)

    def __repr__(self) -> str:
        return f"<Features: {len(self)} {self.kind} points>"

    def __getitem__(self, rows: Any) -> "Features":
        chosen = chosen_rows(rows, len(self), "features")
        arrays = {name: array[chosen] for name in _ARRAYS if (array := getattr(self, name)) is not None}
        return trusted_features(**{**vars(self), **arrays})

    def save(self, path: FilePath) -> None:
        """Write an ``.npz`` file at exactly this path. An earlier file stays whole until the new one is."""
        contents: dict[str, Any] = {
            name: to_host(value) for name, value in vars(self).items() if value is not None
        }
        # Last, so that a directory which damage has cut short lacks them.
        contents |= {"version": _VERSION, "format": _FORMAT}
        with written_atomically(path) as file:
            np.savez(file, **contents)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read a file that `save` wrote, as NumPy arrays. Nothing in it is unpickled."""
        path = as_path("path", path)
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                if (claimed := _claimed_bytes(archive)) > _MOST_EXPANSION * os.fstat(file.fileno()).st_size:
                    raise ValueError(f"it is damaged: too short to hold the {claimed:,} bytes that it claims")
                if "format" not in archive or str(archive["format"]) != _FORMAT:
                    raise ValueError("it was not written by Features.save")
                if (version := operator.index(archive["version"])) > _VERSION:
                    raise ValueError(f"its format is version {version}, which needs a newer tiepoint")
                # Reading every member checks its name, which if damaged would pass for a field left out.
                stored = dict(archive)
            fields: dict[str, Any] = {name: stored[name] for name in ("xy", *_COLUMNS)}
            labels = {name: stored[name].tolist() for name in _LABELS if name in stored}
            return cls(**fields, **labels, descriptors=stored.get("descriptors"))
        except Exception as error:  # zipfile and NumPy raise a dozen kinds for a damaged file
            reason = getattr(error, "strerror", None) or error
            raise InputError(f"cannot read features from {path}: {reason}") from error


def _claimed_bytes(archive: Any) -> int:
    """The size of an archive's arrays by their headers, which NumPy would allocate on trust."""
    total = 0
    for name in archive.zip.namelist():
        with archive.zip.open(name) as member:
            np.lib.format.read_magic(member)
            shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        # Even rows without columns take memory as a list.
        total += math.prod(max(abs(side), 1) for side in shape) * max(dtype.itemsize, 1)
    return total


class RowError(InputError, IndexError):
    """Rows that a record does not have. As an IndexError it also ends a ``for`` loop over them."""


def chosen_rows(rows: Any, count: int, noun: str) -> Any:
    """The numbers of the rows, among `count`, that indices, a slice or a boolean mask stand for."""
    try:
        if not isinstance(rows, slice):
            rows = to_host(rows)
            rows = np.atleast_1d(rows if rows.size else rows.astype(np.int64))
        chosen = np.arange(count)[rows]
    except (IndexError, TypeError, ValueError) as error:
        raise RowError(f"cannot take those rows of {count} {noun}: {error}") from error
    if chosen.ndim != 1:
        raise RowError("rows must be a list of indices, a slice or a boolean mask")
    return chosen


def trusted_features(record: type[Features] = Features, /, **fields: Any) -> Features:
    """Features from every field, already in its final form. Checking would cost more than a GPU's work."""
    features = object.__new__(record)
    vars(features).update(fields)
    return features
