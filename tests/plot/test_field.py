import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import tiepoint as tp
from tiepoint import plot
from tiepoint.plot import figures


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


def assert_nothing_is_cut_off(figure):
    box = figure.get_tightbbox(FigureCanvasAgg(figure).get_renderer())
    assert (box.min >= 0).all() and (box.max <= figure.get_size_inches()).all()


@pytest.mark.parametrize("shape", [(1200, 1920), (600, 600), (1040, 400), (90, 2048), (2000, 70)])
def test_no_label_is_cut_off(shape, monkeypatch):
    xy, label = tp.grid(shape, 20), "von Mises, Engineering strain (%)"
    fields = {label: -1e-4 - 1e-8 * xy[:, 0], "u": 1e3 * xy[:, 1]}
    monkeypatch.setattr(figures, "_save", lambda _, figure: assert_nothing_is_cut_off(figure))
    figures.save_maps("", np.zeros(shape, np.uint8), xy, fields, "frame 1: " + "A long name " * 20)
    assert_nothing_is_cut_off(
        figure := plot.field(np.zeros(shape, np.uint8), xy, fields[label], label=label).figure
    )
    pyplot.close(figure)


def test_values_must_match_the_points():
    with pytest.raises(tp.InputError, match="each of the 2 points"):
        plot.field(np.zeros((9, 9)), [[1, 2], [3, 4]], [1])
