"""An autoencoder and a classifier that train together, on rows that Mixup doubles."""

import torch
from torch import Tensor

from neurosite.models.neural.architectures.base import NeuralNetwork
from neurosite.models.neural.augmentation import sample_mixup_pairs
from neurosite.models.neural.devices import to_tensor
from neurosite.models.neural.optimizer import FusedOptimizer
from neurosite.models.neural.recipes.supervised import TrainingContext
from neurosite.models.neural.trainer import EpochSampler, TrainingStage
from neurosite.support.arrays import Indices


def build_mixup_sampler(
    training: TrainingContext, neighbors: Indices | None, alpha: float
) -> EpochSampler:
    """Return a sampler of every subject plus one new mixture for each.

    A mixture takes the class of its heavier component, or the interpolated continuous target.
    """
    inputs, y = training.get_tensors()

    def sample_epoch() -> tuple[Tensor, ...]:
        pairs = sample_mixup_pairs(len(y), neighbors, alpha, training.trainer.rng)
        partners, weights, label_rows = (to_tensor(values, inputs.device) for values in pairs)
        mixtures = torch.lerp(inputs[partners], inputs, weights[:, None])
        mixed_y = torch.lerp(y[partners], y, weights) if y.is_floating_point() else y[label_rows]
        return torch.cat([inputs, mixtures]), torch.cat([y, mixed_y])

    return sample_epoch


def train_jointly(
    network: NeuralNetwork,
    training: TrainingContext,
    epochs: int,
    optimizer: FusedOptimizer,
    sampler: EpochSampler,
) -> None:
    def step(inputs: Tensor, y: Tensor) -> dict[str, Tensor]:
        autoencoder_loss, hidden = network.run_autoencoder(inputs)
        class_loss = training.sample.target.compute_loss(network.output(hidden), y)
        optimizer.step(autoencoder_loss + network.classification_weight * class_loss)
        return {"autoencoder": autoencoder_loss, training.sample.target.task: class_loss}

    training.trainer.run_stage(
        TrainingStage(network, epochs, training.hyperparameters.batch_size, sampler, [step])
    )
