"""The recommended adversarial network."""

from copy import copy
from typing import ClassVar

import numpy as np
from scipy.linalg import block_diag

from neurosite.cohort.covariates import MOTION
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.models.base import (
    EpochCallback,
    compute_linear_scores,
    fit_with_metadata,
    validate_and_impute,
)
from neurosite.models.calibration import calibrate_on_scores
from neurosite.models.description import ModelDescription
from neurosite.models.linear.deconfounding import center_within_sites, compute_site_association
from neurosite.models.linear.log_ridge import LogRidge
from neurosite.models.linear.pipeline_directions import (
    PIPELINE_STEP,
    compute_pipeline_directions,
    stack_pipeline_coordinates,
)
from neurosite.models.linear.solvers import DualSolver
from neurosite.models.neural.base import compute_inner_scores
from neurosite.models.neural.msainn import MSAINNMLP
from neurosite.models.protocols.cost import FitCost
from neurosite.models.settings import (
    BOOLEAN,
    CLOSED_UNIT_INTERVAL,
    INTEGER_ABOVE_ONE,
    declare_setting,
    estimator_dataclass,
)
from neurosite.support.arrays import Floats

# Ridge penalty on the site corrections, which would be large and noisy for site contrasts that
# held-out edges barely predict. Chosen empirically.
SITE_OFFSET_DAMPING = 0.03

SITE_OFFSET_STEP = "a linear correction for site from inner folds"


