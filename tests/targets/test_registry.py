"""Kinds of target that are added to the registry."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import make_outcome_cohort, make_small_cohort

import neurosite as ns
from neurosite.targets import TARGETS, BinaryTarget, ContinuousTarget, get_target_kind, make_target

OPTIONS = {"folds": 3, "baseline": False, "unseen_sites": False, "jobs": 1}


class WinsorizedTarget(ContinuousTarget):
    def encode_linear(self, y):
        return super().encode_linear(np.clip(y, *np.quantile(y, [0.2, 0.8], axis=0)))


class UncalibratedTarget(BinaryTarget):
    def fit_calibration(self, scores, y):
        return super().fit_calibration(scores, y)._replace(slope=np.ones(scores.shape[1:]))


@pytest.mark.parametrize("classes", [(), ("a", "b"), ("a", "b", "c")])
def test_get_target_kind_is_none_for_default_kinds(classes):
    assert get_target_kind(make_target(classes)) is None


def test_evaluate_with_unregistered_target():
    cohort = replace(make_outcome_cohort("number"), target=WinsorizedTarget("outcome"))
    with pytest.raises(ns.NeurositeError, match="WinsorizedTarget is not a registered"):
        ns.evaluate(cohort, **OPTIONS)


@pytest.mark.slow
@pytest.mark.parametrize("is_binary", [False, True])
def test_registered_target_is_used_and_restored(is_binary, monkeypatch, tmp_path):
    cohort = make_small_cohort() if is_binary else make_outcome_cohort("number")
    target = UncalibratedTarget(cohort.classes) if is_binary else WinsorizedTarget("outcome")
    custom = replace(cohort, target=target)
    monkeypatch.setitem(TARGETS, "custom", type(target))

    result = ns.evaluate(custom, "svm", out=tmp_path / "run", **OPTIONS)
    assert not result.predictions.equals(ns.evaluate(cohort, "svm", **OPTIONS).predictions)
    assert ns.load_result(tmp_path / "run").target == target
    with pytest.raises(ns.NeurositeError, match="other data"):
        ns.evaluate(cohort, "svm", out=tmp_path / "run", **OPTIONS)

    ns.train(custom, jobs=1).save(tmp_path / "model")
    assert ns.load_model(tmp_path / "model").target == target
    new_cohort = make_small_cohort(seed=1) if is_binary else make_outcome_cohort("number", seed=1)
    assert ns.validate(tmp_path / "model", new_cohort, jobs=1).target == target

    monkeypatch.delitem(TARGETS, "custom")
    for load, name in [(ns.load_result, "run"), (ns.load_model, "model")]:
        with pytest.raises(ns.NeurositeError, match="'custom' is not registered"):
            load(tmp_path / name)
