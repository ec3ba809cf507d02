"""How long a new process takes to import tiepoint, and to match the example pair."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Report, verdict
from benchmarks.homographies import corners, distances

MAKE_PAIR = Path(__file__).parents[2] / "examples" / "make_pair.py"
# Where Numba, CuPy, NVIDIA's driver and PoCL keep compiled kernels.
_CACHES = ("NUMBA_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH", "POCL_CACHE_DIR")
_WARM_RUNS = 5


def _seconds(folder: Path, *arguments: str) -> float:
    """The wall time of a Python process whose only kernel caches are those in `folder`."""
    caches = {name: str(folder / name) for name in _CACHES}
    environment = {**os.environ, **caches, "PYOPENCL_NO_CACHE": "1"}
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def check_example(folder: Path) -> None:
    """What `tiepoint match` wrote for the example pair takes its corners within a pixel of the truth."""
    found = np.array(json.loads((folder / "result.json").read_text())["matrix"])
    assert distances(found, np.loadtxt(folder / "truth.txt"), corners((600, 512))).max() < 1


def _line(work: str, seconds: float, target: float) -> str:
    return f"{work} {seconds:.2f} s, target {target} {verdict(seconds < target)}"


def _lines(device: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _seconds(folder, str(MAKE_PAIR), name)
        imports = [_seconds(folder, "-c", "import tiepoint") for _ in range(_WARM_RUNS)]
        yield _line("python -c 'import tiepoint'", statistics.median(imports), 0.5)
        images = (str(folder / "a.png"), str(folder / "b.png"))
        command = ("-m", "tiepoint", "match", *images, "-o", name, "--device", device)
        first, *later = [_seconds(folder, *command) for _ in range(1 + _WARM_RUNS)]
        check_example(folder)
        yield _line("the first tiepoint match", first, 30)
        yield _line("a later tiepoint match", statistics.median(later), 3)


ROWS = [Report("startup", "whole processes on the example pair, from empty kernel caches", _lines)]
