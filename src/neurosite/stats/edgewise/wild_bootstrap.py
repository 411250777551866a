"""The wild bootstrap of the robust t: restricted residuals, with a random sign for each cluster.

The slope of a replicate is linear in its signs, and its robust variance is a constant plus a sum
of products of two linear forms. All replicates of many measures are therefore one matrix product.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array

from neurosite.stats.edgewise.design import (
    TOLERANCE,
    EdgewiseDesign,
    SubsetDesign,
    split_by_missingness,
)
from neurosite.stats.edgewise.linear_model import MeasureFits
from neurosite.support.arrays import Floats, Indices
from neurosite.support.resource_limits import map_in_threads

FORMS_PER_PRODUCT = 1024
REPLICATES_PER_PRODUCT = 500
# Omitting the refit raises the tail probability of t by about t**4 / 4 * leverage / degrees.
# At this ratio and t = 4.5, a family-wise error rate of 5% becomes 5.25%.
MAX_LEVERAGE_PER_DEGREE = 5e-4


def needs_nuisance_refit(design: EdgewiseDesign) -> bool:
    """Return whether replicates must refit site and covariates, at two products per column.

    Otherwise the refit's reduction of each residual is replaced by its expected value.
    """
    complete = design.complete
    leverage = complete.direction**2 @ complete.leverage
    return bool(leverage / design.compute_effective_degrees(complete) > MAX_LEVERAGE_PER_DEGREE)


def compute_tail_inflation(design: EdgewiseDesign) -> float:
    """Return the ratio of the HC3 variance to the HC2 variance, at the mean leverage.

    The bootstrap is exact only asymptotically, and in small samples it understates the far tail,
    on which a family-wise p-value depends. Its maxima are therefore taken at the smaller HC2
    standard error, a margin that vanishes as the sample grows.
    """
    squares = design.complete.direction**2
    return 1 / max(float(1 - squares @ (design.complete.leverage + squares)), TOLERANCE)


def compute_squared_z(t: Floats, effective_degrees: Floats) -> Floats:
    """Map t to about a squared normal deviate, so that measures of unequal n are comparable."""
    squares = np.square(t)
    squares /= effective_degrees
    np.log1p(squares, out=squares)
    squares *= effective_degrees
    return squares


def build_linear_forms(
    design: EdgewiseDesign, subset: SubsetDesign, residuals: Floats, *, refit: bool
) -> tuple[Floats, Floats]:
    """Build the coefficients from which `compute_bootstrap_t` gets each replicate's t.

    With signs v, a replicate has coefficients c = S v on the regressors, and cluster scores
    m * v - P c. Its variance is |m|² + c · (P'P S - 2 P' diag(m)) v.

    Parameters
    ----------
    design, subset : EdgewiseDesign, SubsetDesign
    residuals : array of shape (subjects, measures)
        Restricted residuals, with 0 in missing rows.
    refit : bool
        See `needs_nuisance_refit`.

    Returns
    -------
    forms : array of shape (measures, 2 * regressors, clusters)
        S, whose first row gives the slope, and then the matrix in parentheses.
    constants : array of shape (measures,)
        |m|².
    """
    shrinkage = np.sqrt(np.maximum(1 - subset.leverage, TOLERANCE))
    regressors, weights = subset.direction[:, None], subset.hc3_weights
    if refit:
        regressors = np.hstack([regressors, subset.basis])
    else:
        weights = weights * shrinkage
    dtype, weights = residuals.dtype, weights[:, None]
    residuals = residuals / shrinkage[:, None].astype(dtype)
    scores = design.sum_by_cluster(weights.astype(dtype) * residuals).T
    loadings = design.sum_by_cluster(weights * regressors).T.astype(dtype)
    sums = design.sum_by_cluster(residuals[:, :, None] * regressors.astype(dtype)[:, None])
    sums = np.ascontiguousarray(sums.transpose(1, 2, 0))
    corrections = (loadings @ loadings.T) @ sums - 2 * loadings * scores[:, None]
    return np.hstack([sums, corrections]), np.einsum("mc,mc->m", scores, scores)


def compute_bootstrap_t(forms: Floats, constants: Floats, signs: Floats) -> Floats:
    """Return t of shape (measures, replicates), for `signs` of shape (replicates, clusters)."""
    products = (forms.reshape(-1, signs.shape[1]) @ signs.T).reshape(len(forms), 2, -1, len(signs))
    variances = np.einsum("mkr,mkr->mr", products[:, 0], products[:, 1])
    variances += constants[:, None]
    np.maximum(variances, TOLERANCE * constants[:, None] + 1e-30, out=variances)
    return np.divide(products[:, 0, 0], np.sqrt(variances, out=variances), out=variances)


@dataclass(frozen=True, eq=False)
class ReplicateBlock:
    """The bootstrap statistics of the measures in `columns`, as squared z.

    Attributes
    ----------
    exceedance_counts : array of shape (columns,)
        The number of replicates that reached the observed statistic.
    maxima : array of shape (replicates,)
        Multiplied by `compute_tail_inflation`.
    weighted_sums : array of shape (groups, replicates)
    suprathreshold : array of shape (3, count)
        The replicate, the sign (1 if positive) and the column of each |t| above the threshold.
    """

    columns: Indices
    exceedance_counts: Indices
    maxima: Floats
    weighted_sums: Floats
    suprathreshold: Indices


def run_bootstrap(
    design: EdgewiseDesign,
    residuals: Floats,
    fits: MeasureFits,
    signs: Floats,
    *,
    group_weights: csc_array | None = None,
    threshold: float = np.inf,
    jobs: int | None = 1,
) -> Iterator[ReplicateBlock]:
    """Yield the replicates of every tested measure, in blocks of measures.

    Parameters
    ----------
    design : EdgewiseDesign
    residuals, fits : array, MeasureFits
        From `fit_measures`.
    signs : array of shape (replicates, clusters)
    group_weights : sparse array of shape (groups, measures), optional
    threshold : float
    jobs : int, optional
    """
    refit = needs_nuisance_refit(design)
    block_size = max(FORMS_PER_PRODUCT // (2 + 2 * design.basis.shape[1] * refit), 1)
    observed = compute_squared_z(fits.t, fits.effective_degrees).astype(np.float32)
    tail_inflation = compute_tail_inflation(design)
    weights = csc_array((0, len(observed))) if group_weights is None else group_weights

    def run_block(groups: list[Indices]) -> ReplicateBlock | None:
        groups = [columns for columns in groups if not np.isnan(observed[columns[0]])]
        if not groups:
            return None
        parts = []
        for columns in groups:
            values = residuals.take(columns, axis=1)
            subset = design.select_subjects(is_observed := ~np.isnan(values[:, 0]))
            assert subset is not None
            values[~is_observed] = 0
            parts.append(build_linear_forms(design, subset, values, refit=refit))
        forms, constants = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        columns = np.concatenate(groups)
        degrees = fits.effective_degrees[columns, None].astype(np.float32)
        block_weights, counts = weights[:, columns], np.zeros(len(columns), np.intp)
        maxima, sums, suprathreshold = [], [], []
        for start in range(0, len(signs), REPLICATES_PER_PRODUCT):
            t = compute_bootstrap_t(forms, constants, signs[start : start + REPLICATES_PER_PRODUCT])
            squares = compute_squared_z(t, degrees)
            counts += (squares >= observed[columns, None]).view(np.uint8).sum(1, dtype=np.uint16)
            maxima.append(tail_inflation * squares.max(axis=0))
            sums.append(block_weights @ squares)
            row, replicate = np.divmod(np.flatnonzero(np.abs(t) > threshold), t.shape[1])
            suprathreshold.append([start + replicate, t[row, replicate] > 0, columns[row]])
        return ReplicateBlock(columns, counts, *map(np.hstack, (maxima, sums, suprathreshold)))

    yield from filter(
        None, map_in_threads(run_block, split_by_missingness(residuals, block_size), jobs)
    )
