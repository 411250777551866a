"""Logistic regression on the tangent embedding, as in nilearn."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.features.connectivity import apply_to_spectrum
from neurosite.features.edges import to_edges, to_matrices
from neurosite.features.imputation import find_incomplete_rows, impute_means
from neurosite.features.scan_features import Feature
from neurosite.models.base import (
    Classifier,
    EpochCallback,
    build_site_indicators,
    compute_activation_pattern,
    compute_linear_scores,
    replace_rows,
)
from neurosite.models.calibration import calibrate_on_scores
from neurosite.models.inputs import InputSpec, concatenate_columns
from neurosite.models.linear.penalized_regression import fit_linear_model
from neurosite.models.protocols.cost import FitCost, estimate_default_cost
from neurosite.models.row_span import build_smallest_space
from neurosite.models.settings import (
    NON_NEGATIVE_INTEGER,
    POSITIVE_NUMBER,
    declare_setting,
    estimator_dataclass,
)
from neurosite.splits.inner import CALIBRATION_FOLD_COUNT, compute_held_out_scores
from neurosite.support.arrays import Floats, Indices

MIN_EIGENVALUE = 1e-4
INITIAL_MEAN_SCAN_COUNT = 128
SECONDS_PER_CUBED_REGION = 3.5e-10


def _compute_matrix_power(matrix: Floats, exponent: float) -> Floats:
    return apply_to_spectrum(matrix, lambda v: np.maximum(v, MIN_EIGENVALUE) ** exponent)


def _compute_matrix_log(matrix: Floats) -> Floats:
    return apply_to_spectrum(matrix, lambda v: np.log(np.maximum(v, MIN_EIGENVALUE)))


def iter_tangent_matrices(edges: Floats, whitening: Floats) -> Iterator[Floats]:
    """Yield logm(W C W) for each scan."""
    return (_compute_matrix_log(whitening @ to_matrices(row) @ whitening) for row in edges)


def compute_whitening_matrix(edges: Floats, refinements: int) -> Floats:
    """Return the inverse square root of the scans' geometric mean.

    Karcher's iteration costs one eigendecomposition per scan. Its first step, from the arithmetic
    mean, corrects a bias that all scans share, so a subsample suffices. Each refinement is
    a step over all of them.
    """
    mean = to_matrices(edges.mean(axis=0, dtype=np.float64))
    for rows in [edges[:: -(-len(edges) // INITIAL_MEAN_SCAN_COUNT)], *[edges] * refinements]:
        whitening, root = (
            _compute_matrix_power(mean, -0.5).astype(np.float32),
            _compute_matrix_power(mean, 0.5),
        )
        step = np.zeros_like(mean)
        for matrix in iter_tangent_matrices(rows, whitening):
            step += matrix / len(rows)
        mean = root @ apply_to_spectrum(step, np.exp) @ root
    return _compute_matrix_power(mean, -0.5).astype(np.float32)


def regress_missing_regions(edges: Floats, reference: Floats, precision: Floats) -> Floats:
    """Impute a scan's missing regions by their regression on its observed ones under `reference`.

    Mean imputation would give the matrix negative eigenvalues, whose logarithms mark the scan as
    incomplete. An edge between two observed regions takes its value in `reference`.
    """
    matrix = to_matrices(edges.astype(np.float64), np.nan)
    is_missing = np.isnan(matrix).all(axis=0)
    deviation = np.nan_to_num(matrix - reference)
    mixing = np.diag(~is_missing * 1.0)
    mixing[np.ix_(is_missing, ~is_missing)] = -np.linalg.solve(
        precision[np.ix_(is_missing, is_missing)], precision[np.ix_(is_missing, ~is_missing)]
    )
    return to_edges(reference + mixing @ deviation @ mixing.T)


@estimator_dataclass
class Tangent(Classifier):
    """Logistic regression on Ledoit-Wolf connectomes in the tangent space at their mean."""

    name: ClassVar[str] = "tangent"
    description: ClassVar[str] = (
        "a logistic regression on tangent-space connectomes (Varoquaux et al. 2010)"
    )
    any_target: ClassVar[bool] = True
    is_thread_safe: ClassVar[bool] = True
    serialized_attributes: ClassVar = ("whitening_", "coef_", "intercept_")
    requires_matrices: ClassVar[bool] = True
    imputes_in_fit: ClassVar[bool] = True

    penalty: float = declare_setting(1.0, POSITIVE_NUMBER, "1 / C")
    refinements: int = declare_setting(
        0, NON_NEGATIVE_INTEGER, "Additional iterations toward the exact geometric mean"
    )

    def get_inputs(self) -> InputSpec:
        return InputSpec((Feature("ledoit-wolf"),))

    def _impute_edges(self, X: Floats) -> Floats:
        rows = find_incomplete_rows(X)
        imputed = X[rows]
        for view in self.layout_.view_slices if len(rows) else ():
            reference = to_matrices(self.edge_means_[view].astype(np.float64))
            precision = _compute_matrix_power(reference, -1)
            for edges in imputed:
                edges[view] = regress_missing_regions(edges[view], reference, precision)
        return replace_rows(X, rows, imputed)

    def _fit(self, X: Floats, sample: SubjectMetadata, callback: EpochCallback | None) -> None:
        self.edge_means_ = impute_means(X).mean
        X = self._impute_edges(X)
        views = [
            compute_whitening_matrix(X[:, view], self.refinements)
            for view in self.layout_.view_slices
        ]
        self.whitening_ = np.concatenate([view.ravel() for view in views])
        embedded = self.project_to_tangent_space(X)
        mean_embedding = embedded.mean(axis=0)
        embedded -= mean_embedding
        rng = np.random.default_rng(0)  # the ranking does not depend on it
        space = build_smallest_space(embedded, rng)
        coordinates = space.coordinates.astype(np.float64)

        def score_fold(train: Indices, test: Indices) -> Floats:
            return compute_linear_scores(
                coordinates[test],
                *self._fit_coefficients(coordinates[train], sample.select_rows(train)),
            )

        scores = compute_held_out_scores(sample, score_fold, CALIBRATION_FOLD_COUNT, rng)
        calibrate_on_scores(self, scores, sample)
        coef, intercept = self._fit_coefficients(coordinates, sample)
        edge_weights = space.expand_weights(np.atleast_2d(coef).astype(np.float32))
        self.coef_ = edge_weights.reshape(*coef.shape[:-1], -1)
        self.intercept_ = intercept - self.coef_.astype(np.float64) @ mean_embedding
        # Stored now, since embedding the training rows again would double the cost of a fold.
        self.pattern_ = compute_activation_pattern(
            embedded, embedded @ self.coef_.T, sample.site_indicators
        )

    def _fit_coefficients(self, rows: Floats, sample: SubjectMetadata) -> tuple[Floats, Floats]:
        y, target = sample.y, sample.target
        return fit_linear_model(rows, y, target, self.penalty, solver="newton-cg", tol=1e-7)

    def project_to_tangent_space(self, X: Floats) -> Floats:
        X = self._impute_edges(X)
        whitenings = np.split(
            self.whitening_, np.cumsum(np.square(self.layout_.region_counts))[:-1]
        )
        views = zip(self.layout_.view_slices, whitenings, self.layout_.region_counts, strict=True)
        return concatenate_columns(
            [
                np.array(
                    [to_edges(m) for m in iter_tangent_matrices(X[:, view], W.reshape(size, size))]
                )
                for view, W, size in views
            ]
        )

    def _compute_scores(self, X: Floats) -> Floats:
        return compute_linear_scores(self.project_to_tangent_space(X), self.coef_, self.intercept_)

    def edge_importance(self, X: Floats, site: ArrayLike | None = None) -> Floats:
        embedded = self.project_to_tangent_space(X)
        site_indicators = build_site_indicators(site, len(X))
        return compute_activation_pattern(embedded, embedded @ self.coef_.T, site_indicators)

    def estimate_cost(self, subject_count: int, region_counts: tuple[int, ...]) -> FitCost:
        default_cost = estimate_default_cost(self, subject_count, region_counts)
        seconds_per_pass = (
            subject_count * SECONDS_PER_CUBED_REGION * sum(count**3 for count in region_counts)
        )
        return FitCost(
            default_cost.seconds + (1.3 + self.refinements) * seconds_per_pass,
            1.5 * default_cost.memory_bytes,
        )
