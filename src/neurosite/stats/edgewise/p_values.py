"""P-values from a resampled null distribution, and their correction for multiple tests."""

from dataclasses import dataclass, field

import numpy as np

from neurosite.support.arrays import Floats, Indices


@dataclass(eq=False)
class NullDistribution:
    """The replicates of one family of tests. An `observed` statistic of NaN is no test."""

    observed: Floats
    exceedance_counts: Indices = field(init=False)
    maxima: Floats = field(default_factory=lambda: np.empty(0))

    def __post_init__(self) -> None:
        self.exceedance_counts = np.zeros(len(self.observed), np.intp)

    @property
    def p(self) -> Floats:
        p = (1 + self.exceedance_counts) / (1 + len(self.maxima))
        return np.where(np.isnan(self.observed), np.nan, p)

    @property
    def p_fwe(self) -> Floats:
        return np.maximum(compute_p_values(self.maxima, self.observed), self.p)


def compute_p_values(null: np.ndarray, observed: np.ndarray) -> Floats:
    """Return (1 + k) / (1 + N), where k of the N `null` values are at least `observed`."""
    return (1 + len(null) - np.searchsorted(np.sort(null), observed)) / (1 + len(null))


def adjust_false_discovery_rate(p: Floats) -> Floats:
    """Return Benjamini-Hochberg adjusted p-values. NaN is no test, and stays NaN."""
    from scipy.stats import false_discovery_control  # slow to import

    adjusted, is_tested = np.full(len(p), np.nan), ~np.isnan(p)
    adjusted[is_tested] = false_discovery_control(p[is_tested])
    return adjusted
