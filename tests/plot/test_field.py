import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import tiepoint as tp
from tiepoint import plot


@pytest.mark.parametrize("jitter", [0, 1])
def test_each_value_is_drawn_at_its_point_and_lost_ones_are_not(jitter):
    xy = tp.grid((80, 120), 20) + jitter * np.random.default_rng(0).random((15, 2))
    values = np.arange(15.0)
    values[7] = np.nan
    canvas = FigureCanvasAgg(Figure())
    ax = canvas.figure.subplots()
    plot.field(np.zeros((80, 120)), xy, values, label="u (mm)", limits=(-1, 14), cmap="gray", ax=ax)
    canvas.draw()
    x, y = ax.transData.transform(xy).astype(int).T
    drawn = np.asarray(canvas.buffer_rgba())[::-1][y, x, 0]
    np.testing.assert_allclose(drawn, np.nan_to_num(values + 1) * 17, atol=2)
    assert ax.child_axes[0].get_ylabel() == "u (mm)"


def test_values_must_match_the_points():
    with pytest.raises(tp.InputError, match="each of the 2 points"):
        plot.field(np.zeros((9, 9)), [[1, 2], [3, 4]], [1])
