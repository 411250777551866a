"""Edge-wise tests against statsmodels, naive versions, and cohorts whose truth is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import assign_subject_columns, make_small_cohort, read_time_series, replace_time_series
from scipy.stats import false_discovery_control

import neurosite as ns
from neurosite.stats import covariate_design
from neurosite.stats.edgewise import tables, wild_bootstrap
from neurosite.stats.edgewise.components import compute_max_component_sizes
from neurosite.targets import ContinuousTarget

NETWORKS = pd.DataFrame({"region": range(1, 15), "network": [*"AAAAABBBBBCCC", ""]})


@pytest.fixture(scope="module")
def cohort():
    simulated = make_small_cohort(
        people=90, confounding=0.4, motion_effect=0.2, motion_confounding=0.5
    )
    simulated = assign_subject_columns(
        simulated, scanner=np.resize(["old", "new", "new", "lent", "old"], 90)
    )
    return replace(simulated, confounds=("scanner", "fiq"))


@pytest.fixture
def main_effects_only(monkeypatch):
    monkeypatch.setattr(covariate_design, "SELECTION_ALPHA", 0)


def compute_fisher_z(cohort):
    upper = np.triu_indices(cohort.region_counts[0], 1)
    return np.arctanh([np.corrcoef(series.T)[upper] for series in read_time_series(cohort)])


def build_design_matrix(cohort):
    columns = cohort.people[["label", "site", "age", "sex", "mean_fd", *cohort.confounds]]
    return sm.add_constant(pd.get_dummies(columns, drop_first=True).astype(float))


def find_components_naively(matrix):
    """Return the connected components as sets of edges, by breadth-first search."""
    unvisited, components = {tuple(edge) for edge in np.argwhere(np.triu(matrix, 1)).tolist()}, []
    while unvisited:
        edges = {unvisited.pop()}
        while adjacent := {e for e in unvisited if set(e) & {r for edge in edges for r in edge}}:
            edges, unvisited = edges | adjacent, unvisited - adjacent
        components.append(frozenset(edges))
    return components


@pytest.mark.slow
@pytest.mark.usefixtures("main_effects_only")
def test_contrast_matches_statsmodels(cohort):
    contrast, z = ns.contrast(cohort, networks=NETWORKS, permutations=99), compute_fisher_z(cohort)
    fits = [sm.OLS(edge, build_design_matrix(cohort)).fit(cov_type="HC3") for edge in z.T]
    assert contrast.design.degrees == fits[0].df_resid
    assert np.allclose(contrast.edges["t"], [fit.tvalues["label"] for fit in fits], atol=1e-4)
    d = [fit.params["label"] / np.sqrt(fit.scale) for fit in fits]
    assert np.allclose(contrast.edges["effect"], d, atol=1e-4)
    assert np.allclose(contrast.edges["p_fdr"], false_discovery_control(contrast.edges["p"]))
    assert (contrast.edges["p"] <= contrast.edges["p_fwe"]).all()

    names = NETWORKS["network"].replace("", "No network").to_numpy()
    pairs = ["".join(sorted(pair)) for pair in names[np.transpose(np.triu_indices(14, 1))]]
    means = pd.DataFrame(z.T).groupby(pairs).mean()
    assert len(contrast.networks) == len(means) == 9
    for row in contrast.networks.itertuples():
        fit = sm.OLS(means.loc[row.network_a + row.network_b], build_design_matrix(cohort)).fit(
            cov_type="HC3"
        )
        assert row.t == pytest.approx(fit.tvalues["label"], abs=1e-4)


@pytest.mark.usefixtures("main_effects_only")
def test_contrast_with_continuous_target(cohort):
    y = np.random.default_rng(0).normal(cohort.labels)
    scored = replace(assign_subject_columns(cohort, label=y), target=ContinuousTarget("score"))
    contrast = ns.contrast(scored, permutations=99)
    nuisance = build_design_matrix(scored).drop(columns="label")
    residuals = sm.OLS(y, nuisance).fit().resid
    r = [
        np.corrcoef(residuals, sm.OLS(edge, nuisance).fit().resid)[0, 1]
        for edge in compute_fisher_z(cohort).T
    ]
    assert np.allclose(contrast.edges["effect"], r, atol=1e-5)
    squares = np.zeros((14, 14))
    squares[np.triu_indices(14, 1)] = np.square(r)
    assert np.allclose(contrast.regions["effect"], np.sqrt((squares + squares.T).sum(0) / 13))


def test_components_match_naive_search(cohort):
    contrast, upper = (
        ns.contrast(cohort, permutations=99, edge_threshold=1.6),
        np.triu_indices(14, 1),
    )
    t, endpoints = np.zeros((14, 14)), np.transpose(upper)
    t[upper] = contrast.edges["t"]
    numbers = contrast.edges["component"].to_numpy()
    actual = [
        frozenset(map(tuple, endpoints[numbers == n].tolist()))
        for n in contrast.components.component
    ]
    assert len(actual) > 2
    assert set(actual) == {*find_components_naively(t > 1.6), *find_components_naively(t < -1.6)}
    assert contrast.components["edges"].tolist() == sorted(map(len, actual), reverse=True)

    draws = np.random.default_rng(0).normal(size=(30, 14, 14))
    row, edge = np.nonzero(np.abs(values := draws[:, *upper]) > 1.6)
    naive = [
        max(map(len, find_components_naively(t > 1.6) + find_components_naively(t < -1.6)))
        for t in draws
    ]
    assert (
        compute_max_component_sizes(row, values[row, edge] > 0, endpoints[edge].T, 30).tolist()
        == naive
    )


def test_contrast_is_independent_of_threads_and_blocks(cohort, monkeypatch):
    first = ns.contrast(cohort, permutations=600, jobs=1)
    monkeypatch.setattr(wild_bootstrap, "FORMS_PER_PRODUCT", 64)
    monkeypatch.setattr(tables, "MAX_BATCH_SIZE", 250)
    second = ns.contrast(cohort, permutations=600, jobs=2)
    for name in ("edges", "regions", "components"):
        pd.testing.assert_frame_equal(getattr(first, name), getattr(second, name), rtol=1e-3)


def test_contrast_recovers_planted_subnetwork():
    simulation = ns.Simulation(people=120, effect=0.8, confounding=0.5)
    contrast = ns.contrast(simulation.cohort(), permutations=499)
    planted = {str(region + 1) for region in simulation.planted}
    edges = contrast.edges
    is_planted = edges["region_a"].isin(planted) & edges["region_b"].isin(planted)
    assert edges["p_fwe"][is_planted].max() < min(0.01, edges["p_fwe"][~is_planted].min())
    assert (edges["component"][is_planted] == 1).all()
    assert (edges["sites_agreeing"][is_planted] == 4).all()
    assert contrast.components["p_fwe"][0] <= 0.01
    assert set(contrast.regions.query("p_fwe <= 0.05")["region"]) == planted


@pytest.mark.slow
@pytest.mark.usefixtures("main_effects_only")
def test_contrast_with_regions_missing_in_patients():
    cohort = make_small_cohort(people=150, effect=0, motion_effect=0.3, motion_confounding=1)
    series, incomplete_rows = read_time_series(cohort), np.flatnonzero(cohort.labels)[::2]
    for row in incomplete_rows:
        series[row][:, :2] = 0
    contrast = ns.contrast(replace_time_series(cohort, series), permutations=199)
    complete_cases = cohort.take(np.setdiff1d(np.arange(150), incomplete_rows))
    complete = ns.contrast(complete_cases, permutations=199).edges["t"][:25]
    assert contrast.edges["p_fwe"][:25].min() > 0.05
    assert np.allclose(contrast.edges["t"][:25], complete, atol=1e-4)
    assert contrast.edges["subject_count"].tolist() == [len(complete_cases)] * 25 + [150] * 66


@pytest.mark.slow
def test_permutation_importance_recovers_planted_regions():
    simulation = ns.Simulation(people=120, regions=18, effect=0.8)
    names = np.where(np.isin(range(18), simulation.planted), "planted", "rest")
    result = ns.evaluate(
        simulation.cohort(), folds=4, permutations=99, networks=pd.DataFrame({"network": names})
    )
    regions = result.importance("log-ridge").query("p_fwe <= 0.05")["region"]
    assert sorted(regions.astype(int) - 1) == simulation.planted.tolist()
    stored = result.interpretation.models["log-ridge"].importance["simulated"]
    assert [pair.p_fwe <= 0.05 for pair in stored.networks] == [True, False, False]
    edges = result.edge_importance("log-ridge")
    assert len(edges) == 153
    assert stored.networks[0].value == pytest.approx(edges["importance"].nlargest(3).mean())
