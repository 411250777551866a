"""Classes that lack equally many, but different, regions."""

import numpy as np
import pandas as pd

import neurosite as ns
from neurosite.quality.screening import compute_coverage_pattern


def build_cohort(seed, subject_count=120, region_count=18):
    """Return a cohort in which only the missing regions depend on the label."""
    rng = np.random.default_rng(seed)
    labels, loadings = np.arange(subject_count) % 2, rng.normal(0, 0.6, (4, region_count))
    scans = rng.normal(size=(subject_count, 100, 4)) @ loadings
    scans += rng.normal(size=scans.shape)
    for scan, label in zip(scans, labels, strict=True):
        start = 3 * (label ^ (rng.random() < 0.15))
        scan[:, start : start + 3] = 0
    table = pd.DataFrame({"label": labels, "age": rng.uniform(8, 40, subject_count)})
    table = table.assign(subject=[f"s{index}" for index in table.index], site=table.index % 3)
    return ns.cohort_from_arrays(list(scans), table, label_column="label")


def evaluate_cohort(seed):
    options = {"cv": 5, "jobs": 1, "baseline": False, "unseen_sites": False}
    return ns.evaluate(build_cohort(seed), **options).metrics["log-ridge"]


def test_evaluate_flags_classes_that_lack_different_regions():
    metrics = evaluate_cohort(seed=0)
    assert "coverage_pattern" in metrics.audit.flags
    assert not metrics.verdicts.adds_to_confounds


def test_coverage_pattern_is_constant_if_count_and_site_determine_it():
    sites, is_missing = np.arange(40) % 2, np.zeros((40, 8), dtype=bool)
    is_missing[:10, :3], is_missing[sites == 1, 5] = True, True
    assert not compute_coverage_pattern(is_missing, sites).any()
