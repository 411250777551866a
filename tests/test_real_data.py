"""The figures that the docs report, on ABIDE."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import add_anatomy_table, read_time_series

import neurosite as ns
from neurosite.quality.summary import summarize_cohort

pytestmark = pytest.mark.slow
DUPLICATE_PAIRS = [["50279", "50286"], ["50578", "50602"]]


@pytest.fixture(scope="module")
def cc200(abide_views):
    return ns.load_cohort(abide_views["cc200"])


@pytest.mark.slow
def test_abide_cohort_and_subset_sizes(cc200):
    summary = summarize_cohort(cc200)
    assert (summary["counts"], len(summary["sites"])) == ([530, 505, 0], 17)
    assert (len(summary["missing_regions"]), max(summary["missing_regions"].values())) == (46, 118)
    assert [group["subjects"] for group in summary["repeated_scans"]] == DUPLICATE_PAIRS
    assert len(ns.screen(cc200, ns.Filters(min_volumes=100))) == 1009
    assert len(ns.screen(cc200, ns.Filters(max_fd=0.2))) == 884


@pytest.mark.slow
@pytest.mark.parametrize("view", ["ho", "aal"])
def test_duplicates_in_other_atlases(abide_views, view):
    cohort = ns.load_cohort(abide_views[view], abide_subset="all")
    duplicates = summarize_cohort(cohort)["repeated_scans"]
    assert [group["subjects"] for group in duplicates] == [*DUPLICATE_PAIRS, ["50805", "50808"]]


@pytest.mark.slow
def test_default_model_metrics(cc200):
    metrics = ns.evaluate(cc200, repeats=3, baseline=False).metrics["log-ridge"]
    assert metrics.accuracy.estimate >= 0.715
    assert metrics.pooled_auc.estimate >= 0.795
    assert 0.8 <= metrics.calibration.slope <= 1.25
    assert metrics.audit.explained_by_motion.share <= 0.05
    assert metrics.unseen_sites.accuracy.estimate >= 0.705
    assert metrics.unseen_sites.pooled_auc.estimate >= 0.774


@pytest.mark.slow
def test_default_model_metrics_with_two_views(abide_views):
    cohort = ns.load_cohort([abide_views["cc200"], abide_views["ho"]])
    metrics = ns.evaluate(cohort, repeats=5, baseline=False).metrics["log-ridge"]
    assert metrics.pooled_auc.estimate >= 0.804
    assert metrics.unseen_sites.pooled_auc.estimate >= 0.783


@pytest.mark.slow
def test_tables_improve_auc_and_noise_is_harmless(abide_views):
    if not (tables := Path(os.environ.get("NEUROSITE_SAMPLES", ""), "freesurfer")).is_dir():
        pytest.skip("NEUROSITE_SAMPLES does not name a directory with FreeSurfer's tables")
    scans = [abide_views["cc200"], abide_views["ho"]]
    cohort = ns.load_cohort(scans, features=tables, predictor=["age", "sex", "fiq"])
    table = cohort.tables["freesurfer"]
    assert (table.shape, table.isna().sum().sum()) == ((1035, 263), 48)  # 16 absent parcels
    brain, both = ns.evaluate(cohort, repeats=5, baseline=False).metrics.values()
    assert brain.pooled_auc.estimate >= 0.809
    assert both.pooled_auc.estimate >= 0.814
    assert both.unseen_sites.pooled_auc.estimate >= 0.792
    scans_only = replace(cohort, tables={}, predictors=())
    runs = (
        ns.evaluate(c, baseline=False)
        for c in (scans_only, add_anatomy_table(scans_only, 0, columns=300))
    )
    without, noisy = (run.metrics["log-ridge"].pooled_auc.estimate for run in runs)
    assert without - noisy < 0.003


@pytest.mark.slow
def test_split_halves_share_a_group(cc200):
    scans = read_time_series(cc200.take(np.flatnonzero(cc200.sites == "NYU")[:80]))
    cohort = ns.cohort_from_arrays([half for s in scans for half in np.array_split(s, 2)])
    assert ns.screen(cohort).people["group"].tolist() == (np.arange(160) // 2 * 2).tolist()


@pytest.mark.slow
def test_positive_rate_on_controls_from_another_pipeline(cc200):
    if not (samples := Path(os.environ.get("NEUROSITE_SAMPLES", ""), "cni")).is_dir():
        pytest.skip("NEUROSITE_SAMPLES does not name a directory with the CNI cohort")
    table, scans = pd.read_csv(samples / "participants.csv"), np.load(samples / "cc200.npz")
    controls = [scans[name].astype(float) for name in table["Subj"][table["DX"] == "Control"]]
    cohort = ns.cohort_from_arrays(controls, orientation="time-by-region")
    assert ns.train(cc200).predict(cohort)["predicted"].mean() <= 0.48


@pytest.mark.slow
def test_heinsfeld_auc_with_global_signal(abide_views):
    result = ns.evaluate(ns.load_cohort(abide_views["ho"]), "heinsfeld", folds=2, jobs=1)
    assert result.metrics["heinsfeld"]["auc"]["estimate"] > 0.65
