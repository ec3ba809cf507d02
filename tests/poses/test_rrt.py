import runpy
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation


def test_the_example_takes_the_rod_through_the_hole():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "rrt.py"))
    path = example["plan"]()
    np.testing.assert_allclose(
        abs(path[[0, -1]]), abs(np.array([example["START"], example["GOAL"]])), atol=1e-9
    )
    rotations = Rotation.from_quat(path[:, 3:])
    steps = (
        np.linalg.norm(np.diff(path[:, :3], axis=0), axis=1)
        + (rotations[1:] * rotations[:-1].inv()).magnitude()
    )
    assert steps.max() <= example["STEP"] + 1e-9
    assert not example["collides"](path)
    assert example["collides"](np.array([[0.0, 0, 0, 0, 0, 0, 1]]))
