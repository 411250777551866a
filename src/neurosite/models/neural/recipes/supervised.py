"""The context that every recipe takes, and supervised training."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.models.neural.devices import to_tensor
from neurosite.models.neural.hyperparameters import Hyperparameters
from neurosite.models.neural.optimizer import FusedOptimizer
from neurosite.models.neural.trainer import EpochSampler, Trainer, TrainingStage
from neurosite.models.row_span import InputSpace
from neurosite.support.arrays import Floats


@dataclass(frozen=True)
class TrainingContext:
    """One training set, in the forms that recipes need, and the trainer that runs their stages."""

    X: Floats
    sample: SubjectMetadata
    space: InputSpace
    inputs: Tensor  # what the body takes, on the training device
    hyperparameters: Hyperparameters
    trainer: Trainer

    @cached_property
    def y(self) -> Tensor:
        return to_tensor(self.sample.y, self.inputs.device)

    def get_tensors(self) -> tuple[Tensor, ...]:
        return self.inputs, self.y

    def build_optimizer(
        self,
        module: nn.Module,
        momentum: float | None = None,
        weight_decay_overrides: Mapping[nn.Module, float] | None = None,
    ) -> FusedOptimizer:
        rate, decay = self.hyperparameters.learning_rate, self.hyperparameters.weight_decay
        return FusedOptimizer(
            module, rate, decay, momentum=momentum, weight_decay_overrides=weight_decay_overrides
        )

    def train_supervised(
        self,
        network: nn.Module,
        epochs: int,
        optimizer: FusedOptimizer,
        sampler: EpochSampler | None = None,
        *,
        mixup: bool = False,
    ) -> None:
        """Train on the target's loss. `mixup` mixes each row with the next by a uniform weight."""
        criterion = self.sample.target.compute_loss

        def step(inputs: Tensor, y: Tensor) -> dict[str, Tensor]:
            if mixup:
                weight = torch.rand((), device=inputs.device)
                outputs = network(torch.lerp(inputs, inputs.roll(1, 0), weight))
                loss = torch.lerp(criterion(outputs, y), criterion(outputs, y.roll(1, 0)), weight)
            else:
                loss = criterion(network(inputs), y)
            optimizer.step(loss)
            return {self.sample.target.task: loss}

        batch_size = self.hyperparameters.batch_size
        self.trainer.run_stage(
            TrainingStage(network, epochs, batch_size, sampler or self.get_tensors, [step])
        )
