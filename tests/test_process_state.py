"""A library call leaves the process as it found it. The calls are the examples of all docstrings."""

import ctypes
import doctest
import importlib
import logging
import signal
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import matplotlib
import numpy as np
from PIL import Image
from PIL.TiffImagePlugin import IFDRational


def state():
    handler_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
    root = logging.getLogger()
    return {
        # `signal.getsignal` does not see what C code has set. PoCL needs SIGFPE.
        **{f"signal {number}": handler_of(number) for number in signal.valid_signals() - {signal.SIGFPE}},
        "logging": (root.level, list(root.handlers), root.manager.disable, logging.getLoggerClass()),
        "warnings": (list(warnings.filters), warnings.showwarning),
        "Matplotlib": (dict(dict.items(matplotlib.rcParams)), matplotlib.is_interactive()),
        "NumPy": (np.geterr(), np.get_printoptions()),
        "Pillow": Image.MAX_IMAGE_PIXELS,
        "interpreter": (sys.excepthook, sys.stdout, sys.stderr, sys.getswitchinterval()),
    }


def collect_on_a_thread(tp):
    """Only a camera that COLMAP may list makes `collect` import pycolmap."""
    tags = Image.Exif()
    tags.update({271: "Canon", 272: "Canon EOS 6D", 34665: {37386: IFDRational(50)}})
    Image.new("L", (64, 48)).save("photo.jpg", exif=tags)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(tp.collect, ["photo.jpg"], "scene.db").result()
    assert "pycolmap" in sys.modules


def changes(modules):
    """A line for each part of the state that a call has changed."""
    for module in ("scipy.sparse", "scipy.special"):  # each adds a filter for a warning of its own
        importlib.import_module(module)
    matplotlib.use("svg")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    before = state()

    def changed_by(call):
        for name, value in state().items():
            if value != before[name]:
                yield f"{call} changed {name} from {before[name]} to {value}"
                before[name] = value

    import tiepoint as tp

    yield from changed_by("import tiepoint")
    if find_spec("pycolmap"):
        collect_on_a_thread(tp)
        yield from changed_by("collect")
    for module in map(importlib.import_module, modules):
        for test in doctest.DocTestFinder().find(module, extraglobs={"np": np, "tp": tp}):
            for example in test.examples:
                if not example.exc_msg:
                    exec(example.source, test.globs)
            yield from changed_by(test.name)


def test_public_calls_change_nothing_in_a_new_process(tmp_path):
    from support import modules_with

    modules = modules_with(".*>>>")
    assert "tiepoint.pipelines.collection.run" in modules
    done = subprocess.run([sys.executable, __file__, *modules], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    sys.exit("\n".join(changes(sys.argv[1:])) or 0)
