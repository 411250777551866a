"""The Mixup paper's two autoencoders, and the autoencoders that the papers compare with."""

from functools import partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.features.edges import count_edges
from neurosite.features.scan_features import Feature
from neurosite.models.description import MIXUP_STEP, ModelDescription
from neurosite.models.edge_selection import correlate_with_target, find_top_indices
from neurosite.models.inputs import InputSpec
from neurosite.models.neural.augmentation import (
    compute_eros_similarity,
    find_same_class_neighbors,
    select_extreme_edges,
)
from neurosite.models.neural.base import CC200_EDGE_COUNT, NetworkClassifier, scale_hidden_width
from neurosite.models.row_span import InputSize
from neurosite.models.settings import (
    FRACTION_BELOW_ONE,
    NON_NEGATIVE_INTEGER,
    NON_NEGATIVE_NUMBER,
    OPEN_UNIT_INTERVAL,
    POSITIVE_FRACTION,
    POSITIVE_INTEGER,
    POSITIVE_NUMBER,
    build_choice_constraint,
    declare_setting,
    estimator_dataclass,
)
from neurosite.support.arrays import Floats, Indices

if TYPE_CHECKING:
    from neurosite.models.neural.architectures.base import NeuralNetwork
    from neurosite.models.neural.optimizer import FusedOptimizer
    from neurosite.models.neural.recipes.supervised import TrainingContext
    from neurosite.models.neural.trainer import EpochSampler


@estimator_dataclass
class MaskedAutoencoder(NetworkClassifier):
    """A network on the edges of highest and lowest mean, with Mixup to double its training set."""

    cc200_hidden_widths: ClassVar[tuple[int, ...]]

    edge_share: float = declare_setting(
        0.5, POSITIVE_FRACTION, "Fraction of edges kept, half from each extreme"
    )
    augmentation: str = declare_setting(
        "neighbours", build_choice_constraint("neighbours", "random", "off"), "Mixup's pairs"
    )
    mixup_alpha: float = declare_setting(0.4, POSITIVE_NUMBER, "Mixing weights are Beta(a, a)")
    neighbours: int = declare_setting(
        5, POSITIVE_INTEGER, "Nearest participants of the same class to mix with"
    )
    eigenvectors: int = declare_setting(
        2, POSITIVE_INTEGER, "Leading eigenvectors that EROS compares"
    )

    def get_inputs(self) -> InputSpec:
        if self.augmentation != "neighbours":
            return super().get_inputs()
        return super().get_inputs() | InputSpec((Feature("eigenvectors", self.eigenvectors),))

    def build_description(self, site_count: int) -> ModelDescription:
        return (
            super()
            .build_description(site_count)
            .add_steps({MIXUP_STEP: self.augmentation != "off"})
        )

    def _select_edges(self, edges: Floats, sample: SubjectMetadata) -> Indices:
        return np.concatenate(
            [
                view.start + np.sort(select_extreme_edges(edges[:, view], self.edge_share))
                for view in self.layout_.view_slices
            ]
        )

    def find_neighbors(self, X: Floats, sample: SubjectMetadata) -> Indices:
        views = (
            X[:, columns] for columns in self.layout_.block_slices[self.get_inputs().features[1]]
        )
        similarity = np.sum(
            [
                compute_eros_similarity(view.reshape(len(X), self.eigenvectors, -1))
                for view in views
            ],
            axis=0,
        )
        strata = sample.target.assign_strata(sample.y, sample.site)
        return find_same_class_neighbors(similarity, strata, self.neighbours)

    def _build_epoch_sampler(self, training: "TrainingContext") -> "EpochSampler":
        from neurosite.models.neural.recipes.joint import build_mixup_sampler

        if self.augmentation == "off":
            return training.get_tensors
        neighbors = None
        if self.augmentation == "neighbours":
            with training.trainer.generator_lease.release_temporarily():
                neighbors = self.find_neighbors(training.X, training.sample)
        return build_mixup_sampler(training, neighbors, self.mixup_alpha)

    def _build_optimizer(
        self, network: "NeuralNetwork", training: "TrainingContext"
    ) -> "FusedOptimizer":
        return training.build_optimizer(network)

    def _train_network(self, network: "NeuralNetwork", training: "TrainingContext") -> None:
        from neurosite.models.neural.recipes.joint import train_jointly

        sampler = self._build_epoch_sampler(training)
        optimizer = self._build_optimizer(network, training)
        train_jointly(network, training, self.epochs, optimizer, sampler)

    def compute_hidden_widths(self, column_count: int) -> list[int]:
        return [scale_hidden_width(width, column_count) for width in self.cc200_hidden_widths]

    @property
    def edge_fraction(self) -> float:  # type: ignore[override]
        return self.edge_share

    @property
    def rows_per_subject(self) -> int:  # type: ignore[override]
        return 1 if self.augmentation == "off" else 2

    def _estimate_weight_count(self, input_width: int, region_counts: tuple[int, ...]) -> int:
        code_width, *head_widths = self.compute_hidden_widths(
            int(sum(map(count_edges, region_counts)) * self.edge_share)
        )
        return code_width * (2 * input_width + sum(head_widths))


