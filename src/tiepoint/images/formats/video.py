"""The frames of a video, through PyAV."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from tiepoint.images.formats.pixels import Options, Page, Pixels, check_size, finished, read_errors
from tiepoint.images.frame import MAX_PIXELS
from tiepoint.read_ahead import map_ahead

# The EXIF orientation for the signs of a, b, c and d in a display matrix, which takes (x, y) to
# (a x + c y, b x + d y).
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}
# The depths at which FFmpeg has both grey and RGB.
_DEPTHS = (8, 9, 10, 12, 14, 16)


class Video:
    """A video's first stream of pictures.

    Attributes:
        count: The number of frames that the file states, if it does. Once `pages` has come to the end of the
            video, the number that it has.
        depth: The bits of each sample that it gives.
    """

    def __init__(self, path: Path, options: Options) -> None:
        self._path, self._options = path, options
        with self._stream() as stream:
            self.count: int | None = stream.frames or None
            form = stream.codec_context.format
            self.depth = (form and _depth(form)) or 32

    def pages(self, numbers: Iterable[int]) -> Generator[Page, None, None]:
        """The frames with these rising numbers, which a thread decodes ahead."""
        with (
            closing(self._decoded(iter(numbers))) as decoded,
            closing(map_ahead(next, repeat((decoded, None)), 1)) as pages,
        ):
            yield from iter(partial(next, pages), None)

    @contextmanager
    def _stream(self) -> Iterator[Any]:
        import av

        # Before version 19, a title that is not UTF-8 would cost the video.
        lenient = {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}
        # An absolute path is no URL, and a playlist that poses as a video may lead to nothing but files.
        try:
            container = av.open(str(self._path.absolute()), options={"protocol_whitelist": "file"}, **lenient)
        except av.FFmpegError as error:
            raise ValueError(f"it is damaged, unfinished or not a video ({error.strerror})") from error
        with container:
            covers = av.stream.Disposition.attached_pic
            streams = [stream for stream in container.streams.video if not stream.disposition & covers]
            if not streams or streams[0].codec_context is None:
                raise ValueError("it holds no video in a form that FFmpeg decodes")
            check_size(streams[0].codec_context.width, streams[0].codec_context.height)
            yield streams[0]

    def _decoded(self, numbers: Iterator[int]) -> Generator[Page, None, None]:
        from av.video.reformatter import VideoReformatter

        wanted, number, converter = next(numbers, None), 0, VideoReformatter()
        with self._stream() as stream, closing(_frames(stream)) as frames:
            while wanted is not None:
                with read_errors(self._path, place := f"frame {number}"):
                    if (frame := next(frames, None)) is None:
                        self.count = number
                        return
                    if number == wanted:
                        samples = _samples(frame, converter, self._options)
                        yield place, partial(finished, samples, self._options, _orientation(frame))
                        wanted = next(numbers, None)
                number += 1


def _frames(stream: Any) -> Generator[Any, None, None]:
    """Every frame in the order shown. FFmpeg would hide damage, and take a cut for the end."""
    import av

    stream.codec_context.thread_type = "AUTO"
    packets, end, cut, last = 0, 0, False, None
    try:
        for packet in stream.container.demux(stream):
            if packet.size:
                packets += 1
                end = max(end, (packet.pts or packet.dts or 0) + (packet.duration or 0))
            elif packet.dts is not None:  # an empty packet would tell the decoder that the video is over
                continue
            cut = packet.is_corrupt or (not packet.size and _ends_early(stream, packets, end))
            for frame in stream.decode(None if cut else packet):
                if frame.is_corrupt:
                    raise ValueError("it is damaged: a part of this frame is missing")
                # Frames are stored out of order, so a cut can take one and leave the next.
                if cut and last and (frame.pts or 0) - (last.pts or 0) > 1.5 * last.duration:
                    break
                yield (last := frame)
            if cut:
                break
    except av.FFmpegError as error:
        if not stream.codec_context.width:  # FFmpeg forgets a size past its own limit, which is near ours
            raise ValueError(f"it is damaged, or past the limit of about {MAX_PIXELS:,} pixels") from error
        raise ValueError(f"it is damaged or truncated ({error.strerror})") from error
    if cut or last is None:
        raise ValueError("it is damaged or truncated: the video breaks off here")


def _ends_early(stream: Any, packets: int, end: int) -> bool:
    """Whether the header promised more. Its count of frames is no guide: a trimmed video keeps that."""
    container = stream.container
    if container.format.name == "avi":
        stated = stream.frames * stream.time_base
    elif packets < len(stream.index_entries) and "mp4" in container.format.name:
        return True
    elif "matroska" in container.format.name and "DURATION" in stream.metadata:
        hours, minutes, seconds = map(float, stream.metadata["DURATION"].split(":"))
        stated = min(3600 * hours + 60 * minutes + seconds, (container.duration or 0) / 1e6)
    else:
        return False
    return bool(stream.guessed_rate and (stated - end * stream.time_base) * stream.guessed_rate > 1.5)


def _depth(form: Any) -> int | None:
    """The depth at which integers hold a pixel format's samples, if there is one."""
    bits = form.bits_per_pixel if form.is_bayer else max(component.bits for component in form.components)
    return next((depth for depth in _DEPTHS if depth >= bits), None)


def _samples(frame: Any, converter: Any, options: Options) -> Pixels:
    """Grey or RGB at the video's depth, over the full range even if it stores luma as 16..235."""
    check_size(frame.width, frame.height)
    form = frame.format
    depth = _depth(form)
    suffix = "f32le" if depth is None else "" if depth == 8 else f"{depth}le"
    coloured = form.is_rgb or form.has_palette or (len(form.components) >= 3 and not options.grey)
    target = f"gray{suffix}" if not coloured else f"gbrp{suffix}" if suffix else "rgb24"
    if form.name != target:
        frame = converter.reformat(frame, format=target, dst_color_range="JPEG")
    return np.array(frame.to_ndarray())


def _orientation(frame: Any) -> int | None:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return None
    entries = np.frombuffer(matrix, np.int32)[[0, 1, 3, 4]].astype(float)
    a, b, c, d = (int(sign) for sign in np.sign(entries) * (2 * abs(entries) > abs(entries).max()))
    return _ORIENTATIONS.get((a, b, c, d))
