"""Estimation of the remaining time from the durations of finished tasks."""

import time
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from neurosite.execution.outputs import TaskFailure, TaskOutput
from neurosite.execution.tasks import Task


class TimeEstimator:
    """Corrects each model's fixed estimate by its own finished folds, or else by all models'."""

    def __init__(self) -> None:
        self._pending: dict[str, tuple[str, float]] = {}  # by key: the model and its estimate
        self._timings: dict[str, tuple[str, float, float]] = {}  # also the measured seconds
        self._completed: list[tuple[str, float]] = []
        self._start_time: float | None = None

    def add_task(self, task: Task, output: TaskOutput | None) -> None:
        """Add a task, with its output if an earlier run finished it."""
        if output is None:
            self._pending[task.key] = task.name, task.cost.seconds
        else:
            self._record_timing(task, output)

    def start(self) -> None:
        self._start_time = self._start_time or time.monotonic()

    def finish_task(self, task: Task, output: TaskOutput | TaskFailure) -> None:
        self._completed.append(self._pending.pop(task.key))
        self._record_timing(task, output)

    def _record_timing(self, task: Task, output: TaskOutput | TaskFailure) -> None:
        if isinstance(output, TaskOutput) and output.log:
            self._timings[task.key] = task.name, task.cost.seconds, output.log.seconds

    def _estimate_duration(self, tasks: Iterable[tuple[str, float]]) -> float:
        seconds = defaultdict[str, np.ndarray](lambda: np.zeros(2))
        for name, estimated, measured in self._timings.values():
            seconds[name] += measured, estimated
        overall = sum(seconds.values(), np.full(2, 1e-9))
        ratios = {name: measured / estimated for name, (measured, estimated) in seconds.items()}
        return float(sum(cost * ratios.get(name, overall[0] / overall[1]) for name, cost in tasks))

    def estimate_serial_seconds(self) -> float:
        return self._estimate_duration(self._pending.values())

    def estimate_remaining_seconds(self) -> float:
        """Extrapolate from the throughput since `start`, which reflects the concurrency."""
        elapsed = time.monotonic() - (self._start_time or 0)
        return (
            self.estimate_serial_seconds()
            * elapsed
            / max(self._estimate_duration(self._completed), 1e-9)
        )
