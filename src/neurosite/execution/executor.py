"""Dispatch of tasks to threads, worker processes, a GPU or a cluster."""

import queue
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from neurosite.execution.cluster import run_on_cluster
from neurosite.execution.outputs import TaskFailure, TaskOutput
from neurosite.execution.resources import Resources
from neurosite.execution.tasks import FinishedTask, Output, Task, catch_failure, limit_model_threads
from neurosite.execution.time_estimation import TimeEstimator
from neurosite.execution.workers import WorkerProcess, map_unordered, share_features
from neurosite.models.base import Classifier
from neurosite.models.cohort_features import CohortFeatures
from neurosite.models.protocols.folds import fit_subset
from neurosite.support.errors import NeurositeError
from neurosite.support.resource_limits import (
    get_available_memory,
    limit_threads,
    resolve_core_count,
)


class Executor:
    """Runs tasks on a cluster, or else as many at a time as cores and memory allow.

    Tasks that run concurrently share this process if their model has `is_thread_safe`,
    and otherwise each gets a worker. Workers start when first needed, and last until `with` ends.
    Neural networks on a GPU also share this process, and enqueue their steps in rotation.
    """

    def __init__(self, resources: Resources) -> None:
        self.resources, self._core_count = resources.validate(), resolve_core_count(resources.jobs)
        self.time_estimator = TimeEstimator()
        self._workers = [WorkerProcess() for _ in range(self._core_count)]
        # Last in, first out, so that processes that have started are reused.
        self._idle_workers = queue.LifoQueue[WorkerProcess]()
        for worker in self._workers:
            self._idle_workers.put(worker)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.stop()

    def run(
        self, tasks: Sequence[Task], data: CohortFeatures, scratch_directory: Path | None = None
    ) -> Generator[FinishedTask, None, None]:
        """Yield each task and its output as it finishes. Closing the generator cancels the rest."""
        if self.resources.scheduler:
            yield from run_on_cluster(tasks, data, self.resources.scheduler)
            return
        if gpu_tasks := [task for task in tasks if self._is_on_gpu(task.model)]:
            yield from self._run_gpu_tasks(gpu_tasks, data, scratch_directory)
        if not (tasks := [task for task in tasks if not self._is_on_gpu(task.model)]):
            return
        if (slot_count := _count_slots(tasks, self._core_count, get_available_memory())) == 1:
            yield from ((task, task.try_run_exclusive(data, self._core_count)) for task in tasks)
        else:
            yield from self._run_in_parallel(tasks, data, slot_count, scratch_directory)

    def fit_all_rows(self, model: Classifier, data: CohortFeatures) -> Classifier:
        """Return `model` fitted to every row of `data`, on this machine."""
        fit = partial(fit_subset, model, row_indices=np.arange(len(data.sample)))
        return self.run_locally(fit, model, data)

    def run_locally(
        self, function: Callable[[CohortFeatures], Output], model: Classifier, data: CohortFeatures
    ) -> Output:
        """Return `function(data)`, run on this machine with the threads or GPU of `model`."""
        with limit_model_threads(model, self._core_count):
            if not self._is_on_gpu(model):
                return function(data)
            from neurosite.execution.gpu import run_on_gpu

            ((_, output),) = run_on_gpu([partial(catch_failure, function)], data, 1)
        if isinstance(output, TaskFailure):
            raise NeurositeError(output.message)
        return output

    def _is_on_gpu(self, model: Classifier) -> bool:
        if not model.uses_torch:
            return False
        devices = (value for name, value in model.get_params().items() if name.endswith("device"))
        return "cpu" not in devices and self.resources.uses_gpu()

    def _run_gpu_tasks(
        self, tasks: Sequence[Task], data: CohortFeatures, scratch_directory: Path | None
    ) -> Generator[FinishedTask, None, None]:
        from neurosite.execution.gpu import MAX_GPU_SLOTS, run_on_gpu
        from neurosite.models.neural.cuda_state import get_free_gpu_memory

        slot_count = _count_slots(
            tasks, MAX_GPU_SLOTS, min(get_available_memory(), get_free_gpu_memory() / 2)
        )
        functions = [task.try_run for task in tasks]
        with (
            limit_model_threads(tasks[0].model, 1),
            closing(run_on_gpu(functions, data, slot_count, scratch_directory)) as outputs,
        ):
            yield from ((tasks[index], output) for index, output in outputs)

    def _run_in_parallel(
        self,
        tasks: Sequence[Task],
        data: CohortFeatures,
        slot_count: int,
        scratch_directory: Path | None,
    ) -> Generator[FinishedTask, None, None]:
        thread_count = max(self._core_count // slot_count, 1)

        def run_task(task: Task) -> TaskOutput | TaskFailure:
            if task.model.is_thread_safe:
                return task.try_run(data)
            worker = self._idle_workers.get()
            try:
                return worker.run(
                    partial(task.try_run_exclusive, thread_count=thread_count), data_path
                )
            finally:
                self._idle_workers.put(worker)

        with ExitStack() as stack, limit_threads(thread_count):
            if not all(task.model.is_thread_safe for task in tasks):
                data_path = stack.enter_context(share_features(data, scratch_directory))
            with closing(map_unordered(run_task, tasks, slot_count)) as outputs:
                yield from ((tasks[index], output) for index, output in outputs)


def _count_slots(tasks: Sequence[Task], max_count: int, available_bytes: float) -> int:
    """Return the number of `tasks` that can run concurrently."""
    task_bytes = max(task.cost.memory_bytes for task in tasks)
    return max(int(min(max_count, len(tasks), available_bytes / task_bytes)), 1)
