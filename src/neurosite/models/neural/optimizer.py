"""Adam and SGD through the functional interface of `torch.optim`.

The classes of `torch.optim` run the same kernels, and are avoided for their side effects (PyTorch
2.13). `Adam(capturable=True)`, which a CUDA graph needs, warns in the eager steps before the
capture. `Adam.step` queries the CUDA stream even for a fit with `device="cpu"`. The first instance
imports the compiler, which takes 1.5 s of CPU time in each worker. Otherwise speed is similar: a
step here takes up to 16% less time, for the smallest networks.
"""

from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from neurosite.models.neural.layers import ScaledLinear


class FusedOptimizer:
    """Fused Adam for one module, or fused SGD if `momentum` is given."""

    def __init__(
        self,
        module: nn.Module,
        learning_rate: float,
        weight_decay: float = 0.0,
        *,
        momentum: float | None = None,
        weight_decay_overrides: Mapping[nn.Module, float] | None = None,
    ) -> None:
        self.parameters = [weight for weight in module.parameters() if weight.requires_grad]
        self.momentum = momentum
        # SGD commutes with the rotation into the row span, so only Adam's steps are scaled.
        scaled_layers = [layer for layer in module.modules() if isinstance(layer, ScaledLinear)]
        scales = {id(layer.weight): layer.step_scale for layer in scaled_layers if momentum is None}
        overrides = (weight_decay_overrides or {}).items()
        decays = {id(weight): decay for layer, decay in overrides for weight in layer.parameters()}
        self._parameter_groups: dict[tuple[float, float], list[int]] = defaultdict(list)
        for index, weight in enumerate(self.parameters):
            key = learning_rate * scales.get(id(weight), 1), decays.get(id(weight), weight_decay)
            self._parameter_groups[key].append(index)
        self._first_moments = [torch.zeros_like(weight) for weight in self.parameters]
        if momentum is None:
            self._second_moments = [torch.zeros_like(weight) for weight in self.parameters]
            self._step_counts = [weight.new_zeros(()) for weight in self.parameters]

    def step(self, loss: Tensor) -> None:
        """Update this module alone, so that two optimizers can share one autograd graph."""
        all_gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        with torch.no_grad():
            for (rate, decay), indices in self._parameter_groups.items():
                weights: list[Tensor] = [self.parameters[index] for index in indices]
                gradients = [all_gradients[index].contiguous() for index in indices]
                first_moments = [self._first_moments[index] for index in indices]
                if self.momentum is not None:
                    sgd(
                        weights, gradients, list(first_moments), fused=True, lr=rate,
                        weight_decay=decay, momentum=self.momentum, dampening=0, nesterov=False,
                        maximize=False,
                    )  # fmt: skip
                    continue
                second_moments = [self._second_moments[index] for index in indices]
                step_counts = [self._step_counts[index] for index in indices]
                adam(
                    weights, gradients, first_moments, second_moments, [], step_counts, fused=True,
                    lr=rate, eps=1e-8, weight_decay=decay, beta1=0.9, beta2=0.999, amsgrad=False,
                    maximize=False, capturable=loss.is_cuda,
                )  # fmt: skip
