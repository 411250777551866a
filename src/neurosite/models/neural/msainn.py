"""MS-AINN, and its three encoders without the adversary."""

from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from neurosite.models.base import scale_by_max_abs
from neurosite.models.description import KERNEL_IMPORTANCE, PATTERN_IMPORTANCE, ModelDescription
from neurosite.models.neural import site_features
from neurosite.models.neural.base import NetworkClassifier
from neurosite.models.neural.custom import is_torch_module
from neurosite.models.neural.encoder_specs import CNN1D_KERNEL_COUNTS, ENCODER_SPECS, MLP_WIDTHS
from neurosite.models.neural.hyperparameters import resolve_batch_size
from neurosite.models.protocols.cost import FLOPS_PER_CORE, FitCost
from neurosite.models.row_span import InputSize, build_smallest_space
from neurosite.models.settings import (
    AUTO,
    BOOLEAN,
    FRACTION_BELOW_ONE,
    NON_NEGATIVE_NUMBER,
    POSITIVE_FRACTION,
    POSITIVE_INTEGER,
    POSITIVE_NUMBER,
    Constraint,
    build_choice_constraint,
    declare_setting,
    estimator_dataclass,
)
from neurosite.support.arrays import Floats, Indices

if TYPE_CHECKING:
    from torch import nn

    from neurosite.models.neural.architectures.base import NeuralNetwork
    from neurosite.models.neural.recipes.supervised import TrainingContext

ENCODER_CONSTRAINT = Constraint(
    f"{' | '.join(ENCODER_SPECS)}, or in Python a torch.nn.Module",
    lambda value: build_choice_constraint(*ENCODER_SPECS).is_valid(value) or is_torch_module(value),
)
INITIAL_SITE_VARIANCE = 0.002  # of site features, before gradient balancing; chosen empirically
SECOND_CONVOLUTION_KEY = "body.branches.{}.6.weight"  # of each view of the 1-D CNN


