"""Metrics of regression.

The primary metrics compare subjects within sites. Pooled metrics also reflect the differences in
mean outcome between sites.
"""

from dataclasses import replace

import numpy as np

from neurosite.support.arrays import Floats, Indices
from neurosite.support.influence import Statistic
from neurosite.targets.predictions import ScoredSubjects, center_within_strata, encode_site_folds

# Minimum fraction of the within-site variance of `y` that must remain within folds to estimate the
# slope there. A heuristic.
MIN_CELL_FRACTION = 0.25


def compute_residuals(columns: Floats, strata: Indices, confounds: Floats | None = None) -> Floats:
    """Return `columns` minus stratum means and confound effects. Rounding noise is set to 0."""
    residuals = center_within_strata(columns, strata)
    if confounds is not None and confounds.size:
        design = center_within_strata(confounds, strata)
        residuals -= design @ np.linalg.lstsq(design, residuals, rcond=1e-8)[0]
    return np.asarray(
        residuals * (np.abs(residuals).max(axis=0) > 1e-9 * np.abs(columns).max(axis=0))
    )


def compute_correlation(
    y: Floats,
    scores: Floats,
    site: Indices,
    fold: Indices | None = None,
    confounds: Floats | None = None,
) -> Statistic:
    """Return Pearson's r within sites, partial given `confounds`; NaN if `y` varies at no site.

    Each fold's model has a different offset at a site, which is anticorrelated with the held-out
    outcomes. With `fold`, the slope of the scores on `y` is therefore estimated within folds.
    """
    columns = np.column_stack([y, scores])
    y_residuals, score_residuals = compute_residuals(columns, site, confounds).T
    y_squares, score_squares = (
        Statistic.from_sum(y_residuals**2),
        Statistic.from_sum(score_residuals**2),
    )
    if y_squares.value and not score_squares.value:
        return score_squares  # constant scores have a correlation of 0
    correlation = (
        Statistic.from_sum(y_residuals * score_residuals) / (y_squares * score_squares) ** 0.5
    )
    if fold is None or not y_squares.value:
        return correlation
    y_residuals, score_residuals = compute_residuals(
        columns, encode_site_folds(site, fold), confounds
    ).T
    if y_residuals @ y_residuals < MIN_CELL_FRACTION * y_squares.value:  # e.g. leave-one-out
        return correlation
    value = (
        y_residuals
        @ score_residuals
        / (y_residuals @ y_residuals)
        * np.sqrt(y_squares.value / score_squares.value)
    )
    if abs(value) >= 1:  # sampling error of the slope, not a perfect prediction
        return correlation
    # Site-by-fold cells are too small to estimate a variance, so the influence is that within
    # sites. A within-fold slope uses less of the outcome's variance, which inflates the sampling
    # half of a cross-validated estimate's variance.
    inflation = (1 + y_squares.value / (y_residuals @ y_residuals)) / 2
    return Statistic(float(value), correlation.influence * np.sqrt(inflation))


def compute_adjusted_correlation(scored: ScoredSubjects, confounds: Floats) -> Statistic:
    """Return the within-site r, with `confounds` regressed out of the outcome and the score."""
    degrees_of_freedom = len(scored) - len(np.unique(scored.site))
    if 2 * confounds.shape[1] > degrees_of_freedom:
        return Statistic(np.nan, np.zeros(len(scored)))
    correlation = compute_correlation(scored.y, scored.scores, scored.site, scored.fold, confounds)
    inflation = (
        degrees_of_freedom / (degrees_of_freedom - confounds.shape[1]) if degrees_of_freedom else 1
    )
    return replace(correlation, influence=correlation.influence * np.sqrt(inflation))


def compute_regression_metrics(scored: ScoredSubjects) -> dict[str, Statistic]:
    """Return the within-site and pooled metrics, by name."""
    y, site, (low, high, training_mean) = scored.y, scored.site, scored.probability.T
    errors, site_sizes = y - scored.predicted, np.bincount(site)[site]
    centered_y, centered_errors = compute_residuals(np.column_stack([y, errors]), site).T
    # Fitting each site's mean error takes one degree of freedom.
    absolute_errors = np.abs(centered_errors) * np.sqrt(site_sizes / np.maximum(site_sizes - 1, 1))
    is_covered = np.where(np.isnan(low), np.nan, (low <= y) & (y <= high))
    return {
        "r": compute_correlation(y, scored.scores, site, scored.fold),
        "r2": 1 - Statistic.from_sum(centered_errors**2) / Statistic.from_sum(centered_y**2),
        "mae": Statistic.from_sum(absolute_errors) / Statistic.from_sum(site_sizes > 1),
        "bias": Statistic.from_mean(-errors),
        "coverage": Statistic.from_mean(is_covered),
        "interval_width": Statistic.from_mean(high - low),
        "pooled_r": compute_correlation(y, scored.predicted, np.zeros_like(site)),
        "pooled_r2": 1
        - Statistic.from_sum(errors**2) / Statistic.from_sum((y - training_mean) ** 2),
        "pooled_mae": Statistic.from_mean(np.abs(errors)),
    }
