"""A template times a window at every offset, in 7/16 of the multiplications (Winograd's F(4, 4)).

Four rows t₀..t₃ of the template meet seven rows w₀..w₆ of the window at four offsets, yᵢ = Σ tᵣ·wᵢ₊ᵣ. Take
M(x) = x (x² − 1) (x² − 4) (x − ½). For each root p, the *taps* are Σ tᵣ pʳ / M′(p), and the *line* weighs the
window's rows by the coefficients of M(x) / (x − p). A seventh *part* has t₃ for its taps and M itself for its
line. Then yᵢ is the sum over the roots of pⁱ · taps · line, and y₃ also gets the seventh part.

This is linear, so each part is a correlation of a quarter of the height, and they are combined once.
"""

from typing import Any

from tiepoint.correlation.cpu.sampling import LANES, Floats
from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper, i64

GROUP = 4
"""The rows that are taken together."""
_PARTS = 7
# The rows of offsets in a block. Eight sums, four taps and four lines fill the registers of AVX2.
_TALL, _MEDIUM, _SHORT = 8, 6, 3
# A block takes so many rows of taps at once, which share its loads of the lines.
_TAP_ROWS = 4


@helper
def scratch_shapes(height: int, stride: int, span: int, pitch: int) -> Any:
    """Those of the parts' taps, lines and sums, for a template, a span of offsets and a window's pitch."""
    tap_rows, rows = -(-height // (GROUP * _TAP_ROWS)) * _TAP_ROWS, -(-span // GROUP) + _SHORT - 1
    return (_PARTS, tap_rows, stride), (_PARTS, rows + tap_rows, pitch), (_PARTS, rows, LANES)


@helper
def _store_parts(target: Floats, at: int, parts: Any) -> None:
    apart = target.shape[1] * target.shape[2]
    for part in parts:
        simd.store(target, at, part)
        at += apart


@helper
def _write_taps(template: Floats, taps: Floats) -> None:
    stride = template.shape[1]
    for row in range(len(template) // GROUP):
        for left in range(0, stride, LANES):
            at = GROUP * row * stride + left
            t0, t1 = simd.load(template, at, LANES), simd.load(template, at + stride, LANES)
            t2, t3 = simd.load(template, at + 2 * stride, LANES), simd.load(template, at + 3 * stride, LANES)
            even, odd = simd.fma(t2, f32(4), t0), simd.fma(t3, f32(4), t1) * f32(2)
            at_half = simd.fma(simd.fma(simd.fma(t3, f32(0.5), t2), f32(0.5), t1), f32(0.5), t0)
            parts = (
                t0 * f32(-1 / 2),
                ((t0 + t2) + (t1 + t3)) * f32(-1 / 3),
                ((t0 + t2) - (t1 + t3)) * f32(1 / 9),
                (even + odd) * f32(1 / 36),
                (even - odd) * f32(-1 / 60),
                at_half * f32(32 / 45),
                t3,
            )
            _store_parts(taps, row * stride + left, parts)


@helper
def _quartic(first: Any, third: Any, fifth: Any) -> Any:
    """Every other one of five rows, weighed by (x² − 1) (x² − 4)."""
    return simd.fma(first, f32(4), simd.fma(third, f32(-5), fifth))


@helper
def _write_lines(window: Floats, lines: Floats) -> None:
    pitch, half = window.shape[1], f32(-0.5)
    for left in range(0, pitch, LANES):
        w4, w5 = simd.load(window, left, LANES), simd.load(window, left + pitch, LANES)
        w6 = simd.load(window, left + 2 * pitch, LANES)
        for row in range((len(window) - 3) // GROUP):
            at, w0, w1, w2 = (GROUP * row + 3) * pitch + left, w4, w5, w6
            w3, w4 = simd.load(window, at, LANES), simd.load(window, at + pitch, LANES)
            w5, w6 = simd.load(window, at + 2 * pitch, LANES), simd.load(window, at + 3 * pitch, LANES)
            # All parts but one share the factor x − ½.
            d0, d1, d2 = simd.fma(w0, half, w1), simd.fma(w1, half, w2), simd.fma(w2, half, w3)
            d3, d4, d5 = simd.fma(w3, half, w4), simd.fma(w4, half, w5), simd.fma(w5, half, w6)
            even, odd = simd.fma(d2, f32(-4), d4), simd.fma(d1, f32(-4), d3)
            parts = (
                _quartic(d0, d2, d4),
                even + odd,
                even - odd,
                simd.fma(d3 - d1, f32(2), d4 - d2),
                simd.fma(d3 - d1, f32(-2), d4 - d2),
                _quartic(w1, w3, w5),
                _quartic(d1, d3, d5),
            )
            _store_parts(lines, row * pitch + left, parts)


@helper
def _add_row(lines: Floats, at: int, row: int, taps: Any, sums: Any, rows: int) -> Any:
    """Add four lines times their taps. A short block has too few sums to hide a chain of four additions."""
    pitch = lines.shape[2]
    pixels = simd.load(lines, at + row * pitch, LANES)
    total = pixels * taps[0] if rows == _SHORT else simd.fma(pixels, taps[0], sums)
    total = simd.fma(simd.load(lines, at + (row + 1) * pitch, LANES), taps[1], total)
    total = simd.fma(simd.load(lines, at + (row + 2) * pitch, LANES), taps[2], total)
    total = simd.fma(simd.load(lines, at + (row + 3) * pitch, LANES), taps[3], total)
    return sums + total if rows == _SHORT else total


@helper
def _block(scratch: Any, width: int, part: int, top: int, left: int, rows: int) -> None:
    """So many rows of offsets of one part, a vector wide. `rows` is a constant where this is inlined."""
    taps, lines, sums = scratch
    height, stride, pitch = taps.shape[1], taps.shape[2], lines.shape[2]
    a = b = c = d = e = f = g = h = simd.splat(f32(0), LANES)
    for row in range(0, height, _TAP_ROWS):
        corner, first = (part * lines.shape[1] + top + row) * pitch + left, (part * height + row) * stride
        for column in range(width):
            at, tap = corner + column, first + column
            four = (
                simd.load_one(taps, tap),
                simd.load_one(taps, tap + stride),
                simd.load_one(taps, tap + 2 * stride),
                simd.load_one(taps, tap + 3 * stride),
            )
            a, b = _add_row(lines, at, i64(0), four, a, rows), _add_row(lines, at, i64(1), four, b, rows)
            c = _add_row(lines, at, i64(2), four, c, rows)
            if rows > _SHORT:
                d, e = _add_row(lines, at, i64(3), four, d, rows), _add_row(lines, at, i64(4), four, e, rows)
                f = _add_row(lines, at, i64(5), four, f, rows)
            if rows > _MEDIUM:
                g, h = _add_row(lines, at, i64(6), four, g, rows), _add_row(lines, at, i64(7), four, h, rows)
    for row, total in enumerate((a, b, c, d, e, f, g, h)):
        if row < rows:
            simd.store(sums, (part * sums.shape[1] + top + row) * LANES, total)


@helper
def _combine(sums: Floats, left: int, out: Floats) -> None:
    apart, pitch = sums.shape[1] * LANES, out.shape[1]
    for row in range(len(out) // GROUP):
        at, to = row * LANES, GROUP * row * pitch + left
        one, minus_one = simd.load(sums, at + apart, LANES), simd.load(sums, at + 2 * apart, LANES)
        two, minus_two = simd.load(sums, at + 3 * apart, LANES), simd.load(sums, at + 4 * apart, LANES)
        half, last = simd.load(sums, at + 5 * apart, LANES), simd.load(sums, at + 6 * apart, LANES)
        even, odd, even_two, odd_two = one + minus_one, one - minus_one, two + minus_two, two - minus_two
        simd.store(out, to, (even + even_two) + (half + simd.load(sums, at, LANES)))
        simd.store(out, to + pitch, simd.fma(half, f32(1 / 2), simd.fma(odd_two, f32(2), odd)))
        simd.store(out, to + 2 * pitch, simd.fma(half, f32(1 / 4), simd.fma(even_two, f32(4), even)))
        simd.store(out, to + 3 * pitch, simd.fma(half, f32(1 / 8), simd.fma(odd_two, f32(8), odd)) + last)


@helper
def correlate(template: Floats, width: int, window: Floats, span: int, scratch: Any, out: Floats) -> None:
    """The template and `out` have whole groups of rows, and the window one row fewer than both together."""
    taps, lines, sums = scratch
    _write_taps(template, taps)
    _write_lines(window, lines)
    rows = len(out) // GROUP
    for left in range(0, span, LANES):
        for part in range(_PARTS):
            for top in range(0, rows, _TALL):
                if rows - top > _MEDIUM:
                    _block(scratch, width, part, top, left, i64(_TALL))
                elif rows - top > _SHORT:
                    _block(scratch, width, part, top, left, i64(_MEDIUM))
                else:
                    _block(scratch, width, part, top, left, i64(_SHORT))
        _combine(sums, left, out)
