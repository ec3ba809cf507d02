"""`tiepoint track` as a whole: its rate from files to files, and its memory on a long video."""

import io
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

import tiepoint as tp
from benchmarks.harness import Report, verdict
from benchmarks.memory import resident_peak
from benchmarks.speckle import as_bytes, displacement, motion, moved, speckle
from tiepoint.cli.track.table import write_table
from tiepoint.correlation.strain import StrainFitter
from tiepoint.devices.registry import choose_device
from tiepoint.devices.threads import limited
from tiepoint.files import written_atomically

_SHAPE, _REGION = (1400, 1400), (50, 50, 1301, 1301)
_MOTION = motion(_SHAPE, (1.3, -0.8), (1.004, 0.998), 0.05)
_FRAMES_A_SECOND = 100  # the target, for an H100 with 16 cores
_VIDEO_SHAPE, _VIDEO_LENGTHS, _FLAT_GROWTH = (240, 320), (200, 2000), 1.05
# Not getrusage, whose peak starts from that of the parent process.
_MEASURED_COMMAND = """
import sys, tiepoint.cli
status = tiepoint.cli.main(sys.argv[1:])
print(open("/proc/self/status").read())
sys.exit(status)
"""


class _Run(NamedTuple):
    rate: float
    seconds: float
    peak: int
    xy: Any
    displacement: Any


def run_track(folder: Path, *arguments: Any) -> _Run:
    """The command, in a new process and into a new folder."""
    with tempfile.TemporaryDirectory(dir=folder) as out:
        command = [sys.executable, "-c", _MEASURED_COMMAND, "track", *map(str, arguments), "-o", out]
        start = time.perf_counter()
        printed = subprocess.check_output(command, text=True)
        seconds = time.perf_counter() - start
        with np.load(Path(out, "tracks.npz")) as stored:
            xy, found = stored["xy"], stored["displacement"]
        assert len(list(Path(out).glob("*.csv"))) == len(found)
    rate = float(re.findall(r"([\d.]+) frames a second", printed)[0])
    return _Run(rate, seconds, resident_peak(printed), xy, found)


def _rates(device: str) -> Iterator[str]:
    kind, random = choose_device(device).kind, np.random.default_rng(0)
    few, many = (2, 12) if kind == "cpu" else (20, 400)
    # A camera's noise decides how many steps the refinement takes.
    pair = [as_bytes(one + random.normal(0, 2, _SHAPE)) for one in (speckle(_SHAPE), moved(_SHAPE, _MOTION))]
    with tempfile.TemporaryDirectory() as name:
        files = [Path(name, f"{number}.tif") for number in range(many + 1)]
        for number, file in enumerate(files):
            Image.fromarray(pair[number % 2]).save(file)

        def track(count: int, maps: str) -> _Run:
            options = ("--region", *_REGION, "--maps", maps, "--device", device)
            run = run_track(Path(name), *files[: count + 1], *options)
            assert run.displacement.shape == (count, 128 * 128, 2)
            assert abs(run.displacement[::2] - displacement(_MOTION, run.xy)).max() < 0.03
            assert abs(run.displacement[1::2]).max() < 0.03
            return run

        track(2, "last")  # compiles
        bare, short, long = track(few, "none"), track(few, "last"), track(many, "last")
        target = f", target {_FRAMES_A_SECOND} {verdict(long.rate >= _FRAMES_A_SECOND)}" * (kind == "cuda")
        yield f"{many} frames: {long.rate:.1f} a second from files to tables{target}"
        yield (
            f"the whole process: {long.seconds:.2f} s, peak {long.peak / 1e6:.0f} MB; with {few} frames "
            f"{short.seconds:.2f} s, peak {short.peak / 1e6:.0f} MB, or without pictures {bare.seconds:.2f} s"
        )
        further = (many - few) / (long.seconds - short.seconds)
        yield f"further frames, with their share of tracks.npz: {further:.1f} a second"
        yield _parts_alone(files[: few + 1], long.xy, device)


def _parts_alone(files: list[Path], xy: Any, device: str) -> str:
    """What each part takes without the others, to show which is the limit."""
    times = {}

    def timed(name: str, work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        start = time.perf_counter()
        results = [limited(1, work, item) for item in items]
        times[name] = 1e3 * (time.perf_counter() - start) / len(results)
        return results

    def format_table(frame: tuple[tp.Tracks, tp.Strain]) -> bytes:
        write_table(text := io.BytesIO(), *frame, None)
        return text.getvalue()

    def save(text: bytes) -> None:
        with written_atomically(files[0].with_suffix(".csv")) as file:
            file.write(text)

    fitter = StrainFitter(xy, 5, None, "green")
    for _ in range(2):  # the first loads the kernels
        images = timed("decoding", tp.read_image, files)
        tracks = timed("track_series", lambda one: one, tp.track_series(images, xy, device=device))
        strains = timed("strain", fitter.strain, tracks)
        timed("the disk", save, timed("a table's text", format_table, zip(tracks, strains, strict=True)))
    parts = ", ".join(f"{name} {ms:.2f}" for name, ms in times.items())
    return f"alone, ms a frame, on one thread but for track_series: {parts}"


def _video(device: str) -> Iterator[str]:
    import av

    pattern, peaks = as_bytes(speckle(_VIDEO_SHAPE)), []
    with tempfile.TemporaryDirectory() as name:
        track = partial(run_track, Path(name), film := Path(name, "film.mkv"), "--device", device)
        for count in (3, *_VIDEO_LENGTHS):  # the first compiles
            shifts = np.rint(4 * np.sin(np.arange(count) / 5)).astype(int)
            with av.open(str(film), "w") as video:
                stream = video.add_stream(
                    "ffv1", width=_VIDEO_SHAPE[1], height=_VIDEO_SHAPE[0], pix_fmt="gray"
                )
                for shift in shifts:
                    video.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(pattern, shift, 1), "gray")))
                video.mux(stream.encode(None))
            run = track("--region", 10, 10, 300, 220, "--step", 20, "--maps", "none")
            assert abs(run.displacement - shifts[1:, None, None] * (1, 0)).max() < 0.01
            if count in _VIDEO_LENGTHS:
                peaks.append(run.peak)
                yield f"{count:,} frames, {len(run.xy)} points: peak {run.peak / 1e6:.0f} MB"
    growth = peaks[1] / peaks[0]
    yield f"{growth:.3f} times the memory, target {_FLAT_GROWTH} {verdict(growth <= _FLAT_GROWTH)}"


ROWS = [
    Report("J4", "tiepoint track, 128 × 128 points on TIFF files of 1400², a table for each frame", _rates),
    Report("track-video", "tiepoint track on a video of 320 × 240", _video),
]
