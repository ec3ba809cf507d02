"""Fits that start from matches on a GPU."""

import numpy as np
import pytest

import tiepoint as tp
from geometry.pose_scenes import LENSES, PINHOLE, views
from geometry.scenes import MOVE, matches
from support import counted_transfers
from tiepoint.devices.call import Call
from tiepoint.devices.gpu.interface import Field, Queue, Recording
from tiepoint.devices.gpu.program import Program
from tiepoint.devices.gpu.rows import DeviceRows, laid_out
from tiepoint.geometry import gpu, on_device, single
from tiepoint.geometry.columns import FIRST
from tiepoint.geometry.constants import SCORE_AT
from tiepoint.geometry.find import ALL_MODELS, FINDERS, MODELS
from tiepoint.geometry.fitting import fit_sets
from tiepoint.geometry.options import Options
from tiepoint.geometry.points import checked_matches
from tiepoint.geometry.search import NO_CANDIDATES, Searches

COLUMNS = {"xy_a": (np.float32, (2,)), "xy_b": (np.float32, (2,)), "ratio": (np.float32, ())}
CAPACITY, LONGEST = 1500, 400


def ranked(model, count, right, seed=0, **scene):
    """Ratios have ties, and both signs of zero."""
    ratio = np.random.default_rng(seed).uniform(-0.1, 0.9, count).round(1)
    return [
        column.astype(np.float32) for column in (*matches(model, count, right, seed=seed, **scene), ratio)
    ]


def mixed_sets(model, seed):
    sizes = [
        (0, 0),
        (257, 200),
        (1, 1),
        (64, 0),
        (65, 30),
        (16, 16),
        (0, 0),
        (90, 70),
        (40, 40),
        (30, 30),
        (50, 50),
    ]
    sets = [ranked(model, count, right, seed + count) for count, right in sizes]
    sets[-4][1][30:] = sets[-4][1][30]  # many to one
    sets[-3][0][2:-2], sets[-3][1][2:-2] = sets[-3][0][2], sets[-3][1][2]  # the quantiles span nothing
    sets[-2][1][:] = 7
    return [*sets, ranked(model, 120, 100, seed, planar=90), ranked(model, 33, 30, seed, noise=0)]


class Stage:
    """Sets go up, are started in a recording, and are finished."""

    def __init__(self, device, model, count, **options):
        self.call, self.model, self.recording = Call(device), ALL_MODELS[model], Recording()
        usual = {
            "threshold": 2.0,
            "confidence": 0.9999,
            "max_iterations": 10_000,
            "seed": 0,
            "check_chance": True,
        }
        self.options, ends = usual | options, Field(8, np.int32, (count,))
        columns = laid_out(ends.end, CAPACITY, COLUMNS)
        self.rows = DeviceRows(self.call.gpu.reserve(columns["ratio"].end), ends, columns, LONGEST)

    def fits(self, sets):
        memory = np.zeros(self.rows.nbytes, np.uint8)
        ends = self.rows.ends.view(memory)
        ends[:] = np.cumsum([len(one[0]) for one in sets] + [0] * (len(ends) - len(sets)))
        for field, parts in zip(self.rows.fields(ends[-1]), zip(*sets, strict=True), strict=True):
            field.view(memory)[:] = np.concatenate(parts)
        with self.call.queue() as queue:
            queue.write(self.rows.buffer, memory)
            started = queue.replay(self.recording, self._start)
            queue.download(downloaded := queue.gpu.pinned(started.nbytes), started.buffer)
        return on_device.finish_fits(self.call, started, downloaded, sets)

    def _start(self, queue):
        return on_device.start_fits(queue, self.model, Options(**self.options), self.rows)

    def check(self, sets, fits):
        find = FINDERS[self.model.name]
        for (a, b, ratio), fit in zip(sets, fits, strict=True):
            try:
                single = find(a, b, quality=-ratio, device=self.call.device, **self.options)
            except tp.NoFitError as error:
                assert repr(fit) == repr(error)
            else:
                np.testing.assert_equal(vars(fit), vars(single))


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("homography", {"max_iterations": 4500, "seed": 2**32 - 1}),
        ("fundamental", {"max_iterations": 1100}),
        ("similarity", {"confidence": 1, "max_iterations": 77, "threshold": 1e-4}),
    ],
)
def test_the_fits_are_those_of_single_calls(gpu_device, model, options):
    stage = Stage(gpu_device, model, 14, **options)
    for seed in range(2):
        sets = mixed_sets(model, seed)[:: 1 - 2 * seed]
        stage.check(sets, fits := stage.fits(sets))
        assert {type(fit) for fit in fits} == {tp.Fit, tp.NoFitError}


