"""`PoseIndex`."""

import threading
from typing import TYPE_CHECKING, Any

import numpy as np

from tiepoint import checks
from tiepoint.devices.call import Call, as_array
from tiepoint.devices.device import Array, Device, DeviceLike
from tiepoint.errors import InputError
from tiepoint.poses.forms import as_matrices, pose_rows
from tiepoint.poses.gpu import Scan
from tiepoint.poses.metric import LARGEST, MAX_POSES, METRICS, Metric
from tiepoint.primitives.lists import check_result_size

if TYPE_CHECKING:
    from tiepoint.poses.cpu import Tree

_STATE_VERSION = 1


class PoseIndex:
    """A growing set of rigid poses, searched exactly. Ties go to the lower index.

    Poses and queries are (N, 7) rows of tx ty tz qx qy qz qw, (N, 3, 4) or (N, 4, 4) matrices, one of
    those alone, or a SciPy ``RigidTransform``. Quaternions are normalised, and q is the same as −q.

    Args:
        poses: The first poses, which are copied. They take the indices 0 to N − 1.
        metric: "se3" is ‖Δt‖ + weight·θ, where θ is the angle between the rotations in radians.
            "pseudo" is ‖Δt‖² + weight·(1 − (q₀·q₁)²).
        weight: How much rotation counts; 0 ignores it.
        scalar_first: Rows of seven, here and in every method, are tx ty tz qw qx qy qz.
        device: Where the poses are kept and searched. "auto" is where they are now, so for NumPy the CPU.

    Example:
        >>> index = PoseIndex([[0, 0, 0, 0, 0, 0, 1], [3, 4, 0, 0, 0, 0, 1]])
        >>> index.add([0, 0, 0, 0, 0, 1, 0])  # half a turn about z
        >>> index.knn(np.eye(4), k=3)
        (array([0, 2, 1]), array([0.        , 3.14159265, 5.        ]))
    """

    def __init__(
        self,
        poses: Any = (),
        metric: str = "se3",
        weight: float = 1.0,
        *,
        scalar_first: bool = False,
        device: DeviceLike = "auto",
    ) -> None:
        pseudo = checks.choice("metric", metric, METRICS) == "pseudo"
        self._metric = Metric(pseudo, checks.number("weight", weight, 0, LARGEST))
        self._scalar_first = checks.flag("scalar_first", scalar_first)
        array = as_array("poses", as_matrices(poses))
        call = Call("cpu" if str(device) == "auto" and isinstance(array, np.ndarray) else device, array)
        self._device = call.device
        self._lock = threading.Lock()
        self._store: Tree | Scan
        if call.gpu is None:
            from tiepoint.poses import cpu

            self._store = cpu.Tree(self._metric)
        else:
            self._store = Scan(self._metric, call.gpu)
        self.add(array)

    @property
    def metric(self) -> str:
        """The metric's name."""
        return METRICS[self._metric.pseudo]

    @property
    def weight(self) -> float:
        """How much rotation counts."""
        return self._metric.weight

    @property
    def device(self) -> Device:
        """Where the poses are."""
        return self._device

    @property
    def nbytes(self) -> int:
        """The memory held on the device, with the room kept for poses to come."""
        return self._store.nbytes

    def __len__(self) -> int:
        return self._store.count

    def __repr__(self) -> str:
        return f"<PoseIndex: {len(self)} poses, {self.metric}, weight {self.weight:g}, on {self.device}>"

    def add(self, poses: Any) -> None:
        """Add one pose or many, with the indices from ``len(index)`` on. If one is bad, none is added."""
        call, rows, _ = self._take("poses", poses)
        with self._lock:
            if self._store.count + len(rows) > MAX_POSES:
                raise InputError(f"an index holds at most {MAX_POSES:,} poses; share them among several")
            if len(rows):
                self._store.add(call, rows)

    def knn(self, queries: Any, k: int = 1) -> tuple[Array, Array]:
        """The k nearest poses of each query.

        Returns:
            (Q, k) int64 indices and (Q, k) float64 distances, nearest first; (k,) for one query alone.
            Where the index has fewer than k poses, rows are padded with -1 and inf.
        """
        k = checks.integer("k", k, 1)
        call, rows, alone = self._take("queries", queries)
        check_result_size(max(len(rows), 1) * k, "use a smaller k, or fewer queries in a call")
        with self._lock:
            indices, distances = self._store.knn(call, rows, (k,) if alone else (len(rows), k))
        return call.give(indices), call.give(distances)

    def radius_search(self, queries: Any, radius: float) -> tuple[Array, Array, Array]:
        """Every pose within `radius` of each query, inclusive. The radius is a value of the metric.

        Returns:
            (Q + 1,) int64 offsets, int64 indices and float64 distances. Those of query i are at
            ``offsets[i]:offsets[i + 1]``, nearest first.

        Example:
            >>> PoseIndex([[x, 0, 0, 0, 0, 0, 1] for x in (2, 9, 1)]).radius_search(np.eye(4), 2)
            (array([0, 2]), array([2, 0]), array([1., 2.]))
        """
        radius = checks.number("radius", radius, 0)
        call, rows, _ = self._take("queries", queries)
        with self._lock:
            offsets, indices, distances = self._store.radius_search(call, rows, radius)
        return call.give(offsets), call.give(indices), call.give(distances)

    def distances(self, queries: Any) -> Array:
        """The (Q, N) float64 distances from each query to every pose; (N,) for one query alone."""
        call, rows, alone = self._take("queries", queries)
        with self._lock:
            count = self._store.count
            if len(rows) > 1:
                check_result_size(len(rows) * count, "use fewer queries in a call, knn or radius_search")
            return call.give(self._store.distances(call, rows, (count,) if alone else (len(rows), count)))

    def _take(self, name: str, poses: Any) -> tuple[Call, Array, bool]:
        call = Call(self._device, poses)
        return call, *pose_rows(name, call.take(name, as_matrices(poses)), self._scalar_first)

    def __getstate__(self) -> dict[str, Any]:
        """Plain data only, so that the search structures are free to change."""
        with self._lock:
            poses = self._store.poses()
        return {
            "version": _STATE_VERSION,
            "poses": poses,
            "metric": self.metric,
            "weight": self.weight,
            "scalar_first": self._scalar_first,
            "device": str(self.device),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("version") != _STATE_VERSION:
            raise InputError(
                f"this PoseIndex was pickled in format {state.get('version')}, and this tiepoint reads "
                f"format {_STATE_VERSION}; upgrade tiepoint"
            )
        PoseIndex.__init__(self, state["poses"], state["metric"], state["weight"], device=state["device"])
        self._scalar_first = state["scalar_first"]
