"""Prediction intervals and shift warnings at training sites and at new sites."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import assign_subject_columns, make_fast_model, make_outcome_data
from released import store
from scipy.special import ndtr
from site_intervals import SITE_OFFSETS, measure_coverage, simulate_cohort

import neurosite as ns
from neurosite.execution.new_sites import assign_site_folds
from neurosite.targets.calibration import UNCALIBRATED_NOTE, compute_new_site_margin
from neurosite.targets.continuous import widen_intervals

OFFSETS = SITE_OFFSETS["scans and target"]
LEAVE_SITE_OUT = {"cv": "leave-site-out", "baseline": False, "jobs": 1}


def build_cohort(site_count, seed=0, prefix="site", subject_count=80):
    return simulate_cohort(np.random.default_rng(seed), site_count, subject_count, OFFSETS, prefix)


def get_widths(predictions):
    return (predictions["high"] - predictions["low"]).to_numpy()


def test_widen_intervals_never_narrows():
    distribution = np.array([[-1.0, 3.0, 0.5]] * 2)
    widened = widen_intervals(distribution, np.zeros(2), np.array([True, False]), 2.0)
    assert widened.tolist() == [[-2, 3, 0.5], [-1, 3, 0.5]]


def test_assign_site_folds_keeps_sites_whole_and_balances_sizes():
    sites = np.repeat(list("abcdef"), [30, 10, 10, 10, 20, 30])
    folds = assign_site_folds(sites)
    assert (pd.Series(folds).groupby(sites).nunique() == 1).all()
    assert sorted(np.bincount(folds)) == [20, 30, 30, 30]


@pytest.mark.parametrize("site_count", [3, 6, 20])
@pytest.mark.parametrize("site_std", [0, 1, 2])
def test_compute_new_site_margin_covers_random_offsets(site_count, site_std):
    rng, sites, coverages = np.random.default_rng(0), np.repeat(range(site_count), 25), []
    for _ in range(300):
        y = site_std * rng.normal(size=site_count)[sites] + rng.normal(size=len(sites))
        means_of_others = (y.sum() - np.bincount(sites, y)) / (len(y) - 25)
        margin = compute_new_site_margin(y - means_of_others[sites], sites)
        ends = (y.mean() + np.array([-margin, margin])) / np.hypot(1, site_std)
        coverages.append(np.diff(ndtr(ends)))
    assert np.mean(coverages) == pytest.approx(0.9, abs=0.025)


@pytest.mark.slow
@pytest.mark.parametrize("site_count", [3, 12])
def test_predict_covers_new_sites(site_count):
    means = pd.DataFrame(measure_coverage(seed, site_count, OFFSETS) for seed in range(15)).mean()
    assert 0.85 < means["new-site interval"] < 0.96
    assert means["training-site interval"] < means["new-site interval"] - 0.03


@pytest.mark.slow
def test_predict_keeps_intervals_of_training_sites(tmp_path):
    ns.train(build_cohort(4), jobs=1).save(tmp_path / "model")
    model, cohort = ns.load_model(tmp_path / "model"), build_cohort(4, seed=1)
    cohort = assign_subject_columns(
        cohort, site=np.resize(["SITE0", "site1", "other", "unknown"], 80)
    )
    below, above = model.card.curve[2:]
    expected = np.resize([above - below] * 2 + [2 * model.card.new_site_margin] * 2, 80)
    for table in (model.predict(cohort), model.validate(cohort).predictions):
        np.testing.assert_allclose(get_widths(table), expected)
    assert not model.predict(cohort)["note"].str.contains("90%").any()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["svm", "confounds", pytest.param("mlp", marks=pytest.mark.slow)])
def test_train_calibrates_any_model_for_new_sites(name):
    cohort, model = build_cohort(4), make_fast_model(name)
    model = model.with_settings(calibrate=False) if name == "mlp" else model
    margin = ns.train(cohort, model, jobs=1).card.new_site_margin
    assert cohort.labels.std() < margin < 6 * cohort.labels.std()


@pytest.mark.slow
def test_leave_site_out_intervals_ignore_test_outcomes():
    cohort = build_cohort(4)
    changed = assign_subject_columns(cohort, label=cohort.labels + 50 * (cohort.sites == "site0"))
    first, second = (ns.evaluate(c, **LEAVE_SITE_OUT).predictions for c in (cohort, changed))
    is_tested, columns = first["site"] == "site0", ["prediction", "low", "high"]
    pd.testing.assert_frame_equal(first[is_tested][columns], second[is_tested][columns])
    assert (get_widths(second) > 5 * get_widths(first))[~is_tested].all()
    np.testing.assert_allclose(first["low"] + first["high"], 2 * first["prediction"], atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("site_count", [1, 2])
def test_new_site_note_with_too_few_sites(site_count):
    model = ns.train(build_cohort(site_count), jobs=1)
    new_cohort = build_cohort(1, seed=1, prefix="new")
    assert model.predict(new_cohort)["note"].str.contains("may cover less than 90%").all()
    assert UNCALIBRATED_NOTE in model.validate(new_cohort).run.validation.cautions.values()
    assert not model.predict(build_cohort(1, seed=1))["note"].str.contains("90%").any()
    result = ns.evaluate(build_cohort(site_count + 1), **LEAVE_SITE_OUT)
    assert UNCALIBRATED_NOTE in result.run.models["log-ridge"].notes


def test_released_model_keeps_intervals_at_new_sites(tmp_path):
    path = Path(store.__file__).parent / "0.3.0/models/log-ridge-continuous.model"
    cohort = store.build_cohort(store.CohortSpec("continuous"), tmp_path, seed=1)
    actual = ns.predict(path, assign_subject_columns(cohort, site="other"), jobs=1)
    expected = pd.read_csv(path.with_suffix(".csv")).query("form == 'complete'")
    np.testing.assert_allclose(actual[["low", "high"]], expected[["low", "high"]], rtol=1e-5)
    assert actual["note"].str.contains("may cover less than 90%").all()


def build_cohort_with_site_means(seed, level_shift=0.0):
    """Return three sites whose mean outcomes, and so mean scores, differ widely."""
    scans, table = make_outcome_data("number", people=180, seed=seed)
    table["outcome"] += 60 * (np.arange(180) % 3)
    scans[:, :, 6:] += level_shift * np.random.default_rng(seed).normal(size=(180, 60, 1))
    return ns.cohort_from_arrays(scans, table, target="outcome")


@pytest.fixture(scope="module")
def model_with_site_means():
    return ns.train(build_cohort_with_site_means(0), jobs=1)


def count_shift_notes(model, cohort):
    return model.predict(cohort, jobs=1)["note"].str.contains("shift").sum()


@pytest.mark.slow
def test_predict_flags_no_shift_at_training_sites(model_with_site_means):
    model, cohort = model_with_site_means, build_cohort_with_site_means(1)
    assert count_shift_notes(model, cohort) == 0
    assert (
        count_shift_notes(model, assign_subject_columns(cohort, site=np.char.upper(cohort.sites)))
        == 0
    )
    assert (
        count_shift_notes(
            model, assign_subject_columns(cohort, site=np.char.add(cohort.sites, "b"))
        )
        == 0
    )
    assert not any(s.is_shifted for s in model.validate(cohort).run.validation.shifts.values())
    # Against the cohort's mean alone, the outer sites would be flagged.
    card = replace(model.card, scores=replace(model.card.scores, sites=None, within_site_sd=None))
    assert count_shift_notes(replace(model, card=card), cohort) == 120


@pytest.mark.parametrize("site", ["site0", "other"])
def test_predict_flags_real_shift(site, model_with_site_means):
    cohort = build_cohort_with_site_means(1, level_shift=2.0)
    cohort = assign_subject_columns(cohort.take(cohort.sites == "site0"), site=site)
    assert count_shift_notes(model_with_site_means, cohort) == len(cohort)
    assert model_with_site_means.validate(cohort).run.validation.shifts[site].scores_shifted
