"""Standard errors from influence functions, and the 95% intervals and tests that use them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from neurosite.results.metric_kinds import get_metric_kind
from neurosite.results.metrics import Difference, Estimate
from neurosite.support.influence import Statistic
from neurosite.targets import ScoredSubjects

CONFIDENCE_LEVEL = 0.95
# In cross-validation, each of two subjects is in the other's training set, so their chance
# similarity counts twice. Under the null hypothesis that doubles the variance.
CROSS_VALIDATION_FACTOR = 2.0
# Fitted to simulations of 40 to 400 subjects: the lower bound of that factor, its slope in the true
# AUC, the degrees of freedom at which the slope is halved, and the ratio of the sample to its
# smallest class above which the slope shrinks.
MIN_VARIANCE_INFLATION = 1.3
INFLATION_SLOPE = 3
INFLATION_HALVING_DEGREES = 250
RARE_CLASS_RATIO = 3
RepeatStatistics = Sequence[tuple[Statistic, ScoredSubjects]]  # one pair per repeat


def compute_variance_inflation(
    true_auc: float, degrees_of_freedom: float, min_class_size: float
) -> float:
    """Return the variance inflation of a cross-validated AUC, which falls as `true_auc` rises.

    A rare class gives a noisy variance estimate, so it keeps most of `CROSS_VALIDATION_FACTOR`.
    """
    slope = INFLATION_SLOPE / (1 + degrees_of_freedom / INFLATION_HALVING_DEGREES)
    slope *= min(RARE_CLASS_RATIO * min_class_size / degrees_of_freedom, 1)
    return max(CROSS_VALIDATION_FACTOR - slope * max(true_auc - 0.5, 0), MIN_VARIANCE_INFLATION)


@dataclass(frozen=True)
class IntervalEstimator:
    """Computes confidence intervals and tests for one sampling design.

    The independent units are groups: a family, or all scans of one subject. Repeats add no
    subjects, so both the value and the variance are means over them.

    Attributes
    ----------
    cross_validated : bool
        Whether the scored subjects were also used in training. False for a fixed model.
    new_sites : bool
        Whether to generalise to new sites, by including the between-site variance.
    """

    cross_validated: bool = True
    new_sites: bool = False

    @property
    def description(self) -> str:
        models = "the fitted models" if self.cross_validated else "the model"
        where = "at similar new sites" if self.new_sites else "in new participants from these sites"
        return (
            f"The intervals estimate how {models} would perform {where}, and exclude the "
            "variation from training on another cohort."
        )

    def estimate_metric(self, metric: str, repeats: RepeatStatistics) -> Estimate:
        """Return the estimate of `metric`, with an interval computed on a scale that suits it."""
        if (scale := get_metric_kind(metric).scale) == "share":
            return self.estimate_proportion(repeats, is_auc=metric.endswith("auc"))
        value, variance, degrees_of_freedom, _ = self._average_moments(repeats)
        t_quantiles = stdtrit(degrees_of_freedom, (1 + CONFIDENCE_LEVEL) / 2) * np.array([-1, 1])
        standard_error = np.sqrt(variance)
        if scale == "correlation":  # Fisher's z, with at least its normal-theory variance
            r = np.clip(value, -1 + 1e-9, 1 - 1e-9)
            standard_error = np.maximum(
                standard_error / (1 - r**2), np.maximum(degrees_of_freedom - 2, 0.1) ** -0.5
            )
            return Estimate(value, *np.tanh(np.arctanh(r) + t_quantiles * standard_error))
        if scale == "any":
            return Estimate(value, *(value + t_quantiles * standard_error))
        magnitude = 1 - value if scale == "explained" else value
        bounds = magnitude * np.exp(
            np.clip(t_quantiles * standard_error / (magnitude or 1), -50, 50)
        )
        return Estimate(value, *(1 - bounds[::-1] if scale == "explained" else bounds))

    def estimate_proportion(self, repeats: RepeatStatistics, *, is_auc: bool = False) -> Estimate:
        """Return the estimate of a metric in [0, 1], with Wilson's interval.

        Each bound uses the variance that would hold if it were the true value, so a test against
        chance always has the full `CROSS_VALIDATION_FACTOR`.
        """
        value, variance, degrees_of_freedom, min_class_size = self._average_moments(repeats)
        if np.isnan(value + variance):
            return Estimate(value, np.nan, np.nan)
        value = min(max(value, 0), 1)
        bernoulli_variance = value * (1 - value)
        # A perfect score has no sample variance, so the smallest class gives the effective size.
        effective_size = (
            bernoulli_variance / variance
            if min(bernoulli_variance, variance) > 1e-12
            else min_class_size
        )
        t_squared = stdtrit(degrees_of_freedom, (1 + CONFIDENCE_LEVEL) / 2) ** 2
        bounds = [_compute_wilson_bound(value, effective_size, t_squared, side) for side in (-1, 1)]
        for _ in range(4 * (is_auc and self.cross_validated and not self.new_sites)):
            sizes = [
                effective_size
                * CROSS_VALIDATION_FACTOR
                / compute_variance_inflation(bound, degrees_of_freedom, min_class_size)
                for bound in bounds
            ]
            bounds = [
                _compute_wilson_bound(value, sizes[0], t_squared, -1),
                _compute_wilson_bound(value, sizes[1], t_squared, 1),
            ]
        return Estimate(value, *bounds)

    def estimate_difference(
        self, repeats: RepeatStatistics, metric: str = "accuracy"
    ) -> Difference:
        """Return Student's interval and test for a paired difference in `metric`."""
        value, variance, degrees_of_freedom, min_class_size = self._average_moments(repeats)
        # A floor on the variance, since two models can agree on every subject by chance.
        is_bounded = get_metric_kind(metric).scale in ("share", "correlation")
        standard_error = np.sqrt(
            np.maximum(variance, 1 / min_class_size**2 if is_bounded else 1e-300)
        )
        half_width = stdtrit(degrees_of_freedom, (1 + CONFIDENCE_LEVEL) / 2) * standard_error
        p = 2 * stdtr(degrees_of_freedom, -abs(value) / standard_error)
        return Difference(value, value - half_width, value + half_width, p)

    def _average_moments(self, repeats: RepeatStatistics) -> list[float]:
        """Return the mean value, variance, degrees of freedom and smallest class (in groups)."""
        moments = [
            self._compute_moments(*repeat) for repeat in repeats if np.isfinite(repeat[0].value)
        ]
        return [sum(values) / len(moments) for values in zip(*moments, strict=True)] or [np.nan] * 4

    def _compute_moments(
        self, statistic: Statistic, scored: ScoredSubjects
    ) -> tuple[float, float, float, float]:
        group_count, site_count, smallest = scored.sample_sizes
        min_class_size = smallest * group_count / len(scored)
        if group_count < 3:
            return statistic.value, np.nan, np.nan, min_class_size
        # Each site takes one degree of freedom.
        degrees_of_freedom = max(group_count - site_count, group_count / 2)
        variance = np.square(np.bincount(scored.group, statistic.influence)).sum()
        variance *= (
            group_count
            / degrees_of_freedom
            * (CROSS_VALIDATION_FACTOR if self.cross_validated else 1)
        )
        if self.new_sites:
            by_site = np.bincount(scored.site, statistic.influence)
            site_count = len(np.unique(scored.site[statistic.influence != 0]))
            if (
                site_count > 1
                and (excess := by_site @ by_site * site_count / (site_count - 1) - variance) > 0
            ):
                # A random effect of site, with Satterthwaite's degrees of freedom.
                degrees_of_freedom = (variance + excess) ** 2 / (
                    variance**2 / degrees_of_freedom + excess**2 / (site_count - 1)
                )
                variance += excess
        return statistic.value, variance, float(degrees_of_freedom), min_class_size


def _compute_wilson_bound(value: float, size: float, t_squared: float, side: int) -> float:
    half_width = (t_squared * (size * value * (1 - value) + t_squared / 4)) ** 0.5
    return float(
        min(max((size * value + t_squared / 2 + side * half_width) / (size + t_squared), 0), 1)
    )
