import numpy as np
import pytest
from helpers import assign_subject_columns, make_small_cohort, read_time_series, replace_time_series
from scipy import stats

import neurosite as ns
from neurosite.quality.summary import summarize_cohort


def list_duplicates(cohort):
    return [group["subjects"] for group in summarize_cohort(ns.screen(cohort))["repeated_scans"]]


def test_screen_finds_duplicates_after_other_preprocessing():
    cohort = ns.simulate(people=120, regions=40, site_effect=0.05)
    scans, rng = read_time_series(cohort), np.random.default_rng(0)
    scans[50] = scans[3][4:] + rng.normal(scale=0.25, size=scans[3][4:].shape)
    scans[90] = scans[91] = scans[7] * 3 + 100
    expected = [cohort.subjects[[3, 50]].tolist(), cohort.subjects[[7, 90, 91]].tolist()]
    assert list_duplicates(replace_time_series(cohort, scans)) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"people": 6},
        {"people": 800, "regions": 5},
        {"people": 400, "regions": 12},
        {"people": 60, "sites": 20, "site_effect": 0.3},
        {"people": 200, "site_effect": 1.0},
        {"people": 200, "effect": 3.0, "motion_effect": 1.0},
    ],
)
def test_screen_finds_no_false_duplicates(settings):
    assert list_duplicates(ns.simulate(**settings)) == []


@pytest.mark.parametrize(
    ("filters", "predicate"),
    [
        ({"max_fd": 0.1}, lambda table: table["mean_fd"] < 0.1),
        ({"where": ["age>=20"]}, lambda table: table["age"] >= 20),
        ({"where": ["AGE < 20,5"]}, lambda table: table["age"] < 20.5),
        ({"where": ["site!=SITE-02"]}, lambda table: table["site"] != "site-02"),
        ({"where": ["site=site-01,site-03"]}, lambda table: table["site"] != "site-02"),
        ({"where": ["sex=F", "fiq>100"]}, lambda p: (p["sex"] == 0) & (p["fiq"] > 100)),
    ],
)
def test_filters_retain_matches_and_record_exclusions(filters, predicate):
    cohort = make_small_cohort()
    screened = ns.screen(cohort, ns.Filters(**filters))
    is_expected = predicate(cohort.people).to_numpy()
    assert 0 < is_expected.sum() < len(cohort)
    assert screened.subjects.tolist() == cohort.subjects[is_expected].tolist()
    assert (
        sorted(entry.subject for entry in screened.exclusions)
        == cohort.subjects[~is_expected].tolist()
    )


def test_screen_records_reasons_for_short_or_incomplete_scans():
    cohort = make_small_cohort(people=12)
    scans = read_time_series(cohort)
    scans[0], scans[1], scans[2] = scans[0][:5], scans[1][:30], scans[2] * 0 + 1
    scans[3][:, :5] = 0
    cohort = replace_time_series(
        assign_subject_columns(cohort, mean_fd=[0.1] * 11 + [np.nan]), scans
    )
    assert [entry.reason[:15] for entry in ns.screen(cohort).exclusions] == ["too little data"] * 2
    screened = ns.screen(cohort, ns.Filters(max_fd=1, min_volumes=31, max_missing=0.2))
    assert {entry.subject[-2:]: entry.reason for entry in screened.exclusions} == {
        "11": "mean FD unknown",
        "00": "fewer than 31 volumes",
        "01": "fewer than 31 volumes",
        "02": "more than 20% of regions missing",
        "03": "more than 20% of regions missing",
    }


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("height>3", "no column 'height'"),
        ("age", "COLUMN=VALUE"),
        ("age>old", "not a number"),
        ("site!=Mars", "no participant has that value"),
        ("age>200", "is left to analyse"),
    ],
)
def test_filters_reject_invalid_condition(condition, message):
    with pytest.raises(ns.NeurositeError, match=message):
        ns.screen(make_small_cohort(), ns.Filters(where=[condition]))


def test_associations_match_scipy():
    cohort = make_small_cohort(people=90, confounding=0.3, motion_confounding=0.5)
    associations, table = summarize_cohort(cohort)["associations"], cohort.people
    counts = stats.contingency.crosstab(cohort.sites, cohort.labels).count
    assert associations["site"]["p"] == pytest.approx(stats.chi2_contingency(counts).pvalue)
    for name in ("mean_fd", "sex"):
        classes = [table[name][cohort.labels == label] for label in (1, 0)]
        test = stats.mannwhitneyu(*classes, use_continuity=False)
        assert associations[name]["p"] == pytest.approx(test.pvalue)
        assert associations[name]["auc"] == pytest.approx(
            test.statistic / np.prod([*map(len, classes)])
        )
