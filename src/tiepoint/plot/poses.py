"""Drawing trajectories on Matplotlib axes."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.call import as_array, to_host
from tiepoint.devices.device import Array
from tiepoint.errors import InputError
from tiepoint.plot.axes import given_or_new
from tiepoint.poses.forms import as_matrices, pose_rows
from tiepoint.poses.metric import LARGEST
from tiepoint.poses.trajectory import Trajectory

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TRAJECTORY_INCHES = (8, 8)
_PATH_COLOUR, _OTHER_COLOUR, _LINK_COLOUR = "#1f5fa8", "#777777", "#ff6a2b"


def trajectory(
    poses: Any, links: Array | None = None, *, other: Any = None, ax: "Axes | None" = None
) -> "Axes":
    """Draw a path, seen along the axis on which it varies least, and mark its linked poses.

    Args:
        poses: A `Trajectory`, or poses in any form that `PoseIndex` takes.
        links: (M, 2) rows of `poses` and of `other`, or of `poses` again if there is no other.
        other: A second trajectory.

    Example:
        >>> ax = trajectory([[x, x * x, 0, 0, 0, 0, 1] for x in range(-3, 4)], links=[[6, 0]])
    """
    from matplotlib.collections import LineCollection

    path = _positions("poses", poses)
    second = path if other is None else _positions("other", other)
    pairs = to_host(as_array("links", () if links is None else links))
    if pairs.size and not (
        pairs.dtype.kind in "iu"
        and pairs.shape[1:] == (2,)
        and ((pairs >= 0) & (pairs < [len(path), len(second)])).all()
    ):
        raise InputError(f"links must be (M, 2) row numbers, below {len(path):,} and {len(second):,}")
    spans = np.ptp(np.vstack([path, second]), axis=0)
    shown = np.delete(np.arange(3), 2 - spans[::-1].argmin())
    path, second = path[:, shown], second[:, shown]

    ax = given_or_new(ax, *TRAJECTORY_INCHES)
    if other is not None:
        ax.plot(*second.T, color=_OTHER_COLOUR, linewidth=1, label="other trajectory", zorder=3)
    ax.plot(*path.T, color=_PATH_COLOUR, linewidth=1, label="trajectory", zorder=3)
    ax.plot(*path[0], "o", color="black", label="start", zorder=4)
    if pairs.size:
        ends = np.stack([path[pairs[:, 0]], second[pairs[:, 1]]], axis=1)
        ax.add_collection(LineCollection(list(ends), colors=_LINK_COLOUR, linewidths=0.6))
        # A good link is too short to see.
        ax.plot(*ends[:, 0].T, "o", color=_LINK_COLOUR, markersize=4, label="linked poses")
    ax.set(xlabel="xyz"[shown[0]], ylabel="xyz"[shown[1]])
    ax.set_aspect("equal", adjustable="datalim")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False)
    return ax


def _positions(name: str, poses: Any) -> NDArray[np.float64]:
    array = as_array(name, poses.poses if isinstance(poses, Trajectory) else as_matrices(poses))
    positions = to_host(pose_rows(name, array, scalar_first=False)[0][:, :3]).astype(np.float64)
    if not len(positions) or not (abs(positions) <= LARGEST).all():
        raise InputError(f"{name} must have at least one pose, and positions within ±{LARGEST:g}")
    return positions
