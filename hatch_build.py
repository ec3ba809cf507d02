"""Puts compiled CPU kernels in the wheel.

TIEPOINT_TARGETS says for which processors: "native" (the default) for this one, "all" for any of its
architecture, "none", or a list of levels such as "avx2,avx512".
"""

import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_INSTALLED = "tiepoint/devices/cpu/compiled"
_LIST_LEVELS = "from tiepoint.devices.cpu.levels import *; print(RUNNABLE[-1].name, *LEVELS)"


def _targets() -> str:
    return os.environ.get("TIEPOINT_TARGETS", "").strip().lower() or "native"


class KernelsHook(BuildHookInterface):
    """Compiles with Numba and LLVM, so it needs no C compiler."""

    def dependencies(self) -> list[str]:
        needed = self.metadata.config["project"]["dependencies"]
        return [one for one in needed if _targets() != "none" and one.startswith(("numba", "numpy"))]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        if version == "editable" or _targets() == "none":
            return
        folder = Path(self._scratch.name, "compiled")
        try:
            for level in self._levels():
                self._python("-m", "tiepoint.devices.cpu.precompile", str(folder), TIEPOINT_CPU_LEVEL=level)
        except (OSError, subprocess.CalledProcessError) as error:
            # A plain install must succeed. Whoever names targets is making a wheel for others, and must know.
            if _targets() != "native":
                raise
            self.app.display_warning(f"The CPU kernels will be compiled when first used, not now: {error}")
            return
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        if _targets() == "all":  # the code calls a few of the C library's oldest functions, by name
            platform = platform.replace("linux", "manylinux_2_17")
        build_data["force_include"][str(folder)] = _INSTALLED
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()

    def _levels(self) -> list[str]:
        native, *levels = self._python("-c", _LIST_LEVELS, TIEPOINT_CPU_LEVEL="").split()
        return {"native": [native], "all": levels}.get(_targets(), _targets().split(","))

    def _python(self, *arguments: str, **variables: str) -> str:
        """Kernels in a TIEPOINT_CACHE are not compiled again. The user's usual cache is left alone."""
        cache = Path(os.environ.get("TIEPOINT_CACHE") or self._scratch.name).absolute()
        variables |= {"TIEPOINT_CACHE": str(cache), "TIEPOINT_CHECK_BOUNDS": "", "PYTHONSAFEPATH": ""}
        # Not by PYTHONPATH, from which pip's isolation removes a folder that is also installed as editable.
        return subprocess.check_output(
            [sys.executable, *arguments], cwd=Path(self.root, "src"), env=os.environ | variables, text=True
        )
