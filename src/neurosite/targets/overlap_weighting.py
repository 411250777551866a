"""The binary AUC adjusted for confounds."""

import numpy as np
from scipy.special import expit

from neurosite.support.arrays import Floats, Indices
from neurosite.support.influence import Statistic
from neurosite.support.newton import solve_newton
from neurosite.targets.classification_metrics import compute_auc
from neurosite.targets.predictions import ScoredSubjects, center_within_strata

PROPENSITY_PENALTY = 0.05  # keeps the fit finite if a confound separates the classes
MAX_PROPENSITY_STEPS = 30
LOG_ODDS_TOLERANCE, MAX_LOG_ODDS_STEP = 1e-4, 4


def compute_overlap_weights(y: np.ndarray, site: Indices, columns: Floats) -> Floats:
    """Return each subject's probability of the opposite class, given `site` and `columns`.

    With these logistic-regression weights, the classes have equal column means and equal site
    fractions (Li et al. 2018). The Newton steps absorb the site effects by centring, so their cost
    does not depend on the number of sites.
    """

    def compute_step(parameters: Floats) -> tuple[Floats, float]:
        log_odds, coefficients = np.split(parameters, [len(y)])
        fitted = expit(log_odds)
        residuals, weights = y - fitted, fitted * (1 - fitted) + 1e-9
        centred = center_within_strata(columns, site, weights)
        hessian = (centred.T * weights) @ centred + PROPENSITY_PENALTY * np.eye(len(coefficients))
        step = np.linalg.solve(hessian, centred.T @ residuals - PROPENSITY_PENALTY * coefficients)
        change = (
            centred @ step + np.bincount(site, residuals)[site] / np.bincount(site, weights)[site]
        )
        max_change = np.abs(change).max()
        damping = 0 if max_change < LOG_ODDS_TOLERANCE else min(1, MAX_LOG_ODDS_STEP / max_change)
        return damping * np.append(change, step), max_change

    initial = np.zeros(len(y) + columns.shape[1])
    solution = solve_newton(
        compute_step, initial, LOG_ODDS_TOLERANCE, max_steps=MAX_PROPENSITY_STEPS
    )
    return np.abs(y - expit(solution[: len(y)]))


def compute_adjusted_auc(scored: ScoredSubjects, columns: Floats) -> Statistic:
    """Return the within-site AUC adjusted for the confounds in `columns`.

    The classes are balanced by overlap weights, and the confounds are regressed out of the score.
    The estimate is doubly robust: it is valid if either model is correct.
    """
    y, site, subject_count = scored.y, scored.site, len(scored)
    if not subject_count or not columns.shape[1]:
        return compute_auc(y, scored.scores, site, scored.fold)
    if 2 * columns.shape[1] > subject_count:
        return Statistic(np.nan, np.zeros(subject_count))
    weights = compute_overlap_weights(y, site, columns)
    design = center_within_strata(np.column_stack([scored.scores, columns]), site, weights)
    design *= np.sqrt(weights)[:, None]
    coefficients, _, rank, _ = np.linalg.lstsq(design[:, 1:], design[:, 0], rcond=1e-8)
    auc = compute_auc(y, scored.scores - columns @ coefficients, site, scored.fold, weights)
    # Each coefficient and site takes a degree of freedom from the effective sample. The interval
    # already corrects for the sites in the full sample, so that factor is divided out.
    effective_count, site_count = (
        weights.sum() ** 2 / np.square(weights).sum(),
        len(np.unique(site)),
    )
    inflation = (
        effective_count
        / max(effective_count - rank - site_count, 1)
        * (1 - site_count / subject_count)
    )
    return Statistic(auc.value, auc.influence * np.sqrt(inflation))
