"""The verdict on confounds, from scores whose causes are known. No model is fitted."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from biased_cohorts import CAUSES
from helpers import assign_subject_columns, make_small_cohort
from scipy.special import expit, softmax

import neurosite as ns
from neurosite.analyses.sections.answers import CONFOUND_QUESTION, build_main_answers
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.report.tables import subgroup_metrics
from neurosite.stats.confounds import Confound, get_audited_confounds
from neurosite.stats.covariate_design import build_covariate_design
from neurosite.stats.intervals import IntervalEstimator
from neurosite.stats.measurement_error import compute_retained_fractions, find_critical_reliability
from neurosite.stats.performance import PerformanceEvaluator
from neurosite.stats.predictions import Predictions
from neurosite.targets import make_target


def describe_scores(y, scores, site, *acquisition, class_count=2, new_sites=False, **covariates):
    """Return the metrics of a fixed model. `scores` rise with `y`."""
    target, rows = make_target(tuple("ABC"[:class_count])), np.arange(len(y))
    phenotypes = pd.DataFrame(covariates, index=rows)
    sample = SubjectMetadata.from_arrays(target, y, site, phenotypes)
    confounds = [Confound(name, name, values * 1.0) for name, values in covariates.items()]
    if class_count == 3:
        scores = np.column_stack([-scores, 0.1 * np.sin(rows), scores])
        prediction_pair = softmax(scores, axis=1), scores.argmax(axis=1)
    elif class_count == 2:
        prediction_pair = expit(scores), (scores > 0).astype(int)
    else:
        prediction_pair = np.column_stack([scores - 1, scores + 1, 0 * scores]), scores
    predictions = Predictions(0 * rows, site * new_sites, rows, scores, *prediction_pair)
    uncertainty = IntervalEstimator(cross_validated=False, new_sites=new_sites)
    return PerformanceEvaluator(
        sample, [*confounds, *acquisition], uncertainty
    ).compute_model_metrics(predictions)


def generate_confounded(rng, latent, class_count=2):
    """Return an outcome and scores that are independent given `latent`."""
    latent = (latent - latent.mean()) / latent.std()
    y = 2 * latent + rng.logistic(size=len(latent))
    if class_count:
        y = np.searchsorted(np.quantile(y, np.arange(1, class_count) / class_count), y)
    return y, latent + 0.7 * rng.normal(size=len(latent))


def generate_effect(count=160):
    """Return a generator, then labels, scores that truly predict them, and sites."""
    rng, y = np.random.default_rng(0), np.arange(count) // 4 % 2
    return rng, y, 1.5 * (y - 0.5) + rng.normal(size=count), np.arange(count) % 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cause", "class_count"),
    [(cause, 2) for cause in CAUSES] + [("age-u", 0), ("age-u", 3), ("age-by-site", 0)],
)
def test_verdict_with_nonlinear_confounding(cause, class_count):
    rng, site, verdicts = np.random.default_rng(0), np.arange(76) % 2, []
    for _ in range(10):
        age, sex, motion = rng.uniform(-2, 2, 76), rng.choice([-1, 1], 76), rng.normal(size=76)
        latent = CAUSES[cause](age, sex, motion, site)
        y, scores = generate_confounded(rng, latent, class_count)
        covariates = {"age": age, "sex": sex, "mean_fd": np.exp(0.45 * motion)}
        verdicts.append(
            describe_scores(y, scores, site, class_count=class_count, **covariates).verdicts
        )
    assert sum(verdict.beats_chance for verdict in verdicts) >= 8
    assert sum(verdict.adds_to_confounds is False for verdict in verdicts) >= 8


def test_flag_for_interaction_without_main_effects():
    rng, site = np.random.default_rng(0), np.arange(200) % 2
    age, sex = rng.normal(size=200), rng.choice([-1, 1], 200)
    metrics = describe_scores(*generate_confounded(rng, age * sex), site, age=age, sex=sex)
    assert "age × sex" in metrics.audit.flags["interaction"]


@pytest.mark.parametrize("mechanism", ["random", "by-age", "by-label", "by-site"])
def test_verdict_with_missing_ages(mechanism):
    rng, site, false_count = np.random.default_rng(0), np.arange(160) % 4, 0
    for _ in range(10):
        age = rng.normal(size=160)
        y, scores = generate_confounded(rng, age)
        risk = {"random": 0, "by-age": age, "by-label": y, "by-site": 99 * (site == 0)}[mechanism]
        age[np.argsort(risk + rng.normal(size=160))[-48:]] = np.nan
        metrics = describe_scores(y, scores, site, age=age)
        assert metrics.audit.joint_test.subject_count == 112
        false_count += metrics.verdicts.adds_to_confounds
    assert false_count <= 1


def test_verdict_with_sparse_covariate():
    rng, *data = generate_effect()
    age, iq = rng.normal(size=(2, 160))
    iq[8:] = np.nan
    metrics = describe_scores(*data, age=age, fiq=iq)
    test = metrics.audit.joint_test
    assert metrics.verdicts.adds_to_confounds
    assert (test.subject_count, test.incomplete, test.absent) == (160, ["fiq"], ["sex", "motion"])
    assert np.isnan(metrics.audit.adjusted["fiq"].auc.estimate)
    assert describe_scores(*data, fiq=iq).verdicts.adds_to_confounds is None


def test_verdict_without_complete_cases():
    rng, *data = generate_effect()
    age, iq = rng.normal(size=(2, 160))
    age[:80], iq[80:] = np.nan, np.nan
    metrics = describe_scores(*data, age=age, fiq=iq)
    assert metrics.verdicts.adds_to_confounds is None
    assert metrics.audit.joint_test.status == "insufficient-sample"


def test_verdict_with_separated_classes():
    rng, y, scores, site = generate_effect()
    metrics = describe_scores(y, scores, site, age=10 + 30 * y + rng.random(160))
    assert metrics.verdicts.adds_to_confounds is None
    assert "age" in metrics.audit.flags


def test_verdict_with_zero_inflated_acquisition_variable():
    rng, site = np.random.default_rng(0), np.arange(200) % 4
    missing = (rng.random(200) < 0.3) * rng.random(200)
    coverage = Confound("coverage", "coverage", missing, is_acquisition=True)
    y, scores = generate_confounded(rng, missing > 0)
    univariate = describe_scores(y, scores, site, coverage)
    assert (univariate.verdicts.beats_chance, univariate.verdicts.adds_to_confounds) == (True, None)
    assert list(univariate.audit.flags) == ["coverage"]
    with_age = describe_scores(y, scores, site, coverage, age=rng.normal(size=200))
    assert with_age.verdicts.adds_to_confounds is False


def test_get_audited_confounds_includes_acquisition_variables():
    values = np.arange(48) / 48
    columns = {"volumes": 60 + values, "censored_fraction": values, "missing_edge_fraction": values}
    keys = [
        c.key for c in get_audited_confounds(assign_subject_columns(make_small_cohort(), **columns))
    ]
    assert keys[-3:] == ["coverage", "scan_length", "censoring"]


@pytest.mark.parametrize("reliability", [0.6, 0.8])
@pytest.mark.parametrize("power", [1, 2])
def test_compute_retained_fractions_recovers_known_reliability(reliability, power):
    rng, site = np.random.default_rng(0), np.arange(10_000) % 3
    age, error, outcome, scores, other = rng.normal(size=(5, 10_000))
    recorded = age + error * np.sqrt(1 / reliability - 1)
    covariates = np.column_stack([recorded, other + 0.7 * age * (power == 1)])
    outcome, scores = outcome + age**power, scores + age**power
    design = build_covariate_design(covariates, [False, False], site, outcome, scores)
    fractions = compute_retained_fractions(design, 0, site, outcome, scores)
    assert find_critical_reliability(fractions, 0) == pytest.approx(reliability, abs=0.04)


@pytest.mark.slow
def test_critical_reliability_exceeds_true_reliability():
    rng, site, critical = np.random.default_rng(0), np.arange(300) % 3, []
    for _ in range(15):
        age = rng.normal(size=300)
        recorded = age + rng.normal(size=300) * np.sqrt(1 / 0.6 - 1)
        metrics = describe_scores(*generate_confounded(rng, age), site, age=recorded)
        critical += metrics.audit.joint_test.critical_reliability.values()
    assert len(critical) >= 12
    assert sum(value < 0.6 for value in critical) <= 1  # the bound has an error rate of its own
    assert np.median(critical) < 0.85


def test_group_metrics_with_two_controls():
    _, y, scores, site = generate_effect()
    y[site == 0] = np.arange(40) > 1
    metrics = describe_scores(y, scores, site, new_sites=True, sex=site == 0)
    for group in (metrics.per_site["0"], metrics.subgroups["sex"]["1"]):
        assert group.class_counts == {"A": 2, "B": 38}
        defined = [name for name in ("auc", "sensitivity", "specificity", "f1", "accuracy")
                   if group[name]["estimate"] is not None]  # fmt: skip
        assert defined == ["sensitivity"]
        assert group.sensitivity.estimate == np.mean(scores[(site == 0) & (y == 1)] > 0)
    assert np.isnan([fold.auc for fold in metrics.per_fold]).tolist() == [True, False, False, False]


@pytest.mark.parametrize(("class_count", "small_count"), [(3, 14), (0, 4)])
def test_group_metrics_with_small_site(class_count, small_count):
    rng, rows = np.random.default_rng(0), np.arange(60)
    y = rows % 3 if class_count else rng.normal(size=60)
    site = (rows >= small_count).astype(int)
    sites = describe_scores(y, y + rng.normal(size=60), site, class_count=class_count).per_site
    assert np.isnan([sites["0"].main.estimate, sites["1"].main.estimate]).tolist() == [True, False]


@pytest.mark.parametrize("cv", ["kfold", "within-site"])
def test_evaluate_with_site_as_only_covariate(cv):
    absent = dict.fromkeys(["age", "sex", "fiq", "viq", "piq", "mean_fd"], np.nan)
    cohort = assign_subject_columns(make_small_cohort(people=60, sites=2, effect=3), **absent)
    result = ns.evaluate(cohort, cv=cv, folds=3)
    assert result.metrics["log-ridge"]["verdicts"] == {
        "beats_chance": True,
        "adds_to_confounds": None,
    }
    answer = dict(build_main_answers(result))[CONFOUND_QUESTION]
    assert answer.startswith("Not tested")
    assert "age, sex, IQ and motion" in answer


@pytest.mark.slow
def test_main_answers_give_complete_cases_and_reliability():
    cohort = make_small_cohort(people=100, sites=2, effect=3)
    age = cohort.people["age"].mask(np.arange(100) < 10)
    result = ns.evaluate(
        assign_subject_columns(cohort, age=age, fiq=np.nan), folds=3, unseen_sites=False
    )
    answer = dict(build_main_answers(result))[CONFOUND_QUESTION]
    for expected in ("Yes.", "as recorded", "90 participants, of 100", "reliability", "for: IQ."):
        assert expected in answer

    # A record of 0.3.0 has estimates from any number of participants.
    metrics = result.metrics["log-ridge"]
    counts = dict(zip(cohort.classes, (2, 125), strict=True))
    stored = replace(metrics.per_site["site-01"], people=127, positives=125, class_counts=counts)
    old = replace(result, metrics={"old": replace(metrics, subgroups={"sex": {"male": stored}})})
    row = subgroup_metrics(old).iloc[0]
    assert (row["auc"], row[f"count_{cohort.classes[0]}"]) == (None, 2)
