"""The autoencoder whose mean codes describe sites."""

import torch
from torch import Tensor, nn

from neurosite.models.neural.architectures.base import build_input_layer, build_reconstruction_layer
from neurosite.models.neural.devices import to_tensor
from neurosite.models.neural.losses import compute_squared_error
from neurosite.models.neural.optimizer import FusedOptimizer
from neurosite.models.neural.recipes.supervised import TrainingContext
from neurosite.models.neural.trainer import TrainingStage
from neurosite.models.row_span import InputSize, InputSpace
from neurosite.support.arrays import Floats

MAX_EPOCHS = 30
BATCH_SIZE = 96
LEARNING_RATE = 6e-4
PLATEAU_TOLERANCE = 0.01


def encode_scans(
    space: InputSpace, training: TrainingContext, width: int, epochs: int
) -> tuple[Floats, float]:
    """Return each training scan's code, and the fraction of edge variance that they explain."""
    # Centring only shifts the two biases, and spares the epochs that learning the mean would take.
    rows = to_tensor(space.coordinates - space.coordinates.mean(axis=0), training.inputs.device)
    size = InputSize(space.width, space.full_width)
    encoder, decoder = (
        nn.Sequential(build_input_layer(size, width), nn.Tanh()),
        build_reconstruction_layer(width, size),
    )
    autoencoder = nn.Sequential(encoder, decoder).to(rows.device)
    optimizer = FusedOptimizer(autoencoder, LEARNING_RATE)

    def step(batch: Tensor) -> dict[str, Tensor]:
        loss = compute_squared_error(autoencoder(batch), batch)
        optimizer.step(loss)
        return {"site autoencoder": loss / space.full_width}

    epochs = min(MAX_EPOCHS, epochs)
    training.trainer.run_stage(
        TrainingStage(
            autoencoder, epochs, BATCH_SIZE, lambda: (rows,), [step], False, PLATEAU_TOLERANCE
        )
    )
    with torch.no_grad():
        codes = encoder(rows)
        error = (decoder(codes) - rows).square().sum()
    return codes.cpu().numpy(), 1 - error.item() / max(rows.square().sum().item(), 1e-30)
