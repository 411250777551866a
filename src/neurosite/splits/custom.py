"""Folds from a user's scikit-learn splitter."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import LeaveOneGroupOut, LeavePGroupsOut, check_cv

from neurosite.cohort.cohort import Cohort
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.splits.outer import (
    KFOLD,
    WITHIN_SITE,
    Splits,
    Splitter,
    infer_cv_kind,
    validate_split,
)
from neurosite.splits.splitters import SiteSplitter
from neurosite.support.errors import NeurositeError


def make_custom_splits(
    cohort: Cohort, cv: Splitter, groups: str | ArrayLike | None = None
) -> Splits:
    """Return the folds of `cv`, without training rows from the groups that each fold tests.

    A new repeat begins at the first fold that tests a subject again.
    """
    sample, rows = SubjectMetadata.from_cohort(cohort), np.arange(len(cohort))
    if groups is None:
        groups = "site" if isinstance(cv, LeaveOneGroupOut | LeavePGroupsOut) else "group"
    try:
        if isinstance(groups, str):
            groups = (cohort.people if groups in cohort.people else cohort.table)[groups]
        site_params = {"site": sample.site} if isinstance(cv, SiteSplitter) else {}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            pairs = check_cv(cv).split(rows[:, None], sample.y, np.asarray(groups), **site_params)
            trains, tests = zip(*((rows[train], rows[test]) for train, test in pairs), strict=True)
    except (ValueError, LookupError, TypeError) as error:
        raise NeurositeError(
            f"`cv` and `groups` cannot split these {len(rows)} participants: {error!r}."
        ) from error

    splits, repeat, repeat_tests = [], 0, list[np.ndarray]()
    for train, test in zip(trains, tests, strict=True):
        if any(np.isin(test, previous).any() for previous in repeat_tests):
            repeat, repeat_tests = repeat + 1, []
        train = train[~np.isin(sample.groups[train], sample.groups[test])]
        splits.append(
            validate_split(sample, repeat, len(repeat_tests), np.sort(train), np.unique(test))
        )
        repeat_tests.append(test)
    kind = infer_cv_kind(list(tests), sample.site)
    if kind == WITHIN_SITE and any(len(set(sample.site[train])) > 1 for train in trains):
        kind = KFOLD
    return Splits(kind, tuple(splits), is_user_defined=True)
