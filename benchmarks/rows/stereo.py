"""Two cameras against one: the library's functions, and the command from files to tables."""

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import tiepoint as tp
from benchmarks.harness import Report, median_ms, verdict
from benchmarks.plates import converging_rig, on_plate, photographed, save_calibration, turn
from benchmarks.rows.track_command import run_track
from tiepoint.devices.registry import choose_device

_SHAPE, _REGION = (1400, 1400), (50, 50, 1301, 1301)
_LINEAR, _SHIFT = turn(0.1, 0.2, 0.05) * [1.004, 0.998, 1], np.array([0.2, -0.1, -0.5])
_MOST_RATIO = 2.5


def _compared(what: str, one: float, two: float, unit: str) -> str:
    target = f"target {_MOST_RATIO}x {verdict(two / one <= _MOST_RATIO)}"
    return f"{what}: one camera {one:.2f} {unit}, two {two:.2f} {unit}: {two / one:.2f}x, {target}"


def _times(device: str) -> Iterator[str]:
    count = 20 if choose_device(device).kind == "cpu" else 200
    rig, points = converging_rig(_SHAPE, distance=1500), tp.grid(_REGION[2:], 10) + _REGION[0]
    pairs = [
        [
            photographed(rig, view, _SHAPE, noise=2),
            photographed(rig, view, _SHAPE, _LINEAR, _SHIFT, noise=2, seed=1),
        ]
        for view in (0, 1)
    ]
    xyz = on_plate(rig, 0, points)

    def check(displacement: Any) -> None:
        misses = np.linalg.norm(displacement - (xyz @ _LINEAR.T + _SHIFT - xyz), axis=1)
        assert (misses < 0.03).mean() > 0.99

    # The shape is found once, so its time is given apart from that of a frame.
    one = tp.track_series(cycle(pairs[0]), points, device=device)
    for _ in range(2):  # the first compiles
        start = time.perf_counter()
        two = tp.track_stereo(*map(cycle, pairs), points, rig, device=device)
        shape_seconds = time.perf_counter() - start
    check(next(two).displacement)
    times = median_ms(*(partial(lambda series: list(islice(series, 4)), series) for series in (one, two)))
    yield _compared("a frame of track_series and of track_stereo", times[0] / 4, times[1] / 4, "ms")
    yield f"the shape, once: {shape_seconds:.2f} s"

    with tempfile.TemporaryDirectory() as name:
        left, right, calibration = (Path(name, part) for part in ("left", "right", "rig.json"))
        save_calibration(calibration, rig)
        for folder, pair in zip((left, right), pairs, strict=True):
            folder.mkdir()
            for number in range(count + 1):
                Image.fromarray(pair[number % 2]).save(folder / f"{number}.tif")
        track = partial(run_track, Path(name), left, "--region", *_REGION, "--device", device)
        alone, both = track(), track("--right", right, "--calibration", calibration)
    check(both.displacement[0] @ rig.poses[0][:, :3])  # the file's world is the left camera's
    yield _compared(f"the command on {count} frames", alone.seconds, both.seconds, "s")
    yield f"its frames a second: one camera {alone.rate:.1f}, two {both.rate:.1f}"


ROWS = [Report("stereo", "two cameras against one, 128 × 128 points on frames of 1400²", _times)]
