"""Heinsfeld's pretraining: each of two layers as a denoising autoencoder."""

import torch
from torch import Tensor, nn

from neurosite.models.neural.architectures.base import NeuralNetwork, build_reconstruction_layer
from neurosite.models.neural.optimizer import FusedOptimizer
from neurosite.models.neural.recipes.supervised import TrainingContext
from neurosite.models.neural.trainer import TrainingStage
from neurosite.models.row_span import InputSize

BATCH_SIZE = 100
LEARNING_RATE = 1e-4


def pretrain_layers(network: NeuralNetwork, training: TrainingContext, epochs: int) -> None:
    def train_denoiser(
        encoder: nn.Module, decoder: nn.Module, inputs: Tensor, noise: float, damping: float
    ) -> None:
        autoencoder = nn.Sequential(encoder, decoder.to(inputs.device))
        optimizer = FusedOptimizer(autoencoder, LEARNING_RATE)

        def step(batch: Tensor) -> dict[str, Tensor]:
            factors = noise * (0.5 + (torch.rand_like(batch) - 0.5) / damping)
            mean_square = (autoencoder(batch * factors) - batch).square().mean() / damping**2
            loss = (mean_square + 1e-12).sqrt()
            optimizer.step(loss)
            return {f"denoising at {noise}": loss}

        training.trainer.run_stage(
            TrainingStage(autoencoder, epochs, BATCH_SIZE, lambda: (inputs,), [step], False)
        )
        # The noise shrank every input. Unscaled, clean ones would saturate the tanh.
        with torch.no_grad():
            encoder.get_parameter("0.weight").mul_(noise / 2)

    lower_layer, _, upper_layer = network.body.children()
    second_width, first_width = upper_layer.get_parameter("0.weight").shape
    size = InputSize(training.space.width, training.space.full_width)
    # At full width most of the noise falls outside the span, so less is drawn within it.
    train_denoiser(
        lower_layer,
        build_reconstruction_layer(first_width, size),
        training.inputs,
        0.3,
        size.step_scale,
    )
    with torch.no_grad():
        codes = lower_layer(training.inputs)
    train_denoiser(upper_layer, nn.Linear(second_width, first_width), codes, 0.1, 1)
