"""How long new processes take: to install tiepoint, to import it, and to register the two 1080p files."""

import compileall
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Report, SkippedError, data_path, verdict
from benchmarks.homographies import corners, distances

ROOT = Path(__file__).parents[2]
MAKE_PAIR = ROOT / "examples" / "make_pair.py"
# Where tiepoint, CuPy, NVIDIA's driver and PoCL keep compiled kernels.
_CACHES = ("TIEPOINT_CACHE", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH", "POCL_CACHE_DIR")
_WARM_RUNS = 7

_OURS = "import sys, tiepoint; print(tiepoint.register(*sys.argv[1:]).fit.matrix.tolist())"
_OPENCV = """
import sys, cv2, numpy as np
sift = cv2.SIFT_create(8192)
(a, rows_a), (b, rows_b) = (sift.detectAndCompute(cv2.imread(path, 0), None) for path in sys.argv[1:])
good = [m for m, n in cv2.BFMatcher().knnMatch(rows_a, rows_b, k=2) if m.distance < 0.8 * n.distance]
points = np.float32([a[m.queryIdx].pt for m in good]), np.float32([b[m.trainIdx].pt for m in good])
print(cv2.findHomography(*points, cv2.USAC_MAGSAC, 3.0)[0].tolist())
"""


def _run(caches: Path, *arguments: object, **variables: object) -> tuple[float, str]:
    """The wall time and output of a Python process whose only kernel caches are those in a folder."""
    variables |= {name: caches / name for name in _CACHES} | {"PYOPENCL_NO_CACHE": 1}
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, *map(str, arguments)], env=environment, text=True)
    return time.perf_counter() - start, output


def _registering(script: str, caches: Path, package: Path | str = "") -> tuple[float, np.ndarray]:
    files = (data_path(f"frames/{name}_1080p.png") for name in "ab")
    seconds, output = _run(caches, "-c", script, *files, PYTHONPATH=package, TIEPOINT_DEVICE="cpu")
    return seconds, np.array(json.loads(output))


def _line(work: str, seconds: float, target: float) -> str:
    return f"{work} {seconds:.2f} s, target {target:.3g} {verdict(seconds < target)}"


def _installed(device: str) -> Iterator[str]:
    if device != "cpu":
        raise SkippedError("it is a row of the CPU")
    with tempfile.TemporaryDirectory() as name:
        site, caches = Path(name, "site"), Path(name, "caches")
        install = "-m", "pip", "install", "--quiet", "--no-deps", "--target", site, ROOT
        yield _line("pip install, without the dependencies:", _run(Path(name, "build"), *install)[0], 150)
        first = _registering(_OURS, caches, site)[0]
        turns = [
            (_registering(_OURS, caches, site), _registering(_OPENCV, caches)) for _ in range(_WARM_RUNS)
        ]
        assert not caches.exists(), "the installed package compiled something"
    assert all(distances(ours, theirs, corners((1080, 1920))).max() < 3 for (_, ours), (_, theirs) in turns)
    ours, theirs = (statistics.median(seconds for seconds, _ in side) for side in zip(*turns, strict=True))
    yield _line("S1, the first time:", first, theirs / 2)
    ratio = theirs / ours
    yield f"S2, later: {ours:.2f} s, OpenCV {theirs:.2f} s: {ratio:.2f}x, target 2x {verdict(ratio >= 2)}"


def _from_nothing(device: str) -> Iterator[str]:
    if device != "cpu":
        raise SkippedError("it is a row of the CPU")
    with tempfile.TemporaryDirectory() as name:
        copy = shutil.copytree(ROOT / "src", Path(name, "src"))
        compileall.compile_dir(copy, quiet=1)
        yield _line("S3:", _registering(_OURS, Path(name), copy)[0], 10)


def check_example(folder: Path) -> None:
    """What `tiepoint match` wrote for the example pair takes its corners within a pixel of the truth."""
    found = np.array(json.loads((folder / "result.json").read_text())["matrix"])
    assert distances(found, np.loadtxt(folder / "truth.txt"), corners((600, 512))).max() < 1


def _commands(device: str) -> Iterator[str]:
    def later(*arguments: object) -> float:
        return statistics.median(_run(folder, *arguments)[0] for _ in range(_WARM_RUNS))

    with tempfile.TemporaryDirectory() as name:
        _run(folder := Path(name), MAKE_PAIR, name)
        yield _line("python -c 'import tiepoint'", later("-c", "import tiepoint"), 0.5)
        yield _line("tiepoint --help", later("-m", "tiepoint", "--help"), 0.5)
        command = "-m", "tiepoint", "match", folder / "a.png", folder / "b.png", "--device", device
        yield _line("tiepoint match, from empty caches", _run(folder, *command)[0], 30)
        yield _line("a later tiepoint match", later(*command), 3)
        yield _line("the same with its pictures", later(*command, "-o", name), 3)
        check_example(folder)


ROWS = [
    Report("S1", "and S2: a new process registers the 1080p files with an installed tiepoint", _installed),
    Report("S3", "the same from a checkout in which nothing is compiled", _from_nothing),
    Report("startup", "whole commands on the example pair", _commands),
]
