"""Continuous and multiclass metrics, against scikit-learn and known values."""

import numpy as np
import pandas as pd
import pytest
from helpers import TARGET_OPTIONS, assign_subject_columns, make_outcome_cohort, make_outcome_data
from scipy.special import softmax
from sklearn import metrics as sklearn_metrics

import neurosite as ns
from neurosite.targets import ContinuousTarget, MulticlassTarget, ScoredSubjects
from neurosite.targets.calibration import fit_linear_scaling, fit_softmax_scaling

MULTICLASS_TARGET = MulticlassTarget(("a", "b", "c"))


def build_scored_subjects(target, y, scores, site):
    rows, curve = np.arange(len(y)), target.build_default_calibration(y).curve
    return ScoredSubjects(
        rows, y, site, rows, 0 * rows, scores, *target.predict_from_scores(scores, curve)
    )


def test_regression_metrics_match_sklearn_and_jackknife():
    rng, site = np.random.default_rng(0), np.arange(300) % 3
    y = rng.normal(site)
    scored = build_scored_subjects(ContinuousTarget(), y, 0.4 * rng.normal(y - 1), site)
    actual, table = (
        ContinuousTarget().scorer.compute_metrics(scored),
        pd.DataFrame({"y": y, "p": scored.predicted}),
    )
    within = table - table.groupby(site).transform("mean")
    expected = {
        "r": within.corr().iloc[0, 1],
        "r2": sklearn_metrics.r2_score(within["y"], within["p"]),
        "pooled_r": table.corr().iloc[0, 1],
        "pooled_r2": sklearn_metrics.r2_score(y, scored.predicted),
        "pooled_mae": sklearn_metrics.mean_absolute_error(y, scored.predicted),
    }
    leave_one_out = [
        ContinuousTarget().scorer.compute_metrics(scored.select_rows(scored.rows != row))
        for row in range(300)
    ]
    for name, value in expected.items():
        assert actual[name].value == pytest.approx(value)
        changes = [value - model_metrics[name].value for model_metrics in leave_one_out]
        np.testing.assert_allclose(actual[name].influence, changes, rtol=0.1, atol=1e-4)


def test_multiclass_metrics_match_sklearn():
    rng = np.random.default_rng(0)
    y = rng.choice(3, 200, p=[0.6, 0.3, 0.1])
    scores = rng.normal(np.eye(3)[y])
    actual = MULTICLASS_TARGET.scorer.compute_metrics(
        build_scored_subjects(MULTICLASS_TARGET, y, scores, 0 * y)
    )
    assert actual["auc"].value == pytest.approx(sklearn_metrics.roc_auc_score(np.eye(3)[y], scores))
    balanced = sklearn_metrics.balanced_accuracy_score(y, scores.argmax(axis=1))
    assert actual["balanced_accuracy"].value == pytest.approx(balanced)


def test_compute_metrics_with_site_only_score():
    rng, site = np.random.default_rng(0), np.arange(300) % 3
    y = np.where(rng.random(300) < 0.6, site, rng.choice(3, 300))
    actual = MULTICLASS_TARGET.scorer.compute_metrics(
        build_scored_subjects(MULTICLASS_TARGET, y, np.eye(3)[site], site)
    )
    assert (actual["auc"].value, actual["balanced_accuracy"].value) == pytest.approx((0.5, 1 / 3))
    actual = ContinuousTarget().scorer.compute_metrics(
        build_scored_subjects(ContinuousTarget(), rng.normal(site), site / 3, site)
    )
    assert actual["r"].value == 0 < 0.5 < actual["pooled_r"].value


def test_fit_calibration_recovers_curve_and_stays_monotonic():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(5000, 3))
    true_probability = softmax(2 * scores + [1, 0, -2], axis=1)
    y = (rng.random((5000, 1)) > true_probability.cumsum(axis=1)).sum(axis=1)
    fitted = MULTICLASS_TARGET.fit_calibration(scores, y)
    actual = MULTICLASS_TARGET.predict_from_scores(scores - fitted.boundary, fitted.curve)[0]
    assert np.abs(actual - true_probability).max() < 0.05
    one_hot = np.eye(3, dtype=bool)[np.arange(9) % 3]
    for degenerate_scores in (one_hot * 1.0, one_hot * -1.0, one_hot * 0.0):
        for curve in (
            fit_softmax_scaling(degenerate_scores, one_hot),
            fit_linear_scaling(degenerate_scores[:, 0], one_hot[:, 0] * 1.0),
        ):
            assert np.isfinite(curve.curve).all()
            assert 0 < curve.slope < 100


@pytest.mark.slow
def test_evaluate_with_target_permuted_within_site():
    actual = []
    for seed in range(12):
        cohort = make_outcome_cohort("number", people=90, seed=seed)
        labels = cohort.people.groupby("site")["label"].transform(
            np.random.default_rng(0).permutation
        )
        options = {"baseline": False, "unseen_sites": False, "jobs": 1}
        actual.append(
            ns.evaluate(assign_subject_columns(cohort, label=labels), **options).metrics[
                "log-ridge"
            ]
        )
    assert abs(np.mean([model_metrics.r.estimate for model_metrics in actual])) < 0.08
    # Site alone gives a pooled r of 0.25 (standard error 0.045). The true site means would give
    # 0.67, but the model estimates them from the scans of about 80 subjects.
    assert np.mean([model_metrics.pooled_r.estimate for model_metrics in actual]) > 0.2
    assert sum(model_metrics.verdicts.beats_chance for model_metrics in actual) <= 1
    assert all("site" in model_metrics.audit.flags for model_metrics in actual)
    assert 0.88 < np.mean([model_metrics.coverage.estimate for model_metrics in actual]) < 0.93


@pytest.mark.slow
@pytest.mark.parametrize("kind", TARGET_OPTIONS)
def test_evaluate_flags_common_cause(kind):
    scans, table = make_outcome_data("number", people=240, sites=1)
    noisy = table["outcome"] + np.random.default_rng(1).normal(0, 40, len(table))
    outcome = noisy if kind == "number" else pd.qcut(noisy, 3, ["low", "mid", "high"]).astype(str)
    table = table.assign(age=table["outcome"] / 20, outcome=outcome)
    actual = ns.evaluate(ns.cohort_from_arrays(scans, table, **TARGET_OPTIONS[kind]), jobs=1)
    metrics = actual.metrics["log-ridge"]
    assert metrics.verdicts.beats_chance
    assert not metrics.verdicts.adds_to_confounds
    assert list(metrics.audit.flags) == ["age"]


@pytest.mark.slow
def test_evaluate_with_target_constant_within_sites(tmp_path):
    cohort = make_outcome_cohort("number")
    cohort = assign_subject_columns(
        cohort, label=np.unique(cohort.sites, return_inverse=True)[1] / 3 + 0.1
    )
    result = ns.evaluate(cohort, folds=3, jobs=1)
    assert result.metrics["log-ridge"].verdicts.beats_chance is None
    assert "Site alone gives the label" in ns.write_report(result, tmp_path).read_text()
