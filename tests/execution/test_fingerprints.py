"""A model's fingerprint changes with whatever can change its predictions, and nothing else."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from torch import nn

import neurosite as ns
from neurosite.execution.fingerprints import compute_model_fingerprint
from neurosite.models.registry import resolve_model

GRID = {"penalty": [1, 2]}


def make_test_pipeline(function):
    return make_pipeline(FunctionTransformer(function), LogisticRegression())


def exec_definition(source):
    """Return the `definition` that `source` defines, without a source file as in a notebook."""
    namespace = {"__name__": "__main__", "Base": LogisticRegression, "nn": nn}
    exec(source, namespace)
    return namespace["definition"]


def make_linear(input_count, seed=0):
    torch.manual_seed(seed)
    return nn.Linear(input_count, 2)


def make_module(*layers, seed=0):
    return nn.Sequential(make_linear(6, seed), *layers)


def make_long_array(value):
    values = np.zeros(5000)
    values[2500] = value
    return values


VARIANTS = {
    "tuning folds": lambda v: ns.Tuned("log-ridge", GRID, folds=2 + v),
    "whole sites": lambda v: ns.Tuned("log-ridge", GRID, whole_sites=bool(v)),
    "inner seed": lambda v: ns.Harmonized(ns.make_model("svm", random_state=v)),
    "order of wrappers": lambda v: [
        ns.Tuned(ns.Harmonized("svm"), GRID),
        ns.Harmonized(ns.Tuned("svm", GRID)),
    ][v],
    "encoder input": lambda v: ns.MSAINN(
        encoder=make_module(), encoder_input=["edges", "matrices"][v]
    ),
    "integer or fraction": lambda v: RandomForestClassifier(max_features=[1, 1.0][v]),
    "nested splitter": lambda v: GridSearchCV(ns.LogRidge(), GRID, cv=KFold(2 + v)),
    "closure": lambda v: make_test_pipeline(lambda X: X * v),
    "partial": lambda v: make_test_pipeline(partial(np.add, make_long_array(v))),
    "ufunc": lambda v: make_test_pipeline([np.tanh, np.sin][v]),
    "code": lambda v: make_test_pipeline(exec_definition(f"definition = lambda X: X + {v}")),
    "global": lambda v: make_test_pipeline(
        exec_definition(f"SCALE = {v}\ndef definition(X): return X * SCALE")
    ),
    "helper": lambda v: make_test_pipeline(
        exec_definition(f"def f(X): return X * {v}\ndef definition(X): return f(X)")
    ),
    "parent class": lambda v: exec_definition(
        f"class A(Base): cut = {v}\nclass definition(A): pass"
    )(),
    "weights": lambda v: make_module(seed=v),
    "layer setting": lambda v: make_module(nn.Dropout(v / 2)),
    "frozen weights": lambda v: make_module(make_linear(2).requires_grad_(bool(v))),
    "inner layer": lambda v: make_module(
        exec_definition(f"class definition(nn.Module):\n def forward(self, x): return x * {v}")()
    ),
}


def compute_fingerprints():
    return [compute_model_fingerprint(resolve_model(factory(0))) for factory in VARIANTS.values()]


@pytest.mark.parametrize("change", VARIANTS)
def test_model_fingerprint_detects_change(change):
    first, repeated, other = (
        compute_model_fingerprint(resolve_model(VARIANTS[change](v))) for v in (0, 0, 1)
    )
    assert first == repeated != other


@pytest.mark.slow
def test_model_fingerprint_is_equal_across_processes():
    script = f"import runpy; print(runpy.run_path({__file__!r})['compute_fingerprints']())"
    run = partial(subprocess.run, capture_output=True, text=True, check=True)
    outputs = {run([sys.executable, "-c", script], cwd=Path(__file__).parent).stdout for _ in "ab"}
    assert len(outputs) == 1


def test_model_fingerprint_ignores_device():
    assert compute_model_fingerprint(ns.MLP(device="cpu")) == compute_model_fingerprint(ns.MLP())
