"""Screen a cohort: measure coverage, apply filters, and group duplicates and relatives."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from neurosite.cohort.cohort import Cohort
from neurosite.features.connectivity import MIN_VOLUMES
from neurosite.features.imputation import find_incomplete_rows
from neurosite.features.scan_features import COVERAGE, LOG, PEARSON, Feature
from neurosite.features.store import FeatureStore
from neurosite.quality.cross_cohort import find_pairs_across_cohorts, find_pairs_within_cohorts
from neurosite.quality.duplicates import (
    IndexPairs,
    find_duplicate_pairs,
    find_equal_key_pairs,
    find_identical_pairs,
    find_near_duplicate_pairs,
    label_connected_components,
)
from neurosite.quality.filters import Filters, filter_by_coverage, filter_by_table
from neurosite.quality.training_overlap import hash_exact_rows
from neurosite.support.arrays import Floats, Mask
from neurosite.support.errors import NeurositeError, format_list
from neurosite.support.resource_limits import check_memory
from neurosite.targets.regression_metrics import compute_residuals

MAX_MISSING_FRACTION = 0.9  # of regions; a scan that lacks more is excluded
MIN_PATTERN_COUNT = 5  # subjects who lack a region, for it to be part of the coverage pattern


def measure_coverage(
    cohort: Cohort, feature_store: FeatureStore, extra_features: Iterable[Feature] = ()
) -> Cohort:
    """Read every scan once, and add each subject's acquisition variables.

    `missing_edge_fraction` and `coverage_pattern` are over all views. The others are those of the
    subject's worst view.
    """
    zeros, nans = np.zeros(len(cohort)), np.full(len(cohort), np.nan)
    volumes, censored, missing_regions, missing_fraction = nans, nans, zeros, zeros
    missing_edges, edge_count = zeros.copy(), 0
    indicators = [np.empty((len(cohort), 0), dtype=bool)]
    for view in cohort.views:
        feature_store.extract_features(view, [COVERAGE, PEARSON, *extra_features])
        coverage = feature_store.get_values(view, COVERAGE).astype(np.float64)
        retained, removed, is_missing = coverage[:, 0], coverage[:, 1], coverage[:, 2:]
        indicators.append(is_missing != 0)
        volumes = np.fmin(volumes, retained)
        censored = np.fmax(censored, removed / np.maximum(retained + removed, 1))
        missing_regions = np.fmax(missing_regions, is_missing.sum(axis=1))
        missing_fraction = np.fmax(missing_fraction, is_missing.mean(axis=1))
        edges = feature_store.get_values(view, PEARSON)
        for row in find_incomplete_rows(edges):
            missing_edges[row] += np.isnan(edges[row]).sum()
        edge_count += edges.shape[1]
    subject_table = cohort.people.assign(
        volumes=volumes,
        censored_fraction=censored,
        missing_regions=missing_regions.astype(int),
        missing_share=missing_fraction,
        missing_edge_fraction=missing_edges / max(edge_count, 1),
        coverage_pattern=compute_coverage_pattern(np.hstack(indicators), cohort.sites),
    )
    return replace(cohort, people=subject_table)


def compute_coverage_pattern(is_missing: Mask, sites: np.ndarray) -> Floats:
    """Return a score of which regions each subject lacks, given how many, within sites.

    It is the first principal component of `is_missing`, of shape (subjects, regions), and uses no
    outcome. A missing region alters the partial or log connectivity of the others, so classes that
    lack different regions can be told apart even if their coverage is equal.
    """
    columns = is_missing[:, is_missing.sum(axis=0) >= MIN_PATTERN_COUNT].astype(float)
    if not columns.size:
        return np.zeros(len(sites))
    site_index = np.unique(sites, return_inverse=True)[1]
    residuals = compute_residuals(columns, site_index, is_missing.sum(axis=1, keepdims=True) * 1.0)
    loadings = np.linalg.eigh(residuals.T @ residuals)[1][:, -1]
    return np.asarray((residuals @ loadings).round(6))


def list_unusable_reasons(cohort: Cohort) -> list[str]:
    """Return, for each subject, why the scan is unusable, or an empty string."""
    subject_table = cohort.people
    return np.select(
        [
            subject_table["volumes"] < MIN_VOLUMES,
            subject_table["missing_share"] > MAX_MISSING_FRACTION,
        ],
        [
            f"too little data: fewer than {MIN_VOLUMES} volumes",
            f"too little data: more than {MAX_MISSING_FRACTION:.0%} of regions are flat or missing",
        ],
        "",
    ).tolist()


def screen(
    cohort: Cohort,
    filters: Filters | None = None,
    extractor: FeatureStore | None = None,
    also: Iterable[Feature] = (),
) -> Cohort:
    """Apply filters, exclude unusable scans, and group duplicates and relatives.

    Parameters
    ----------
    cohort : Cohort
    filters : Filters, optional
        If None, a cohort that was already screened is returned unchanged.
    extractor : FeatureStore, optional
        Computes and caches the features that screening needs.
    also : iterable of Feature
        Further features to compute while the files are open.

    Returns
    -------
    Cohort
        The retained participants. In `people`, the column `group` is equal for those who must
        not be divided between training and testing.
    """
    if filters is None and "group" in cohort.people:
        return cohort
    filters, extractor = filters or Filters(), extractor or FeatureStore()
    prior_exclusion_count = len(cohort.exclusions)
    cohort = _check_not_empty(filter_by_table(cohort, filters), prior_exclusion_count)
    _check_comparison_memory(len(cohort), len(cohort.views))
    cohort = filter_by_coverage(measure_coverage(cohort, extractor, [LOG, *also]), filters)
    cohort = _check_not_empty(cohort.exclude(list_unusable_reasons(cohort)), prior_exclusion_count)
    return _assign_groups(cohort, extractor)


def _check_comparison_memory(subject_count: int, view_count: int) -> None:
    """Raise, before any scan is read, if the pairwise matrices of `_assign_groups` do not fit.

    They are float32: two Gram matrices for each view, and two temporaries.
    """
    bytes_per_pair = 4 * (2 * view_count + 2) if view_count else 0
    check_memory(
        bytes_per_pair * subject_count**2,
        f"Comparing the scans of {subject_count:,} participants, at {bytes_per_pair} bytes a pair,",
    )


def _assign_groups(cohort: Cohort, feature_store: FeatureStore) -> Cohort:
    """Add `scan_group`, `person_group` and `group`, each of which contains the one before.

    Relatives are expected to be similar, so among them only an exact copy is a duplicate.
    """
    family = cohort.people["family"].tolist()
    copies, duplicates, near_duplicates = IndexPairs(), IndexPairs(), IndexPairs()
    for full_view in cohort.views:
        view, is_present = full_view.drop_missing_scans(), full_view.is_present
        pearson, log = feature_store.get_values(view, PEARSON), feature_store.get_values(view, LOG)
        copies += _to_cohort_indices(is_present, find_identical_pairs(pearson))
        subjects = cohort.people[is_present]
        for pairs, find_pairs, edges, feature in [
            (duplicates, find_duplicate_pairs, pearson, PEARSON),
            (near_duplicates, find_near_duplicate_pairs, log, LOG),
        ]:
            gram = feature_store.get_gram_matrix(view, feature)
            within_cohorts = find_pairs_within_cohorts(find_pairs, edges, gram, subjects)
            pairs.extend(_to_cohort_indices(is_present, find_pairs(edges, gram) + within_cohorts))
        near_duplicates += _to_cohort_indices(is_present, find_pairs_across_cohorts(log, subjects))
    for table in () if cohort.views else cohort.tables.values():
        copies += find_equal_key_pairs(
            [key or "" for key in hash_exact_rows(table.to_numpy()).tolist()]
        )
    relatives = find_equal_key_pairs(family)

    def drop_relatives(pairs: IndexPairs) -> IndexPairs:
        return [(i, j) for i, j in pairs if not family[i] or family[i] != family[j]]

    same_scan = copies + drop_relatives(duplicates)
    same_subject = same_scan + drop_relatives(near_duplicates)
    pairs_by_column = {
        "scan_group": same_scan,
        "person_group": same_subject,
        "group": same_subject + relatives,
    }
    groups = {
        name: label_connected_components(len(cohort), pairs)
        for name, pairs in pairs_by_column.items()
    }
    return replace(cohort, people=cohort.people.assign(**groups))


def _to_cohort_indices(mask: Mask, pairs: IndexPairs) -> IndexPairs:
    """Convert `pairs` of indices into the rows of `mask` to indices into the cohort."""
    rows = np.flatnonzero(mask).tolist()
    return [(rows[i], rows[j]) for i, j in pairs]


def _check_not_empty(cohort: Cohort, prior_exclusion_count: int) -> Cohort:
    if not len(cohort):
        reasons = dict.fromkeys(entry.reason for entry in cohort.exclusions[prior_exclusion_count:])
        raise NeurositeError(f"No participant is left to analyse: {format_list(reasons)}.")
    return cohort
