"""Tests of the group comparisons of table 1, against SciPy on the raw values."""

import numpy as np
import pytest
from scipy import stats

from neurosite.stats.group_differences import (
    CHI_SQUARED_TEST,
    FISHER_TEST,
    MONTE_CARLO_TEST,
    compare_counts,
    compare_means,
)


@pytest.mark.parametrize("sizes", [(5, 30), (2, 2), (4, 0, 9), (8, 1, 20, 3)])
def test_compare_means_matches_scipy(sizes):
    rng = np.random.default_rng(0)
    groups = [rng.normal(index / 2, index + 1, size) for index, size in enumerate(sizes)]
    means = [group.mean() if len(group) else np.nan for group in groups]
    stds = [group.std(ddof=1) if len(group) > 1 else np.nan for group in groups]
    groups = [group for group in groups if len(group)]
    expected = (
        stats.ttest_ind(*groups[::-1], equal_var=False)
        if len(groups) == 2
        else stats.f_oneway(*groups)
    )
    assert compare_means(sizes, means, stds)[1:] == pytest.approx(tuple(expected))


@pytest.mark.parametrize(
    ("counts", "stds"), [([5, 0], [1, np.nan]), ([5, 1], [1, np.nan]), ([5, 5], [0, 0])]
)
def test_compare_means_is_undefined(counts, stds):
    assert compare_means(counts, [1, 2], stds) is None


def test_compare_counts_matches_scipy_without_empty_levels():
    expected = stats.chi2_contingency([[20, 11], [14, 30]], correction=False)
    actual = compare_counts([[20, 0, 11], [0, 0, 0], [14, 0, 30]])
    assert actual.test == CHI_SQUARED_TEST
    assert actual[1:] == pytest.approx((expected.statistic, expected.pvalue))
    assert compare_counts([[3, 4], [0, 0]]) is None


def test_compare_counts_is_exact_for_sparse_2_by_2_table():
    actual = compare_counts([[1, 7], [6, 2]])
    assert (actual.test, actual.p) == (FISHER_TEST, stats.fisher_exact([[1, 7], [6, 2]]).pvalue)


def test_compare_counts_approximates_enumeration_for_sparse_table():
    table = np.array([[3, 0, 1], [2, 6, 8]])
    totals, expected = table.sum(axis=0), stats.contingency.expected_freq(table)
    rows = np.array([row for row in np.ndindex(5, 5, 5) if sum(row) == 4])
    tables = np.stack([rows, totals - rows], axis=1)
    null = ((tables - expected) ** 2 / expected).sum(axis=(1, 2))
    actual = compare_counts(table)
    probabilities = stats.multivariate_hypergeom(totals, 4).pmf(rows)
    assert actual.test == MONTE_CARLO_TEST
    assert actual.p == pytest.approx(
        probabilities[null >= actual.statistic - 1e-9].sum(), abs=0.006
    )
