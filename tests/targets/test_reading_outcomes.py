"""Reading the options `target` and `classes` from a subject table."""

import numpy as np
import pytest
from helpers import make_outcome_data

import neurosite as ns


def load_test_cohort(changes=None, **options):
    scans, table = make_outcome_data("number", people=12)
    return ns.cohort_from_arrays(scans, table.assign(**changes or {}), **options)


def test_target_with_negative_and_missing_values():
    cohort = load_test_cohort(
        {"score": ["-1", "0", "1,5", "n/a", "", "-9999", *"234567"]}, target="Score"
    )
    assert cohort.labels.tolist() == [-1, 0, 1.5, 2, 3, 4, 5, 6, 7]
    assert [exclusion.reason for exclusion in cohort.exclusions] == ["no score"] * 3
    assert ns.evaluate(cohort, cv=2, jobs=1).metrics["log-ridge"].people == 9


@pytest.mark.parametrize(("target", "missing_columns"), [("age", ["age"]), ("VIQ", ["fiq", "viq"])])
def test_target_is_excluded_from_covariates(target, missing_columns):
    changes = {"FIQ": np.arange(12) + 90, "VIQ": np.arange(12) + 95}
    cohort = load_test_cohort(changes, target=target)
    assert [n for n in ("age", "fiq", "viq") if cohort.people[n].isna().all()] == missing_columns
    for keyword in ("confound", "predictor"):
        with pytest.raises(ns.NeurositeError, match=r"gives the `target` away|holds the labels"):
            load_test_cohort(changes, target=target, **{keyword: missing_columns[0]})


def test_classes_keep_order_and_record_exclusions():
    cohort = load_test_cohort({"group": [1, 2, 3, 4] * 3}, classes="3,1,2")
    assert cohort.labels.tolist() == [1, 2, 0] * 3
    assert cohort.target.class_labels == ["3", "1", "2"]
    assert {exclusion.reason for exclusion in cohort.exclusions} == {"group 4 is not compared"}


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"x": [">90", *range(11)]}, {"target": "x"}, "holds '>90'"),
        ({"x": [0, 1] * 6}, {"target": "x"}, "For two groups"),
        ({}, {"target": "site"}, "no measurement"),
        ({}, {"target": "fiq"}, "has no column 'fiq'"),
        ({}, {"target": "age", "positive": "1"}, "different outcomes"),
        ({"group": [*"abc"] * 4}, {}, "list them in `classes`"),
        ({"group": [*"abc"] * 4}, {"classes": "a,b"}, "For two, use"),
        ({"group": [*"abc"] * 4}, {"classes": "a,b,d"}, "has no value 'd'"),
        ({"group": [*"abc"] * 4}, {"classes": "a,b,c", "class_names": "x,y"}, "for each of"),
    ],
)
def test_ambiguous_outcome_raises(changes, options, message):
    with pytest.raises(ns.NeurositeError, match=message):
        load_test_cohort(changes, **options)
