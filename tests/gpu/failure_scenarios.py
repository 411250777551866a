"""Workflows that meet a real CUDA failure. Each needs a process of its own.

Usage: python failure_scenarios.py WORKFLOW FAULT OUTPUT_PATH
"""

import os
import sys

import numpy as np
import torch
from torch import nn

import neurosite as ns
from neurosite.models.neural.cuda_state import CUDA_FAILED

REGION_COUNT, EDGE_COUNT = 14, 91


class DeviceAssert(nn.Module):
    """An identity that indexes out of bounds on the GPU, in the process `failing_pid` only."""

    def __init__(self, failing_pid):
        super().__init__()
        self.failing_pid = failing_pid

    def forward(self, inputs):
        if inputs.is_cuda and os.getpid() == self.failing_pid:
            return inputs[torch.full((len(inputs),), 10**6, device=inputs.device)]
        return inputs


def compute_scores(workflow, fault, failing_pid=None):
    """Return the predictions of `workflow` for a module that has `fault`."""
    torch.manual_seed(0)
    # With momentum=None, batch normalization copies its step count to the host in each step.
    layer = nn.BatchNorm1d(8, momentum=None) if fault == "capture" else DeviceAssert(failing_pid)
    module = nn.Sequential(nn.Linear(EDGE_COUNT, 8), nn.Dropout(), layer, nn.Linear(8, 1))
    model = ns.TorchModel(module, epochs=4, calibrate=False, random_state=0)
    cohort = ns.simulate(people=48, sites=3, regions=REGION_COUNT, volumes=60)
    if workflow == "evaluate":
        models = {"msainn": ns.make_model("msainn", epochs=20, calibrate=False), "faulty": model}
        return ns.evaluate(cohort, models, folds=4, baseline=False).predictions["score"]
    if workflow == "train":
        return ns.train(cohort, model).predict(cohort)["probability"]
    X = ns.feature_matrix(cohort, model)
    return model.fit(X, cohort.labels).decision_function(X)


if __name__ == "__main__":
    workflow, fault, output_path = sys.argv[1:]
    np.save(output_path, compute_scores(workflow, fault, os.getpid()))
    assert CUDA_FAILED.is_set()
