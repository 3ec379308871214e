"""How many threads a call may use."""

import math
import os
from contextlib import suppress

_CGROUPS = "/sys/fs/cgroup"
_OWN_CGROUPS = "/proc/self/cgroup"
_QUOTA_FILES = (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])  # cgroup v2, v1
_CELLS_PER_THREAD = 16_384  # with less work, waking a thread costs more than it saves


def thread_count(n_jobs: int | None, n_cells: int) -> int:
    """Threads for work on `n_cells` values. Negative `n_jobs` counts back from all the CPUs."""
    useful = n_cells // _CELLS_PER_THREAD
    if useful <= 1:
        return 1
    if n_jobs is None or n_jobs < 0:
        n_jobs = usable_cpus() + 1 + (n_jobs or -1)
    return max(1, min(n_jobs, useful))


def usable_cpus() -> int:
    """The least of the process's affinity, its CPU quota and OMP_NUM_THREADS."""
    has_affinity = hasattr(os, "sched_getaffinity")
    limits = [len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1]
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if requested.isdecimal() and int(requested) > 0:
        limits.append(int(requested))
    return min(limits + _quotas())


def _quotas() -> list[int]:
    quotas = []
    for folder in _cgroup_folders():
        for names in _QUOTA_FILES:
            with suppress(OSError, ValueError):  # no such file, or "max"
                quota, period = " ".join(_read(f"{folder}/{name}") for name in names).split()
                if int(quota) > 0:
                    quotas.append(math.ceil(int(quota) / int(period)))
    return quotas


def _cgroup_folders() -> set[str]:
    """The process's groups and their ancestors, each of which may set a quota."""
    folders: set[str] = set()
    with suppress(OSError):
        for line in _read(_OWN_CGROUPS).splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                parts = path.rstrip("/").split("/")
                root = f"{_CGROUPS}/{controllers}"
                folders.update(root + "/".join(parts[: n + 1]) for n in range(len(parts)))
    return folders


def _read(path: str) -> str:
    with open(path, encoding="utf-8") as file:
        return file.read()
