"""Where the time of a call on CUDA goes, from CUPTI by way of torch's profiler."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from benchmarks.harness import Case

_PROFILED_MS, _MOST_RUNS = 100, 20


def _busy_us(events: list[Any]) -> float:
    """For how long at least one of them runs."""
    total, reached = 0.0, -math.inf
    for start, end in sorted((event.time_range.start, event.time_range.end) for event in events):
        total, reached = total + max(end - max(start, reached), 0), max(reached, end)
    return total


def split(case: Case, ms: float) -> Iterator[str]:
    """The parts of a case's time, `ms`, and then each kernel's. Kernels may overlap each other."""
    from torch import profiler

    runs = min(math.ceil(_PROFILED_MS / (ms * case.units)), _MOST_RUNS)
    with profiler.profile(activities=[profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(runs):
            case.run()
    units, events = runs * case.units, profile.events()
    on_card = [event for event in events if event.device_type.name == "CUDA"]
    kernels = _busy_us([event for event in on_card if not event.name.startswith("Mem")]) / units
    busy, launches = _busy_us(on_card) / units, [event for event in events if "Launch" in event.name]
    yield (
        f"kernels {kernels:.0f} µs, copies {busy - kernels:.0f}, the host's rest {1e3 * ms - busy:.0f}; "
        f"{len(launches) / units:.3g} launches keep the profiled driver {_busy_us(launches) / units:.0f} µs"
    )
    times = defaultdict(list)
    for event in on_card:
        times[event.name[:40]].append(event.device_time)
    for name, each in times.items():
        yield f"    {name:40} {len(each) / units:5.3g} × {sum(each) / len(each):7.1f} µs"
