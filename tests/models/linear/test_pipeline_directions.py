"""The coordinates on the pipeline directions, as a view with a weight of its own."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import get_fit_params
from sklearn.metrics import roc_auc_score

import neurosite as ns
from neurosite.execution.runner import build_cohort_features
from neurosite.features.store import FeatureStore
from neurosite.models.protocols.folds import compute_permuted_scores, refit_permutations
from neurosite.targets import make_target


def build_global_signal_cohort(seed, reduction=0.25, subject_count=120, motion_gap=0.0):
    """Patients lose `reduction` of their global signal, which also rises with head motion."""
    rng, labels = np.random.default_rng(seed), np.arange(subject_count) // 3 % 2
    motion = 0.2 * np.exp(0.3 * rng.normal(size=subject_count) + motion_gap * labels)
    amplitudes = (0.4 + motion) * (1 - reduction * labels)
    networks = np.repeat(rng.normal(size=(subject_count, 100, 4)), 6, axis=2)
    scans = 0.7 * networks + rng.normal(size=networks.shape)
    scans += amplitudes[:, None, None] * rng.normal(size=(subject_count, 100, 1))
    table = pd.DataFrame({"site": np.arange(subject_count) % 3, "label": labels, "mean_fd": motion})
    return ns.screen(ns.cohort_from_arrays(list(scans), table))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["log-ridge", pytest.param("msainn-log", marks=pytest.mark.slow)])
def test_pipeline_view_detects_global_effect(name):
    training, test = build_global_signal_cohort(0), build_global_signal_cohort(1)
    default, unprojected = (
        ns.make_model(name, remove_pipeline=remove, random_state=0).fit(
            ns.feature_matrix(training), training.labels, **get_fit_params(training)
        )
        for remove in (True, False)
    )
    default_auc, unprojected_auc = (
        roc_auc_score(test.labels, model.decision_function(ns.feature_matrix(test)))
        for model in (default, unprojected)
    )
    assert default_auc > max(unprojected_auc - 0.02, 0.75)
    assert default.uses_pipeline_directions_


@pytest.mark.slow
def test_pipeline_view_false_positive_rate():
    cohort, rng = build_global_signal_cohort(0, 0, 60), np.random.default_rng(0)
    X = ns.feature_matrix(cohort)
    fits = [ns.LogRidge().fit(X, rng.permutation(cohort.labels), cohort.sites) for _ in range(100)]
    assert sum(fit.uses_pipeline_directions_ for fit in fits) <= 5


def test_pipeline_view_ignores_motion_effect():
    cohort = build_global_signal_cohort(0, 0, 200, motion_gap=0.5)
    X = ns.feature_matrix(cohort)
    assert ns.LogRidge().fit(X, cohort.labels, cohort.sites).uses_pipeline_directions_
    assert (
        not ns.LogRidge().fit(X, cohort.labels, **get_fit_params(cohort)).uses_pipeline_directions_
    )


@pytest.mark.parametrize("class_count", [2, 3])
def test_permuted_scores_match_refits_with_and_without_pipeline_view(class_count):
    cohort, rng = build_global_signal_cohort(0, 0.4, 90), np.random.default_rng(0)
    y = cohort.labels + (class_count - 2) * (cohort.labels * rng.integers(2, size=90))
    data = build_cohort_features(cohort, [model := ns.LogRidge(regions=(24,))], FeatureStore())
    target = make_target(tuple("abc"[:class_count]))
    data = replace(data, sample=replace(data.sample, y=y, target=target))
    test, train = np.split(rng.permutation(90), [15])
    outcomes = np.column_stack([rng.permutation(y[train]), y[train], rng.permutation(y[train])])
    X = data.build_matrix(model.get_inputs(), train)
    fits = [ns.LogRidge().fit(X, outcome, cohort.sites[train]) for outcome in outcomes.T]
    assert [fit.uses_pipeline_directions_ for fit in fits] == [False, True, False]
    refits = refit_permutations(model, data, train, test, outcomes)
    np.testing.assert_allclose(
        compute_permuted_scores(model, data, train, test, outcomes), refits, atol=1e-3
    )


@pytest.mark.slow
def test_global_effect_is_flagged_in_evaluate_and_validate(tmp_path):
    training, test = build_global_signal_cohort(0), build_global_signal_cohort(1)
    ns.train(training, jobs=1).save(tmp_path / "model")
    evaluated = ns.evaluate(training, folds=3, baseline=False, unseen_sites=False, jobs=1)
    for result in (evaluated, ns.validate(tmp_path / "model", test, jobs=1)):
        metrics = result.metrics["log-ridge"]
        assert metrics.verdicts.beats_chance
        assert "pipeline" in metrics.audit.flags["pipeline"]
