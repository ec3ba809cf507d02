"""The options of ``tiepoint track``, a class for each panel of its help."""

import dataclasses
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer


def _panel(name: str) -> Callable[..., Any]:
    return lambda text, *names, **options: typer.Option(*names, help=text, rich_help_panel=name, **options)


_where, _how, _cameras, _test, _result = map(
    _panel, ("Points", "Correlation", "Cameras", "The test", "Results")
)


def _numbers(words: Any) -> tuple[float, ...]:
    return tuple(map(float, words))


def _sides(text: Any) -> int | tuple[int, ...]:
    try:
        sides = tuple(map(int, re.split("[xX×,]", str(text), maxsplit=1)))
    except ValueError:
        raise typer.BadParameter(f"{text!r} is no side like 31, and no width and height like 41x15") from None
    return sides if len(sides) == 2 else sides[0]


@dataclasses.dataclass(frozen=True)
class Where:
    """The points."""

    step: Annotated[int, _where("The grid's spacing, in pixels.")] = 10
    mask: Annotated[Path | None, _where("An image that is white on the specimen and black elsewhere.")] = None
    polygon: Annotated[
        list[str] | None, _where("The specimen's corners, as 'x,y x,y x,y' or a table; repeatable.")
    ] = None
    hole: Annotated[
        list[str] | None, _where("A polygon to leave out, or a circle as 'x,y,r'; repeatable.")
    ] = None
    coverage: Annotated[float, _where("The least share of a grid point's subset on the specimen.")] = 0.3
    region: Annotated[
        tuple[int, int, int, int] | None, _where("The grid's rectangle.", metavar="X Y WIDTH HEIGHT")
    ] = None
    points: Annotated[Path | None, _where("A table of x and y in pixels, in place of the grid.")] = None


@dataclasses.dataclass(frozen=True)
class How:
    """Those of `track_series`."""

    subset: Annotated[
        Any,
        _how("A point's patch in pixels, as 31 or 41x15; odd.", metavar="SIZE", parser=_sides),
    ] = 31
    search: Annotated[int, _how("The most pixels that a point moves from one frame to the next.")] = 10
    refine: Annotated[str, _how("peak, translation, affine or quadratic.")] = "affine"
    smooth: Annotated[float, _how("The sigma of the Gaussian prefilter, in pixels.")] = 0.7
    min_score: Annotated[float, _how("A point whose correlation is lower is lost.")] = 0.8
    guess: Annotated[str | None, _how("'features' finds a large motion to the first frame.")] = None
    update: Annotated[float | None, _how("Update the reference when a tenth of the scores are lower.")] = None
    highpass: Annotated[float | None, _how("The sigma of a blur to subtract, against uneven light.")] = None
    validate: Annotated[bool, _how("Test for false matches, and seek lost regions anew.")] = True


@dataclasses.dataclass(frozen=True)
class Cameras:
    """How pixels become lengths."""

    scale: Annotated[float | None, _cameras("Millimetres a pixel, for the tables and maps.")] = None
    scale_by: Annotated[
        tuple[float, float, float, float, float] | None,
        _cameras("The scale, from two pixels and their distance.", metavar="X1 Y1 X2 Y2 MM"),
    ] = None
    calibration: Annotated[
        list[Path] | None, _cameras("The cameras' file, or each of its files. Alone, it removes distortion.")
    ] = None
    right: Annotated[
        list[Path] | None, _cameras("For stereo, the right camera's series, or its files' pattern in quotes.")
    ] = None
    max_epipolar_error: Annotated[float, _cameras("A point whose views miss by more pixels is lost.")] = 1.0


@dataclasses.dataclass(frozen=True)
class Test:
    """The gauges and the load."""

    extensometer: Annotated[
        list[Any] | None,
        _test("Two pixels whose distance to follow; repeatable.", metavar="X1 Y1 X2 Y2", parser=_numbers),
    ] = None
    gauge: Annotated[
        list[Any] | None,
        _test(
            "A rectangle whose mean strain to follow; repeatable.",
            metavar="X Y WIDTH HEIGHT",
            parser=_numbers,
        ),
    ] = None
    load: Annotated[Path | None, _test("The testing machine's table, for a stress-strain curve.")] = None
    area: Annotated[float | None, _test("The specimen's cross-section, in mm².")] = None
    load_column: Annotated[str | None, _test("The load's heading, if it is not 'load' or 'force'.")] = None
    fps: Annotated[float | None, _test("Frames a second, to join the load by time.")] = None
    frame_times: Annotated[Path | None, _test("A table of each image's time, in place of --fps.")] = None
    time_offset: Annotated[float, _test("Seconds to add to the frames' times.")] = 0.0
    modulus_range: Annotated[
        tuple[float, float] | None, _test("The strains in % between which to fit.", metavar="LOW HIGH")
    ] = None


@dataclasses.dataclass(frozen=True)
class Outputs:
    """The strain, and the files to write."""

    window: Annotated[int, _result("The side of strain's neighbourhood, in grid points; odd.")] = 5
    radius: Annotated[float | None, _result("Its radius in pixels, in place of --window.")] = None
    order: Annotated[int, _result("1 fits a plane for strain, and 2 a quadratic.")] = 1
    measure: Annotated[str, _result("green, engineering or hencky strain.")] = "green"
    maps: Annotated[str, _result("The frames to draw: last, all or none.")] = "last"
    movie: Annotated[
        list[str] | None, _result("A quantity to film, such as v, eyy or von_mises; repeatable.")
    ] = None
    movie_over: Annotated[str, _result("The reference, or the deformed frames.")] = "reference"
    limits: Annotated[
        tuple[float, float] | None, _result("The ends of the movie's colour bar.", metavar="LOW HIGH")
    ] = None
    paraview: Annotated[bool, _result("Write a series for ParaView, tracks.pvd.", "--paraview")] = False
