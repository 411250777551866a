"""Assign rows to test folds, and find the rows that each fold may train on."""

import numpy as np
from numpy.typing import NDArray

from neurosite.support.arrays import Indices

DEFAULT_FOLD_COUNT, WITHIN_SITE_FOLD_COUNT = 10, 5
MIN_STRATUM_SIZE = 2  # within a site, so that training keeps every class in every fold


def make_stratified_folds(
    strata: NDArray, sites: NDArray, groups: NDArray, fold_count: int, rng: np.random.Generator
) -> list[Indices]:
    """Return the rows of each fold, stratified by outcome and site, with each group in one fold.

    Groups are shuffled, sorted by stratum and assigned round-robin, so every stratum is distributed
    as evenly as possible. Small sites are the exception: see `_assign_small_site_folds`.
    """
    _, first_rows, group_index = np.unique(groups, return_index=True, return_inverse=True)
    site_names, site_index = np.unique(sites[first_rows], return_inverse=True)
    site_order = rng.permutation(len(site_names))[site_index]
    order = np.lexsort((rng.permutation(len(first_rows)), site_order, strata[first_rows]))
    fold_of_group = np.empty(len(first_rows), dtype=np.intp)
    fold_of_group[order] = np.arange(len(first_rows)) % fold_count
    if len(site_names) > 1:
        small_site_folds = _assign_small_site_folds(
            strata[first_rows][order], site_order[order], fold_count
        )
        if small_site_folds is not None:
            fold_of_group[order] = small_site_folds
    return group_indices(fold_of_group[group_index])


def _assign_small_site_folds(strata: NDArray, sites: NDArray, fold_count: int) -> Indices | None:
    """Return each row's fold, with a site in only as many folds as its second class has members.

    Each site gets at least two folds. Subjects of one site and fold are then compared by one model,
    without the bias of comparing across folds. Return None if no site is that small, or if the
    folds would be very uneven.
    """
    site_rows = group_indices(sites)
    second_class_sizes = [
        np.sort(np.unique(strata[rows], return_counts=True)[1])[-2:][0] for rows in site_rows
    ]
    if min(second_class_sizes) >= fold_count:
        return None
    fold_index, sizes = np.empty(len(sites), dtype=np.intp), np.zeros(fold_count, dtype=np.intp)
    for rows, count in zip(site_rows, second_class_sizes, strict=True):
        fold_index[rows] = np.resize(np.argsort(sizes, kind="stable")[: max(count, 2)], len(rows))
        sizes += np.bincount(fold_index[rows], minlength=fold_count)
    is_even = sizes.min() > 0 and sizes.max() <= 2 * sizes.mean()
    are_strata_divided = all(
        len(set(fold_index[rows])) > 1 or len(rows) == 1 for rows in group_indices(strata)
    )
    return fold_index if is_even and are_strata_divided else None


def group_indices(keys: NDArray) -> list[Indices]:
    return [np.flatnonzero(keys == key) for key in np.unique(keys)]


def resolve_site_groups(sites: NDArray, groups: NDArray) -> NDArray:
    """Return `sites` as the units of assignment if there are three or more, else `groups`."""
    return sites if len(np.unique(sites)) >= 3 else groups


def make_within_site_folds(
    strata: NDArray, sites: NDArray, groups: NDArray, fold_count: int, rng: np.random.Generator
) -> list[Indices]:
    """Return the folds of each site that has `MIN_STRATUM_SIZE` groups in every stratum."""
    tests = []
    for rows in group_indices(sites):
        group_strata = strata[rows[np.unique(groups[rows], return_index=True)[1]]]
        if (group_strata[:, None] == np.unique(strata)).sum(axis=0).min() >= MIN_STRATUM_SIZE:
            site_folds = make_stratified_folds(
                strata[rows], sites[rows], groups[rows], fold_count, rng
            )
            tests += [rows[fold] for fold in site_folds]
    return tests


def find_training_rows(
    test: Indices, groups: NDArray, within_sites: NDArray | None = None
) -> Indices:
    """Return the rows outside the tested groups and, given `within_sites`, at a tested site."""
    is_eligible = ~np.isin(groups, groups[test])
    return np.flatnonzero(
        is_eligible
        if within_sites is None
        else is_eligible & np.isin(within_sites, within_sites[test])
    )
