"""The training loop that all networks share."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from neurosite.models.base import build_divergence_error
from neurosite.models.neural.devices import GeneratorLease
from neurosite.models.neural.replay import ReplayedStep, TrainingStep, can_replay

STEPS_PER_LEASE = 8
# Called once per epoch, so that augmentation is resampled.
EpochSampler = Callable[[], tuple[Tensor, ...]]


@dataclass(frozen=True)
class TrainingStage:
    """A sequence of epochs, in which each of `step_functions` makes one pass over the rows.

    With `plateau_tolerance`, the stage ends when its loss falls by less than that fraction of the
    first epoch's loss, and restores the weights of the lowest loss. If `is_supervised`, it runs the
    epoch callback, and stops early if there is a validation split.
    """

    module: nn.Module
    epoch_count: int
    batch_size: int
    sample_epoch: EpochSampler
    step_functions: Sequence[TrainingStep]
    is_supervised: bool = True
    plateau_tolerance: float | None = None


def compute_batch_sizes(row_count: int, batch_size: int) -> list[int]:
    """Return the batch sizes. A last batch of 1, or under half of `batch_size`, is merged."""
    batch_count, remainder = divmod(row_count, batch_size)
    if batch_count and remainder < max(batch_size / 2, 2):
        return [batch_size] * (batch_count - 1) + [batch_size + remainder]
    return [batch_size] * batch_count + [remainder]


class EarlyStopping:
    """Tracks the weights of the lowest loss, and the epochs since it last improved."""

    def __init__(self, module: nn.Module, patience: int, min_improvement: float = 0.0) -> None:
        self.module, self.patience, self.min_improvement = module, patience, min_improvement
        self.best_loss, self.initial_loss, self.stale_epoch_count = math.inf, 0.0, 0
        self.weights: dict[str, Tensor] = {}

    def should_stop(self, loss: float) -> bool:
        self.initial_loss = self.initial_loss or loss
        self.stale_epoch_count = (
            0
            if loss < self.best_loss - self.min_improvement * self.initial_loss
            else self.stale_epoch_count + 1
        )
        if loss < self.best_loss:
            self.best_loss = loss
            self.weights = {name: w.clone() for name, w in self.module.state_dict().items()}
        return self.stale_epoch_count >= self.patience


class WeightAverager:
    """Keeps the running mean of a module's weights over epochs."""

    def __init__(self, module: nn.Module) -> None:
        self.module, self.epoch_count = module, 0
        self.weights: dict[str, Tensor] = {}

    def update_average(self) -> None:
        self.epoch_count += 1
        for name, weight in self.module.state_dict().items():
            if self.epoch_count > 1 and weight.is_floating_point():
                self.weights[name].lerp_(weight, 1 / self.epoch_count)
            else:
                self.weights[name] = weight.clone()


@dataclass
class Trainer:
    """Runs training stages, and records the mean of each loss in each epoch."""

    model_name: str
    rng: np.random.Generator
    generator_lease: GeneratorLease
    patience: int | None = None
    averaging_fraction: float = 0.0  # the final fraction of a supervised stage that is averaged
    loss_curves: dict[str, list[float]] = field(default_factory=dict)
    compute_validation_loss: Callable[[], float] | None = None
    on_epoch_end: Callable[[], None] | None = None

    def run_stage(self, stage: TrainingStage) -> None:
        steps = [
            ReplayedStep(step, use_graphs=can_replay(stage.module)) for step in stage.step_functions
        ]
        with ExitStack() as stack:
            self._run_epochs(stage, [stack.enter_context(closing(step)) for step in steps])

    def _run_epochs(self, stage: TrainingStage, steps: Sequence[ReplayedStep]) -> None:
        validation_loss = self.compute_validation_loss if stage.is_supervised else None
        stopper = None
        if stage.plateau_tolerance is not None:
            stopper = EarlyStopping(stage.module, 1, stage.plateau_tolerance)
        elif validation_loss and self.patience:
            stopper = EarlyStopping(stage.module, self.patience)

        averaged_epoch_count = (
            int(stage.epoch_count * self.averaging_fraction)
            if stage.is_supervised and not stopper
            else 0
        )
        averager = WeightAverager(stage.module)

        for epoch in range(stage.epoch_count):
            stage.module.train()
            rows = stage.sample_epoch()
            losses: dict[str, float] = {}
            for step in steps:
                losses |= self._run_pass(step, rows, stage.batch_size)
            stage.module.eval()
            if validation_loss:
                losses["validation"] = validation_loss()
            for name, loss in losses.items():
                if not math.isfinite(loss):
                    raise build_divergence_error(self.model_name, f"its {name} loss became {loss}")
                self.loss_curves.setdefault(name, []).append(loss)
            if stage.is_supervised and self.on_epoch_end:
                self.on_epoch_end()
            if epoch >= stage.epoch_count - averaged_epoch_count:
                averager.update_average()
            if stopper and stopper.should_stop(losses.get("validation", sum(losses.values()))):
                break
        if final_weights := (stopper or averager).weights:
            stage.module.load_state_dict(final_weights)

    def _run_pass(
        self, step: ReplayedStep, rows: tuple[Tensor, ...], batch_size: int
    ) -> dict[str, float]:
        order = torch.from_numpy(self.rng.permutation(len(rows[0]))).to(rows[0].device)
        batches = order.split(compute_batch_sizes(len(order), batch_size))
        step.start_pass(rows)
        for start in range(0, len(batches), STEPS_PER_LEASE):
            for batch in batches[start : start + STEPS_PER_LEASE]:
                step(batch)
            self.generator_lease.yield_to_waiters()
        return {name: total / len(batches) for name, total in step.get_loss_totals().items()}
