import numpy as np
import pytest
from helpers import assign_subject_columns, make_scored_subjects, make_small_cohort
from scipy import stats
from sklearn.metrics import roc_auc_score

import neurosite as ns
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.execution.runner import build_cohort_features
from neurosite.execution.tasks import PermutationTask
from neurosite.features.store import FeatureStore
from neurosite.splits.outer import make_splits
from neurosite.stats.permutation import compute_permutation_test, permute_outcomes
from neurosite.targets import BinaryTarget

GROUPS = ("group", "person_group", "scan_group")


def permute_labels(sample, folds, count, seed):
    return permute_outcomes(sample, [split.test for split in folds], count, seed)


def compute_null_scores(model, data, folds, labels):
    scores = np.empty(labels.shape)
    for split in folds:
        task = PermutationTask("", "", model, split, y=labels[split.train])
        scores[split.test] = task.run(data).scores
    return scores


class RefittingLogRidge(ns.MODELS["log-ridge"]):
    """A subclass with its scored `fit` gets no fast path."""

    def fit(self, X, y, **metadata):
        RefittingLogRidge.fit_count += 1
        return super().fit(X, y, **metadata)


@pytest.mark.parametrize("subject_count", [48, 120])
@pytest.mark.parametrize("motion", [0.0, 1.0])
def test_closed_form_permutations_match_refits(subject_count, motion):
    cohort = make_small_cohort(people=subject_count, confounding=0.5, motion_effect=0.8)
    fast, refitting = (
        ns.make_model("log-ridge", remove_motion=motion),
        RefittingLogRidge(remove_motion=motion),
    )
    data, folds = (
        build_cohort_features(cohort, [fast], FeatureStore()),
        make_splits(cohort, folds=3).folds,
    )
    labels = permute_labels(data.sample, folds, 6, seed=0)
    RefittingLogRidge.fit_count = 0
    expected = compute_null_scores(refitting, data, folds, labels)
    assert RefittingLogRidge.fit_count == 18
    np.testing.assert_allclose(compute_null_scores(fast, data, folds, labels), expected, atol=1e-4)


def test_permute_outcomes_respects_sites_folds_and_families():
    cohort = make_small_cohort(people=96)
    groups = np.arange(96)
    for label in (0, 1):
        rows = np.flatnonzero((cohort.sites == "site-01") & (cohort.labels == label))[:8]
        groups[rows[1::2]] = rows[::2]
    cohort = assign_subject_columns(cohort, group=groups, family=groups.astype(str))
    folds = make_splits(cohort, folds=2).folds
    labels = permute_labels(SubjectMetadata.from_cohort(cohort), folds, 50, seed=0)
    np.testing.assert_array_equal(labels, labels[groups])
    assert (labels.std(axis=1) > 0).mean() > 0.9
    np.testing.assert_array_equal(
        labels[:, :9], permute_labels(SubjectMetadata.from_cohort(cohort), folds, 9, 0)
    )
    for split in folds:
        for site in set(cohort.sites):
            cell = split.test[cohort.sites[split.test] == site]
            assert (labels[cell].sum(axis=0) == cohort.labels[cell].sum()).all()


@pytest.mark.slow
def test_null_p_values_are_uniform_with_site_confounding():
    model, p_values, observed = ns.make_model("log-ridge", remove_site=False), [], []
    for seed in range(100):
        cohort = ns.simulate(
            people=48, regions=11, volumes=30, effect=0, confounding=0.67, seed=seed
        )
        cohort = assign_subject_columns(cohort, **dict.fromkeys(GROUPS, np.arange(48)))
        data, folds = (
            build_cohort_features(cohort, [model], FeatureStore(1, False)),
            make_splits(cohort, folds=3).folds,
        )
        labels = np.column_stack([cohort.labels, permute_labels(data.sample, folds, 49, seed)])
        scores = compute_null_scores(model, data, folds, labels)
        observed.append(roc_auc_score(cohort.labels, scores[:, 0]))
        scored = make_scored_subjects(cohort.labels, scores[:, 0], cohort.sites)
        p_values.append(
            compute_permutation_test(cohort.target, scored, labels[:, 1:], scores[:, 1:])[0]
        )
    assert np.mean(observed) > 0.58  # a test that ignored site would reject often
    assert stats.kstest(p_values, "uniform").pvalue > 0.01
    assert np.mean(np.array(p_values) <= 0.05) <= 0.1


@pytest.mark.slow
def test_permutation_test_with_strong_effect():
    result = ns.evaluate(
        make_small_cohort(effect=2.0), ["log-ridge", "svm"], folds=3, permutations=19, jobs=1
    )
    assert result.summary()["p_value"].dropna().to_dict() == {"log-ridge": 0.05, "svm": 0.05}


def test_permute_outcomes_within_and_between_families():
    y = np.array([1, 0] * 4 + [1, 1] * 3 + [0, 0] * 3)
    sample = SubjectMetadata.from_arrays(BinaryTarget(), y, groups=np.arange(20) // 2)
    labels = permute_outcomes(sample, [np.arange(20)], 200, seed=0)
    patients = labels[::2] + labels[1::2]
    assert (np.sort(patients, axis=0).T == [0] * 3 + [1] * 4 + [2] * 3).all()
    assert labels.mean(axis=1) == pytest.approx(0.5, abs=0.12)


def test_permute_outcomes_with_duplicates_across_folds():
    cohort = make_small_cohort(people=60, regions=6)
    doubled = assign_subject_columns(
        cohort.take(np.tile(np.arange(60), 2)), subject=np.arange(120).astype(str)
    )
    rows = np.arange(60)
    folds = np.r_[rows, rows + 1 + rows // 10] % 10  # two different folds for each subject
    test_folds = [np.flatnonzero(folds == fold) for fold in range(10)]
    labels = permute_outcomes(SubjectMetadata.from_cohort(doubled), test_folds, 200, seed=0)
    np.testing.assert_array_equal(labels[:60], labels[60:])
    assert np.abs(labels.mean(axis=1) - 0.5).max() < 0.2
    for site in set(cohort.sites):
        is_at_site = doubled.sites == site
        assert set(labels[is_at_site].sum(axis=0)) == {doubled.labels[is_at_site].sum()}
