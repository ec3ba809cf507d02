"""A movie of a map, whose colours mean the same in every frame."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize

from tiepoint.correlation.points import Doubles, grid_steps
from tiepoint.devices.device import Array
from tiepoint.files import FilePath, written_atomically
from tiepoint.plot.fields import COLOURED_PERCENTILES, DOTS, draw_values
from tiepoint.plot.figures import any_script
from tiepoint.plot.sheets import Sheet

_DPI = 150
# A movie lasts about this many seconds, at a rate within these bounds.
_SECONDS, _RATES = 10, (2, 30)
# A cell's corners, in steps. They overlap a little, so that noise opens no seams.
_CORNERS = 0.53 * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])


class Shot(NamedTuple):
    """A frame's title and values, and if it is drawn deformed, its image, displacements and gradients."""

    title: str
    values: Doubles
    image: Array | None
    motion: tuple[Array, Array] | None


def colour_limits(frames: Iterable[Doubles]) -> tuple[float, float]:
    """The lowest and the highest of the limits that each frame's own map would have."""
    known = (values[np.isfinite(values)] for values in frames)
    ends = [np.percentile(values, COLOURED_PERCENTILES) for values in known if len(values)] or [
        np.arange(2.0)
    ]
    return float(np.min(ends)), float(np.max(ends))


def save_movie(
    path: FilePath,
    reference: Array,
    xy: Doubles,
    label: str,
    limits: tuple[float, float],
    shots: Iterable[Shot],
    count: int,
) -> None:
    """Write so many shots as H.264 in an MP4 file."""
    import av

    sheet, steps = Sheet(reference, [label], _DPI), grid_steps(xy)
    sheet.add_bar(0, scale := ScalarMappable(Normalize(*limits), "viridis"), "both")
    canvas: Any = FigureCanvasAgg(sheet.figure)
    (panel,) = sheet.panels
    colours = {"norm": scale.norm, "cmap": scale.cmap}
    with written_atomically(path) as file, any_script(), av.open(file, "w", format="mp4") as video:
        stream = video.add_stream(
            "h264", rate=int(np.clip(count // _SECONDS, *_RATES)), options={"crf": "18"}
        )
        (stream.width, stream.height), stream.pix_fmt = canvas.get_width_height(), "yuv420p"
        for shot in shots:
            sheet.set_title(shot.title)
            if shot.motion is None:
                drawn = draw_values(panel, xy, shot.values, colours)
            else:
                sheet.set_backdrop(shot.image)
                drawn = _draw_moved(panel, xy, steps, shot.values, *shot.motion, colours)
            canvas.draw()
            drawn.remove()
            video.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(canvas.buffer_rgba()), "rgba")))
        video.mux(stream.encode(None))


def _draw_moved(
    panel: Any,
    xy: Doubles,
    steps: Doubles | None,
    values: Doubles,
    displacement: Array,
    gradient: Array,
    colours: Any,
) -> Any:
    """Each cell of a grid is moved and deformed as its point's subset was."""
    known = np.isfinite(values + displacement[:, 0])
    centres = (xy + displacement)[known]
    if steps is None:
        return panel.scatter(*centres.T, c=values[known], **DOTS, **colours)
    corners = centres[:, None] + (_CORNERS * steps) @ (np.eye(2) + gradient[known]).swapaxes(1, 2)
    cells = PolyCollection(corners, array=values[known], linewidths=0, antialiaseds=False, **colours)
    return panel.add_collection(cells, autolim=False)
