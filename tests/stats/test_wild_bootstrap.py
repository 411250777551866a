"""The robust t and its bootstrap, against statsmodels and explicit refits."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.stats import false_discovery_control

from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.stats.edgewise import wild_bootstrap
from neurosite.stats.edgewise.design import build_design, split_by_missingness
from neurosite.stats.edgewise.linear_model import fit_measures
from neurosite.stats.edgewise.p_values import adjust_false_discovery_rate
from neurosite.stats.edgewise.tables import _average_observed
from neurosite.targets import BinaryTarget, ContinuousTarget

BENCHMARK = runpy.run_path(Path(__file__).parents[2] / "benchmarks/error_control.py")


def build_problem(subject_count=60, cluster_size=1, missing_rate=0.0):
    """Return the design, its matrix with the outcome first, and six heteroscedastic measures."""
    rng, rows = np.random.default_rng(1), np.arange(subject_count)
    site, y, covariates = rows % 3, rng.integers(2, size=len(rows)), rng.random((len(rows), 2))
    values = rng.normal(size=(len(rows), 6)) * (1 + y[:, None]) + covariates[:, :1] + site[:, None]
    values[rng.random(values.shape) < missing_rate] = np.nan
    if missing_rate:
        values[site == 0, 0] = np.nan
    sample = SubjectMetadata.from_arrays(BinaryTarget(), y, site, None, rows // cluster_size)
    matrix = np.column_stack([y, np.eye(3)[site], covariates])
    return build_design(sample, covariates, []), matrix, values.astype(np.float32)


def fit_ols(measure, matrix):
    return sm.OLS(measure.astype(float), matrix[:, matrix.any(axis=0)]).fit(cov_type="HC3")


def compute_cluster_t(measure, matrix, cluster):
    fit = fit_ols(measure, matrix)
    scores = fit.model.pinv_wexog[0] * fit.resid / (1 - fit.get_influence().hat_matrix_diag)
    return fit.params[0] / np.linalg.norm(np.bincount(cluster, scores))


@pytest.mark.parametrize("missing_rate", [0, 0.2])
def test_fit_measures_matches_statsmodels(missing_rate):
    design, matrix, values = build_problem(missing_rate=missing_rate)
    fits = fit_measures(design, values.copy())
    for index, measure in enumerate(values.T):
        rows = ~np.isnan(measure)
        expected = fit_ols(measure[rows], matrix[rows])
        assert fits.t[index] == pytest.approx(expected.tvalues[0], abs=1e-6)
        assert fits.effect[index] == pytest.approx(expected.params[0] / expected.scale**0.5)
        assert fits.degrees_of_freedom[index] == expected.df_resid
        assert fits.subject_count[index] == rows.sum()
        assert fits.sites.site_count[index] == len(set(design.site[rows]))


@pytest.mark.parametrize(
    ("subject_count", "cluster_size", "missing_rate", "tolerance"),
    [(60, 1, 0, 1e-3), (60, 2, 0.2, 1e-3), (600, 1, 0, 0.02), (600, 2, 0.2, 0.02)],
)
def test_bootstrap_t_matches_explicit_refit(subject_count, cluster_size, missing_rate, tolerance):
    design, matrix, values = build_problem(subject_count, cluster_size, missing_rate)
    refit = wild_bootstrap.needs_nuisance_refit(design)
    assert refit == (subject_count == 60)
    signs = np.random.default_rng(0).choice(np.float32([-1, 1]), (4, design.cluster_count))
    fits = fit_measures(design, residuals := values.copy())
    for index, measure in enumerate(values.T):
        rows = ~np.isnan(measure)
        cluster = design.cluster[rows]
        assert fits.t[index] == pytest.approx(
            compute_cluster_t(measure[rows], matrix[rows], cluster)
        )
        forms = wild_bootstrap.build_linear_forms(
            design, design.select_subjects(rows), np.nan_to_num(residuals[:, [index]]), refit=refit
        )
        null_fit = fit_ols(measure[rows], matrix[rows, 1:])
        errors = null_fit.resid / np.sqrt(1 - null_fit.get_influence().hat_matrix_diag)
        expected = [
            compute_cluster_t(null_fit.fittedvalues + errors * row[cluster], matrix[rows], cluster)
            for row in signs
        ]
        actual = wild_bootstrap.compute_bootstrap_t(*forms, signs)[0]
        assert np.allclose(actual, expected, rtol=tolerance, atol=1e-4)


def test_fit_measures_with_too_few_in_a_class():
    design, _, values = build_problem()
    patients = np.flatnonzero(design.y)
    values[patients[4:], 0] = values[patients[5:], 1] = values[:, 2] = np.nan
    values[:, 3] = 0.7
    fits = fit_measures(design, values)
    assert np.isnan(fits.t).tolist() == [True, False, True, False, False, False]
    assert np.isnan(values[:, 0]).all()
    assert fits.t[3] == fits.effect[3] == 0


def test_site_fits_with_effect_at_one_site():
    rng = np.random.default_rng(2)
    site, y = np.arange(600) % 6, rng.integers(2, size=600)
    values = rng.normal(size=(600, 202))
    values[:, 0] += y
    values[:, 1] += y * (site == 0) * 4
    design = build_design(
        SubjectMetadata.from_arrays(ContinuousTarget(), y, site), np.empty((600, 0)), []
    )
    sites = fit_measures(design, values).sites
    assert sites.agreeing_count[0] == 6
    assert sites.i_squared[1] > 0.9
    assert np.median(sites.i_squared[2:]) < 0.1


def test_split_by_missingness_partitions_columns():
    values = np.where(np.random.default_rng(0).random((4, 100)) < 0.3, np.nan, 1.0)
    blocks = list(split_by_missingness(values, 7))
    groups = [group for block in blocks for group in block]
    assert sorted(np.concatenate(groups)) == list(range(100))
    assert max(sum(map(len, block)) for block in blocks) == 7
    assert all(np.unique(np.isnan(values[:, group]), axis=1).shape[1] == 1 for group in groups)


def test_average_observed_skips_missing_edges():
    graph, rng = BENCHMARK["GRAPH"], np.random.default_rng(0)
    values = rng.normal(size=(70, len(graph.edges)))
    values[rng.random(values.shape) < 0.3] = values[0] = np.nan
    expected = [
        pd.DataFrame(values[:, row > 0]).mean(axis=1)
        for row in graph.region_averaging_matrix.toarray()
    ]
    actual = _average_observed(values, graph.region_averaging_matrix)
    assert np.allclose(actual.T, expected, equal_nan=True, atol=1e-6)


def test_adjust_false_discovery_rate_ignores_nan():
    p = np.random.default_rng(0).random(50) ** 3
    p[::7] = np.nan
    adjusted = adjust_false_discovery_rate(p)
    assert np.isnan(adjusted[::7]).all()
    assert np.allclose(adjusted[~np.isnan(p)], false_discovery_control(p[~np.isnan(p)]))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "variances: 30 against 90, SD ratio 2",
        "variances: 30 against 90, SD ratio 0.5",
        "variances: continuous outcome",
        "variances: missing regions",
        "families: 160 subjects",
    ],
)
def test_null_p_values_are_uniform(name):
    runs = [BENCHMARK["SCENARIOS"][name](seed) for seed in range(15)]
    assert pd.DataFrame(map(BENCHMARK["get_rejections"], runs)).to_numpy().mean() < 0.15
    assert 0.035 < np.mean([run.edges["p"] <= 0.05 for run in runs]) < 0.065


@pytest.mark.slow
def test_null_p_values_are_too_small_without_family_ids():
    runs = [BENCHMARK["simulate_families"](seed, has_ids=False) for seed in range(10)]
    assert np.mean([run.edges["p"] <= 0.05 for run in runs]) > 0.065
