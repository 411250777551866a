"""A graph network on the volumes of a time series."""

from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from neurosite.features.edges import to_matrices
from neurosite.features.scan_features import Feature
from neurosite.models.description import ModelDescription
from neurosite.models.inputs import InputSpec
from neurosite.models.neural.base import NetworkClassifier
from neurosite.models.protocols.cost import FitCost
from neurosite.models.row_span import InputSize
from neurosite.models.settings import (
    INTEGER_ABOVE_ONE,
    POSITIVE_INTEGER,
    declare_setting,
    estimator_dataclass,
)
from neurosite.support.arrays import Floats
from neurosite.support.errors import NeurositeError

if TYPE_CHECKING:
    from neurosite.models.neural.architectures.base import NeuralNetwork
    from neurosite.models.neural.recipes.supervised import TrainingContext

SECONDS_PER_CHANNEL = 4e-8  # measured, for one region in one volume


@estimator_dataclass
class CGCN(NetworkClassifier):
    """Wang, Li and Hu 2021: edge convolutions on each volume, averaged over time.

    It needs time series. The training fold's mean connectome only defines the graph.
    """

    name: ClassVar[str] = "cgcn"
    description: ClassVar[str] = "a graph network on time series (Wang, Li and Hu 2021)"
    requires_matrices: ClassVar[bool] = True
    supports_row_span: ClassVar[bool] = False

    epochs: int = 20
    batch_size: int | None = 16
    learning_rate: float | None = 5e-4
    weight_decay: float = 1e-3
    averaging: float = 0.7
    neighbours: int = declare_setting(5, POSITIVE_INTEGER, "Neighbours of each region in the graph")
    channels: int = declare_setting(
        32, POSITIVE_INTEGER, "Channels of the last layer; each earlier one has half of the next"
    )
    volumes: int = declare_setting(
        100, INTEGER_ABOVE_ONE, "Evenly spaced volumes taken from each scan"
    )
    volumes_per_step: int = declare_setting(
        16, POSITIVE_INTEGER, "Volumes sampled for each training step"
    )

    def get_inputs(self) -> InputSpec:
        return super().get_inputs() | InputSpec((Feature("volumes", self.volumes),))

    def build_description(self, site_count: int) -> ModelDescription:
        description = super().build_description(site_count)
        graph = f"a graph of the training mean of {description.edges}"
        return replace(description, edges=graph)

    def adapt_to_harmonized_edges(self) -> Self:
        raise NeurositeError(
            f"ComBat changes edges, and {self.name} learns from time series. Leave out `harmonize`."
        )

    def build_network_input(self, X: Floats) -> Floats:
        views = (
            X[:, columns] for columns in self.layout_.block_slices[self.get_inputs().features[1]]
        )
        return np.dstack([view.reshape(len(X), self.volumes, -1) for view in views]).reshape(
            len(X), -1
        )

    def _build_network(self, size: InputSize) -> "NeuralNetwork":
        from neurosite.models.neural.architectures.graphs import VolumeConvolutions, VolumeNetwork

        region_counts = self.layout_.region_counts
        channel_counts = [max(self.channels >> halvings, 4) for halvings in (4, 3, 2, 1, 0)]
        neighbor_count = min(self.neighbours, min(region_counts) - 1)
        body = VolumeConvolutions(
            sum(region_counts), neighbor_count, channel_counts, self.volumes_per_step
        )
        return VolumeNetwork(
            body, sum(region_counts) * channel_counts[-1], self.target_.output_count
        )

    def _train_network(self, network: "NeuralNetwork", training: "TrainingContext") -> None:
        from neurosite.models.neural.devices import to_tensor

        graph, neighbor_indices = network.get_buffer("body.0.neighbours"), list[np.ndarray]()
        for view in self.layout_.view_slices:
            mean = to_matrices(training.X[:, view].mean(axis=0), -np.inf)
            order = np.argsort(-mean, axis=1, kind="stable")[:, : len(graph)]
            neighbor_indices.append(order + sum(map(len, neighbor_indices)))
        graph.copy_(to_tensor(np.vstack(neighbor_indices).T))
        super()._train_network(network, training)

    def compute_embedding(self, X: Floats) -> None:
        """Return None: the last layer has thousands of columns, too many to probe for site.

        Parameters
        ----------
        X : ndarray of shape (subjects, features)
        """

    def _estimate_weight_count(self, input_width: int, region_counts: tuple[int, ...]) -> int:
        return sum(region_counts) * self.channels

    def estimate_cost(self, subject_count: int, region_counts: tuple[int, ...]) -> FitCost:
        volume_count = subject_count * (self.epochs * self.volumes_per_step + self.volumes / 2)
        base_cost = super().estimate_cost(subject_count, region_counts)
        seconds = volume_count * sum(region_counts) * self.channels * SECONDS_PER_CHANNEL
        return FitCost(
            base_cost.seconds + seconds,
            base_cost.memory_bytes + 16 * subject_count * self.volumes * sum(region_counts),
        )
