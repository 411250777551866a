"""Conversion between a fitted model and the named arrays of a model file."""

from collections.abc import Mapping
from typing import Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from neurosite.models.base import Classifier, ClassifierT, reset_fitted_state
from neurosite.models.inputs import FeatureLayout
from neurosite.targets import Target

BASE_SERIALIZED_ATTRIBUTES = ("edge_means_", "boundary_", "calibration_", "calibrated_")


@runtime_checkable
class SupportsState(Protocol):
    """A model whose fitted state is more than its `serialized_attributes`."""

    def get_state(self) -> dict[str, NDArray]: ...

    def load_state(self, state: Mapping[str, NDArray], target: Target) -> Self: ...


def get_state(model: Classifier) -> dict[str, NDArray]:
    """Return the arrays that prediction needs. They contain no subject's scan."""
    return model.get_state() if isinstance(model, SupportsState) else get_default_state(model)


def get_default_state(model: Classifier) -> dict[str, NDArray]:
    """Return the `serialized_attributes` of `model` and those that every model has."""
    names = (*model.serialized_attributes, *BASE_SERIALIZED_ATTRIBUTES)
    return {name: np.asarray(getattr(model, name)) for name in names}


def load_state(model: ClassifierT, state: Mapping[str, NDArray], target: Target) -> ClassifierT:
    """Restore the result of `get_state` into `model`, whose `regions` must be set."""
    if isinstance(model, SupportsState):
        model.load_state(state, target)
        return model
    return load_default_state(model, state, target)


def load_default_state(
    model: ClassifierT, state: Mapping[str, NDArray], target: Target
) -> ClassifierT:
    """Restore the result of `get_default_state` into `model`."""
    reset_fitted_state(model, FeatureLayout(model.get_inputs(), model.regions or ()), target)
    for name in (*model.serialized_attributes, *BASE_SERIALIZED_ATTRIBUTES):
        setattr(model, name, state[name])
    return model