@estimator_dataclass
class SparseAutoencoder(MaskedAutoencoder):
    """Mixup with a sparse autoencoder (the paper's B.1), whose code feeds the classifier.

    It minimises Huber loss + sparsity * L1(code) + classification_weight * cross-entropy.
    """

    name: ClassVar[str] = "sae"
    description: ClassVar[str] = "a sparse autoencoder whose code feeds a classifier (Han et al.)"
    cc200_hidden_widths: ClassVar = (4975, 2000)

    connectome: str = "spearman"
    epochs: int = 10
    batch_size: int | None = None
    learning_rate: float | None = None
    dropout: float = declare_setting(
        0.5, FRACTION_BELOW_ONE, "Fraction of units dropped in training"
    )
    sparsity: float = declare_setting(
        1e-3, NON_NEGATIVE_NUMBER, "Weight of the L1 penalty on the code"
    )
    classification_weight: float = declare_setting(
        100.0, POSITIVE_NUMBER, "Weight of the cross-entropy"
    )

    def _build_network(self, size: InputSize) -> "NeuralNetwork":
        from neurosite.models.neural.architectures.mixup_autoencoders import SparseNetwork

        widths, output_count = (
            self.compute_hidden_widths(size.full_width),
            self.target_.output_count,
        )
        return SparseNetwork(
            size, widths, output_count, self.dropout, self.sparsity, self.classification_weight
        )


@estimator_dataclass
class VariationalAutoencoder(MaskedAutoencoder):
    """Mixup with a variational autoencoder (B.2), whose reconstruction feeds the classifier.

    It minimises half the squared error + kl_weight * KL + classification_weight * cross-entropy.
    """

    name: ClassVar[str] = "vae"
    description: ClassVar[str] = "a variational autoencoder and a classifier (Han et al.)"
    cc200_hidden_widths: ClassVar = (4975, 2000)

    connectome: str = "spearman"
    epochs: int = 10
    batch_size: int | None = None
    learning_rate: float | None = None
    averaging: float = 0.6
    latent_width: int = declare_setting(
        512, POSITIVE_INTEGER, "Width of the mean and of the log-variance"
    )
    kl_weight: float = declare_setting(
        0.01, NON_NEGATIVE_NUMBER, "Weight of the KL divergence from the prior"
    )
    classification_weight: float = declare_setting(
        100.0, POSITIVE_NUMBER, "Weight of the cross-entropy"
    )

    def _build_network(self, size: InputSize) -> "NeuralNetwork":
        from neurosite.models.neural.architectures.mixup_autoencoders import VariationalNetwork

        widths, output_count = (
            self.compute_hidden_widths(size.full_width),
            self.target_.output_count,
        )
        return VariationalNetwork(
            size,
            widths,
            output_count,
            self.latent_width,
            self.kl_weight,
            self.classification_weight,
        )


@estimator_dataclass
class DiagNet(MaskedAutoencoder):
    """ASD-DiagNet (Eslami et al. 2019): a tied autoencoder and one linear output."""

    name: ClassVar[str] = "diagnet"
    description: ClassVar[str] = "ASD-DiagNet (Eslami et al. 2019)"
    cc200_hidden_widths: ClassVar = (4975,)

    epochs: int = 25
    batch_size: int | None = 8
    weight_decay: float = 0.0
    mixup_alpha: float = 1.0
    momentum: float = declare_setting(0.9, FRACTION_BELOW_ONE, "Momentum of SGD")
    final_share: float = declare_setting(
        0.2, FRACTION_BELOW_ONE, "Fraction of epochs, at the end, on the class loss alone"
    )

    def _build_network(self, size: InputSize) -> "NeuralNetwork":
        from neurosite.models.neural.architectures.baseline_autoencoders import TiedNetwork

        return TiedNetwork(
            size, self.compute_hidden_widths(size.full_width)[0], *self.target_.score_shape
        )

    def _train_network(self, network: "NeuralNetwork", training: "TrainingContext") -> None:
        from neurosite.models.neural.recipes.joint import train_jointly

        sampler, final_epoch_count = (
            self._build_epoch_sampler(training),
            int(self.epochs * self.final_share),
        )
        build_sgd = partial(training.build_optimizer, network, momentum=self.momentum)
        train_jointly(network, training, self.epochs - final_epoch_count, build_sgd(), sampler)
        training.train_supervised(network, final_epoch_count, build_sgd(), sampler)