@estimator_dataclass
class CNN1D(NetworkClassifier):
    """MS-AINN's 1-D CNN alone: row kernels, then column kernels, over the correlation matrix.

    A `torch.nn.Module` given as `encoder` is copied for each fit. It maps a batch of shape
    (subjects, regions, regions), or (subjects, edges) with `encoder_input="edges"`, to
    (subjects, width).
    """

    name: ClassVar[str] = "cnn1d"

    encoder: "str | nn.Module" = declare_setting(
        "cnn1d", ENCODER_CONSTRAINT, "The network that learns the representation"
    )
    dense_width: int = declare_setting(
        96, POSITIVE_INTEGER, "Width of the last hidden layer, unless the encoder is mlp"
    )
    dropout: float = declare_setting(
        0.5, FRACTION_BELOW_ONE, "Fraction of units dropped in training"
    )
    learning_rate: float | str | None = declare_setting(
        "auto",
        (POSITIVE_NUMBER | AUTO).allow_none(),
        "Step size; none is 1e-4, or more for a small atlas; auto depends on the encoder",
    )
    centre: bool | str = declare_setting(
        "auto",
        BOOLEAN | AUTO,
        "Centre each edge, and give each view unit variance; auto: by encoder",
    )
    encoder_input: str = "matrices"

    @property
    def has_deep_encoder(self) -> bool:  # type: ignore[override]
        return isinstance(self.encoder, str) and ENCODER_SPECS[self.encoder].is_deep

    @property
    def requires_matrices(self) -> bool:  # type: ignore[override]
        if isinstance(self.encoder, str):
            return self.encoder != "mlp"
        return self.encoder_input == "matrices"

    @property
    def supports_row_span(self) -> bool:  # type: ignore[override]
        return bool(self.encoder == "mlp")

    def _has_adversary(self, site_count: int) -> bool:
        return False

    def build_description(self, site_count: int) -> ModelDescription:
        custom_description = f"the user's encoder {type(self.encoder).__name__}"
        encoder = (
            ENCODER_SPECS[self.encoder].description
            if isinstance(self.encoder, str)
            else custom_description
        )
        preposition = "with" if self._has_adversary(site_count) else "without"
        return replace(
            super().build_description(site_count),
            kind=f"{encoder} {preposition} the site adversary of MS-AINN (Lv et al. 2023)",
            importance=(KERNEL_IMPORTANCE if self.encoder == "cnn1d" else PATTERN_IMPORTANCE,),
            encoder=encoder,
            has_adversary=self._has_adversary(site_count),
        )

    def _build_network(self, size: InputSize) -> "NeuralNetwork":
        from neurosite.models.neural.architectures import custom, encoders

        region_counts, output_count = self.layout_.region_counts, self.target_.output_count
        if not isinstance(self.encoder, str):
            return custom.UserNetwork(
                self.encoder, self.encoder_input, size, region_counts, output_count
            )
        if self.encoder == "mlp":
            return encoders.Perceptron(size, MLP_WIDTHS, output_count, self.dropout)
        return encoders.build_matrix_network(
            self.encoder, region_counts, self.dense_width, output_count, self.dropout
        )

    def _estimate_weight_count(self, input_width: int, region_counts: tuple[int, ...]) -> int:
        if self.encoder == "mlp":
            return (input_width + MLP_WIDTHS[1]) * MLP_WIDTHS[0]
        return sum(
            map(
                ENCODER_SPECS.get(str(self.encoder), ENCODER_SPECS["cnn1d"]).estimate_weight_count,
                region_counts,
            )
        )

    def estimate_cost(self, subject_count: int, region_counts: tuple[int, ...]) -> FitCost:
        base_cost, cell_count = (
            super().estimate_cost(subject_count, region_counts),
            sum(count**2 for count in region_counts),
        )
        encoder = ENCODER_SPECS.get(str(self.encoder), ENCODER_SPECS["cnn1d"])
        return FitCost(
            base_cost.seconds
            + self.epochs * subject_count * cell_count * encoder.flops_per_cell / FLOPS_PER_CORE,
            base_cost.memory_bytes
            + resolve_batch_size(self, subject_count) * cell_count * encoder.bytes_per_cell,
        )

    def region_importance(self, edge_importance: Floats) -> Floats:
        """Return, for the 1-D CNN, the second convolution's mean absolute weight, as published.

        Parameters
        ----------
        edge_importance : ndarray of shape (edges,)
            Used only if the encoder is not the 1-D CNN.

        Returns
        -------
        ndarray of shape (regions,)
        """
        if self.encoder != "cnn1d":
            return super().region_importance(edge_importance)
        row_kernel_count, column_kernel_count = CNN1D_KERNEL_COUNTS
        weight_keys = (
            SECOND_CONVOLUTION_KEY.format(view) for view in range(len(self.layout_.region_counts))
        )
        kernels = (
            self.weights_[key].reshape(column_kernel_count, -1, row_kernel_count)
            for key in weight_keys
        )
        return np.concatenate(
            [scale_by_max_abs(np.abs(view).mean(axis=(0, 2))) for view in kernels]
        )


@estimator_dataclass
class MLP(CNN1D):
    """MS-AINN's perceptron alone: edges -> 512 -> 256."""

    name: ClassVar[str] = "mlp"
    encoder: "str | nn.Module" = "mlp"


@estimator_dataclass
class CNN2D(CNN1D):
    """MS-AINN's 2-D CNN alone: 32 kernels of 5 × 5, then 64 of 2 × 2."""

    name: ClassVar[str] = "cnn2d"
    encoder: "str | nn.Module" = "cnn2d"


