"""Makes the tensile test of the guide, and runs its command. In the checkout's root:

`python -m docs.pictures.make_tensile` redraws the guide's picture.
`python -m docs.pictures.make_tensile FOLDER` saves the frames and the machine's table there, to try it on.
"""

import re
import shlex
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.speckle import photographed, speckle
from tiepoint.cli import main

PICTURE = Path(__file__).with_name("tensile-test.png")
GUIDE = PICTURE.parents[1] / "guides" / "tensile-test.md"
SHAPE, FRAMES, FPS = (300, 960), 41, 2
# An aluminium alloy. In MPa and mm².
MODULUS, POISSON, YIELD, AREA = 70_000, 0.33, 280, 25


def half_width(x):
    """That of a dog-bone along x, in pixels. It is a little narrower in the middle, where it will neck."""
    beyond = abs(x - SHAPE[1] / 2)
    shoulder = (1 - np.cos(np.pi * ((beyond - 280) / 120).clip(0, 1))) / 2
    return 62.5 + 50 * shoulder - 0.5 * np.exp(-((beyond / 70) ** 2))


def stress_at(seconds):
    """In the parallel part."""
    return 320 * np.tanh(seconds / 8)


def frame(number, shape=SHAPE):
    """The specimen before a dark backdrop, with its left end held."""
    zoom = shape[1] / SHAPE[1]
    along = np.arange(-100.0, SHAPE[1] + 100)
    stress = stress_at(number / FPS) * 62.5 / half_width(along)
    elastic, plastic = stress / MODULUS, 0.03 * ((stress - YIELD).clip(0) / 35) ** 2
    moved, narrowed = along + np.cumsum(elastic + plastic), 1 - POISSON * elastic - plastic / 2
    y, x = np.indices(shape, float)
    x = np.interp(x / zoom, moved, along)
    y = (y - shape[0] / 2) / zoom / np.interp(x, along, narrowed)
    paint = speckle(shape, lambda _: zoom * np.column_stack([x.ravel(), y.ravel()]))
    covered = (zoom * (half_width(x) - abs(y)) + 0.5).clip(0, 1)
    return photographed(20 + covered * (paint - 20), 1.5, number)


def save_test(folder, numbers=range(FRAMES)):
    (folder / "frames").mkdir(parents=True, exist_ok=True)
    for number in numbers:
        Image.fromarray(frame(number)).save(folder / "frames" / f"{number:03}.tif")
    rows = (f"{time:.1f},{stress_at(time) * AREA / 1e3:.4f}" for time in np.arange(0, FRAMES / FPS, 0.1))
    (folder / "machine.csv").write_text("\n".join(["Specimen 1", "Time,Force", "(s),(kN)", *rows, ""]))


def draw(folder):
    """The last map of exx above the curve, as the guide's command writes them."""
    command = re.findall(r"```sh\n(tiepoint track.*?)```", GUIDE.read_text(), re.DOTALL)[0]
    with chdir(folder):
        assert main(shlex.split(command.replace("\\\n", ""))[1:]) == 0
    maps, curve = (Image.open(next(folder.glob(f"out/*{name}.png"))) for name in ("0_strain", "ss_strain"))
    top = maps.crop((0, 0, maps.width, maps.height * 37 // 100))
    picture = Image.new("RGB", (curve.width, top.height + curve.height), "white")
    picture.paste(top, ((curve.width - top.width) // 2, 0))
    picture.paste(curve, (0, top.height))
    picture.quantize(128, Image.Quantize.FASTOCTREE).save(PICTURE, optimize=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        save_test(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as name:
            save_test(Path(name, "dogbone"))
            draw(Path(name))