def test_the_device_tries_the_later_rounds_by_itself(gpu_device, monkeypatch):
    sets = [ranked("homography", 100, right) for right in (80, 40, 26, 0)]
    stage = Stage(gpu_device, "homography", len(sets))
    with monkeypatch.context() as patch:
        patch.delattr(gpu, "try_round")
        fits = stage.fits(sets)
    stage.check(sets, fits)
    assert fits[0].iterations == 512 < fits[1].iterations <= 4096 < fits[2].iterations


def test_the_device_looks_for_a_dominant_plane_by_itself(gpu_device, monkeypatch):
    sets = [ranked("fundamental", count, right) for count, right in ((400, 350), (10, 10), (0, 0), (99, 80))]
    stage = Stage(gpu_device, "fundamental", len(sets))
    with monkeypatch.context() as patch:
        patch.delattr(gpu, "try_round")
        fits = stage.fits(sets)
    stage.check(sets, fits)


def test_the_device_s_planes_are_the_host_s(gpu_device, monkeypatch):
    """Most planes leave no trace in the fit, so they are looked at where they are found."""
    planes, run = [], Searches.run

    def run_and_note(searches, call):
        run(searches, call)
        if searches.model.name == "homography":
            planes.extend(searches.table[:, FIRST:].tolist())

    monkeypatch.setattr(Searches, "run", run_and_note)
    sets = [ranked("fundamental", count, count - 30, planar=count // 2) for count in (380, 99)]
    for options in {}, {"confidence": 1, "max_iterations": 5}:
        stage = Stage(gpu_device, "fundamental", len(sets), **options)
        stage.check(sets, stage.fits(sets))
        assert planes[-4:-2] == planes[-2:] and planes[-1] != planes[-2]


def test_rounds_beyond_the_device_s_are_left_to_the_host(gpu_device):
    sets = [ranked("homography", 60, 10), ranked("homography", 60, 50)]
    stage = Stage(gpu_device, "homography", len(sets), max_iterations=25_000)
    stage.check(sets, fits := stage.fits(sets))
    assert fits[0].iterations == 25_000


def test_poses_are_those_of_single_calls_and_need_no_rounds_from_the_host(gpu_device, monkeypatch):
    """The second set needs later rounds, and the third has a rival among its candidates."""
    lenses, aside = (PINHOLE, LENSES["skewed"]), MOVE * (-1, 1, 1)
    two = [views(45, 40, lenses=lenses), views(45, 38, seed=1, move=aside, lenses=lenses)]
    seen = [
        views(257, 200, lenses=lenses),
        views(99, 45, lenses=lenses),
        map(np.vstack, zip(*two, strict=True)),
    ]
    sets = [[np.float32(column) for column in (a, b, a[:, 0] // 99)] for a, b, _ in [*seen, views(3, 3)]]
    options = {"max_iterations": 1100, "max_uncertainty": None, "threshold": 1}
    stage = Stage(gpu_device, "relative_pose", len(sets) + 1, cameras=lenses, **options)
    with monkeypatch.context() as patch:
        patch.delattr(gpu, "try_round")
        *fits, too_few = stage.fits(sets)
    assert fits[1].iterations > 512 and fits[2].alternative is not None and "too few" in str(too_few)
    for (a, b, ratio), fit in zip(sets, fits, strict=False):
        alone = tp.find_relative_pose(a, b, *lenses, quality=-ratio, device=gpu_device, **options)
        np.testing.assert_equal(vars(fit), vars(alone))


@pytest.mark.parametrize("model", ["homography", "relative_pose"])
def test_devices_refine_the_same_candidates(gpu_device, model, monkeypatch):
    """The CPU gives up on beaten models, and a GPU keeps a pose for each group and bucket."""
    sizes = [(300, 210), (200, 170), (150, 130)]  # three motions, so that the buckets' best differ
    parts = [views(*size, seed=i, planar=size[1], move=np.roll(MOVE, i)) for i, size in enumerate(sizes)]
    (a, b, _), scores, advance = map(np.vstack, zip(*parts, strict=True)), [], Searches.advance

    def noting(searches, candidates=NO_CANDIDATES):
        scores.extend(candidates.view(np.int32)[:, :, SCORE_AT])
        return advance(searches, candidates)

    monkeypatch.setattr(Searches, "advance", noting)
    options = Options(1, 1, 700, 0, False, None, cameras=(PINHOLE, PINHOLE) * (model == "relative_pose"))
    for device in ("cpu", gpu_device):
        single.fit_one(ALL_MODELS[model], a, b, None, options, device)
    assert np.ptp(scores[0]) > 0.1 * max(scores[0])
    np.testing.assert_allclose(*scores, rtol=0.02)


@pytest.mark.parametrize("model", ["homography", "relative_pose"])
def test_resident_points_wait_once_for_the_search_and_once_for_the_result(gpu_device, model, monkeypatch):
    """Only CUDA has arrays on the device, so here the results are read from their buffer afterwards."""
    counts, exported = counted_transfers(monkeypatch, gpu_device), []
    call, (a, b) = Call(gpu_device), np.float32(views(200, 150, planar=150)[:2])
    monkeypatch.setattr(Queue, "export", lambda _, *places: exported.append(places) or places[1:])
    for focal in (800, 800, 800, 810):
        camera = tp.Camera([[focal, 0, 400], [0, focal, 300], [0, 0, 1]])
        options = Options(1, 1, 600, 0, True, None, cameras=(camera, camera) * (model == "relative_pose"))
        counts.clear()
        fit = single._fit_resident(call, ALL_MODELS[model], a, b, None, options)
        waits, expected = counts["waits"], single.fit_one(ALL_MODELS[model], a, b, None, options, gpu_device)
        with call.queue() as queue:
            for name, value in vars(fit).items():
                value = queue.read(exported[-1][0], value)[0] if isinstance(value, Field) else value
                np.testing.assert_equal(value, getattr(expected, name))
        assert waits == 2 or focal == 810 or len(exported) == 1  # new options reserve memory
    tp.release_memory()


class WithoutDouble(Program):
    def source(self):
        return "#undef cl_khr_fp64\n#define double no_such_type\n" + super().source()


def test_without_double_precision_the_host_begins_the_searches(gpu_device, monkeypatch):
    if not gpu_device.startswith("opencl"):
        pytest.skip("CUDA always has double precision")
    monkeypatch.setattr(on_device, "_PROGRAM", WithoutDouble(**vars(on_device._PROGRAM)))
    sets = [ranked("homography", 100, 80), ranked("homography", 2, 2)]
    stage = Stage(gpu_device, "homography", len(sets))
    stage.check(sets, fits := stage.fits(sets))
    assert fits[0].inliers.sum() == 80


@pytest.mark.parametrize("model", ["homography", "fundamental"])
def test_a_plan_for_one_set_keeps_nothing_of_the_call_before(gpu_device, model):
    call = Call(gpu_device)
    with call.queue() as queue:
        plan = single._FitPlan(queue, 512)
    for turn, (count, seed, columns) in enumerate(
        [(300, 0, 3), (90, 0, 3), (200, 0, 3), (90, 1, 3), (90, 0, 2)]
    ):
        arrays, options = (
            ranked(model, count, count // 2, turn)[:columns],
            Options(2, 0.9999, 2000, seed, True),
        )
        with call.queue() as queue:
            begun = plan.start(queue, MODELS[model], options, arrays)
        np.testing.assert_equal(plan.on_host()[:columns], arrays)
        assert begun.tables[0, 0, FIRST] > 0
        matched = [checked_matches(call, *arrays)]
        (fit,), (expected,) = (fit_sets(call, MODELS[model], matched, options, one) for one in (begun, None))
        np.testing.assert_equal(vars(fit), vars(expected))