@estimator_dataclass
class MSAINN(CNN1D):
    """MS-AINN: a 1-D CNN trained against a regressor that tries to recover the site.

    The regressor minimises L_R, its squared error on the site's features. In turn, the encoder
    and classifier minimise `cross-entropy + alpha / L_R`.
    """

    name: ClassVar[str] = "msainn"

    alpha: float = declare_setting(0.006, NON_NEGATIVE_NUMBER, "Weight of the adversary")
    autoencoder_width: int | None = declare_setting(
        512,
        POSITIVE_INTEGER.allow_none(),
        "Width of the code that describes sites; none pools raw edges",
    )
    site_feature_share: float = declare_setting(
        0.3, POSITIVE_FRACTION, "Fraction of the code that the phenotype vote retains"
    )
    site_feature_variance: float | str | None = declare_setting(
        "auto",
        (POSITIVE_NUMBER | AUTO).allow_none(),
        "Scale of L_R; auto balances the two losses in each step, and none disables scaling",
    )
    cosine: str = declare_setting(
        "absolute", build_choice_constraint("absolute", "signed"), "Similarity in the vote"
    )
    alternation: str = declare_setting(
        "batch", build_choice_constraint("batch", "epoch"), "How often the two updates alternate"
    )
    reduction: str = declare_setting(
        "mean", build_choice_constraint("mean", "sum"), "How losses are reduced over a batch"
    )

    def _has_adversary(self, site_count: int) -> bool:
        return site_count > 1 and self.alpha > 0

    def _train_network(self, network: "NeuralNetwork", training: "TrainingContext") -> None:
        from neurosite.models.neural.recipes.adversarial import AdversarialSteps

        site_names, site_indices = np.unique(training.sample.site, return_inverse=True)
        if len(site_names) == 1:
            self.notes_.append("With one site there is no adversary.")
            return super()._train_network(network, training)
        features = self._compute_site_features(training, site_indices)
        is_balanced = self.site_feature_variance == "auto"
        if self.site_feature_variance is not None:
            if self.autoencoder_width is None and not self.full_width:
                # The site means have a rank of at most the number of sites.
                centered = features - features.mean(axis=0)
                features = build_smallest_space(centered, training.trainer.rng).coordinates
            variance = INITIAL_SITE_VARIANCE if is_balanced else float(self.site_feature_variance)
            features = site_features.rescale_site_features(features, site_indices, variance)
        steps = AdversarialSteps(
            network, training, features, self.alpha, self.reduction, balance_gradients=is_balanced
        )
        return steps.train_network(
            site_indices, self.epochs, alternate_per_batch=self.alternation == "batch"
        )

    def _compute_site_features(self, training: "TrainingContext", site_indices: Indices) -> Floats:
        from neurosite.models.neural.recipes.site_autoencoder import encode_scans

        codes, space = self.build_network_input(training.X), training.space
        if self.autoencoder_width is not None:
            if not (self.full_width or self.supports_row_span):
                with training.trainer.generator_lease.release_temporarily():
                    space = build_smallest_space(space.coordinates, training.trainer.rng)
            codes, explained_variance = encode_scans(
                space, training, self.autoencoder_width, self.epochs
            )
            self.details_["autoencoder_explained_variance"] = explained_variance
        site_codes = site_features.compute_site_means(codes, site_indices)
        if self.site_feature_share == 1:
            return site_codes
        phenotypes = np.column_stack(
            [training.sample.covariates[name] for name in site_features.VOTING_PHENOTYPES]
        )
        profiles = site_features.compute_phenotype_profiles(phenotypes, site_indices)
        if not profiles.size:
            self.notes_.append(
                "The vote needs phenotypes at three sites or more, so every site feature is kept."
            )
            return site_codes
        columns = site_features.select_by_borda_count(
            site_codes, profiles, self.site_feature_share, absolute=self.cosine == "absolute"
        )
        return site_codes[:, columns]


@estimator_dataclass
class MSAINNMLP(MSAINN):
    """MS-AINN with the perceptron as its encoder."""

    name: ClassVar[str] = "msainn-mlp"
    encoder: "str | nn.Module" = "mlp"


@estimator_dataclass
class MSAINNCNN2D(MSAINN):
    """MS-AINN with the 2-D CNN as its encoder."""

    name: ClassVar[str] = "msainn-cnn2d"
    encoder: "str | nn.Module" = "cnn2d"
