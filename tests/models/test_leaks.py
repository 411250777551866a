"""A test row's prediction must not depend on the test fold's labels or other scans."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import (
    NEURAL_MODELS,
    add_anatomy_table,
    assign_subject_columns,
    get_probabilities,
    make_fast_model,
    make_small_cohort,
    read_time_series,
    remove_scans,
    replace_time_series,
)
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression

import neurosite as ns
from neurosite.splits.outer import make_splits

TOLERANCE = 1e-6


@pytest.fixture(scope="module")
def cohort_variants():
    cohort = make_small_cohort(people=42)
    scans = read_time_series(cohort)
    cohort = ns.screen(replace_time_series(cohort, scans))
    table = make_splits(cohort, folds=4).to_frame(cohort).query("fold == 0")
    is_test_row = np.isin(cohort.subjects, table["subject"])
    flipped = assign_subject_columns(
        cohort, label=np.where(is_test_row, 1 - cohort.labels, cohort.labels)
    )
    swapped = np.flatnonzero(is_test_row)[::2]
    for row, other in zip(
        swapped, read_time_series(make_small_cohort(seed=9, site_effect=1)), strict=False
    ):
        scans[row] = other
    ages = np.where(np.isin(np.arange(len(cohort)), swapped), 90, cohort.people["age"])
    replaced = replace_time_series(assign_subject_columns(cohort, age=ages), scans)
    return cohort, flipped, replaced, table, cohort.subjects[swapped]


def find_leaks(cohort_variants, build_model, **options):
    cohort, flipped, replaced, table, swapped = cohort_variants

    def predict_test_fold(data):
        models = {"tested": build_model(data)}
        result = ns.evaluate(data, models, splits=table, baseline=False, jobs=1, **options)
        return get_probabilities(result, list(result.metrics)[-1]).droplevel("repeat")

    before, after = predict_test_fold(cohort), predict_test_fold(replaced)
    assert before.std() > 10 * TOLERANCE
    assert (before - after)[swapped].abs().max() > 10 * TOLERANCE
    changes = {
        "labels": before - predict_test_fold(flipped),
        "scans": (before - after).drop(swapped),
    }
    return [name for name, change in changes.items() if change.abs().max() > TOLERANCE]


@pytest.mark.slow
@pytest.mark.parametrize("name", ns.MODELS)
def test_model_has_no_leak(cohort_variants, name):
    assert find_leaks(cohort_variants, lambda _: make_fast_model(name)) == []


@pytest.mark.slow
@pytest.mark.parametrize("name", ns.MODELS)
def test_model_has_no_leak_with_tuning_early_stopping_and_combat(cohort_variants, name):
    if name in NEURAL_MODELS:
        model, grid = make_fast_model(name, epochs=3, patience=1), {"learning_rate": [1e-3, 2e-3]}
    else:
        model, grid = make_fast_model(name), {"trees" if "forest" in name else "penalty": [3, 10]}
    model = model if name in ("confounds", "cgcn") else ns.Harmonized(model)
    assert find_leaks(cohort_variants, lambda _: ns.Tuned(model, grid, folds=2)) == []


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"remove_motion": 1.0}, {"connectome": "partial"}])
def test_log_ridge_has_no_leak_with_settings(cohort_variants, settings):
    assert find_leaks(cohort_variants, lambda _: make_fast_model("log-ridge", **settings)) == []


def add_table_views(cohort_variants, kind):
    """Add a table, whose values differ or are missing for the swapped subjects."""
    *cohorts, table, swapped = cohort_variants
    measures = add_anatomy_table(cohorts[0], missing=0.1).tables["anatomy"]
    is_swapped = np.isin(cohorts[0].subjects, swapped)
    altered_measures = measures.mask(pd.Series(is_swapped), 50 - 9 * measures)
    altered_measures.iloc[is_swapped.argmax()] = np.nan
    views = []
    for cohort, values in zip(cohorts, (measures, measures, altered_measures), strict=True):
        cohort = replace(ns.screen(cohort), tables={"anatomy": values})
        if kind == "table_only":
            cohort = replace(cohort, views=())
        if kind == "incomplete":
            cohort = remove_scans(cohort, np.arange(len(cohort)) % 5 == 0)
        if kind == "phenotypes":
            cohort = assign_subject_columns(
                cohort, marker=values["m0"], side=np.where(values["m1"] > 0, "L", "R")
            )
            cohort = replace(cohort, tables={}, predictors=("age", "marker", "side"))
        views.append(cohort)
    return *views, table, swapped


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["with_scans", "table_only", "incomplete", "phenotypes"])
@pytest.mark.parametrize("tuned", [False, True])
def test_log_ridge_has_no_leak_with_tables(cohort_variants, kind, tuned):
    model = ns.Tuned("log-ridge", {"penalty": [3, 10]}, folds=2) if tuned else "log-ridge"
    assert find_leaks(add_table_views(cohort_variants, kind), lambda _: model) == []


@pytest.mark.slow
def test_find_leaks_detects_whole_cohort_imputation(cohort_variants):
    *cohorts, table, swapped = add_table_views(cohort_variants, "table_only")
    for cohort in cohorts:
        measures = cohort.tables["anatomy"]
        cohort.tables["anatomy"] = measures.fillna(measures.mean())
    assert find_leaks((*cohorts, table, swapped), lambda _: "log-ridge") == ["scans"]


class LeakyClassifier(ClassifierMixin, BaseEstimator):
    """Scales edges by precomputed `weights`, or centres each prediction batch."""

    def __init__(self, weights=1.0, centre_batch=False):
        self.weights, self.centre_batch = weights, centre_batch

    def fit(self, X, y):
        self.model_ = LogisticRegression().fit(X * self.weights, y)
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba((X - self.centre_batch * X.mean(0)) * self.weights)


def compute_edges(cohort):
    return ns.feature_matrix(replace(cohort), ns.make_model("svm"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build_model", "expected"),
    [
        (lambda c: LeakyClassifier(), []),
        (lambda c: LeakyClassifier(centre_batch=True), ["scans"]),
        (lambda c: LeakyClassifier(1 / compute_edges(c).std(axis=0)), ["scans"]),
        (lambda c: LeakyClassifier(compute_edges(c).T @ (c.labels - 0.5)), ["labels", "scans"]),
    ],
)
def test_find_leaks_detects_leaky_estimators(cohort_variants, build_model, expected):
    assert find_leaks(cohort_variants, build_model) == expected


@pytest.mark.slow
@pytest.mark.parametrize("name", ["log-ridge", "msainn-mlp", "svm"])
def test_within_site_auc_at_chance_for_permuted_labels(name):
    cohort, rng = make_small_cohort(people=400, sites=4, confounding=0.6), np.random.default_rng(0)
    labels = cohort.people.groupby("site")["label"].transform(rng.permutation)
    result = ns.evaluate(
        assign_subject_columns(cohort, label=labels), make_fast_model(name), folds=3, jobs=1
    )
    assert result.metrics[name]["audit"]["within_site_auc"]["estimate"] == pytest.approx(
        0.5, abs=0.1
    )
