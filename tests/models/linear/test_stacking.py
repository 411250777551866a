"""Tables and phenotypes as additional views of the default model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import add_anatomy_table, assign_subject_columns, make_small_cohort, remove_scans
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

import neurosite as ns
from neurosite.execution.runner import build_cohort_features
from neurosite.features.store import FeatureStore
from neurosite.models.linear.stacking import fit_shrunk_columns, fit_view_weights
from neurosite.models.protocols.folds import compute_permuted_scores, fit_subset, refit_permutations


def compute_metrics(cohort, name="log-ridge"):
    return ns.evaluate(cohort, cv=5, baseline=False, unseen_sites=False, jobs=1).metrics[name]


def compute_auc(cohort, name="log-ridge"):
    return compute_metrics(cohort, name).auc.estimate


@pytest.fixture(scope="module")
def weak_cohort():
    return make_small_cohort(people=300, effect=0.4)


@pytest.fixture(scope="module")
def null_cohort():
    return make_small_cohort(people=400, sites=4, effect=0)


@pytest.mark.slow
def test_auc_with_informative_and_noise_tables(weak_cohort):
    scans_only_auc = compute_auc(weak_cohort)
    assert compute_auc(add_anatomy_table(weak_cohort, effect=0.8)) > scans_only_auc + 0.03
    noisy = [
        compute_auc(add_anatomy_table(weak_cohort, effect=0, columns=300, seed=seed))
        for seed in range(8)
    ]
    # Most noise tables change nothing, and the others cost up to 0.015, so the mean needs several.
    assert np.mean(noisy) > scans_only_auc - 0.005
    assert np.median(noisy) > scans_only_auc - 0.001
    assert min(noisy) > scans_only_auc - 0.02


@pytest.mark.slow
def test_auc_with_noise_scans_and_informative_table(null_cohort):
    both = add_anatomy_table(null_cohort, effect=0.8)
    metrics = compute_metrics(both)
    assert metrics.auc.estimate > compute_auc(replace(both, views=())) - 0.01 > 0.75
    assert np.mean([fold.view_weights["anatomy"] for fold in metrics.per_fold]) > 0.85


@pytest.mark.slow
def test_auc_invariant_to_table_units(weak_cohort):
    cohort = add_anatomy_table(weak_cohort)
    rescaled = {"anatomy": cohort.tables["anatomy"] * np.logspace(-3, 5, 20) + 1}
    assert compute_auc(replace(cohort, tables=rescaled)) == pytest.approx(
        compute_auc(cohort), abs=1e-3
    )


def select_missing_by_label(cohort):
    """Select most patients at two sites, and most controls at the others."""
    flipped = np.unique(cohort.sites, return_inverse=True)[1] % 2
    return (cohort.labels != flipped) & (np.random.default_rng(0).random(len(cohort)) < 0.8)


@pytest.mark.parametrize("kind", ["table", "cells", "phenotype", "scan"])
@pytest.mark.parametrize("is_uniform", [True, False])
def test_missingness_does_not_predict_label(null_cohort, kind, is_uniform):
    is_missing = select_missing_by_label(null_cohort)
    if is_uniform:
        is_missing = (null_cohort.labels == 1) & (np.arange(len(null_cohort)) % 5 > 0)
    cohort, name = add_anatomy_table(null_cohort, effect=0, site_effect=3), "log-ridge"
    table = cohort.tables["anatomy"]
    if kind == "scan":
        cohort = remove_scans(cohort, is_missing)
    elif kind == "phenotype":
        cohort = assign_subject_columns(null_cohort, fiq=table["m0"].mask(is_missing))
        cohort, name = replace(cohort, predictors=("fiq",)), "log-ridge + phenotypes"
    else:
        table.iloc[is_missing, : 20 if kind == "table" else 10] = np.nan
    metrics = compute_metrics(cohort, name)
    assert metrics.people == len(null_cohort)
    assert metrics.auc.estimate < 0.57


def test_missing_scan_score_matches_site_means_under_confounding():
    cohort = make_small_cohort(people=200, sites=4, confounding=0.5)
    cohort = remove_scans(cohort, is_missing := np.arange(200) % 4 == 0)
    model = ns.LogRidge().for_cohort(cohort)
    X = ns.feature_matrix(cohort, model)
    scores = pd.Series(model.fit(X, cohort.labels, site=cohort.sites).decision_function(X))
    levels = scores[~is_missing].groupby(cohort.sites[~is_missing]).mean()
    assert (levels - scores[is_missing].mean()).abs().max() < 0.15 * scores.std()


@pytest.mark.slow
def test_incomplete_subjects_scored_from_other_views(weak_cohort):
    is_missing = np.arange(len(weak_cohort)) % 3 == 0
    cohort = add_anatomy_table(make_small_cohort(people=300), effect=0.8)
    no_table = replace(
        cohort, tables={"anatomy": cohort.tables["anatomy"].mask(pd.Series(is_missing))}
    )
    for incomplete in (no_table, remove_scans(cohort, is_missing)):
        table = ns.evaluate(incomplete, cv=5, baseline=False, jobs=1).predictions
        incomplete_rows = table[table["subject"].isin(cohort.subjects[is_missing])]
        assert len(incomplete_rows) == 100
        assert roc_auc_score(incomplete_rows["label"], incomplete_rows["score"]) > 0.7


@pytest.mark.parametrize("columns", [5, 80])
@pytest.mark.parametrize("scans", [True, False])
def test_gram_shortcuts_match_refits(columns, scans):
    cohort = add_anatomy_table(make_small_cohort(people=60), columns=columns, missing=0.1)
    cohort = replace(cohort, predictors=("age", "sex"), views=cohort.views * scans)
    model = ns.LogRidge(regions=cohort.region_counts).for_cohort(cohort)
    data = build_cohort_features(cohort, [model], FeatureStore())
    test, train = np.split(np.random.default_rng(0).permutation(60), [15])
    outcomes = np.column_stack([cohort.labels[train], np.roll(cohort.labels[train], 3)])
    refits = refit_permutations(model, data, train, test, outcomes)
    batched = compute_permuted_scores(clone(model), data, train, test, outcomes)
    np.testing.assert_allclose(batched, refits, atol=1e-3)
    fitted = fit_subset(clone(model), data, train)
    scores = fitted.decision_function(data.build_matrix(model.get_inputs(), test))
    np.testing.assert_allclose(scores, refits[:, 0], atol=1e-3)


def test_view_weights_recover_true_values():
    rng = np.random.default_rng(0)
    scores, phenotypes = rng.normal(size=(5000, 3)), rng.normal(size=(5000, 2))
    y = scores @ [1, 0.5, -0.5] + rng.normal(size=5000)
    np.testing.assert_allclose(fit_view_weights(scores, y), [1, 0.5, 0], atol=0.05)
    brain = (y + phenotypes[:, 0])[:, None]  # the first phenotype only distorts the brain's score
    slope, coef = fit_shrunk_columns(phenotypes, brain, y[:, None])
    np.testing.assert_allclose([*slope, *coef[:, 0]], [1, -1, 0], atol=1e-6)


@pytest.mark.slow
def test_phenotype_effect_not_attributed_to_brain(null_cohort):
    marker = null_cohort.labels + np.random.default_rng(0).normal(size=len(null_cohort)) / 2
    cohort = replace(assign_subject_columns(null_cohort, marker=marker), predictors=("marker",))
    result = ns.evaluate(cohort, cv=5, jobs=1)
    brain, both = result.metrics["log-ridge"], result.metrics["log-ridge + phenotypes"]
    assert (result.lead, result.brain_models) == ("log-ridge", ["log-ridge"])
    assert result.baseline == "confounds"
    assert brain.auc.estimate == compute_auc(null_cohort)
    assert (brain.verdicts.beats_chance, brain.verdicts.adds_to_confounds) == (False, False)
    assert both.auc.estimate > 0.85
    assert both.verdicts.adds_to_confounds is None


@pytest.mark.slow
def test_measure_importance_with_planted_and_null_effects(null_cohort, tmp_path):
    result = ns.evaluate(add_anatomy_table(null_cohort, effect=0.8), cv=5, jobs=1)
    leading = result.measure_importance("log-ridge").head(4)
    assert set(leading["measure"]) == {"m0", "m1", "m2", "m3"}
    assert (leading["importance"] > 0).all()
    assert not result.interpretation.models["log-ridge"].importance  # the scans are noise
    assert "without the tables of measures" in ns.write_report(result, tmp_path).read_text()
    with pytest.raises(ns.NeurositeError, match="beats chance"):
        ns.evaluate(add_anatomy_table(null_cohort, effect=0), cv=5, jobs=1).measure_importance(
            "log-ridge"
        )


@pytest.mark.parametrize("name", ["svm", "msainn", ns.Tuned("tangent", {"penalty": [1, 2]})])
def test_models_without_stacking_raise_before_output(weak_cohort, tmp_path, name):
    for cohort, keyword in [
        (add_anatomy_table(weak_cohort), "`features`"),
        (replace(weak_cohort, predictors=("age",)), "`predictor`"),
        (remove_scans(weak_cohort, weak_cohort.labels == 1), "`keep_incomplete`"),
    ]:
        with pytest.raises(ns.NeurositeError, match=keyword):
            ns.evaluate(cohort, ["log-ridge", name], out=tmp_path / "run")
        with pytest.raises(ns.NeurositeError, match=keyword):
            ns.train(cohort, name)
    assert not (tmp_path / "run").exists()


def test_view_missing_for_whole_class_raises(weak_cohort):
    with pytest.raises(ns.NeurositeError, match="Leave it out of `data`"):
        ns.evaluate(remove_scans(add_anatomy_table(weak_cohort), weak_cohort.labels == 1))
