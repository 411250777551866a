import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import make_small_cohort, read_time_series, replace_time_series, write_cohort
from hypothesis import given, settings, strategies as st
from scipy import linalg, stats
from sklearn.covariance import ledoit_wolf
from sklearn.preprocessing import scale

import neurosite as ns
from neurosite.cohort import cohort as cohort_module
from neurosite.features.edges import to_edges, to_matrices
from neurosite.features.matrix_logarithm import compute_series_logarithm
from neurosite.features.scan_data import ScanData
from neurosite.features.scan_features import COVERAGE, PEARSON, Feature
from neurosite.features.store import FeatureStore


class StubScan:
    def __init__(self, *runs):
        self.runs = cohort_module.ScanRuns(runs)

    def compute_fingerprint(self):
        return ""

    def read(self):
        return self.runs


def compute_feature(feature, *runs, kind="series"):
    return feature.compute(ScanData(StubScan(*runs), kind))


def simulate_series(volumes=40, regions=7, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(volumes, regions)) @ rng.normal(size=(regions, regions))


@pytest.mark.slow
@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(10, 60), st.integers(3, 30), st.integers(0, 999))
def test_extractors_match_definitions(volumes, regions, seed):
    scan = simulate_series(volumes, regions, seed) + 10_000
    correlation = np.corrcoef(scan.T)
    shrunk = 0.7 * correlation + 0.3 * np.eye(regions)
    precision = np.linalg.inv(shrunk)
    expected = {
        PEARSON: correlation,
        Feature("log", 0.3): linalg.logm(shrunk),
        Feature("partial", 0.3): -precision / np.sqrt(np.outer(*[np.diag(precision)] * 2)),
        Feature("ledoit-wolf"): ledoit_wolf(scale(scan))[0],
    }
    for feature, matrix in expected.items():
        upper = matrix[np.triu_indices(regions, 1)]
        np.testing.assert_allclose(
            compute_feature(feature, scan), upper, atol=2e-5, err_msg=feature.kind
        )


@pytest.mark.parametrize("decimals", [0, 6])
def test_spearman_matches_scipy(decimals):
    scan = simulate_series().round(decimals)
    expected = to_edges(stats.spearmanr(scan).statistic)
    np.testing.assert_allclose(compute_feature(Feature("spearman"), scan), expected, atol=1e-6)


@pytest.mark.parametrize("shrinkage", [0.2, 0.5, 0.99])
@pytest.mark.parametrize(("volumes", "shared_weight"), [(30, 0), (300, 0), (100, 5)])
@pytest.mark.parametrize("regions", [33, 70, 150])
def test_series_logarithm_matches_scipy(regions, volumes, shared_weight, shrinkage):
    scan = simulate_series(volumes, regions) + shared_weight * simulate_series(volumes, 1)
    correlation = np.corrcoef(scan.T).astype(np.float32)
    shrunk = (1 - shrinkage) * correlation.astype(float) + shrinkage * np.eye(regions)
    actual, expected = compute_series_logarithm(correlation, shrinkage), linalg.logm(shrunk)
    np.testing.assert_allclose(to_edges(actual), to_edges(expected), atol=5e-6)
    np.testing.assert_allclose(actual, expected, atol=1e-5 if regions <= 70 else 3e-5)


def test_series_logarithm_not_applicable():
    correlation = np.corrcoef(simulate_series(30, 70).T).astype(np.float32)
    assert compute_series_logarithm(correlation.round(1), 0.5) is None
    assert compute_series_logarithm(correlation, 1e-4) is None


def test_scan_data_concurrent_reads():
    barrier = threading.Barrier(2, timeout=60)

    class BlockingScan(StubScan):
        def read(self):
            barrier.wait()
            return self.runs

    with ThreadPoolExecutor(2) as pool:
        sources = [ScanData(BlockingScan(simulate_series()), "series") for _ in range(2)]
        actual = list(pool.map(PEARSON.compute, sources))
    np.testing.assert_array_equal(*actual)


def test_to_matrices_inverts_to_edges():
    matrix = np.corrcoef(simulate_series().T)
    np.testing.assert_allclose(to_matrices(to_edges(matrix)), matrix)


