"""Limits on cores, threads and memory."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import joblib
import psutil
from threadpoolctl import ThreadpoolController

from neurosite.support import address_space
from neurosite.support.errors import NeurositeError

Item = TypeVar("Item")
Output = TypeVar("Output")
GIGABYTE = 1e9
MEMORY_VARIABLE = "NEUROSITE_MEMORY_GB"


def resolve_core_count(jobs: int | None = None) -> int:
    """Return `jobs`, capped at the cores that affinity, quotas and `ulimit -v` allow.

    As in scikit-learn, -1 is all of them and -2 all but one.
    """
    if jobs == 0:
        raise NeurositeError("`jobs` must be 1 or more, or -1 for all cores; got 0.")
    core_count = address_space.limit_thread_count(joblib.cpu_count())
    return (
        max(core_count + 1 + jobs, 1) if jobs and jobs < 0 else min(jobs or core_count, core_count)
    )


def get_memory_limit() -> float:
    """Return the maximum size of this process in bytes, within cgroup, SLURM and ulimit limits."""
    if override := os.environ.get(MEMORY_VARIABLE):
        try:
            return float(override) * GIGABYTE
        except ValueError:
            raise NeurositeError(f"{MEMORY_VARIABLE} must be a number, got {override!r}.") from None
    usage = psutil.Process().memory_info()
    limits = [psutil.virtual_memory().available + usage.rss]
    if address_limit := address_space.get_address_space_limit():
        limits.append(address_limit - address_space.RESERVED_BYTES - usage.vms + usage.rss)
    cgroup_path = Path("/sys/fs/cgroup/memory.max")
    if cgroup_path.is_file() and (limit := cgroup_path.read_text().strip()).isdigit():
        limits.append(int(limit))
    cpu_count = _read_slurm_variable("CPUS_ON_NODE") or _read_slurm_variable("CPUS_PER_TASK") or 1
    if (
        megabytes := _read_slurm_variable("MEM_PER_NODE")
        or _read_slurm_variable("MEM_PER_CPU") * cpu_count
    ):
        limits.append(megabytes * 2**20)
    return float(min(limits))


def _read_slurm_variable(name: str) -> int:
    text = os.environ.get(f"SLURM_{name}", "")
    return int(text) if text.isdigit() else 0


def get_available_memory() -> float:
    return get_memory_limit() - float(psutil.Process().memory_info().rss)


def check_memory(required_bytes: float, job: str) -> None:
    """Raise NeurositeError, naming `job`, if `required_bytes` exceeds the memory limit."""
    available_bytes = get_memory_limit()
    if required_bytes > available_bytes:
        hint = f"If more is available, state it in {MEMORY_VARIABLE}."
        if limit := address_space.get_address_space_limit():
            hint = f"The address space is limited to {limit / GIGABYTE:.2f} GB by ulimit -v."
        raise NeurositeError(
            f"{job} needs about {required_bytes / GIGABYTE:.2f} GB of memory, and "
            f"{available_bytes / GIGABYTE:.2f} GB are available. Use a larger machine, a "
            f"coarser atlas or fewer participants. {hint}"
        )


def limit_threads(thread_count: int) -> AbstractContextManager[object]:
    """Return a context manager that limits BLAS and OpenMP to `thread_count` threads."""
    controller = _get_threadpool_controller(len(sys.modules))
    limit: AbstractContextManager[object] = controller.limit(limits=thread_count)
    return limit


@lru_cache(maxsize=1)
def _get_threadpool_controller(module_count: int) -> ThreadpoolController:
    """Find the loaded libraries. That takes 6 ms, so it is repeated only after an import."""
    return ThreadpoolController()


def map_in_threads(
    function: Callable[[Item], Output], items: Iterable[Item], jobs: int | None
) -> Iterator[Output]:
    """Map in order over threads that each use one BLAS thread. An error cancels the rest."""
    pool = ThreadPoolExecutor(resolve_core_count(jobs))
    with limit_threads(1):
        try:
            yield from pool.map(function, items)
        finally:
            pool.shutdown(cancel_futures=True)
