"""Graph convolutions over brain regions, and over subjects."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from neurosite.models.neural.architectures.base import NeuralNetwork
from neurosite.models.neural.layers import Dropout

CHEBYSHEV_TERM_COUNT = 4


class EdgeConvolution(nn.Module):
    """ReLU(A x_i + B (x_j - x_i)), at its largest over the neighbours j of each region i.

    The maximum commutes with the rest, so each product is made once for a region, not for an edge.
    """

    def __init__(self, input_channels: int, output_channels: int) -> None:
        super().__init__()
        self.own, self.other = (
            nn.Linear(input_channels, output_channels),
            nn.Linear(input_channels, output_channels, bias=False),
        )

    def forward(self, signals: Tensor, neighbors: Tensor) -> Tensor:
        """Convolve `signals` of shape (regions, volumes, channels); a region is contiguous."""
        messages = self.other(signals)
        gathered = messages.index_select(0, neighbors.flatten()).unflatten(0, neighbors.shape)
        return torch.relu(self.own(signals) - messages + gathered.amax(dim=0))


class VolumeConvolutions(nn.Module):
    """Edge convolutions on each volume, and their mean over time. The last sees all the others."""

    neighbours: Tensor  # (count, regions)

    def __init__(
        self,
        region_count: int,
        neighbor_count: int,
        channel_counts: Sequence[int],
        volumes_per_step: int,
    ) -> None:
        super().__init__()
        *hidden_channels, last_channels = channel_counts
        self.register_buffer(
            "neighbours", torch.zeros(neighbor_count, region_count, dtype=torch.int64)
        )
        self.layers = nn.ModuleList(map(EdgeConvolution, [1, *hidden_channels], hidden_channels))
        self.last, self.volumes_per_step = (
            EdgeConvolution(sum(hidden_channels), last_channels),
            volumes_per_step,
        )

    def forward(self, series: Tensor) -> Tensor:
        """Map (subjects, volumes, regions) to (subjects, regions x channels)."""
        if self.training:
            permutation = torch.rand(series.shape[1], device=series.device).argsort()
            series = series.index_select(1, permutation[: self.volumes_per_step])
        maps = [series.flatten(0, 1).T.contiguous()[:, :, None]]
        for layer in self.layers:
            maps.append(layer(maps[-1], self.neighbours))
        last: Tensor = self.last(torch.cat(maps[1:], dim=2), self.neighbours)
        return last.unflatten(1, series.shape[:2]).mean(dim=2).transpose(0, 1).flatten(1)


class VolumeNetwork(NeuralNetwork):
    """cGCN. The regions of several views form one graph."""

    inference_batch_size = 2

    def __init__(self, body: VolumeConvolutions, feature_count: int, output_count: int) -> None:
        super().__init__()
        self.region_count = body.neighbours.shape[1]
        self.body = nn.Sequential(body, nn.BatchNorm1d(feature_count, affine=False))
        self.output = nn.Linear(feature_count, output_count)

    def arrange_inputs(self, edges: Tensor) -> Tensor:
        return edges.unflatten(1, (-1, self.region_count))


class ChebyshevConvolution(nn.Module):
    """The sum of T_k(L) H W_k, for training nodes and for query nodes that only receive."""

    def __init__(self, input_width: int, output_width: int, dropout: float) -> None:
        super().__init__()
        self.terms = nn.Sequential(
            Dropout(dropout), nn.Linear(input_width, CHEBYSHEV_TERM_COUNT * output_width)
        )

    def forward(self, signals: Tensor, laplacian: Tensor) -> Tensor:
        """Convolve `signals`. `laplacian` is (signals, training nodes), training nodes first."""
        first, *higher_terms = self.terms(signals).chunk(CHEBYSHEV_TERM_COUNT, dim=1)
        current = higher_terms.pop()

        def propagate(values: Tensor) -> Tensor:
            return laplacian @ values[: laplacian.shape[1]]

        previous = torch.zeros_like(current)
        for term in reversed(higher_terms):  # Clenshaw's recurrence
            current, previous = term + 2 * propagate(current) - previous, current
        outputs: Tensor = first + propagate(current) - previous
        return outputs


class PopulationConvolutions(nn.Module):
    """Two layers. A row holds a subject's features, then its adjacency to training subjects."""

    nodes: Tensor  # the rows of the training subjects

    def __init__(
        self,
        feature_count: int,
        node_count: int,
        hidden_width: int,
        output_count: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.register_buffer("nodes", torch.zeros(node_count, feature_count + node_count))
        self.first = ChebyshevConvolution(feature_count, hidden_width, dropout)
        self.second = ChebyshevConvolution(hidden_width, output_count, dropout)

    def forward(self, rows: Tensor) -> Tensor:
        node_count, all_rows = len(self.nodes), torch.cat([self.nodes, rows])
        laplacian = -all_rows[:, -node_count:].detach()
        hidden = torch.relu(self.first(all_rows[:, :-node_count], laplacian))
        outputs: Tensor = self.second(hidden, laplacian)[node_count:]
        return outputs


class PopulationNetwork(NeuralNetwork):
    def __init__(self, body: PopulationConvolutions) -> None:
        super().__init__()
        self.body, self.output = body, nn.Identity()
