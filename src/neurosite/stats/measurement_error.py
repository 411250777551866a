"""Sensitivity of an adjusted association to error in the measurement of a confound."""

import numpy as np

from neurosite.stats.covariate_design import CovariateDesign
from neurosite.support.arrays import Floats, Indices
from neurosite.targets.regression_metrics import compute_residuals

RELIABILITIES = np.arange(99, 0, -1) / 100


def compute_retained_fractions(
    design: CovariateDesign, index: int, site: Indices, outcome: Floats, scores: Floats
) -> Floats:
    """Return the fraction of the partial covariance's z statistic left at each reliability.

    This is the method-of-moments correction for classical measurement error. A covariate of
    reliability r removes only the fraction r of the covariance that its true value causes, and a
    quadratic term of it only r². Reliability is the ratio of true to recorded variance within
    sites, and the other covariates are taken to be exact.

    Parameters
    ----------
    design : CovariateDesign
    index : int
        The index of the covariate in the design's terms.
    site : array of int
    outcome, scores : arrays of shape (row_count,) or (row_count, class_count)

    Returns
    -------
    array
        A value for each of `RELIABILITIES`; NaN at those too low for the observed correlations.
    """
    main_effects = [c for term, c in design.terms.items() if term[index] == sum(term) == 1]
    outcome, scores = np.column_stack([outcome]), np.column_stack([scores])

    def residualize(values: Floats, max_order: int) -> Floats:
        blocks = [columns for term, columns in design.terms.items() if term[index] <= max_order]
        return compute_residuals(values.astype(float), site, np.hstack([values[:, :0], *blocks]))

    orders = (0, 1, max(term[index] for term in design.terms))
    outcomes, responses = ([residualize(v, order) for order in orders] for v in (outcome, scores))
    unadjusted, linear, adjusted = map(np.vdot, outcomes, responses)
    if not main_effects or not main_effects[0].any() or adjusted <= 0:
        return np.full(len(RELIABILITIES), np.nan)

    # The other covariates explain true variance only, which lowers the reliability of the rest.
    unique_fraction = (
        np.square(residualize(main_effects[0], 0)).sum() / np.square(main_effects[0]).sum()
    )
    partial = 1 - (1 - RELIABILITIES) / max(unique_fraction, 1e-12)
    # Sums of squares of the outcome and the scores: unadjusted, linear, and fully adjusted.
    squares = np.array([[np.vdot(v, v) for v in values] for values in (outcomes, responses)])
    lower_bound = (1 - squares[:, 1] / squares[:, 0]).max()
    partial = np.where(partial > max(lower_bound, 0), partial, np.nan)
    excess = np.array([1 / partial - 1, 1 / partial**2 - 1])
    corrected = adjusted + np.diff([unadjusted, linear, adjusted]) @ excess
    # Corrected slopes leave larger residuals than least squares does, and so a larger error.
    variance_ratios = 1 - np.diff(squares) @ excess**2 / squares[:, 2:]
    return np.asarray(corrected / adjusted / np.sqrt(variance_ratios.prod(axis=0)))


def find_critical_reliability(retained_fractions: Floats, required_fraction: float) -> float:
    """Return the highest reliability that leaves at most `required_fraction`; NaN if none does."""
    return float(max(RELIABILITIES[retained_fractions <= required_fraction], default=np.nan))
