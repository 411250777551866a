"""Every model, with a continuous and a three-class target."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import (
    NEURAL_MODELS,
    SERIALIZABLE_MODELS,
    TARGET_OPTIONS,
    add_anatomy_table,
    make_fast_model,
    make_outcome_cohort,
    make_outcome_data,
)
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_predict, cross_val_score
from torch import nn

import neurosite as ns
from neurosite.execution.runner import build_cohort_features
from neurosite.features.store import FeatureStore
from neurosite.models.base import EdgeClassifier
from neurosite.models.protocols.folds import compute_permuted_scores, refit_permutations
from neurosite.splits.outer import make_splits

IMAGING_MODELS = [name for name in SERIALIZABLE_MODELS if name != "confounds"]


@pytest.fixture(scope="module", params=TARGET_OPTIONS)
def kind(request):
    return request.param


def add_anatomy(cohort):
    return add_anatomy_table(cohort, effect=1 / cohort.labels.std())


@pytest.mark.slow
@pytest.mark.parametrize("name", IMAGING_MODELS)
def test_train_save_and_validate_each_model(kind, name, tmp_path):
    cohort, new = make_outcome_cohort(kind, people=90), make_outcome_cohort(kind, people=90, seed=1)
    settings = (
        {"epochs": 8, "learning_rate": 2e-3, "calibrate": False} if name in NEURAL_MODELS else {}
    )
    trained = ns.train(cohort, make_fast_model(name, **settings), jobs=1)
    trained.save(tmp_path / "model")
    result = ns.validate(tmp_path / "model", new, jobs=1)
    assert result.metrics[name].main.low > cohort.target.chance_level + 0.1
    assert not result.predictions.isna().any(axis=None)
    loaded = ns.predict(tmp_path / "model", new, jobs=1)
    pd.testing.assert_frame_equal(loaded, trained.predict(new, jobs=1), rtol=1e-9)


def find_leaks(kind, build_model, prepare=lambda cohort: cohort):
    """Return which of the test labels and the other test scans affect a fold's predictions."""
    scans, table = make_outcome_data(kind, people=45)

    def predict_fold(scans, table, folds=None):
        cohort = ns.screen(ns.cohort_from_arrays(scans, table, **TARGET_OPTIONS[kind]))
        folds = (
            make_splits(cohort, folds=3).to_frame(cohort).query("fold == 0")
            if folds is None
            else folds
        )
        models = {"tested": build_model(cohort)}
        result = ns.evaluate(prepare(cohort), models, splits=folds, baseline=False, jobs=1)
        predictions = result.predictions.query("model == @result.predictions.model.iloc[-1]")
        return predictions.set_index("subject").drop(columns="label").select_dtypes("float"), folds

    before, folds = predict_fold(scans, table)
    is_test = table["subject"].isin(folds["subject"]).to_numpy()
    changed_outcomes = (
        np.roll(table["outcome"][is_test], 1)
        if kind == "classes"
        else table["outcome"][is_test] * 3
    )
    relabelled, replaced_rows = table.copy(), np.flatnonzero(is_test)[::2]
    relabelled.loc[is_test, "outcome"] = changed_outcomes
    changed, changed_table = scans.copy(), table.copy()
    changed[replaced_rows], changed_table.loc[replaced_rows, "age"] = (
        make_outcome_data(kind, 45, seed=5)[0][replaced_rows],
        90,
    )
    after, replaced_subjects = (
        predict_fold(changed, changed_table, folds)[0] - before,
        table["subject"][replaced_rows],
    )
    assert after.loc[replaced_subjects].abs().max(axis=None) > 1e-4
    changes = {
        "labels": predict_fold(scans, relabelled, folds)[0] - before,
        "scans": after.drop(replaced_subjects),
    }
    return [name for name, change in changes.items() if change.abs().max(axis=None) > 1e-5]


@pytest.mark.slow
@pytest.mark.parametrize("name", ns.MODELS)
def test_model_does_not_leak(kind, name):
    model = make_fast_model(name, epochs=2) if name in NEURAL_MODELS else make_fast_model(name)
    assert find_leaks(kind, lambda _: model) == []


@pytest.mark.slow
@pytest.mark.parametrize("name", ["log-ridge", "svm", "heinsfeld"])
def test_tuning_early_stopping_and_combat_do_not_leak(kind, name):
    grid = {"learning_rate": [1e-3, 2e-3]} if name in NEURAL_MODELS else {"penalty": [1, 10]}
    assert (
        find_leaks(kind, lambda _: ns.Tuned(ns.Harmonized(make_fast_model(name)), grid, folds=2))
        == []
    )


