"""Resumption after signals to the command, and after the loss of a cluster worker."""

import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import pandas as pd
import psutil
import pytest
from helpers import CLI_COMMAND, make_small_cohort, run_cli_subprocess, write_cohort

FOLD_COUNT = 12
TASK_COUNT = FOLD_COUNT + 2  # and two halves, for the stability of importance
OPTIONS = [
    "--model",
    "mlp",
    "--set",
    "epochs=120",
    "--folds",
    str(FOLD_COUNT),
    "--no-report",
    "--no-baseline",
]


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory):
    """Return the command's arguments without --out, and an uninterrupted run's predictions."""
    root = tmp_path_factory.mktemp("interruption")
    arguments = ["evaluate", str(write_cohort(make_small_cohort(), root / "data")), *OPTIONS]
    assert run_cli_subprocess(*arguments, "--out", root / "whole").returncode == 0
    return arguments, root / "whole/predictions.csv"


def start_process(*command):
    return subprocess.Popen(
        [*map(str, command)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        # Tests run as a background job ignore Ctrl-C, and their children would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def count_finished_tasks(out):
    return len(list(out.glob("tasks/*.safetensors")))


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
def test_evaluate_resumes_after_repeated_signals(reference_run, tmp_path):
    arguments, expected = reference_run
    interruptions = [
        (signal.SIGKILL, (tmp_path / "run.json").exists),
        (signal.SIGINT, lambda: count_finished_tasks(tmp_path) >= 1),
        (signal.SIGKILL, lambda: count_finished_tasks(tmp_path) >= 5),
    ]
    for signal_number, condition in interruptions:
        with start_process(*CLI_COMMAND, *arguments, "--out", tmp_path) as run:
            wait_until(condition)
            workers = psutil.Process(run.pid).children(recursive=True)
            run.send_signal(signal_number)
            assert run.wait(20) != 0
            wait_until(lambda workers=workers: all(map(has_exited, workers)), 20)
            assert "Traceback" not in run.stderr.read()
    finished_count = count_finished_tasks(tmp_path)
    assert 5 <= finished_count < TASK_COUNT
    resumed = run_cli_subprocess(*arguments, "--out", tmp_path)
    assert f"{finished_count} of {TASK_COUNT} tasks are already done" in resumed.stderr
    assert (tmp_path / "predictions.csv").read_bytes() == expected.read_bytes()
    assert len(list((tmp_path / "tasks").iterdir())) == TASK_COUNT


@pytest.mark.slow
def test_cluster_matches_local_predictions_with_killed_worker(reference_run, tmp_path):
    arguments, expected = reference_run
    dask, loopback = [sys.executable, "-m", "dask"], ["--host", "127.0.0.1", "--no-dashboard"]
    loopback += ["--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def start_service(*command):
            process = stack.enter_context(
                subprocess.Popen(
                    [*dask, *map(str, command), *loopback], stderr=subprocess.DEVNULL, cwd=tmp_path
                )
            )
            stack.callback(process.kill)
            return process

        scheduler_file = tmp_path / "scheduler.json"
        start_service("scheduler", "--port", 0, "--scheduler-file", scheduler_file)
        wait_until(
            lambda: scheduler_file.exists() and scheduler_file.read_text().rstrip().endswith("}")
        )
        address = pd.read_json(scheduler_file, typ="series")["address"]
        workers = [
            start_service("worker", address, "--nthreads", 1, "--no-nanny") for _ in range(2)
        ]
        out = tmp_path / "out"
        run = stack.enter_context(
            start_process(*CLI_COMMAND, *arguments, "--out", out, "--scheduler", address)
        )
        stack.callback(run.kill)
        wait_until(lambda: count_finished_tasks(out) >= 2 or run.poll() is not None)
        workers[0].kill()
        assert count_finished_tasks(out) < TASK_COUNT
        assert run.wait(200) == 0, run.stderr.read()
    pd.testing.assert_frame_equal(
        pd.read_csv(out / "predictions.csv"), pd.read_csv(expected), atol=1e-6
    )
