"""Estimates and warnings for small sites, new sites, and regions that training never had."""

import numpy as np
import pytest
from helpers import make_outcome_cohort, make_small_cohort, read_time_series, replace_time_series

import neurosite as ns
from neurosite.analyses.sections.continuous import NEW_SITE_INTERVAL_NOTE
from neurosite.analyses.sections.methods import build_methods_section
from neurosite.targets.regression_metrics import compute_correlation


def test_correlation_of_small_site_is_not_clipped_to_one():
    y = np.array([20.6, 29.6, 23.8, 27.6, 26.1, 38.2, 32.4])
    scores = np.array([-0.56, 0.79, -0.35, 0.54, -0.22, 0.94, 0.36])
    folds = np.array([0, 0, 1, 1, 2, 2, 2])
    estimate = compute_correlation(y, scores, np.zeros(len(y), dtype=np.intp), folds)
    assert estimate.value == pytest.approx(np.corrcoef(y, scores)[0, 1])


@pytest.mark.slow
def test_region_absent_from_training_raises_no_shift():
    training, new = (make_small_cohort(regions=8, sample=sample) for sample in (0, 1))
    is_covered = np.arange(8) < 6
    scans = [
        [series + series.mean(axis=1, keepdims=True) * 3 for series in read_time_series(cohort)]
        for cohort in (training, new)
    ]
    model = ns.train(
        replace_time_series(training, [s * is_covered for s in scans[0]]), "svm", jobs=1
    )
    notes = ns.predict(model, replace_time_series(new, scans[1]), jobs=1)["note"]
    assert not notes.str.contains("shift").any()
    assert notes.str.contains("unlike").mean() < 0.1


def test_methods_describe_intervals_at_held_out_sites():
    cohort = make_outcome_cohort("number", sites=5, regions=6)
    result = ns.evaluate(cohort, cv="leave-site-out", baseline=False, jobs=1)
    assert NEW_SITE_INTERVAL_NOTE in repr(build_methods_section(result, {}))