@pytest.mark.slow
def test_tables_and_predictors_do_not_leak(kind):
    tables = add_anatomy(make_outcome_cohort(kind, people=45)).tables

    def prepare(cohort):
        return replace(cohort, tables=tables, predictors=("age",))

    assert find_leaks(kind, lambda _: ns.LogRidge(), prepare) == []


@pytest.mark.slow
def test_find_leaks_detects_penalty_from_all_outcomes(kind):
    assert find_leaks(
        kind, lambda c: ns.LogRidge(penalty=2 + np.sin(c.labels @ np.arange(45)))
    ) == ["labels"]


@pytest.mark.parametrize("stacked", [False, True])
def test_compute_permuted_scores_matches_refits(kind, stacked):
    cohort = make_outcome_cohort(kind)
    cohort = add_anatomy(cohort) if stacked else cohort
    model = ns.LogRidge(regions=cohort.region_counts).for_cohort(cohort)
    data, train, test = (
        build_cohort_features(cohort, [model], FeatureStore(1)),
        np.arange(48),
        np.arange(48, 60),
    )
    rng = np.random.default_rng(0)
    outcomes = np.column_stack([rng.permutation(cohort.labels[train]) for _ in range(3)])
    np.testing.assert_allclose(
        compute_permuted_scores(clone(model), data, train, test, outcomes),
        refit_permutations(model, data, train, test, outcomes),
        atol=1e-4,
    )


@pytest.mark.slow
def test_measure_importance_with_informative_table(kind, tmp_path):
    cohort = add_anatomy(make_outcome_cohort(kind, people=150, effect=0))
    result = ns.evaluate(cohort, folds=3, jobs=1)
    assert result.metrics["log-ridge"].verdicts.beats_chance
    top_measures = result.measure_importance("log-ridge").head(4)
    assert set(top_measures["measure"]) == {"m0", "m1", "m2", "m3"}
    assert ("toward" in top_measures) == (kind == "classes")
    assert "m0" in ns.write_report(result, tmp_path).read_text()


def test_regressor_is_scale_equivariant():
    cohort, model = make_outcome_cohort("number"), ns.Regressor(ns.LinearSVM(random_state=0))
    X = ns.feature_matrix(cohort, model)
    small, large = (clone(model).fit(X, cohort.labels * unit) for unit in (1e-9, 1e6))
    np.testing.assert_allclose(small.predict(X) * 1e15, large.predict(X), rtol=1e-5)
    np.testing.assert_allclose(
        small.predict_interval(X) * 1e15, large.predict_interval(X), rtol=1e-5
    )


def test_cross_val_predict_matches_evaluate():
    cohort, model = make_outcome_cohort("number"), ns.Regressor(ns.LogRidge())
    X, cv = ns.feature_matrix(cohort, model), ns.SiteStratifiedKFold(4, [0, 0])
    with config_context(enable_metadata_routing=True):
        params = {"site": cohort.sites, "phenotypes": cohort.phenotypes}
        expected = cross_val_predict(model, X, cohort.labels, cv=cv, params=params)
    actual = ns.evaluate(cohort, model, folds=4, baseline=False, jobs=1).predictions
    np.testing.assert_allclose(actual.sort_values("subject")["prediction"], expected, rtol=1e-5)
    assert cross_val_score(model, X, cohort.labels, cv=ns.WithinSiteKFold()).mean() > 0.2


@pytest.mark.slow
def test_evaluate_with_user_estimator_and_module(kind):
    cohort = make_outcome_cohort(kind, people=90)
    estimator, mismatched = (Ridge(), LogisticRegression())[:: 1 if kind == "number" else -1]
    torch.manual_seed(0)
    module = ns.TorchModel(nn.Linear(45, cohort.target.output_count), epochs=10, learning_rate=0.02)
    result = ns.evaluate(cohort, [estimator, module], folds=3, baseline=False, jobs=1)
    assert all(metrics.verdicts.beats_chance for metrics in result.metrics.values())
    with pytest.raises(ns.NeurositeError, match="this outcome needs one"):
        ns.evaluate(cohort, mismatched)


class BinaryOnlyClassifier(EdgeClassifier):
    name = "mine"


def test_evaluate_rejects_binary_only_options(kind, tmp_path):
    cohort = make_outcome_cohort(kind)
    with pytest.raises(ns.NeurositeError, match="Only binary classification is supported by mine"):
        ns.evaluate(cohort, ns.Tuned(BinaryOnlyClassifier(), {}), out=tmp_path / "out")
    for keyword in ({"threshold": 0.3}, {"prevalence": 0.1}, {"adapt": "controls"}):
        with pytest.raises(ns.NeurositeError, match="is for an outcome of two classes"):
            ns.evaluate(cohort, out=tmp_path / "out", **keyword)
    assert not (tmp_path / "out").exists()
