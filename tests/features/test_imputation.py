"""Missing edges: NaN in the features, and mean imputation from training rows."""

import numpy as np
import pandas as pd
import pytest
from helpers import make_small_cohort, read_time_series, replace_time_series

import neurosite as ns
from neurosite.features.edges import to_matrices
from neurosite.features.imputation import ImputedGram, impute_means


def impute_naively(values, sites, training_rows):
    training = pd.DataFrame(values[training_rows])
    training = training.fillna(training.groupby(sites).transform("mean"))
    training = training.fillna(pd.DataFrame(values[training_rows]).mean()).fillna(0)
    imputed = pd.DataFrame(values).fillna(training.mean()).to_numpy(copy=True)
    imputed[training_rows] = training
    return imputed


@pytest.mark.parametrize("missing_fraction", [0, 0.02, 0.5, 0.95])
@pytest.mark.parametrize("seed", range(3))
def test_imputed_matrix_matches_dense_imputation(missing_fraction, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(30, 12)).astype(np.float32)
    values[rng.random(values.shape) < missing_fraction] = np.nan
    rows, sites = rng.permutation(30)[:22], rng.integers(3, size=22)
    expected = impute_naively(values, sites, rows)
    imputed = impute_means(values, pd.get_dummies(sites).to_numpy(float), rows)
    weights = rng.normal(size=(22, 2))
    for actual, dense in [
        (imputed.to_array(), expected),
        (imputed.mean, expected[rows].mean(axis=0)),
        (imputed.multiply(weights[:12]), expected @ weights[:12]),
        (imputed.combine_rows(weights, rows), weights.T @ expected[rows]),
        (imputed.complete_gram(values @ values.T), expected @ expected.T),
    ]:
        np.testing.assert_allclose(actual, dense, atol=1e-4)


@pytest.mark.parametrize("missing_fraction", [0, 0.05, 0.8])  # at 0.8, sites lack whole columns
@pytest.mark.parametrize("holds_out_site", [False, True])
def test_imputed_gram_matches_dense_imputation_of_fold(missing_fraction, holds_out_site):
    rng, sites = np.random.default_rng(0), np.arange(30) % 3
    values = rng.normal(size=(30, 12)).astype(np.float32)
    values[rng.random(values.shape) < missing_fraction] = np.nan
    rows = np.flatnonzero(sites) if holds_out_site else rng.permutation(30)[:22]
    gram = ImputedGram.from_source(values, values @ values.T, np.eye(3)[sites])
    indicators = pd.get_dummies(sites[rows]).to_numpy(float)
    imputed = impute_means(values, indicators, rows, gram.incomplete_rows)
    expected, weights = impute_naively(values, sites[rows], rows), rng.normal(size=(12, 2))
    fold_gram, products = gram.compute_products(imputed, weights)
    np.testing.assert_allclose(fold_gram, expected @ expected.T, atol=1e-4)
    np.testing.assert_allclose(products, expected @ weights, atol=1e-4)


@pytest.mark.parametrize("connectome", ["pearson", "log", "partial"])
def test_observed_edges_equal_those_of_observed_regions(connectome):
    cohort = make_small_cohort(people=4)
    model, scans = ns.make_model("svm", connectome=connectome), read_time_series(cohort)
    flat = replace_time_series(cohort, [np.column_stack([s[:, :-1], 0 * s[:, -1]]) for s in scans])
    removed = replace_time_series(cohort, [scan[:, :-1] for scan in scans])
    actual, expected = (to_matrices(ns.feature_matrix(c, model)) for c in (flat, removed))
    np.testing.assert_allclose(actual[:, :-1, :-1], expected, atol=1e-5)
    assert np.isnan(actual[:, -1, :-1]).all()


def test_single_missing_edge_hardly_changes_other_logarithms():
    rng = np.random.default_rng(0)
    scans = rng.normal(size=(40, 200, 12)) + rng.normal(size=(40, 200, 1))
    complete = np.array([np.corrcoef(scan.T) for scan in scans])
    versions = [complete, complete.copy(), complete.copy()]
    for matrices, value in zip(versions[1:], (np.nan, 0), strict=True):
        matrices[:, 0, 1] = matrices[:, 1, 0] = value
    truth, missing, zero = (ns.feature_matrix(ns.cohort_from_arrays(list(v))) for v in versions)
    assert np.isnan(missing).sum(axis=0).tolist() == [40] + [0] * 65
    biases = [np.abs((values - truth)[:, 1:].mean(axis=0)).max() for values in (missing, zero)]
    assert biases[0] < biases[1] / 5


def test_screening_measures_missing_edges_and_censoring():
    cohort = make_small_cohort(people=8, regions=10)
    scans = [scan.copy() for scan in read_time_series(cohort)]
    scans[1][:, 3], scans[2][5:20] = 0, np.nan
    subjects = ns.screen(replace_time_series(cohort, scans)).people
    assert subjects["missing_edge_fraction"].tolist() == pytest.approx([0, 9 / 45] + [0] * 6)
    assert subjects["censored_fraction"].tolist() == pytest.approx([0, 0, 15 / 60] + [0] * 5)


def test_shared_missing_regions_make_no_near_duplicates():
    rng = np.random.default_rng(0)
    scans = rng.normal(size=(40, 100, 30)) + 1.5 * rng.normal(size=(40, 100, 1))
    scans[:2, :, :12] = 0
    scans[3] = scans[2] + 0.05 * rng.normal(size=scans[2].shape)
    scans[2:4, :, 20:] = 0
    groups = ns.screen(ns.cohort_from_arrays(list(scans))).people["group"].tolist()
    assert groups == [0, 1, 2, 2, *range(4, 40)]
