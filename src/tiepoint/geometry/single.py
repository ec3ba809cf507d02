"""The fit of one set of matches. If they are float32 on the call's GPU, it starts before they come down."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.call import Call, as_array
from tiepoint.devices.device import Array, DeviceLike
from tiepoint.devices.gpu.interface import Field, Queue
from tiepoint.devices.gpu.rows import DeviceRows, laid_out
from tiepoint.devices.plans import VariedPlan, checkout
from tiepoint.errors import NoFitError
from tiepoint.geometry.columns import SEARCH_WORDS
from tiepoint.geometry.constants import CANDIDATE_SIZE, CANDIDATES
from tiepoint.geometry.fitting import fit_sets, given_back, taken
from tiepoint.geometry.gpu import Begun
from tiepoint.geometry.model import Model
from tiepoint.geometry.on_device import start_fits
from tiepoint.geometry.options import Options
from tiepoint.geometry.points import is_at_hand
from tiepoint.primitives.points import as_points

# The device orders matches in quadratic time, so a larger set is left to the host.
_LEAST_MATCHES, _MOST_MATCHES = 1 << 11, 1 << 15
_COLUMNS = {"xy_a": (np.float32, (2,)), "xy_b": (np.float32, (2,)), "ratio": (np.float32, ())}
_COUNT = Field(0, np.int32, (1,))
# The arrays that a fit always has, but for its inliers, which follow them.
_OF_FIT = {"matrix": Field(0, np.float64, (3, 3))}
_OF_POSE = {"rotation": Field(0, np.float64, (3, 3)), "translation": Field(72, np.float64, (3,))}
_INLIERS_AT = 96


def fit_one(model: Model, xy_a: Any, xy_b: Any, quality: Any, options: Options, device: DeviceLike) -> Any:
    """The fit of a caller's matches, or NoFitError."""
    call = Call(device, xy_a, xy_b)
    if call.resident and (not model.is_pose or options.for_device()[-1]):
        xy_a, xy_b = as_points("xy_a", xy_a), as_points("xy_b", xy_b)
        quality = None if quality is None else as_array("quality", quality)
        if _are_ready(call, xy_a, xy_b, quality):
            return _fit_resident(call, model, xy_a, xy_b, quality, options)
    (fit,) = fit_sets(call, model, [taken(call, model, (xy_a, xy_b, quality), options.cameras)], options)
    if isinstance(fit, NoFitError):
        raise fit
    return given_back(call, fit)


def _are_ready(call: Call, a: Array, b: Array, quality: Array | None) -> bool:
    """Whether the kernels can read these points, and any quality, as they are."""
    arrays = [a, b] if quality is None else [a, b, quality]
    paired = len(a) == len(b) <= _MOST_MATCHES and (quality is None or quality.shape == (len(a),))
    return paired and all(is_at_hand(call, array) and array.dtype == np.float32 for array in arrays)


class _FitPlan(VariedPlan):
    """Room for one set of matches, which one launch searches and brings down together with its search."""

    def __init__(self, queue: Queue, capacity: int) -> None:
        super().__init__()
        columns = laid_out(_COUNT.end, capacity, _COLUMNS)
        self._rows = DeviceRows(self.reserve(queue.gpu, columns["ratio"].end), _COUNT, columns, capacity)
        self._copy = queue.gpu.pinned(self._rows.nbytes)
        self._count = _COUNT.view(self._copy)
        self._tables = queue.gpu.pinned(4 * (2 * SEARCH_WORDS + CANDIDATES * CANDIDATE_SIZE))

    def start(self, queue: Queue, model: Model, options: Options, arrays: list[Array]) -> Begun:
        """Queue the search of a, b and any quality. Its tables, and `on_host`, are there after a wait."""
        self._count[0] = len(arrays[0])
        columns = zip(arrays, self._rows.columns.values(), strict=False)
        inputs = [(self._rows.buffer, array, column.offset) for array, column in columns]
        order = -1 if arrays[2:] else 0
        key = model, options.for_device(), order
        return self.replay_for(queue, key, partial(self._enqueue, model, options, order), inputs)

    def _enqueue(self, model: Model, options: Options, order: int, queue: Queue) -> Begun:
        queue.upload(self._rows.buffer, self._count)
        copying = queue.fork()
        copying.download(self._copy, self._rows.buffer)
        started = start_fits(queue, model, options, self._rows, order, rounds=1)
        queue.download(tables := self._tables[: started.nbytes], started.buffer)
        queue.join(copying)
        return started.begun(tables)

    def on_host(self) -> list[NDArray[np.float32]]:
        """The a, b and quality of the last search."""
        return self._rows.views(self._copy, int(self._count[0]))


def _fit_resident(
    call: Call, model: Model, a: Array, b: Array, quality: Array | None, options: Options
) -> Any:
    """The fit of arrays that `_are_ready`, or NoFitError."""
    count, capacity = len(a), max(1 << (len(a) - 1).bit_length(), _LEAST_MATCHES)
    with (
        call.queue() as queue,
        checkout((_FitPlan, queue.gpu, capacity), lambda: _FitPlan(queue, capacity)) as plan,
    ):
        begun = plan.start(queue, model, options, [a, b] if quality is None else [a, b, quality])

        # All this is done while the device works.
        xy_a, xy_b, ranks = plan.on_host()
        fields = (_OF_POSE if model.is_pose else _OF_FIT) | {
            "inliers": Field(_INLIERS_AT, np.bool_, (count,))
        }
        result, staged = queue.allocate(_INLIERS_AT + count), queue.gpu.pinned(_INLIERS_AT + count)
        exported = queue.export(result, *fields.values())
        views = {name: field.view(staged) for name, field in fields.items()}
        queue.wait()

        matched = taken(call, model, (xy_a, xy_b, None if quality is None else ranks), options.cameras)
        (fit,) = fit_sets(call, model, [matched], options, begun)
        if not isinstance(fit, NoFitError):
            for name, view in views.items():
                view[:] = getattr(fit, name)
            queue.upload(result, staged)
    if isinstance(fit, NoFitError):  # outside the block, so that the plan is kept
        raise fit
    vars(fit).update(zip(fields, map(call.give, exported), strict=True))
    if model.is_pose and fit.alternative is not None:
        vars(fit)["alternative"] = call.give(fit.alternative)
    return fit
