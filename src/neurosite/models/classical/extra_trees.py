"""A support vector machine on edges selected by Extra-Trees."""

from typing import ClassVar

import numpy as np

from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.features.edges import count_edges
from neurosite.models.classical.base import EdgeSelectionClassifier
from neurosite.models.classical.svm import fit_kernel_svm
from neurosite.models.edge_selection import find_top_indices
from neurosite.models.protocols.cost import FitCost, estimate_default_cost
from neurosite.models.settings import (
    POSITIVE_FRACTION,
    POSITIVE_INTEGER,
    POSITIVE_NUMBER,
    declare_setting,
    estimator_dataclass,
)
from neurosite.support.arrays import Floats
from neurosite.support.imports import IMPORT_LOCK


@estimator_dataclass
class ExtraTreesSVM(EdgeSelectionClassifier):
    """Liu et al. 2020: Extra-Trees rank the edges, and a linear SVM is fitted on the top ones."""

    name: ClassVar[str] = "extra-trees"
    description: ClassVar[str] = (
        "a linear support vector machine after a choice of edges by Extra-Trees (Liu et al. 2020)"
    )
    inner_fold_count: ClassVar[int] = 3

    trees: int = declare_setting(200, POSITIVE_INTEGER, "Number of trees")
    edge_share: float = declare_setting(0.1, POSITIVE_FRACTION, "Fraction of edges retained")
    penalty: float = declare_setting(100.0, POSITIVE_NUMBER, "1 / C")

    def _fit_coefficients(self, X: Floats, sample: SubjectMetadata) -> tuple[Floats, Floats]:
        with IMPORT_LOCK:
            from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

        forest = (ExtraTreesClassifier if sample.target.is_categorical else ExtraTreesRegressor)(
            self.trees, max_features="sqrt", random_state=self.random_state
        )
        forest.fit(np.asfortranarray(X), sample.y)  # a split reads one column
        selected = find_top_indices(forest.feature_importances_, self.edge_share * X.shape[1])
        selected_edges = X.take(selected, axis=1).astype(np.float64)
        encoded_y = sample.target.encode_linear(sample.y)
        duals, intercept = fit_kernel_svm(
            selected_edges @ selected_edges.T, encoded_y, sample.target, self.penalty
        )
        coef = np.zeros((*sample.target.score_shape, X.shape[1]))
        coef[..., selected] = duals @ selected_edges
        return coef, intercept

    def estimate_cost(self, subject_count: int, region_counts: tuple[int, ...]) -> FitCost:
        edges_per_split = sum(map(count_edges, region_counts)) ** 0.5
        return FitCost(
            2e-7 * self.trees * subject_count * edges_per_split,
            estimate_default_cost(self, subject_count, region_counts).memory_bytes,
        )
