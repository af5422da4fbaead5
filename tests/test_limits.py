"""The memory guard and the thread count follow the limits of a container or a job."""

import os
import sys

import psutil
import pytest

import taylor_numpyro as tn
from taylor_numpyro import limits
from tests.examples import exact, line_data, line_model

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="These limits are Linux's")

# The contents of /proc/self/cgroup, and files under /sys/fs/cgroup, for 400 MB and 2.5 cores.
CGROUPS = {
    "container": ("0::/", {"memory.max": "400000000", "cpu.max": "250000 100000"}),
    "job within a job": (
        "0::/job/step",
        {
            "job/memory.max": "400000000",
            "job/cpu.max": "800000 100000",
            "job/step/memory.max": "max",
            "job/step/cpu.max": "125000 50000",
            "another/memory.max": "1000",
        },
    ),
    "version 1, with the host's paths": (
        "4:memory:/docker/a1\n3:cpuset:/\n2:cpu,cpuacct:/docker/a1\n1:name=systemd:/\n0::/",
        {
            "memory/memory.limit_in_bytes": "400000000",
            "cpu,cpuacct/cpu.cfs_quota_us": "250000",
            "cpu,cpuacct/cpu.cfs_period_us": "100000",
        },
    ),
}


@pytest.fixture
def cgroup(tmp_path, monkeypatch):
    """Puts the process in a made-up control group, on a machine of 64 cores."""

    def enter(membership, files):
        for name, text in (files | {"membership": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")

    monkeypatch.setattr(limits, "_CGROUP_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(limits, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    limits._physical_memory.cache_clear()
    yield enter
    limits._physical_memory.cache_clear()


@pytest.mark.parametrize("kind", CGROUPS)
def test_a_control_group_limits_memory_and_cores(cgroup, kind):
    cgroup(*CGROUPS[kind])
    assert limits.usable_cores() == 3
    with pytest.raises(ValueError, match=r"the limit is 0\.2 GB"):
        exact(line_model(), line_data(), draws=200_000)


def test_a_control_group_without_limits_leaves_the_machines(cgroup):
    files = {
        "cpu.max": "max 100000",
        "cpu/cpu.cfs_quota_us": "-1",
        "cpu/cpu.cfs_period_us": "100000",
        "memory/memory.limit_in_bytes": "9223372036854771712",
    }
    cgroup("2:memory:/\n1:cpu:/\n0::/", files)
    assert limits.usable_cores() == 64
    assert limits.memory_limit() == psutil.virtual_memory().total // 2


def test_cores_follow_the_affinity():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        assert limits.usable_cores() == 1
    finally:
        os.sched_setaffinity(0, cores)


@pytest.mark.parametrize(("name", "counted"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_a_fit_beyond_an_rlimit_is_refused_and_a_smaller_one_runs(name, counted):
    exact(line_model(), line_data(), draws=50_000)  # Threads and imports take address space too.
    process, kind = psutil.Process(), getattr(psutil, name)
    before = process.rlimit(kind)
    process.rlimit(kind, (getattr(process.memory_info(), counted) + 10**9, before[1]))
    try:
        with pytest.raises(ValueError, match=r"the limit is 0\.5 GB"):
            exact(line_model(), line_data(), draws=1_000_000)
        smaller = exact(line_model(), line_data(), draws=50_000)
    finally:
        process.rlimit(kind, before)
    assert tn.summary(smaller).loc["alpha", "mean"] == pytest.approx(10, abs=1)
