"""Folds within a training set, for tuning, calibration and early stopping."""

from collections.abc import Callable, Iterator

import numpy as np

from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.splits.folds import find_training_rows, make_stratified_folds, resolve_site_groups
from neurosite.support.arrays import Floats, Indices

CALIBRATION_FOLD_COUNT = 5


def iter_inner_folds(
    sample: SubjectMetadata, fold_count: int, rng: np.random.Generator, *, whole_sites: bool = False
) -> Iterator[tuple[Indices, Indices]]:
    """Yield training and validation rows, skipping folds whose training target is degenerate."""
    strata = sample.target.assign_strata(sample.y, sample.site)
    units = resolve_site_groups(sample.site, sample.groups) if whole_sites else sample.groups
    for test in make_stratified_folds(strata, sample.site, units, fold_count, rng):
        train = find_training_rows(test, sample.groups)
        if not sample.target.find_degeneracy(sample.y[train]):
            yield train, test


def compute_held_out_scores(
    sample: SubjectMetadata,
    score: Callable[[Indices, Indices], Floats],
    fold_count: int,
    rng: np.random.Generator,
) -> Floats:
    """Return each row's `score(train, test)` over inner folds; 0 in a skipped fold."""
    scores = np.zeros((len(sample), *sample.target.score_shape))
    for train, test in iter_inner_folds(sample, fold_count, rng):
        scores[test] = score(train, test)
    return scores
