"""The hidden representation of models that have one."""

from typing import Protocol, runtime_checkable

from neurosite.models.base import Classifier
from neurosite.support.arrays import Floats


@runtime_checkable
class SupportsEmbedding(Protocol):
    def compute_embedding(self, X: Floats) -> Floats | None: ...


def compute_embedding(model: Classifier, X: Floats) -> Floats | None:
    """Return the activations of the last hidden layer, or None if `model` has none."""
    return model.compute_embedding(X) if isinstance(model, SupportsEmbedding) else None
