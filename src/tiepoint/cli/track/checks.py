"""Checking the options of ``tiepoint track``, before any file is read or any folder made."""

from importlib.util import find_spec

from tiepoint import checks
from tiepoint.cli.track.options import Cameras, How, Outputs, Test, Where
from tiepoint.correlation.settings import Settings
from tiepoint.errors import InputError

_LARGEST = 1e12


def check_options(where: Where, how: How, cameras: Cameras, test: Test, outputs: Outputs) -> None:
    """Raise InputError for a value that is out of range, or for options that do not go together."""
    Settings(how.subset, how.search, how.refine, how.smooth, how.min_score, highpass=how.highpass)
    checks.choice("--maps", outputs.maps, ("last", "all", "none"))
    checks.choice("--movie-over", outputs.movie_over, ("reference", "deformed"))
    given = vars(where) | vars(cameras) | vars(test) | vars(outputs)
    given = {
        f"--{name.replace('_', '-')}": value for name, value in given.items() if value not in (None, [], ())
    }
    for name in given.keys() & {"--scale", "--area", "--fps", "--max-epipolar-error"}:
        checks.number(name, given[name], 1 / _LARGEST, _LARGEST)
    pixels = [
        ("--extensometer", test.extensometer),
        ("--gauge", test.gauge),
        ("--scale-by", [cameras.scale_by or ()]),
    ]
    for name, number in ((name, number) for name, rows in pixels for row in rows or () for number in row):
        checks.number(f"each number of {name}", number, -_LARGEST, _LARGEST)
    checks.number("--time-offset", test.time_offset, -_LARGEST, _LARGEST)
    for name, least in (("--limits", -_LARGEST), ("--modulus-range", 0)):
        if name in given:
            low = checks.number(f"the low end of {name}", given[name][0], least, _LARGEST)
            checks.number(f"the high end of {name}", given[name][1], low, _LARGEST, above=True)
    for first, second, reason in (
        ("--region", "--points", "--region places the grid, and --points replaces it"),
        ("--scale", "--scale-by", "--scale and --scale-by both set the scale"),
        ("--fps", "--frame-times", "--fps and --frame-times both set the frames' times"),
        ("--scale", "--right", "with --right, the calibration sets the lengths and --scale cannot"),
        ("--scale-by", "--right", "with --right, the calibration sets the lengths and --scale-by cannot"),
    ):
        if first in given and second in given:
            raise InputError(f"{reason}; give only one of them")
    needs = {"--right": "--calibration", "--load": "--area", "--limits": "--movie"}
    for name, needed in (
        needs | dict.fromkeys(("--area", "--load-column", "--modulus-range"), "--load")
    ).items():
        if name in given and needed not in given:
            raise InputError(f"{name} needs {needed} too")
    if test.time_offset and not (test.fps or test.frame_times):
        raise InputError("--time-offset needs --fps or --frame-times too")
    if outputs.movie and not find_spec("av"):
        raise InputError("--movie needs PyAV; in tiepoint's folder, pip install '.[video]'")
