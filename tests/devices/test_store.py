"""The store of compiled kernels, seen from new processes that import a copy of the package."""

import os
import shutil
import subprocess
import sys

import pytest

from tiepoint.devices import cache
from tiepoint.devices.cpu import entry, levels, store
from tiepoint.devices.cpu.compilers import compile_missing
from tiepoint.devices.gpu.program import PACKAGE

MODULES = {
    "probe_helper": """
from tiepoint.devices.cpu.jit import helper
from tiepoint import probe_constant

@helper
def advanced(value):
    return value + probe_constant.STEP
""",
    "probe_kernel": """
from tiepoint.devices.cpu.jit import i64, kernel
from tiepoint.devices.cpu.signatures import Out1
from tiepoint.probe_helper import advanced

@kernel
def advance(values: Out1[i64]):
    values[0] = advanced(values[0])
""",
    "probe_constant": "STEP = 1",
}
SCRIPT = """
import sys, numpy
from tiepoint.devices import compiling
from tiepoint.probe_kernel import advance
compiling.listeners.append(lambda: print("compiling"))
advance(values := numpy.array([10]))
print(values[0])
assert "numba" not in sys.modules
"""
NAME = "from tiepoint.probe_kernel import advance; print(advance.variants[0].name)"


class Install:
    """A copy of the package with the probe's modules, in which all that the probe needs is installed."""

    def __init__(self, folder):
        self.package, self.cache = folder / "tiepoint", folder / "cache"
        shutil.copytree(PACKAGE, self.package)
        self.compiled = self.package / store.INSTALLED.relative_to(PACKAGE)
        compile_missing(needed := entry._ENTRY.variants)
        cache.write(self.compiled, needed[0].name, store.find(needed[0]))
        for name, source in MODULES.items():
            self.edit(name, source)

    def edit(self, module, source):
        (self.package / f"{module}.py").write_text(source)

    def start(self, script=SCRIPT, **variables):
        places = {"PYTHONPATH": str(self.package.parent), "TIEPOINT_CACHE": str(self.cache)}
        environment = os.environ | places | {"PYTHONDONTWRITEBYTECODE": "1"} | variables
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen([sys.executable, "-c", script], env=environment, text=True, **pipes)

    def run(self, script=SCRIPT, **variables):
        return self.start(script, **variables).communicate()[0].strip().splitlines()


@pytest.fixture
def install(tmp_path):
    return Install(tmp_path)


def test_two_processes_fill_a_cache_at_once_and_a_damaged_entry_is_compiled_again(install):
    for process in [install.start(), install.start()]:
        assert process.communicate()[0].split()[-1] == "11"
    (kept,) = install.cache.iterdir()
    assert install.run() == ["11"]
    kept.write_bytes(b"")
    assert install.run() == ["compiling", "11"]
    # From here on it counts as installed, and the cache cannot even be made.
    shutil.move(kept, install.compiled)
    assert install.run(TIEPOINT_CACHE=os.devnull) == ["11"]


def test_an_unwritable_cache_and_the_users_numba_settings_only_cost_time(install):
    assert install.run(TIEPOINT_CACHE=os.devnull, NUMBA_DISABLE_JIT="1") == ["compiling", "11"]


def test_the_name_changes_with_whatever_changes_the_code_and_with_nothing_else(install):
    names = [first := install.run(NAME)]
    install.edit("errors", (PACKAGE / "errors.py").read_text() + "# a remark\n")
    assert install.run(NAME, PYTHONHASHSEED="7") == first
    install.edit("probe_helper", MODULES["probe_helper"].replace("+", "-"))
    names.append(install.run(NAME))
    install.edit("probe_constant", "STEP = 5")
    names.append(install.run(NAME))
    install.edit("devices/cpu/compiler/dots", "")
    names.append(install.run(NAME))
    names.append(install.run(NAME, TIEPOINT_CHECK_BOUNDS="" if levels.CHECKS_BOUNDS else "1"))
    other = next((name for name in levels.LEVELS if name != levels.LEVEL.name), None)
    names += [install.run(NAME, TIEPOINT_CPU_LEVEL=other)] if other else []
    assert len({name for (name,) in names}) == len(names)


@pytest.mark.skipif("avx2" not in levels.LEVELS, reason="it hides a feature of x86-64")
def test_source_that_changes_under_a_running_program_is_not_compiled_under_the_old_name(install):
    edit = f"open({str(install.package / 'probe_constant.py')!r}, 'w').write('STEP = 2')"
    output = install.run(SCRIPT.replace("advance(values :=", f"{edit}\nadvance(values :="))
    assert output[-1].endswith("start it again")
    install.edit("probe_constant", MODULES["probe_constant"])
    assert install.run() == ["compiling", "11"]


def test_code_for_instructions_that_the_cpu_lacks_is_not_run(install):
    lesser = (
        "import llvmlite.binding as llvm\nfeatures = llvm.get_host_cpu_features()\n"
        "llvm.get_host_cpu_features = lambda: {**features, 'fma': False}\n"
    )
    assert "-generic-" in install.run(lesser + NAME, TIEPOINT_CPU_LEVEL="")[0]
    refusal = install.run(lesser + SCRIPT, TIEPOINT_CPU_LEVEL="avx2")[-1]
    assert "DeviceError: this CPU cannot run TIEPOINT_CPU_LEVEL=avx2" in refusal


def test_without_a_python_to_start_the_error_names_the_remedy(install):
    refusal = install.run(f"import sys; sys.executable = {str(install.cache)!r}\n{SCRIPT}")[-1]
    assert "DeviceError: cannot compile the CPU kernel advance" in refusal
    assert "tiepoint compile" in refusal


@pytest.mark.parametrize("damage", [lambda _: b"", lambda kept: kept[:-1], lambda kept: kept[:-1] + b"?"])
def test_an_entry_is_read_only_if_it_is_whole_and_under_its_own_name(tmp_path, damage):
    assert cache.write(tmp_path, "one", b"code")
    assert cache.read(tmp_path, "one") == b"code"
    shutil.copy(tmp_path / "one", tmp_path / "other")
    (tmp_path / "one").write_bytes(damage((tmp_path / "one").read_bytes()))
    assert cache.read(tmp_path, "one") is cache.read(tmp_path, "other") is None
