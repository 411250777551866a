"""The defaults of the optional model methods."""

import numpy as np
import pytest
from helpers import make_small_cohort

import neurosite as ns
from neurosite.models.protocols.cost import estimate_cost
from neurosite.models.protocols.description import build_description
from neurosite.models.protocols.folds import get_gram_features
from neurosite.models.protocols.serialization import get_state, load_state


class MeanDifference(ns.EdgeClassifier):
    name = "mean-difference"
    description = "a difference of class means"
    serialized_attributes = ("coef_",)

    def _fit(self, X, sample, callback):
        self.coef_ = X[sample.y == 1].mean(axis=0) - X[sample.y == 0].mean(axis=0)

    def _compute_scores(self, X):
        return X @ self.coef_


class NegatedRidge(ns.LogRidge):
    def _compute_scores(self, X):
        return -super()._compute_scores(X)


def test_defaults_for_model_without_optional_methods():
    cohort, model = make_small_cohort(), MeanDifference()
    X = ns.feature_matrix(cohort, model)
    model.fit(X, cohort.labels)
    restored = load_state(MeanDifference(regions=(14,)), get_state(model), model.target_)
    np.testing.assert_array_equal(restored.decision_function(X), model.decision_function(X))
    assert build_description(model, 3).kind == "a difference of class means"
    assert "Pearson" in build_description(model, 3).edges
    assert estimate_cost(model, 200, (14,)).seconds > estimate_cost(model, 100, (14,)).seconds
    result = ns.evaluate(cohort, model, folds=3, baseline=False, jobs=1)
    assert result.metrics["mean-difference"].auc.estimate > 0.6


@pytest.mark.parametrize(("model", "expected_count"), [(ns.LogRidge(), 1), (NegatedRidge(), 0)])
def test_get_gram_features_empty_if_subclass_overrides_scores(model, expected_count):
    assert len(get_gram_features(model, 40, (14,))) == expected_count
