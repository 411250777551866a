"""Exported connectomes, as read by other libraries and by `load_cohort`."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import make_small_cohort, read_time_series, run_cli_subprocess, write_cohort
from scipy.io import loadmat

import neurosite as ns

FORMATS = ["parquet", "csv", "npz", "mat"]
REGIONS = [
    "=Insula, L",
    "(Amygdala-R)",
    "7Networks_LH_Vis_10",
    "7Networks_LH_Vis_2",
    "é",
    "12",
    "3",
]


@pytest.fixture(scope="module")
def cohort():
    simulated = make_small_cohort(regions=7, site_effect=0.5)
    series = read_time_series(simulated)
    series[3][:, 2] = 0
    table = simulated.people[["site", "age", "mean_fd"]].assign(
        ID=[f"{n:03d}" for n in range(48)],
        Group=np.where(simulated.labels, "Schizophrénie", "B"),
        sex=["M", "F", ""] * 16,
        family=[f"f{n // 2}" for n in range(48)],
        **{"ADOS total": [3, -9999] * 24, "note": ["=1+1", 'a "b",\nc'] * 24, "edges": "x"},
    )
    return ns.cohort_from_arrays(series, table, regions=REGIONS, positive="Schizophrénie")


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    "options",
    [{}, {"connectome": "fisher-z"}, {"connectome": "log"}, {"harmonize": "combat"}],
    ids=str,
)
def test_export_round_trip(cohort, tmp_path, suffix, options):
    (tmp_path / "participants.tsv").write_text("participant_id\tgroup\nsomeone else\t1\n")
    reloaded = ns.load_cohort(ns.export(cohort, tmp_path / f"edges.{suffix}", **options))
    assert reloaded.views[0].regions == tuple(REGIONS)
    assert reloaded.classes == cohort.classes
    columns = ["subject", "site", "label", "age", "sex", "mean_fd", "family"]
    pd.testing.assert_frame_equal(reloaded.people[columns], cohort.people[columns])
    assert reloaded.table["note"][0] == "=1+1"
    kind = "fisher-z" if "fisher-z" in options.values() else "pearson"
    pd.testing.assert_frame_equal(
        ns.connectomes(reloaded, connectome=kind), ns.connectomes(cohort, **options), atol=1e-6
    )
    assert any("would leak" in note for note in reloaded.notes) == ("harmonize" in options)
    assert any("holds log" in note for note in reloaded.notes) == ("log" in options.values())


def test_export_is_readable_by_other_libraries(cohort, tmp_path):
    paths = {suffix: ns.export(cohort, tmp_path / f"edges.{suffix}") for suffix in FORMATS}
    expected = np.corrcoef(cohort.views[0].scans[0].read()[0].T)[np.triu_indices(7, 1)]
    table, arrays = pd.read_parquet(paths["parquet"]), np.load(paths["npz"])
    matlab, text = loadmat(paths["mat"], squeeze_me=True), pd.read_csv(paths["csv"])
    for values in (table.iloc[:, -21:], text.iloc[:, -21:], arrays["edges"], matlab["edges"]):
        assert np.allclose(np.asarray(values)[0], expected, atol=1e-6)
        assert np.isnan(np.asarray(values)).sum() == 6
    assert table["subject"][7] == arrays["subject"][7] == matlab["subject"][7] == "007"
    assert table.columns[-1] == arrays["edge_names"][-1] == matlab["edge_names"][-1] == "12--3"
    assert np.array_equal(matlab["ADOS_total"][:2], [3, np.nan], equal_nan=True)
    assert '"=' not in paths["csv"].read_text()


def test_connectomes_with_combat(cohort, caplog):
    def compute_site_std(edges):
        return edges.groupby(cohort.sites).mean().std().mean()

    with caplog.at_level(logging.WARNING, "neurosite"):
        assert compute_site_std(
            ns.connectomes(cohort, harmonize="combat")
        ) < 0.2 * compute_site_std(ns.connectomes(cohort))
        assert "would leak" in caplog.text
        ns.feature_matrix(cohort, ns.Harmonized("svm"))
        assert "not harmonised" in caplog.text


@pytest.mark.parametrize("suffix", FORMATS)
def test_load_cohort_selects_exported_view(cohort, tmp_path, suffix):
    other = replace(make_small_cohort(regions=5).views[0], name="small")
    path = ns.export(replace(cohort, views=(*cohort.views, other)), tmp_path / f"both.{suffix}")
    with pytest.raises(ns.NeurositeError, match="`variable='small'`"):
        ns.load_cohort(path)
    assert ns.load_cohort(path, variable="small").region_counts == (5,)
    path.write_bytes(path.read_bytes()[:-700])
    with pytest.raises(ns.NeurositeError, match=f"both.{suffix}"):
        ns.load_cohort(path, variable="small")


@pytest.mark.slow
def test_export_command_without_labels_keeps_inputs(tmp_path):
    data = write_cohort(make_small_cohort(), tmp_path / "data", table=False)
    process = run_cli_subprocess("export", data, "--out", data / "all.csv")
    assert process.returncode == 0, process.stderr
    assert len(ns.load_cohort(data / "all.csv", labels="optional")) == 48
    assert len(ns.load_cohort(data, labels="optional")) == 48
    for out, overwrite, message in [
        ("all.csv", False, "exists"),
        ("all.csv", True, "is an input"),
        ("all.xlsx", False, r"one of: \.parquet"),
    ]:
        with pytest.raises(ns.NeurositeError, match=message):
            ns.export(data / "all.csv", data / out, overwrite=overwrite)


@pytest.mark.parametrize("name", ns.MODELS)
def test_feature_names_are_unique(name):
    cohort = make_small_cohort()
    names = ns.feature_names(cohort, name)
    assert len(set(names)) == len(names) == ns.feature_matrix(cohort, name).shape[1]
