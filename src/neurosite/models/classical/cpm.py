"""Connectome-based predictive modelling."""

from typing import ClassVar

import numpy as np
from scipy.special import stdtrit

from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.features.edges import count_edges
from neurosite.models.classical.base import EdgeSelectionClassifier
from neurosite.models.edge_selection import correlate_with_target
from neurosite.models.linear.penalized_regression import fit_linear_model
from neurosite.models.protocols.cost import FitCost
from neurosite.models.settings import (
    OPEN_UNIT_INTERVAL,
    POSITIVE_NUMBER,
    declare_setting,
    estimator_dataclass,
)
from neurosite.support.arrays import Floats


@estimator_dataclass
class CPM(EdgeSelectionClassifier):
    """Shen et al. 2017: a regression on the sums of positively and negatively correlated edges.

    If no edge reaches `p_threshold`, the most correlated edge is selected.
    """

    name: ClassVar[str] = "cpm"
    description: ClassVar[str] = "a connectome-based predictive model (Shen et al. 2017)"

    p_threshold: float = declare_setting(
        0.01, OPEN_UNIT_INTERVAL, "Two-sided p-value below which an edge is selected"
    )
    penalty: float = declare_setting(0.01, POSITIVE_NUMBER, "L2 penalty on the standardised sums")

    def _fit_coefficients(self, X: Floats, sample: SubjectMetadata) -> tuple[Floats, Floats]:
        correlations, degrees_of_freedom = correlate_with_target(X, sample), max(len(X) - 2, 1)
        t = stdtrit(degrees_of_freedom, 1 - self.p_threshold / 2)
        min_correlation = min(t / np.sqrt(degrees_of_freedom + t**2), np.abs(correlations).max())
        edge_masks = np.vstack(
            [correlations >= min_correlation, correlations <= -min_correlation]
        ).astype(np.float32)
        sums = (X @ edge_masks.T).astype(np.float64)
        mean, std = sums.mean(axis=0), np.where(np.ptp(sums, axis=0), sums.std(axis=0), 1)
        coef, intercept = fit_linear_model(
            (sums - mean) / std, sample.y, sample.target, self.penalty
        )
        return coef / std @ edge_masks, intercept - coef / std @ mean

    def estimate_cost(self, subject_count: int, region_counts: tuple[int, ...]) -> FitCost:
        value_count = subject_count * sum(map(count_edges, region_counts))
        return FitCost(seconds=0.03 + 2e-8 * value_count, memory_bytes=12 * value_count)
