"""The inclusion criteria that a cohort and a stored run record."""

import pandas as pd
import pytest
from helpers import make_small_cohort, write_cohort

import neurosite as ns
from neurosite.cohort.criteria import Criterion
from neurosite.io.pipelines import abide


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_cohort(make_small_cohort(), tmp_path_factory.mktemp("criteria") / "first")


def list_options(criteria):
    return [(criterion.option, criterion.value) for criterion in criteria]


def test_load_cohort_records_criteria_in_order_applied(data):
    where = ["mean_fd>0.01", "age>9"]
    cohort = ns.load_cohort(data, max_missing=0.5, min_volumes=20, max_fd=0.2, where=where)
    assert [option for option, _ in list_options(cohort.criteria)] == [
        *("where", "where", "max_fd", "min_volumes", "max_missing")
    ]
    assert [item.value for item in cohort.criteria[:2]] == list(cohort.conditions)
    reasons = {reason for criterion in cohort.criteria for reason in criterion.reasons}
    assert set() < {exclusion.reason for exclusion in cohort.exclusions} <= reasons


def test_screen_appends_only_new_criteria(data):
    cohort = ns.screen(ns.load_cohort(data, max_fd=5), ns.Filters(max_fd=5, where="age>9"))
    assert list_options(cohort.criteria) == [("max_fd", "5"), ("where", "age>9")]


@pytest.mark.slow
def test_pooled_cohort_names_cohorts_of_unshared_criterion(data, tmp_path):
    second = write_cohort(make_small_cohort(sample=1), tmp_path / "second")
    cohort = ns.load_cohort(data, cohort={"data": second, "where": "age>9"}, max_fd=5)
    assert [(item.option, item.cohorts) for item in cohort.criteria] == [
        ("where", ("second",)),
        ("max_fd", ()),
    ]


def test_list_subset_criteria_omits_subset_without_effect():
    table = pd.DataFrame({"FILE_ID": ["a"]})
    expected = [Criterion("abide_subset", "papers", (abide.NO_FILE_ID,))]
    assert abide.list_subset_criteria(table, "papers") == expected
    assert abide.list_subset_criteria(table, "all") == []
    assert abide.list_subset_criteria(pd.DataFrame({"age": ["9"]}), "papers") == []


@pytest.mark.slow
def test_stored_run_keeps_criteria(data, tmp_path):
    cohort = ns.load_cohort(data, where="age>9", max_fd=5)
    ns.evaluate(cohort, folds=2, baseline=False, unseen_sites=False, out=tmp_path)
    assert ns.load_result(tmp_path).run.cohort.criteria == cohort.criteria != ()
