"""Removal of site and motion effects from a ridge classifier, for many label vectors at once.

Each step only changes the regression's targets, so one Cholesky factor serves them all.
"""

import numpy as np
from scipy.special import chdtrc

from neurosite.models.linear.solvers import RidgeFit, RidgeSolver
from neurosite.support.arrays import Floats

# Empirical constants, tuned on ABIDE or simulations and not derived from theory.
# Without slack, site differences that are weak in the scans would need large, noisy weights.
SITE_CONSTRAINT_SLACK = 0.02
MIN_PREDICTABLE_FRACTION = 0.02  # of motion's variance; below it, removal would add only noise
# The standardised difference in motion between classes at which its whole effect is removed.
FULL_REMOVAL_EFFECT_SIZE = 0.58


def _compute_column_dots(first: Floats, second: Floats) -> Floats:
    dots: Floats = np.einsum("ij,ij->j", first, second)
    return dots


def _compute_slopes(columns: Floats, predictors: Floats) -> Floats:
    return (columns * predictors).sum(axis=0) / np.maximum(
        _compute_column_dots(predictors, predictors), 1e-30
    )


def center_within_sites(columns: Floats, indicators: Floats) -> Floats:
    """Subtract each site's mean from `columns`. Missing values become 0."""
    is_observed = np.isfinite(columns)
    filled = np.where(is_observed, columns, 0)
    means = indicators.T @ filled / np.maximum(indicators.T @ is_observed, 1)
    return np.where(is_observed, filled - indicators @ means, 0)


def compute_site_association(labels: Floats, indicators: Floats) -> Floats:
    """Return `max(1 - 2p, 0)`, for the chi-squared test of each label column against site."""
    centered_labels = center_within_sites(labels, indicators)
    statistic = np.maximum(
        len(labels) - _compute_column_dots(centered_labels, centered_labels) / labels.var(axis=0), 0
    )
    return np.maximum(1 - 2 * chdtrc(max(indicators.shape[1] - 1, 1), statistic), 0)


class SiteConstraint:
    """Ridge regressions in which the mean fitted value of each site is prescribed.

    The multipliers of that constraint are a constant for each site, subtracted from the targets.
    """

    def __init__(self, solver: RidgeSolver, indicators: Floats) -> None:
        self._solver, self.site_indicators = solver, indicators
        self._site_fit = solver.fit((indicators - indicators.mean(axis=0))[:, 1:])
        response = self._site_fit.fitted_values + SITE_CONSTRAINT_SLACK * self._site_fit.targets
        self._system_matrix = self._site_fit.targets.T @ response
        self._multipliers = np.linalg.solve(self._system_matrix, response.T).T

    def fit_equal_site_means(self, centered_labels: Floats) -> RidgeFit:
        """Fit columns that are centred at each site, so that all sites have the same mean score.

        A group's targets leak into its held-out scores through the multipliers. This is corrected
        as if the group had the mean target of the others at its site.
        """
        fit = self._solver.fit(centered_labels) - self._site_fit @ (
            self._multipliers.T @ centered_labels
        )
        site_sizes = self.site_indicators @ self.site_indicators.sum(axis=0)
        for rows in self._solver.group_row_indices:
            is_same_site = self.site_indicators[rows] @ self.site_indicators[rows].mT
            other_counts = np.maximum(site_sizes[rows] - is_same_site.sum(axis=2), 1)[:, :, None]
            leakage = self._site_fit.held_out_scores[rows] @ self._multipliers[rows].mT
            fit.held_out_scores[rows] += leakage @ (
                centered_labels[rows] + is_same_site @ centered_labels[rows] / other_counts
            )
        return fit

    def add_site_means(
        self,
        fit: RidgeFit,
        labels: Floats,
        centered_labels: Floats,
        use_held_out_slope: bool = True,
    ) -> RidgeFit:
        """Make each site's mean score increase with its prevalence, at the within-site slope.

        Fitted values separate the classes better than new scans do, so their slope would overweight
        site. With `use_held_out_slope`, the held-out slope is used as far as site is associated
        with the label. For a continuous outcome, that predicts worse even at unseen sites.
        """
        fitted_slopes, held_out_slopes = (
            _compute_slopes(fit.fitted_values, centered_labels),
            _compute_slopes(fit.held_out_scores, centered_labels),
        )
        slopes = fitted_slopes + use_held_out_slope * compute_site_association(
            labels, self.site_indicators
        ) * (held_out_slopes - fitted_slopes)
        multipliers = np.linalg.solve(self._system_matrix, self._site_fit.targets.T @ labels)
        return fit - self._site_fit @ (-slopes * multipliers)


def regress_out_motion(
    constraint: SiteConstraint, fit: RidgeFit, labels: Floats, motion: Floats, amount: float | None
) -> RidgeFit:
    """Regress predicted mean FD out of `fit`, scaled by `amount` in [0, 1].

    `motion` is centred at each site. If `amount` is None, it is proportional to the difference in
    motion between the classes, or between subjects above and below the mean of a continuous label.
    """
    centered_labels, is_above_mean = (
        center_within_sites(labels, constraint.site_indicators),
        labels > labels.mean(axis=0),
    )
    motion_slope, label_difference = (
        _compute_slopes(motion, centered_labels),
        _compute_slopes(labels, is_above_mean * 1.0)
        - _compute_slopes(labels, ~is_above_mean * 1.0),
    )
    residual_motion, motion_fit = (
        motion - motion_slope * centered_labels,
        constraint.fit_equal_site_means(motion) - fit * motion_slope,
    )
    residual_std = np.maximum(residual_motion.std(axis=0), 1e-30)
    removed_fraction = (
        np.minimum(
            np.abs(motion_slope * label_difference) / residual_std / FULL_REMOVAL_EFFECT_SIZE, 1
        )
        if amount is None
        else amount
    )
    predictable_fraction = _compute_slopes(motion_fit.held_out_scores, residual_motion)
    predictable_fraction[predictable_fraction < MIN_PREDICTABLE_FRACTION] = np.inf
    return fit - motion_fit * (
        removed_fraction
        * _compute_slopes(fit.held_out_scores, residual_motion)
        / predictable_fraction
    )
