"""The folds of an evaluation."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from neurosite.cohort.cohort import Cohort
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.splits.folds import (
    DEFAULT_FOLD_COUNT,
    MIN_STRATUM_SIZE,
    WITHIN_SITE_FOLD_COUNT,
    find_training_rows,
    group_indices,
    make_stratified_folds,
    make_within_site_folds,
)
from neurosite.splits.groups import encode_families
from neurosite.support.arrays import Indices
from neurosite.support.errors import NeurositeError, format_list

if TYPE_CHECKING:
    from sklearn.model_selection import BaseCrossValidator

Splitter: TypeAlias = "BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]]"
KFOLD, LEAVE_SITE_OUT, WITHIN_SITE = CV_KINDS = "kfold", "leave-site-out", "within-site"


@dataclass(frozen=True, eq=False)
class Split:
    repeat: int
    fold: int
    train: Indices
    test: Indices


@dataclass(frozen=True)
class Splits:
    kind: str
    folds: tuple[Split, ...]
    is_user_defined: bool = False  # by the user's file or splitter

    def to_frame(self, cohort: Cohort) -> pd.DataFrame:
        """Return the test subjects of each fold, as in `splits.csv`."""
        subjects = cohort.subjects
        rows = [(s.repeat, s.fold, name) for s in self.folds for name in subjects[s.test].tolist()]
        return pd.DataFrame(rows, columns=["repeat", "fold", "subject"])

    def find_untested_subjects(self, cohort: Cohort) -> list[str]:
        tested = np.concatenate([split.test for split in self.folds])
        return np.delete(cohort.subjects, tested).tolist()


def check_cv_kind(kind: str) -> None:
    if kind not in CV_KINDS:
        raise NeurositeError(f"`cv` must be one of {format_list(CV_KINDS)}; got {kind!r}.")


def build_split(kind: str, sample: SubjectMetadata, repeat: int, fold: int, test: Indices) -> Split:
    train = find_training_rows(test, sample.groups, sample.site if kind == WITHIN_SITE else None)
    return validate_split(sample, repeat, fold, train, test)


def make_splits(
    cohort: Cohort, kind: str = KFOLD, folds: int | None = None, repeats: int = 1, seed: int = 0
) -> Splits:
    """Assign test folds from subject IDs, labels, sites, declared families and `seed` alone."""
    check_cv_kind(kind)
    for name, value, minimum in [("folds", folds, 2), ("repeats", repeats, 1), ("seed", seed, 0)]:
        if value is not None and value < minimum:
            raise NeurositeError(f"`{name}` must be {minimum} or more; got {value}.")
    sample, order = SubjectMetadata.from_cohort(cohort), np.argsort(cohort.subjects, kind="stable")
    sites, families = sample.site[order], encode_families(cohort)[order]
    strata = sample.target.assign_strata(sample.y[order], sites)
    family_count = len(np.unique(families))
    if kind == LEAVE_SITE_OUT and len(set(sample.site)) < 2:
        raise NeurositeError(
            "`cv='leave-site-out'` needs two sites or more, and this cohort has one. "
            "Name the site column with `site_column`, or use `cv='kfold'`."
        )
    fold_count = folds or (WITHIN_SITE_FOLD_COUNT if kind == WITHIN_SITE else DEFAULT_FOLD_COUNT)
    if kind == KFOLD and fold_count > family_count:
        raise NeurositeError(
            f"{family_count} distinct participants cannot fill {fold_count} folds. Lower `folds`."
        )
    splits = []
    for repeat in range(repeats):
        rng = np.random.default_rng([seed, repeat])  # so more repeats keep the earlier ones
        if kind == KFOLD:
            tests = make_stratified_folds(strata, sites, families, fold_count, rng)
        elif kind == WITHIN_SITE:
            tests = make_within_site_folds(strata, sites, families, fold_count, rng)
        else:
            tests = group_indices(sites)
        tests = [np.sort(order[test]) for test in tests]
        splits += [build_split(kind, sample, repeat, fold, test) for fold, test in enumerate(tests)]
    if not splits:
        requirement = f"{MIN_STRATUM_SIZE} participants of each class"
        requirement = (
            requirement if cohort.target.is_categorical else f"{2 * MIN_STRATUM_SIZE} participants"
        )
        raise NeurositeError(
            f"`cv='within-site'` needs a site with {requirement}, and there is none. "
            "Use `cv='kfold'`."
        )
    return Splits(kind, tuple(splits))


def validate_split(
    sample: SubjectMetadata, repeat: int, fold: int, train: Indices, test: Indices
) -> Split:
    if degeneracy := sample.target.find_degeneracy(sample.y[train]):
        test_group_size = np.isin(sample.groups, sample.groups[test]).sum()
        cause = (
            f", after removing {test_group_size - len(test)} duplicates or relatives of its test "
            "subjects"
            if test_group_size > len(test)
            else ""
        )
        raise NeurositeError(
            f"Fold {fold} (testing at {format_list(np.unique(sample.site[test]), 3)}) leaves "
            f"{degeneracy} to train on{cause}. More participants, or more sites, are needed."
        )
    return Split(repeat, fold, train, test)


def infer_cv_kind(tests: list[Indices], sites: np.ndarray) -> str:
    """Return the kind of cross-validation that `tests` form, from their relation to sites."""
    tested_sites = [set(sites[test]) for test in tests]
    if len(set(sites)) == 1 or any(len(names) > 1 for names in tested_sites):
        return KFOLD
    if all(len(test) == np.sum(sites == sites[test[0]]) for test in tests):
        return LEAVE_SITE_OUT
    return KFOLD if all(len(test) == 1 for test in tests) else WITHIN_SITE
