"""The target for a continuous outcome."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from neurosite.support.arrays import Floats, Indices, Mask
from neurosite.support.influence import Statistic
from neurosite.targets import regression_metrics as regression
from neurosite.targets.base import PredictionPair, Target, TargetScorer
from neurosite.targets.calibration import ScoreCalibration, fit_linear_scaling
from neurosite.targets.predictions import ScoredSubjects, encode_sites, parse_float_cells

if TYPE_CHECKING:
    from torch import Tensor

DISTRIBUTION_COLUMNS = ["low", "high", "training_mean"]


def widen_intervals(distribution: Floats, predicted: Floats, rows: Mask, margin: float) -> Floats:
    """Return `distribution` with the intervals in `rows` widened to `predicted` ± `margin`."""
    distribution = distribution.copy()
    distribution[rows, 0] = np.minimum(distribution[rows, 0], predicted[rows] - margin)
    distribution[rows, 1] = np.maximum(distribution[rows, 1], predicted[rows] + margin)
    return distribution


class RegressionScorer(TargetScorer):
    """Correlation, explained variance, errors and interval coverage."""

    def compute_primary_metric(
        self,
        y: np.ndarray,
        scores: Floats,
        site: np.ndarray | None = None,
        fold: Indices | None = None,
    ) -> float:
        return regression.compute_correlation(y, scores, encode_sites(site, len(y)), fold).value

    def compute_metrics(self, scored: ScoredSubjects) -> dict[str, Statistic]:
        return regression.compute_regression_metrics(scored)

    def compute_adjusted_metric(self, scored: ScoredSubjects, confounds: Floats) -> Statistic:
        return regression.compute_adjusted_correlation(scored, confounds)

    def residualize(self, scored: ScoredSubjects, columns: Floats) -> Floats:
        return regression.compute_residuals(columns, scored.site, scored.y[:, None])


@dataclass(frozen=True)
class ContinuousTarget(Target):
    """An outcome coded as a float, NaN if missing. A score of 0 predicts the training mean."""

    column: str = "y"  # the outcome's column in the subject table
    classes: tuple[str, ...] = ()
    is_categorical: ClassVar[bool] = False
    read_option: ClassVar[str] = "target"
    scorer: ClassVar[TargetScorer] = RegressionScorer()
    task: ClassVar[str] = "regression"
    primary_metric: ClassVar[str] = "r"
    chance_level: ClassVar[float] = 0.0
    summary_metrics: ClassVar[tuple[str, ...]] = ("r", "r2", "mae", "bias", "coverage")
    compared_metrics: ClassVar[tuple[str, ...]] = ("r", "pooled_mae", "pooled_r2", "mae")

    @property
    def title(self) -> str:
        return f"Predicting {self.column}"

    def format_read_hint(self) -> str:
        return f"and with `target` the column that holds {self.column}"

    def is_labeled(self, y: np.ndarray) -> Mask:
        return np.isfinite(y)

    def assign_strata(self, y: np.ndarray, site: np.ndarray) -> Indices:
        """Return a median split of `y` within each site."""
        return (pd.Series(y).groupby(site).rank(method="first", pct=True) > 0.5).to_numpy(np.intp)

    @property
    def stratum_names(self) -> tuple[str, ...]:
        return f"lower {self.column}", f"higher {self.column}"

    def find_degeneracy(self, y: np.ndarray) -> str:
        return "" if len(np.unique(y)) > 1 else f"no variation in {self.column}"

    def encode_linear(self, y: np.ndarray) -> Floats:
        std = y.std(axis=0)
        return np.asarray((y - y.mean(axis=0)) / np.where(std > 0, std, 1))

    def standardize(self, y: np.ndarray) -> np.ndarray:
        return self.encode_linear(y).astype(np.float32)

    def compute_loss(self, outputs: "Tensor", y: "Tensor") -> "Tensor":
        """Return half the mean squared error, which is the Gaussian negative log-likelihood."""
        return (outputs[:, 0] - y).square().mean() / 2

    def outputs_to_scores(self, outputs: "Tensor") -> "Tensor":
        return outputs[:, 0]

    def fit_calibration(self, scores: Floats, y: np.ndarray) -> ScoreCalibration:
        return fit_linear_scaling(scores, y)

    def build_default_calibration(self, y: np.ndarray) -> ScoreCalibration:
        return ScoreCalibration(y.std(), np.zeros(()), y.mean(), tuple(np.full(2, np.nan)))

    def predict_from_scores(
        self, scores: Floats, curve: Floats, threshold: float | None = None, calibrated: bool = True
    ) -> PredictionPair:
        slope, mean, lower_residual, upper_residual = curve
        predicted = slope * scores + mean
        distribution = (
            predicted + lower_residual,
            predicted + upper_residual,
            np.full(len(scores), mean),
        )
        return np.column_stack(distribution), predicted

    def to_columns(
        self, scores: Floats, probability: Floats, predicted: np.ndarray
    ) -> dict[str, np.ndarray]:
        distribution = dict(zip(DISTRIBUTION_COLUMNS, probability.T, strict=True))
        return {"prediction": predicted, **distribution, "score": scores}

    def from_columns(self, table: pd.DataFrame) -> tuple[Floats, Floats, np.ndarray]:
        return (
            table["score"].to_numpy(),
            parse_float_cells(table[DISTRIBUTION_COLUMNS]),
            parse_float_cells(table["prediction"]),
        )
