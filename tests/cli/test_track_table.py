import io
from decimal import Decimal

import numpy as np
import pytest

import tiepoint as tp
from tiepoint.cli.track.table import write_table


def rows_of(values, scale=None):
    """The table of points that have one of the values in every column."""
    pairs, status = np.column_stack([values] * 2), (np.arange(len(values)) % len(tp.Status)).astype(np.uint8)
    write_table(
        file := io.BytesIO(), tp.Tracks(pairs, pairs, None, values, status), tp.Strain(*[values] * 8), scale
    )
    return [line.split(",") for line in file.getvalue().decode().split("\n")[1:-1]]


def cell(value, decimals):
    if not np.isfinite(value):
        return ""
    return "-" * int(value < 0) + f"{Decimal(round(abs(value) * 10.0**decimals)).scaleb(-decimals):f}"


@pytest.mark.parametrize(("scale", "decimals"), [(None, 5), (0.032, 7), (1e-12, 17), (2e5, 0)])
def test_the_text_is_pythons(scale, decimals):
    random = np.random.default_rng(0)
    values = random.normal(size=1000) * 10.0 ** random.integers(-9, 9, 1000)
    values[:9] = 0, -0.0, -1e-12, 9.999996, 10, 0.000005, np.nan, np.inf, -np.inf
    for number, (value, row) in enumerate(zip(values.tolist(), rows_of(values, scale), strict=True)):
        numbers = [cell(value * (scale or 1), decimals)] * 4 + [cell(value, 7)] * 5 + [cell(value, 5)]
        later = cell(value, 4), cell(value, 7), cell(value, 4), ""
        assert row == [str(number), *numbers, str(tp.Status(number % len(tp.Status))), *later]


def test_huge_values_in_more_rows_than_the_buffer_holds():
    values = -(10.0 ** np.linspace(10, 300, 2000))
    rows = rows_of(values)
    assert [row[0] for row in rows] == [str(number) for number in range(len(values))]
    np.testing.assert_allclose([float(row[5]) for row in rows], values, rtol=1e-13)
