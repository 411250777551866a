"""CUDA graphs and streams against eager training, against a single fit, and against the CPU."""

import gc
import os
import subprocess
import sys
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import (
    NEURAL_MODELS,
    TARGET_OPTIONS,
    get_fit_params,
    make_fast_model,
    make_outcome_cohort,
    make_small_cohort,
)
from torch import nn

import neurosite as ns
from neurosite.execution.gpu import MAX_GPU_SLOTS
from neurosite.models.base import clone_unfitted
from neurosite.models.neural import replay
from neurosite.models.neural.cuda_state import CUDA_GRAPHS_ENV_VAR, STREAM_POOL_SIZE

# The backward pass of `index_select` adds atomically, in an order that varies between runs.
NONDETERMINISTIC_NETWORKS = {"cgcn"}


@pytest.fixture(scope="module")
def cohort():
    return make_small_cohort()


@pytest.fixture
def capture_streams(monkeypatch):
    """Map each thread to the stream of each graph that it has captured."""
    streams = defaultdict(list)

    class RecordedGraph(torch.cuda.CUDAGraph):
        def capture_end(self):
            streams[threading.current_thread()].append(torch.cuda.current_stream())
            super().capture_end()

    monkeypatch.setattr(torch.cuda, "CUDAGraph", RecordedGraph)
    return streams


def compute_scores(model, cohort):
    X = ns.feature_matrix(cohort, model)
    return model.fit(X, cohort.labels, **get_fit_params(cohort)).decision_function(X)


def assert_scores_match(actual, expected, name):
    tolerance = 1e-3 if name in NONDETERMINISTIC_NETWORKS else 0
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, equal_nan=False)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in NEURAL_MODELS),
        ("msainn", {"alternation": "epoch", "site_feature_variance": None}),
        ("msainn", {"patience": 2, "stopping_metric": "auc", "batch_size": 8}),
        ("sae", {"full_width": True}),
    ],
)
def test_graph_matches_eager_training(name, settings, cohort, capture_streams, monkeypatch):
    model = make_fast_model(name, calibrate=False, random_state=0, **settings)
    replayed_scores = compute_scores(model, cohort)
    assert capture_streams.pop(threading.current_thread())
    monkeypatch.setenv(CUDA_GRAPHS_ENV_VAR, "0")
    assert_scores_match(replayed_scores, compute_scores(model, cohort), name)
    assert not capture_streams


@pytest.mark.parametrize("kind", TARGET_OPTIONS)
def test_graph_matches_eager_training_for_other_targets(kind, capture_streams, monkeypatch):
    cohort = make_outcome_cohort(kind)
    models = {name: make_fast_model(name, calibrate=False) for name in ("msainn", "diagnet", "bnt")}
    replayed = ns.evaluate(cohort, models, folds=2, baseline=False)
    assert capture_streams
    monkeypatch.setenv(CUDA_GRAPHS_ENV_VAR, "0")
    assert replayed.predictions.equals(
        ns.evaluate(cohort, models, folds=2, baseline=False).predictions
    )


def test_fold_is_independent_of_concurrent_folds(cohort, capture_streams, monkeypatch):
    """Fits of different lengths destroy their graphs while others replay, on reused streams."""
    models = {name: make_fast_model(name, calibrate=False) for name in NEURAL_MODELS}
    concurrent = ns.evaluate(cohort, models, folds=3, baseline=False).predictions
    assert 3 * len(models) > STREAM_POOL_SIZE
    assert len(capture_streams) == MAX_GPU_SLOTS
    assert all(len(set(streams)) == 1 for streams in capture_streams.values())
    assert len({streams[0] for streams in capture_streams.values()}) == MAX_GPU_SLOTS

    monkeypatch.setattr("neurosite.execution.gpu.MAX_GPU_SLOTS", 1)
    serial = ns.evaluate(cohort, models, folds=3, baseline=False).predictions
    for name in models:
        rows = serial["model"] == name
        assert_scores_match(concurrent["score"][rows], serial["score"][rows], name)


