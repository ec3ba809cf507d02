"""Fitting a stream of sets of matches, in batches."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tiepoint import checks
from tiepoint.devices.call import Call
from tiepoint.devices.device import DeviceLike
from tiepoint.devices.plans import checkout
from tiepoint.devices.registry import choose_device
from tiepoint.errors import InputError, NoFitError
from tiepoint.geometry.arena import Arena
from tiepoint.geometry.find import ALL_MODELS
from tiepoint.geometry.model import Matched, Model
from tiepoint.geometry.options import MAX_UNCERTAINTY, Options, cameras_for

# Enough to fill a GPU or many threads, and little enough to stay in the host's caches.
BATCH_PAIRS, BATCH_MATCHES = 128, 1 << 18

_Batch = list[tuple[Call, Matched]]


def fit_many(
    point_pairs: Iterable[Sequence[Any]],
    *,
    model: str = "fundamental",
    threshold: float | None = None,
    confidence: float = 0.9999,
    max_iterations: int = 10_000,
    seed: int = 0,
    check_chance: bool = True,
    camera_a: Any = None,
    camera_b: Any = None,
    max_uncertainty: float | None = MAX_UNCERTAINTY,
    device: DeviceLike = "auto",
) -> Iterator[Any]:
    """Fit a model to each of many sets of matches. Batches share a GPU's launches or the CPU's threads.

    Args:
        point_pairs: Each is ``(xy_a, xy_b)`` or ``(xy_a, xy_b, quality)``. At most 128 are read ahead.
            An absolute pose has ``(xy, xyz)``. A pose's own `Camera`, or two, may follow the points.
        model: "fundamental", "homography", "affine", "similarity", "rigid", "translation",
            "relative_pose" or "absolute_pose".
        threshold: If None, that of the model's own function.
        confidence: As in `find_homography`.
        max_iterations: The same, for each set.
        seed: The same.
        check_chance: The same.
        camera_a: For a pose, the camera of the sets that bring none, as in `find_relative_pose`.
        camera_b: The same.
        max_uncertainty: The same.
        device: Where to compute.

    Returns:
        In order, exactly the `Fit` or `PoseFit` of the model's own function, or None where that has none.

    Raises:
        InputError: An option is out of range or, after the fits before it, a set is malformed.

    Example:
        >>> import numpy as np
        >>> a, noise = np.random.default_rng(0).uniform(0, 500, (2, 100, 2))
        >>> [fit and int(fit.inliers.sum()) for fit in fit_many([(a, a + 9), (a, noise)], model="affine")]
        [100, None]
    """
    chosen = ALL_MODELS[checks.choice("model", model, ALL_MODELS)]
    threshold = chosen.threshold if threshold is None else threshold
    cameras = cameras_for(chosen, camera_a, camera_b)
    options = Options(threshold, confidence, max_iterations, seed, check_chance, max_uncertainty, cameras)
    choose_device(device)
    if not checks.is_iterable(point_pairs):
        raise InputError(f"point_pairs must be an iterable of (xy_a, xy_b), not {type(point_pairs).__name__}")
    return _fits(chosen, point_pairs, options, device)


def _fits(model: Model, point_pairs: Iterable[Any], options: Options, device: DeviceLike) -> Iterator[Any]:
    with checkout(Arena, Arena) as arena:
        for batch in _batches(model, point_pairs, options, device, arena):
            yield from _fit_batch(model, batch, options, arena)


def _checked_pair(
    index: int, model: Model, pair: Any, options: Options, device: DeviceLike, arena: Arena
) -> tuple[Call, Matched]:
    from tiepoint.geometry.fitting import taken

    parts, cameras = list(pair) if isinstance(pair, tuple | list) else [], options.cameras
    if model.is_pose:
        from tiepoint.cameras.camera import Camera

        own = [
            parts.pop(2) for _ in range(model.family.cameras) if parts[2:] and isinstance(parts[2], Camera)
        ]
        if not (cameras := (*own, *own)[: model.family.cameras] or cameras):
            raise InputError(
                f"pair {index} has no camera; give camera_a, or a Camera after each pair's points"
            )
    if len(parts) not in (2, 3):
        raise InputError(f"pair {index} must be a tuple (xy_a, xy_b) or (xy_a, xy_b, quality)")
    call = Call(device, *parts[:2])
    try:
        return call, taken(call, model, [*parts, None][:3], cameras, arena.empty)
    except InputError as error:
        raise InputError(f"in pair {index}, {error}") from None


def _batches(
    model: Model, point_pairs: Iterable[Any], options: Options, device: DeviceLike, arena: Arena
) -> Iterator[_Batch]:
    """Runs of pairs that are for one device."""
    batch: _Batch = []
    matches = 0
    try:
        for index, pair in enumerate(point_pairs):
            if not batch:
                arena.clear()
            call, matched = _checked_pair(index, model, pair, options, device, arena)
            if batch and call.device != batch[0][0].device:
                yield batch
                batch, matches = [], 0
            batch.append((call, matched))
            matches += matched.points.size // 5  # a pose has further rows
            if len(batch) == BATCH_PAIRS or matches >= BATCH_MATCHES:
                yield batch
                batch, matches = [], 0
    except Exception:
        yield batch  # the pairs before a bad one still get their fits
        raise
    yield batch


def _fit_batch(model: Model, batch: _Batch, options: Options, arena: Arena) -> list[Any]:
    from tiepoint.geometry.fitting import fit_sets, given_back

    sets = [matched for _, matched in batch]
    fits = fit_sets(batch[0][0], model, sets, options, empty=arena.empty) if batch else []
    pairs = zip(batch, fits, strict=True)
    return [None if isinstance(fit, NoFitError) else given_back(call, fit) for (call, _), fit in pairs]
