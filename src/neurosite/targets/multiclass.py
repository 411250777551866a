"""The target for an outcome with three or more classes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd
from scipy.special import softmax

from neurosite.support.arrays import Floats, Indices, Mask
from neurosite.support.influence import Statistic
from neurosite.support.text_formatting import join_words
from neurosite.targets.base import PredictionPair, TargetScorer
from neurosite.targets.calibration import ScoreCalibration, fit_softmax_scaling
from neurosite.targets.categorical import CategoricalScorer, CategoricalTarget
from neurosite.targets.classification_metrics import compute_auc
from neurosite.targets.overlap_weighting import compute_adjusted_auc
from neurosite.targets.predictions import ScoredSubjects, encode_sites, parse_float_cells

if TYPE_CHECKING:
    from torch import Tensor

MAX_CLASS_COUNT = 50


def _encode_one_hot(y: np.ndarray, class_count: int) -> Mask:
    return np.stack([y == code for code in range(class_count)], axis=1)


def split_one_vs_rest(scored: ScoredSubjects) -> list[ScoredSubjects]:
    """Return one binary problem per class, in which that class is positive."""
    return [
        replace(
            scored,
            y=(scored.y == code).astype(np.intp),
            scores=scored.scores[:, code],
            probability=scored.probability[:, code],
            predicted=(scored.predicted == code).astype(np.intp),
        )
        for code in range(scored.scores.shape[1])
    ]


class MulticlassScorer(CategoricalScorer):
    """Accuracies, and the macro average of the one-vs-rest AUCs."""

    def compute_primary_metric(
        self,
        y: np.ndarray,
        scores: Floats,
        site: np.ndarray | None = None,
        fold: Indices | None = None,
    ) -> float:
        return self._compute_macro_auc(y, scores, encode_sites(site, len(y)), fold).value

    def _compute_macro_auc(
        self,
        y: np.ndarray,
        scores: Floats,
        site: Indices | None = None,
        fold: Indices | None = None,
    ) -> Statistic:
        columns = zip(_encode_one_hot(y, scores.shape[1]).T, scores.T, strict=True)
        return _average_defined(
            compute_auc(is_member, class_scores, site, fold) for is_member, class_scores in columns
        )

    def compute_metrics(self, scored: ScoredSubjects) -> dict[str, Statistic]:
        y, site, one_hot = scored.y, scored.site, _encode_one_hot(scored.y, scored.scores.shape[1])
        is_correct = scored.predicted == y

        def compute_balanced_accuracy(weights: Floats) -> Statistic:
            class_weights = one_hot.T * weights
            recalls = [
                Statistic.from_sum(weights_of_class * is_correct)
                / Statistic.from_sum(weights_of_class)
                for weights_of_class in class_weights
            ]
            return reduce(add, recalls) * (1 / len(recalls))

        # These weights give every class the same site mix, so predicting from site scores chance.
        counts = np.stack([np.bincount(site, is_member) for is_member in one_hot.T], axis=1)
        site_weights = counts.all(axis=1) / (1 / np.maximum(counts, 1)).sum(axis=1)
        return {
            "accuracy": Statistic.from_mean(is_correct),
            "balanced_accuracy": compute_balanced_accuracy(site_weights[site] / counts[site, y]),
            "auc": self._compute_macro_auc(y, scored.scores, site, scored.fold),
            "brier": Statistic.from_mean(np.square(scored.probability - one_hot).sum(axis=1) / 2),
            "pooled_auc": self._compute_macro_auc(y, scored.scores),
            "pooled_balanced_accuracy": compute_balanced_accuracy(np.ones(len(y))),
        }

    def compute_adjusted_metric(self, scored: ScoredSubjects, confounds: Floats) -> Statistic:
        class_aucs = []
        for one_vs_rest in split_one_vs_rest(scored):
            if (rows := one_vs_rest.is_comparable).any():
                class_auc, influence = (
                    compute_adjusted_auc(one_vs_rest.select_rows(rows), confounds[rows]),
                    np.zeros(len(one_vs_rest)),
                )
                influence[rows] = class_auc.influence
                class_aucs.append(Statistic(class_auc.value, influence))
        return _average_defined(class_aucs)


@dataclass(frozen=True)
class MulticlassTarget(CategoricalTarget):
    """An outcome with one score per class; the highest is most probable under equal priors."""

    is_multiclass: ClassVar[bool] = True
    read_option: ClassVar[str] = "classes"
    text_columns: ClassVar[tuple[str, ...]] = ("label", "predicted")
    scorer: ClassVar[TargetScorer] = MulticlassScorer()
    summary_metrics: ClassVar[tuple[str, ...]] = ("auc", "balanced_accuracy", "accuracy")

    @property
    def title(self) -> str:
        return f"Classifying {join_words(self.classes)}"

    @property
    def score_shape(self) -> tuple[int, ...]:
        return (len(self.classes),)

    def format_read_hint(self) -> str:
        return f"`label_column` and `classes`, in the order {join_words(self.classes)}"

    def encode_linear(self, y: np.ndarray) -> Floats:
        """Return class indicators divided by the class fractions.

        To first order, their fitted values are log-likelihood ratios.
        """
        one_hot = _encode_one_hot(y, len(self.classes))
        return np.asarray(one_hot / np.maximum(one_hot.mean(axis=0), 1e-12))

    def outputs_to_scores(self, outputs: "Tensor") -> "Tensor":
        return outputs

    def compute_log_odds(self, probabilities: Floats, margin: float) -> Floats:
        return np.log(np.maximum(probabilities, margin))

    def fit_calibration(self, scores: Floats, y: np.ndarray) -> ScoreCalibration:
        return fit_softmax_scaling(scores, _encode_one_hot(y, len(self.classes)))

    def center_scores(self, scores: Floats, prior: Floats) -> Floats:
        """Subtract the prior-weighted mean of each row, since only differences are identified."""
        return np.asarray(scores - (scores * np.exp(prior)).sum(axis=1, keepdims=True))

    def predict_from_scores(
        self, scores: Floats, curve: Floats, threshold: float | None = None, calibrated: bool = True
    ) -> PredictionPair:
        probability = softmax(curve[0] * scores + curve[1], axis=1) if len(scores) else scores
        return probability * (1 if calibrated else np.nan), scores.argmax(axis=1)

    @property
    def class_labels(self) -> list[str]:
        """The labels as in the subject table: "2" for the class named "group=2"."""
        labels = [re.sub(r".*=(?=-?[\d.,]+$)", "", name) for name in self.classes]
        return labels if len(set(labels)) == len(labels) else list(self.classes)

    def format_labels(self, y: np.ndarray) -> np.ndarray:
        return np.array(self.class_labels)[y]

    def parse_labels(self, labels: pd.Series) -> np.ndarray:
        return pd.Index(self.class_labels).get_indexer(pd.Index(labels))

    def _format_column_names(self, prefix: str) -> list[str]:
        return [f"{prefix}_{label}" for label in self.class_labels]

    def to_columns(
        self, scores: Floats, probability: Floats, predicted: np.ndarray
    ) -> dict[str, np.ndarray]:
        names = [
            *self._format_column_names("probability"),
            "predicted",
            *self._format_column_names("score"),
        ]
        return dict(
            zip(names, [*probability.T, self.format_labels(predicted), *scores.T], strict=True)
        )

    def from_columns(self, table: pd.DataFrame) -> tuple[Floats, Floats, np.ndarray]:
        scores, probability = (
            parse_float_cells(table[self._format_column_names(prefix)])
            for prefix in ("score", "probability")
        )
        return scores, probability, self.parse_labels(table["predicted"])


def _average_defined(statistics: Iterable[Statistic]) -> Statistic:
    """Return the mean of the finite statistics. A class that is alone at its sites has no AUC."""
    statistic_list = list(statistics)
    defined = [
        statistic for statistic in statistic_list if np.isfinite(statistic.value)
    ] or statistic_list
    return reduce(add, defined) * (1 / len(defined))
