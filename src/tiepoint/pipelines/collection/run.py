"""`collect`: bring the database up to date with the files, and then with the chosen pairs."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from tiepoint import checks
from tiepoint.devices.device import DeviceLike
from tiepoint.errors import InputError
from tiepoint.features.extractor import Extractor
from tiepoint.files import FilePath, as_path
from tiepoint.images.folders import has_image_suffix, natural
from tiepoint.images.formats import VIDEO_SUFFIXES
from tiepoint.pipelines.collection import hloc as hloc_files
from tiepoint.pipelines.collection.calibration import as_rig, cameras_of_photos, digest_of
from tiepoint.pipelines.collection.cluster import Cluster
from tiepoint.pipelines.collection.frames import Inputs, warn_of_first_pages, with_frames
from tiepoint.pipelines.collection.functions import Function
from tiepoint.pipelines.collection.masks import find_masks, without_masks
from tiepoint.pipelines.collection.opening import stored_settings
from tiepoint.pipelines.collection.pairs import Choice, Plan, Stage
from tiepoint.pipelines.collection.photos import Photo, Skipped, named_files, stamp_of
from tiepoint.pipelines.collection.refined import follow_setting
from tiepoint.pipelines.collection.refinement import refine_tracks
from tiepoint.pipelines.collection.retries import Attempt, try_again
from tiepoint.pipelines.collection.settings import Recorded, Settings, default_features, later_settings
from tiepoint.pipelines.collection.store import Store, opened_store
from tiepoint.pipelines.collection.summary import Collection, summarise
from tiepoint.pipelines.collection.threads import Threads
from tiepoint.two_view.pair import DEFAULT_RATIO

T = TypeVar("T")
Progress = Callable[[str, int, int], None]

# A transaction holds at most this much, which bounds both the memory and what an interruption loses.
_BATCH_SECONDS, _BATCH_PHOTOS, _BATCH_PAIRS = 2.0, 32, 1024


def collect(
    images: FilePath | Iterable[FilePath],
    database: FilePath | None = None,
    *,
    hloc: FilePath | None = None,
    frames: FilePath | None = None,
    step: int = 1,
    masks: FilePath | None = None,
    features: Extractor | Function | None = None,
    max_size: int | None = 3200,
    cameras: str = "auto",
    camera_model: str = "SIMPLE_RADIAL",
    calibration: Any = None,
    pairs: str | Sequence[str] | None = None,
    overlap: int = 10,
    neighbours: int = 20,
    pairs_file: FilePath | None = None,
    priors: FilePath | None = None,
    rotation_weight: float = 1.0,
    expand: int | None = None,
    retry: bool | None = None,
    ratio: float = DEFAULT_RATIO,
    threshold: float = 2.0,
    seed: int = 0,
    refine: bool | None = None,
    overwrite: bool = False,
    prune: bool = False,
    client: Any = None,
    progress: Progress | None = None,
    device: DeviceLike = "auto",
) -> Collection:
    """Extract, match and verify photos or video for COLMAP's mapper. A repeated call does what is left.

    Args:
        images: A folder, with its subfolders, a video or a stack, or a list of folders and files.
        database: The COLMAP database to write or continue.
        hloc: A folder for hloc's features, matches and pairs, as well or instead (extra ``hloc``).
        frames: A folder in which to save the frames of videos (extra ``video``) and stacks. If None, they
            are skipped among photos, and otherwise saved beside the database: scene.frames for scene.db.
        step: Use every so many of those frames.
        masks: A folder with a.jpg.png or a.png for the photo a.jpg, black where it is to have no features.
        features: An extractor, or a function from a grey image to `Features` with descriptors. If None, SIFT
            as the database has it, or ``SIFT(max_features=13_000)``.
        max_size: Shrink photos to this longer side first, unless None. Coordinates are scaled back.
        cameras: Which photos of one size share a camera: "auto" those with the same EXIF make, model and
            focal length, "shared" all, "folder" those in one folder, "each" none.
        camera_model: The name of one of COLMAP's. Fisheye and equirectangular photos are verified on rays.
        calibration: Known intrinsics: a `Camera`, a `Rig`, or what `read_calibration` takes. Of several
            cameras, a photo gets the one that is named as it or its folder.
        pairs: "exhaustive", "sequential", "retrieval", "gps", or a list of them. They add to `pairs_file`
            and `priors`. With none of the three, all pairs of photos are matched, and if there are only
            frames, "sequential" and "retrieval" choose.
        overlap: For "sequential", how many of the following photos each is matched with.
        neighbours: For "retrieval", "gps" and `priors`, how many of the nearest each is matched with.
        pairs_file: A text file with two names in each row.
        priors: A table with a name and a position or pose in each row.
        rotation_weight: The distance between priors that counts as much as a turn of one radian.
        expand: Then add so many pairs for each photo through shared neighbours. If None, 5 after
            "retrieval" or "gps" if `retry` is on, and otherwise none.
        retry: Try harder for the photos that matched little. If None, as the database has it, or True.
        ratio: The limit of the ratio test, as in `match`.
        threshold: The largest Sampson distance of an inlier, in pixels of the shrunk photos.
        seed: Chooses RANSAC's samples and retrieval's vocabulary.
        refine: Move the keypoints of each track to where one patch of it fits best. If None, as the database
            has it, or True.
        overwrite: Delete the database first. Otherwise one with other features, cameras or authors is
            refused, and one with other settings of matching is matched again.
        prune: Remove the images that are no longer among the files.
        client: A ``distributed.Client`` whose workers extract and match (extra ``dask``).
        progress: Called with a stage's name, the work done and its total.
        device: Where to compute; with `client`, on each worker.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> from matplotlib.cbook import get_sample_data
        >>> photos = [get_sample_data(name, asfileobj=False) for name in ("grace_hopper.jpg", "logo2.png")]
        >>> with TemporaryDirectory() as folder:
        ...     collect(photos, hloc=folder).unmatched
        ('grace_hopper.jpg', 'logo2.png')
    """
    overwrite, prune = checks.flag("overwrite", overwrite), checks.flag("prune", prune)
    if progress is not None and not callable(progress):
        raise InputError(f"progress must be a function of (stage, done, total), not {progress!r}")
    step, stage = checks.integer("step", step, 1), partial(_stage, progress)
    paths = {"database": database, "hloc": hloc, "frames": frames, "pairs_file": pairs_file, "priors": priors}
    database, hloc, frames, pairs_file, priors = (
        None if path is None else as_path(name, path) for name, path in paths.items()
    )
    recorded, rig = settings_to_continue(database, hloc, overwrite), as_rig(calibration)
    settings = Settings(
        features=default_features(recorded) if features is None else features,
        max_size=max_size,
        ratio=ratio,
        threshold=threshold,
        seed=seed,
        cameras=cameras,
        camera_model=camera_model,
        calibration=digest_of(rig),
        colmap=database is not None,
        **later_settings(recorded, refine=refine, retry=retry),
    )
    masks = None if masks is None else as_path("masks", masks)
    folder, files = named_files(images)
    given = Inputs(folder, without_masks(files, masks), skipped={})
    if hloc is not None:
        database = database or hloc / hloc_files.STORE
    if database is None:
        raise InputError("there is nowhere to write; give --database, --hloc or both")
    _check_is_no_input(database, [pairs_file, priors])
    folder, files, unread, only_frames = with_frames(given, frames, step, database, overwrite, stage)
    choice = Choice(
        files, only_frames, pairs, overlap, neighbours, pairs_file, priors, rotation_weight, expand
    )
    mask_files, calibrated = find_masks(masks, files), cameras_of_photos(rig, files)
    workers = Threads(settings, device) if client is None else Cluster(client, settings, device, folder)
    if hloc is not None:
        hloc_files.prepare(hloc, files)

    with opened_store(database, settings, overwrite, calibrated) as store:
        missing = sorted(store.images.keys() - files.keys(), key=natural)
        _drop_stale(store, files, mask_files, missing if prune else [], stage)
        warn_of_first_pages(path for name, path in files.items() if name in store.images)
        fresh = {name: path for name, path in files.items() if name not in store.images}
        unusable = _extract(store, workers, fresh, mask_files, stage)
        skipped = unread | unusable
        if not store.images:
            raise InputError(
                f"none of the {len(given.files)} files can be used: {next(iter(skipped.values()), '')}"
            )
        if changes := store.changes():
            advance = stage(f"Removing the pairs made with {'; '.join(changes.values())}", 1)
            store.forget_pairs()
            advance(1)
        follow_setting(store)
        matched = _match(store, workers, Plan(choice, store, workers.device, stage), stage)
        matched += try_again(
            store, choice.expansion(settings.retry), partial(_match_listed, store, workers, stage)
        )
        refine_tracks(store, workers, files, stage)
        collection = summarise(
            store,
            folder=folder,
            skipped=skipped,
            missing=() if prune else tuple(missing),
            extracted=len(fresh) - len(unusable),
            matched=matched,
            device=workers.description,
        )
        if hloc is not None:
            advance = stage("Exporting", len(collection.names) + len(collection.pairs))
            hloc_files.export(store, hloc, advance)
    return collection


def settings_to_continue(database: Path | None, hloc: Path | None, overwrite: bool) -> Recorded:
    """The settings of the database that a run with these arguments would continue."""
    path = database or (hloc and hloc / hloc_files.STORE)
    return stored_settings(path) if path and not overwrite else {}


def _check_is_no_input(database: Path, lists: Iterable[Path | None]) -> None:
    """A slip such as ``--database photos/*.jpg`` must not let --overwrite delete a photo."""
    media = has_image_suffix(database.name) or database.suffix.lower() in VIDEO_SUFFIXES
    if media or database.resolve() in [path.resolve() for path in lists if path]:
        raise InputError(
            f"the database cannot be {database}, a video, an image or a list; name a file such as scene.db"
        )


def _drop_stale(
    store: Store, files: dict[str, Path], masks: dict[str, Path], removed: list[str], stage: Stage
) -> None:
    """Remove these images, and those whose files or masks have changed."""
    if (masked := store.masks()) and not masks:
        raise InputError(f"{store.path} was made with masks; give --masks (masks=) again, or use --overwrite")
    known = {name: image.stamp for name, image in store.images.items() if name in files}
    touched, changed, advance = {}, [], stage("Checking", len(known))
    for name, before in known.items():
        advance(1)
        try:
            now = stamp_of(files[name], before)
        except InputError:  # its results are not given up for what may be a passing fault
            continue
        if now.digest != before.digest:
            changed.append(name)
        elif now != before:
            touched[name] = now
    if changed and len(changed) == len(known) > 1:  # cameras give the same names in every folder
        raise InputError(
            f"{store.path} holds other photos under the same names, such as {changed[0]}; name another "
            "database, or start afresh with --overwrite and give all the folders at once"
        )
    for name in sorted(known.keys() - set(changed)):
        if masked.get(store.images[name].id) != (stamp_of(masks[name]).digest if name in masks else None):
            changed.append(name)
    store.update(touched, removed + changed)


def _extract(
    store: Store, workers: Threads | Cluster, files: dict[str, Path], masks: dict[str, Path], stage: Stage
) -> dict[str, str]:
    """Add the files to the store. Returns the reason for each that was skipped."""
    skipped: dict[str, str] = {}
    with closing(workers.extract(files, masks)) as results:
        for batch in _batches(([one] for one in results), _BATCH_PHOTOS, stage("Extracting", len(files))):
            skipped.update(result for result in batch if isinstance(result, Skipped))
            store.add_photos([result for result in batch if isinstance(result, Photo)])
    return skipped


def _match(store: Store, workers: Threads | Cluster, plan: Plan, stage: Stage) -> int:
    """Add the plan's pairs to the store. Returns their number."""
    count = plan.count()
    with closing(workers.match(plan.blocks(workers.side), store.features)) as results:
        for batch in _batches(results, _BATCH_PAIRS, stage("Matching", count)):
            store.add_pairs(batch)
    return count


def _match_listed(store: Store, workers: Threads | Cluster, stage: Stage, attempt: Attempt) -> None:
    pairs, size = attempt.pairs, 2 * workers.side
    blocks = (pairs[at : at + size] for at in range(0, len(pairs), size))
    with closing(workers.match(blocks, store.features, attempt.matcher)) as results:
        for batch in _batches(results, _BATCH_PAIRS, stage(attempt.name, len(pairs))):
            attempt.add(batch)


def _batches(results: Iterable[list[T]], most: int, advance: Callable[[int], None]) -> Iterator[list[T]]:
    """The first are smaller, so that the disk is soon at work."""
    batch: list[T] = []
    size, due = max(most // 4, 1), time.monotonic() + _BATCH_SECONDS
    for items in results:
        batch += items
        advance(len(items))
        if len(batch) >= size or time.monotonic() > due:
            yield batch
            batch, size, due = [], min(2 * size, most), time.monotonic() + _BATCH_SECONDS
    if batch:
        yield batch


def _stage(progress: Progress | None, name: str, total: int) -> Callable[[int], None]:
    done = 0

    def advance(count: int) -> None:
        nonlocal done
        done += count
        if progress and total:
            progress(name, done, total)

    advance(0)
    return advance
