"""The files that ``tiepoint align`` writes. They replace an earlier run's only once all are made."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image

from tiepoint.cli.options import make_folder, prepare_folder
from tiepoint.devices.device import Device
from tiepoint.errors import InputError
from tiepoint.files import write_errors
from tiepoint.geometry.model import Doubles
from tiepoint.images.series import FrameName
from tiepoint.images.warp import warp
from tiepoint.pipelines.registration import Registration
from tiepoint.pipelines.stacks.pyramid import mapped
from tiepoint.plot.drift import save_drift
from tiepoint.plot.scene import shown_grey

_TABLE, _MEAN, _PREVIEW, _DRIFT = _OUTPUTS = ("transforms.csv", "mean.tif", "mean.png", "drift.png")
_FRAMES, _FRAME_NAME = "aligned", re.compile(r"\d{4,}_.*\.tif", re.DOTALL)
_LONGEST_STEM = 60
_STATUS = {"plain": "features", "refined": "refined", "correlated": "correlated"}
_COLUMNS = ["frame", "status", "inliers", "dx_px", "dy_px", "angle_deg", "scale"]
_HEADER = ",".join(_COLUMNS + [f"m{row}{column}" for row in range(3) for column in range(3)])


class Results:
    """A run's files, as they are made in a hidden folder.

    Attributes:
        aligned: How many frames after the reference have a fit.
        unrefined: How many of those have only the fit to their features.
        largest_drift: The furthest that the reference's centre has moved, in pixels.
        names: What `finish` leaves in the folder.
    """

    def __init__(self, stage: Path, interpolation: str, keep_frames: bool, device: Device) -> None:
        self._stage, self._interpolation, self._device = stage, interpolation, device
        self._keep_frames = keep_frames
        self._rows, self._motions = [_HEADER], list[list[float]]()
        self.aligned, self.unrefined, self.largest_drift = 0, 0, 0.0
        self.names = [*_OUTPUTS, *[f"{_FRAMES}/"] * keep_frames]

    def add_reference(self, name: FrameName, image: NDArray[Any]) -> None:
        """Start with frame 0."""
        self._sum, self._count = np.zeros(image.shape), np.zeros(image.shape, np.uint32)
        self._is_bytes = image.dtype == np.uint8
        self._add_row("reference", "", np.eye(3))
        self._add_image(name, image, image.dtype)

    def add(self, name: FrameName, image: NDArray[Any], found: Registration) -> None:
        """Bring the next frame onto the reference."""
        status = _STATUS[found.steps[-1]]
        self.unrefined += status == "features"
        self._add_row(status, str(found.fit.inliers.sum()), found.fit.matrix)
        back, how = np.linalg.inv(found.fit.matrix), self._interpolation
        moved = warp(
            image.astype(np.float32),
            back,
            self._sum.shape,
            fill=np.nan,
            interpolation=how,
            device=self._device,
        )
        self._add_image(name, moved, image.dtype)
        self.aligned += 1

    def add_unfitted(self) -> None:
        """Note that the next frame has no fit."""
        self._rows.append(f"{len(self._motions)},no fit" + "," * (_HEADER.count(",") - 1))
        self._motions.append([math.nan] * 3)

    def finish(self) -> None:
        """Write what sums up the frames."""
        (self._stage / _TABLE).write_text("\n".join([*self._rows, ""]), encoding="ascii")
        with np.errstate(invalid="ignore"):
            mean = (self._sum / self._count).astype(np.float32)
        _write_tiff(self._stage / _MEAN, mean)
        if self._is_bytes:
            preview = _at_depth(mean, np.dtype(np.uint8))
        else:  # as one plane, so that all channels are stretched alike
            preview = shown_grey(mean.reshape(len(mean), -1)).reshape(mean.shape)
        Image.fromarray(preview).save(self._stage / _PREVIEW, compress_level=1)
        save_drift(self._stage / _DRIFT, np.array(self._motions))

    def _add_row(self, status: str, inliers: str, matrix: Doubles) -> None:
        centre = (np.array(self._sum.shape[1::-1]) - 1) / 2
        moved, right, below = mapped(matrix, centre + np.array([[0, 0], [1, 0], [0, 1]]))
        (dx, dy), (a, c), (b, d) = moved - centre, right - moved, below - moved
        motion = [dx, dy, math.degrees(math.atan2(c - b, a + d))]
        numbers = [*motion, math.sqrt(abs(a * d - b * c))]
        cells = [f"{number:z.6f}" for number in numbers] + [f"{entry:z.10g}" for entry in matrix.flat]
        self._rows.append(",".join([str(len(self._motions)), status, inliers, *cells]))
        self._motions.append(motion)
        self.largest_drift = max(self.largest_drift, math.hypot(dx, dy))

    def _add_image(self, name: FrameName, image: NDArray[Any], dtype: np.dtype[Any]) -> None:
        seen = np.isfinite(image)
        np.add(self._sum, image, out=self._sum, where=seen)
        self._count += seen
        if self._keep_frames:
            path = self._stage / f"{name.number:04}_{name.path.stem[:_LONGEST_STEM]}.tif"
            _write_tiff(path, _at_depth(image, dtype))


@contextmanager
def staged_results(
    folder: Path, inputs: list[Path], interpolation: str, keep_frames: bool, device: Device
) -> Iterator[Results]:
    """Results that take the place of those in the folder, if the block ends without an error."""
    frames = folder / _FRAMES
    make_folder(frames if keep_frames else folder)
    earlier = [f"{_FRAMES}/{path.name}" for path in frames.glob("*") if _FRAME_NAME.fullmatch(path.name)]
    prepare_folder(folder, [*_OUTPUTS, *earlier], inputs)
    with write_errors(folder):
        _refuse_to_replace_others(
            folder, [name for name in (*_OUTPUTS, *earlier) if (folder / name).exists()]
        )
        with TemporaryDirectory(".partial", ".tiepoint-", folder) as place:
            yield (results := Results(stage := Path(place), interpolation, keep_frames, device))
            results.finish()
            for name in earlier:
                (folder / name).unlink()
            # The table goes first, as it marks the others as ours.
            for name in _OUTPUTS:
                (stage / name).replace(folder / name)
            for path in list(stage.iterdir()):
                path.replace(frames / path.name)


def _refuse_to_replace_others(folder: Path, present: list[str]) -> None:
    if present and not (_TABLE in present and (folder / _TABLE).read_bytes().startswith(_HEADER.encode())):
        raise InputError(
            f"{folder / present[0]} is not tiepoint's, and would be lost; give another folder with -o"
        )


def _at_depth(image: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Where nothing was seen, integers are 0 and floats stay NaN."""
    if dtype.kind not in "iu" or image.dtype == dtype:
        return image.astype(dtype)
    limits = np.iinfo(dtype)
    rounded: NDArray[Any] = np.rint(np.nan_to_num(image), dtype=np.float64).clip(limits.min, limits.max)
    return rounded.astype(dtype)


def _write_tiff(path: Path, image: NDArray[Any]) -> None:
    tifffile.imwrite(path, image, photometric="rgb" if image.ndim == 3 else "minisblack")
