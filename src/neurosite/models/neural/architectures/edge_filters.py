"""BrainNetCNN's cross-shaped filters, each written as a matrix product."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

LEAKY_RELU_SLOPE = 0.33
EDGE_FILTER_COUNTS, GRAPH_FILTER_COUNT = (32, 64), 256
CPU_CACHE_VALUE_COUNT = 2**22  # a CPU splits batches so that their feature maps fit in its cache


class EdgeToEdge(nn.Module):
    """Each cell becomes a filter over its row plus the same filter over its column.

    One filter serves both, which keeps a symmetric matrix symmetric and halves the work.
    """

    def __init__(self, region_count: int, input_channels: int, output_channels: int) -> None:
        super().__init__()
        self.filters = nn.Linear(region_count * input_channels, output_channels)

    def forward(self, maps: Tensor) -> Tensor:
        """Transform `maps` of shape (subjects, regions, regions x channels)."""
        rows = self.filters(maps)
        return F.leaky_relu_(rows[:, :, None] + rows[:, None], LEAKY_RELU_SLOPE).flatten(2)


class BrainNetFilters(nn.Module):
    """Edge to edge twice, then edge to node, then node to graph."""

    def __init__(self, region_count: int) -> None:
        super().__init__()
        first_channels, second_channels = EDGE_FILTER_COUNTS
        self.region_count = region_count
        self.to_nodes = nn.Sequential(
            EdgeToEdge(region_count, 1, first_channels),
            EdgeToEdge(region_count, first_channels, second_channels),
            *(
                nn.Linear(region_count * second_channels, 1),
                nn.LeakyReLU(LEAKY_RELU_SLOPE),
                nn.Flatten(),
            ),
        )
        self.to_graph = nn.Sequential(
            nn.Linear(region_count, GRAPH_FILTER_COUNT), nn.LeakyReLU(LEAKY_RELU_SLOPE)
        )

    def forward(self, cells: Tensor) -> Tensor:
        matrices = cells.unflatten(1, (self.region_count, self.region_count))
        chunk_size = max(CPU_CACHE_VALUE_COUNT // (self.region_count**2 * EDGE_FILTER_COUNTS[1]), 1)
        chunks = matrices.split(chunk_size) if cells.is_cpu else [matrices]
        outputs: Tensor = self.to_graph(torch.cat([self.to_nodes(chunk) for chunk in chunks]))
        return outputs
