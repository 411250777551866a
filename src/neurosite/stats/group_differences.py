"""Unadjusted tests of a difference between groups, from each group's descriptive statistics."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, fdtrc, stdtr

MIN_EXPECTED_COUNT = 5
RESAMPLE_COUNT = 9_999
RESAMPLE_BATCH_SIZE = 101  # divides RESAMPLE_COUNT, and bounds the memory for large tables
WELCH_TEST = "Welch's t-test"
ANOVA = "one-way ANOVA"
CHI_SQUARED_TEST = "Pearson's chi-squared test"
FISHER_TEST = "Fisher's exact test"
MONTE_CARLO_TEST = "Monte Carlo chi-squared test"


class GroupTest(NamedTuple):
    test: str
    statistic: float
    p: float


def compare_means(counts: ArrayLike, means: ArrayLike, stds: ArrayLike) -> GroupTest | None:
    """Return Welch's t-test of two non-empty groups, or ANOVA of more; None if it is undefined."""
    statistics = np.array([counts, means, stds], dtype=float)
    n, mean, std = statistics[:, statistics[0] > 0]
    sums_of_squares = np.where(n > 1, (n - 1) * std**2, 0)
    if len(n) < 2 or not sums_of_squares.sum() > 0 or (len(n) == 2 and n.min() < 2):
        return None
    if len(n) == 2:
        variances = std**2 / n
        t = (mean[1] - mean[0]) / np.sqrt(variances.sum())
        degrees_of_freedom = variances.sum() ** 2 / (variances**2 / (n - 1)).sum()
        return GroupTest(WELCH_TEST, t, 2 * stdtr(degrees_of_freedom, -abs(t)))
    between_df, within_df = len(n) - 1, n.sum() - len(n)
    between = n @ (mean - np.average(mean, weights=n)) ** 2
    f = between / between_df / (sums_of_squares.sum() / within_df)
    return GroupTest(ANOVA, f, fdtrc(between_df, within_df, f))


def compare_counts(counts: ArrayLike) -> GroupTest | None:
    """Test a contingency table for independence, or return None if it has one row or column.

    If an expected count is under `MIN_EXPECTED_COUNT`, the p-value is conditional on the margins:
    exact for a 2 x 2 table, and otherwise from `RESAMPLE_COUNT` random tables.
    """
    table = np.asarray(counts)
    table = table[np.ix_(table.any(axis=1), table.any(axis=0))]
    if min(table.shape) < 2:
        return None
    margins = table.sum(axis=1), table.sum(axis=0)
    expected = np.outer(*margins) / table.sum()
    statistic = ((table - expected) ** 2 / expected).sum()
    if expected.min() >= MIN_EXPECTED_COUNT:
        degrees_of_freedom = (table.shape[0] - 1) * (table.shape[1] - 1)
        return GroupTest(CHI_SQUARED_TEST, statistic, chdtrc(degrees_of_freedom, statistic))

    from scipy.stats import fisher_exact, random_table  # slow to import

    if table.shape == (2, 2):
        return GroupTest(FISHER_TEST, np.nan, fisher_exact(table).pvalue)
    distribution, extreme_count = random_table(*margins, seed=0), 0
    for _ in range(RESAMPLE_COUNT // RESAMPLE_BATCH_SIZE):
        null = ((distribution.rvs(RESAMPLE_BATCH_SIZE) - expected) ** 2 / expected).sum(axis=(1, 2))
        extreme_count += (null >= statistic * (1 - 1e-9)).sum()
    return GroupTest(MONTE_CARLO_TEST, statistic, (extreme_count + 1) / (RESAMPLE_COUNT + 1))
