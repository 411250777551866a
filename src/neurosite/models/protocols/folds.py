"""Fitting on a subset of a cohort's rows, from shared Gram matrices where a model can."""

from dataclasses import replace
from typing import Protocol, Self, TypeGuard, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from neurosite.features.scan_features import Feature
from neurosite.models.base import (
    Classifier,
    ClassifierT,
    EpochCallback,
    clone_unfitted,
    fit_with_metadata,
)
from neurosite.models.cohort_features import CohortFeatures
from neurosite.support.arrays import Floats, Indices

METHODS_BYPASSED_BY_SHORTCUTS = (
    "fit",
    "_fit",
    "_compute_scores",
    "decision_function",
    "get_inputs",
)


@runtime_checkable
class SupportsGramMatrices(Protocol):
    """A model that is fitted on `CohortFeatures` directly, without a copy of its rows."""

    def get_gram_features(
        self, subject_count: int, region_counts: tuple[int, ...]
    ) -> tuple[Feature, ...]: ...

    def fit_subset(
        self, features: CohortFeatures, row_indices: Indices, *, store_pattern: bool = False
    ) -> Self: ...

    def compute_permuted_scores(
        self,
        features: CohortFeatures,
        train_indices: Indices,
        test_indices: Indices,
        permuted_y: NDArray,
    ) -> Floats: ...


def _has_gram_shortcuts(model: Classifier) -> TypeGuard[SupportsGramMatrices]:
    """Return False also for a subclass that overrides a method which the shortcuts bypass."""
    model_class = type(model)
    if not issubclass(model_class, SupportsGramMatrices):
        return False
    defining_class = next(cls for cls in model_class.__mro__ if "fit_subset" in vars(cls))
    return all(
        getattr(model_class, name) is getattr(defining_class, name)
        for name in METHODS_BYPASSED_BY_SHORTCUTS
    )


def get_gram_features(
    model: Classifier, subject_count: int, region_counts: tuple[int, ...]
) -> tuple[Feature, ...]:
    """Return the features whose Gram matrices `model` reads from `CohortFeatures`."""
    if _has_gram_shortcuts(model):
        return model.get_gram_features(subject_count, region_counts)
    return ()


def fit_subset(
    model: ClassifierT,
    features: CohortFeatures,
    row_indices: Indices,
    callback: EpochCallback | None = None,
    *,
    store_pattern: bool = False,
) -> ClassifierT:
    """Fit `model` on the rows `row_indices` of a cohort, and return it.

    With `store_pattern`, a fit from Gram matrices also sets `pattern_`, so that
    `compute_training_importance` needs no copy of those rows.
    """
    if _has_gram_shortcuts(estimator := model):
        estimator.fit_subset(features, row_indices, store_pattern=store_pattern)
        return model
    X = features.build_matrix(model.get_inputs(), row_indices)
    return fit_with_metadata(model, X, features.sample.select_rows(row_indices), callback)


def compute_training_importance(
    model: Classifier, features: CohortFeatures, row_indices: Indices
) -> Floats | None:
    """Return `edge_importance` on the training rows, or `pattern_` if the fit stored it."""
    if hasattr(model, "pattern_"):
        return model.pattern_
    X = features.build_matrix(model.get_inputs(), row_indices)
    return model.edge_importance(X, features.sample.site[row_indices])


def compute_permuted_scores(
    model: Classifier,
    features: CohortFeatures,
    train_indices: Indices,
    test_indices: Indices,
    permuted_y: NDArray,
) -> Floats:
    """Return the test rows' scores, along the last axis, for each column of `permuted_y`."""
    if _has_gram_shortcuts(model):
        return model.compute_permuted_scores(features, train_indices, test_indices, permuted_y)
    return refit_permutations(model, features, train_indices, test_indices, permuted_y)


def refit_permutations(
    model: Classifier,
    features: CohortFeatures,
    train_indices: Indices,
    test_indices: Indices,
    permuted_y: NDArray,
) -> Floats:
    """Compute `compute_permuted_scores` with one fit for each column of `permuted_y`."""
    X_train = features.build_matrix(model.get_inputs(), train_indices)
    X_test = features.build_matrix(model.get_inputs(), test_indices)
    sample = features.sample.select_rows(train_indices)
    fits = (
        fit_with_metadata(clone_unfitted(model), X_train, replace(sample, y=y))
        for y in permuted_y.T
    )
    return np.stack([fitted.decision_function(X_test) for fitted in fits], axis=-1)
