"""A frame's CSV table. A kernel formats it: Python would take many times as long as a GPU to measure it."""

import math
from typing import Any, BinaryIO

import numpy as np

from tiepoint.correlation.record import Status, Tracks
from tiepoint.correlation.stereo.record import StereoTracks
from tiepoint.correlation.strain import Strain
from tiepoint.devices.cpu.jit import f64, helper, i64, kernel, u8, u64
from tiepoint.devices.cpu.signatures import In1, In2, Out1

FIRST_COLUMN = "point"

# Lengths go to a hundred-thousandth of a pixel.
_PIXEL_DECIMALS, _STRAIN_DECIMALS, _SCORE_DECIMALS, _ANGLE_DECIMALS = 5, 7, 5, 4
_AS_STATUS = -1  # in place of a column's decimals
_WORDS = np.array([str(status).encode() for status in Status]).view(np.uint8).reshape(len(Status), -1)
_BUFFER_BYTES = 1 << 21
# Room for the largest float64, its sign, point and comma.
_WIDEST_CELL = 320
_MOST_DIGITS = 18
_TOO_LARGE = 10.0**_MOST_DIGITS
_ZERO, _MINUS, _POINT, _COMMA, _NEWLINE = b"0-.,\n"


Columns = dict[str, tuple[Any, int]]
"""The values under each heading, and their decimals."""


def write_table(file: BinaryIO, tracks: Tracks | StereoTracks, strain: Strain, scale: float | None) -> None:
    """Write a header and a row for each point, with lengths in mm if there is a scale."""
    lengths, errors = _of_plane(tracks, scale) if isinstance(tracks, Tracks) else _of_space(tracks)
    columns: Columns = {
        FIRST_COLUMN: (np.arange(len(tracks)), 0),
        **lengths,
        **{name: (vars(strain)[name], _STRAIN_DECIMALS) for name in ("exx", "eyy", "exy", "major", "minor")},
        "score": (tracks.score, _SCORE_DECIMALS),
        "status": (tracks.status, _AS_STATUS),
        "angle_deg": (strain.angle, _ANGLE_DECIMALS),
        "von_mises": (strain.von_mises, _STRAIN_DECIMALS),
        "rotation_deg": (strain.rotation, _ANGLE_DECIMALS),
        **errors,
    }
    file.write(f"{','.join(columns)}\n".encode())
    numbers = np.array([values for values, _ in columns.values()], np.float64)
    decimals = np.array([count for _, count in columns.values()], np.int64)
    powers = np.array([10.0**count for _, count in columns.values()])
    text, done = np.empty(_BUFFER_BYTES, np.uint8), np.zeros(2, np.int64)
    while done[0] < len(tracks):
        _format_rows(numbers, decimals, powers, _WORDS, text, done)
        file.write(text[: done[1]].data)


def _of_plane(tracks: Tracks, scale: float | None) -> tuple[Columns, Columns]:
    unit, scale = ("mm", scale) if scale else ("px", 1.0)
    lengths = zip("xyuv", (*tracks.xy.T, *tracks.displacement.T), strict=True)
    decimals = _length_decimals(scale)
    sigma = np.full(len(tracks), np.nan) if tracks.sigma is None else tracks.sigma
    errors: Columns = {f"sigma_{unit}": (sigma.astype(np.float64) * scale, decimals)}
    return {f"{name}_{unit}": (values * scale, decimals) for name, values in lengths}, errors


def _of_space(tracks: StereoTracks) -> tuple[Columns, Columns]:
    # The calibration's unit is unknown, but the specimen's width gives about the size of a pixel in it.
    extents = [np.fmax.reduce(one[:, 0]) - np.fmin.reduce(one[:, 0]) for one in (tracks.xyz, tracks.xy)]
    decimals = _length_decimals(extents[0] / extents[1] if extents[0] > 0 < extents[1] else 1e-4)
    columns: Columns = {
        f"{name}_px": (one, _PIXEL_DECIMALS) for name, one in zip("xy", tracks.xy.T, strict=True)
    }
    lengths = zip("XYZUVW", (*tracks.xyz.T, *tracks.displacement.T), strict=True)
    errors: Columns = {"epipolar_error_px": (tracks.epipolar_error, _PIXEL_DECIMALS)}
    return columns | {name: (values, decimals) for name, values in lengths}, errors


def _length_decimals(pixel: float) -> int:
    return max(_PIXEL_DECIMALS - math.floor(math.log10(pixel)), 0)


@kernel
def _format_rows(
    numbers: In2[f64],
    decimals: In1[i64],
    powers: In1[f64],
    words: In2[u8],
    text: Out1[u8],
    done: Out1[i64],
) -> None:
    """Fill the text with rows from ``done[0]`` on. `done` becomes the next row, and the text's length."""
    row, at = done[0], 0
    while row < numbers.shape[1] and at + len(numbers) * _WIDEST_CELL <= len(text):
        for column in range(len(numbers)):
            value = numbers[column, row]
            units = np.rint(abs(value) * powers[column])
            if decimals[column] == _AS_STATUS:
                for letter in range(words.shape[1]):
                    text[at] = words[i64(value), letter]
                    at += i64(text[at] != 0)
            elif units < np.inf:  # an unknown value is left empty
                text[at] = _MINUS
                at = _fixed_point(text, at + i64(value < 0), units, decimals[column])
            text[at] = _COMMA
            at += 1
        text[at - 1] = _NEWLINE
        row += 1
    done[0], done[1] = row, at


@helper
def _fixed_point(text: Out1[u8], start: int, units: float, decimals: int) -> int:
    """Write so many units of the last decimal place, and return where they end."""
    zeros = 0
    while units >= _TOO_LARGE:  # float64 has no more digits than these anyway
        units, zeros = units / 10, zeros + 1
    rest, digits, bound = u64(units), 1, u64(10)
    while rest >= bound:
        digits, bound = digits + 1, bound * u64(10)
    digits = max(digits + zeros, decimals + 1)
    at = end = start + digits + i64(decimals > 0)
    for place in range(digits):
        if place == decimals and place > 0:
            at -= 1
            text[u64(at)] = _POINT
        digit = u64(0)
        if place >= zeros:
            digit, rest = rest % u64(10), rest // u64(10)
        at -= 1
        text[u64(at)] = digit + u64(_ZERO)
    return int(end)
