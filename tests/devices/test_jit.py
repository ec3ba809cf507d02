import os
import shutil
import subprocess
import sys

from tiepoint.devices.gpu.program import PACKAGE

MODULES = {
    "probe_helper": """
from tiepoint.devices.jit import helper
from tiepoint.probe_package import STEP

@helper
def advanced(value):
    return value + STEP
""",
    "probe_kernel": """
from tiepoint.devices.jit import kernel
from tiepoint.probe_helper import (
    advanced,
)

@kernel
def advance(value):
    return advanced(value)
""",
    "probe_package/__init__": "from tiepoint.probe_package.constant import STEP",
    "probe_package/constant": "STEP = 1",
}
SCRIPT = """
from tiepoint.devices import compiling
from tiepoint.probe_kernel import advance
compiling.listeners.append(lambda: print("compiling"))
print(advance(10))
"""


def test_the_cache_is_used_until_something_that_a_kernel_imports_changes(tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "tiepoint", ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "probe_package").mkdir()
    for name, source in MODULES.items():
        (copy / f"{name}.py").write_text(source)

    def run():
        environment = {**os.environ, "PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(
            [sys.executable, "-B", "-c", SCRIPT], env=environment, text=True
        ).split()

    assert run() == ["compiling", "11"]
    assert run() == ["11"]
    (copy / "probe_helper.py").write_text(MODULES["probe_helper"].replace("+", "-"))
    assert run() == ["compiling", "9"]
    (copy / "probe_package/constant.py").write_text("STEP = 5")
    assert run() == ["compiling", "5"]
