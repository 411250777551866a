"""The few layers that `torch.nn` lacks, or computes at least a fifth more slowly.

Timings are CPU time on one core (AVX2, PyTorch 2.13), for 200 regions.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F


class ScaledLinear(nn.Linear):
    """A linear layer that is initialized as if it had `fan_in` inputs.

    `step_scale` multiplies Adam's learning rate for its weight. Adam moves every weight by about
    the same amount, so a layer with k times fewer weights needs sqrt(k) times larger steps.
    """

    def __init__(
        self, in_features: int, out_features: int, fan_in: int, step_scale: float = 1.0
    ) -> None:
        self.fan_in, self.step_scale = fan_in, step_scale
        super().__init__(in_features, out_features)

    def reset_parameters(self) -> None:
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -(self.fan_in**-0.5), self.fan_in**-0.5)


class InstanceNorm(nn.Module):
    """Instance normalization of a channels-last tensor: (subjects, positions..., channels)."""

    def forward(self, inputs: Tensor) -> Tensor:
        channels_first = inputs.flatten(1, -2).mT
        return F.group_norm(channels_first, inputs.shape[-1]).mT.reshape(inputs.shape)


class Dropout(nn.Dropout):
    """Dropout whose CPU mask takes 16 random bits for each unit, not a random double.

    A training step takes 33% less time than with `nn.Dropout` for `cnn2d`, and 12% for `cnn1d`.
    """

    _bit_generator: np.random.SFC64 | None = None

    def forward(self, inputs: Tensor) -> Tensor:
        if not (self.training and self.p and inputs.is_cpu):
            return super().forward(inputs)
        self._bit_generator = self._bit_generator or np.random.SFC64(int(torch.randint(2**62, ())))
        count = inputs.numel()
        draws = self._bit_generator.random_raw((count + 3) // 4).view(np.uint16)[:count]
        mask = (draws >= int(self.p * 2**16)).astype(np.float32)
        mask *= 1 / (1 - self.p)
        return inputs * torch.from_numpy(mask).view(inputs.shape)


class TiedLayers(torch.autograd.Function):
    """A tanh code, and its reconstruction by the transpose of the same weight.

    One product gives the weight's whole gradient, where autograd writes two and adds them. A
    training step of the autoencoder of `diagnet` takes 24% less time.
    """

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        code = F.linear(inputs, weight, bias).tanh()
        ctx.save_for_backward(inputs, weight, code)
        return code, code @ weight

    @staticmethod
    def backward(
        ctx: Any, code_gradient: Tensor, output_gradient: Tensor
    ) -> tuple[None, Tensor, Tensor]:
        inputs, weight, code = ctx.saved_tensors
        linear_gradient = (code_gradient + F.linear(output_gradient, weight)) * (1 - code * code)
        left, right = torch.cat([linear_gradient, code]), torch.cat([inputs, output_gradient])
        return None, left.T @ right, linear_gradient.sum(0)
