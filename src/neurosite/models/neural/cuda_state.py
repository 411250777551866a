"""CUDA state that all fits of a process share: the streams, and the first failure."""

import gc
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

import torch

from neurosite.support.progress import logger

CUDA_GRAPHS_ENV_VAR = "NEUROSITE_CUDA_GRAPHS"
STREAM_POOL_SIZE = 32  # `torch.cuda.Stream()` returns this many streams in rotation
# PyTorch raises most of these errors as a plain RuntimeError.
CUDA_ERROR_PATTERN = re.compile(r"\b(CUDA|CUBLAS|cuDNN)")

# Set by a failed capture or a CUDA error. Either can leave the generator, the allocator or the
# context unusable until the process exits.
CUDA_FAILED = threading.Event()
_STREAM_LOCK = threading.Lock()


def record_cuda_failure(error: BaseException) -> None:
    """Set `CUDA_FAILED`, and log `error` if it is the first failure of this process."""
    if not CUDA_FAILED.is_set():
        CUDA_FAILED.set()
        message = str(error).partition("\n")[0]
        logger.warning("Training continues without CUDA graphs, more slowly, after: %s", message)


@contextmanager
def record_cuda_errors() -> Iterator[None]:
    """Record a CUDA error that the block raises, including out-of-memory, and re-raise it."""
    try:
        yield
    except RuntimeError as error:
        if CUDA_ERROR_PATTERN.search(str(error)):
            record_cuda_failure(error)
        raise


def are_graphs_enabled() -> bool:
    """Return False if NEUROSITE_CUDA_GRAPHS=0, or if CUDA has failed in this process."""
    return os.environ.get(CUDA_GRAPHS_ENV_VAR) != "0" and not CUDA_FAILED.is_set()


@cache
def _get_threads_by_stream(device_index: int) -> dict[torch.cuda.Stream, threading.Thread | None]:
    return dict.fromkeys(torch.cuda.Stream(device_index) for _ in range(STREAM_POOL_SIZE))


def get_thread_stream() -> torch.cuda.Stream:
    """Return the stream that the calling thread owns until it exits.

    Destroying a graph frees the cuBLAS workspace of its capture stream, even if another graph of
    that stream still uses it (pytorch/pytorch issue 193402). So no two live threads share a stream.
    If all are owned, this returns the default stream, on which steps are not captured.
    """
    thread = threading.current_thread()
    with _STREAM_LOCK:
        thread_by_stream = _get_threads_by_stream(torch.cuda.current_device())
        owned = [
            stream for stream, owner_thread in thread_by_stream.items() if owner_thread is thread
        ]
        free = [
            stream
            for stream, owner_thread in thread_by_stream.items()
            if not (owner_thread and owner_thread.is_alive())
        ]
        if candidates := owned or free:
            thread_by_stream[candidates[0]] = thread
            return candidates[0]
    return torch.cuda.default_stream()


def get_free_gpu_memory() -> float:
    """Return the bytes that PyTorch can allocate: infinite without a GPU, 0 after a CUDA error."""
    if not torch.cuda.is_available():
        return float("inf")
    with suppress(RuntimeError), record_cuda_errors():
        cached_bytes = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
        return float(torch.cuda.mem_get_info()[0] + cached_bytes)
    return 0.0


def release_gpu_memory() -> None:
    """Return cached memory to the driver for another process, if the context still works."""
    gc.collect()  # the tracebacks of interrupted fits reference their tensors
    with suppress(RuntimeError):
        torch.cuda.empty_cache()
