"""The interfaces that each kind of target implements.

Throughout, `y` holds the observed outcomes and `scores` a model's predictions, with one row per
subject. A multiclass target has one column of scores per class. Where many problems are solved at
once, as for permutations, both have an additional last axis.
"""

from typing import TYPE_CHECKING, ClassVar, Protocol

import pandas as pd
from numpy.typing import NDArray

from neurosite.support.arrays import Floats, Indices, Mask
from neurosite.support.influence import Statistic
from neurosite.targets.calibration import ScoreCalibration
from neurosite.targets.predictions import ScoredSubjects

if TYPE_CHECKING:
    from torch import Tensor

PredictionPair = tuple[Floats, NDArray]  # `probability` and `predicted` of `ScoredSubjects`


class TargetScorer(Protocol):
    """The metrics of one kind of target."""

    def compute_primary_metric(
        self, y: NDArray, scores: Floats, site: NDArray | None = None, fold: Indices | None = None
    ) -> float:
        """Return the metric that tuning and permutation tests use. Higher is better."""

    def compute_metrics(self, scored: ScoredSubjects) -> dict[str, Statistic]:
        """Return every metric by name, with each subject's influence on it."""

    def compute_adjusted_metric(self, scored: ScoredSubjects, confounds: Floats) -> Statistic:
        """Return the primary metric, adjusted for site and the columns of `confounds`."""

    def residualize(self, scored: ScoredSubjects, columns: Floats) -> Floats:
        """Return `columns` with site and the outcome regressed out."""


class OutcomeCoding(Protocol):
    """How outcomes are coded in arrays, stratified, and written to tables.

    Attributes
    ----------
    classes : tuple of str
        The class names, in the order of their codes in `y`. Empty for a continuous target.
    is_categorical : bool
        Whether `y` holds class codes.
    is_binary : bool
        Whether there is a positive and a negative class, and so a threshold and a ROC curve.
    is_multiclass : bool
        Whether there are three or more classes, each with a score.
    read_option : str
        The keyword of `load_cohort` that selects this kind of outcome.
    text_columns : tuple of str
        The outcome columns of a predictions table that hold text.
    """

    classes: tuple[str, ...]
    is_categorical: ClassVar[bool]
    is_binary: ClassVar[bool] = False
    is_multiclass: ClassVar[bool] = False
    read_option: ClassVar[str]
    text_columns: ClassVar[tuple[str, ...]] = ()

    @property
    def stratum_names(self) -> tuple[str, ...]:
        """The name of each stratum, in the order of their codes."""

    def format_read_hint(self) -> str:
        """Return, for an error message, the read options that select this outcome."""

    def is_labeled(self, y: NDArray) -> Mask:
        """Return the mask of subjects with an observed outcome."""

    def count_subjects(self, y: NDArray) -> list[int]:
        """Return the size of each class, or `[len(y)]` if there are no classes."""
        return [len(y)]

    def assign_strata(self, y: NDArray, site: NDArray) -> Indices:
        """Return each subject's stratum. Folds distribute each stratum evenly."""

    def find_degeneracy(self, y: NDArray) -> str:
        """Return why `y` cannot be fitted, as in "no participant of class 'A'", or ""."""

    def format_labels(self, y: NDArray) -> NDArray:
        """Return the `label` column of a predictions table."""
        return y

    def parse_labels(self, labels: pd.Series) -> NDArray:
        """Invert `format_labels`."""
        return labels.to_numpy()

    def to_columns(
        self, scores: Floats, probability: Floats, predicted: NDArray
    ) -> dict[str, NDArray]:
        """Return the prediction columns of a predictions table."""

    def from_columns(self, table: pd.DataFrame) -> tuple[Floats, Floats, NDArray]:
        """Invert `to_columns`."""


class Target(OutcomeCoding, Protocol):
    """A kind of outcome: its coding, loss, calibration and metrics.

    Attributes
    ----------
    task : str
        "classification" or "regression".
    scorer : TargetScorer
        Computes the metrics.
    primary_metric : str
        The name of the primary metric, which is computed within sites.
    chance_level : float
        Its expected value for an uninformative model.
    summary_metrics : tuple of str
        The metrics of a summary table, with the primary metric first.
    compared_metrics : tuple of str
        The metrics that get paired tests. A report shows the first two.
    """

    task: ClassVar[str]
    scorer: ClassVar[TargetScorer]
    primary_metric: ClassVar[str]
    chance_level: ClassVar[float]
    summary_metrics: ClassVar[tuple[str, ...]]
    compared_metrics: ClassVar[tuple[str, ...]]

    @property
    def title(self) -> str:
        """The task as a heading, as in "Classifying autism against control"."""

    @property
    def output_count(self) -> int:
        """The width of a neural network's output layer."""
        return len(self.classes) or 1

    @property
    def score_shape(self) -> tuple[int, ...]:
        """The shape of one subject's scores."""
        return ()

    def encode_linear(self, y: NDArray) -> Floats:
        """Return the response of a linear regression, in the shape of the scores."""

    def standardize(self, y: NDArray) -> NDArray:
        """Return the response of a learner that has its own loss."""
        return y

    def compute_loss(self, outputs: "Tensor", y: "Tensor") -> "Tensor":
        """Return the loss that a neural network minimises, averaged over the batch."""

    def outputs_to_scores(self, outputs: "Tensor") -> "Tensor":
        """Convert the outputs of a neural network to raw scores."""

    def fit_calibration(self, scores: Floats, y: NDArray) -> ScoreCalibration:
        """Fit a calibration to held-out raw `scores`."""

    def build_default_calibration(self, y: NDArray) -> ScoreCalibration:
        """Return the calibration of a learner whose raw scores need no rescaling."""

    def center_scores(self, scores: Floats, prior: Floats) -> Floats:
        """Return `scores` without any component that does not affect the prediction."""
        return scores

    def predict_from_scores(
        self, scores: Floats, curve: Floats, threshold: float | None = None, calibrated: bool = True
    ) -> PredictionPair:
        """Return probabilities and predictions, given a `ScoreCalibration.curve`."""
