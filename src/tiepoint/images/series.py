"""Reading a series of frames as it is stored: in a video, a stack, a folder or a list of files."""

import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from tiepoint import checks
from tiepoint.devices.threads import thread_count
from tiepoint.errors import InputError
from tiepoint.files import FilePath, as_path
from tiepoint.images.folders import image_files
from tiepoint.images.formats import open_container
from tiepoint.images.formats.pixels import Options, read_errors
from tiepoint.read_ahead import map_ahead

# Each holds a whole image.
_MOST_DECODERS = 8


def read_frames(
    source: FilePath | Iterable[FilePath],
    *,
    start: int = 0,
    stop: int | None = None,
    step: int = 1,
    channel: int | None = None,
    color: bool = False,
) -> Iterator[NDArray[Any]]:
    """Read the frames of a video, a stack, a folder or a list of files, a few ahead of their use.

    Each frame is as `read_image` gives it: upright, and at the file's depth. Memory does not grow with the
    series. Video needs the ``video`` extra.

    Args:
        source: A file or folder, or a list of them in the order wanted. A folder gives its images in natural
            order (frame2 before frame10). A stack or video gives all its frames, but no thumbnails.
        start: The number of the first frame to read, counted from 0 through the whole series.
        stop: The number of the frame before which to stop, or None for the end.
        step: Read every so many frames.
        channel: Read only this channel, counted from 0. A stack with several needs it. In a colour file,
            0, 1 and 2 are red, green and blue.
        color: Give (H, W, 3) RGB in place of (H, W) grey.

    Returns:
        An iterator of arrays. A frame that cannot be read raises InputError in its turn, and so does a stack
        that has both times and depths.

    Example:
        >>> from matplotlib.cbook import get_sample_data
        >>> photo = get_sample_data("grace_hopper.jpg", asfileobj=False)
        >>> [frame.shape for frame in read_frames([photo] * 5, step=3, color=True)]
        [(600, 512, 3), (600, 512, 3)]
    """
    named = Frames(source, channel=channel, color=color).read(start, stop, step)

    def images() -> Iterator[NDArray[Any]]:
        with closing(named):
            yield from (image for _, image in named)

    return images()


class FrameName(NamedTuple):
    """Which frame of a series this is. As text, it is the path and the place.

    Attributes:
        path: Its file.
        place: Where in the file it is, such as "page 3" or "frame 2", or "" if it is the only one.
        number: Its number in the whole series, from 0.
    """

    path: Path
    place: str
    number: int

    def __str__(self) -> str:
        return self.within(self.path)

    def within(self, label: object) -> str:
        """The place after a label for the file, such as its bare name."""
        return f"{label}, {self.place}" if self.place else str(label)


class StoredFrame(NamedTuple):
    """A frame that has been found, and may not be decoded yet."""

    name: FrameName
    decode: Callable[[], NDArray[Any]]

    def read(self) -> NDArray[Any]:
        """The image, or an InputError that names the file and the place. Any thread may call this."""
        with read_errors(self.name):
            return self.decode()


class Frames:
    """A series as `read_frames` takes it, with each frame's name. Making one opens no file.

    Attributes:
        files: The files in order, with folders replaced by their images.
    """

    def __init__(
        self, source: FilePath | Iterable[FilePath], *, channel: int | None = None, color: bool = False
    ) -> None:
        channel = None if channel is None else checks.integer("channel", channel, 0)
        self._options = Options(True, checks.flag("color", color), channel)
        if color and channel is not None:
            raise InputError("channel picks one channel and color=True asks for three; give only one of them")
        several = checks.is_iterable(source) and not isinstance(source, str | bytes | os.PathLike)
        given: Any = source if several else [source]
        paths = [as_path("each of source" if several else "source", path) for path in given]
        self.files: list[Path] = []
        for path in paths:
            with read_errors(path):
                self.files += image_files([path]) if path.is_dir() else [path]

    def count(self) -> int | None:
        """The number of frames by the files' headers, or None if a video does not state its own.

        What a video states may be a little off. A file that cannot be opened counts as one frame.
        """
        total = 0
        for path in self.files:
            try:
                with read_errors(path):
                    count = open_container(path, self._options).count
            except InputError:  # reading it will say why
                count = 1
            if count is None:
                return None
            total += count
        return total

    def stored(
        self, start: int = 0, stop: int | None = None, step: int = 1
    ) -> Generator[StoredFrame, None, None]:
        """The frames, for a caller with threads of its own. Of those left out, only a video's are decoded."""
        start, step = checks.integer("start", start, 0), checks.integer("step", step, 1)
        return self._stored(
            range(start, sys.maxsize if stop is None else checks.integer("stop", stop, 0), step)
        )

    def read(
        self, start: int = 0, stop: int | None = None, step: int = 1
    ) -> Generator[tuple[FrameName, NDArray[Any]], None, None]:
        """Each frame's name and image, while threads decode the next ones."""
        stored = self.stored(start, stop, step)

        def decoded() -> Generator[tuple[FrameName, NDArray[Any]], None, None]:
            with closing(stored):
                threads = min(thread_count(), _MOST_DECODERS)
                yield from map_ahead(lambda frame: (frame.name, frame.read()), zip(stored), threads)

        return decoded()

    def _stored(self, wanted: range) -> Generator[StoredFrame, None, None]:
        before = 0
        for path in self.files:
            if not wanted:
                return
            with read_errors(path):
                container = open_container(path, self._options)
                here = range(wanted.start - before, wanted.stop - before, wanted.step)
                with closing(container.pages(here)) as pages:
                    for place, decode in pages:
                        yield StoredFrame(FrameName(path, place, wanted.start), decode)
                        wanted = wanted[1:]
            before += container.count or 0
