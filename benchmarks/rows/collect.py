"""`collect`: its rates, its time and quality beside COLMAP's, how it scales, and what retrieval keeps."""

import multiprocessing
import shutil
import tempfile
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import tiepoint as tp
from benchmarks.harness import Report, data_path, verdict
from benchmarks.memory import resident_peak
from benchmarks.reconstruction import Quality, fountain_centres, reconstruct
from tiepoint.devices.registry import choose_device
from tiepoint.devices.threads import thread_count
from tiepoint.files import written_atomically
from tiepoint.images.folders import image_files
from tiepoint.pipelines.collection.settings import DEFAULT_FEATURES, Settings, later_settings
from tiepoint.pipelines.collection.store import opened_store
from tiepoint.pipelines.collection.threads import Threads
from tiepoint.read_ahead import map_ahead

_FOUNTAIN = "sfm/fountain-P11"
_SCENES = [_FOUNTAIN, *(f"oxford/{name}" for name in ("bikes", "boat", "graf", "leuven"))]
_SCENES += [f"dic/{name}" for name in ("sample3_shift", "sample12_plate_hole", "sample14_sine")]
_IMAGES_A_SECOND, _PAIRS_A_SECOND = 400, 4000  # the targets, for an H100 with 16 cores
_J5_FEATURES = tp.SIFT(max_features=8192)


@contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def _make_photos(folder: Path, count: int, shrink: int = 1) -> None:
    """Distinct photos of one scene: the fountain's views, each from a slightly different angle."""
    views = [Image.open(path).reduce(shrink) for path in sorted(data_path(_FOUNTAIN).glob("*.jpg"))]

    def make(number: int) -> None:
        view = views[number % len(views)]
        corners = np.array([[0, 0], [0, 1], [1, 1], [1, 0]])
        corners = abs(corners - np.random.default_rng(number).uniform(0, 0.15, (4, 2))) * view.size
        photo = view.transform(view.size, Image.Transform.QUAD, list(corners.flat), Image.Resampling.BILINEAR)
        photo.save(folder / f"{number}.jpg", quality=90)

    folder.mkdir()
    with ThreadPoolExecutor(thread_count()) as pool:
        list(pool.map(make, range(count)))


def _timed(images: Any, folder: Path, **options: Any) -> tuple[tp.Collection, dict[str, float]]:
    """A run from nothing, and the seconds of each stage."""
    starts = {"Starting": time.perf_counter()}

    def progress(stage: str, done: int, total: int) -> None:
        starts.setdefault(stage, time.perf_counter())

    collection = tp.collect(images, folder / "scene.db", overwrite=True, progress=progress, **options)
    return collection, dict(zip(starts, np.diff([*starts.values(), time.perf_counter()]), strict=True))


def _stages(seconds: dict[str, float]) -> str:
    return ", ".join(f"{stage.lower()} {value:.3f} s" for stage, value in seconds.items())


