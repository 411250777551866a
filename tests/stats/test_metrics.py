from dataclasses import replace

import numpy as np
import pytest
from helpers import make_scored_subjects, make_small_cohort
from scipy import stats
from sklearn import metrics as sklearn_metrics

import neurosite as ns
from neurosite.stats.intervals import IntervalEstimator
from neurosite.support.influence import Statistic
from neurosite.targets.classification_metrics import (
    compute_auc,
    compute_binary_metrics,
    compute_predictive_values,
)

FIXED_MODEL_INTERVALS = IntervalEstimator(cross_validated=False)


def simulate_scores(subject_count, site_count, seed=0, effect_size=1.0):
    rng = np.random.default_rng(seed)
    site = rng.integers(site_count, size=subject_count)
    y = (rng.random(subject_count) < np.where(site % 2, 0.7, 0.3)).astype(int)
    return make_scored_subjects(y, rng.normal(effect_size * y + site % 2 - 1), site)


def test_binary_metrics_match_sklearn_at_one_site():
    scored = simulate_scores(80, 1)
    y, scores = scored.y, scored.scores.round()  # with ties, some at the threshold
    scored = make_scored_subjects(y, scores)
    expected = {
        "accuracy": sklearn_metrics.accuracy_score(y, scored.predicted),
        "balanced_accuracy": sklearn_metrics.balanced_accuracy_score(y, scored.predicted),
        "auc": sklearn_metrics.roc_auc_score(y, scores),
        "sensitivity": sklearn_metrics.recall_score(y, scored.predicted),
        "specificity": sklearn_metrics.recall_score(y, scored.predicted, pos_label=0),
    }
    expected |= {f"pooled_{name}": value for name, value in expected.items() if name != "accuracy"}
    expected |= {
        "recall": expected["sensitivity"],
        "brier": sklearn_metrics.brier_score_loss(y, scored.probability),
    }
    for name, score in [
        ("precision", sklearn_metrics.precision_score),
        ("f1", sklearn_metrics.f1_score),
    ]:
        expected[name] = score(y, scored.predicted)
        expected[f"macro_{name}"] = score(y, scored.predicted, average="macro")
    assert {
        name: actual.value for name, actual in compute_binary_metrics(scored).items()
    } == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_within_site_metrics_are_weighted_site_means(seed):
    scored = simulate_scores(60, 12, seed)
    scored = replace(scored, scores=scored.scores.round())
    sites = [
        subset
        for site in set(scored.site)
        if np.ptp((subset := scored.select_rows(scored.site == site)).y)
    ]
    weights = [len(subset) * subset.y.var() for subset in sites]
    naive = {
        "auc": lambda subset: sklearn_metrics.roc_auc_score(subset.y, subset.scores),
        "balanced_accuracy": lambda subset: sklearn_metrics.balanced_accuracy_score(
            subset.y, subset.predicted
        ),
        "sensitivity": lambda subset: subset.predicted[subset.y == 1].mean(),
        "specificity": lambda subset: 1 - subset.predicted[subset.y == 0].mean(),
    }
    for name, metric in naive.items():
        expected = np.average([*map(metric, sites)], weights=weights)
        assert compute_binary_metrics(scored)[name].value == pytest.approx(expected)


def test_binary_metrics_with_site_only_score():
    scored = simulate_scores(200, 4)
    actual = compute_binary_metrics(
        make_scored_subjects(scored.y, scored.site % 2 - 0.5, scored.site)
    )
    assert actual["pooled_auc"].value > 0.65
    assert (actual["auc"].value, actual["balanced_accuracy"].value) == pytest.approx((0.5, 0.5))


def test_compute_auc_with_fold_offsets():
    y, fold = np.arange(10) % 2, np.arange(10) // 2
    scores = y + 2.0 * fold
    assert compute_auc(y, scores).value == pytest.approx(0.6)
    assert compute_auc(y, scores, fold=fold).value == pytest.approx(0.25 * 0.6 + 0.75)


def test_auc_influence_matches_finite_differences():
    scored, step = simulate_scores(30, 3), 1e-6
    base = compute_auc(scored.y, scored.scores, scored.site)
    perturbed = [
        compute_auc(scored.y, scored.scores, scored.site, weights=1 + step * row).value
        for row in np.eye(30)
    ]
    np.testing.assert_allclose((np.array(perturbed) - base.value) / step, base.influence, atol=1e-6)


def test_compute_predictive_values():
    rates = {"sensitivity": Statistic.from_sum([0.8]), "specificity": Statistic.from_sum([0.7])}
    values = compute_predictive_values(rates, 0.02)
    assert (values["ppv"].value, values["npv"].value) == pytest.approx((16 / 310, 686 / 690))


def test_fixed_model_intervals_match_delong():
    first = simulate_scores(2000, 1)
    second = replace(first, scores=first.scores + np.random.default_rng(1).normal(size=2000))
    pairs = [1.0 * (s.scores[s.y == 1, None] > s.scores[s.y == 0]) for s in (first, second)]

    def compute_half_width(table):
        return 1.96 * np.sqrt(sum(stats.sem(table.mean(axis)) ** 2 for axis in (0, 1)))

    a, b = compute_binary_metrics(first)["auc"], compute_binary_metrics(second)["auc"]
    unpaired, paired = (
        FIXED_MODEL_INTERVALS.estimate_proportion([(a, first)]),
        FIXED_MODEL_INTERVALS.estimate_difference([(a - b, first)]),
    )
    assert (unpaired.high - unpaired.low) / 2 == pytest.approx(
        compute_half_width(pairs[0]), rel=0.01
    )
    assert paired.high - paired.estimate == pytest.approx(
        compute_half_width(pairs[0] - pairs[1]), rel=0.01
    )


