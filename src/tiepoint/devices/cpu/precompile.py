"""Compiling every CPU kernel ahead of time. As a program, it writes them to the folder that it is given."""

import importlib
import re
import sys
from pathlib import Path

from tiepoint.devices import cache
from tiepoint.devices.cpu import store
from tiepoint.devices.cpu.compiled_function import declared
from tiepoint.devices.cpu.compilers import compile_missing
from tiepoint.devices.cpu.variant import Variant

_PACKAGE = Path(__file__).parents[2]
_DECLARATION = re.compile(rb"^@(parallel_)?kernel\b", re.MULTILINE)


def all_variants() -> list[Variant]:
    """Every signature of every kernel in the package, with those that share helpers side by side."""
    for path in sorted(_PACKAGE.rglob("*.py")):
        if _DECLARATION.search(path.read_bytes()):
            parts = path.relative_to(_PACKAGE.parent).with_suffix("").parts
            importlib.import_module(".".join(parts).removesuffix(".__init__"))
    ours = [one for one in declared if one.function.__module__.startswith("tiepoint.")]
    return [variant for one in ours for variant in one.variants]


def write_all(folder: Path) -> None:
    """Fill a folder as `store.INSTALLED` is filled."""
    compile_missing(variants := all_variants())
    for variant in variants:
        code = store.find(variant)
        if code is None or not cache.write(folder, variant.name, code):
            raise OSError(f"cannot write to {folder}")


if __name__ == "__main__":
    write_all(Path(sys.argv[1]))
