import signal
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tiepoint as tp
from album import save
from support import texture

PAN = [texture(300, 380)[2 * n :, 3 * n :][:131, :157] for n in range(12)]
FLOW = "flow", "frames", "-o", "out", "--device", "cpu"


@pytest.fixture(autouse=True)
def frames(run):
    for number, frame in enumerate(PAN):
        save(Path(f"frames/{number}.png"), frame)


def rows(name="points.csv"):
    return np.loadtxt(Path("out") / name, delimiter=",", skiprows=1)


def written():
    return sorted(path.name for path in Path("out").iterdir())


def expected_rows(numbers, mask=None, **options):
    tracker = tp.PointTracker(device="cpu", **options)
    steps = {number: tracker.step(PAN[number], mask) for number in numbers}
    return np.vstack(
        [np.c_[[number] * len(step), step.ids, step.xy, step.age] for number, step in steps.items()]
    )


def test_the_table_is_the_trackers_and_the_picture_has_its_trails(run):
    done = run(*FLOW)
    assert (done.status, done.errors, written()) == (0, [], ["points.csv", "trails.png"])
    assert Path("out/points.csv").read_text().startswith("frame,id,x,y,age\n0,0,")
    np.testing.assert_allclose(rows(), expected_rows(range(12)), atol=5.1e-4)
    assert f"{len(np.unique(rows()[:, 1]))} points through 12 frames" in done.out
    assert "of frame 11" in done.out
    picture = np.asarray(Image.open("out/trails.png"), int)
    earlier = rows()[(rows()[:, 0] == 8) & np.isin(rows()[:, 1], rows()[rows()[:, 0] == 11, 1])]
    x, y = np.rint(earlier[:, 2:4]).astype(int).T
    assert ((picture[y, x, 1] - picture[y, x, 0]) > 20).mean() > 0.9


def test_options_reach_the_tracker_and_files_go_in_natural_order(run):
    save(Path("frames/mask.png"), np.uint8(mask := np.indices(PAN[0].shape)[1] > 60) * 255)
    options = "--start 1 --stop 11 --step 3 --max-points 40 --min-distance 5 --window 15 --levels 3 --check 0"
    assert (
        run(
            "flow",
            *sorted(Path("frames").iterdir()),
            *FLOW[2:],
            "--mask",
            "frames/mask.png",
            *options.split(),
        ).status
        == 0
    )
    expected = expected_rows(
        [1, 4, 7, 10], mask, max_points=40, min_distance=5, window=15, levels=3, check=None
    )
    np.testing.assert_allclose(rows(), expected, atol=5.1e-4)


def test_a_video_that_fades_out_is_pictured_before_that(run):
    av = pytest.importorskip("av")
    with av.open("film.mkv", "w") as video:
        stream = video.add_stream("ffv1", width=157, height=131, pix_fmt="gray", rate=10)
        for frame in [*PAN, PAN[0] * 0]:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame.copy(), "gray")))
        video.mux(stream.encode())
    assert "of frame 11" in run("flow", "film.mkv", *FLOW[2:]).out
    np.testing.assert_allclose(rows(), expected_rows(range(12)), atol=5.1e-4)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_the_frames_so_far_and_an_earlier_runs_results(run, monkeypatch, number):
    def stopped(step=tp.PointTracker.step):
        def step_and_signal(*arguments):
            if (points := step(*arguments)).age.max() == 4:
                signal.raise_signal(number)
            return points

        with monkeypatch.context() as patch:
            patch.setattr(tp.PointTracker, "step", step_and_signal)
            return run(*FLOW)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
    try:
        first, so_far, names = stopped(), rows(), written()
        assert run(*FLOW).status == 0
        whole, second = rows(), stopped()
    finally:
        signal.signal(signal.SIGINT, before)
    assert (first.status, names) == (128 + number, ["points.csv", "trails.png"])
    assert "after frame 4" in first.errors[0]
    assert "points_unfinished.csv" in second.errors[0]
    np.testing.assert_array_equal(so_far, whole[whole[:, 0] <= 4])
    np.testing.assert_array_equal(rows("points_unfinished.csv"), so_far)
    np.testing.assert_array_equal(rows(), whole)
    assert run(*FLOW).status == 0
    assert written() == ["points.csv", "trails.png"]


def test_a_damaged_frame_is_named_and_those_before_it_are_kept(run):
    Path("frames/7.png").write_bytes(Path("frames/7.png").read_bytes()[:999])
    done = run(*FLOW)
    assert done.status == 2
    assert "7.png" in done.errors[-1]
    np.testing.assert_allclose(rows(), expected_rows(range(7)), atol=5.1e-4)


def test_a_change_of_size_and_a_single_frame_are_pointed_out(run):
    save(Path("frames/11.png"), PAN[11][:100])
    assert "11.png has another size" in run(*FLOW).errors[0]
    assert not rows()[rows()[:, 0] == 11, 4].any()
    assert "No point was followed" in run(*FLOW, "--stop", 1).errors[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--start 12", "no frame"),
        ("--window 4", "odd"),
        ("--mask a.png", "must have"),
        ("", "not tiepoint's"),
    ],
)
def test_a_refused_run_changes_nothing(run, options, cause):
    Path("out").mkdir()
    Path("out/points.csv").write_text(text := "frame,id,x,y,age\n" if options else "x,y\n1,2\n")
    done = run(*FLOW, *options.split())
    assert (done.status, written(), Path("out/points.csv").read_text()) == (2, ["points.csv"], text)
    assert cause in done.errors[0]


def test_memory_does_not_grow_with_the_video(run):
    peaks = []
    for count in (2, 20, 80):
        save(Path("film.tif"), PAN[0], save_all=True, append_images=[Image.fromarray(PAN[0])] * count)
        tracemalloc.start()
        assert run("flow", "film.tif", *FLOW[2:]).status == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 140_000  # the further results alone would be twice that