@pytest.mark.parametrize(("subject_count", "site_count"), [(40, 1), (40, 4), (200, 10)])
def test_fixed_model_interval_coverage(subject_count, site_count):
    cohorts = [simulate_scores(subject_count, site_count, seed) for seed in range(600)]
    actual = [
        FIXED_MODEL_INTERVALS.estimate_proportion(
            [(compute_auc(scored.y, scored.scores, scored.site), scored)]
        )
        for scored in cohorts
    ]
    truth = stats.norm.cdf(0.5**0.5)
    assert 0.93 <= np.mean([estimate.low <= truth <= estimate.high for estimate in actual]) <= 0.975


@pytest.mark.parametrize("seed", range(20))
def test_variance_inflation_narrows_interval_and_keeps_verdict(seed):
    scored = simulate_scores(40, 2, seed)
    repeats = [(compute_auc(scored.y, scored.scores, scored.site), scored)]
    fully_inflated, actual = (
        IntervalEstimator().estimate_proportion(repeats),
        IntervalEstimator().estimate_metric("auc", repeats),
    )
    assert fully_inflated.low <= actual.low <= actual.estimate <= actual.high < fully_inflated.high
    assert (actual.low > 0.5) == (fully_inflated.low > 0.5)


@pytest.mark.slow
def test_new_site_interval_coverage():
    rng, covered = np.random.default_rng(0), {False: [], True: []}
    y, site = np.arange(800) % 2, np.arange(800) // 100
    for _ in range(300):
        scored = make_scored_subjects(y, rng.normal(rng.normal(1, 0.5, 8)[site] * y), site)
        for new_sites, is_covered in covered.items():
            actual = IntervalEstimator(False, new_sites).estimate_proportion(
                [(compute_auc(y, scored.scores, site), scored)]
            )
            is_covered.append(actual.low <= stats.norm.cdf(1 / 1.5) <= actual.high)
    assert np.mean(covered[False]) < 0.7 < 0.9 < np.mean(covered[True])


def test_interval_is_unchanged_by_duplicated_subjects():
    scored = simulate_scores(100, 2)
    once, thrice = (
        FIXED_MODEL_INTERVALS.estimate_proportion(
            [(compute_binary_metrics(subjects)["auc"], subjects)]
        )
        for subjects in (scored, scored.select_rows(scored.rows.repeat(3)))
    )
    assert dict(thrice) == pytest.approx(dict(once))


@pytest.mark.slow
@pytest.mark.parametrize(("cv", "tolerance"), [("kfold", 0.1), ("leave-site-out", 1e-9)])
def test_interval_width_is_unchanged_by_repeats(cv, tolerance):
    cohort, widths = make_small_cohort(people=90, effect=0.6), []
    for repeats in (1, 5):
        actual = ns.evaluate(cohort, cv=cv, repeats=repeats).metrics["log-ridge"]
        both = actual.auc, actual.comparisons["confounds"]["auc"]
        widths.append([estimate.high - estimate.low for estimate in both])
    assert widths[1] == pytest.approx(widths[0], rel=tolerance)


@pytest.mark.slow
def test_interval_with_perfect_auc():
    actual = ns.evaluate(make_small_cohort(people=24, effect=9), folds=3).metrics["log-ridge"].auc
    # Wilson's bound for 12 subjects a class. The variance inflation is 1.3 at this AUC, not the 2
    # that holds at chance, which puts the bound at 0.81 rather than 0.73.
    size, t_squared = 12 * 2 / 1.3, stats.t.ppf(0.975, df=24 - 3) ** 2
    assert actual.estimate == 1
    assert actual.low == pytest.approx(size / (size + t_squared))


def test_estimate_difference_with_zero_variance():
    y = np.arange(12) % 2
    perfect, constant = make_scored_subjects(y, y - 0.5), make_scored_subjects(y, 0.0 * y)
    difference = compute_binary_metrics(perfect)["auc"] - compute_binary_metrics(constant)["auc"]
    assert IntervalEstimator().estimate_difference([(difference, perfect)]).p > 0.01


@pytest.mark.slow
def test_evaluate_adds_leave_site_out_by_default():
    cohort = make_small_cohort(people=90)
    both = ns.evaluate(cohort, ["log-ridge", "svm"], folds=3).metrics
    leave_site_out = ns.evaluate(cohort, cv="leave-site-out").metrics["log-ridge"]
    for actual in (both["log-ridge"].unseen_sites, leave_site_out.unseen_sites):
        assert (actual.auc, actual.pooled_auc) == (leave_site_out.auc, leave_site_out.pooled_auc)
    assert both["svm"].unseen_sites is None
    assert ns.evaluate(cohort, unseen_sites=False).metrics["log-ridge"].unseen_sites is None


@pytest.mark.slow
def test_unseen_sites_fold_count_is_capped():
    actual = ns.evaluate(make_small_cohort(people=200, sites=25)).metrics["log-ridge"].unseen_sites
    assert (len(actual.per_fold), len(actual.per_site), actual.people) == (20, 25, 200)