@pytest.mark.parametrize("constant", [0, 0.1, 7014.17, np.nan])
@pytest.mark.parametrize("kind", ["pearson", "spearman", "log", "partial", "ledoit-wolf"])
def test_flat_region_keeps_its_index_and_has_nan_edges(kind, constant):
    scan = simulate_series()
    scan[:, 2] = constant
    matrix = to_matrices(compute_feature(Feature.from_connectome(kind), scan), 0)
    assert np.isnan(np.delete(matrix[2], 2)).all()
    assert np.isnan(matrix).sum() == 2 * (len(matrix) - 1)
    assert compute_feature(COVERAGE, scan).tolist() == [40, 0, 0, 0, 1, 0, 0, 0, 0]


def test_pearson_pools_runs_by_length():
    short, long = simulate_series(20, seed=1), 5 * simulate_series(60, seed=2) + 100
    expected = (np.corrcoef(short.T) + 3 * np.corrcoef(long.T)) / 4
    expected[0] = np.corrcoef(long.T)[0]
    short[:, 0] = np.nan
    np.testing.assert_allclose(compute_feature(PEARSON, short, long), to_edges(expected), atol=1e-6)


def test_logarithm_of_indefinite_matrix_is_finite():
    matrix = np.array([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]])
    assert np.isfinite(compute_feature(Feature("log", 0.01), matrix, kind="matrix")).all()


def load_log_edges(directory, shrinkage=0.5, cache=True):
    cohort = ns.load_cohort(directory, cache=cache)
    return ns.feature_matrix(cohort, ns.make_model("log-ridge", shrinkage=shrinkage), cache=cache)


@pytest.mark.slow
def test_cache_with_modified_files_and_corrupt_entries(tmp_path, monkeypatch):
    directory = write_cohort(make_small_cohort(people=8), tmp_path / "data")
    monkeypatch.setenv("NEUROSITE_CACHE", str(tmp_path / "cache"))
    expected = load_log_edges(directory, cache=False)
    assert not (tmp_path / "cache").exists()
    np.testing.assert_array_equal(load_log_edges(directory), expected)
    with monkeypatch.context() as patch:
        patch.delattr(Feature, "compute")
        np.testing.assert_array_equal(load_log_edges(directory), expected)
    assert not np.allclose(load_log_edges(directory, shrinkage=0.2), expected)

    path = directory / "sub-001.tsv"
    original_stat = path.stat()
    path.write_text(path.read_text().replace("0.5", "9.5"))  # the same size and, below, time
    os.utime(path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    entries = list((tmp_path / "cache").glob("*/*log-0.5/*"))
    assert len(entries) == 8
    for entry in entries[::2]:
        entry.write_bytes(entry.read_bytes()[::-1])
    changed = load_log_edges(directory)
    np.testing.assert_array_equal(changed, load_log_edges(directory, cache=False))
    assert (changed != expected).any(axis=1).tolist() == [True] + [False] * 7


def test_cache_warns_if_unwritable(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NEUROSITE_CACHE", str(tmp_path / "file"))
    assert len(make_small_cohort(people=8)) == 8
    assert "Cannot write to the cache" in caplog.text


def test_feature_matrix_concatenates_views():
    cohort = make_small_cohort(people=8)
    scans = read_time_series(cohort)
    X = ns.feature_matrix(
        replace_time_series(cohort, scans, [s[:, :4] for s in scans]), ns.make_model("svm")
    )
    assert X.dtype == np.float32
    np.testing.assert_allclose(X[3, 91:], to_edges(np.corrcoef(scans[3][:, :4].T)), atol=1e-6)


def test_gram_cache_depends_on_scan_order(tmp_path, monkeypatch):
    monkeypatch.setenv("NEUROSITE_CACHE", str(tmp_path))
    monkeypatch.setattr("neurosite.features.store.MIN_CACHED_SUBJECTS", 0)
    for rows in (range(12), range(12), range(11, -1, -1)):
        (view,) = ns.simulate(people=12).take(rows).views
        edges = FeatureStore().get_values(view, PEARSON)
        np.testing.assert_allclose(
            FeatureStore().get_gram_matrix(view, PEARSON), edges @ edges.T, rtol=1e-5
        )
    assert len(list(tmp_path.glob("*/gram-*/*"))) == 2
