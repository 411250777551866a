import numpy as np
import pytest
from cohorts import CohortDesign
from helpers import assign_subject_columns, make_scored_subjects, make_small_cohort
from sklearn import metrics as sklearn_metrics
from sklearn.linear_model import LogisticRegression

import neurosite as ns
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.stats import audit
from neurosite.stats.confounds import Confound, build_adjustment, compute_association_p_value
from neurosite.stats.intervals import IntervalEstimator
from neurosite.targets import BinaryTarget
from neurosite.targets.overlap_weighting import compute_overlap_weights


def test_compute_overlap_weights_matches_sklearn_and_balances_classes():
    rng = np.random.default_rng(0)
    site, columns = rng.integers(5, size=400), rng.normal(size=(400, 3))
    y = (columns[:, 0] + site / 2 - 1 + rng.logistic(size=400) > 0).astype(int)
    design = np.hstack([columns, np.eye(5)[site]])
    fitted = LogisticRegression(C=1e6, tol=1e-8).fit(design, y).predict_proba(design)[:, 1]
    weights = compute_overlap_weights(y, site, columns)
    np.testing.assert_allclose(weights, np.abs(y - fitted), atol=2e-3)
    means = [np.average(design, axis=0, weights=weights * (y == label)) for label in (0, 1)]
    np.testing.assert_allclose(*means, atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("subject_count", [60, 400])
@pytest.mark.parametrize("curve", [np.positive, np.exp, np.tanh])
def test_adjusted_auc_false_positive_rate(subject_count, curve):
    rng, estimator, false_positives = (
        np.random.default_rng(0),
        IntervalEstimator(cross_validated=False),
        [],
    )
    for _ in range(150):
        y, site = np.arange(subject_count) % 2, rng.integers(3, size=subject_count)
        age = rng.normal(y)
        scored = make_scored_subjects(y, curve(age) + rng.normal(site, 0.5), site)
        statistic = build_adjustment(
            BinaryTarget(), scored, [Confound("", "", age)]
        ).compute_statistic()
        false_positives.append(estimator.estimate_proportion([(statistic, scored)]).low > 0.5)
    assert np.mean(false_positives) <= 0.06


def test_compute_association_p_value_with_families():
    rng, family = np.random.default_rng(0), np.arange(240) // 4
    draws = ((rng.integers(2, size=60), rng.normal(size=(60, 1))) for _ in range(300))
    centred = (
        [(values - values.mean())[family].reshape(-1, 1) for values in draw] for draw in draws
    )
    p = [compute_association_p_value(y, age, family) for y, age in centred]
    assert 0.02 < np.mean(np.array(p) < 0.05) < 0.08


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "flags"),
    [
        ({"effect": 0, "confounding": 0.7}, ["site"]),
        ({"effect": 0, "motion_effect": 0.5, "motion_confounding": 1.5}, ["motion"]),
        ({"effect": 2, "motion_effect": 0.1, "motion_confounding": 0.5}, []),
    ],
)
def test_audit_flags_confound_only_signal(settings, flags):
    metrics = ns.evaluate(ns.simulate(people=400, **settings), "svm", folds=5).metrics["svm"]
    assert metrics.pooled_auc.low > 0.6
    assert list(metrics.audit.flags) == flags
    assert metrics.verdicts.adds_to_confounds is not bool(flags)
    for flag in flags:
        assert metrics["audit"][f"explained_by_{flag}"]["share"] > 0.2


def test_audit_with_label_determined_by_site():
    ridge = ns.evaluate(make_small_cohort(sites=4, confounding=1), folds=3).metrics["log-ridge"]
    assert ridge["auc"] == {"estimate": None, "low": None, "high": None}
    assert ridge["verdicts"] == {"beats_chance": None, "adds_to_confounds": None}
    assert ridge["per_site"]["site-01"]["specificity"]["estimate"] is None
    assert "nothing can be concluded" in ridge.audit.flags["site"]


@pytest.mark.slow
def test_audit_includes_user_confound():
    result = ns.evaluate(CohortDesign(160, driver="medication").simulate_cohort(0), folds=3)
    assert result.run.cohort.associations["medication"].p < 1e-4
    assert list(result.metrics["log-ridge"].subgroups["medication"]) == ["none taken", "treated"]
    assert list(result.metrics["log-ridge"].audit.flags) == ["medication"]


def test_audit_lists_only_recorded_confounds():
    cohort = assign_subject_columns(make_small_cohort(sites=1), fiq=np.nan, mean_fd=np.nan, sex=1.0)
    assert ns.evaluate(cohort, folds=3).metrics["log-ridge"].audit.confounds == ["age"]
    without_confounds = ns.evaluate(assign_subject_columns(cohort, age=np.nan), folds=3).metrics[
        "log-ridge"
    ]
    assert without_confounds.verdicts.adds_to_confounds is None


@pytest.mark.slow
def test_match_by_motion_balances_classes_within_sites():
    cohort = ns.screen(ns.simulate(people=300, motion_confounding=1.0))
    matched = cohort.people[audit.match_by_motion(SubjectMetadata.from_cohort(cohort))]
    assert len(matched) > 100
    assert (matched.groupby("site")["label"].mean() == 0.5).all()
    assert sklearn_metrics.roc_auc_score(matched["label"], matched["mean_fd"]) == pytest.approx(
        0.5, abs=0.03
    )
