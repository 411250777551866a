"""Estimates of the time and memory of one fit, for scheduling and progress."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from neurosite.models.base import Classifier
from neurosite.models.inputs import FeatureLayout

FLOPS_PER_CORE = 1e11


@dataclass(frozen=True)
class FitCost:
    """The approximate duration and peak memory of one fit on one core."""

    seconds: float
    memory_bytes: float


@runtime_checkable
class SupportsCost(Protocol):
    def estimate_cost(self, subject_count: int, region_counts: tuple[int, ...]) -> FitCost: ...


def estimate_cost(model: Classifier, subject_count: int, region_counts: tuple[int, ...]) -> FitCost:
    """Return the cost of fitting `model` on `subject_count` rows."""
    if isinstance(model, SupportsCost):
        return model.estimate_cost(subject_count, region_counts)
    return estimate_default_cost(model, subject_count, region_counts)


def estimate_default_cost(
    model: Classifier, subject_count: int, region_counts: tuple[int, ...]
) -> FitCost:
    """Return the cost of copying `X` and computing its Gram matrix."""
    value_count = subject_count * FeatureLayout(model.get_inputs(), region_counts).column_count
    return FitCost(
        seconds=4 * subject_count * value_count / FLOPS_PER_CORE,
        memory_bytes=12 * value_count + 24 * subject_count**2,
    )
