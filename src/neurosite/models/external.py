"""An adapter from any scikit-learn estimator to `Classifier`."""

from dataclasses import field
from typing import ClassVar, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.models.base import Classifier, EdgeClassifier, EpochCallback
from neurosite.models.calibration import calibrate_on_folds, set_calibration
from neurosite.models.description import ModelDescription
from neurosite.models.inputs import InputSpec
from neurosite.models.protocols.configuration import set_device
from neurosite.models.protocols.description import build_default_description, build_description
from neurosite.models.settings import Settings, estimator_dataclass, get_setting_specs
from neurosite.support.arrays import Floats, Indices
from neurosite.support.errors import NeurositeError
from neurosite.targets import CategoricalTarget, Target


@estimator_dataclass
class External(EdgeClassifier):
    """Any scikit-learn classifier, regressor or pipeline.

    It receives the edges of `connectome` or, if it is a pipeline or search that contains a
    neurosite model, that model's inputs. `site`, `phenotypes` and `groups` are passed if its `fit`
    names them or requests them by metadata routing. An explicit seed is kept. Its parameters can
    be set and tuned by their own names, such as `C` or `svc__C`.

    Parameters
    ----------
    classifier : estimator
    """

    any_target: ClassVar[bool] = True

    classifier: BaseEstimator = field(kw_only=False)

    @property
    def name(self) -> str:  # type: ignore[override]
        return type(self.classifier).__name__

    @property
    def uses_torch(self) -> bool:  # type: ignore[override]
        return any(model.uses_torch for model in _find_neurosite_models(self.classifier))

    def get_inputs(self) -> InputSpec:
        nested_models = _find_neurosite_models(self.classifier)
        return nested_models[0].get_inputs() if nested_models else super().get_inputs()

    def build_description(self, site_count: int) -> ModelDescription:
        nested_models = _find_neurosite_models(self.classifier)
        description = (
            build_description(nested_models[0], site_count)
            if nested_models
            else build_default_description(self)
        )
        return ModelDescription(
            f"{self.description} ({self.name})",
            description.edges,
            uses_brain=description.uses_brain,
        )

    def check_target(self, target: Target) -> None:
        if is_regressor(self.classifier) == target.is_categorical:
            kind = "classifier" if target.is_categorical else "regressor"
            raise NeurositeError(f"{self.name} is not a {kind}, and this outcome needs one.")

    def _fit(self, X: Floats, sample: SubjectMetadata, callback: EpochCallback | None) -> None:
        def score_fold(train: Indices, test: Indices) -> Floats:
            return np.ravel(self._fit_clone(X[train], sample.select_rows(train)).predict(X[test]))

        self.classifier_, target = self._fit_clone(X, sample), sample.target
        if not isinstance(target, CategoricalTarget):
            return calibrate_on_folds(self, sample, score_fold)
        self.calibrated_ = hasattr(self.classifier_, "predict_proba")
        mean = target.predict_from_scores(self._compute_scores(X), np.array([1.0, 0.0]))[0].mean(
            axis=0
        )
        return set_calibration(self, target.build_prior_calibration(np.atleast_1d(mean)))

    def _fit_clone(self, X: Floats, sample: SubjectMetadata) -> BaseEstimator:
        classifier = clone(self.classifier)
        for model in _find_neurosite_models(classifier):
            model.set_params(regions=model.regions or self.regions)
        unseeded = [
            name
            for name, value in classifier.get_params().items()
            if name.endswith("random_state") and value is None
        ]
        classifier.set_params(**dict.fromkeys(unseeded, self.random_state))
        routed = get_routing_for_object(classifier).consumes("fit", sample.fit_params)
        metadata = {
            name: values
            for name, values in sample.fit_params.items()
            if name in routed or has_fit_parameter(classifier, name)
        }
        with config_context(enable_metadata_routing=bool(routed)):
            return classifier.fit(X, sample.y, **metadata)

    def _compute_scores(self, X: Floats) -> Floats:
        if not isinstance(self.target_, CategoricalTarget):
            return np.ravel(self.classifier_.predict(X))
        if not hasattr(self.classifier_, "predict_proba"):
            return np.asarray(self.classifier_.decision_function(X))
        return self.target_.compute_log_odds(
            self.classifier_.predict_proba(X).astype(np.float64), 1e-12
        )

    def get_settings(self) -> Settings:
        return super().get_settings() | {"classifier": self.classifier}

    def get_setting_names(self) -> set[str]:
        return {*get_setting_specs(type(self)), *self.classifier.get_params()}

    def with_settings(self, **values: object) -> Self:
        external_params = self.classifier.get_params()
        return super().with_settings(
            **{
                f"classifier__{key}" if key in external_params else key: values[key]
                for key in values
            }
        )

    def set_device(self, device: str) -> Self:
        for model in _find_neurosite_models(self.classifier):
            set_device(model, device)
        return self


def _find_neurosite_models(classifier: BaseEstimator) -> list[Classifier]:
    return [part for part in classifier.get_params().values() if isinstance(part, Classifier)]
