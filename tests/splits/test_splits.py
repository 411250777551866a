from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import assign_subject_columns, make_small_cohort
from hypothesis import given, settings, strategies as st

import neurosite as ns
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.splits.folds import make_stratified_folds
from neurosite.splits.inner import iter_inner_folds
from neurosite.splits.outer import make_splits
from neurosite.splits.split_files import read_splits
from neurosite.support.files import write_csv
from neurosite.targets import ContinuousTarget

KINDS = ["kfold", "leave-site-out", "within-site"]


@pytest.fixture(scope="module")
def cohort():
    """Rows 0 and 3 are relatives at one site, and rows 1 and 2 at two."""
    groups = np.arange(48)
    groups[[3, 2]] = 0, 1
    names = ["007", "NA", "=1+1", "'=x", "Zürich", "7.0", *map("p{}".format, range(42))]
    return assign_subject_columns(
        make_small_cohort(), group=groups, family=groups.astype(str), subject=names
    )


@pytest.mark.slow
@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers(12, 200), st.integers(1, 30), st.integers(2, 10), st.integers(0, 99))
def test_make_stratified_folds_balances_strata(subject_count, site_count, fold_count, seed):
    rng = np.random.default_rng(seed)
    labels, site = rng.integers(2, size=subject_count), rng.integers(site_count, size=subject_count)
    fold_index = np.full(subject_count, -1)
    for fold, rows in enumerate(
        make_stratified_folds(labels, site, np.arange(subject_count), fold_count, rng)
    ):
        fold_index[rows] = fold
    sizes = np.bincount(fold_index, minlength=fold_count)
    assert sizes.min() > 0
    assert sizes.max() <= 2 * sizes.mean()
    for stratum in np.unique(strata := 2 * site + labels):
        counts = np.bincount(fold_index[strata == stratum])
        assert np.ptp(counts[counts > 0]) <= 1


def test_make_stratified_folds_with_large_and_small_sites():
    for size, expected_fold_count in [(40, 10), (10, 5)]:
        labels, site = np.arange(4 * size) % 2, np.repeat(range(4), size)
        folds = make_stratified_folds(
            labels, site, np.arange(4 * size), 10, np.random.default_rng(0)
        )
        cells = [labels[rows][site[rows] == name] for rows in folds for name in set(site[rows])]
        assert len(cells) == 4 * expected_fold_count
        assert {cell.mean() for cell in cells} == {0.5}


@pytest.mark.parametrize("kind", KINDS)
def test_make_splits_tests_each_subject_once_without_leakage(cohort, kind):
    groups, folds = cohort.people["group"].to_numpy(), make_splits(cohort, kind, repeats=3).folds
    for repeat in range(3):
        tested = np.concatenate([split.test for split in folds if split.repeat == repeat])
        assert sorted(tested) == list(range(48))
    for split in folds:
        assert not set(groups[split.train]) & set(groups[split.test])
        assert (0 in split.test) == (3 in split.test)
        train_sites, test_sites = set(cohort.sites[split.train]), set(cohort.sites[split.test])
        assert {
            "leave-site-out": not train_sites & test_sites,
            "within-site": train_sites == test_sites,
        }.get(kind, len(split.train) + len(split.test) == 48)


@pytest.mark.parametrize("whole_sites", [False, True])
def test_iter_inner_folds_respects_groups_and_sites(cohort, whole_sites):
    groups, sites, rng = cohort.people["group"].to_numpy(), cohort.sites, np.random.default_rng(0)
    folds = list(
        iter_inner_folds(SubjectMetadata.from_cohort(cohort), 5, rng, whole_sites=whole_sites)
    )
    assert len(folds) == (3 if whole_sites else 5)
    for train, test in folds:
        assert not set(groups[train]) & set(groups[test])
        assert bool(set(sites[train]) & set(sites[test])) != whole_sites


@pytest.mark.parametrize("kind", KINDS)
def test_read_splits_round_trip_with_unusual_ids(cohort, kind, tmp_path):
    written = make_splits(cohort, kind, repeats=2)
    write_csv(tmp_path / "splits.csv", written.to_frame(cohort))
    assert ",=1+1" not in (tmp_path / "splits.csv").read_text()
    loaded = read_splits(tmp_path / "splits.csv", cohort)
    assert loaded.kind == kind
    for expected, actual in zip(written.folds, loaded.folds, strict=True):
        assert (expected.train.tolist(), expected.test.tolist()) == (
            actual.train.tolist(),
            actual.test.tolist(),
        )


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda t: t.assign(fold=t["fold"].mask(t["subject"] == "007", 99)), "members of a family"),
        (lambda t: pd.concat([t, t[:1].assign(fold=5)]), "more than once"),
        (lambda t: t.replace("p7", "unmatched"), "lacks unmatched"),
        (lambda t: t.replace("p7", ""), "subject is blank in 1"),
        (lambda t: t.drop(columns="fold"), "no column fold"),
        (lambda t: t.assign(repeat="first"), "whole number"),
    ],
)
def test_read_splits_rejects_invalid_table(cohort, corrupt, message):
    with pytest.raises(ns.NeurositeError, match=message):
        read_splits(corrupt(make_splits(cohort).to_frame(cohort)), cohort)


def test_find_untested_subjects_with_single_class_site(cohort):
    imbalanced = assign_subject_columns(
        cohort, label=np.where(cohort.sites == "site-03", 1, cohort.labels)
    )
    untested = make_splits(imbalanced, "within-site").find_untested_subjects(imbalanced)
    assert untested == cohort.subjects[cohort.sites == "site-03"].tolist()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("pair_count", [1, 24])
@pytest.mark.parametrize("is_exact_copy", [False, True])
def test_make_splits_purges_duplicates_without_changing_test_folds(kind, pair_count, is_exact_copy):
    cohort = make_small_cohort(people=120)
    expected = make_splits(cohort, kind)
    groups = np.arange(120)
    first, second = np.random.default_rng(0).permutation(120)[: 2 * pair_count].reshape(2, -1)
    groups[second] = first
    columns = ["person_group", "group"] + ["scan_group"] * is_exact_copy
    duplicated = assign_subject_columns(cohort, **dict.fromkeys(columns, groups))
    for splits in (
        make_splits(duplicated, kind),
        read_splits(expected.to_frame(cohort), duplicated),
    ):
        assert splits.to_frame(duplicated).equals(expected.to_frame(cohort))
        for actual, original in zip(splits.folds, expected.folds, strict=True):
            is_duplicate = np.isin(groups[original.train], groups[original.test])
            assert actual.train.tolist() == original.train[~is_duplicate].tolist()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("target", ["label", "age"])
def test_make_splits_ignores_row_order(cohort, kind, target):
    if target == "age":  # rounded, so that the ranks have ties
        cohort = assign_subject_columns(cohort, label=cohort.people["age"].round())
        cohort = replace(cohort, target=ContinuousTarget("age"))
    shuffled = cohort.take(np.random.default_rng(0).permutation(len(cohort)))
    expected, actual = (
        make_splits(variant, kind).to_frame(variant).set_index("subject").sort_index()
        for variant in (cohort, shuffled)
    )
    pd.testing.assert_frame_equal(actual, expected)


def test_make_splits_names_duplicates_that_empty_the_training_set(cohort):
    with pytest.raises(ns.NeurositeError, match=r"after removing \d+ duplicates or relatives"):
        make_splits(assign_subject_columns(cohort, group=0))