@estimator_dataclass
class FScoreAutoencoder(DiagNet):
    """After Zhang et al. 2022: ASD-DiagNet's network on the edges with the highest F-scores."""

    name: ClassVar[str] = "fscore-ae"
    description: ClassVar[str] = (
        "an autoencoder and a classifier after a choice of edges by F-score (Zhang et al. 2022)"
    )

    edge_share: float = declare_setting(0.25, POSITIVE_FRACTION, "Fraction of edges kept")
    augmentation: str = "off"
    centre: bool = True
    epochs: int = 10

    def _select_edges(self, edges: Floats, sample: SubjectMetadata) -> Indices:
        """Rank edges by squared correlation, which is monotonic in the F statistic."""
        r_squared = np.square(correlate_with_target(edges, sample)).sum(axis=0)
        return find_top_indices(r_squared, self.edge_share * len(r_squared))


@estimator_dataclass
class SAENet(MaskedAutoencoder):
    """ASD-SAENet (Almuqhim and Saeed 2021): a KL-sparse autoencoder and a deep linear head."""

    name: ClassVar[str] = "saenet"
    description: ClassVar[str] = "ASD-SAENet (Almuqhim and Saeed 2021)"
    cc200_hidden_widths: ClassVar = (4975, 2487, 500)

    epochs: int = 25
    batch_size: int | None = 16
    learning_rate: float | None = 1e-3
    augmentation: str = "off"
    centre: bool = True  # uncentred, it stays at chance on scans that keep their global signal
    sparsity: float = declare_setting(
        2.0, NON_NEGATIVE_NUMBER, "Weight of the KL penalty on the code"
    )
    sparsity_target: float = declare_setting(
        0.05, OPEN_UNIT_INTERVAL, "Target mean activation of the KL penalty"
    )
    head_weight_decay: float = declare_setting(0.1, NON_NEGATIVE_NUMBER, "L2 penalty of the head")

    def _build_network(self, size: InputSize) -> "NeuralNetwork":
        from neurosite.models.neural.architectures.baseline_autoencoders import KLSparseNetwork

        widths, output_count = (
            self.compute_hidden_widths(size.full_width),
            self.target_.output_count,
        )
        return KLSparseNetwork(size, widths, output_count, self.sparsity, self.sparsity_target)

    def _build_optimizer(
        self, network: "NeuralNetwork", training: "TrainingContext"
    ) -> "FusedOptimizer":
        head = [network.get_submodule("body.2"), network.output]
        return training.build_optimizer(
            network, weight_decay_overrides=dict.fromkeys(head, self.head_weight_decay)
        )


@estimator_dataclass
class Heinsfeld(NetworkClassifier):
    """Heinsfeld et al. 2018: a perceptron that two denoising autoencoders initialise."""

    name: ClassVar[str] = "heinsfeld"
    description: ClassVar[str] = (
        "a perceptron initialised by denoising autoencoders (Heinsfeld et al. 2018)"
    )

    learning_rate: float | None = 5e-4
    weight_decay: float = 0.0
    patience: int | None = 30
    stopping_metric: str = "auc"
    momentum: float = declare_setting(0.9, FRACTION_BELOW_ONE, "Momentum of SGD")
    pretraining_epochs: int = declare_setting(
        20, NON_NEGATIVE_INTEGER, "Epochs of each autoencoder, up to epochs"
    )

    def compute_hidden_widths(self, column_count: int) -> list[int]:
        return [scale_hidden_width(width, column_count, CC200_EDGE_COUNT) for width in (1000, 600)]

    def _estimate_weight_count(self, input_width: int, region_counts: tuple[int, ...]) -> int:
        first_width, second_width = self.compute_hidden_widths(sum(map(count_edges, region_counts)))
        return first_width * (input_width + second_width)

    def _build_network(self, size: InputSize) -> "NeuralNetwork":
        from neurosite.models.neural.architectures.baseline_autoencoders import DenoisingNetwork

        return DenoisingNetwork(
            size, self.compute_hidden_widths(size.full_width), self.target_.output_count
        )

    def _train_network(self, network: "NeuralNetwork", training: "TrainingContext") -> None:
        from neurosite.models.neural.recipes.denoising import pretrain_layers

        pretrain_layers(network, training, min(self.pretraining_epochs, self.epochs))
        training.train_supervised(
            network, self.epochs, training.build_optimizer(network, momentum=self.momentum)
        )
