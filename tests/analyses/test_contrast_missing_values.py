"""`contrast` and `export` with missing covariates and edges, and with nonlinear confounding."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import assign_subject_columns, make_small_cohort, read_time_series, replace_time_series

import neurosite as ns

BENCHMARK = runpy.run_path(Path(__file__).parents[2] / "benchmarks/error_control.py")
RELEASED = Path(__file__).parents[1] / "released/0.3.0"
NETWORKS = pd.DataFrame({"network": [*"AABBBBBBCCCCCC"]})


@pytest.fixture(scope="module")
def cohort():
    return make_small_cohort(people=90, effect=0)


def build_matrix_cohort():
    """Edge 8--9 is NaN in three quarters of the patients, and there is no effect."""
    rng, rows = np.random.default_rng(0), np.arange(72)
    scans = rng.normal(size=(72, 80, 10)) + 0.8 * rng.normal(size=(72, 80, 1))
    matrices, labels = np.array([np.corrcoef(scan.T) for scan in scans]), rows // 3 % 2
    is_missing = (labels == 1) & (rows % 4 > 0)
    matrices[is_missing, 7, 8] = matrices[is_missing, 8, 7] = np.nan
    table = pd.DataFrame({"site": rows % 3, "label": labels})
    return ns.cohort_from_arrays(list(matrices), table), is_missing


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in BENCHMARK["SCENARIOS"] if "confound" in name])
def test_contrast_with_confounding_has_uniform_p_values(name):
    runs = [BENCHMARK["SCENARIOS"][name](seed) for seed in range(10)]
    assert np.mean([run.edges["p"] <= 0.05 for run in runs]) < 0.08


@pytest.mark.parametrize(("shape", "term"), [("U", "age (spline)"), ("sex", "age × sex")])
def test_contrast_selects_confounding_term(shape, term):
    contrast = BENCHMARK["simulate_confounding"](0, shape)
    assert term in contrast.design.adjustment.terms
    assert contrast.edges["p_fwe"].min() > 0.01


@pytest.mark.slow
def test_contrast_with_missing_ages_uses_complete_cases(cohort, tmp_path):
    is_missing = (np.arange(90) % 7 == 0) | (cohort.sites == cohort.sites[0])
    incomplete = assign_subject_columns(cohort, age=cohort.people["age"].mask(is_missing))
    contrast = ns.contrast(incomplete, permutations=99)
    expected = ns.contrast(cohort.take(np.flatnonzero(~is_missing)), permutations=99)
    pd.testing.assert_frame_equal(contrast.edges, expected.edges)
    assert [(item.subject, item.reason) for item in contrast.design.exclusions] == [
        (subject, "missing covariate: age") for subject in cohort.subjects[is_missing]
    ]
    page = ns.write_report(contrast, tmp_path).read_text(encoding="utf-8")
    assert f"We excluded {is_missing.sum()} " in page
    assert "site mean was imputed" not in page


def test_contrast_with_rarely_recorded_covariate(cohort, tmp_path):
    sparse = assign_subject_columns(cohort, age=cohort.people["age"].where(np.arange(90) < 6))
    contrast = ns.contrast(sparse, permutations=19)
    assert (contrast.design.cohort.people, contrast.design.adjustment.omitted) == (90, {"age": 6})
    page = ns.write_report(contrast, tmp_path).read_text(encoding="utf-8")
    assert "too few values to adjust for age (recorded for 6)" in page
    with pytest.raises(ns.NeurositeError, match=r"84 more were excluded .*: age"):
        ns.contrast(replace(sparse, confounds=("age",)), permutations=19)


def test_contrast_with_missing_matrix_edge():
    cohort, is_missing = build_matrix_cohort()
    edges = ns.contrast(cohort, permutations=199).edges.set_index(["region_a", "region_b"])
    assert edges["subject_count"]["8", "9"] == 72 - is_missing.sum()
    assert (edges["subject_count"] == 72).sum() == 44
    assert edges["p_fwe"].min() > 0.05


@pytest.mark.slow
def test_contrast_with_untestable_regions(cohort, tmp_path):
    series = read_time_series(cohort)
    for row in np.flatnonzero(cohort.labels)[3:]:
        series[row][:, :2] = 0
    contrast = ns.contrast(
        replace_time_series(cohort, series), networks=NETWORKS, permutations=99, out=tmp_path
    )
    stored = ns.load_contrast(tmp_path)
    for name, untested_count in {"edges": 25, "regions": 2, "networks": 3}.items():
        table = getattr(stored, name)
        pd.testing.assert_frame_equal(table, getattr(contrast, name), check_dtype=False)
        is_blank = table[["effect", "t", "p", "p_fdr", "p_fwe"]].isna()
        assert is_blank[:untested_count].all(axis=None)
        assert not is_blank[untested_count:].any(axis=None)
        assert stored.summary()["tested"][name] == len(table) - untested_count
    page = ns.write_report(stored).read_text(encoding="utf-8")
    assert "Too few participants remained to test 25 edges" in page


def test_contrast_of_log_connectomes_adjusts_for_scan_length():
    contrast = BENCHMARK["simulate_short_scans"](0, "log", max_volume_count=120)
    assert list(contrast.design.nuisance) == ["scan length"]
    assert contrast.networks["p_fwe"].min() > 0.05


def test_report_of_released_contrast_describes_permutations(tmp_path):
    contrast = ns.load_contrast(min(RELEASED.glob("*/contrast.json")).parent)
    page = ns.write_report(contrast, tmp_path).read_text(encoding="utf-8")
    assert "Freedman and Lane 1983" in page
    assert "HC3" not in page


@pytest.mark.parametrize("suffix", ["parquet", "csv", "npz", "mat"])
@pytest.mark.parametrize("options", [{}, {"connectome": "log"}, {"harmonize": "combat"}], ids=str)
def test_export_keeps_missing_matrix_edge(tmp_path, suffix, options):
    cohort, is_missing = build_matrix_cohort()
    path = ns.export(cohort, tmp_path / f"edges.{suffix}", **options)
    for edges in (ns.connectomes(cohort, **options), ns.connectomes(ns.load_cohort(path))):
        assert edges.pop("8--9").isna().tolist() == is_missing.tolist()
        assert edges.notna().all(axis=None)
