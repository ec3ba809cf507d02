"""The levels of instructions that CPU kernels are compiled for, and which one this process uses."""

import os
import platform
from typing import NamedTuple

import llvmlite.binding as llvm
import numpy as np

from tiepoint.errors import InputError


class Level(NamedTuple):
    """A name, LLVM's model of a processor that has little else, and the features that the code may use."""

    name: str
    cpu: str
    features: frozenset[str]


def _x86_levels() -> list[Level]:
    def more(level: Level, name: str, features: str, cpu: str = "") -> Level:
        return Level(name, cpu or level.cpu, level.features | set(features.split()))

    generic = Level("generic", "x86-64", frozenset({"sse2"}))
    with_avx2 = "sse3 ssse3 sse4.1 sse4.2 popcnt cx16 sahf avx avx2 fma f16c bmi bmi2 lzcnt movbe xsave"
    avx2 = more(generic, "avx2", with_avx2, "x86-64-v3")
    avx512 = more(avx2, "avx512", "avx512f avx512bw avx512cd avx512dq avx512vl", "x86-64-v4")
    vnni = more(avx512, "avx512-vnni", "avx512vnni")
    icelake = more(vnni, "avx512-icelake", "avx512vpopcntdq avx512vbmi avx512vbmi2 avx512bitalg gfni")
    return [generic, avx2, more(avx2, "avx2-vnni", "avxvnni"), avx512, vnni, icelake]


def _levels_and_host_features() -> tuple[list[Level], set[str]]:
    machine = platform.machine().lower()
    if machine in ("x86_64", "amd64"):
        return _x86_levels(), {name for name, has in llvm.get_host_cpu_features().items() if has}
    if machine not in ("aarch64", "arm64"):
        return [Level("generic", "", frozenset())], set()
    neon = Level("generic", "", frozenset({"neon"}))
    # NumPy knows how to ask each system for Arm's extensions.
    extensions = np.show_config("dicts").get("SIMD Extensions", {})
    has_dots = "ASIMDDP" in (*extensions.get("baseline", ()), *extensions.get("found", ()))
    dots = Level("neon-dotprod", "", neon.features | {"dotprod"})
    return [neon, dots], set((dots if has_dots else neon).features)


_levels, HOST_FEATURES = _levels_and_host_features()
LEVELS = {level.name: level for level in _levels}
"""From the slowest to the fastest."""

RUNNABLE = [level for level in LEVELS.values() if level.features.issubset(HOST_FEATURES)]


def _chosen() -> Level:
    name = os.environ.get("TIEPOINT_CPU_LEVEL", "").strip().lower() or RUNNABLE[-1].name
    if name not in LEVELS:
        raise InputError(f"TIEPOINT_CPU_LEVEL must be one of {', '.join(LEVELS)}, not {name!r}")
    return LEVELS[name]


LEVEL = _chosen()
"""Any level can be compiled for. Only one that is `RUNNABLE` is ever loaded."""

CHECKS_BOUNDS = os.environ.get("TIEPOINT_CHECK_BOUNDS") == "1"
IS_COMPILER = "_TIEPOINT_COMPILER" in os.environ
"""Whether this is one of the processes that compile. Only they import Numba."""

REGISTER_BYTES = 64 if "avx512bw" in LEVEL.features else 32 if "avx2" in LEVEL.features else 16
FLOAT_LANES = REGISTER_BYTES // 4
HAS_VNNI = not LEVEL.features.isdisjoint({"avx512vnni", "avxvnni"})
HAS_UNSIGNED_DOTS = "dotprod" in LEVEL.features
HAS_VECTOR_POPCOUNT = "avx512vpopcntdq" in LEVEL.features
