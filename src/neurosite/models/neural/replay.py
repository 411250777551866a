"""Training steps on static buffers, which a GPU replays as CUDA graphs."""

from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor, nn

from neurosite.models.neural.cuda_state import CUDA_FAILED, are_graphs_enabled, record_cuda_failure

# Takes a batch, updates the weights, and returns the losses by name.
TrainingStep = Callable[..., dict[str, Tensor]]
EAGER_STEP_COUNT = 2  # of each batch size, before the capture; they also train
REPLAYABLE_MODULE_PREFIXES = ("torch.nn.", "neurosite.")


def can_replay(module: nn.Module) -> bool:
    """Return False for a user's module, since a graph would freeze a branch in its `forward`."""
    # Base classes count too: a parametrization wraps the user's class in one of `torch.nn`.
    classes = {base for part in module.modules() for base in type(part).__mro__}
    return all(
        cls.__module__.startswith(REPLAYABLE_MODULE_PREFIXES)
        for cls in classes
        if issubclass(cls, nn.Module)
    )


def capture_graph(work: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """Record `work` as a CUDA graph without running it, and return the function that replays it.

    On a CPU, or on the default stream, which cannot be captured, return `work` itself.
    """
    if device.type != "cuda" or torch.cuda.current_stream() == torch.cuda.default_stream():
        return work
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
    generator = torch.cuda.default_generators[torch.cuda.current_device()]
    initial_state = generator.clone_state()
    try:
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            work()
    except RuntimeError:
        generator.graphsafe_set_state(initial_state)  # the current state is left in capture mode
        raise
    return graph.replay


class ReplayedStep:
    """A step that reads and writes the same memory each time.

    On a GPU, launching a small network's kernels takes far longer than running them, and a graph
    launches them all at once. The step must not wait for the GPU, as `.item()` does.
    """

    def __init__(self, step: TrainingStep, *, use_graphs: bool) -> None:
        self._step, self._use_graphs = step, use_graphs and are_graphs_enabled()
        self._static_tensors: tuple[Tensor, ...] = ()
        self._loss_totals: dict[str, Tensor] = {}
        self._call_counts = Counter[int]()  # these three are keyed by batch size
        self._static_indices: dict[int, Tensor] = {}
        self._graphs: dict[int, Callable[[], None]] = {}

    def start_pass(self, tensors: tuple[Tensor, ...]) -> None:
        """Zero the loss totals, and copy any resampled tensor into its static buffer."""
        self._static_tensors = self._static_tensors or tensors
        for static, current in zip(self._static_tensors, tensors, strict=True):
            if static is not current:
                static.copy_(current)
        for total in self._loss_totals.values():
            total.zero_()

    def __call__(self, batch: Tensor) -> None:
        self._call_counts[size := len(batch)] += 1
        if (
            self._use_graphs
            and self._call_counts[size] == EAGER_STEP_COUNT + 1
            and not CUDA_FAILED.is_set()
        ):
            self._capture_graph(batch.clone())
        # Destroying a failed graph frees the cuBLAS workspace that this stream's other graphs use.
        if size in self._graphs and not CUDA_FAILED.is_set():
            self._static_indices[size].copy_(batch)
            self._graphs[size]()
        else:
            self._run_step(batch)

    def get_loss_totals(self) -> dict[str, float]:
        """Return each loss summed over the pass. This synchronizes with the GPU."""
        return {name: total.item() for name, total in self._loss_totals.items()}

    def _capture_graph(self, batch: Tensor) -> None:
        try:
            graph = capture_graph(lambda: self._run_step(batch), batch.device)
        except RuntimeError as error:
            record_cuda_failure(error.__context__ or error)  # ending the capture raises again
        else:
            self._static_indices[len(batch)], self._graphs[len(batch)] = batch, graph

    def _run_step(self, batch: Tensor) -> None:
        losses = self._step(*(tensor.index_select(0, batch) for tensor in self._static_tensors))
        for name, loss in losses.items():
            if name not in self._loss_totals:
                self._loss_totals[name] = torch.zeros_like(loss)
            self._loss_totals[name].add_(loss.detach())

    def close(self) -> None:
        """Free the graphs now: left to the garbage collector, they could go during a capture."""
        self._graphs.clear()
