import ast
import graphlib
import inspect
import subprocess
import sys
from fnmatch import fnmatch
from functools import cache

import pytest

import tiepoint as tp
from support import module_name
from tiepoint import plot
from tiepoint.compat import matlab
from tiepoint.devices.gpu.program import PACKAGE

# A part may import from itself and from the layers before its own.
LAYERS = [
    {"errors"},
    {"checks", "files", "read_ahead", "signals"},
    {"tables"},
    {"devices"},
    {"primitives"},
    {"cameras", "images"},
    {"features"},
    {"geometry"},
    {"matching", "poses"},
    {"two_view"},
    {"correlation"},
    {"flow"},
    {"pipelines"},
    {"__init__"},
    {"plot", "compat"},
    {"cli"},
    {"__main__"},
]
RANK = {part: rank for rank, layer in enumerate(LAYERS) for part in layer}
HEAVY = {"numba", "llvmlite", "scipy", "PIL", "matplotlib", "cupy", "pyopencl", "torch", "rich"}
HEAVY |= {"pycolmap", "h5py", "distributed", "tifffile", "imagecodecs", "av", "yaml", "pillow_heif"}
PEERS = {"cv2", "skimage", "faiss", "poselib", "torch"}
MODULES = {module_name(path): path for path in sorted(PACKAGE.rglob("*.py"))}


def imported_by(path):
    """The dotted name of each thing that a file imports, inside functions and by name too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path}: the kernel cache follows only absolute imports"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "require")):
            name = node.args[0]
            if isinstance(name, ast.Constant):
                yield name.value
            elif isinstance(name, ast.JoinedStr) and path != MODULES["tiepoint"]:  # which lists its own
                pattern = "".join(
                    part.value if isinstance(part, ast.Constant) else "*" for part in name.values
                )
                yield from (module for module in MODULES if fnmatch(module, pattern))


@cache
def imports():
    return [(path, name) for path in MODULES.values() for name in imported_by(path)]


def modules_after(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_imports_point_one_way():
    for path, name in imports():
        package, part, *_ = *name.split("."), ""
        if package == "tiepoint":
            importer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
            part = part if part in RANK else "__init__"
            assert part == importer or RANK[part] < RANK[importer], f"{path} imports {name}"


def test_no_module_imports_itself_by_way_of_others():
    order = graphlib.TopologicalSorter()
    for path, name in imports():
        module = name if name in MODULES else name.rpartition(".")[0]
        if module in MODULES and MODULES[module] != path:
            order.add(module, module_name(path))
    try:
        order.prepare()
    except graphlib.CycleError as error:
        pytest.fail(" imports ".join(error.args[1]), pytrace=False)


def test_the_only_peer_imported_is_the_opencv_that_compat_passes_through_to():
    """It lends its result objects and the names that tiepoint lacks. tiepoint computes nothing with it."""
    found = [(path, name) for path, name in imports() if name.partition(".")[0] in PEERS]
    assert found == [(PACKAGE / "compat" / "cv2" / "installed.py", "cv2")]


@pytest.mark.parametrize("module", ["tiepoint", "tiepoint.plot", "tiepoint.cli"])
def test_importing_loads_nothing_heavy(module):
    assert not modules_after(f"import {module}") & HEAVY


def test_work_on_a_gpu_does_not_load_numba(gpu_device):
    code = f"""
import numpy as np, tiepoint as tp
image, on = np.random.default_rng(0).random((40, 40)).repeat(4, 0).repeat(4, 1), {{"device": {gpu_device!r}}}
tp.warp(image, tp.register(image, image[8:], **on).fit.matrix, (9, 9), **on)
tp.find_homography(square := [[0, 0], [99, 0], [99, 99], [0, 99]], square, **on)
tp.normxcorr(image[:5, :5], image, **on)
assert tp.track(image, image, [[30, 30]], **on).ok.all()
"""
    assert "numba" not in modules_after(code)


def test_type_checkers_and_programs_are_offered_the_same_names():
    declared = {name for name in imported_by(MODULES["tiepoint"]) if name.startswith("tiepoint.")} - {
        *MODULES
    }
    assert declared == {f"{getattr(tp, name).__module__}.{name}" for name in tp.__all__}
    assert set(tp.__all__) <= set(dir(tp)) and not hasattr(tp, "no_such_name")


@pytest.mark.parametrize("module", [tp, plot, matlab], ids=lambda module: module.__name__)
def test_every_public_name_is_documented(module):
    """By its source, since a dataclass without a docstring is given one."""
    definitions = {
        name: ast.parse(inspect.getsource(getattr(module, name))).body[0] for name in module.__all__
    }
    assert definitions and not [name for name, node in definitions.items() if not ast.get_docstring(node)]
