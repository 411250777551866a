"""The base class of binary and multiclass targets."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from neurosite.support.arrays import Floats, Indices, Mask
from neurosite.targets.base import Target, TargetScorer
from neurosite.targets.calibration import ScoreCalibration
from neurosite.targets.predictions import ScoredSubjects, center_within_strata

if TYPE_CHECKING:
    from torch import Tensor

UNLABELED = -1


class CategoricalScorer(TargetScorer):
    """The base class of the binary and multiclass scorers."""

    def residualize(self, scored: ScoredSubjects, columns: Floats) -> Floats:
        return center_within_strata(columns, (scored.y.max() + 1) * scored.site + scored.y)


@dataclass(frozen=True)
class CategoricalTarget(Target):
    """An outcome coded as an index into `classes`, or as `UNLABELED`."""

    classes: tuple[str, ...]
    is_categorical: ClassVar[bool] = True
    task: ClassVar[str] = "classification"
    primary_metric: ClassVar[str] = "auc"
    chance_level: ClassVar[float] = 0.5
    compared_metrics: ClassVar[tuple[str, ...]] = ("auc", "balanced_accuracy", "accuracy")

    def is_labeled(self, y: np.ndarray) -> Mask:
        return np.asarray(y != UNLABELED)

    def count_subjects(self, y: np.ndarray) -> list[int]:
        return list(np.bincount(y, minlength=len(self.classes)).tolist())

    def assign_strata(self, y: np.ndarray, site: np.ndarray) -> Indices:
        return y

    @property
    def stratum_names(self) -> tuple[str, ...]:
        return self.classes

    def find_degeneracy(self, y: np.ndarray) -> str:
        absent = (name for code, name in enumerate(self.classes) if code not in y)
        return next((f"no participant of class {name!r}" for name in absent), "")

    def compute_loss(self, outputs: "Tensor", y: "Tensor") -> "Tensor":
        """Return the cross-entropy of one sigmoid unit, or of one softmax unit per class."""
        from torch.nn import functional as F

        if outputs.shape[1] == 1:
            return F.binary_cross_entropy_with_logits(outputs[:, 0], y.to(outputs.dtype))
        return F.cross_entropy(outputs, y)

    def compute_log_odds(self, probabilities: Floats, margin: float) -> Floats:
        """Convert class probabilities (last axis) to raw scores, clipped by `margin`."""
        raise NotImplementedError

    def build_default_calibration(self, y: np.ndarray) -> ScoreCalibration:
        return self.build_prior_calibration(np.bincount(y, minlength=len(self.classes)) / len(y))

    def build_prior_calibration(self, class_fractions: Floats) -> ScoreCalibration:
        """Return the calibration of log-odds that were learned with these class fractions."""
        prior = self.compute_log_odds(class_fractions, 1e-6)
        return ScoreCalibration(np.ones(()), prior, prior)
