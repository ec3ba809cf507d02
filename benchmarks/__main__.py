"""Prints each benchmark row beside its peer and its target."""

import argparse
import importlib
import os
import pkgutil
import re
import sys
from collections import defaultdict
from collections.abc import Iterator

import tiepoint as tp
from benchmarks import rows
from benchmarks.harness import Case, CpuRow, GpuRow, Row, SkippedError, checked_ms
from tiepoint.devices.registry import choose_device
from tiepoint.devices.threads import thread_count


def all_rows() -> list[Row]:
    modules = [
        importlib.import_module(f"{rows.__name__}.{found.name}")
        for found in pkgutil.iter_modules(rows.__path__)
    ]

    def order(row: Row) -> tuple[bool, str, int]:
        numbered = re.fullmatch(r"([GC])(\d+)", row.name)
        return (False, numbered[1], int(numbered[2])) if numbered else (True, row.name, 0)

    return sorted((row for module in modules for row in getattr(module, "ROWS", ())), key=order)


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def kernel_times(case: Case, runs: int = 10) -> Iterator[str]:
    """Where a call's time on the GPU goes, from CUPTI by way of torch's profiler."""
    from torch import profiler

    with profiler.profile(activities=[profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(runs):
            case.run()
    times = defaultdict(list)
    for event in profile.events():
        if event.device_type.name == "CUDA":
            times[event.name[:40]].append(event.device_time)
    for name, each in times.items():
        yield f"    {name:40} {len(each) / runs:6.1f} launches {sum(each) / runs:9.1f} µs"


def gpu_lines(row: GpuRow, device: str, profile: bool) -> Iterator[str]:
    from_host, peer_ms = checked_ms(row.prepare(device, lambda array: array))
    line = f"NumPy in and out {from_host:.3f} ms"
    if device.startswith("cuda"):
        import cupy

        case = row.prepare(device, cupy.asarray)
        resident, peer_ms = checked_ms(case)
        line = f"{resident:.3f} ms, target {row.target_ms} {verdict(resident <= row.target_ms)}; {line}"
    yield line + ("" if peer_ms is None else f"; {row.peer} {peer_ms:.3f} ms")
    if profile and device.startswith("cuda"):
        yield from kernel_times(case)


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
        "rows", nargs="*", help=f"default: all of {', '.join(row.name for row in everything)}"
    )
    parser.add_argument("--device", action="append", help="may be repeated; default: the first of each kind")
    parser.add_argument(
        "--profile", action="store_true", help="list the time of each CUDA kernel (needs torch)"
    )
    options = parser.parse_args()
    if unknown := set(options.rows) - {row.name for row in everything}:
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    devices = options.device or list(dict.fromkeys(device.kind for device in tp.available_devices()))
    for device in devices:
        print(f"{device}: {choose_device(device).name}")

    for row in everything:
        if options.rows and row.name not in options.rows:
            continue
        quoted = f" (quoted, not measured here: {row.quoted})" if isinstance(row, GpuRow) else ""
        print(f"\n{row.name}  {row.work}{quoted}", flush=True)
        for device in devices:
            if isinstance(row, GpuRow):
                lines = gpu_lines(row, device, options.profile) if device != "cpu" else iter(())
            elif isinstance(row, CpuRow):
                lines = cpu_lines(row) if device == "cpu" else iter(())
            else:
                lines = row.lines(device)
            try:
                for line in lines:
                    print(f"  {device:7} {line}", flush=True)
            except (SkippedError, ModuleNotFoundError) as reason:
                print(f"  {device:7} skipped: {reason}", flush=True)


if __name__ == "__main__":
    main()
