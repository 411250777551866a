"""Decide from evidence which numeric columns of a table are measures of the brain."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd
from scipy.linalg import orth

from neurosite.cohort.cohort import Cohort
from neurosite.cohort.covariates import PHENOTYPES
from neurosite.cohort.subject_table import SubjectTable
from neurosite.support.arrays import Floats, Indices

# These thresholds are heuristics, checked on simulated tables.
MIN_DISCRETE_ROWS = 6  # with fewer values, any column looks discrete
MIN_FITTED_ROWS = 12  # 2 in 12! random orders are monotonic
MIN_TIES = 5
MIN_LEVELS = 8  # of a reference, below which a real measure may separate its levels
MAX_UNEXPLAINED = 0.002  # of a column's variance: a correlation of 0.999
MAX_UNEXPLAINED_JOINTLY = 1e-4  # lower, since scanners can explain most of a real measure
SCREENED_ROW_COUNT = 24


def find_non_measures(values: Floats, cohort: Cohort, copies: Collection[str]) -> dict[int, str]:
    """Find the columns that are discrete, or are functions of the subject table.

    Parameters
    ----------
    values : ndarray of shape (subjects, columns)
    cohort : Cohort
    copies : collection of str
        The columns of the subject table that are these same measures, and so are no evidence.

    Returns
    -------
    dict
        The evidence against each such column, by its index.
    """
    counts = (~np.isnan(values)).sum(axis=0)
    levels = (np.diff(np.sort(values, axis=0), axis=0) > 0).sum(axis=0) + 1
    repetitive = np.flatnonzero(4 * levels <= 3 * counts)
    evidence = dict.fromkeys(find_outcome_copies(values, cohort), "a function of the outcome")
    for index in _find_single_class_columns(values, cohort):
        evidence.setdefault(index, "recorded for one class only")
    for name, reference, is_numeric in _iter_reference_variables(cohort, copies):
        rows = np.argsort(reference)[: np.count_nonzero(~np.isnan(reference))]
        candidates = [(repetitive, _is_constant_within_levels)] * (2 * len(rows) >= len(values))
        if is_numeric and len(rows) >= MIN_FITTED_ROWS:
            candidates.append(
                (_screen_smooth_columns(values, reference, rows), _is_smooth_function)
            )
        for indices, is_function in candidates:
            for index in set(indices.tolist()) - evidence.keys():
                observed = rows[~np.isnan(values[rows, index])]
                if is_function(reference[observed], values[observed, index]):
                    evidence[index] = f"a function of {name}"
    for design in _iter_design_matrices(cohort):
        for index in _find_linear_functions(values, design, MAX_UNEXPLAINED_JOINTLY):
            evidence.setdefault(index, "a function of the outcome, site and phenotypes")

    for index in repetitive[counts[repetitive] >= MIN_DISCRETE_ROWS].tolist():
        is_integer = not np.any(values[:, index] % 1 > 0)
        max_levels = min(counts[index] / 2, max(10, counts[index] ** 0.5)) if is_integer else 2
        if levels[index] <= max_levels:
            evidence.setdefault(index, "constant" if levels[index] == 1 else "codes or bins")
    return evidence


def find_outcome_copies(values: Floats, cohort: Cohort) -> list[int]:
    """Return the indices of the columns that are linear in the outcome, or in its indicators."""
    labels = cohort.people["label"].where(cohort.target.is_labeled(cohort.labels))
    design = (
        pd.get_dummies(labels).where(labels.notna(), axis=0)
        if cohort.target.is_categorical
        else labels
    )
    return _find_linear_functions(values, pd.DataFrame(design).to_numpy(float), MAX_UNEXPLAINED)


def _find_single_class_columns(values: Floats, cohort: Cohort) -> Iterator[int]:
    """Yield the columns that most of one class have, and that are blank or 0 for all others."""
    is_labelled = cohort.target.is_labeled(cohort.labels)
    is_recorded = np.abs(values) > 0
    for label in np.unique(cohort.labels[is_labelled]) if cohort.target.is_categorical else ():
        is_member = cohort.labels == label
        other_classes = is_recorded[is_labelled & ~is_member]
        if len(other_classes) >= MIN_DISCRETE_ROWS:
            min_count = max(MIN_DISCRETE_ROWS, is_member.sum() / 2)
            is_common = is_recorded[is_member].sum(axis=0) >= min_count
            yield from np.flatnonzero(is_common & ~other_classes.any(axis=0)).tolist()


def _iter_design_matrices(cohort: Cohort) -> Iterator[Floats]:
    """Yield the outcome, site and phenotypes; then those with a slope for each group."""
    subject_frame = cohort.people[["site", "label", *PHENOTYPES]]
    subject_frame = (
        subject_frame.astype({"label": str}) if cohort.target.is_categorical else subject_frame
    )
    design = pd.get_dummies(subject_frame.loc[:, subject_frame.notna().mean() > 0.9], dtype=float)
    yield design.to_numpy(float)
    groups = design.filter(regex="^(site_|label_|sex$)").to_numpy(float)
    interactions = [
        groups * design[[name]].to_numpy() for name in ("age", "label") if name in design
    ]
    yield np.hstack([design.to_numpy(float), *interactions])


def _find_linear_functions(values: Floats, design: Floats, max_unexplained: float) -> list[int]:
    """Return the indices of the columns that are linear in `design` on their observed rows."""
    is_complete = ~np.isnan(design).any(axis=1)
    values, design = (values if is_complete.all() else values[is_complete]), design[is_complete]
    unexplained, is_observed = _compute_unexplained(values, design), ~np.isnan(values)
    counts = is_observed.sum(axis=0)
    # Filling gaps by the mean leaves about the observed fraction of a linear function explained.
    for index in np.flatnonzero(
        (counts < len(values)) & (2 * (1 - unexplained) * len(values) > counts)
    ):
        rows = is_observed[:, index]
        unexplained[index] = _compute_unexplained(values[rows, index, None], design[rows])[0]
    indices: list[int] = np.flatnonzero(unexplained < max_unexplained).tolist()
    return indices


def _compute_unexplained(values: Floats, design: Floats) -> Floats:
    """Return 1 - R² of each column, with gaps filled by its mean; NaN if rows are too few."""
    basis = orth(design - design.mean(axis=0), rcond=1e-9) if design.size else design
    if len(design) < max(MIN_FITTED_ROWS, 2 * basis.shape[1] + 8):
        return np.full(values.shape[1], np.nan)
    is_observed = ~np.isnan(values)
    with np.errstate(invalid="ignore", divide="ignore"):
        means = values.sum(axis=0, where=is_observed) / is_observed.sum(axis=0)
        centred = np.where(is_observed, values - means, 0)
        explained = np.square(basis.T @ centred).sum(axis=0)
        unexplained: Floats = 1 - explained / np.einsum("ij,ij->j", centred, centred)
    return unexplained


def _iter_reference_variables(
    cohort: Cohort, copies: Collection[str]
) -> Iterator[tuple[str, Floats, bool]]:
    """Yield the name and values of each variable of the subjects, and whether it is numeric."""
    subject_frame = cohort.people
    labels = subject_frame["label"].where(cohort.target.is_labeled(cohort.labels))
    yield "the outcome", labels.to_numpy(float), not cohort.target.is_categorical
    yield "the site", subject_frame.groupby("site").ngroup().to_numpy(float), False
    yield (
        "the outcome and site",
        subject_frame.groupby(["site", "label"]).ngroup().to_numpy(float),
        False,
    )
    for name in PHENOTYPES:
        yield name, subject_frame[name].to_numpy(float), True
    table = SubjectTable(cohort.table, "the table", cohort.codebook)
    ids = cohort.manifest.get_columns("subject")
    names = cohort.table.columns.difference([*copies, *ids], sort=False).tolist()
    values, columns = table.parse_measures(names)
    for name, numbers in zip(names, values.T, strict=True):
        if name in columns and columns[name].is_text:
            codes = pd.Series(columns[name].categories).replace("", None).factorize()[0]
            yield repr(name), np.where(codes < 0, np.nan, codes), False
        else:
            yield repr(name), numbers, True


def _is_constant_within_levels(reference: Floats, values: Floats) -> bool:
    """Return True if `values` are equal wherever the sorted `reference` is, beyond chance."""
    is_tie = np.diff(reference) == 0
    return bool(
        is_tie.sum() >= max(MIN_TIES, len(reference) / 4)
        and not np.diff(values)[is_tie].any()
        and np.ptp(values[1:][is_tie]) > 0
    )


def _screen_smooth_columns(values: Floats, reference: Floats, rows: Indices) -> Indices:
    """Return the columns whose total variation along `reference` is at most that of a cubic."""
    rows = rows[np.unique(reference[rows], return_index=True)[1]]
    if len(rows) < MIN_LEVELS:
        return np.empty(0, np.intp)
    sample = values[rows[np.unique(np.linspace(0, len(rows) - 1, SCREENED_ROW_COUNT).astype(int))]]
    variation = np.nansum(np.abs(np.diff(sample, axis=0)), axis=0)
    extent = np.fmax.reduce(sample) - np.fmin.reduce(sample)
    return np.flatnonzero((variation <= min(3, len(sample) / 4) * extent) & (extent > 0))


def _is_smooth_function(reference: Floats, values: Floats) -> bool:
    """Return True if `values` are monotonic or cubic in `reference`, up to rounding of either."""
    if len(values) < MIN_FITTED_ROWS or len(np.unique(reference)) < MIN_LEVELS:
        return False
    for signed in (values, -values):
        if (np.diff(signed[np.lexsort((signed, reference))]) >= 0).all():
            return len(np.unique(values)) > 2
    design = np.vander((reference - reference.mean()) / reference.std(), 4)
    residuals = values - design @ np.linalg.lstsq(design, values, rcond=None)[0]
    robust_std = np.ptp(np.percentile(values, [25, 75])) / 1.35  # one outlier is no evidence
    return bool(residuals.var() < MAX_UNEXPLAINED * robust_std**2)
