import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import tiepoint as tp
from support import data_path

POSES = np.array([[1.5, -2, 3, 0.1, 0.7, -0.5, 0.5], [4, 5, 6.25, 0, 0.6, 0, 0.8]])
TIMES = [1403715524907143168, 1403715524932142849]
TUM = "1403715524.907143168 1.5 -2 3 0.1 0.7 -0.5 0.5\n1403715524.932142849 4 5 6.25 0 0.6 0 0.8\n"
EUROC = "1403715524907143168,1.5,-2,3,0.5,0.1,0.7,-0.5\n1403715524932142849,4,5,6.25,0.8,0,0.6,0\n"
EUROC_HEADER = (
    "#timestamp, p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z []\n"
)
ROS_FIELDS = [f"position.{axis}" for axis in "xyz"] + [f"orientation.{axis}" for axis in "wxyz"]
ROS_HEADER = "%time" + "".join(f",field.pose.{field}" for field in ROS_FIELDS) + "\n"
IN_MILLISECONDS = TUM.replace("524.907", "524907.").replace("524.932", "524932.")
MATRICES = np.dstack([Rotation.from_quat(POSES[:, 3:]).as_matrix(), POSES[:, :3]])
KITTI = "".join(" ".join(f"{value:e}" for value in matrix.flat) + "\n" for matrix in MATRICES)


@pytest.fixture
def read(tmp_path):
    def read(text, format=None):
        (tmp_path / "run.txt").write_text(text, encoding="utf-8")
        return tp.read_poses(tmp_path / "run.txt", format=format)

    return read


@pytest.mark.parametrize(
    ("text", "format", "times"),
    [
        (TUM, None, TIMES),
        ("# timestamp tx ty tz qx qy qz qw\n" + TUM, None, TIMES),
        (TUM.replace(" ", ";").replace(".", ","), None, TIMES),
        (TUM.replace("524.", "524"), "tum", TIMES),
        ("sec east north up a b c d\n" + TUM, None, TIMES),
        (EUROC, "euroc", TIMES),
        (EUROC_HEADER + EUROC, None, TIMES),
        ("Time [ns],X,Y,Z,QW,QX,QY,QZ\n" + EUROC, None, TIMES),
        (EUROC.replace("\n", ",0" * 9 + "\n"), None, TIMES),
        ("id,#timestamp,x,y,z,qw,qx,qy,qz\n" + EUROC.replace("14037", "0,14037"), None, TIMES),
        (ROS_HEADER + EUROC, None, TIMES),
        ("time,x,y,z,rw,rx,ry,rz\n" + EUROC, None, TIMES),
        ("time_ms x_m y_m z_m qx qy qz qw\n" + IN_MILLISECONDS, None, TIMES),
        ("time x y z qx qy qz qw\nms m m m - - - -\n" + IN_MILLISECONDS, None, TIMES),
        (KITTI, None, None),
        (KITTI, "kitti", None),
        ("qw qx qy qz x y z\n0.5 0.1 0.7 -0.5 1.5 -2 3\n0.8 0 0.6 0 4 5 6.25\n", None, None),
    ],
)
def test_every_format_gives_the_same_poses(read, text, format, times):
    trajectory = read(text, format)
    np.testing.assert_allclose(trajectory.poses, POSES, atol=1e-6)
    assert times == (None if trajectory.timestamps is None else trajectory.timestamps.tolist())


def fields(position, rotation):
    return [f"{position}{axis}" for axis in "xyz"] + [f"{rotation}{axis}" for axis in "xyzw"]


@pytest.mark.parametrize("start", [0, 3 * 10**9, 400 * 10**9 + 1, TIMES[0]])
@pytest.mark.parametrize(
    ("before", "position", "rotation", "after"),
    [
        ("", "position.", "orientation.", ""),
        ("header.seq header.frame_id", "pose.position.", "pose.orientation.", ""),
        ("child_frame_id", "pose.pose.position.", "pose.pose.orientation.", "twist.twist.linear.x"),
        ("", "translation.", "rotation.", ""),
        ("header.stamp child_frame_id", "transform.translation.", "transform.rotation.", ""),
        ("", "transforms0.transform.translation.", "transforms0.transform.rotation.", ""),
    ],
    ids=["Pose", "PoseStamped", "Odometry", "Transform", "TransformStamped", "TFMessage"],
)
def test_rostopics_tables_are_in_nanoseconds(read, before, position, rotation, after, start):
    before, after, times = before.split(), after.split(), [start, start + 50_000_000]
    header = ["%time", *(f"field.{name}" for name in (*before, *fields(position, rotation), *after))]
    rows = [
        [time, *("" if "frame" in name else 7 for name in before), *pose, *[9] * len(after)]
        for time, pose in zip(times, POSES, strict=True)
    ]
    trajectory = read("".join(",".join(map(str, row)) + "\n" for row in (header, *rows)))
    np.testing.assert_allclose(trajectory.poses, POSES)
    assert trajectory.timestamps.tolist() == times


