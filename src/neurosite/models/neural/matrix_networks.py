"""Published networks on whole matrices. Each is also an `encoder` for MS-AINN."""

from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

from neurosite.models.description import MIXUP_STEP, ModelDescription
from neurosite.models.neural.msainn import CNN1D
from neurosite.models.settings import BOOLEAN, declare_setting, estimator_dataclass

if TYPE_CHECKING:
    from torch import nn

    from neurosite.models.neural.architectures.base import NeuralNetwork
    from neurosite.models.neural.recipes.supervised import TrainingContext


@estimator_dataclass
class MatrixNetwork(CNN1D):
    """Trains briefly, on centred edges, and averages the weights of its last epochs."""

    epochs: int = 10
    batch_size: int | None = 16
    averaging: float = 0.7
    mixup: bool = declare_setting(
        False, BOOLEAN, "Mix the participants of each batch, and their outcomes, in pairs"
    )

    def build_description(self, site_count: int) -> ModelDescription:
        description = super().build_description(site_count)
        return replace(description, kind=description.encoder).add_steps({MIXUP_STEP: self.mixup})

    def _train_network(self, network: "NeuralNetwork", training: "TrainingContext") -> None:
        training.train_supervised(
            network, self.epochs, training.build_optimizer(network), mixup=self.mixup
        )


@estimator_dataclass
class BrainNetworkTransformer(MatrixNetwork):
    """Kan et al. 2022: two transformer layers over a matrix's rows, pooled into clusters."""

    name: ClassVar[str] = "bnt"
    encoder: "str | nn.Module" = "bnt"
    mixup: bool = True


@estimator_dataclass
class BrainNetCNN(MatrixNetwork):
    """Kawahara et al. 2017: edge-to-edge, edge-to-node and node-to-graph filters."""

    name: ClassVar[str] = "brainnetcnn"
    encoder: "str | nn.Module" = "brainnetcnn"


@estimator_dataclass
class RowTransformer(MatrixNetwork):
    """After Wang et al. 2021: two layers of self-attention over a matrix's rows."""

    name: ClassVar[str] = "transformer"
    encoder: "str | nn.Module" = "transformer"
