"""Visual odometry with one camera: from a folder of frames to a trajectory.

    python examples/odometry.py FOLDER OUTPUT

FOLDER has the frames and `calib.txt`, and may have the true `poses.txt`, as a KITTI sequence does.
OUTPUT gets `trajectory.png` and `trajectory.txt`, which is in TUM's format for `tiepoint poses` or evo.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial.transform import Rotation

import tiepoint as tp
from tiepoint import plot

FRAMES_PER_SECOND = 10
FEWEST_SHARED = 10


def odometry(frames, camera):
    """(N, 4, 4) poses, camera to world. One camera cannot see scale, so the first step has length 1."""
    tracker, poses, step = tp.PointTracker(), [], np.eye(4)
    known_ids, known_ranges, length = [], [], 1.0
    for frame in frames:
        points = tracker.step(frame)
        if not poses:
            poses.append(np.eye(4))
            continue
        old = points.age > 0
        ids, xy = points.ids[old], np.array([points.previous_xy[old], points.xy[old]])
        try:
            fit = tp.find_relative_pose(*xy, camera, quality=points.age[old])
        except tp.NoFitError as reason:
            print(f"Frame {len(poses)} repeats the last step: {reason}", file=sys.stderr)
            known_ids = []
        else:
            step[:3, :3], step[:3, 3] = fit.rotation, fit.translation
            if fit.translation.any():
                found = tp.triangulate(xy, [camera, camera], [np.eye(4), step])
                # Points whose rays meet at a wide angle have the surest distances.
                sure = fit.inliers & found.ok & (found.angle >= fit.parallax)
                ids, xyz = ids[sure], found.xyz[sure]
                # The last step measured how far some of them are. This step's length is what makes it agree.
                shared, then, now = np.intersect1d(known_ids, ids, return_indices=True)
                if len(shared) >= FEWEST_SHARED:
                    length = np.median(known_ranges[then] / np.linalg.norm(xyz[now], axis=1))
                step[:3, 3] *= length
                known_ids = ids
                known_ranges = length * np.linalg.norm(xyz @ fit.rotation.T + fit.translation, axis=1)
        poses.append(poses[-1] @ np.linalg.inv(step))
    return np.array(poses)


def path_length(positions):
    return np.linalg.norm(np.diff(positions, axis=0), axis=1).sum()


def main(folder, output):
    poses = odometry(tp.read_frames(folder), tp.read_calibration(folder / "calib.txt").cameras[0])
    rows = np.c_[poses[:, :3, 3], Rotation.from_matrix(poses[:, :3, :3]).as_quat()]
    truth = (
        tp.read_poses(folder / "poses.txt").poses[: len(rows)] if (folder / "poses.txt").exists() else None
    )
    if truth is not None:  # start where it does, and borrow its one overall scale
        start, length = Rotation.from_quat(truth[0, 3:]), path_length(truth[:, :3])
        rows[:, :3] = truth[0, :3] + start.apply(rows[:, :3]) * length / (path_length(rows[:, :3]) or 1)
        rows[:, 3:] = (start * Rotation.from_quat(rows[:, 3:])).as_quat()
        error = np.linalg.norm(rows[: len(truth), :3] - truth[:, :3], axis=1).max()
        print(f"The largest error is {error:.2f} m in {length:.1f} m")

    output.mkdir(parents=True, exist_ok=True)
    table = np.c_[np.arange(len(rows)) / FRAMES_PER_SECOND, rows]
    np.savetxt(output / "trajectory.txt", table, fmt="%.9f", header="timestamp tx ty tz qx qy qz qw")
    figure = Figure(figsize=(7, 7), layout="constrained")
    ax = plot.trajectory(rows, other=truth, ax=figure.subplots())
    ax.legend(["estimate"] if truth is None else ["truth", "estimate"])
    figure.savefig(output / "trajectory.png")
    print(f"Wrote {len(rows)} poses to {output}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
