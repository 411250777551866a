"""The target for an outcome with two classes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from neurosite.support.arrays import Floats, Indices
from neurosite.support.errors import NeurositeError
from neurosite.support.influence import Statistic
from neurosite.targets.base import PredictionPair, Target, TargetScorer
from neurosite.targets.calibration import ScoreCalibration, fit_platt_scaling
from neurosite.targets.categorical import CategoricalScorer, CategoricalTarget
from neurosite.targets.classification_metrics import compute_auc, compute_binary_metrics
from neurosite.targets.overlap_weighting import compute_adjusted_auc
from neurosite.targets.predictions import ScoredSubjects, encode_sites, parse_float_cells

if TYPE_CHECKING:
    from torch import Tensor


def check_threshold(threshold: float | None) -> None:
    """Raise NeurositeError unless `threshold` is None or in (0, 1)."""
    if threshold is not None and not 0 < threshold < 1:
        raise NeurositeError(f"`threshold` is a probability between 0 and 1; got {threshold}.")


def check_prevalence(prevalence: float | None) -> None:
    """Raise NeurositeError unless `prevalence` is None or in (0, 1)."""
    if prevalence is not None and not 0 < prevalence < 1:
        raise NeurositeError(f"`prevalence` is a fraction between 0 and 1; got {prevalence}.")


def check_binary_options(target: Target, **keywords: object) -> None:
    """Raise NeurositeError if one of `keywords` is set and `target` is not binary."""
    for keyword, value in keywords.items():
        if value is not None and not target.is_binary:
            raise NeurositeError(f"`{keyword}` is for an outcome of two classes. Leave it out.")


class BinaryScorer(CategoricalScorer):
    """The AUC, and the metrics of a 2 × 2 confusion matrix."""

    def compute_primary_metric(
        self,
        y: np.ndarray,
        scores: Floats,
        site: np.ndarray | None = None,
        fold: Indices | None = None,
    ) -> float:
        return compute_auc(y, scores, encode_sites(site, len(y)), fold).value

    def compute_metrics(self, scored: ScoredSubjects) -> dict[str, Statistic]:
        return compute_binary_metrics(scored)

    def compute_adjusted_metric(self, scored: ScoredSubjects, confounds: Floats) -> Statistic:
        return compute_adjusted_auc(scored, confounds)


@dataclass(frozen=True)
class BinaryTarget(CategoricalTarget):
    """An outcome coded 0 (negative) or 1 (positive). A score above 0 favours class 1."""

    classes: tuple[str, ...] = ("negative", "positive")
    is_binary: ClassVar[bool] = True
    read_option: ClassVar[str] = "positive"
    scorer: ClassVar[TargetScorer] = BinaryScorer()
    summary_metrics: ClassVar[tuple[str, ...]] = (
        "auc",
        "balanced_accuracy",
        "sensitivity",
        "specificity",
    )

    @property
    def title(self) -> str:
        return f"Classifying {self.classes[1]} versus {self.classes[0]}"

    def format_read_hint(self) -> str:
        return f"`label_column` and `positive`; the model's positive class is {self.classes[1]}"

    def encode_linear(self, y: np.ndarray) -> Floats:
        return y

    def outputs_to_scores(self, outputs: "Tensor") -> "Tensor":
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs[:, 1] - outputs[:, 0]

    def compute_log_odds(self, probabilities: Floats, margin: float) -> Floats:
        return np.asarray(logit(np.clip(probabilities[..., -1], margin, 1 - margin)))

    def fit_calibration(self, scores: Floats, y: np.ndarray) -> ScoreCalibration:
        return fit_platt_scaling(scores, y)

    def predict_from_scores(
        self, scores: Floats, curve: Floats, threshold: float | None = None, calibrated: bool = True
    ) -> PredictionPair:
        probability = expit(curve[0] * scores + curve[1]) * (1 if calibrated else np.nan)
        is_positive = scores > 0 if threshold is None else probability >= threshold
        return probability, is_positive.astype(np.intp)

    def to_columns(
        self, scores: Floats, probability: Floats, predicted: np.ndarray
    ) -> dict[str, np.ndarray]:
        return {"probability": probability, "score": scores, "predicted": predicted}

    def from_columns(self, table: pd.DataFrame) -> tuple[Floats, Floats, np.ndarray]:
        return (
            parse_float_cells(table["score"]),
            parse_float_cells(table["probability"]),
            self.parse_labels(table["predicted"]),
        )
