from types import SimpleNamespace

import numpy as np
import pytest

from neurosite.execution import time_estimation
from neurosite.execution.outputs import FitLog, TaskOutput


def make_task(name, fold):
    return SimpleNamespace(key=f"{name}{fold}", name=name, cost=SimpleNamespace(seconds=10))


def make_output(seconds):
    return TaskOutput(np.arange(0), np.empty(0), log=FitLog(seconds, 0, [], {}, {}))


def test_time_estimator_rescales_by_finished_tasks(monkeypatch):
    clock, estimator = iter([100.0, 120.0]), time_estimation.TimeEstimator()
    monkeypatch.setattr(time_estimation, "time", SimpleNamespace(monotonic=clock.__next__))
    for name, fold in [("slow", 0), ("slow", 1), ("fast", 1), ("unknown", 0)]:
        estimator.add_task(make_task(name, fold), None)
    assert estimator.estimate_serial_seconds() == pytest.approx(40)
    for _ in range(2):  # a study registers its tasks before it runs them
        estimator.add_task(make_task("fast", 0), make_output(2))  # of an earlier run
    estimator.start()
    estimator.finish_task(make_task("slow", 0), make_output(40))
    assert estimator.estimate_serial_seconds() == pytest.approx(40 + 2 + 21)
    assert estimator.estimate_remaining_seconds() == pytest.approx(63 / 2)  # 40 s of work took 20
