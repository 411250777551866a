"""Statistics with each subject's influence, from which their variance follows.

This is the infinitesimal jackknife. It estimates what a bootstrap does, in one pass and with no
random draws, and for an AUC it is DeLong's method.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from neurosite.support.arrays import Floats


@dataclass(frozen=True)
class Statistic:
    """A value, and its derivative in each subject's weight. Arithmetic propagates both."""

    value: float
    influence: Floats

    @classmethod
    def from_sum(cls, values: ArrayLike) -> "Statistic":
        terms = np.asarray(values, dtype=np.float64)
        return cls(float(terms.sum()), terms)

    @classmethod
    def from_mean(cls, values: np.ndarray) -> "Statistic":
        return cls.from_sum(values) / cls.from_sum(np.ones(len(values)))

    def __add__(self, other: "Statistic") -> "Statistic":
        return Statistic(self.value + other.value, self.influence + other.influence)

    def __sub__(self, other: "Statistic") -> "Statistic":
        return self + other * -1

    def __rsub__(self, number: float) -> "Statistic":
        return Statistic(number - self.value, -self.influence)

    def __mul__(self, factor: "float | Statistic") -> "Statistic":
        if isinstance(factor, Statistic):
            influence = self.influence * factor.value + factor.influence * self.value
            return Statistic(self.value * factor.value, influence)
        return Statistic(self.value * factor, self.influence * factor)

    def __pow__(self, exponent: float) -> "Statistic":
        """Raise a non-negative statistic to `exponent`."""
        value = self.value**exponent
        return Statistic(value, self.influence * (exponent * value / (self.value or np.inf)))

    def __truediv__(self, other: "Statistic") -> "Statistic":
        """Return the ratio, or NaN if `other` is 0."""
        denominator = other.value or np.nan
        ratio = self.value / denominator
        return Statistic(ratio, (self.influence - ratio * other.influence) / denominator)
