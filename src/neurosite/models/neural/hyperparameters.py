"""Resolve the settings of a network that may be "auto" or None."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from neurosite.models.neural.base import NetworkClassifier

PUBLISHED_LEARNING_RATE = 1e-4
# The automatic learning rate and batch size are empirical choices, not published values.
LEARNING_RATE_SCALE, MAX_AUTO_LEARNING_RATE = 0.01, 1e-3
STEPS_PER_EPOCH, AUTO_BATCH_SIZE_RANGE = 14, (8, 128)
MAX_AUTO_CALIBRATION_SIZE = 2e6  # subjects times edges


class Hyperparameters(NamedTuple):
    batch_size: int
    learning_rate: float
    weight_decay: float


def resolve_batch_size(model: "NetworkClassifier", subject_count: int) -> int:
    """Return `batch_size`, or for None all subjects or the size that gives `STEPS_PER_EPOCH`."""
    if model.batch_size or model.uses_full_batches:
        return model.batch_size or subject_count
    row_count = subject_count * model.rows_per_subject
    return int(np.clip(row_count // STEPS_PER_EPOCH, *AUTO_BATCH_SIZE_RANGE))


def resolve_learning_rate(model: "NetworkClassifier", column_count: int) -> float:
    """Return `learning_rate` as a number.

    None scales with 1 / sqrt(`column_count`). "auto" is the published rate, or the same as None
    for a deep encoder, which learns too slowly at the published rate.
    """
    if model.learning_rate == "auto" and not model.has_deep_encoder:
        return PUBLISHED_LEARNING_RATE
    if model.learning_rate is None or model.learning_rate == "auto":
        rate = LEARNING_RATE_SCALE / column_count**0.5
        return float(np.clip(rate, PUBLISHED_LEARNING_RATE, MAX_AUTO_LEARNING_RATE))
    return float(model.learning_rate)


def should_center(model: "NetworkClassifier") -> bool:
    """Return `centre`, where "auto" is True for a deep encoder only."""
    return model.has_deep_encoder if model.centre == "auto" else bool(model.centre)


def should_calibrate(model: "NetworkClassifier", subject_count: int, edge_count: int) -> bool:
    """Return `calibrate`, where "auto" is True up to `MAX_AUTO_CALIBRATION_SIZE`."""
    is_small = subject_count * edge_count <= MAX_AUTO_CALIBRATION_SIZE
    return is_small if model.calibrate == "auto" else bool(model.calibrate)