def test_long_fit_survives_more_fits_than_streams(monkeypatch):
    """At 200 regions cuBLAS uses its workspace, which a graph of the same stream would free."""
    cohort = make_small_cohort(people=60, regions=200)
    long_model = make_fast_model("cnn1d", epochs=500, calibrate=False, random_state=0)
    short_model = make_fast_model("mlp", epochs=1, calibrate=False, random_state=0)
    expected_long, expected_short = (compute_scores(m, cohort) for m in (long_model, short_model))
    with ThreadPoolExecutor(4) as pool:
        models = [long_model, *(clone_unfitted(short_model) for _ in range(2 * STREAM_POOL_SIZE))]
        long_scores, *short_scores = pool.map(lambda model: compute_scores(model, cohort), models)
    np.testing.assert_allclose(long_scores, expected_long, atol=1e-4)
    np.testing.assert_allclose(short_scores, [expected_short] * len(short_scores), atol=1e-4)


def test_fit_with_more_threads_than_streams(cohort):
    model = make_fast_model("mlp", calibrate=False, random_state=0)
    thread_count = STREAM_POOL_SIZE + 4
    barrier = threading.Barrier(thread_count, timeout=120)

    def fit_and_wait(_):
        scores = compute_scores(clone_unfitted(model), cohort)
        barrier.wait()
        return scores

    with ThreadPoolExecutor(thread_count) as pool:
        scores = list(pool.map(fit_and_wait, range(thread_count)))
    assert_scores_match(scores, [compute_scores(model, cohort)] * thread_count, "mlp")


def test_fits_release_memory_without_garbage_collection(cohort):
    model, allocated_bytes = make_fast_model("msainn", calibrate=False, patience=3), []
    gc.collect()
    gc.disable()
    try:
        for _ in range(5):
            compute_scores(model, cohort)
            allocated_bytes.append(torch.cuda.memory_allocated())
    finally:
        gc.enable()
    assert allocated_bytes[-1] <= allocated_bytes[1]


def test_user_forward_runs_in_every_step(cohort, capture_streams):
    devices = []

    class Recorder(nn.Linear):
        def forward(self, inputs):
            if self.training:
                devices.append(inputs.device.type)
            return super().forward(inputs)

    model = ns.TorchModel(Recorder(91, 1), epochs=replay.EAGER_STEP_COUNT + 2, batch_size=48)
    compute_scores(model.set_params(calibrate=False), cohort)
    assert devices == ["cuda"] * model.epochs
    assert not capture_streams


@pytest.mark.parametrize(
    "name",
    ["msainn", "msainn-mlp", "msainn-cnn2d", "sae", "diagnet", "brainnetcnn", "population-gcn"],
)
def test_gpu_predictions_match_cpu_without_dropout(name, cohort):
    model = make_fast_model(name, epochs=2, random_state=0)
    model.set_params(**{"dropout": 0.0} if "dropout" in model.get_settings() else {})
    X = ns.feature_matrix(cohort, model)
    cpu_probabilities, gpu_probabilities = (
        model.set_params(device=device)
        .fit(X, cohort.labels, **get_fit_params(cohort))
        .predict_proba(X)
        for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(gpu_probabilities, cpu_probabilities, atol=0.02)


PREDICT_SCRIPT = """
import sys, numpy, torch, neurosite as ns
assert not torch.cuda.is_available()
predictions = ns.load_model(sys.argv[1]).predict(ns.simulate(people=20, regions=14, sample=1))
numpy.save(sys.argv[2], predictions["probability"].to_numpy())
"""


def test_model_trained_on_gpu_predicts_without_gpu(capture_streams, tmp_path):
    model = ns.train(ns.simulate(people=60, regions=14), make_fast_model("msainn"), device="cuda")
    assert capture_streams
    model.save(model_path := tmp_path / "msainn.model")
    command = [sys.executable, "-c", PREDICT_SCRIPT, model_path, output_path := tmp_path / "p.npy"]
    subprocess.run(command, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, check=True, timeout=120)
    expected = model.predict(ns.simulate(people=20, regions=14, sample=1))["probability"]
    np.testing.assert_allclose(np.load(output_path), expected, atol=1e-6)
