"""A container's CPU quota, read from trees like those of Linux's control groups."""

import os

import pytest

from tiepoint.devices import threads
from tiepoint.devices.threads import MAX_THREADS, quota_cores, thread_count

V1_GROUPS = "12:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n3:memory:/other\n1:name=systemd:/other\n0::/\n"


@pytest.fixture
def cores(tmp_path):
    """The quota of a process in these groups, with these files below /sys/fs/cgroup."""

    def cores(groups, files):
        files = {f"sys/fs/cgroup/{name}": f"{text}\n" for name, text in files.items()}
        for name, text in {"proc/self/cgroup": groups, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, encoding="utf-8")
        return quota_cores(tmp_path)

    return cores


def v1(folder, quota, period=100_000):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": period}


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        ("200000 100000", 2),
        ("250000 100000", 3),
        ("1000 100000", 1),
        ("200000 50000", 4),
        ("max 100000", MAX_THREADS),
        ("", MAX_THREADS),
    ],
)
def test_version_2_in_a_container(cores, limit, expected):
    assert cores("0::/\n", {"cpu.max": limit}) == expected


@pytest.mark.parametrize(
    ("own", "above", "expected"), [("max", 300_000, 3), (200_000, 300_000, 2), (500_000, 300_000, 3)]
)
def test_version_2_takes_the_least_of_its_group_and_those_above(cores, own, above, expected):
    limits = {"pods/my pod:1": own, "pods": above, "pods/other": 1000, "pods/my pod:1/child": 1000}
    files = {f"{group}/cpu.max": f"{quota} 100000" for group, quota in limits.items()}
    assert cores("0::/pods/my pod:1\n", files) == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (v1("cpu,cpuacct/docker/abc", 150_000) | v1("cpu,cpuacct", -1), 2),
        (v1("cpu,cpuacct/docker/abc", -1) | v1("cpu,cpuacct/docker", 40_000, 10_000), 4),
        (v1("cpu,cpuacct", 300_000), 3),
        (v1("cpu,cpuacct/docker/abc", -1), MAX_THREADS),
        (v1("cpu,cpuacct/other", 1000) | v1("cpuset/other", 1000), MAX_THREADS),
    ],
    ids=["own group", "group above", "only the top is mounted", "no quota", "other groups"],
)
def test_version_1(cores, files, expected):
    assert cores(V1_GROUPS, files) == expected


def test_a_system_without_control_groups_has_no_quota(tmp_path):
    assert quota_cores(tmp_path) == MAX_THREADS


@pytest.mark.parametrize(("quota", "setting", "expected"), [(3, "", 3), (MAX_THREADS, "", 8), (3, "5", 5)])
def test_the_thread_count_keeps_to_the_quota_unless_it_is_set(monkeypatch, quota, setting, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    monkeypatch.setattr(threads, "quota_cores", lambda: quota)
    monkeypatch.setenv("TIEPOINT_THREADS", setting)
    assert thread_count() == expected
