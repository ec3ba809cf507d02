"""Prints each benchmark row beside its peer and its target."""

import argparse
import importlib
import os
import pkgutil
import re
import sys
from collections.abc import Iterator

import numpy as np

import tiepoint as tp
from benchmarks import rows
from benchmarks.harness import (
    Case,
    CpuRow,
    GpuRow,
    Peer,
    Place,
    Row,
    SkippedError,
    checked_ms,
    median_ms,
    verdict,
)
from benchmarks.timeline import split
from tiepoint.devices.registry import choose_device
from tiepoint.devices.threads import thread_count

GPU_SECONDS, GPU_TURNS = 0.2, 3
# OpenCL may take this many times as long as CUDA.
OPENCL_RATIO = 3
_NUMBERED = re.compile(r"^([GCJS])(\d+)[A-Z]?$")


def all_rows() -> list[Row]:
    modules = [
        importlib.import_module(f"{rows.__name__}.{found.name}")
        for found in pkgutil.iter_modules(rows.__path__)
    ]

    def order(row: Row) -> tuple[bool, str, int]:
        numbered = _NUMBERED.match(row.name)
        return (False, numbered[1], int(numbered[2])) if numbered else (True, row.name, 0)

    return sorted((row for module in modules for row in getattr(module, "ROWS", ())), key=order)


def peer_line(peer: Peer, ours: float) -> str:
    ms, source = peer.quoted_ms, " (quoted, not measured here)"
    if peer.prepare:
        try:
            (ms,), source = median_ms(peer.prepare(), seconds=GPU_SECONDS, turns=GPU_TURNS), ""
        except (SkippedError, ModuleNotFoundError) as reason:
            if ms is None:
                return f"{peer.name} skipped: {reason}"
    assert ms is not None
    return f"{peer.name} {ms:.3f} ms{source}: {ms / ours:.1f}x"


class GpuTimes:
    """Times one row on each kind of GPU.

    Attributes:
        targeted: The case that the target is for, and its time, once CUDA has run.
    """

    def __init__(self, row: GpuRow) -> None:
        self.row = row
        self.targeted: tuple[Case, float] | None = None
        self._from_host: dict[str, float] = {}

    def _timed(self, device: str, place: Place) -> tuple[Case, float]:
        case = self.row.prepare(device, place)
        # A call of many units is an average already.
        return case, checked_ms(case, seconds=GPU_SECONDS, turns=1 if case.units > 1 else GPU_TURNS)[0]

    def lines(self, kind: str, device: str) -> Iterator[str]:
        row, (case, ms) = self.row, self._timed(device, np.asarray)
        self._from_host[kind], line = ms, f"NumPy in and out {ms:.3f} ms"
        if kind == "cuda" and not row.on_card:
            self.targeted = case, ms
            line += f", target {row.target_ms} {verdict(ms <= row.target_ms)}"
        elif kind == "cuda":
            import cupy

            _, ms = self.targeted = self._timed(device, cupy.asarray)
            line = f"{ms:.3f} ms, target {row.target_ms} {verdict(ms <= row.target_ms)}; {line}"
        elif "cuda" in self._from_host:
            ratio = ms / self._from_host["cuda"]
            target = f"target {OPENCL_RATIO}x {verdict(ratio <= OPENCL_RATIO)}"
            line += f": {ratio:.1f}x our CUDA's, {'which has tensor cores' if row.tensor_cores else target}"
        yield line
        yield from (peer_line(peer, ms) for peer in row.peers if peer.kind == kind)


def cpu_lines(row: CpuRow) -> Iterator[str]:
    case, most = row.prepare(), thread_count()
    for threads in sorted({1, most}):
        os.environ["TIEPOINT_THREADS"] = str(threads)
        if cv2 := sys.modules.get("cv2"):
            cv2.setNumThreads(threads)
        if faiss := sys.modules.get("faiss"):
            faiss.omp_set_num_threads(threads)
        try:
            ours, peer = checked_ms(case)
        finally:
            os.environ["TIEPOINT_THREADS"] = str(most)
        assert peer is not None
        yield (
            f"{threads:2} threads: {ours:.2f} ms, {row.peer} {peer:.2f} ms: {peer / ours:.2f}x, "
            f"target {row.target_ratio}x {verdict(peer / ours >= row.target_ratio)}"
        )


def main() -> None:
    everything = all_rows()
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "rows",
        nargs="*",
        help=f"G, C, J, S or any of {', '.join(row.name for row in everything)}; default: all",
    )
    parser.add_argument("--device", action="append", help="may be repeated; default: the first of each kind")
    parser.add_argument(
        "--profile", action="store_true", help="split each CUDA time into its parts (needs torch)"
    )
    options = parser.parse_args()
    names = {row.name: {row.name, _NUMBERED.sub(r"\1", row.name)} for row in everything}
    if unknown := set(options.rows).difference(*names.values()):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    devices = options.device or list(dict.fromkeys(device.kind for device in tp.available_devices()))
    devices.sort(key=lambda device: choose_device(device).kind)  # OpenCL is compared with CUDA
    for device in devices:
        print(f"{device}: {choose_device(device).name}")

    timed: list[GpuTimes] = []
    for row in everything:
        if options.rows and names[row.name].isdisjoint(options.rows):
            continue
        print(f"\n{row.name}  {row.work}", flush=True)
        if isinstance(row, GpuRow):
            timed.append(GpuTimes(row))
        for device in devices:
            kind = choose_device(device).kind
            if isinstance(row, GpuRow):
                lines = timed[-1].lines(kind, device) if kind != "cpu" else iter(())
            elif isinstance(row, CpuRow):
                lines = cpu_lines(row) if kind == "cpu" else iter(())
            else:
                lines = row.lines(device)
            try:
                for line in lines:
                    print(f"  {device:7} {line}", flush=True)
            except (SkippedError, ModuleNotFoundError) as reason:
                print(f"  {device:7} skipped: {reason}", flush=True)

    # Last, because calls stay slower once the profiler has run.
    for times in timed:
        if options.profile and times.targeted:
            print(f"\n{times.row.name}  " + "\n".join(split(*times.targeted)), flush=True)


if __name__ == "__main__":
    main()
