"""A run finishes after a real failed capture or CUDA error, with the scores of eager training."""

import subprocess
import sys

import numpy as np
import pytest
from gpu import failure_scenarios

from neurosite.models.neural.cuda_state import CUDA_GRAPHS_ENV_VAR


@pytest.mark.parametrize(
    ("workflow", "fault"),
    [
        ("evaluate", "capture"),
        ("evaluate", "device_assert"),
        ("train", "capture"),
        ("train", "device_assert"),
        ("fit", "capture"),
    ],
)
def test_workflow_finishes_after_cuda_failure(workflow, fault, monkeypatch, tmp_path):
    output_path = tmp_path / "scores.npy"
    command = [sys.executable, failure_scenarios.__file__, workflow, fault, output_path]
    process = subprocess.run(command, capture_output=True, text=True, timeout=150)
    assert process.returncode == 0, process.stderr
    assert process.stderr.count("Training continues without CUDA graphs") == 1

    monkeypatch.setenv(CUDA_GRAPHS_ENV_VAR, "0")
    expected = failure_scenarios.compute_scores(workflow, fault)
    np.testing.assert_allclose(np.load(output_path), expected, atol=1e-5, equal_nan=False)
