"""COLMAP's models, as text or binary. Its first pixel's centre is at (0.5, 0.5)."""

import mmap
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tiepoint.cameras.camera import Camera, rays_of
from tiepoint.cameras.formats.documents import as_shape, numbers_in
from tiepoint.cameras.rig import Rig
from tiepoint.errors import InputError, naming_input
from tiepoint.tables import Row, split_rows


class _Model(NamedTuple):
    number: int
    lens: str
    focal_lengths: int
    terms: int  # the first so many of our lens's distortion


MODELS = {
    "SIMPLE_PINHOLE": _Model(0, "pinhole", 1, 0),
    "PINHOLE": _Model(1, "pinhole", 2, 0),
    "SIMPLE_RADIAL": _Model(2, "pinhole", 1, 1),
    "RADIAL": _Model(3, "pinhole", 1, 2),
    "OPENCV": _Model(4, "pinhole", 2, 4),
    "OPENCV_FISHEYE": _Model(5, "fisheye", 2, 4),
    "FULL_OPENCV": _Model(6, "pinhole", 2, 8),
    "SIMPLE_RADIAL_FISHEYE": _Model(8, "fisheye", 1, 1),
    "RADIAL_FISHEYE": _Model(9, "fisheye", 1, 2),
    "SIMPLE_FISHEYE": _Model(14, "fisheye", 1, 0),
    "FISHEYE": _Model(15, "fisheye", 2, 0),
    "EQUIRECTANGULAR": _Model(17, "equirectangular", 0, 0),
}
_NEGLIGIBLE_PIXELS = 0.5
_View = tuple[str, int, Sequence[float]]  # its name, its camera, and qw qx qy qz tx ty tz


def _model(name: str) -> _Model:
    if name not in MODELS:
        raise InputError(f"its camera model, {name}, is not one of {', '.join(MODELS)}")
    return MODELS[name]


def camera_from(name: str, width: float, height: float, parameters: Sequence[float]) -> Camera:
    """Our camera for one of COLMAP's."""
    model, shape = _model(name), as_shape(height, width)
    if len(parameters) != (count := model.focal_lengths + 2 + model.terms):
        raise InputError(f"a camera of the model {name} has {count} parameters, not {len(parameters)}")
    if model.lens == "equirectangular":
        return Camera(None, model=model.lens, shape=shape)
    cx, cy, *terms = parameters[model.focal_lengths :]
    matrix = [[parameters[0], 0, cx - 0.5], [0, parameters[model.focal_lengths - 1], cy - 0.5], [0, 0, 1]]
    return Camera(matrix, terms + [0] * (-len(terms) % 4), model.lens, shape=shape)


def parameters_of(camera: Camera, shape: tuple[int, int], preferred: str) -> tuple[str, list[float]]:
    """The preferred model if it holds the camera, or else the simplest that does, with its parameters."""
    (height, width), ((fx, _, cx), (_, fy, cy), _) = shape, camera.matrix.tolist()
    terms = [*camera.distortion.tolist(), *[0.0] * 8][:8]
    for name in (preferred, "PINHOLE", "OPENCV", "FULL_OPENCV", "OPENCV_FISHEYE", "EQUIRECTANGULAR"):
        if name not in MODELS or (model := MODELS[name]).lens != camera.model:
            continue
        if any(terms[model.terms :]) or (model.focal_lengths == 1 and fx != fy):
            continue
        parameters = [*[fx, fy][: model.focal_lengths], cx + 0.5, cy + 0.5, *terms[: model.terms]]
        parameters = parameters if model.focal_lengths else [width, height]
        pixels = np.mgrid[0 : width - 1 : 8j, 0 : height - 1 : 8j].reshape(2, -1).T
        moved = rays_of(camera_from(name, width, height, parameters), pixels) - rays_of(camera, pixels)
        if not (np.linalg.norm(moved, axis=1) * camera.focal_length > _NEGLIGIBLE_PIXELS).any():
            return name, parameters
    raise InputError("COLMAP has no skew, thin prism, tilted sensor or part of a sphere; calibrate without")


def is_model(path: Path) -> bool:
    """Whether its name tells. A list of cameras in text is known by its content, under any name."""
    return path.name in ("images.txt", "images.bin", "cameras.bin") or path.is_dir()


