"""The networks that the two papers compare with."""

from collections.abc import Sequence

from torch import Tensor, nn

from neurosite.models.neural import losses
from neurosite.models.neural.architectures.base import (
    NeuralNetwork,
    build_input_layer,
    build_reconstruction_layer,
)
from neurosite.models.neural.layers import Dropout, TiedLayers
from neurosite.models.row_span import InputSize


class TiedNetwork(NeuralNetwork):
    """ASD-DiagNet."""

    def __init__(self, size: InputSize, code_width: int, output_count: int = 1) -> None:
        super().__init__()
        self.body = nn.Sequential(build_input_layer(size, code_width), nn.Tanh())
        self.output = nn.Linear(code_width, output_count)

    def run_autoencoder(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        code, reconstruction = TiedLayers.apply(inputs, *self.body.parameters())
        return losses.compute_squared_error(reconstruction, inputs), code


class KLSparseNetwork(NeuralNetwork):
    """ASD-SAENet."""

    body: nn.Sequential

    def __init__(
        self,
        size: InputSize,
        widths: Sequence[int],
        output_count: int,
        sparsity: float,
        sparsity_target: float,
    ) -> None:
        super().__init__()
        code_width, first_width, second_width = widths
        self.body = nn.Sequential(
            build_input_layer(size, code_width),
            nn.ReLU(),
            nn.Sequential(
                *(Dropout(0.8), nn.Linear(code_width, first_width), nn.BatchNorm1d(first_width)),
                *(Dropout(0.8), nn.Linear(first_width, second_width), nn.BatchNorm1d(second_width)),
            ),
        )
        self.output = nn.Sequential(Dropout(0.9), nn.Linear(second_width, output_count))
        self.decoder = build_reconstruction_layer(code_width, size)
        self.edge_count, self.sparsity, self.sparsity_target = (
            size.full_width,
            sparsity,
            sparsity_target,
        )

    def run_autoencoder(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        encoder, activation, head = self.body
        linear_outputs = encoder(inputs)
        code = activation(linear_outputs)
        error = losses.compute_squared_error(self.decoder(code), inputs) / self.edge_count
        penalty = losses.compute_kl_sparsity(linear_outputs, self.sparsity_target)
        return error + self.sparsity * penalty, head(code)


class DenoisingNetwork(NeuralNetwork):
    """The perceptron that Heinsfeld's stacked autoencoders become."""

    def __init__(self, size: InputSize, widths: Sequence[int], output_count: int) -> None:
        super().__init__()
        first_width, second_width = widths
        self.body = nn.Sequential(
            nn.Sequential(build_input_layer(size, first_width), nn.Tanh()),
            Dropout(0.4),
            nn.Sequential(nn.Linear(first_width, second_width), nn.Tanh()),
        )
        self.output = nn.Sequential(Dropout(0.2), nn.Linear(second_width, output_count))
