"""A graph network whose nodes are subjects."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from neurosite.cohort.covariates import SITE
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.models.edge_selection import select_edges_by_rfe
from neurosite.models.inputs import InputSpec
from neurosite.models.neural.base import NetworkClassifier
from neurosite.models.protocols.cost import FLOPS_PER_CORE, FitCost
from neurosite.models.row_span import InputSize
from neurosite.models.settings import (
    FRACTION_BELOW_ONE,
    INTEGER_ABOVE_ONE,
    POSITIVE_INTEGER,
    declare_setting,
    estimator_dataclass,
)
from neurosite.support.arrays import Floats, Indices

if TYPE_CHECKING:
    from neurosite.models.neural.architectures.base import NeuralNetwork
    from neurosite.models.neural.recipes.supervised import TrainingContext

SEX = "sex"


@estimator_dataclass
class PopulationGCN(NetworkClassifier):
    """Parisot et al. 2018: Chebyshev convolutions on a graph of sex, site and similarity.

    Each new subject is attached to the training graph on its own, and does not change it. The model
    holds the training subjects' edges, so it cannot be saved.
    """

    name: ClassVar[str] = "population-gcn"
    description: ClassVar[str] = (
        "a graph network of participants linked by sex, site and similarity (Parisot et al. 2018)"
    )
    stores_training_data: ClassVar[bool] = True
    supports_row_span: ClassVar[bool] = False
    uses_full_batches: ClassVar[bool] = True

    epochs: int = 150
    batch_size: int | None = declare_setting(
        None, INTEGER_ABOVE_ONE.allow_none(), "Participants in each step; none is all"
    )
    learning_rate: float | None = 0.005
    weight_decay: float = 5e-4
    centre: bool = True  # otherwise every ReLU is inactive in some folds
    edges: int = declare_setting(2000, INTEGER_ABOVE_ONE, "Edges that recursive elimination keeps")
    hidden_width: int = declare_setting(16, POSITIVE_INTEGER, "Width of the hidden layer")
    dropout: float = declare_setting(
        0.3, FRACTION_BELOW_ONE, "Fraction of units dropped in training"
    )

    def get_inputs(self) -> InputSpec:
        return super().get_inputs() | InputSpec(covariates=(SEX, SITE))

    def _select_edges(self, edges: Floats, sample: SubjectMetadata) -> Indices:
        return select_edges_by_rfe(edges, sample, self.edges)

    def _fit_input_transform(self, X: Floats, sample: SubjectMetadata) -> None:
        super()._fit_input_transform(X, sample)
        self.profiles_, self.phenotypes_ = self._normalize_edges(X), self._select_sex_and_site(X)
        self.spread_ = max(1 - np.square(self.profiles_.mean(axis=0)).sum(), 1e-6)  # mean distance
        self.degrees_ = self._compute_adjacency(X).sum(axis=1)

    def _normalize_edges(self, X: Floats) -> Floats:
        """Return the selected edges, scaled so that inner products are correlations."""
        rows = self.layout_.select_edges(X).take(self.kept_, axis=1).astype(np.float64)
        rows -= rows.mean(axis=1, keepdims=True)
        return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30))

    def _select_sex_and_site(self, X: Floats) -> Floats:
        return np.array(
            [self.layout_.select_columns(X, [SEX])[:, 0], self.layout_.decode_levels(X)]
        )

    def _compute_adjacency(self, X: Floats) -> Floats:
        match_counts = (self._select_sex_and_site(X)[:, :, None] == self.phenotypes_[:, None]).sum(
            axis=0
        )
        distances = 1 - self._normalize_edges(X) @ self.profiles_.T
        return np.asarray(match_counts * np.exp(-np.square(distances / self.spread_) / 2))

    def build_network_input(self, X: Floats) -> Floats:
        adjacency = self._compute_adjacency(X)
        adjacency /= np.sqrt(np.maximum(np.outer(adjacency.sum(axis=1), self.degrees_), 1e-30))
        return np.hstack([super().build_network_input(X), adjacency.astype(np.float32)])

    def _build_network(self, size: InputSize) -> "NeuralNetwork":
        from neurosite.models.neural.architectures import graphs

        sizes = len(self.kept_), len(self.degrees_), self.hidden_width, self.target_.output_count
        return graphs.PopulationNetwork(graphs.PopulationConvolutions(*sizes, self.dropout))

    def _train_network(self, network: "NeuralNetwork", training: "TrainingContext") -> None:
        network.get_buffer("body.nodes").copy_(training.inputs)
        super()._train_network(network, training)

    def _estimate_weight_count(self, input_width: int, region_counts: tuple[int, ...]) -> int:
        return 4 * self.hidden_width * min(input_width, self.edges)

    def estimate_cost(self, subject_count: int, region_counts: tuple[int, ...]) -> FitCost:
        base_cost = super().estimate_cost(subject_count, region_counts)
        column_count = self.edges + subject_count
        seconds = (
            self.epochs * subject_count * column_count * 100 * self.hidden_width / FLOPS_PER_CORE
        )
        return FitCost(
            base_cost.seconds + seconds, base_cost.memory_bytes + 60 * subject_count * column_count
        )
