"""The manual's examples run, its links lead somewhere, and its API reference is current.

A page's Python blocks and `tiepoint` commands run in order, in one namespace and one folder of generated
files. A block is left out only if the line above it is like `<!-- not run: needs a GPU -->`.
"""

import glob
import re
import runpy
import shlex
import shutil
from importlib.util import find_spec
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from PIL import Image

from album import save, save_views
from benchmarks.plates import converging_rig, photographed, save_calibration
from benchmarks.speckle import as_bytes, motion, moved
from docs.pictures.make_tensile import save_test
from support import texture
from tiepoint.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^(<!-- not run: needs [^>]+ -->\n)?( *)```(\w*)\n(.*?)^\2```$", re.MULTILINE | re.DOTALL)
ADDRESS = re.compile(r"://|--scheduler")
# test_docstrings.py runs the pycon blocks, which the API reference takes from the docstrings.
LANGUAGES = {"python", "sh", "pycon", "text"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def save_photos(folder):
    wall = texture(260, 340)
    save(folder / "a.jpg", wall[:240, :320], quality=95)
    save(folder / "b.jpg", wall[12:, 20:], quality=95)
    save(folder / "extra.tif", wall)
    save(folder / "left.jpg", wall[:240, :320], quality=95)
    save(folder / "right.jpg", np.vstack([wall[:120, 8:328], wall[120:240, 20:]]), quality=95)  # two depths
    for view in sorted(save_views(folder / "photos", range(4)).iterdir()):
        Image.open(view).save(view.with_suffix(".jpg"), quality=95)
        view.unlink()


def save_specimen(folder):
    shape = (120, 140)
    frames = [as_bytes(moved(shape, motion(shape, stretch=(1, 1 + step / 200)))) for step in range(3)]
    for step, frame in enumerate(frames):
        save(folder / "frames" / f"{step}.tif", frame)
    save(folder / "ref.tif", frames[0])
    save(folder / "loaded.tif", frames[-1])
    save(folder / "film.tif", frames[0], save_all=True, append_images=list(map(Image.fromarray, frames[1:])))
    save(folder / "specimen.png", np.pad(np.full((100, 120), 255, np.uint8), 10))
    (folder / "gauges.csv").write_text("x,y\n50,50\n90,50\n70,80\n")
    save_test(folder / "dogbone", range(3))


def save_stereo(folder):
    rig = converging_rig(shape := (120, 170))
    for view, side in enumerate(("left", "right")):
        for step in range(2):
            save(folder / side / f"{step}.tif", photographed(rig, view, shape, shift=(0, 0, -step)))
    save_calibration(folder / "stereo.json", rig)


def save_trajectories(folder):
    """Two laps of a circle, in TUM's format."""
    seconds = np.linspace(0, 60, 300)
    turn, zero = seconds * np.pi / 15, 0 * seconds
    rows = np.transpose(
        [seconds, np.cos(turn), np.sin(turn), *[zero] * 3, np.sin(turn / 2), np.cos(turn / 2)]
    )
    for name in ("trajectory", "groundtruth", "00", "estimate", "truth"):
        np.savetxt(folder / f"{name}.txt", rows, fmt="%.6f")


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    for save_some in (save_photos, save_specimen, save_stereo, save_trajectories):
        save_some(folder)
    return folder


def lacks_colmap(code):
    """pycolmap has no wheel for the newest Python. CI has it."""
    return re.search("pycolmap", code) and not find_spec("pycolmap")


def run_commands(script):
    for line in script.replace("\\\n", "").splitlines():
        if line.startswith("tiepoint ") and not lacks_colmap(line):
            words = shlex.split(line, comments=True)[1:]
            arguments = [name for word in words for name in sorted(glob.glob(word)) or [word]]  # noqa: PTH207
            assert main(arguments) == 0, line


@each_page
def test_examples_run(page, inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "work"))
    plt.switch_backend("agg")
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    assert "```" not in prose(page), "a block that is not recognised would go untested"
    for block in BLOCK.finditer(text):
        excuse, indent, language, code = block.groups()
        assert language in LANGUAGES and not indent, f"this block would go untested:\n{block[0]}"
        assert excuse or not ADDRESS.search(code), f"mark this block, which could reach a host:\n{block[0]}"
        if language == "python":
            # The empty lines give a traceback the page's own line numbers.
            program = compile("\n" * text.count("\n", 0, block.start(4)) + code, page, "exec")
            if not excuse and not lacks_colmap(code):
                exec(program, namespace)
        elif language == "sh" and not excuse:
            run_commands(code)
    plt.close("all")


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def links(page):
    """The file and the anchor, which may be empty, of each link within the repository."""
    for path, anchor in re.findall(r"\]\((?!https?:)([^#)]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target.name} has no heading for #{anchor}"


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) <= {target for target, _ in links(PAGES[0])}


def test_the_api_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "make_api.py"))
    current = script["PAGE"].read_text(encoding="utf-8") == script["reference"]()
    assert current, "docs/api.md differs from the docstrings; run `python docs/make_api.py`"
