"""A compiling process: for each request on its input, it answers with object code or the text of an error."""

import gc
import importlib
import importlib.util
import os
import pickle
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path
from types import ModuleType


def _module(name: str, path: str) -> ModuleType:
    """One of ours by its name. Any other, such as a test's, may be found only by its file."""
    if name.startswith("tiepoint."):
        return importlib.import_module(name)
    if path not in sys.modules:
        spec = importlib.util.spec_from_file_location(path, path)
        assert spec and spec.loader
        sys.modules[path] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[path])
    return sys.modules[path]


def _changed_since(moment: float) -> bool:
    """Whether any of our source that this process has read is newer. A date in the future says nothing."""
    ours = [module for name, module in sys.modules.items() if name.startswith("tiepoint.")]
    files = filter(None, (vars(module).get("__file__") for module in ours))
    return any(moment < Path(file).stat().st_mtime <= time.time() for file in files)


def _answer(module: str, path: str, function: str, number: int, symbol: str, imported: float) -> bytes | str:
    try:
        from tiepoint.devices.cpu.compiled_function import declared
        from tiepoint.devices.cpu.compiler.objects import object_code

        place = _module(module, path).__name__, function
        # The caller would run the new code with the old arguments, and keep it under the old name.
        if _changed_since(imported):
            return "tiepoint was upgraded or edited after this program had started; start it again"
        (found,) = (one for one in declared if (one.function.__module__, one.function.__name__) == place)
        return object_code(found.variants[number], symbol)
    except Exception:
        return traceback.format_exc(limit=-3)


def _serve() -> None:
    gc.disable()  # Numba makes millions of objects and frees few
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever prints must not get among the answers
    with suppress(EOFError):
        while True:
            pickle.dump(_answer(*pickle.load(sys.stdin.buffer)), answers)
            answers.flush()


if __name__ == "__main__":
    _serve()
