"""Configuration that only some models have: nested settings, a device, harmonised input."""

from typing import Protocol, Self, runtime_checkable

from neurosite.models.base import Classifier, ClassifierT
from neurosite.models.settings import get_setting_specs


@runtime_checkable
class SupportsNestedSettings(Protocol):
    def get_setting_names(self) -> set[str]: ...


@runtime_checkable
class SupportsDevice(Protocol):
    def set_device(self, device: str) -> Self: ...


@runtime_checkable
class SupportsHarmonizedEdges(Protocol):
    def adapt_to_harmonized_edges(self) -> Classifier: ...


def get_setting_names(model: Classifier) -> set[str]:
    """Return every keyword that `model.with_settings` accepts."""
    if isinstance(model, SupportsNestedSettings):
        return model.get_setting_names()
    return set(get_setting_specs(type(model)))


def set_device(model: ClassifierT, device: str) -> ClassifierT:
    """Make any neural network in `model` train on `device`, and return `model`."""
    if isinstance(model, SupportsDevice):
        model.set_device(device)
    return model


def adapt_to_harmonized_edges(model: Classifier) -> Classifier:
    """Return `model` configured for edges from which each site's mean has been subtracted."""
    if isinstance(model, SupportsHarmonizedEdges):
        return model.adapt_to_harmonized_edges()
    return model