def _cost_of_refining(device: str) -> Iterator[str]:
    """Default runs with and without it take turns, and the median of each counts."""
    on_cpu = choose_device(device).kind == "cpu"
    with _scratch() as folder:
        jobs = [("fountain-P11", data_path(_FOUNTAIN), 1 if on_cpu else 5)]
        if not on_cpu:
            _make_photos(folder / "photos", 64)
            jobs.append(("64 photos made from it", folder / "photos", 3))
        for name, photos, turns in jobs:
            _timed(image_files([photos])[: 3 if on_cpu else None], folder, device=device)  # makes the plans
            runs = [_timed(photos, folder, refine=one, device=device)[1] for one in (False, True) * turns]
            plain, refined = (
                sorted(runs[at::2], key=lambda run: sum(run.values()))[turns // 2] for at in (0, 1)
            )
            ratio = sum(refined.values()) / sum(plain.values())
            target = "" if on_cpu else f", target at most 2 {verdict(ratio <= 2)}"
            yield f"{name}: {ratio:.2f} times as long with refinement{target}"
            for label, seconds in {"without": plain, "with": refined}.items():
                yield f"  {label}, {sum(seconds.values()):.3f} s: {_stages(seconds)}"


def _rates(device: str) -> Iterator[str]:
    kind = choose_device(device).kind
    count = 16 if kind == "cpu" else 256
    with _scratch() as folder:
        _make_photos(photos := folder / "photos", count)
        files = sorted(photos.iterdir())
        options = {"features": _J5_FEATURES, "refine": False, "device": device}
        _timed(files[: count // 4], folder, **options)  # compiles, and makes the plans
        collection, seconds = _timed(photos, folder, **options)
        assert not collection.groups.any() and collection.matched == count * (count - 1) // 2
        images, pairs = count / seconds["Extracting"], len(collection.pairs) / seconds["Matching"]
        targets = [
            f", target {target:,} {verdict(rate >= target)}" if kind == "cuda" else ""
            for rate, target in ((images, _IMAGES_A_SECOND), (pairs, _PAIRS_A_SECOND))
        ]
        features = collection.features.mean()
        yield f"{count} images of {features:,.0f} features: {images:.1f} a second{targets[0]}"
        yield (
            f"{len(collection.pairs):,} verified pairs of {collection.inliers.mean():.0f} inliers: "
            f"{pairs:,.0f} a second{targets[1]}; with those rejected, "
            f"{collection.matched / seconds['Matching']:,.0f} a second"
        )
        yield _stages(seconds)
        yield from _parts_alone(files[: count // 4], collection.database, device)
        yield _ends_of_extraction(files, folder, device)


def _parts_alone(files: list[Path], database: Path, device: str) -> Iterator[str]:
    """What each part manages without the others, to show which is the limit."""

    def timed(items: Iterable[Any]) -> tuple[list[Any], str]:
        start = time.perf_counter()
        results = list(items)
        return results, f"{len(results) / (time.perf_counter() - start):,.0f}"

    images, decoding = timed(map_ahead(tp.read_image, zip(files), thread_count()))
    features, extracting = timed(_J5_FEATURES.extract_many(images, device=device))
    matches, matching = timed(tp.match_many(features, combinations(range(len(files)), 2), device=device))
    points = [(one.xy_a, one.xy_b, -one.ratio) for one in matches]
    _, fitting = timed(tp.fit_many(points, threshold=2, device=device))
    yield (
        f"alone, a second: decoding {decoding} and extract_many {extracting} images; "
        f"match_many {matching} and fit_many {fitting} pairs"
    )
    start = time.perf_counter()
    with written_atomically(database.with_suffix(".copy")) as copy, database.open("rb") as original:
        shutil.copyfileobj(original, copy, 1 << 20)
    megabytes = database.stat().st_size / 1e6
    yield f"the disk takes {time.perf_counter() - start:.2f} s to copy the database's {megabytes:,.0f} MB"


def _ends_of_extraction(files: list[Path], folder: Path, device: str) -> str:
    """The stage without its one writer, and that writer with nothing to wait for."""
    usual = {"max_size": 3200, "ratio": 0.8, "threshold": 2, "seed": 0, "cameras": "auto", "colmap": True}
    options: dict[str, Any] = usual | later_settings({})
    settings = Settings(features=_J5_FEATURES, camera_model="SIMPLE_RADIAL", **options)
    start = time.perf_counter()
    last: deque[Any] = deque(Threads(settings, device).extract({one.name: one for one in files}, {}), 32)
    producing, batches = len(files) / (time.perf_counter() - start), len(files) // len(last)
    with opened_store(folder / "writer.db", settings, overwrite=True, calibrated={}) as store:
        start, busy = time.perf_counter(), time.thread_time()
        for batch in range(batches):
            store.add_photos([photo._replace(name=f"{batch}/{photo.name}") for photo in last])
        seconds, busy = time.perf_counter() - start, time.thread_time() - busy
    return (
        f"images a second: {producing:,.0f} without the writer, and {batches * len(last) / seconds:,.0f} by "
        f"the writer alone, which waits for the disk {max(1 - busy / seconds, 0):.0%} of that time"
    )


def _described(quality: Quality) -> str:
    images, points, pixels, metres = quality
    centres = "" if np.isnan(metres) else f", {1e3 * metres:.1f} mm"
    return f"{images} of 11 registered, {points:,} points, {pixels:.3f} px{centres}"


def _against_colmap(scene: str, points: int, pixels: float, speed: float, device: str) -> Iterator[str]:
    """Both with their defaults, against targets for the model and for how many times faster we are."""
    import pycolmap

    pycolmap.logging.minloglevel = pycolmap.logging.ERROR
    photos, threads = data_path(scene), thread_count()
    centres = fountain_centres(photos)
    with _scratch() as folder:
        _timed(image_files([photos])[:2], folder, device=device)  # compiles
        busy = time.process_time()
        collection, seconds = _timed(photos, folder, device=device)
        ours, our_cpu = sum(seconds.values()), time.process_time() - busy
        quality = reconstruct(collection.database, photos, centres)
        met = quality.images == 11 and quality.points >= points and quality.reprojection <= pixels
        target = f"11, {points:,} points, {pixels} px{', 7 mm' if centres else ''}"
        met = met and not quality.position > 0.007
        yield f"ours: {_described(quality)}; target {target} {verdict(met)}"
        if device != "cpu":
            return
        database, options = folder / "colmap.db", {"num_threads": threads, "use_gpu": False}
        start, busy = time.perf_counter(), time.process_time()
        pycolmap.extract_features(database, photos, list(collection.names), extraction_options=options)
        pycolmap.match_exhaustive(database, matching_options=options)
        theirs, their_cpu = time.perf_counter() - start, time.process_time() - busy
        with pycolmap.Database.open(database) as opened:
            count = opened.num_keypoints() // len(collection.names)
        yield f"COLMAP, {count:,} features an image: {_described(reconstruct(database, photos, centres))}"
    yield (
        f"{threads} threads, {collection.features.mean():,.0f} features: {ours:.1f} s "
        f"({our_cpu:.1f} s of CPU), COLMAP {theirs:.1f} s ({their_cpu:.1f} s): "
        f"{theirs / ours:.1f}x, target {speed}x {verdict(theirs >= speed * ours)}"
    )


def _measured(photos: list[Path], folder: Path, device: str) -> str:
    """Runs in a process of its own, whose peak memory is then this run's."""
    options = {
        "features": tp.SIFT(max_features=1024),
        "pairs": "retrieval",
        "neighbours": 10,
        "device": device,
    }
    _timed(photos[:4], folder, **options)  # loads the kernels
    start = time.process_time()
    collection, seconds = _timed(photos, folder, **options)
    assert not collection.unmatched
    peak = resident_peak(Path("/proc/self/status").read_text())
    return (
        f"{len(photos):5,} images, {collection.matched:,} pairs: {sum(seconds.values()):.1f} s ("
        f"{', '.join(f'{stage.lower()} {value:.1f}' for stage, value in seconds.items())}), "
        f"{time.process_time() - start:.1f} s of CPU, peak {peak / 1e6:.0f} MB, "
        f"database {collection.database.stat().st_size / 1e6:.0f} MB"
    )


def _scaling(device: str) -> Iterator[str]:
    with _scratch() as folder:
        _make_photos(folder / "photos", 1000, shrink=2)
        for count in (100, 1000):
            photos = [folder / "photos" / f"{number}.jpg" for number in range(count)]
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                yield process.submit(_measured, photos, folder, device).result()


def _retrieval(device: str) -> Iterator[str]:
    files = [(scene, path) for scene in _SCENES for path in sorted(data_path(scene).glob("*.[jp][pn]g"))]
    with _scratch() as folder:
        (photos := folder / "photos").mkdir()
        scenes = {}
        for number, at in enumerate(np.random.default_rng(0).permutation(len(files))):
            scene, path = files[at]
            scenes[name := f"{number}{path.suffix}"] = scene
            shutil.copy(path, photos / name)
        for extractor in (DEFAULT_FEATURES, tp.ORB()):
            found, _ = _timed(
                photos, folder, features=extractor, pairs="retrieval", neighbours=5, device=device
            )
            labels = np.array([scenes[name] for name in found.names])
            whole = sum(len(set(found.groups[labels == scene])) == 1 for scene in _SCENES)
            false = np.not_equal(*labels[found.pairs].T).sum()
            yield (
                f"{extractor.kind}: {whole} of {len(_SCENES)} scenes connected, {false} pairs across scenes, "
                f"from {found.matched} of {len(files) * (len(files) - 1) // 2:,} pairs of {len(files)} images"
            )


ROWS = [
    Report("J5", "collect, 1536 × 1024 JPEG files to a database, all pairs, not refined", _rates),
    Report("collect-refine", "default collect, all pairs, with and without refinement", _cost_of_refining),
    Report(
        "collect-colmap",
        "fountain-P11 through COLMAP's mapper, and the time to get there",
        partial(_against_colmap, _FOUNTAIN, 12_500, 0.16, 1.5),
    ),
    Report(
        "collect-sceaux",
        "Sceaux, with a tree before it, through COLMAP's mapper",
        partial(_against_colmap, "sfm/sceaux", 8000, 0.52, 4),
    ),
    Report("collect-scale", "768 × 512 JPEG files, 1,024 features, retrieval of 10", _scaling),
    Report("collect-retrieval", "the data's scenes shuffled together, retrieval of 5", _retrieval),
]
