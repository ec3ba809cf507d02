"""Drawing which images of a collection connect."""

from typing import TYPE_CHECKING

import numpy as np

from tiepoint.errors import InputError
from tiepoint.pipelines.collection.summary import Collection
from tiepoint.pipelines.registration import MIN_INLIERS
from tiepoint.plot import scene
from tiepoint.plot.axes import given_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CONNECTIONS_INCHES = (9, 8)
_MOST_CELLS = 500  # so that each is at least a pixel
_MOST_NAMES, _NAME_LENGTH = 50, 28
_MOST_OUTLINES = 100


def connections(collection: Collection, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the inliers of each pair as a matrix, with a square around each group of connected images.

    Images are sorted by group, largest first, and then by name, so those that matched nothing come last.
    Past 500 images, a cell shows the best of several pairs.

    Example:
        >>> import tiepoint as tp
        >>> from tempfile import TemporaryDirectory
        >>> from matplotlib.cbook import get_sample_data
        >>> photos = [get_sample_data(name, asfileobj=False) for name in ("grace_hopper.jpg", "logo2.png")]
        >>> with TemporaryDirectory() as folder:
        ...     ax = connections(tp.collect(photos, hloc=folder))
    """
    from matplotlib.colors import LogNorm
    from matplotlib.patches import Rectangle

    if not isinstance(collection, Collection):
        raise InputError(f"collection must be the result of collect, not {type(collection).__name__}")
    ax = given_or_new(ax, *CONNECTIONS_INCHES)
    count, order = len(collection.names), collection.groups.argsort(kind="stable")
    cells = np.zeros((min(count, _MOST_CELLS),) * 2)
    rows, columns = (order.argsort()[collection.pairs] * len(cells) // count).T
    np.maximum.at(cells, (rows, columns), collection.inliers)
    picture = ax.imshow(
        np.ma.masked_equal(np.maximum(cells, cells.T), 0),
        cmap="viridis",
        norm=LogNorm(MIN_INLIERS, max(cells.max(), 10 * MIN_INLIERS)),
        extent=(-0.5, count - 0.5, count - 0.5, -0.5),
        interpolation="nearest",
    )
    ax.figure.colorbar(picture, ax=ax, label="inliers", shrink=0.7)
    sizes = np.bincount(collection.groups)
    sizes = sizes[sizes > 1]
    for start, size in list(zip(sizes.cumsum() - sizes - 0.5, sizes, strict=True))[:_MOST_OUTLINES]:
        ax.add_patch(Rectangle((start, start), size, size, fill=False, color=scene.OUTLIER_COLOUR))
    if count <= _MOST_NAMES:
        names = [collection.names[at] for at in order]
        labels = [name if len(name) <= _NAME_LENGTH else f"…{name[1 - _NAME_LENGTH :]}" for name in names]
        ax.set_xticks(range(count), labels, rotation=90, fontsize=8, parse_math=False)
        ax.set_yticks(range(count), labels, fontsize=8, parse_math=False)
    else:
        ax.set(xlabel="image, by group and name", ylabel="image")
    ax.set_title(f"Images: {count:,}   Groups: {len(sizes):,}   Unmatched: {count - sizes.sum():,}")
    return ax
