"""Videos and stacks. The mapper reads only photos, so their frames are saved, and collected from there."""

import io
import json
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.threads import thread_count
from tiepoint.errors import InputError, TiepointError
from tiepoint.files import written_atomically
from tiepoint.images.folders import absolute, natural
from tiepoint.images.formats.video import Video
from tiepoint.images.series import Frames, StoredFrame
from tiepoint.pipelines.collection.opening import stored_names
from tiepoint.pipelines.collection.pairs import Stage
from tiepoint.pipelines.collection.photos import SOURCE_RECORD, Stamp, open_series, stamp_of
from tiepoint.read_ahead import map_ahead

_SUFFIX = ".frames"
_FRAME_NAME = re.compile(r"\d{6,}\.(jpg|png|tif)")
_JPEG_QUALITY = 95  # which loses less than a video's own compression has
_MOST_ENCODERS = 8


class _Series(NamedTuple):
    """The count of frames that a file states, and for a video, its bits."""

    length: int | None
    video_depth: int | None


class Inputs(NamedTuple):
    """The photos by their names below `folder`, and the reason for each file that gave none, or not all."""

    folder: Path
    files: dict[str, Path]
    skipped: dict[str, str]
    only_frames: bool = False


def with_frames(
    given: Inputs, frames: Path | None, step: int, database: Path, overwrite: bool, stage: Stage
) -> Inputs:
    """The inputs, with the saved frames in the place of each video or stack.

    Without a folder for `frames`, that is done only if there are no photos, whose names it would change.
    """
    target = (frames or database.parent / (database.stem + _SUFFIX)).resolve()
    files = given.files
    if _exists(target):  # frames that we saved may lie among the files
        ours = {_subfolder(target, name) for name in files}
        files = {
            name: path
            for name, path in files.items()
            if not (path.parent in ours and _FRAME_NAME.fullmatch(path.name))
        }
    series, skipped = _find_series(files, among_photos=frames is not None)
    for name, reason in skipped.items():
        if _exists(_subfolder(target, name) / SOURCE_RECORD):  # its frames would be taken for gone
            raise InputError(reason)
    if series and not (frames or overwrite) and stored_names(database, series):
        series = {}  # see `warn_of_first_pages`
    if not series:
        if step != 1 and not skipped:
            raise InputError("step is for videos and stacks; among photos, they also need --frames (frames=)")
        return given._replace(files=files)

    photos = [path for name, path in files.items() if name not in series and name not in skipped]
    folder = Path(os.path.commonpath([given.folder, target])) if photos else target
    saved: list[Path] = []
    for name, source in series.items():
        try:
            saved.extend(_saved_frames(files[name], source, _subfolder(target, name), step, overwrite, stage))
        except _UnreadableError as error:
            skipped[name] = str(error)
    files = {path.relative_to(folder).as_posix(): path for path in map(absolute, photos + saved)}
    return Inputs(folder, {name: files[name] for name in sorted(files, key=natural)}, skipped, not photos)


def warn_of_first_pages(stored: Iterable[Path]) -> None:
    """Version 0.1 stored a stack's first page as a photo. It stays, so that the database resumes as it is."""
    tiffs = (path for path in stored if path.suffix.lower() in (".tif", ".tiff"))
    if stack := next((path for path in tiffs if Frames(path).count() != 1), None):
        warnings.warn(
            f"the database has only the first page of each stack, such as {stack}; for all "
            "their frames, start afresh with --overwrite and name a folder for them with --frames",
            stacklevel=3,
        )


class _UnreadableError(Exception):
    """A series is damaged. The frames before the damage are still used."""


def _exists(path: Path) -> bool:
    """False also for a path that cannot be looked at. Writing there will say why."""
    return os.access(path, os.F_OK)


def _subfolder(target: Path, name: str) -> Path:
    """That of clip.mp4 is clip_mp4, which can lie beside it."""
    path = target / name
    return path.with_name(f"{path.stem}_{path.suffix[1:]}")


