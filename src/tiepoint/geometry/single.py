"""The fit of one set of matches. If they are float32 on the call's GPU, it starts before they come down."""

from typing import Any

import numpy as np

from tiepoint.devices.call import Call, as_array
from tiepoint.devices.device import Array, DeviceLike
from tiepoint.devices.gpu.interface import Field
from tiepoint.errors import NoFitError
from tiepoint.geometry.fit import Fit
from tiepoint.geometry.fitting import fit_sets, given_back
from tiepoint.geometry.model import Model
from tiepoint.geometry.on_device import Source, round_sizes, start_searches
from tiepoint.geometry.options import Options
from tiepoint.geometry.points import checked_matches, is_at_hand
from tiepoint.primitives.points import as_points

# The device orders matches in quadratic time, so more than this many are left to the host.
_MOST_MATCHES = 1 << 15
_MATRIX = Field(0, np.float64, (3, 3))


def fit_one(model: Model, xy_a: Any, xy_b: Any, quality: Any, options: Options, device: DeviceLike) -> Fit:
    """The fit of a caller's matches, or NoFitError."""
    call = Call(device, xy_a, xy_b)
    if call.resident:
        xy_a, xy_b = as_points("xy_a", xy_a), as_points("xy_b", xy_b)
        quality = None if quality is None else as_array("quality", quality)
        if _are_ready(call, xy_a, xy_b, quality):
            return _fit_resident(call, model, xy_a, xy_b, quality, options)
    (fit,) = fit_sets(call, model, [checked_matches(call, xy_a, xy_b, quality)], options)
    if isinstance(fit, NoFitError):
        raise fit
    return given_back(call, fit)


def _are_ready(call: Call, a: Array, b: Array, quality: Array | None) -> bool:
    """Whether the kernels can read these points, and any quality, as they are."""
    arrays = [a, b] if quality is None else [a, b, quality]
    paired = len(a) == len(b) <= _MOST_MATCHES and (quality is None or quality.shape == (len(a),))
    return paired and all(is_at_hand(call, array) and array.dtype == np.float32 for array in arrays)


def _fit_resident(
    call: Call, model: Model, a: Array, b: Array, quality: Array | None, options: Options
) -> Fit:
    """The fit of arrays that `_are_ready`, or NoFitError."""
    count, arrays = len(a), [a, b] if quality is None else [a, b, quality]
    with call.queue() as queue:
        buffers, direction = list(map(queue.borrow, arrays)), 0 if quality is None else -1
        source = Source(buffers[0], 0, buffers[1], 0, buffers[-1], 0, direction, buffers[0], -1, count)
        started = start_searches(queue, model, options, source, 1, count, round_sizes(options)[:1])

        # All this is done while the device works.
        pinned = queue.gpu.pinned(started.nbytes + sum([array.nbytes for array in arrays]))
        queue.download(pinned, started.buffer)
        begun, words = started.tables(pinned), pinned[started.nbytes :].view(np.float32)
        xy_a, xy_b = words[: 4 * count].reshape(2, count, 2)
        ranks = None if quality is None else words[4 * count :]
        mask = Field(_MATRIX.end, np.bool_, (count,))
        result, staged = queue.allocate(mask.end), pinned[: mask.end]  # free again by then
        matrix, inliers = queue.export(result, _MATRIX, mask)
        staged_matrix, staged_mask = _MATRIX.view(staged), mask.view(staged)
        queue.wait()

        (fit,) = fit_sets(call, model, [checked_matches(call, xy_a, xy_b, ranks)], options, begun)
        if isinstance(fit, NoFitError):
            raise fit
        staged_matrix[:], staged_mask[:] = fit.matrix, fit.inliers
        queue.upload(result, staged)
    return Fit(fit.model, call.give(matrix), call.give(inliers), fit.rms, fit.iterations, fit.threshold)
