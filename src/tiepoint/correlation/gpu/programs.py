"""The programs of tracking, and the shapes of their work-groups."""

from functools import cache

from tiepoint.correlation import settings
from tiepoint.correlation.record import Status
from tiepoint.devices.gpu.program import Program
from tiepoint.devices.sizes import ceil_div, round_up

FILL_ITEMS, FILL_STRIP = 128, 8
POINT_ITEMS = 128
SEARCH_ITEMS = 64
REFINE_ITEMS = 32
_SHARED_FLOATS = 7600
# A row of the subset is unrolled. Wider subsets are taken in blocks.
_WIDEST_BLOCK = 64


def _named(*names: str) -> dict[str, int | float]:
    return {name: getattr(settings, name) for name in names}


def _program(
    files: list[str], sides: tuple[int, int], terms: int, constants: dict[str, int | float]
) -> Program:
    statuses = {f"STATUS_{status.name}": int(status) for status in Status}
    shared = {"WIDTH": sides[0], "HEIGHT": sides[1], "TERMS": terms, **_named("MARGIN", "FLAT"), **statuses}
    return Program([f"correlation/gpu/{name}" for name in ("warps.h", *files)], shared | constants)


@cache
def for_planes(pixel_bytes: int) -> Program:
    """`fill_plane` and `subtract_background`."""
    shape = {"ITEMS": FILL_ITEMS, "STRIP": FILL_STRIP, "PIXEL_BYTES": pixel_bytes, **_named("MARGIN")}
    return Program(["primitives/plane.h", "primitives/pixel.h", "correlation/gpu/planes.cl"], shape)


@cache
def for_points(sides: tuple[int, int], terms: int) -> Program:
    """The kernels that give a work-item to each point."""
    tallies = _named("SOLVED", "LOST", "DEGRADED", "DOUBTFUL")
    screening = _named("FURTHEST_CELL", "LEAST_SIGMA", "NOISE_REACH", "SIGMA_RATIO", "TRUSTED_SCORE")
    return _program(
        ["points.cl", "screening.cl"], sides, terms, {"ITEMS": POINT_ITEMS, **tallies, **screening}
    )


@cache
def for_search(sides: tuple[int, int], terms: int, tile: int) -> Program:
    """`search_subsets`."""
    width = ceil_div(sides[0], ceil_div(sides[0], _WIDEST_BLOCK))
    # An odd count of float4 in a row of the window keeps rows out of each other's banks.
    stride, pitch = round_up(width, 4), round_up(width + tile - 1, 4) | 4
    # The window's memory later holds two sums for each row of offsets.
    room, block_row = _SHARED_FLOATS - pitch * 2 * tile, stride + stride // 4
    height = min(sides[1], room // block_row, (room + pitch * (tile + 1)) // (pitch + block_row))
    block = {"BLOCK_WIDTH": width, "BLOCK_HEIGHT": height, "STRIDE": stride, "PITCH": pitch}
    block["SHARERS"] = 8 if width <= 32 else 6  # a wider row needs the registers
    shape = {"ITEMS": SEARCH_ITEMS, "TILE": tile, "WINDOW_HEIGHT": max(height + tile - 1, 2 * tile), **block}
    return _program(
        ["sampling.h", "search.cl"], sides, terms, {**shape, **_named("SUMMIT", "RIDGE", "ON_RIM")}
    )


@cache
def for_refinement(sides: tuple[int, int], solved_terms: int, terms: int) -> Program:
    """`refine_subsets`."""
    constants = {
        "ITEMS": REFINE_ITEMS,
        "SOLVED_TERMS": solved_terms,
        **_named("MAX_STEPS", "TOLERANCE", "LEAST_RESIDUAL"),
    }
    return _program(["sampling.h", "refine.cl"], sides, terms, constants)


PROGRAMS = [
    for_planes(1),
    for_points((31, 31), 6),
    for_search((31, 31), 3, 32),
    for_search((127, 95), 6, 16),
    for_refinement((31, 31), 3, 3),
    for_refinement((31, 31), 6, 6),
]
