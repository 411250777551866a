"""Stream ownership and recovery from CUDA failures, simulated on the CPU."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count

import pandas as pd
import pytest
import torch
from helpers import make_fast_model, make_small_cohort

import neurosite as ns
from neurosite.execution.gpu import run_on_gpu
from neurosite.execution.outputs import TaskFailure
from neurosite.execution.resources import Resources
from neurosite.models.neural import cuda_state, replay
from neurosite.models.neural.cuda_state import CUDA_FAILED, STREAM_POOL_SIZE
from neurosite.models.neural.devices import use_seeded_generators

ILLEGAL_ACCESS = "CUDA error: an illegal memory access was encountered"


@pytest.fixture(autouse=True)
def reset_cuda_failure():
    yield
    CUDA_FAILED.clear()


def raise_error(message, *_):
    raise RuntimeError(message)


@pytest.mark.parametrize(
    ("message", "is_cuda_error"),
    [
        (ILLEGAL_ACCESS, True),
        ("CUDA out of memory. Tried to allocate 2.00 GiB", True),
        ("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED", True),
        ("mat1 and mat2 shapes cannot be multiplied (10x91 and 90x8)", False),
        ("Expected one device, but found cuda:0 and cpu (in method wrapper_CUDA_addmm)", False),
    ],
)
def test_use_seeded_generators_records_only_cuda_errors(message, is_cuda_error):
    with pytest.raises(RuntimeError), use_seeded_generators(0, torch.device("cpu")):
        raise_error(message)
    assert CUDA_FAILED.is_set() == is_cuda_error
    assert cuda_state.are_graphs_enabled() != is_cuda_error


def test_get_thread_stream_is_exclusive_and_reused(monkeypatch):
    stream_ids = count()
    monkeypatch.setattr(torch.cuda, "Stream", lambda _: next(stream_ids) % STREAM_POOL_SIZE)
    monkeypatch.setattr(torch.cuda, "default_stream", lambda: -1)
    monkeypatch.setattr(torch.cuda, "current_device", object().__hash__)  # an unused cache key

    def get_streams(thread_count):
        barrier = threading.Barrier(thread_count, timeout=60)

        def get_stream(_):
            stream = cuda_state.get_thread_stream()
            barrier.wait()
            assert cuda_state.get_thread_stream() == stream
            return stream

        with ThreadPoolExecutor(thread_count) as pool:
            return sorted(pool.map(get_stream, range(thread_count)))

    assert cuda_state.get_thread_stream() == 0
    for _ in range(3):
        assert get_streams(16) == list(range(1, 17))
    assert get_streams(STREAM_POOL_SIZE) == [-1, *range(1, STREAM_POOL_SIZE)]


@pytest.mark.slow
def test_run_on_gpu_restarts_unfinished_jobs_in_new_processes():
    parent_pid = os.getpid()

    def get_process(_):
        return os.getpid(), os.environ.get("NEUROSITE_CUDA_GRAPHS")

    def fail_in_parent(data):
        if os.getpid() == parent_pid:  # as an estimator does that catches the errors of its fits
            cuda_state.record_cuda_failure(RuntimeError(ILLEGAL_ACCESS))
        return get_process(data)

    def fail_always(_):
        return TaskFailure(ILLEGAL_ACCESS)

    jobs = [get_process, fail_in_parent, get_process, fail_always, get_process]
    indices, outputs = zip(*run_on_gpu(jobs, None, 1), strict=True)
    assert indices == (0, 1, 2, 3, 4)
    finished, restarted, queued, failure, after_failure = outputs
    assert finished == (parent_pid, None)
    assert restarted == queued
    assert failure == TaskFailure(ILLEGAL_ACCESS)
    assert restarted[1] == after_failure[1] == "0"
    assert len({parent_pid, restarted[0], after_failure[0]}) == 3


@pytest.mark.slow
def test_evaluate_finishes_after_failed_capture(monkeypatch, caplog):
    cohort, model = make_small_cohort(), make_fast_model("msainn", epochs=3, calibrate=False)
    expected = ns.evaluate(cohort, model, folds=3, baseline=False, jobs=1)
    monkeypatch.setattr(Resources, "uses_gpu", lambda self: True)
    monkeypatch.setattr(replay, "capture_graph", partial(raise_error, "the stream is capturing"))
    actual = ns.evaluate(cohort, model, folds=3, baseline=False)
    pd.testing.assert_frame_equal(actual.predictions, expected.predictions)
    assert caplog.text.count("after: the stream is capturing") == 1


@pytest.mark.slow
def test_train_finishes_after_cuda_error_in_final_fit(monkeypatch):
    cohort, model = make_small_cohort(), make_fast_model("mlp", epochs=2, calibrate=False)
    expected, start_pass = (
        ns.train(cohort, model, jobs=1).predict(cohort),
        replay.ReplayedStep.start_pass,
    )

    def start_pass_or_fail(step, columns):
        if len(columns[0]) == len(cohort):
            raise_error(ILLEGAL_ACCESS)
        start_pass(step, columns)

    monkeypatch.setattr(Resources, "uses_gpu", lambda self: True)
    monkeypatch.setattr(replay.ReplayedStep, "start_pass", start_pass_or_fail)
    pd.testing.assert_frame_equal(ns.train(cohort, model, jobs=1).predict(cohort), expected)
    assert CUDA_FAILED.is_set()
