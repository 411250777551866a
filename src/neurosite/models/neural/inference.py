"""Export a trained network as arrays, and predict from them."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from neurosite.models.neural.architectures.base import NeuralNetwork
from neurosite.models.neural.devices import to_tensor
from neurosite.models.row_span import InputSpace
from neurosite.support.arrays import Floats
from neurosite.targets import Target


def export_weights(network: NeuralNetwork) -> dict[str, np.ndarray]:
    """Return the weights that prediction needs, by state-dict key."""
    return {
        name: value.cpu().numpy()
        for name, value in network.state_dict().items()
        if name.startswith(("body.", "output."))
    }


def expand_first_layer(weights: dict[str, np.ndarray], space: InputSpace) -> dict[str, np.ndarray]:
    """Return `weights` with the projection onto `space` folded into the first layer."""
    if space.width != space.full_width:
        first_key = next(name for name in weights if name.endswith("weight"))
        weights[first_key] = space.expand_weights(weights[first_key])
    return weights


class FittedNetwork:
    """A network on the CPU that shares memory with exported weights."""

    def __init__(
        self, build: Callable[[], NeuralNetwork], weights: Mapping[str, np.ndarray], target: Target
    ) -> None:
        with torch.device("meta"):
            self.network, self.target = build().eval(), target
        for name, value in weights.items():
            path, _, attribute = name.rpartition(".")
            layer, tensor = self.network.get_submodule(path), to_tensor(value)
            if isinstance(getattr(layer, attribute), nn.Parameter):
                tensor = nn.Parameter(tensor, requires_grad=False)
            setattr(layer, attribute, tensor)

    def _score_batch(self, edges: Tensor) -> Tensor:
        return self.target.outputs_to_scores(self.network(self.network.arrange_inputs(edges)))

    @torch.no_grad()
    def compute_scores(self, edges: Floats) -> Floats:
        return self._apply_in_batches(self._score_batch, edges)

    @torch.no_grad()
    def compute_embedding(self, edges: Floats) -> Floats | None:
        if isinstance(self.network.output, nn.Identity):
            return None
        return self._apply_in_batches(
            lambda rows: self.network.body(self.network.arrange_inputs(rows)), edges
        )

    def _apply_in_batches(self, function: Callable[[Tensor], Tensor], edges: Floats) -> Floats:
        """Apply `function` to batches padded to one size, so rounding is independent of them."""
        outputs, size = [], self.network.inference_batch_size
        for start in range(0, len(edges), size):
            rows = edges[start : start + size]
            padded = np.pad(rows, ((0, size - len(rows)), (0, 0)))
            outputs.append(function(to_tensor(padded)).numpy()[: len(rows)])
        return np.concatenate(outputs)
