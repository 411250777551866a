"""Device selection, and per-fit random number generators."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor

from neurosite.models.neural.cuda_state import CUDA_FAILED, get_thread_stream, record_cuda_errors
from neurosite.support.errors import NeurositeError
from neurosite.support.locks import STOP_EVENT, FifoLock

# PyTorch has one generator for each device, so concurrent fits hold this lock to use it.
GENERATOR_LOCK = FifoLock()


def resolve_device(name: str) -> torch.device:
    if name not in ("auto", "cpu", "cuda"):
        raise NeurositeError(f"`device` must be auto, cpu or cuda; got {name!r}.")
    use_gpu = name != "cpu" and torch.cuda.is_available()
    if name == "cuda" and not use_gpu:
        raise NeurositeError("PyTorch finds no GPU for `device='cuda'`. Use `device='cpu'`.")
    return torch.device("cuda" if use_gpu else "cpu")


class GeneratorLease:
    """Swaps one fit's state into PyTorch's generators, so that other fits cannot affect it."""

    def __init__(self, seed: int, device: torch.device) -> None:
        self._cpu_state = torch.Generator().manual_seed(seed).get_state()
        is_gpu = device.type == "cuda"
        self._gpu_state = torch.Generator(device).manual_seed(seed) if is_gpu else None

    def _swap_states(self) -> None:
        cpu_state, self._cpu_state = self._cpu_state, torch.get_rng_state()
        torch.set_rng_state(cpu_state)
        if (state := self._gpu_state) is not None:  # a graph keeps the one it was captured with
            default = torch.cuda.default_generators[torch.cuda.current_device()]
            self._gpu_state = default.graphsafe_get_state()
            default.graphsafe_set_state(state)

    def acquire(self) -> None:
        GENERATOR_LOCK.acquire()
        self._swap_states()

    def release(self) -> None:
        try:
            self._swap_states()
        finally:
            GENERATOR_LOCK.release()

    @contextmanager
    def release_temporarily(self) -> Iterator[None]:
        """Let other fits run during a block that does not call PyTorch."""
        self.release()
        try:
            yield
        finally:
            self.acquire()

    def yield_to_waiters(self) -> None:
        """Let the other fits queue their steps, while a GPU works on this one's."""
        # After a CUDA failure, the executor that set `STOP_EVENT` refits in a new process.
        if (stop := STOP_EVENT.get()) and (stop.is_set() or CUDA_FAILED.is_set()):
            raise NeurositeError("the run was stopped")
        if GENERATOR_LOCK.has_waiters:
            self.release()
            self.acquire()


@contextmanager
def use_seeded_generators(seed: int, device: torch.device) -> Iterator[GeneratorLease]:
    """Run one fit on its thread's CUDA stream, and restore the caller's generators afterwards."""
    with (
        record_cuda_errors(),
        torch.cuda.stream(get_thread_stream()) if device.type == "cuda" else nullcontext(),
    ):
        lease = GeneratorLease(seed, device)
        lease.acquire()
        # Weight decay drives idle weights into denormals, on which some CPUs are 100 times slower.
        torch.set_flush_denormal(True)
        try:
            yield lease
        finally:
            torch.set_flush_denormal(False)
            lease.release()


def to_tensor(values: np.ndarray, device: torch.device | str = "cpu") -> Tensor:
    """Return a tensor that shares memory with `values`, if that is writable and contiguous."""
    return torch.from_numpy(np.require(values, requirements=["C", "W"])).to(device)
