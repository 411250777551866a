"""The base class of models that wrap another model."""

from dataclasses import field
from operator import attrgetter
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike

from neurosite.cohort.cohort import Cohort
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.models.base import (
    Classifier,
    EpochCallback,
    check_target,
    clone_unfitted,
    fit_with_metadata,
)
from neurosite.models.protocols.configuration import get_setting_names, set_device
from neurosite.models.protocols.embedding import compute_embedding
from neurosite.models.registry import ModelLike, resolve_model
from neurosite.models.settings import Settings, estimator_dataclass
from neurosite.support.arrays import Floats
from neurosite.targets import Target


def _delegate_to_inner(name: str) -> Any:
    return property(attrgetter(f"inner_model.{name}"))


@estimator_dataclass
class ModelWrapper(Classifier):
    """Prepares `X` for `model`, and delegates the rest to its fitted clone `model_`."""

    name: ClassVar[str] = _delegate_to_inner("name")
    any_target: ClassVar[bool] = _delegate_to_inner("any_target")
    stores_training_data: ClassVar[bool] = _delegate_to_inner("stores_training_data")
    uses_torch: ClassVar[bool] = _delegate_to_inner("uses_torch")
    supports_stacking: ClassVar[bool] = _delegate_to_inner("supports_stacking")
    is_thread_safe: ClassVar[bool] = _delegate_to_inner("is_thread_safe")
    imputes_in_fit: ClassVar[bool] = True  # each inner fit imputes from its training rows

    model: ModelLike = field(kw_only=False)

    @property
    def inner_model(self) -> Classifier:
        return resolve_model(self.model)

    def check_target(self, target: Target) -> None:
        check_target(self.inner_model, target)

    def _prepare_model_input(self, X: Floats, model: Classifier) -> Floats:
        return self.layout_.select_columns(X, model.get_inputs().keys)

    def _fit_clone(
        self,
        model: Classifier,
        X: Floats,
        sample: SubjectMetadata,
        callback: EpochCallback | None = None,
    ) -> Classifier:
        seed = model.random_state if self.random_state is None else self.random_state
        unfitted = clone_unfitted(model)
        unfitted.set_params(regions=self.layout_.region_counts or None, random_state=seed)
        if callback:
            callback.transform_rows(lambda rows: self._prepare_model_input(rows, model))
        return fit_with_metadata(unfitted, self._prepare_model_input(X, model), sample, callback)

    def _set_fitted_model(self, model: Classifier) -> None:
        self.model_ = model
        self.calibration_, self.calibrated_ = model.calibration_, model.calibrated_
        self.notes_ += model.notes_
        self.details_ |= model.details_
        self.curves_ = model.curves_

    def _compute_scores(self, X: Floats) -> Floats:
        return self.model_.decision_function(self._prepare_model_input(X, self.model_))

    def compute_embedding(self, X: Floats) -> Floats | None:
        return compute_embedding(self.model_, self._prepare_model_input(X, self.model_))

    def edge_importance(self, X: Floats, site: ArrayLike | None = None) -> Floats | None:
        return self.model_.edge_importance(self._prepare_model_input(X, self.model_), site)

    def region_importance(self, edge_importance: Floats) -> Floats:
        return self.model_.region_importance(edge_importance)

    def measure_importance(self) -> Floats | None:
        return self.model_.measure_importance()

    def get_settings(self) -> Settings:
        return self.inner_model.get_settings()

    def get_setting_names(self) -> set[str]:
        return get_setting_names(self.inner_model)

    def with_settings(self, **values: object) -> Self:
        wrapper: Self = clone_unfitted(self).set_params(
            model=self.inner_model.with_settings(**values)
        )
        return wrapper

    def for_cohort(self, cohort: Cohort) -> Self:
        wrapper: Self = clone_unfitted(self).set_params(model=self.inner_model.for_cohort(cohort))
        return wrapper

    def set_device(self, device: str) -> Self:
        self.model = set_device(self.inner_model, device)
        return self
