"""MS-AINN's encoders. No convolution has an overlap, so each is written as a matrix product."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from neurosite.features.edges import count_edges, get_edge_indices
from neurosite.models.neural.architectures import attention
from neurosite.models.neural.architectures.base import NeuralNetwork, build_input_layer
from neurosite.models.neural.architectures.edge_filters import GRAPH_FILTER_COUNT, BrainNetFilters
from neurosite.models.neural.encoder_specs import (
    CNN1D_KERNEL_COUNTS,
    CNN2D_KERNEL_COUNTS,
    ENCODER_SPECS,
)
from neurosite.models.neural.layers import Dropout, InstanceNorm
from neurosite.models.row_span import InputSize

DIAGONAL_INDEX, PADDING_INDEX = -2, -1  # positions in a row of edges that has 1 and 0 appended
FIRST_KERNEL_SIZE, SECOND_KERNEL_SIZE = 5, 2
TILE_SIZE = FIRST_KERNEL_SIZE * SECOND_KERNEL_SIZE


def build_cell_indices(region_count: int, first_edge: int) -> np.ndarray:
    """Return the edge index of each cell of a view's matrix."""
    cells = get_edge_indices(region_count).reshape(region_count, region_count) + first_edge
    np.fill_diagonal(cells, DIAGONAL_INDEX)
    return cells


def count_tiles_per_side(region_count: int) -> int:
    return max(-(-region_count // TILE_SIZE), 2)  # instance normalisation needs several positions


def split_into_tiles(cells: np.ndarray) -> np.ndarray:
    """Pad a matrix to whole tiles, and order it as (tiles, patches of a tile, cells of a patch)."""
    tile_count = count_tiles_per_side(len(cells))
    padded = np.pad(cells, (0, tile_count * TILE_SIZE - len(cells)), constant_values=PADDING_INDEX)
    blocks = padded.reshape(2 * (tile_count, SECOND_KERNEL_SIZE, FIRST_KERNEL_SIZE))
    return blocks.transpose(0, 3, 1, 4, 2, 5).reshape(
        tile_count**2, SECOND_KERNEL_SIZE**2, FIRST_KERNEL_SIZE**2
    )


def build_view_cell_indices(region_counts: Sequence[int]) -> list[np.ndarray]:
    starts = np.cumsum([0, *map(count_edges, region_counts)])
    return [
        build_cell_indices(count, start)
        for count, start in zip(region_counts, starts, strict=False)
    ]


def gather_cells(edges: Tensor, cells: np.ndarray) -> Tensor:
    constants = edges.new_tensor([1, 0]).expand(len(edges), 2)
    extended = torch.cat([edges, constants], dim=1)
    columns = torch.from_numpy(cells.ravel() % extended.shape[1]).to(edges.device)
    return extended.index_select(1, columns).view(len(edges), *cells.shape)


def build_cnn1d_branch(
    region_count: int, kernel_counts: Sequence[int], dropout: float
) -> nn.Sequential:
    row_kernels, column_kernels = kernel_counts
    return nn.Sequential(
        nn.Unflatten(1, (region_count, region_count)),
        # Instance normalization would cancel a bias.
        nn.Linear(region_count, row_kernels, bias=False),
        InstanceNorm(),
        nn.Tanh(),
        Dropout(dropout),
        nn.Flatten(),
        nn.Linear(region_count * row_kernels, column_kernels),
        nn.Tanh(),
        Dropout(dropout),
    )


def build_cnn2d_branch(
    region_count: int, kernel_counts: Sequence[int], dropout: float
) -> nn.Sequential:
    first_kernels, second_kernels = kernel_counts
    return nn.Sequential(
        nn.Unflatten(
            1,
            (count_tiles_per_side(region_count) ** 2, SECOND_KERNEL_SIZE**2, FIRST_KERNEL_SIZE**2),
        ),
        nn.Linear(FIRST_KERNEL_SIZE**2, first_kernels, bias=False),
        InstanceNorm(),
        nn.Tanh(),
        Dropout(dropout),
        nn.Flatten(2),
        nn.Linear(SECOND_KERNEL_SIZE**2 * first_kernels, second_kernels, bias=False),
        InstanceNorm(),
        nn.Tanh(),
        *(Dropout(dropout), nn.Flatten()),
    )


class MultiViewEncoder(nn.Module):
    """A branch for each view, then dense layers over all of them."""

    def __init__(
        self, cells: Sequence[np.ndarray], branches: Sequence[nn.Module], dense: nn.Module
    ) -> None:
        super().__init__()
        self.cell_indices = np.concatenate([view.ravel() for view in cells])
        self.view_sizes = [view.size for view in cells]
        self.branches, self.dense = nn.ModuleList(branches), dense

    def forward(self, cells: Tensor) -> Tensor:
        views = zip(self.branches, cells.split(self.view_sizes, dim=1), strict=True)
        features = [branch(view) for branch, view in views]
        code: Tensor = self.dense(features[0] if len(features) == 1 else torch.cat(features, 1))
        return code


class EncoderNetwork(NeuralNetwork):
    """An encoder and a linear output. `cells` holds the edge index of each encoder input."""

    def __init__(
        self, body: nn.Module, code_width: int, output_count: int, cells: np.ndarray | None = None
    ) -> None:
        super().__init__()
        self.body, self.output, self.cell_indices = body, nn.Linear(code_width, output_count), cells

    def arrange_inputs(self, edges: Tensor) -> Tensor:
        return edges if self.cell_indices is None else gather_cells(edges, self.cell_indices)


def build_matrix_network(
    encoder: str, region_counts: Sequence[int], width: int, output_count: int, dropout: float
) -> EncoderNetwork:
    cells, branches = build_view_cell_indices(region_counts), list[nn.Module]()
    match encoder:
        case "cnn1d":
            branches += [build_cnn1d_branch(n, CNN1D_KERNEL_COUNTS, dropout) for n in region_counts]
            feature_count = CNN1D_KERNEL_COUNTS[1] * len(region_counts)
        case "cnn2d":
            cells = [split_into_tiles(view) for view in cells]
            branches += [build_cnn2d_branch(n, CNN2D_KERNEL_COUNTS, dropout) for n in region_counts]
            feature_count = CNN2D_KERNEL_COUNTS[1] * sum(map(len, cells))
        case "bnt":
            branches += map(attention.build_bnt_encoder, region_counts)
            feature_count = attention.READOUT_WIDTH * sum(
                map(attention.compute_cluster_count, region_counts)
            )
        case "transformer":
            branches += [attention.build_row_transformer(n, dropout) for n in region_counts]
            feature_count = attention.TRANSFORMER_WIDTH * sum(region_counts)
        case _:
            branches += [nn.Sequential(BrainNetFilters(n), Dropout(dropout)) for n in region_counts]
            feature_count = GRAPH_FILTER_COUNT * len(region_counts)
    body = MultiViewEncoder(
        cells, branches, nn.Sequential(nn.Linear(feature_count, width), nn.Tanh())
    )
    network = EncoderNetwork(body, width, output_count, body.cell_indices)
    if ENCODER_SPECS[encoder].is_deep:
        network.inference_batch_size = 8
    return network


class Perceptron(EncoderNetwork):
    def __init__(
        self, size: InputSize, widths: Sequence[int], output_count: int, dropout: float
    ) -> None:
        first_width, second_width = widths
        layers = (
            build_input_layer(size, first_width),
            nn.Tanh(),
            Dropout(dropout),
            nn.Linear(first_width, second_width),
            nn.Tanh(),
        )
        super().__init__(nn.Sequential(*layers), second_width, output_count)
