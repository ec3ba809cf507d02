"""A figure of maps, laid out in inches: Matplotlib's engines misjudge images with colour bars."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter
from numpy.typing import NDArray
from PIL import Image

from tiepoint.devices.device import Array
from tiepoint.plot.scene import shown_grey

DPI = 110

_PANEL = 6.0
# A cell is at least as wide as its label, and as tall as a bar that can be read.
_SMALLEST_CELL = (2.0, 1.5)
_MARGIN, _LABEL, _TITLE = 0.2, 0.4, 0.4
_GAP, _BAR, _TICKS = 0.12, 0.2, 0.95
_LETTERS_AN_INCH = 8


class Sheet:
    """Panels for an image: side by side, or stacked if it is wide. Each has a label, and room for a bar.

    Attributes:
        figure: Its sides are even in pixels, as a video's must be.
        panels: The axes, whose coordinates are the image's, and whose first image is the backdrop.
    """

    def __init__(self, image: Array, labels: list[str], dpi: int = DPI) -> None:
        height, width = image.shape
        size = np.divide((width, height), max(width, height)) * _PANEL
        room = np.maximum(size, _SMALLEST_CELL)
        cell = np.add(room, (_MARGIN + _GAP + _BAR + _TICKS, _MARGIN + _LABEL))
        columns, rows = (1, len(labels)) if width > 1.5 * height else (len(labels), 1)
        self._inches = np.ceil((cell * (columns, rows) + (0, _TITLE)) * dpi / 2) * 2 / dpi
        self.figure, self._pixels = Figure(tuple(self._inches + 0.01 / dpi), dpi), np.ceil(size * dpi)
        self._title = self.figure.text(
            0.5, 1 - _TITLE / 2 / self._inches[1], "", ha="center", va="center", parse_math=False
        )
        self.panels: list[Axes] = []
        self._bars: list[Axes] = []
        backdrop = self._shrunk(image)
        for number, label in enumerate(labels):
            left, bottom = cell * (number % columns, rows - 1 - number // columns) + _MARGIN
            panel = self._axes(left + room[0] - size[0], bottom + (room[1] - size[1]) / 2, *size)
            extent = (-0.5, width - 0.5, height - 0.5, -0.5)
            panel.imshow(backdrop, cmap="gray", vmin=0, vmax=255, origin="upper", extent=extent)
            panel.set_autoscale_on(False)
            panel.set_axis_off()
            self.panels.append(panel)
            self._bars.append(self._axes(left + room[0] + _GAP, bottom, _BAR, room[1]))
            centre = (
                np.array([left + (room[0] + _GAP + _BAR) / 2, bottom + room[1] + _LABEL / 2]) / self._inches
            )
            self.figure.text(centre[0], centre[1], label, ha="center", va="center", fontsize=10)

    def add_bar(self, number: int, drawn: Any, extend: str) -> None:
        """Give a panel the colour bar of what is drawn on it."""
        ticks = ScalarFormatter(useOffset=False)
        ticks.set_powerlimits((-5, 6))
        bar = self.figure.colorbar(drawn, cax=self._bars[number], extend=extend, format=ticks)
        bar.ax.tick_params(labelsize=9)
        bar.ax.yaxis.set_offset_position("left")

    def set_title(self, text: str) -> None:
        """Any file's name may be in it. One that is too long loses its middle."""
        text, half = (
            text.encode(errors="backslashreplace").decode(),
            int(self._inches[0] * _LETTERS_AN_INCH / 2),
        )
        self._title.set(text=text if len(text) <= 2 * half else f"{text[:half]}…{text[-half:]}", fontsize=11)

    def set_backdrop(self, image: Array) -> None:
        """Show another image of the same size."""
        for panel in self.panels:
            panel.images[0].set_data(self._shrunk(image))

    def _shrunk(self, image: Array) -> NDArray[np.uint8]:
        """Matplotlib would resample all of the image for each panel."""
        picture = Image.fromarray(shown_grey(image))
        picture.thumbnail(tuple(self._pixels), Image.Resampling.HAMMING)
        return np.asarray(picture)

    def _axes(self, *box: float) -> Axes:
        left, bottom, width, height = np.divide(box, np.tile(self._inches, 2))
        return self.figure.add_axes((left, bottom, width, height))
