"""The Mixup paper's networks."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from neurosite.models.neural import losses
from neurosite.models.neural.architectures.base import (
    NeuralNetwork,
    build_input_layer,
    build_reconstruction_layer,
)
from neurosite.models.neural.layers import Dropout
from neurosite.models.row_span import InputSize

LOG_VARIANCE_LIMIT = 20
INITIAL_LOG_VARIANCE = -6.0  # unit noise would dominate the small initial means


class SparseNetwork(NeuralNetwork):
    body: nn.Sequential

    def __init__(
        self,
        size: InputSize,
        widths: Sequence[int],
        output_count: int,
        dropout: float,
        sparsity: float,
        classification_weight: float,
    ) -> None:
        super().__init__()
        code_width, hidden_width = widths
        self.body = nn.Sequential(
            nn.Sequential(build_input_layer(size, code_width), nn.ReLU()),
            nn.Sequential(
                Dropout(dropout),
                nn.Linear(code_width, hidden_width),
                nn.BatchNorm1d(hidden_width),
                nn.ReLU(),
            ),
        )
        self.output = nn.Linear(hidden_width, output_count)
        self.decoder = build_reconstruction_layer(code_width, size)
        self.is_rotated = size.width != size.full_width
        self.sparsity, self.classification_weight = sparsity, classification_weight

    def run_autoencoder(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        encoder, head = self.body
        code = encoder(inputs)
        error = losses.compute_huber_loss(self.decoder(code), inputs, is_rotated=self.is_rotated)
        return error + self.sparsity * losses.compute_l1_penalty(code), head(code)


class VariationalNetwork(NeuralNetwork):
    """The body goes through the mean, so prediction draws no sample."""

    body: nn.Sequential

    def __init__(
        self,
        size: InputSize,
        widths: Sequence[int],
        output_count: int,
        latent_width: int,
        kl_weight: float,
        classification_weight: float,
    ) -> None:
        super().__init__()
        first_width, second_width = widths
        self.body = nn.Sequential(
            build_input_layer(size, latent_width),
            build_reconstruction_layer(latent_width, size),
            nn.Sequential(
                build_input_layer(size, first_width),
                nn.ReLU(),
                nn.Linear(first_width, second_width),
                nn.ReLU(),
            ),
        )
        self.output = nn.Linear(second_width, output_count)
        self.log_variance = build_input_layer(size, latent_width)
        self.kl_weight, self.classification_weight = kl_weight, classification_weight

    def run_autoencoder(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        encoder, decoder, head = self.body
        mean = encoder(inputs)
        log_variance = (self.log_variance(inputs) + INITIAL_LOG_VARIANCE).clamp(
            -LOG_VARIANCE_LIMIT, LOG_VARIANCE_LIMIT
        )
        reconstruction = decoder(mean + torch.randn_like(mean) * (log_variance / 2).exp())
        loss = losses.compute_negative_elbo(
            reconstruction, inputs, mean, log_variance, self.kl_weight
        )
        return loss, head(reconstruction)
