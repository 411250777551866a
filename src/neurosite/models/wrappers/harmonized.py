"""ComBat harmonisation, fitted on the training fold."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Self

import numpy as np

from neurosite.cohort.cohort import Cohort
from neurosite.cohort.covariates import SITE
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.models.base import Classifier, EpochCallback, clone_unfitted
from neurosite.models.description import ModelDescription
from neurosite.models.inputs import InputSpec
from neurosite.models.protocols.configuration import adapt_to_harmonized_edges
from neurosite.models.protocols.cost import FitCost, estimate_cost, estimate_default_cost
from neurosite.models.protocols.description import build_description, build_fit_description
from neurosite.models.protocols.serialization import get_state, load_default_state, load_state
from neurosite.models.settings import Settings, estimator_dataclass
from neurosite.models.wrappers.base import ModelWrapper
from neurosite.models.wrappers.combat import SiteEffects, fit_combat
from neurosite.support.arrays import Floats
from neurosite.support.errors import NeurositeError
from neurosite.targets import Target

COMBAT_STATE_PREFIX = "combat_."
COMBAT_STEP = "ComBat harmonisation (Johnson et al. 2007)"


@estimator_dataclass
class Harmonized(ModelWrapper):
    """ComBat on the edges, fitted on the training rows without their labels, then `model`.

    Parameters
    ----------
    model : str, estimator or torch.nn.Module

    Attributes
    ----------
    model_ : Classifier
        The fitted model.

    Examples
    --------
    >>> import neurosite as ns
    >>> cohort, model = ns.simulate(), ns.Harmonized("svm")
    >>> X = ns.feature_matrix(cohort, model)  # the last columns encode each scan's site
    >>> model.fit(X, cohort.labels).predict_proba(X).shape
    (200, 2)
    """

    def get_inputs(self) -> InputSpec:
        return self.inner_model.get_inputs() | InputSpec(covariates=(SITE,))

    def for_cohort(self, cohort: Cohort) -> Self:
        if cohort.lacks_scans or not cohort.views:
            raise NeurositeError("`harmonize` needs a scan of every participant in every view.")
        adapt_to_harmonized_edges(self.inner_model)  # raises if the model is incompatible
        return super().for_cohort(cohort)

    def build_description(self, site_count: int) -> ModelDescription:
        return build_description(self.inner_model, site_count).add_steps({COMBAT_STEP: True})

    def build_fit_description(self, site_count: int) -> ModelDescription:
        description = build_fit_description(self.model_, site_count)
        return description.add_steps({COMBAT_STEP: len(self.effects_.sites)})

    def _fit(self, X: Floats, sample: SubjectMetadata, callback: EpochCallback | None) -> None:
        if not self.get_inputs().features:
            raise NeurositeError(f"{self.name} takes no edges, so ComBat does not apply to it.")
        self.effects_ = fit_combat(self.layout_.select_edges(X), self.layout_.decode_levels(X))
        if not len(self.effects_.sites):
            self.notes_.append(
                "ComBat needs two sites with at least two participants each, so it was skipped."
            )
        self._set_fitted_model(
            self._fit_clone(adapt_to_harmonized_edges(self.inner_model), X, sample, callback)
        )

    def _prepare_model_input(self, X: Floats, model: Classifier) -> Floats:
        edges = self.effects_.harmonize_edges(
            self.layout_.select_edges(X), self.layout_.decode_levels(X)
        )
        return super()._prepare_model_input(np.hstack([edges, X[:, edges.shape[1] :]]), model)

    def get_settings(self) -> Settings:
        return super().get_settings() | {"harmonize": "combat"}

    def get_state(self) -> dict[str, np.ndarray]:
        effects = {
            COMBAT_STATE_PREFIX + name: values for name, values in asdict(self.effects_).items()
        }
        return get_state(self.model_) | effects

    def load_state(self, state: Mapping[str, np.ndarray], target: Target) -> Self:
        load_default_state(self, state, target)
        self.effects_ = SiteEffects(
            *(state[COMBAT_STATE_PREFIX + name] for name in ("sites", "gain", "offset"))
        )
        self.boundary_, self.edge_means_ = 0.0, self.edge_means_[:0]  # the inner model uses them
        self._set_fitted_model(
            load_state(
                clone_unfitted(self.inner_model).set_params(regions=self.regions), state, target
            )
        )
        return self

    def estimate_cost(self, subject_count: int, region_counts: tuple[int, ...]) -> FitCost:
        combat_cost, model_cost = (
            estimate_default_cost(self, subject_count, region_counts),
            estimate_cost(self.inner_model, subject_count, region_counts),
        )
        return FitCost(
            combat_cost.seconds + model_cost.seconds,
            combat_cost.memory_bytes + model_cost.memory_bytes,
        )
