"""Compliance with `ulimit -v` (RLIMIT_AS), which also counts memory that is only reserved."""

import os
import sys

from neurosite.support.errors import NeurositeError

# A thread reserves a stack, a malloc arena and buffers in two copies of OpenBLAS: about 220 MiB.
BYTES_PER_THREAD = 512 * 2**20
# OpenBLAS retries a failed allocation forever, so the libraries (about 500 MiB) must fit, and data
# must leave room for its buffers.
MIN_LIMIT_BYTES, RESERVED_BYTES = 600 * 2**20, 64 * 2**20


def get_address_space_limit() -> int | None:
    """Return the soft RLIMIT_AS in bytes, or None if there is none."""
    if sys.platform != "linux":  # macOS does not enforce it, and Windows has none
        return None
    import resource

    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if limit == resource.RLIM_INFINITY else limit


def check_address_space() -> None:
    """Raise if the limit is too low to load the libraries."""
    if (limit := get_address_space_limit()) is not None and limit < MIN_LIMIT_BYTES:
        raise NeurositeError(
            f"ulimit -v limits the address space to {limit >> 20} MiB, and neurosite needs at "
            f"least {MIN_LIMIT_BYTES >> 20} MiB. Raise the limit, or request more memory."
        )


def limit_thread_count(thread_count: int) -> int:
    """Return `thread_count`, lowered so that threads leave half of the address space to data."""
    limit = get_address_space_limit()
    return thread_count if limit is None else max(min(thread_count, limit // BYTES_PER_THREAD), 1)


def reduce_reservations() -> None:
    """Under a limit, stop NumPy, SciPy and Arrow from reserving address space as they load."""
    if get_address_space_limit() is None:
        return
    if (thread_count := limit_thread_count(cpu_count := os.cpu_count() or 1)) < cpu_count:
        os.environ.setdefault("OMP_NUM_THREADS", str(thread_count))
    # Arrow's default allocator reserves 1 GiB at its first allocation.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if pyarrow := sys.modules.get("pyarrow"):
        pyarrow.set_memory_pool(pyarrow.system_memory_pool())
