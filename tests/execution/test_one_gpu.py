"""Folds that share a GPU. Without one, the same threads and buffers run on the CPU."""

import threading
import time
from itertools import groupby

import pandas as pd
import pytest
import torch
from helpers import make_fast_model, make_small_cohort
from torch import nn

import neurosite as ns
from neurosite.execution.resources import Resources
from neurosite.execution.store import TaskStore
from neurosite.models.neural import replay
from neurosite.models.neural.cuda_state import CUDA_FAILED

OPTIONS = {"folds": 4, "baseline": False}


@pytest.fixture
def simulate_gpu(monkeypatch):
    return lambda: monkeypatch.setattr(Resources, "uses_gpu", lambda self: True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["msainn", "sae", "heinsfeld", "bnt"])
def test_concurrent_folds_match_serial_folds(name, simulate_gpu, monkeypatch):
    cohort, model = (
        make_small_cohort(),
        make_fast_model(name, epochs=2, batch_size=3, calibrate=False),
    )
    serial = ns.evaluate(cohort, model, jobs=1, **OPTIONS)
    first = ns.evaluate(cohort, model, splits=serial.splits.query("fold == 0"), jobs=1)
    threads, step = [], replay.ReplayedStep.__call__

    def record_thread(self, batch):
        threads.append(threading.get_ident())
        step(self, batch)

    simulate_gpu()
    monkeypatch.setattr(replay.ReplayedStep, "__call__", record_thread)
    rng_state = torch.get_rng_state()
    concurrent = ns.evaluate(cohort, model, **OPTIONS)
    pd.testing.assert_frame_equal(concurrent.predictions, serial.predictions, check_exact=True)
    first_scores = first.predictions.query("model == @name")["score"].tolist()
    assert concurrent.predictions.query("fold == 0")["score"].tolist() == first_scores
    assert len(list(groupby(threads))) > 3 * len(set(threads)) > 3
    assert torch.equal(rng_state, torch.get_rng_state())


@pytest.mark.parametrize("name", ["msainn", "sae"])  # with fixed and with resampled rows
def test_replay_matches_eager_fallback(name, monkeypatch):
    cohort, captures = make_small_cohort(), []
    model = make_fast_model(name, epochs=4, calibrate=False, random_state=0)
    X = ns.feature_matrix(cohort, model)
    replayed = model.fit(X, cohort.labels, cohort.sites).decision_function(X)

    def fail_capture(work, device):
        captures.append(work)
        raise RuntimeError("operation not permitted when stream is capturing")

    monkeypatch.setattr(replay, "capture_graph", fail_capture)
    try:
        assert (model.fit(X, cohort.labels, cohort.sites).decision_function(X) == replayed).all()
    finally:
        CUDA_FAILED.clear()
    assert len(captures) == 1


def test_can_replay_rejects_custom_modules():
    class CustomLinear(nn.Linear):
        pass

    assert replay.can_replay(nn.Sequential(nn.Linear(2, 2), nn.Dropout()))
    assert not replay.can_replay(nn.Sequential(CustomLinear(2, 2)))
    assert not replay.can_replay(nn.utils.parametrizations.weight_norm(CustomLinear(2, 2)))


def test_interruption_cancels_folds_and_keeps_finished_task(simulate_gpu, monkeypatch, tmp_path):
    models = {
        "short": make_fast_model("mlp", epochs=1),
        "long": make_fast_model("mlp", epochs=10**7),
    }
    save, initial_thread_count = TaskStore.save, threading.active_count()

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    simulate_gpu()
    monkeypatch.setattr(TaskStore, "save", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        ns.evaluate(make_small_cohort(), models, out=tmp_path, folds=2, baseline=False)
    deadline = time.monotonic() + 120
    while threading.active_count() > initial_thread_count and time.monotonic() < deadline:
        time.sleep(0.05)
    assert threading.active_count() <= initial_thread_count
    assert len(list((tmp_path / "tasks").iterdir())) == 1