def _find_series(files: dict[str, Path], among_photos: bool) -> tuple[dict[str, _Series], dict[str, str]]:
    """The videos and stacks, and the reason for each file that will not open."""
    series, skipped = {}, {}
    for name, path in files.items():
        try:
            container = open_series(name, path)
        except InputError as error:
            skipped[name] = str(error)
            continue
        if container:  # it is not kept, since a stack holds its file open
            series[name] = _Series(container.count, container.depth if isinstance(container, Video) else None)
        elif not among_photos:
            return {}, {}
    return series, skipped


def _saved_frames(
    path: Path, source: _Series, folder: Path, step: int, overwrite: bool, stage: Stage
) -> Iterator[Path]:
    """Every `step`-th frame's file. Those that an earlier run saved are kept."""
    record = _claim(folder, path, overwrite)
    if record.get("step") == step and all((folder / name).exists() for name in record["names"]):
        yield from (folder / name for name in record["names"])
        return

    def save(frame: StoredFrame) -> Path:
        suffix, encode = _encoder(frame.read(), source.video_depth)
        if not (file := folder / f"{frame.name.number:06}{suffix}").exists():
            _write(file, encode)
        return file

    names, advance = [], stage(f"Saving the frames of {path.name}", len(range(0, source.length or 0, step)))
    try:
        with (
            closing(Frames(path, color=True).stored(step=step)) as stored,
            closing(map_ahead(save, zip(stored), min(thread_count(), _MOST_ENCODERS))) as files,
        ):
            for file in files:
                names.append(file.name)
                advance(1)
                yield file
    except InputError as error:
        raise _UnreadableError(f"{error}. Any frames before that are used") from error
    _write_record(folder, {**record, "step": step, "names": names})


def _claim(folder: Path, source: Path, overwrite: bool) -> dict[str, Any]:
    """The record of a folder that is for this source's frames, and holds no others."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        earlier = [path for path in folder.iterdir() if _FRAME_NAME.fullmatch(path.name)]
        record = json.loads(path.read_bytes()) if (path := folder / SOURCE_RECORD).exists() else {}
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", f"its {SOURCE_RECORD} is damaged")
        raise InputError(f"cannot save frames in {folder}: {reason}; name another with --frames") from error
    known = Stamp(*record["stamp"]) if record else None
    stamp = stamp_of(source, known)
    if not (known and known.digest == stamp.digest):
        if earlier and not (known and overwrite):
            remedy = "name another folder with --frames" + (", or use --overwrite" if known else "")
            raise InputError(f"{folder} holds frames that are not those of {source}; {remedy}")
        for path in earlier:
            path.unlink()
        record = {}
    if stamp != known:
        _write_record(folder, record := {**record, "stamp": stamp})
    return record


def _encoder(rgb: NDArray[Any], video_depth: int | None) -> tuple[str, Callable[[Any], Any]]:
    """A suffix, and what writes a frame to such a file. Stacks and deep grey video lose nothing."""
    from PIL import Image

    grey = np.array_equal(rgb[..., 0], rgb[..., 1]) and np.array_equal(rgb[..., 0], rgb[..., 2])
    pixels = rgb[..., 0] if grey else rgb
    if video_depth and not grey and pixels.dtype == np.uint16:  # a phone's HDR
        pixels = (pixels >> (video_depth - 8)).astype(np.uint8)
    if pixels.dtype != np.uint8:
        import tifffile

        return ".tif", lambda file: tifffile.imwrite(
            file, pixels, photometric="minisblack" if grey else "rgb"
        )
    if video_depth:
        return ".jpg", lambda file: Image.fromarray(pixels).save(file, "JPEG", quality=_JPEG_QUALITY)
    return ".png", lambda file: Image.fromarray(pixels).save(file, "PNG", compress_level=1)


def _write_record(folder: Path, record: dict[str, Any]) -> None:
    _write(folder / SOURCE_RECORD, lambda file: file.write(json.dumps(record).encode()))


def _write(path: Path, encode: Callable[[Any], Any]) -> None:
    """Encoders write to memory: given a file, they bypass its errors or word them in their own way."""
    encode(data := io.BytesIO())
    try:
        with written_atomically(path) as file:
            file.write(data.getbuffer())
    except InputError as error:  # which would pass for damage to the source
        raise TiepointError(f"{error}. The work so far is kept; make room and run again") from error
