"""The picture of `tiepoint align`: how far each frame has moved and turned."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from tiepoint.files import FilePath, written_atomically

_UNFITTED_COLOUR = "#d62728"


def save_drift(path: FilePath, motions: NDArray[np.float64]) -> None:
    """Write a plot of (N, 3) shifts in x and y and turns in degrees, by frame. A frame with no fit is NaN."""
    turning = bool(np.nan_to_num(motions[:, 2]).any())
    figure = Figure((7, 5.5 if turning else 4), layout="constrained")
    axes = figure.subplots(1 + turning, squeeze=False, sharex=True, height_ratios=[2, 1][: 1 + turning])[:, 0]
    axes[0].plot(motions[:, :2], ".-", label=["x, to the right", "y, down"], markersize=4)
    axes[0].set(ylabel="shift of the centre (px)")
    if turning:
        axes[1].plot(motions[:, 2], ".-", color="C2", markersize=4)
        axes[1].set(ylabel="clockwise turn (°)")
    unfitted = np.flatnonzero(np.isnan(motions[:, 0]))
    for ax in axes:
        ax.grid(alpha=0.3)
        if len(unfitted):
            whole_height = ax.get_xaxis_transform()
            ax.vlines(unfitted, 0, 1, _UNFITTED_COLOUR, "dotted", label="no fit", transform=whole_height)
    axes[0].legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    axes[-1].set(xlabel="frame")
    axes[-1].xaxis.set_major_locator(MaxNLocator(integer=True))
    with written_atomically(path) as file:
        figure.savefig(file, format="png", dpi=110)
