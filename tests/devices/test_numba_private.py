"""The first tests to run on a new Numba. If they pass, and then the rest, raise its cap in pyproject.toml."""

import re
import tomllib
from importlib.metadata import version

import numpy as np
import pytest
from packaging.requirements import Requirement

import tiepoint as tp
from tiepoint.devices.cpu import compilers, entry, store
from tiepoint.devices.cpu.jit import f64, helper, kernel
from tiepoint.devices.cpu.signatures import Out1
from tiepoint.devices.gpu.program import PACKAGE

CHANGED = "Numba's private parts have changed: mend devices/cpu/compiler/numba_private.py"


@helper
def doubled(values, index):
    return 2 * values[index]


@kernel
def uses_all_of_it(values: Out1[f64]):
    """A helper, one of Numba's own functions, scratch memory and an exception."""
    scratch = np.zeros(len(values))
    scratch[1] = max(doubled(values, 0), 3)
    values[1] = scratch[1]
    if values[0] < 0:
        raise KeyError("negative")


@kernel
def needs_numba_to_run(values: Out1[f64]):
    values[0] = np.random.random()  # noqa: NPY002


def test_the_installed_numba_can_compile_a_kernel():
    """The store is passed over, since its names do not depend on Numba's version."""
    (variant,), process = uses_all_of_it.variants, compilers._Process()
    try:
        code = process.compile(variant)
        refusal = process.compile(needs_numba_to_run.variants[0])
    finally:
        process.close()
    assert isinstance(code, bytes), f"{CHANGED}\n{code}"
    call = entry.caller(store.load(variant, code), variant.signature)
    assert call((values := np.array([4.0, 0]),), 0) == 0, CHANGED
    assert values[1] == 8, CHANGED
    assert repr(entry.exception_at(call((-values,), 0))) == "KeyError('negative')", CHANGED
    assert "only a process with Numba has" in refusal, CHANGED


def test_only_one_file_reaches_into_numba():
    private = re.compile(r"^\s*(from|import) numba\.(?!extending\b)", re.MULTILINE)
    found = [path.name for path in PACKAGE.rglob("*.py") if private.search(path.read_text(encoding="utf-8"))]
    assert found == ["numba_private.py"]


def test_numba_is_capped_at_the_version_that_is_tested(request):
    project = tomllib.loads((request.config.rootpath / "pyproject.toml").read_text())["project"]
    (numba,) = (one for one in map(Requirement, project["dependencies"]) if one.name == "numba")
    assert version("numba") in numba.specifier
    assert any(bound.operator == "<" for bound in numba.specifier)


def test_a_kernel_that_cannot_be_compiled_says_why(monkeypatch):
    monkeypatch.setattr(compilers._Process, "compile", lambda *_: "the reason")
    with pytest.raises(tp.DeviceError, match="needs_numba_to_run: the reason"):
        needs_numba_to_run(np.zeros(1))
