"""The pages of a TIFF: finding them, leaving out thumbnails, and reading any one without the others."""

import math
import struct
import weakref
from collections.abc import Generator, Iterable, Iterator
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO

from tiepoint.images.formats.pixels import RAW, Options, Page, Pixels, chosen_channel, quietly
from tiepoint.images.formats.tiff import count_bands, read_page
from tiepoint.images.formats.tiff_axes import declared_axes, layout_of, ome_layout

# The tags that say what a page is for, and their values for a thumbnail, an overview or a mask.
_NEW_TYPE_TAG, _REDUCED_OR_MASK = 254, 0b101
_OLD_TYPE_TAG, _REDUCED = 255, 2
_INTEGERS = {3: "H", 4: "I", 16: "Q"}
_MOST_TAGS = 4096
_DNG_TAG = 50706
# Stands for the directory at which a file breaks off.
_LOST = -1


def read(file: BinaryIO, options: Options) -> Pixels:
    """The file's first image that is no thumbnail."""
    with quietly("tifffile"), _open(file) as tiff:
        return read_page(_page_at(tiff, next(_directories(tiff))), file, options)


class Stack:
    """The frames of a TIFF. The file stays open until this, and every page that it gave, is dropped."""

    def __init__(self, path: Path, options: Options) -> None:
        self._file = path.open("rb")
        weakref.finalize(self, self._file.close)
        with quietly("tifffile") as remarks:
            self._tiff = tiff = _open(self._file)
            tiff.filehandle.set_lock(True)
            self._offsets = offsets = list(_directories(tiff))
            first = _page_at(tiff, offsets[0])
            # OME's description, which tells channels from frames, is last in the file, and so lost first.
            if len(offsets) > 1 and any("TiffTag 270 " in remark.getMessage() for remark in remarks):
                raise ValueError("it is damaged or truncated: the description of its pages is missing")
            axes = declared_axes(tiff, first)
            declared = math.prod(size for _, size in axes)
            self._end_to_end = _count_end_to_end(first, declared) if offsets[1:] in ([], [_LOST]) else 0
            self._stored = stored = self._end_to_end or len(offsets)
            layout = ome_layout(first.description, stored, options.channel) if first.is_ome else None
        self._pages, channels = layout or layout_of(axes, stored, options.channel)
        broken = stored < declared if self._end_to_end else offsets[-1] == _LOST
        if broken and stored - 1 not in self._pages:
            self._pages = [*self._pages, stored - 1]  # so that the damage shows, whatever the channel
        if channels == 1 and (bands := count_bands(first)) > 1:
            chosen_channel(options.channel, bands)
        self._options = options._replace(channel=None) if channels > 1 else options
        self.count = len(self._pages)

    def pages(self, numbers: Iterable[int]) -> Generator[Page, None, None]:
        """The frames with these numbers."""
        for number in takewhile(lambda number: number < self.count, numbers):
            page = self._pages[number]
            yield f"page {page + 1}" if self._stored > 1 else "", partial(self._read, page)

    def _read(self, number: int) -> Pixels:
        with quietly("tifffile"):
            page = _page_at(self._tiff, self._offsets[0 if self._end_to_end else number])
            if self._end_to_end:
                page.dataoffsets = tuple(offset + number * page.nbytes for offset in page.dataoffsets)
            return read_page(page, self._file, self._options)


def _count_end_to_end(first: Any, declared: int) -> int:
    """How many pages share the only directory, as MetaMorph writes them, and ImageJ past 4 GB; or 0."""
    if declared < 2 or not first.is_final or not first.nbytes:
        return 0
    room = int(first.parent.filehandle.size - first.dataoffsets[0]) // int(first.nbytes)
    # A page that was cut out of a stack may keep the stack's description, but has no room for a second.
    return min(declared, room + 1) if room > 1 else 0


def _open(file: BinaryIO) -> Any:
    import tifffile

    try:
        tiff: Any = tifffile.TiffFile(file)
        first = tiff.pages.first
    except (tifffile.TiffFileError, IndexError, struct.error) as error:
        raise ValueError("it is damaged or truncated: its first page cannot be found") from error
    # In a raw file, the first page is a preview.
    if _DNG_TAG in first.tags or (first.is_reduced and first.subifds and not first.is_ome):
        raise ValueError(RAW)
    return tiff


def _page_at(tiff: Any, offset: int) -> Any:
    import tifffile

    if offset == _LOST:
        raise ValueError("it is damaged or truncated: the file breaks off before this page")
    with tiff.filehandle.lock:
        tiff.filehandle.seek(offset)
        return tifffile.TiffPage(tiff, int(offset != tiff.pages.first.offset))


def _directories(tiff: Any) -> Iterator[int]:
    """Where the directory of each full image starts, and `_LOST` if the file breaks off.

    tifffile's own list ends at such a break without an error, and parses every tag to tell a thumbnail.
    """
    file, form = tiff.filehandle, tiff.tiff
    seen: set[int] = set()
    offset, reduced = tiff.pages.first.offset, []
    while offset and offset not in seen:
        try:
            file.seek(min(offset, file.size))
            (count,) = struct.unpack(form.tagnoformat, file.read(form.tagnosize))
            data = file.read(min(count, _MOST_TAGS) * form.tagsize + form.offsetsize)
            (following,) = struct.unpack_from(form.offsetformat, data, count * form.tagsize)
        except struct.error:
            yield offset if not seen else _LOST
            return
        seen.add(offset)
        if _is_reduced(form, data[: min(count, 2) * form.tagsize]):
            reduced.append(offset)
        else:
            yield offset
        offset = following
    if len(reduced) == len(seen):  # such as an overview that was saved on its own
        yield from reduced


def _is_reduced(form: Any, first_tags: bytes) -> bool:
    """Tags are sorted, so the two that tell come first."""
    for tag, kind, _, field in struct.iter_unpack(form.tagheaderformat, first_tags):
        if tag in (_NEW_TYPE_TAG, _OLD_TYPE_TAG) and kind in _INTEGERS:
            (value,) = struct.unpack_from(form.byteorder + _INTEGERS[kind], field.ljust(8, b"\0"))
            if value & _REDUCED_OR_MASK if tag == _NEW_TYPE_TAG else value == _REDUCED:
                return True
    return False