@estimator_dataclass
class LogMSAINN(MSAINNMLP):
    """MS-AINN-MLP on matrix logarithms, corrected for site and calibrated. Recommended.

    The adversary sees only training scans, which the network soon overfits. Inner folds therefore
    measure each site's offset in held-out scores, given the label. A ridge regression predicts
    those offsets from the edges, and its prediction is subtracted, so prediction needs no site. The
    same inner scores calibrate the result. As in `log-ridge`, the directions in which preprocessing
    shifts connectomes are projected out, and form a separate linear view.
    """

    name: ClassVar[str] = "msainn-log"
    serialized_attributes: ClassVar = (
        *MSAINNMLP.serialized_attributes,
        "directions_",
        "slope_",
        "coef_",
        "intercept_",
    )

    connectome: str = "log"
    centre: bool = True
    epochs: int = 9
    batch_size: int | None = None  # fixed steps would leave a small cohort or atlas untrained
    learning_rate: float | None = None
    averaging: float = 0.85
    autoencoder_width: int | None = 64
    site_feature_share: float = 1.0
    calibrate: bool | str = True
    offset_removal: float = declare_setting(
        0.5, CLOSED_UNIT_INTERVAL, "Minimum fraction of each site's offset to subtract"
    )
    inner_folds: int = declare_setting(
        5, INTEGER_ABOVE_ONE, "Folds that measure site offsets and calibrate"
    )
    remove_pipeline: bool = declare_setting(
        True, BOOLEAN, "Project out the directions of global signal, filtering and scan length"
    )

    def build_description(self, site_count: int) -> ModelDescription:
        steps: dict[str, object] = {
            SITE_OFFSET_STEP: self.offset_removal and site_count > 1,
            "a calibration on inner folds": self.calibrate,
            PIPELINE_STEP: self.remove_pipeline,
        }
        return super().build_description(site_count).add_steps(steps)

    def _fit(self, X: Floats, sample: SubjectMetadata, callback: EpochCallback | None) -> None:
        region_counts, mean_edges = self.layout_.region_counts or (0,), X.mean(axis=0)
        directions = [
            compute_pipeline_directions(mean_edges[view], region_count * self.remove_pipeline)
            for view, region_count in zip(self.layout_.view_slices, region_counts, strict=True)
        ]
        self.directions_ = block_diag(*directions).astype(np.float32)
        if not self.directions_.shape[1]:
            self.skipped_steps_.add(PIPELINE_STEP)
        # The ridge decides whether the coordinates get weight. Beside the weaker scores of inner
        # networks, they would appear to carry more of the outcome than they do.
        is_stacked = bool(self.directions_.size) and (
            fit_with_metadata(LogRidge(regions=region_counts), X, sample).uses_pipeline_directions_
        )
        coordinates = is_stacked * ((X - mean_edges) @ self.directions_)
        X = self._project_out_directions(X)
        if callback:
            callback.transform_rows(self._project_out_directions)
        scores = compute_inner_scores(self, X, sample, self.inner_folds)
        self._fit_weights(X, sample, callback)

        correction, scores = self._fit_site_correction(X - X.mean(axis=0), scores, sample)
        labels, motion = sample.target.encode_linear(sample.y), sample.covariates[MOTION][:, None]
        weights, coefficients = stack_pipeline_coordinates(
            coordinates,
            scores.reshape(len(X), -1),
            labels.reshape(len(X), -1),
            sample.site_indicators,
            motion,
        )
        self.uses_pipeline_directions_ = bool(coefficients.any())
        self.slope_ = weights.reshape(scores.shape[1:])
        coefficients = coefficients.reshape(len(coefficients), *scores.shape[1:])
        self.coef_ = (self.slope_ * correction.T + self.directions_ @ coefficients).T
        self.intercept_ = -self.coef_ @ mean_edges
        calibrate_on_scores(self, self.slope_ * scores + coordinates @ coefficients, sample)
        self.calibrated_ = bool(self.calibrate)

    def _project_out_directions(self, X: Floats) -> Floats:
        """Return `X` without `directions_`, in float64 so rounding is independent of the batch."""
        directions = self.directions_.astype(np.float64)
        return X - (X @ directions @ directions.T).astype(np.float32)

    def _fit_site_correction(
        self, centered: Floats, scores: Floats, sample: SubjectMetadata
    ) -> tuple[Floats, Floats]:
        """Return the edge weights that offset site, and the corrected held-out `scores`."""
        sites, labels = sample.site_indicators, sample.target.encode_linear(sample.y)
        labels = labels[:, None] if labels.ndim == 1 else labels[:, 1:]  # one class is redundant
        if not self.offset_removal or np.abs(center_within_sites(labels, sites)).max() < 1e-6:
            self.skipped_steps_.add(SITE_OFFSET_STEP)
            return np.zeros((*scores.shape[1:], centered.shape[1])), scores
        label_design = np.column_stack([np.ones(len(sample)), labels])
        contrasts = np.linalg.qr(np.hstack([label_design, sites[:, 1:]]))[0][
            :, label_design.shape[1] :
        ]
        kernel = (centered @ centered.T).astype(np.float64)
        solver = DualSolver(kernel, max(np.trace(kernel) / len(kernel), 1e-12), sample.groups)
        fit = solver.fit(contrasts)
        response = contrasts.T @ fit.held_out_scores
        system = response.T @ response + SITE_OFFSET_DAMPING * np.eye(len(response))
        coefficients = np.linalg.solve(system, response.T @ (contrasts.T @ scores))
        coefficients *= max(compute_site_association(labels, sites).max(), self.offset_removal)
        dual = (fit.residuals @ -coefficients / solver.penalty).astype(np.float32)
        return (dual.T @ centered).astype(np.float64), scores - fit.held_out_scores @ coefficients

    def _compute_scores(self, X: Floats) -> Floats:
        linear = compute_linear_scores(X, self.coef_, self.intercept_)
        return np.asarray(
            self.slope_ * super()._compute_scores(self._project_out_directions(X)) + linear
        )

    def compute_embedding(self, X: Floats) -> Floats | None:
        return super().compute_embedding(self._project_out_directions(validate_and_impute(self, X)))

    def estimate_cost(self, subject_count: int, region_counts: tuple[int, ...]) -> FitCost:
        uncalibrated = copy(self).set_params(calibrate=False)  # `inner_folds` also calibrate
        fit_cost = MSAINNMLP.estimate_cost(uncalibrated, subject_count, region_counts)
        return FitCost(self.inner_folds * fit_cost.seconds, 2 * fit_cost.memory_bytes)
