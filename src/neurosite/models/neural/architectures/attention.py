"""Transformers whose tokens are the rows of a connectivity matrix."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from neurosite.models.neural.layers import Dropout

HEAD_COUNT = 4
INNER_DROPOUT = 0.1
READOUT_WIDTH = 8  # features of each region or cluster
BNT_FEED_FORWARD_WIDTH, BNT_BOTTLENECK_WIDTH, BNT_MAX_CLUSTER_COUNT = 1024, 32, 100
TRANSFORMER_WIDTH = 64


class TransformerLayer(nn.Module):
    """As `nn.TransformerEncoderLayer`, for any width, and with no dropout of attention weights."""

    def __init__(self, width: int, hidden_width: int) -> None:
        super().__init__()
        attention_width = HEAD_COUNT * -(-width // HEAD_COUNT)
        self.projections = nn.Linear(width, 3 * attention_width)
        self.merge = nn.Sequential(nn.Linear(attention_width, width), Dropout(INNER_DROPOUT))
        self.feed_forward = nn.Sequential(
            *(nn.Linear(width, hidden_width), nn.ReLU(), nn.Linear(hidden_width, width)),
            Dropout(INNER_DROPOUT),
        )
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, tokens: Tensor) -> Tensor:
        by_head = self.projections(tokens).unflatten(2, (3, HEAD_COUNT, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(*by_head.unbind())
        tokens = self.first_norm(tokens + self.merge(attended.transpose(1, 2).flatten(2)))
        outputs: Tensor = self.second_norm(tokens + self.feed_forward(tokens))
        return outputs


class ClusterReadout(nn.Module):
    """Pools tokens by their soft assignment to fixed, orthonormal centres."""

    centres: Tensor

    def __init__(self, width: int, cluster_count: int) -> None:
        super().__init__()
        centres = torch.empty(cluster_count, width)
        self.register_buffer(
            "centres", centres if centres.is_meta else nn.init.orthogonal_(centres)
        )
        self.reduce = nn.Linear(width, READOUT_WIDTH)

    def forward(self, tokens: Tensor) -> Tensor:
        assignment = (tokens @ self.centres.T).square().softmax(dim=2)
        return F.leaky_relu(assignment.mT @ self.reduce(tokens)).flatten(1)


def compute_cluster_count(region_count: int) -> int:
    return min(BNT_MAX_CLUSTER_COUNT, -(-region_count // 2))


def build_bnt_encoder(region_count: int) -> nn.Sequential:
    """Build the encoder, with the bottleneck that the authors' code has before the read-out."""
    cell_count, hidden_width = region_count**2, min(BNT_FEED_FORWARD_WIDTH, 8 * region_count)
    return nn.Sequential(
        nn.Unflatten(1, (region_count, region_count)),
        TransformerLayer(region_count, hidden_width),
        TransformerLayer(region_count, hidden_width),
        nn.Flatten(),
        *(nn.Linear(cell_count, BNT_BOTTLENECK_WIDTH), nn.LeakyReLU()),
        nn.Linear(BNT_BOTTLENECK_WIDTH, BNT_BOTTLENECK_WIDTH),
        nn.LeakyReLU(),
        nn.Linear(BNT_BOTTLENECK_WIDTH, cell_count),
        nn.Unflatten(1, (region_count, region_count)),
        ClusterReadout(region_count, compute_cluster_count(region_count)),
    )


def build_row_transformer(region_count: int, dropout: float) -> nn.Sequential:
    width = TRANSFORMER_WIDTH
    return nn.Sequential(
        *(nn.Unflatten(1, (region_count, region_count)), nn.Linear(region_count, width)),
        *(TransformerLayer(width, 2 * width), TransformerLayer(width, 2 * width)),
        *(nn.Flatten(), Dropout(dropout)),
    )