def test_a_ros_pose_in_the_plane(read):
    trajectory = read("%time,field.x,field.y,field.theta\n25,1.5,2,-2.5\n")
    np.testing.assert_allclose(trajectory.poses, [[1.5, 2, 0, *Rotation.from_euler("z", -2.5).as_quat()]])
    assert trajectory.timestamps.tolist() == [25]


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        ("field.header.stamp", "12000000345"),
        ("header.stamp.secs,header.stamp.nsecs", "12,345"),
        ("sec,nanosec", "12,345"),
        ("stamp_sec,stamp_nanosec", "12,345"),
        ("stamp_sec", "12.000000345"),
    ],
)
def test_a_ros_messages_own_time(read, names, cells):
    header = ",".join(fields("/odom/pose/position/", "/odom/pose/orientation/"))
    assert read(f"{names},{header}\n{cells},1,2,3,0,0,0,1\n").timestamps.tolist() == [12_000_000_345]


@pytest.mark.parametrize(
    ("text", "format", "message"),
    [
        (TUM + "\n3 1 2 3 0 0 0\n" + TUM, None, "line 4: expected 8 columns"),
        (TUM + "1403715525 1 2 x 0 0 0 1\n", None, "line 3: 'x' in column 4"),
        (TUM + "3 1 2 3 0 0 0 0\n", "tum", "line 3: .* quaternion of length 0"),
        (KITTI + "2 0 0 0 0 1 0 0 0 0 1 0\n", None, "line 3: the pose is no rotation"),
        (EUROC, None, "name the format"),
        (TUM.replace("524.", "524000."), "tum", "line 1: the time is too large"),
        ("1 2 3 0 0 0 1\n", None, "7 columns fit no format"),
        ("t east north up qw qx qy qz\n" + TUM, None, "header has qw in column 5"),
        ("t x y z q0 q1 q2 q3\n" + TUM, None, "header has qw in column 5"),
        ("time [min] x y z qx qy qz qw\n" + TUM, None, "give the time in s"),
        ("0e99999999999999999999 1 2 3 0 0 0 1\n" + TUM, None, "line 1: .* not a number"),
        ("1 1 2 3 1e308 1.7e308 1.7e308 1\n", None, "line 1: .* quaternion of length"),
        ("x tx y z qx qy qz qw\n" + TUM, None, "both named"),
        ("# times, positions and wxyz\n" + TUM, None, "mentions 'wxyz'"),
        (EUROC.replace("\n", ",0,0,0,\n"), None, "11 columns fit no format.* name the format 'euroc'"),
        (TUM, "euroc", "line 1: the time is not in whole nanoseconds"),
        (TUM.replace("\n", " 0" * 9 + "\n"), None, "starts with a date in nanoseconds"),
        ("# p, xyzw, v, biases\n" + EUROC.replace("\n", ",0" * 9 + "\n"), None, "mentions 'xyzw'"),
        (f"{TIMES[0]} 1 0 0 0.1 0 1 0 0 0 0 1 0 0 0 0 1\n", None, "4 × 4 matrix"),
        (f"{TIMES[0]} 1 0 0 0 0 1 0 0 0 0 1 0 5 6 7 1.000e+00\n", None, "4 × 4 matrix"),
        ("0 1 2 3 1 0 0 0\n5000000 1 2 3 1 0 0 0\n", None, "the time is not in seconds"),
        ("t x y z qx qy qz qw\n0 1 2 3 0 0 0 1\n20000 1 2 3 0 0 0 1\n", None, "line 3: .* name its unit"),
        (ROS_HEADER + "5,n/a,2,3,1,0,0,0\n" + EUROC, None, "line 2: 'n/a' in column 2"),
        (ROS_HEADER[:-1] + ",field.pose1.position.x\n1,1,2,3,1,0,0,0,4\n", None, "one pose in each row"),
        (
            ROS_HEADER[:-1] + ",field.child_frame_id\n1,1,2,3,1,0,0,0,base\n2,1,2,3,1,0,0,0,arm\n",
            None,
            "line 3: this is a pose of 'arm'",
        ),
        (TUM, "kitti", "but there are 8"),
        (TUM, "g2o", "format must be one of"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(read, text, format, message):
    with pytest.raises(tp.InputError, match=message):
        read(text, format)


@pytest.mark.parametrize(
    ("name", "delimiter", "first_time"),
    [
        ("tum_fr1_xyz_groundtruth.txt", None, 1305031098665900000),
        ("euroc_V1_02_groundtruth.csv", ",", 1403715524907143168),
        ("kitti_00_poses.txt", None, None),
    ],
)
def test_real_files(name, delimiter, first_time):
    path = data_path(f"poses/{name}")
    trajectory, numbers = tp.read_poses(path), np.loadtxt(path, delimiter=delimiter)
    if first_time is None:
        matrices = numbers.reshape(-1, 3, 4)
        positions, rotations = matrices[:, :, 3], Rotation.from_matrix(matrices[:, :, :3])
    else:
        assert trajectory.timestamps[0] == first_time
        positions, rotations = (
            numbers[:, 1:4],
            Rotation.from_quat(numbers[:, 4:8], scalar_first="euroc" in name),
        )
    np.testing.assert_array_equal(trajectory.poses[:, :3], positions)
    assert (Rotation.from_quat(trajectory.poses[:, 3:]) * rotations.inv()).magnitude().max() < 1e-6
