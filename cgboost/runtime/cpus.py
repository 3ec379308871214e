"""How many threads a call may use."""

import math
import os
import sys
from contextlib import suppress

_CGROUPS = "/sys/fs/cgroup"
_OWN_CGROUPS = "/proc/self/cgroup"
_QUOTA_FILES = (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])  # cgroup v2, v1
_THREADS = "OMP_NUM_THREADS"
_CELLS_PER_THREAD = 16_384  # with less work, waking a thread costs more than it saves


def thread_count(n_jobs: int | None, n_cells: int) -> int:
    """How many threads to use on `n_cells` values. `n_jobs=-1` is all CPUs, -2 all but one."""
    useful = n_cells // _CELLS_PER_THREAD
    if useful <= 1:
        return 1
    if n_jobs is None or n_jobs < 0:
        n_jobs = usable_cpus() + 1 + (n_jobs or -1)
    return max(1, min(n_jobs, useful))


def usable_cpus() -> int:
    """The tightest of three limits: the process's affinity, its CPU quota and OMP_NUM_THREADS."""
    has_affinity = hasattr(os, "sched_getaffinity")
    limits = [len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1]
    requested = os.environ.get(_THREADS, "").partition(",")[0].strip()
    if requested.isdecimal() and int(requested) > 0 and (_IS_USERS or not _looks_left_by_dask()):
        limits.append(int(requested))
    return min(limits + _quotas())


def _looks_left_by_dask() -> bool:
    """Whether OMP_NUM_THREADS seems to have been set by Dask.

    To start a worker, Dask sets the worker's variables in this process, and never unsets them.
    """
    if sys.modules.get("distributed") is None:
        return False
    import dask

    meant = dask.config.get("distributed.nanny.pre-spawn-environ", {})
    are_set = all(name in os.environ for name, value in meant.items() if value is not None)
    return are_set and os.environ.get(_THREADS) == str(meant.get(_THREADS))


def _is_set_by_user() -> bool:
    """Whether to obey OMP_NUM_THREADS. A Dask worker does, since it was started with it set."""
    if not _looks_left_by_dask():
        return _THREADS in os.environ
    import psutil  # Dask needs it too

    return _THREADS in psutil.Process().environ()


# This is decided at import, because a cluster that starts later overwrites the variable.
_IS_USERS = _is_set_by_user()


def _quotas() -> list[int]:
    quotas = []
    for folder in _cgroup_folders():
        for names in _QUOTA_FILES:
            with suppress(OSError, ValueError):  # the file is absent, or its quota is "max"
                quota, period = " ".join(_read(f"{folder}/{name}") for name in names).split()
                if int(quota) > 0:
                    quotas.append(math.ceil(int(quota) / int(period)))
    return quotas


def _cgroup_folders() -> set[str]:
    """The folders of the process's cgroups and of their ancestors. Each may set a quota."""
    folders: set[str] = set()
    with suppress(OSError):
        for line in _read(_OWN_CGROUPS).splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                parts = path.rstrip("/").split("/")
                for root in _cpu_mounts() if controllers else [_CGROUPS]:
                    folders.update(root + "/".join(parts[: n + 1]) for n in range(len(parts)))
    return folders


def _cpu_mounts() -> list[str]:
    """In cgroup v1, a mount's name may list its controllers in any order, or only some of them."""
    return [f"{_CGROUPS}/{name}" for name in os.listdir(_CGROUPS) if "cpu" in name.split(",")]


def _read(path: str) -> str:
    with open(path, encoding="utf-8") as file:
        return file.read()
