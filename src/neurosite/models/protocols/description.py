"""Descriptions of a model before and after fitting, for the methods section of a report."""

from dataclasses import replace
from typing import Protocol, runtime_checkable

from neurosite.features.scan_features import CONNECTOME_DESCRIPTIONS
from neurosite.models.base import Classifier, EdgeClassifier
from neurosite.models.description import ModelDescription


@runtime_checkable
class SupportsDescription(Protocol):
    def build_description(self, site_count: int) -> ModelDescription: ...


@runtime_checkable
class SupportsFitDescription(Protocol):
    def build_fit_description(self, site_count: int) -> ModelDescription: ...


def build_description(model: Classifier, site_count: int) -> ModelDescription:
    """Describe the steps that `model` is configured to run on rows from `site_count` sites."""
    if isinstance(model, SupportsDescription):
        return model.build_description(site_count)
    return build_default_description(model)


def build_default_description(model: Classifier) -> ModelDescription:
    """Describe `model` by its `description` attribute and its connectome, if it has one."""
    edges = CONNECTOME_DESCRIPTIONS[model.connectome] if isinstance(model, EdgeClassifier) else ""
    return ModelDescription(model.description, edges)


def build_fit_description(model: Classifier, site_count: int) -> ModelDescription:
    """Describe the steps that ran when `model` was fitted on rows from `site_count` sites."""
    if isinstance(model, SupportsFitDescription):
        return model.build_fit_description(site_count)
    description = build_description(model, site_count).remove_steps(model.skipped_steps_)
    description = replace(description, uses_pipeline_directions=model.uses_pipeline_directions_)
    return description if model.target_.is_categorical else description.to_regression()
