"""Find the subjects that two cohorts share, although their pipelines and atlases differ."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from neurosite.cohort.cohort import POOLED_COHORT
from neurosite.features.imputation import impute_means
from neurosite.io.pipelines import abide
from neurosite.io.subjects.table import get_id_key
from neurosite.quality.duplicates import NORMAL_MAD, IndexPairs
from neurosite.support.arrays import Floats, Indices, Mask

MIN_COHORT_SIZE = 5  # fewer subjects give no estimate of a pipeline's mean connectome
MIN_PAIR_COUNT = 50  # from which the standard deviation of similarities is estimated
MIN_AXIS_SIZE = 20  # similarities from which that of one scan is estimated
MAX_COMPONENT_COUNT, SUBJECTS_PER_COMPONENT = 20, 10
# Similarities of different subjects have a heavy tail, so scans alone need this robust z-score.
MIN_SCAN_ONLY_Z = 10
# The expected number of false matches at each level of phenotypic agreement, for normal z-scores.
FALSE_MATCH_COUNT = 0.01
MIN_Z = 3.5  # however few pairs agree
MAX_AGE_DIFFERENCE, MAX_EQUAL_AGE_DIFFERENCE = 1, 0.1  # years


@dataclass(frozen=True, eq=False)
class CohortSignatures:
    """The part of each connectome that is specific to its subject, and the subjects' phenotypes.

    Attributes
    ----------
    residuals : array of shape (subjects, edges)
        Rows of unit length, or of zeros for a subject without a scan.
    subjects : DataFrame
        The same rows of `Cohort.people`.
    """

    residuals: Floats
    subjects: pd.DataFrame

    @classmethod
    def from_edges(cls, edges: Floats, subjects: pd.DataFrame) -> Self:
        """Remove the cohort's mean and leading principal components from matrix logarithms.

        These hold the effects of pipeline, atlas, site and motion, which subjects share.
        """
        imputed = impute_means(edges)
        residuals = _normalize_rows(imputed.to_array() - imputed.mean.astype(np.float32))
        component_count = min(MAX_COMPONENT_COUNT, min(residuals.shape) // SUBJECTS_PER_COMPONENT)
        if component_count and residuals.any():
            from scipy.sparse.linalg import eigsh

            start = np.random.default_rng(0).normal(size=len(residuals))
            scores = eigsh(residuals @ residuals.T, component_count, v0=start)[1]
            residuals -= scores @ (scores.T @ residuals)
        return cls(_normalize_rows(residuals), subjects)


def _normalize_rows(rows: Floats) -> Floats:
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    rows /= np.where(norms > 1e-4, norms, np.inf)  # a shorter row is rounding error
    return rows


def find_shared_subjects(first: CohortSignatures, second: CohortSignatures) -> IndexPairs:
    """Return the rows of `first` and `second` that are one subject, the most similar first.

    A pair matches if its similarity has a z-score of `MIN_SCAN_ONLY_Z`. Few pairs also agree in
    their phenotypes, so among those a lower threshold gives as few false matches.
    """
    z_scores = _compute_z_scores(first.residuals @ second.residuals.T)
    is_match = z_scores >= MIN_SCAN_ONLY_Z
    for agrees in _list_phenotype_agreements(first.subjects, second.subjects):
        threshold = -ndtri(FALSE_MATCH_COUNT / max(agrees.sum(), 1))
        is_match |= agrees & (z_scores >= max(threshold, MIN_Z))
    pairs = np.argwhere(is_match)[np.argsort(-z_scores[is_match], kind="stable")]
    return [(int(i), int(j)) for i, j in pairs]


def _compute_z_scores(similarity: Floats) -> Floats:
    """Divide by the largest robust standard deviation among the row, the column and the matrix."""
    if min(similarity.shape) < MIN_COHORT_SIZE or similarity.size < MIN_PAIR_COUNT:
        return np.zeros_like(similarity)
    magnitudes = np.abs(similarity)
    deviation = np.maximum(np.median(magnitudes), 1e-6)
    for axis, size in enumerate(similarity.shape):
        if size >= MIN_AXIS_SIZE:
            deviation = np.maximum(deviation, np.median(magnitudes, axis=axis, keepdims=True))
    return np.asarray(similarity * (NORMAL_MAD / deviation))


def _list_phenotype_agreements(first: pd.DataFrame, second: pd.DataFrame) -> list[Mask]:
    """Return the pairs of similar age, and those of equal age and IQ. Sex may not differ."""

    def compute_differences(name: str) -> Floats:
        values = (table[name].to_numpy(np.float32) for table in (first, second))
        return np.asarray(np.abs(np.subtract.outer(*values)))

    age_differences = np.where(compute_differences("sex") > 0, np.inf, compute_differences("age"))
    return [
        age_differences <= MAX_AGE_DIFFERENCE,
        (age_differences <= MAX_EQUAL_AGE_DIFFERENCE) & (compute_differences("fiq") == 0),
    ]


def find_rescanned_subjects(first: pd.DataFrame, second: pd.DataFrame) -> IndexPairs:
    """Return the rows with equal IDs, of which one is at a longitudinal site of ABIDE II."""
    left, right = (
        pd.DataFrame(
            {
                "row": range(len(table)),
                # A pooled cohort may prefix IDs with "NAME/" and suffix sites with " (NAME)".
                "key": [get_id_key(text.rpartition("/")[2]) for text in table["subject"]],
                "is_later": [abide.is_longitudinal_site(s.split(" (")[0]) for s in table["site"]],
            }
        )
        for table in (first, second)
    )
    pairs = left.merge(right, on="key")
    pairs = pairs[pairs["is_later_x"] | pairs["is_later_y"]]
    return list(zip(pairs["row_x"].tolist(), pairs["row_y"].tolist(), strict=True))


def find_pairs_across_cohorts(edges: Floats, subjects: pd.DataFrame) -> IndexPairs:
    """Return the rows of matrix logarithms that are one subject in two pooled cohorts."""
    cohorts = [
        (rows.tolist(), CohortSignatures.from_edges(edges[rows], subjects.iloc[rows]))
        for rows in _list_cohort_rows(subjects)
    ]
    return [
        (first_rows[i], second_rows[j])
        for (first_rows, first), (second_rows, second) in combinations(cohorts, 2)
        for i, j in find_shared_subjects(first, second)
        + find_rescanned_subjects(first.subjects, second.subjects)
    ]


def find_pairs_within_cohorts(
    find_pairs: Callable[[Floats, Floats], IndexPairs],
    edges: Floats,
    gram: Floats,
    subjects: pd.DataFrame,
) -> IndexPairs:
    """Apply `find_pairs` to each pooled cohort, since differences between them can hide a pair."""
    return [
        (int(rows[i]), int(rows[j]))
        for rows in _list_cohort_rows(subjects)
        for i, j in find_pairs(edges[rows], gram[np.ix_(rows, rows)])
    ]


def _list_cohort_rows(subjects: pd.DataFrame) -> list[Indices]:
    """Return the rows of each pooled cohort, or nothing if no cohorts were pooled."""
    if POOLED_COHORT not in subjects:
        return []
    names = subjects[POOLED_COHORT].to_numpy(str)
    return [np.flatnonzero(names == name) for name in np.unique(names)]