def lists_cameras(rows: list[Row]) -> bool:
    """Whether a line starts with a camera's number and model, and goes on with numbers."""
    starts = (" ".join(row.cells[:2]) for row in rows if not row.comment and row.numeric >= 5)
    return any(re.fullmatch(r"(?i)\d+ [a-z_]{3,}", start) for start in starts)


def read(path: Path) -> Rig:
    """A model's views in the order of their names, or if it has no list of them just its cameras."""
    if path.is_dir():
        names = ("images.bin", "images.txt", "cameras.bin", "cameras.txt")
        if (found := next((path / name for name in names if (path / name).exists()), None)) is None:
            raise InputError(f"{path} is a folder, but no COLMAP model: it has no cameras.bin or cameras.txt")
        path = found
    if path.stem == "cameras":
        return read_cameras(path)
    lenses = read_cameras(path.with_stem("cameras"))
    cameras = dict(zip(map(int, lenses.names), lenses.cameras, strict=True))
    with naming_input(path):
        views = sorted(_binary_views(path) if path.suffix == ".bin" else _text_views(path))
        for name, camera, pose in views:
            if camera not in cameras or not 0.5 < np.hypot.reduce(pose[:4]) < 2:
                raise InputError(f"{name} has an unknown camera, or a quaternion that is no rotation")
        if not views:
            return lenses
        from scipy.spatial.transform import Rotation

        numbers = np.array([view[2] for view in views])
        poses = np.dstack([Rotation.from_quat(numbers[:, [1, 2, 3, 0]]).as_matrix(), numbers[:, 4:]])
        return Rig([cameras[view[1]] for view in views], poses, names=[view[0] for view in views])


def read_cameras(path: Path) -> Rig:
    """The cameras in the order of their numbers, all at the origin."""
    rows = [] if path.suffix == ".bin" else split_rows(path)
    with naming_input(path):
        cameras = dict(_binary_cameras(path) if path.suffix == ".bin" else _text_cameras(rows))
        numbers = sorted(cameras)
        return Rig(
            [cameras[n] for n in numbers], [np.eye(3, 4)] * len(numbers), names=list(map(str, numbers))
        )


def _text_cameras(rows: list[Row]) -> Iterator[tuple[int, Camera]]:
    for row in rows:
        if not row.comment and row.numeric > 1:  # the others are titles
            number, name, *rest = row.cells[: row.width]
            values = numbers_in(f"line {row.line}", [number, *rest]).tolist()
            if len(values) < 3:
                raise InputError(f"line {row.line} must have a number, a model, a width, a height and more")
            yield int(values[0]), camera_from(name.upper(), values[1], values[2], values[3:])


def _text_views(path: Path) -> Iterator[_View]:
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        for number, line in enumerate(file, 1):
            words = line.strip().split(maxsplit=9)
            if not words or words[0].startswith("#"):
                continue
            # The line after a view's has three numbers for each of its keypoints, and may have been dropped.
            if not re.search(r"[^\d\s.eE+-]", "".join(words[9:])[:300]) and len(line.split()) % 3 == 0:
                continue
            values = numbers_in(f"line {number}, before the image's name,", words[:-1], 9).tolist()
            yield words[9], int(values[8]), values[1:8]


@contextmanager
def _mapped(path: Path) -> Iterator[mmap.mmap]:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield data
    except InputError:
        raise
    except (struct.error, ValueError, OverflowError) as error:
        raise InputError("it is cut short or damaged") from error


def _take(data: mmap.mmap, layout: str) -> tuple[Any, ...]:
    return struct.unpack(f"<{layout}", data.read(struct.calcsize(f"<{layout}")))


def _binary_cameras(path: Path) -> Iterator[tuple[int, Camera]]:
    names = {model.number: name for name, model in MODELS.items()}
    with _mapped(path) as data:
        for _ in range(*_take(data, "Q")):
            number, kind, width, height = _take(data, "IiQQ")
            model = _model(name := names.get(kind, f"number {kind}"))
            yield (
                number,
                camera_from(name, width, height, _take(data, f"{model.focal_lengths + 2 + model.terms}d")),
            )


def _binary_views(path: Path) -> Iterator[_View]:
    with _mapped(path) as data:
        for _ in range(*_take(data, "Q")):
            _, *pose, camera = _take(data, "I7dI")
            name = data.read(data.find(b"\0") + 1 - data.tell())[:-1]
            data.seek(_take(data, "Q")[0] * struct.calcsize("<ddQ"), 1)
            yield name.decode(errors="surrogateescape"), camera, pose
