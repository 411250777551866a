"""MS-AINN's site features: mean codes, selected by their similarity to site phenotypes."""

import numpy as np
import pandas as pd

from neurosite.cohort.covariates import MOTION, PHENOTYPES
from neurosite.support.arrays import Floats, Indices

VOTING_PHENOTYPES = tuple(name for name in PHENOTYPES if name != MOTION)
MIN_SITE_COUNT = 3


def compute_site_means(values: Floats, site_indices: Indices) -> Floats:
    membership = (site_indices == np.arange(site_indices.max() + 1)[:, None]).astype(values.dtype)
    return membership @ values / membership.sum(axis=1, keepdims=True)


def compute_phenotype_profiles(phenotypes: Floats, site_indices: Indices) -> Floats:
    """Return each phenotype's mean and variance by site, standardized: (sites, profiles).

    A site without a phenotype has NaN. A profile that is constant, or observed at fewer than
    `MIN_SITE_COUNT` sites, is omitted.
    """
    by_site = pd.DataFrame(phenotypes).groupby(site_indices)
    table = pd.concat([by_site.mean(), by_site.var()], axis=1, ignore_index=True)
    table = table.loc[:, (table.count() >= MIN_SITE_COUNT) & (table.std() > 1e-12)]
    profiles: Floats = ((table - table.mean()) / table.std(ddof=0)).to_numpy(float)
    return profiles


def select_by_borda_count(
    site_codes: Floats, profiles: Floats, fraction: float, *, absolute: bool
) -> Indices:
    """Return the `fraction` of code dimensions with the highest Borda count over `profiles`."""
    is_observed = ~np.isnan(profiles)
    filled = np.where(is_observed, profiles, 0)
    norms = np.sqrt((np.square(site_codes).T @ is_observed) * np.square(filled).sum(axis=0))
    cosines = site_codes.T @ filled / np.maximum(norms, 1e-30)
    points = pd.DataFrame(np.abs(cosines) if absolute else cosines).rank().sum(axis=1).to_numpy()
    return np.sort(np.argsort(-points, kind="stable")[: max(int(fraction * len(points)), 1)])


def rescale_site_features(site_codes: Floats, site_indices: Indices, variance: float) -> Floats:
    """Return `site_codes` centered over subjects, and scaled to a mean variance of `variance`.

    The adversarial term is alpha / L_R, and L_R has the arbitrary scale of the autoencoder's codes.
    A fixed scale makes the regressor's training independent of the cohort.
    """
    site_fractions = (np.bincount(site_indices) / len(site_indices)).astype(site_codes.dtype)
    centered = site_codes - site_fractions @ site_codes
    return (
        centered
        * (variance / max(float((site_fractions @ np.square(centered)).mean()), 1e-30)) ** 0.5
    )
