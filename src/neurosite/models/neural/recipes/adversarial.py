"""Training an encoder against a regressor of site features."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.models.linear.deconfounding import center_within_sites
from neurosite.models.neural.architectures.base import NeuralNetwork
from neurosite.models.neural.devices import to_tensor
from neurosite.models.neural.layers import ScaledLinear
from neurosite.models.neural.losses import GradientBalancer, compute_adversarial_loss
from neurosite.models.neural.optimizer import FusedOptimizer
from neurosite.models.neural.recipes.supervised import TrainingContext
from neurosite.models.neural.replay import TrainingStep
from neurosite.models.neural.trainer import TrainingStage
from neurosite.support.arrays import Floats, Indices

# Relative to the default initialization, at which L_R is mostly the regressor's noise and a small
# cohort finishes training before the adversary has an effect. Chosen empirically.
REGRESSOR_INIT_SCALE = 0.2
PUBLISHED_ALPHA = 0.006
# A lagging regressor rewards any change of the code, not the removal of site. Chosen empirically.
MIN_REGRESSOR_LEARNING_RATE = 3e-3
# The gradient ratio without confounding, and its rise with (R squared)^2. Chosen empirically.
BASE_GRADIENT_RATIO, CONFOUNDING_GAIN = 0.5, 16


def compute_gradient_ratio(sample: SubjectMetadata, alpha: float) -> float:
    """Return the norm of the adversary's gradient on the code, relative to the outcome's.

    It rises with the outcome variance that site explains, because the outcome's gradient then also
    encodes site.
    """
    y_encoded = sample.target.encode_linear(sample.y).reshape(len(sample), -1)
    degrees_of_freedom = max(len(sample) - sample.site_indicators.shape[1], 1)
    residuals = center_within_sites(y_encoded, sample.site_indicators)
    within_variance = np.square(residuals).sum() / degrees_of_freedom
    r_squared = max(1 - within_variance / y_encoded.var(axis=0, ddof=1).sum(), 0)  # adjusted
    return float(alpha / PUBLISHED_ALPHA * (BASE_GRADIENT_RATIO + CONFOUNDING_GAIN * r_squared**2))


class AdversarialSteps:
    """MS-AINN's two updates, each of which changes only its own parameters.

    `features` has a row for each site. With `balance_gradients`, L_R is rescaled in each step so
    that the two gradients on the code have the ratio `gradient_ratio`.
    """

    def __init__(
        self,
        network: NeuralNetwork,
        training: TrainingContext,
        features: Floats,
        alpha: float,
        reduction: str,
        *,
        balance_gradients: bool = False,
    ) -> None:
        self.network, self.training = network, training
        self.alpha, self.reduction = alpha, reduction
        self.gradient_ratio = (
            compute_gradient_ratio(training.sample, alpha) if balance_gradients else None
        )
        device, width = training.inputs.device, network.output.get_parameter("weight").shape[1]
        self.site_features = to_tensor(features, device)
        fan_in = int(width / REGRESSOR_INIT_SCALE**2)
        self.regressor = ScaledLinear(width, features.shape[1], fan_in).to(device)
        rate, decay = training.hyperparameters.learning_rate, training.hyperparameters.weight_decay
        rate = max(rate, balance_gradients * MIN_REGRESSOR_LEARNING_RATE)
        self.regressor_optimizer = FusedOptimizer(self.regressor, rate, decay)
        self.encoder_optimizer = training.build_optimizer(network)

    def _reduce_loss(self, mean_loss: Tensor, batch_size: int) -> Tensor:
        return mean_loss * batch_size if self.reduction == "sum" else mean_loss

    def update_regressor(self, code: Tensor, targets: Tensor) -> dict[str, Tensor]:
        loss = F.mse_loss(self.regressor(code.detach()), targets)
        self.regressor_optimizer.step(self._reduce_loss(loss, len(code)))
        return {"site regression": loss}

    def update_encoder(self, code: Tensor, y: Tensor, targets: Tensor) -> dict[str, Tensor]:
        class_code, site_code = (
            (code, code)
            if self.gradient_ratio is None
            else GradientBalancer.apply(code, self.gradient_ratio)
        )
        class_loss = self.training.sample.target.compute_loss(self.network.output(class_code), y)
        site_loss = F.mse_loss(self.regressor(site_code), targets)
        class_term, site_term = (
            self._reduce_loss(class_loss, len(code)),
            self._reduce_loss(site_loss, len(code)),
        )
        self.encoder_optimizer.step(
            compute_adversarial_loss(class_term, site_term, self.alpha)
            if self.gradient_ratio is None
            else class_term + site_term
        )
        return {self.training.sample.target.task: class_loss}

    def train_network(
        self, site_indices: Indices, epochs: int, *, alternate_per_batch: bool
    ) -> None:
        """Alternate the two updates in each batch, or else give each its own pass per epoch."""
        body, features = self.network.body, self.site_features

        def update_both(inputs: Tensor, y: Tensor, sites: Tensor) -> dict[str, Tensor]:
            code, targets = body(inputs), features.index_select(0, sites)
            return self.update_regressor(code, targets) | self.update_encoder(code, y, targets)

        def update_regressor_only(inputs: Tensor, _: Tensor, sites: Tensor) -> dict[str, Tensor]:
            with torch.no_grad():
                code = body(inputs)
            return self.update_regressor(code, features.index_select(0, sites))

        def update_encoder_only(inputs: Tensor, y: Tensor, sites: Tensor) -> dict[str, Tensor]:
            return self.update_encoder(body(inputs), y, features.index_select(0, sites))

        steps: list[TrainingStep] = (
            [update_both] if alternate_per_batch else [update_regressor_only, update_encoder_only]
        )
        tensors = *self.training.get_tensors(), to_tensor(site_indices, features.device)
        module = nn.ModuleList([self.network, self.regressor])
        batch_size = self.training.hyperparameters.batch_size
        self.training.trainer.run_stage(
            TrainingStage(module, epochs, batch_size, lambda: tensors, steps)
        )
