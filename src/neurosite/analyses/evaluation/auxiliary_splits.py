"""Make the splits that an evaluation adds to its cross-validation folds."""

from functools import reduce

import numpy as np

from neurosite.cohort.cohort import Cohort
from neurosite.splits.outer import KFOLD, LEAVE_SITE_OUT, Split, Splits, make_splits
from neurosite.support.errors import NeurositeError

MAX_SITE_FOLDS = 20
MIN_HALF_CLASS_SIZE = 5  # of each class


def make_unseen_site_splits(cohort: Cohort, main_splits: Splits) -> tuple[Split, ...]:
    """Return at most `MAX_SITE_FOLDS` folds of whole sites, if `main_splits` is a full k-fold."""
    if main_splits.kind != KFOLD or main_splits.find_untested_subjects(cohort):
        return ()
    try:
        site_splits = make_splits(cohort, LEAVE_SITE_OUT).folds
    except NeurositeError:  # one site, or one that holds all of a class
        return ()
    site_groups = [
        site_splits[fold::MAX_SITE_FOLDS] for fold in range(min(len(site_splits), MAX_SITE_FOLDS))
    ]
    splits = [
        Split(
            0,
            fold,
            reduce(np.intersect1d, (split.train for split in group)),
            reduce(np.union1d, (split.test for split in group)),
        )
        for fold, group in enumerate(site_groups)
    ]
    is_degenerate = any(
        cohort.target.find_degeneracy(cohort.labels[split.train]) for split in splits
    )
    return () if is_degenerate else tuple(splits)


def make_half_splits(cohort: Cohort, seed: int) -> tuple[Split, ...]:
    """Return two disjoint training sets, or none if either is too small."""
    try:
        halves = make_splits(cohort, KFOLD, 2, seed=seed).folds
    except NeurositeError:
        return ()
    strata = cohort.target.assign_strata(cohort.labels, cohort.sites)
    min_class_size = min(np.bincount(strata[half.train]).min() for half in halves)
    return halves if len(halves) == 2 and min_class_size >= MIN_HALF_CLASS_SIZE else ()
