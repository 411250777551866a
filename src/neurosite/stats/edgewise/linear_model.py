"""Least squares for many measures at once, each on the subjects in whom it is observed."""

from dataclasses import dataclass

import numpy as np

from neurosite.stats.edgewise.design import EdgewiseDesign, SubsetDesign, split_by_missingness
from neurosite.support.arrays import Floats, Indices
from neurosite.support.resource_limits import map_in_threads

MIN_STD = 1e-6  # float32 cannot distinguish a smaller residual SD from 0
PRIOR_DEGREES = 4  # the weight of the pooled variance in each site's variance
COLUMNS_PER_BLOCK = 256


@dataclass(frozen=True, eq=False)
class SiteFits:
    """Arrays of shape (sites, measures). A slope is `products / outcome_squares`.

    Both are 0 where the outcome does not vary among a site's observed subjects.
    """

    products: Floats
    outcome_squares: Floats
    variances: Floats

    @property
    def site_count(self) -> Indices:
        return np.asarray((self.outcome_squares > 0).sum(axis=0))

    @property
    def agreeing_count(self) -> Indices:
        """The number of sites whose slope has the sign of the pooled slope."""
        return np.asarray((self.products * self.products.sum(axis=0) > 0).sum(axis=0))

    @property
    def agreement_with_others(self) -> Floats:
        """By site and measure: positive where a site has the sign of all the others together."""
        return np.asarray(self.products * (self.products.sum(axis=0) - self.products))

    @property
    def i_squared(self) -> Floats:
        """The fraction of the slopes' variation between sites that exceeds chance."""
        degrees = np.where(self.site_count > 1, self.site_count - 1, np.nan)
        weights = self.outcome_squares / self.variances
        slopes = self.products / np.where(weights > 0, self.outcome_squares, np.inf)
        mean = (weights * slopes).sum(axis=0) / np.where(self.site_count, weights.sum(axis=0), 1)
        cochrans_q = (weights * (slopes - mean) ** 2).sum(axis=0)
        return np.asarray(1 - degrees / np.maximum(cochrans_q, degrees))


@dataclass(frozen=True, eq=False)
class MeasureFits:
    """One value for each measure. Statistics are NaN where too few subjects have the measure.

    Attributes
    ----------
    t : array
        The slope divided by its HC3 standard error, with residuals summed within clusters.
    effect : array
        For two classes, the slope in residual SDs; otherwise the partial correlation.
    effective_degrees : array
        See `EdgewiseDesign.compute_effective_degrees`.
    """

    t: Floats
    effect: Floats
    subject_count: Indices
    degrees_of_freedom: Floats
    effective_degrees: Floats
    sites: SiteFits


def fit_measures(design: EdgewiseDesign, values: Floats, jobs: int | None = 1) -> MeasureFits:
    """Fit each column of `values`, and replace it by its residuals from site and covariates.

    Parameters
    ----------
    design : EdgewiseDesign
    values : array of shape (subjects, measures)
        NaN is a missing value, and stays NaN. A column that cannot be tested becomes all NaN.
    jobs : int, optional

    Returns
    -------
    MeasureFits
    """
    shape = design.site_indicators.shape[0], values.shape[1]
    t, effect, degrees, effective_degrees = np.full((4, values.shape[1]), np.nan)
    subject_count = np.zeros(values.shape[1], np.intp)
    sites = SiteFits(np.zeros(shape), np.zeros(shape), np.ones(shape))

    def fit_block(groups: list[Indices]) -> None:
        for columns in groups:
            observed = values.take(columns, axis=1).astype(float)
            is_observed = ~np.isnan(observed[:, 0])
            subject_count[columns] = is_observed.sum()
            if (subset := design.select_subjects(is_observed)) is None:
                values[:, columns] = np.nan
                continue
            residuals = _compute_restricted_residuals(subset, observed)
            t[columns], effect[columns] = _compute_statistics(design, subset, residuals)
            degrees[columns] = subset.degrees_of_freedom
            effective_degrees[columns] = design.compute_effective_degrees(subset)
            for name, by_site in vars(_fit_sites(design, subset, residuals)).items():
                getattr(sites, name)[:, columns] = by_site
            residuals[~is_observed] = np.nan
            values[:, columns] = residuals

    list(map_in_threads(fit_block, split_by_missingness(values, COLUMNS_PER_BLOCK), jobs))
    return MeasureFits(t, effect, subject_count, degrees, effective_degrees, sites)


def _compute_restricted_residuals(subset: SubsetDesign, values: Floats) -> Floats:
    """Overwrite `values`. The residuals are 0 in missing rows and in constant columns."""
    values[~subset.is_observed] = 0
    values -= subset.basis @ (subset.basis.T @ values)
    values[:, np.einsum("sm,sm->m", values, values) < MIN_STD**2 * len(values)] = 0
    return values


def _compute_statistics(
    design: EdgewiseDesign, subset: SubsetDesign, residuals: Floats
) -> tuple[Floats, Floats]:
    """Return the robust t and the effect size of each column of restricted `residuals`."""
    projection = subset.direction @ residuals
    errors = residuals - np.outer(subset.direction, projection)
    scores = design.sum_by_cluster(subset.hc3_weights[:, None] * errors)
    t = projection / np.maximum(np.sqrt(np.einsum("cm,cm->m", scores, scores)), MIN_STD**2)
    error_squares = np.einsum("sm,sm->m", errors, errors) + MIN_STD**4
    if design.is_binary:
        std = np.sqrt(error_squares / subset.degrees_of_freedom)
        return t, projection / subset.outcome_norm / std
    return t, projection / np.sqrt(error_squares + projection**2)


def _fit_sites(design: EdgewiseDesign, subset: SubsetDesign, residuals: Floats) -> SiteFits:
    is_compared = design.find_compared_sites(subset.is_observed)
    direction = subset.direction * is_compared[design.site]
    products = design.site_indicators @ (direction[:, None] * residuals)
    outcome_squares = np.bincount(design.site, direction**2).astype(float)[:, None]
    squares = design.site_indicators @ np.square(residuals)
    errors = np.maximum(squares - products**2 / np.maximum(outcome_squares, MIN_STD**4), 0)
    pooled = squares.sum(axis=0) / subset.degrees_of_freedom + MIN_STD**2
    degrees = np.bincount(design.site, subset.is_observed)[:, None] - 2 + PRIOR_DEGREES
    return SiteFits(products, outcome_squares, (errors + PRIOR_DEGREES * pooled) / degrees)
