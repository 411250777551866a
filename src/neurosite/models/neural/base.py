"""The settings and the interface that all networks share. PyTorch is imported on first use."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.features.edges import count_edges
from neurosite.models.base import (
    EdgeClassifier,
    EpochCallback,
    clone_unfitted,
    make_rng,
    reset_fitted_state,
    validate_and_impute,
)
from neurosite.models.calibration import calibrate_on_scores, set_calibration
from neurosite.models.description import ModelDescription
from neurosite.models.neural.hyperparameters import (
    resolve_batch_size,
    resolve_learning_rate,
    should_calibrate,
    should_center,
)
from neurosite.models.protocols.cost import FLOPS_PER_CORE, FitCost, estimate_default_cost
from neurosite.models.protocols.description import build_default_description
from neurosite.models.protocols.serialization import get_default_state, load_default_state
from neurosite.models.row_span import InputSize, is_span_smaller
from neurosite.models.settings import (
    AUTO,
    BOOLEAN,
    CLOSED_UNIT_INTERVAL,
    INTEGER_ABOVE_ONE,
    NON_NEGATIVE_NUMBER,
    OPEN_UNIT_INTERVAL,
    POSITIVE_INTEGER,
    POSITIVE_NUMBER,
    build_choice_constraint,
    declare_setting,
    estimator_dataclass,
)
from neurosite.splits.inner import compute_held_out_scores, iter_inner_folds
from neurosite.support.arrays import Floats, Indices
from neurosite.support.text_formatting import format_count
from neurosite.targets import Target

if TYPE_CHECKING:
    from neurosite.models.neural.architectures.base import NeuralNetwork
    from neurosite.models.neural.inference import FittedNetwork
    from neurosite.models.neural.recipes.supervised import TrainingContext

WEIGHTS_STATE_PREFIX = "weights_."
CC200_EDGE_COUNT = count_edges(200)
SECONDS_PER_STEP = 4e-4  # overhead of Python and autograd
SECONDS_PER_WEIGHT = 1.1e-9  # moving a weight, its gradient and its moments through memory
PYTORCH_BYTES = 4e8
NETWORK_CALIBRATION_FOLDS = 3
MIN_HIDDEN_WIDTH = 32


@estimator_dataclass
class NetworkClassifier(EdgeClassifier):
    """A network trained by the shared loop.

    Parameters
    ----------
    device : {"auto", "cpu", "cuda"}
        Where to train. Prediction always runs on the CPU.
    """

    serialized_attributes: ClassVar[tuple[str, ...]] = ("kept_", "centre_", "scale_", "width_")
    any_target: ClassVar[bool] = True
    uses_torch: ClassVar[bool] = True
    supports_row_span: ClassVar[bool] = True  # a dense first layer can train in the rows' span
    has_deep_encoder: ClassVar[bool] = False
    uses_full_batches: ClassVar[bool] = False  # if `batch_size` is None
    edge_fraction: ClassVar[float] = 1  # that `_select_edges` retains
    rows_per_subject: ClassVar[int] = 1  # in each epoch, after augmentation

    epochs: int = declare_setting(100, POSITIVE_INTEGER, "Passes over the training set")
    batch_size: int | None = declare_setting(
        10,
        INTEGER_ABOVE_ONE.allow_none(),
        "Participants in each step; none is 128, or fewer to make 14 steps an epoch",
    )
    learning_rate: float | str | None = declare_setting(
        1e-4,
        POSITIVE_NUMBER.allow_none(),
        "Step size; none is 1e-4, or more for a small atlas",
    )
    weight_decay: float = declare_setting(1e-4, NON_NEGATIVE_NUMBER, "L2 penalty")
    patience: int | None = declare_setting(
        None,
        POSITIVE_INTEGER.allow_none(),
        "Stop after this many epochs without improvement in validation",
    )
    stopping_metric: str = declare_setting(
        "loss", build_choice_constraint("loss", "auc"), "The metric that early stopping monitors"
    )
    validation_share: float = declare_setting(
        0.1, OPEN_UNIT_INTERVAL, "Fraction of the training fold that early stopping holds out"
    )
    averaging: float = declare_setting(
        0.0,
        CLOSED_UNIT_INTERVAL,
        "Average the weights of this final fraction of epochs, unless stopping early",
    )
    centre: bool | str = declare_setting(
        False, BOOLEAN, "Centre each edge, and give each view unit variance"
    )
    full_width: bool = declare_setting(
        False, BOOLEAN, "Train dense layers on all edges, not in their span"
    )
    calibrate: bool | str = declare_setting(
        "auto",
        BOOLEAN | AUTO,
        "Calibrate on three inner fits; auto: up to 2 million participants x edges",
    )
    device: str = "auto"

    def _build_network(self, size: InputSize) -> "NeuralNetwork":
        raise NotImplementedError

    def _train_network(self, network: "NeuralNetwork", training: "TrainingContext") -> None:
        training.train_supervised(network, self.epochs, training.build_optimizer(network))

    def build_description(self, site_count: int) -> ModelDescription:
        limit = "at most " if self.patience else ""
        batches = f" in batches of {self.batch_size}" if self.batch_size else ""
        steps = (f"{limit}{format_count(self.epochs, 'epoch')}{batches}",)
        return replace(build_default_description(self), steps=steps)

    def set_device(self, device: str) -> Self:
        self.device = device
        return self

    def _estimate_weight_count(self, input_width: int, region_counts: tuple[int, ...]) -> int:
        """Return the approximate number of weights if dense layers take `input_width` columns."""
        raise NotImplementedError

    def _select_edges(self, edges: Floats, sample: SubjectMetadata) -> Indices:
        return np.arange(edges.shape[1])

    def _fit(self, X: Floats, sample: SubjectMetadata, callback: EpochCallback | None) -> None:
        self._fit_weights(X, sample, callback)
        self.calibrated_ = should_calibrate(self, *self.layout_.select_edges(X).shape)
        if self.calibrated_:
            scores = compute_inner_scores(self, X, sample, NETWORK_CALIBRATION_FOLDS)
            calibrate_on_scores(self, scores, sample)
        else:
            set_calibration(self, sample.target.build_default_calibration(sample.y))

    def _fit_weights(
        self, X: Floats, sample: SubjectMetadata, callback: EpochCallback | None
    ) -> None:
        from neurosite.models.neural.fitting import fit_network

        rng, sample = make_rng(self), replace(sample, y=sample.target.standardize(sample.y))
        validation = None
        if self.patience is not None:
            fold_count = max(round(1 / self.validation_share), 2)
            if split := next(iter_inner_folds(sample, fold_count, rng), None):
                train, test = split
                validation = X[test], sample.y[test]
                X, sample = X[train], sample.select_rows(train)
            else:
                self.notes_.append(
                    "Too few participants for a validation split: no early stopping."
                )
        self._fit_input_transform(X, sample)
        self.batch_size_ = resolve_batch_size(self, len(sample))
        self.learning_rate_ = resolve_learning_rate(self, len(self.kept_))
        self.weights_, self.width_ = fit_network(self, X, sample, validation, callback, rng)

    def _fit_input_transform(self, X: Floats, sample: SubjectMetadata) -> None:
        """Set the attributes that `build_network_input` needs, from the training rows."""
        edges = self.layout_.select_edges(X)
        self.kept_ = self._select_edges(edges, sample)
        self.centre_ = np.zeros(edges.shape[1], dtype=np.float32)
        self.scale_ = np.ones(edges.shape[1], dtype=np.float32)
        if should_center(self):
            self.centre_ = edges.mean(axis=0)
            for columns in self.layout_.view_slices:
                self.scale_[columns] = np.sqrt(edges[:, columns].var(axis=0).mean()) or 1

    def build_network_input(self, X: Floats) -> Floats:
        """Return the selected edges of `X`, standardized according to `centre`.

        Parameters
        ----------
        X : ndarray of shape (subjects, features)

        Returns
        -------
        ndarray of shape (subjects, selected edges)
        """
        edges = self.layout_.select_edges(X)
        if should_center(self):
            edges = (edges - self.centre_) / self.scale_
        return edges if len(self.kept_) == edges.shape[1] else edges.take(self.kept_, axis=1)

    def _compute_scores(self, X: Floats) -> Floats:
        return _load_fitted_network(self).compute_scores(self.build_network_input(X))

    def compute_embedding(self, X: Floats) -> Floats | None:
        inputs = self.build_network_input(validate_and_impute(self, X))
        return _load_fitted_network(self).compute_embedding(inputs)

    def get_state(self) -> dict[str, np.ndarray]:
        return get_default_state(self) | {
            WEIGHTS_STATE_PREFIX + name: value for name, value in self.weights_.items()
        }

    def load_state(self, state: Mapping[str, np.ndarray], target: Target) -> Self:
        self.weights_ = {
            name.removeprefix(WEIGHTS_STATE_PREFIX): value
            for name, value in state.items()
            if name.startswith(WEIGHTS_STATE_PREFIX)
        }
        return load_default_state(self, state, target)

    def estimate_cost(self, subject_count: int, region_counts: tuple[int, ...]) -> FitCost:
        edge_count = sum(map(count_edges, region_counts))
        column_count = int(edge_count * self.edge_fraction)
        uses_row_span = is_span_smaller(subject_count, column_count) and not self.full_width
        input_width = subject_count if uses_row_span else column_count
        weight_count = self._estimate_weight_count(input_width, region_counts)
        row_count = subject_count * self.rows_per_subject
        step_count = max(row_count // resolve_batch_size(self, subject_count), 1)
        epoch_seconds = step_count * (SECONDS_PER_STEP + weight_count * SECONDS_PER_WEIGHT)
        epoch_seconds += 3 * row_count * weight_count / FLOPS_PER_CORE
        setup_seconds = estimate_default_cost(self, subject_count, region_counts).seconds
        is_calibrated = should_calibrate(self, subject_count, edge_count)
        fit_count = NETWORK_CALIBRATION_FOLDS if is_calibrated else 1
        exported_bytes = 4 * self._estimate_weight_count(column_count, region_counts)
        data_bytes = 20 * subject_count * edge_count + 40 * subject_count**2
        return FitCost(
            seconds=fit_count * (self.epochs * epoch_seconds + setup_seconds),
            memory_bytes=PYTORCH_BYTES + 24 * weight_count + exported_bytes + data_bytes,
        )


def compute_inner_scores(
    model: NetworkClassifier, X: Floats, sample: SubjectMetadata, fold_count: int
) -> Floats:
    """Return each row's raw held-out output, from clones of `model` trained on inner folds."""

    def score_fold(train: Indices, test: Indices) -> Floats:
        network = clone_unfitted(model)
        reset_fitted_state(network, model.layout_, sample.target)
        network._fit_weights(X[train], sample.select_rows(train), None)
        return NetworkClassifier._compute_scores(network, X[test])

    return compute_held_out_scores(sample, score_fold, fold_count, make_rng(model))


def _load_fitted_network(model: NetworkClassifier) -> "FittedNetwork":
    from neurosite.models.neural.inference import FittedNetwork

    size = InputSize(int(np.ravel(model.width_)[0]), len(model.kept_))
    return FittedNetwork(lambda: model._build_network(size), model.weights_, model.target_)


def scale_hidden_width(
    cc200_width: int, column_count: int, cc200_column_count: int = CC200_EDGE_COUNT // 2
) -> int:
    """Return a paper's hidden width for CC200, scaled down in proportion for a smaller input."""
    scaled_width = cc200_width * column_count // cc200_column_count
    return min(cc200_width, max(scaled_width, MIN_HIDDEN_WIDTH))
