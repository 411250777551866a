"""Every model imputes missing edges from its training rows, and ranks regions within sites."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import (
    NEURAL_MODELS,
    get_fit_params,
    make_fast_model,
    make_small_cohort,
    read_time_series,
    replace_time_series,
)
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import neurosite as ns
from neurosite.execution.runner import build_cohort_features
from neurosite.features.store import FeatureStore
from neurosite.models.base import clone_unfitted, fit_with_metadata
from neurosite.models.protocols.folds import (
    compute_permuted_scores,
    compute_training_importance,
    fit_subset,
)

BRAIN_MODELS = [
    pytest.param(name, marks=[pytest.mark.slow] * (name in NEURAL_MODELS))
    for name in ns.MODELS
    if name != "confounds"
]
WRAPPERS = {
    "combat": ns.Harmonized("svm"),
    "tuned": ns.Tuned("log-ridge", {"connectome": ["log", "pearson"]}, folds=2),
    "external": ns.External(LogisticRegression()),
}


def build_incomplete_cohort(seed=0, **design):
    """Each of six regions is flat in 30% of patients and 5% of controls."""
    cohort, rng = make_small_cohort(sample=seed, **design), np.random.default_rng(seed)
    scans = [scan + rng.normal(size=(len(scan), 1)) for scan in read_time_series(cohort)]
    for scan, label in zip(scans, cohort.labels, strict=True):
        scan[:, np.flatnonzero(rng.random(6) < (0.3 if label else 0.05))] = 0
    return ns.screen(replace_time_series(cohort, scans))


@pytest.mark.slow
@pytest.mark.parametrize("name", [*BRAIN_MODELS, *WRAPPERS])
def test_incomplete_scan_scores_same_alone_and_in_batch(name):
    cohort, model = build_incomplete_cohort(), WRAPPERS.get(name) or make_fast_model(name)
    X, train = ns.feature_matrix(cohort, model), np.arange(12, len(cohort))
    model.fit(X[train], cohort.labels[train], **get_fit_params(cohort, train))
    row = np.flatnonzero(np.isnan(X[:12]).any(axis=1))[0]
    scores = model.decision_function(X[:12])
    assert model.decision_function(X[[row]]) == pytest.approx(scores[row], abs=1e-4)
    assert np.isfinite(model.edge_importance(X[train], cohort.sites[train])).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["log-ridge", "svm", "tangent", "combat"])
def test_missing_regions_do_not_predict_label(name):
    training, test = (build_incomplete_cohort(s, people=200, effect=0) for s in (0, 1))
    model = WRAPPERS.get(name) or make_fast_model(name)
    X, new = (ns.feature_matrix(cohort, model) for cohort in (training, test))
    aucs = [
        roc_auc_score(
            test.labels,
            model.fit(fill(X), training.labels, training.sites).decision_function(fill(new)),
        )
        for fill in (np.asarray, np.nan_to_num)
    ]
    assert abs(aucs[0] - 0.5) < 0.1 < aucs[1] - 0.6


@pytest.mark.parametrize("subject_count", [48, 160])  # the dual and the primal solver
def test_fit_subset_imputation_matches_fit(subject_count):
    cohort = build_incomplete_cohort(people=subject_count, regions=16)
    model, train = ns.LogRidge(regions=(16,)), np.arange(12, subject_count)
    data, X = build_cohort_features(cohort, [model], FeatureStore()), ns.feature_matrix(cohort)
    shared = fit_subset(clone_unfitted(model), data, train, store_pattern=True)
    copied = fit_with_metadata(clone_unfitted(model), X[train], data.sample.select_rows(train))
    scores = copied.decision_function(X[:12])
    np.testing.assert_allclose(shared.decision_function(X[:12]), scores, atol=1e-4)
    permuted = compute_permuted_scores(
        model, data, train, np.arange(12), cohort.labels[train, None]
    )
    np.testing.assert_allclose(permuted[:, 0], scores, atol=1e-4)
    pattern = copied.edge_importance(X[train], cohort.sites[train])
    np.testing.assert_allclose(shared.pattern_, pattern, atol=1e-5)
    without_pattern = fit_subset(clone_unfitted(model), data, train)
    assert not hasattr(without_pattern, "pattern_")
    np.testing.assert_allclose(
        compute_training_importance(without_pattern, data, train), pattern, atol=1e-5
    )


@pytest.mark.parametrize("holds_out_site", [False, True])
def test_fit_subset_ignores_values_of_test_scans(holds_out_site):
    cohort, model = build_incomplete_cohort(people=48, regions=16), ns.LogRidge(regions=(16,))
    is_test = cohort.sites == cohort.sites[0] if holds_out_site else np.arange(48) % 5 == 0
    scans, rng = [scan.copy() for scan in read_time_series(cohort)], np.random.default_rng(0)
    for row in np.flatnonzero(is_test):  # the same regions stay missing
        scans[row] += 3 * rng.normal(size=(len(scans[row]), 1)) * (scans[row] != 0)
    original, altered = (
        build_cohort_features(data, [model], FeatureStore())
        for data in (cohort, ns.screen(replace_time_series(cohort, scans)))
    )
    altered = replace(altered, sample=original.sample)
    for rows, should_match in ((np.flatnonzero(~is_test), True), (np.arange(48), False)):
        fits = [fit_subset(clone_unfitted(model), data, rows) for data in (original, altered)]
        assert np.allclose(fits[0].coef_, fits[1].coef_, rtol=0, atol=1e-7) == should_match


@pytest.mark.slow
def test_reloaded_model_imputes_training_means(tmp_path):
    cohort, new = build_incomplete_cohort(0), build_incomplete_cohort(1)
    model = ns.train(cohort, "svm", jobs=1)
    model.save(tmp_path / "model")
    reloaded, X = ns.load_model(tmp_path / "model"), ns.feature_matrix(new, "svm")
    filled = np.where(np.isnan(X), model.classifier.edge_means_, X)
    np.testing.assert_allclose(reloaded.decision_function(X), model.decision_function(filled))
    np.testing.assert_allclose(
        reloaded.predict(new)["probability"], model.predict(new)["probability"]
    )


@pytest.mark.parametrize("name", ["log-ridge", "svm", "tangent"])
def test_region_importance_ignores_scanner_effects_under_confounding(name):
    rng, sites = np.random.default_rng(0), np.arange(200) % 2
    labels = (rng.random(200) < np.array([0.15, 0.85])[sites]).astype(int)
    scans, signals = rng.normal(size=(200, 100, 12)), rng.normal(size=(2, 200, 100, 1))
    scans[:, :, :4] += 0.5 * labels[:, None, None] * signals[0]
    scans[:, :, 8:] += 1.5 * sites[:, None, None] * signals[1]
    cohort = ns.cohort_from_arrays(list(scans), pd.DataFrame({"site": sites, "label": labels}))
    X, model = ns.feature_matrix(cohort, name), make_fast_model(name)
    model.fit(X, labels, sites)
    within, pooled = (model.region_importance(model.edge_importance(X, s)) for s in (sites, None))
    assert within[:4].min() > within[8:].max()
    assert pooled[:4].max() < pooled[8:].min()
