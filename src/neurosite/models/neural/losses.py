"""Loss functions, summed over units and averaged over subjects unless stated otherwise."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from neurosite.targets import Target

MIN_SITE_LOSS = 1e-6


def compute_ranking_error(target: Target, outputs: Tensor, y: Tensor) -> Tensor:
    """Return the fraction of discordant pairs, which for two classes is 1 - AUC.

    A small multiple of the target's loss breaks the ties of a small validation set.
    """
    scores = target.outputs_to_scores(outputs)
    y_encoded = torch.as_tensor(target.encode_linear(y.cpu().numpy()), device=y.device)
    margins = (scores[:, None] - scores)[y_encoded[:, None] > y_encoded]
    return ((1 - margins.sign()) / 2).mean().nan_to_num() + 1e-4 * target.compute_loss(outputs, y)


def compute_adversarial_loss(class_loss: Tensor, site_loss: Tensor, alpha: float) -> Tensor:
    """Return equation 8 of MS-AINN, with `site_loss` clamped away from 0."""
    return class_loss + alpha / site_loss.clamp(min=MIN_SITE_LOSS)


class GradientBalancer(torch.autograd.Function):
    """Duplicates the code for the class loss and the site loss L_R, and balances their gradients.

    The encoder receives the gradient of equation 8, with L_R scaled so that the norm of its
    gradient is `ratio` times that of the class loss. This changes the gradient, so `torch.nn` has
    no equivalent.
    """

    @staticmethod
    def forward(ctx: Any, code: Tensor, ratio: float) -> tuple[Tensor, Tensor]:
        ctx.gradient_ratio = ratio
        return code.clone(), code.clone()

    @staticmethod
    def backward(ctx: Any, class_gradient: Tensor, site_gradient: Tensor) -> tuple[Tensor, None]:
        norm_ratio = class_gradient.norm() / site_gradient.norm().clamp(min=1e-20)
        return torch.addcmul(
            class_gradient, site_gradient, norm_ratio, value=-ctx.gradient_ratio
        ), None


def compute_squared_error(reconstruction: Tensor, target: Tensor) -> Tensor:
    return F.mse_loss(reconstruction, target, reduction="sum") / len(target)


def compute_huber_loss(reconstruction: Tensor, target: Tensor, *, is_rotated: bool) -> Tensor:
    """Return the Huber loss with delta 1.

    If `is_rotated`, return half the squared error, which is invariant to rotation and equals the
    Huber loss while each edge's residual is under 1.
    """
    if is_rotated:
        return compute_squared_error(reconstruction, target) / 2
    return F.huber_loss(reconstruction, target, reduction="sum") / len(target)


def compute_l1_penalty(code: Tensor) -> Tensor:
    return code.abs().sum() / len(code)


def compute_kl_sparsity(linear_outputs: Tensor, target: float) -> Tensor:
    """Return KL(`target` || each unit's mean sigmoid), averaged over units."""
    mean = torch.sigmoid(linear_outputs).mean(0).clamp(1e-6, 1 - 1e-6)
    return (
        target * (target / mean).log() + (1 - target) * ((1 - target) / (1 - mean)).log()
    ).mean()


def compute_negative_elbo(
    reconstruction: Tensor, target: Tensor, mean: Tensor, log_variance: Tensor, kl_weight: float
) -> Tensor:
    """Return -ELBO, up to a constant, for a unit Gaussian likelihood and an N(0, 1) prior."""
    divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum() / (2 * len(mean))
    return compute_squared_error(reconstruction, target) / 2 + kl_weight * divergence
