"""ComBat (Johnson et al. 2007; Fortin et al. 2018), fitted on some rows and applied to others."""

from dataclasses import dataclass

import numpy as np

from neurosite.support.arrays import Floats

MIN_SUBJECTS_PER_SITE = 2
CONVERGENCE_TOLERANCE = 1e-4
MIN_VARIANCE = 1e-12


@dataclass(frozen=True)
class SiteEffects:
    """For each known site, the map x -> gain * x + offset that removes its effect.

    A site with fewer than two training subjects is not transformed. Harmonised sites keep the
    pooled mean and variance, so this is equivalent to treating it as the average site.
    """

    sites: Floats
    gain: Floats
    offset: Floats

    def harmonize_edges(self, edges: Floats, sites: Floats) -> Floats:
        harmonised = edges.copy()
        for site, gain, offset in zip(self.sites, self.gain, self.offset, strict=True):
            rows = sites == site
            harmonised[rows] = gain * edges[rows] + offset
        return harmonised


def fit_combat(edges: Floats, sites: Floats) -> SiteEffects:
    """Fit parametric empirical Bayes without covariates, since new rows have no label.

    Missing edges (NaN) are excluded from the means and variances.
    """
    names, counts = np.unique(sites, return_counts=True)
    names, counts = names[counts >= MIN_SUBJECTS_PER_SITE], counts[counts >= MIN_SUBJECTS_PER_SITE]
    if len(names) < 2:
        return SiteEffects(names[:0], *np.empty((2, 0, edges.shape[1]), dtype=np.float32))
    moments = zip(*(_compute_moments(edges[sites == name]) for name in names), strict=True)
    observed_counts, sums, squares = map(np.array, moments)
    total_counts = np.maximum(observed_counts.sum(axis=0), 1)
    grand_mean, pooled = sums.sum(axis=0) / total_counts, squares.sum(axis=0) / total_counts
    means = np.where(observed_counts > 0, sums / np.maximum(observed_counts, 1), grand_mean)
    variances = np.where(observed_counts > 1, squares / np.maximum(observed_counts - 1, 1), pooled)
    is_varying = pooled > MIN_VARIANCE
    pooled_std = np.sqrt(pooled[is_varying])

    gain, offset = np.ones(means.shape, dtype=np.float32), np.zeros(means.shape, dtype=np.float32)
    for site, count in enumerate(counts if is_varying.sum() > 1 else []):
        shift, variance = _estimate_site_posterior(
            (means[site] - grand_mean)[is_varying] / pooled_std,
            variances[site, is_varying] / pooled_std**2,
            count,
        )
        gain[site, is_varying] = variance**-0.5
        site_mean = grand_mean[is_varying] + shift * pooled_std
        offset[site, is_varying] = grand_mean[is_varying] - site_mean * variance**-0.5
    return SiteEffects(names, gain, offset)


def _compute_moments(edges: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each column's count, sum, and sum of squared deviations, over observed values."""
    counts, sums = np.isfinite(edges).sum(axis=0), np.nansum(edges, axis=0, dtype=float)
    return counts, sums, np.nansum(np.square(edges - sums / np.maximum(counts, 1)), axis=0)


def _estimate_site_posterior(
    shifts: Floats, variances: Floats, subject_count: int
) -> tuple[Floats, Floats]:
    """Return one site's posterior shifts and variances, with priors from all of its edges."""
    prior_mean, prior_variance = shifts.mean(), shifts.var(ddof=1)
    mean, variance_of_variances = variances.mean(), max(variances.var(ddof=1), MIN_VARIANCE)
    shape, scale = 2 + mean**2 / variance_of_variances, mean + mean**3 / variance_of_variances
    shift, variance = shifts, np.maximum(variances, MIN_VARIANCE)
    for _ in range(100):
        weight = subject_count * prior_variance
        shift = (weight * shifts + variance * prior_mean) / (weight + variance)
        squares = (subject_count - 1) * variances + subject_count * (shifts - shift) ** 2
        previous, variance = variance, (squares / 2 + scale) / (subject_count / 2 + shape - 1)
        variance = np.maximum(variance, 1e-6)
        if np.abs(variance / previous - 1).max() < CONVERGENCE_TOLERANCE:
            break
    return shift, variance
