"""The cores and memory that this process may use: fewer in a container or a cluster's job."""

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_UNLIMITED = ("max", "-1")


def usable_cores() -> int:
    """Those of the CPU affinity, or fewer if a quota pays for fewer."""
    counts = [len(os.sched_getaffinity(0)) if psutil.LINUX else os.cpu_count() or 1]
    for folder in _cgroups("cpu"):
        quota = _words(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if quota and quota[0] not in _UNLIMITED:
            allowed, period = map(int, quota)
            counts.append(math.ceil(allowed / period))
    return min(counts)


def memory_limit() -> int:
    """The bytes that one call may take: half of what the tightest limit allows."""
    return min([_physical_memory(), *_room_under_rlimits()]) // 2


@functools.cache
def _physical_memory() -> int:
    limits = [psutil.virtual_memory().total]
    for folder in _cgroups("memory"):
        words = _words(folder, "memory.max", "memory.limit_in_bytes")
        limits += [int(word) for word in words if word not in _UNLIMITED]
    return min(limits)


def _room_under_rlimits() -> Iterator[int]:
    """What ``ulimit -v`` and ``ulimit -d`` leave. They count the gigabytes that JAX reserves."""
    if not psutil.LINUX:  # Windows has no such limits, and macOS does not enforce them.
        return
    import resource

    for kind, counted in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
        limit = resource.getrlimit(kind)[0]
        if limit != resource.RLIM_INFINITY:
            yield max(limit - getattr(psutil.Process().memory_info(), counted), 0)


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's Linux control group and of those above it, which bind too."""
    if not os.access(_CGROUP_MEMBERSHIP, os.R_OK):
        return
    for line in _CGROUP_MEMBERSHIP.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        # Version 2 has one tree and names no controller; version 1 has a tree for each.
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (_CGROUP_ROOT / controllers / each for each in (group, *group.parents))


def _words(folder: Path, *names: str) -> list[str]:
    """The words in those of the files that can be read. Each version of cgroups has its own."""
    files = [folder / name for name in names if os.access(folder / name, os.R_OK)]
    return [word for file in files for word in file.read_text().split()]
