"""From frames to a trajectory: the tracker's points as a pose sees them, and the example."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import tiepoint as tp
from album import save
from benchmarks.rows.flow import drive_figures, our_pose, tracked_pairs
from support import data_path, texture
from tiepoint.cli import main

MATRIX = np.array([[200.0, 0, 130], [0, 200, 100], [0, 0, 1]])


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / "odometry.py"))["main"]


def corridor(x, z):
    """The view down a square corridor from (x, 0, z). Its walls are 2 from the axis, and its end at 14."""
    down, across = (np.indices((203, 261)) - np.array([100.01, 130.01])[:, None, None]) / 200
    depth = np.minimum(np.minimum((2 * np.sign(across) - x) / across, 2 / abs(down)), 14 - z)
    wall = depth * down + 0.4 * (z + depth), x + depth * across + 0.3 * (z + depth)
    return ndimage.map_coordinates(texture(300, 380), 25 * np.array(wall) + 60, order=1, mode="mirror")


def test_the_example_follows_a_camera_that_speeds_up_and_stops(example, tmp_path):
    z = np.cumsum([0, 0.1, 0.1, 0.15, 0.2, 0, 0.2, 0.1])
    truth = np.c_[0.5 * z, 0 * z, z]
    for number, (x, _, ahead) in enumerate(truth):
        save(tmp_path / f"{number}.png", corridor(x, ahead))
    np.savetxt(tmp_path / "calib.txt", np.c_[MATRIX, np.zeros(3)].reshape(1, 12))
    np.savetxt(tmp_path / "poses.txt", [np.c_[np.eye(3), position].ravel() for position in truth])
    example(tmp_path, tmp_path / "out")
    found = tp.read_poses(tmp_path / "out/trajectory.txt")
    np.testing.assert_allclose(found.poses, np.c_[truth, [[0, 0, 0, 1]] * 8], atol=0.03)
    assert found.timestamps[1] == 100_000_000
    assert main(["poses", str(tmp_path / "out/trajectory.txt"), "-o", str(tmp_path / "links")]) == 0


def test_poses_between_the_frames_of_the_drive():
    data_path("drive")
    count, error = drive_figures(tracked_pairs("cpu"), our_pose)
    assert count > 660
    assert error < 0.35
