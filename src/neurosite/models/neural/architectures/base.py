"""The base class of all networks: a body and an output layer."""

from torch import Tensor, nn

from neurosite.models.neural.layers import ScaledLinear
from neurosite.models.row_span import InputSize


class NeuralNetwork(nn.Module):
    """Subclasses build `body` and `output`, which are all that prediction keeps."""

    body: nn.Module
    output: nn.Module
    classification_weight = 1.0  # relative to the loss of `run_autoencoder`
    inference_batch_size = 64

    def arrange_inputs(self, edges: Tensor) -> Tensor:
        """Return `edges` in the layout that `body` takes."""
        return edges

    def run_autoencoder(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return an autoencoder's reconstruction loss and its last hidden layer."""
        raise NotImplementedError

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.output(self.body(inputs))
        return outputs


def build_input_layer(size: InputSize, output_width: int) -> ScaledLinear:
    return ScaledLinear(size.width, output_width, size.full_width, size.step_scale)


def build_reconstruction_layer(input_width: int, size: InputSize) -> ScaledLinear:
    return ScaledLinear(input_width, size.width, input_width, size.step_scale)
