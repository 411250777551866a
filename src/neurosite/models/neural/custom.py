"""An estimator that wraps a user's PyTorch module."""

import sys
from dataclasses import field, replace
from typing import TYPE_CHECKING, ClassVar, TypeGuard

from neurosite.models.description import ModelDescription
from neurosite.models.neural.base import NetworkClassifier
from neurosite.models.row_span import InputSize
from neurosite.models.settings import (
    Settings,
    build_choice_constraint,
    declare_setting,
    estimator_dataclass,
)

if TYPE_CHECKING:
    from torch import nn

    from neurosite.models.neural.architectures.base import NeuralNetwork


def is_torch_module(value: object) -> "TypeGuard[nn.Module]":
    """Return whether `value` is a `torch.nn.Module`, without the slow import of PyTorch."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)


@estimator_dataclass
class TorchModel(NetworkClassifier):
    """Your own `torch.nn.Module`, trained by the same loop as our networks.

    Each fit trains a copy, from the weights that the module has now. It takes a batch of shape
    (subjects, edges), (subjects, regions, regions) or (subjects, 1, regions, regions). For each
    subject it returns a logit per class (or one for two classes), with no sigmoid or softmax, or
    one standardised number. Any other width is an embedding, to which a linear layer is added.

    Parameters
    ----------
    module : torch.nn.Module
        Results name the model after its class.

    Examples
    --------
    >>> from torch import nn
    >>> import neurosite as ns
    >>> class Linear(nn.Linear):
    ...     pass
    >>> model = ns.TorchModel(Linear(435, 1), epochs=3, connectome="log")
    >>> list(ns.evaluate(ns.simulate(), model, cv=2, jobs=1).metrics)
    ['Linear', 'confounds']
    """

    supports_row_span: ClassVar[bool] = False

    module: "nn.Module" = field(kw_only=False)
    module_input: str | None = declare_setting(
        None,
        build_choice_constraint("edges", "matrices", "images").allow_none(),
        "The shape of its input; none detects the one that it accepts",
    )

    @property
    def name(self) -> str:  # type: ignore[override]
        return type(self.module).__name__

    def build_description(self, site_count: int) -> ModelDescription:
        return replace(
            super().build_description(site_count),
            kind=f"a network supplied by the user ({self.name})",
        )

    def get_settings(self) -> Settings:
        return super().get_settings() | {"module": self.module}

    def _build_network(self, size: InputSize) -> "NeuralNetwork":
        from neurosite.models.neural.architectures.custom import UserNetwork

        region_counts, output_count = self.layout_.region_counts, self.target_.output_count
        return UserNetwork(
            self.module,
            self.module_input,
            size,
            region_counts,
            output_count,
            allow_direct_output=True,
        )

    def _estimate_weight_count(self, input_width: int, region_counts: tuple[int, ...]) -> int:
        from torch.nn.parameter import UninitializedParameter

        weights = self.module.parameters()
        return sum(w.numel() for w in weights if not isinstance(w, UninitializedParameter))
