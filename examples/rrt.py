"""Plan a rod's way through a hole in a wall, with a rapidly exploring random tree (LaValle, 1998).

The rod is longer than the hole is wide, and starts and ends parallel to the wall, so it has to turn.
"""

import numpy as np
from scipy.spatial.transform import Rotation

import tiepoint as tp

ROD = np.linspace([0, 0, -1], [0, 0, 1], 21)  # points along it, in its own frame
START, GOAL = np.array([[-2.0, 1.5, 0, 0, 0, 0, 1], [2.0, -1.5, 0, 0, 0, 0, 1]])
ROOM, WALL, HOLE = 3.0, 0.15, 0.7  # half their sizes
STEP, CHECKS_PER_STEP, GOAL_BIAS = 0.6, 8, 0.1


def collides(poses):
    """Whether the rod is in the wall, or outside the room, at any of the poses."""
    points = abs(ROD @ Rotation.from_quat(poses[:, 3:]).as_matrix().mT + poses[:, None, :3])
    in_wall = (points[..., 0] < WALL) & (points[..., 1:].max(-1) > HOLE)
    return in_wall.any() or points.max() > ROOM


def motion(start, target, share):
    """Poses along that share of the shortest way from one pose to another."""
    shares = np.linspace(0, share, CHECKS_PER_STEP + 1)[1:, None]
    facing = Rotation.from_quat(start[3:])
    turn = (facing.inv() * Rotation.from_quat(target[3:])).as_rotvec()
    rotations = facing * Rotation.from_rotvec(shares * turn)
    return np.hstack([start[:3] + shares * (target[:3] - start[:3]), rotations.as_quat()])


def plan(seed=0, attempts=100_000):
    """The poses of a path from START to GOAL."""
    random = np.random.default_rng(seed)
    # Turning by a radian moves the rod's ends by at most 1, which makes that the natural weight.
    index, nodes, parents = tp.PoseIndex(START, weight=1.0), [START], [None]
    for _ in range(attempts):
        anywhere = np.append(random.uniform(-ROOM, ROOM, 3), random.normal(size=4))
        target = GOAL if random.random() < GOAL_BIAS else anywhere
        (nearest,), (distance,) = index.knn(target)
        poses = motion(nodes[nearest], target, STEP / max(distance, STEP))
        if collides(poses):
            continue
        index.add(poses[-1])
        nodes.append(poses[-1])
        parents.append(nearest)
        if target is GOAL and distance <= STEP:
            path = [len(nodes) - 1]
            while path[-1]:
                path.append(parents[path[-1]])
            return np.array(nodes)[path[::-1]]
    raise SystemExit(f"No path in {attempts:,} attempts")


if __name__ == "__main__":
    print("# tx ty tz qx qy qz qw")
    for pose in plan():
        print(*(f"{value:7.4f}" for value in pose))
